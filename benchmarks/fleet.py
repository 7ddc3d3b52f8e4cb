"""Ten monitors in one process, beside ten daemons, on Linux: python -m benchmarks.fleet

Each loads its own copy of a reference, and reads a backlog. Five read one topic and five another,
on the tests' real broker, which needs Java and Maven.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.speed.workload import Workload, build_workload
from benchmarks.usage import memory_mb
from tests.support.broker import Broker
from tests.support.daemon import Daemon
from tests.support.prometheus import promtool

_MONITORS = 10
_EVENTS = 100_000
_PARTITIONS = 3
_COMPARED = ("driftcr_events_total", "driftcr_class_ratio", "driftcr_shift_alarm")


def _write_topic(broker: Broker, workload: Workload) -> str:
    topic = broker.create_topic(partitions=_PARTITIONS)
    payloads = [
        b'%s,"shop":"shop-%d","at":%d}' % (payload[:-1], i % 20, 1_767_225_600_000 + 100 * i)
        for i, payload in enumerate(workload.repeated(_EVENTS))
    ]
    broker.produce(topic, payloads, partition=np.arange(_EVENTS) % _PARTITIONS)
    return broker.url(topic)


def _run(config: Path, monitors: int, *flags: object) -> tuple[float, dict[str, float]]:
    """The peak memory, and the numbers once all is read."""
    with Daemon("--config", config, *flags) as daemon:
        daemon.wait_for_value("driftcr_events_total", monitors * _EVENTS, timeout_s=900)
        daemon.wait_for_value("driftcr_consumer_lag_records", 0)
        # Once the source is quiet, the last open panes are shown too.
        time.sleep(3)
        promtool("check", "metrics", stdin=daemon.get("/metrics")[1])
        daemon.get("/")
        samples = [sample for sample in daemon.metrics() if sample.name in _COMPARED]
        numbers = {s.name + json.dumps(s.labels, sort_keys=True): s.value for s in samples}
        return memory_mb(daemon.process.pid, "VmHWM"), numbers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", default="kafka-python")
    parser.add_argument("--segmented", action="store_true", help="Give each 20 segments.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Broker(name) as broker:
        folder = Path(name)
        workload = build_workload(folder, 20, as_vector=False)
        urls = [_write_topic(broker, workload) for _ in range(2)]
        lines = [f'reference = "{workload.reference_file}"', f'kafka_client = "{options.client}"']
        lines += ['time = "at"', 'segment = "shop"' * options.segmented]
        for i in range(_MONITORS):
            lines += [f"[monitors.m{i}]", f'source = "{urls[i % 2]}"', f'window = "{10 + i}m"']
        config = folder / "fleet.toml"
        config.write_text("\n".join(lines))
        together_mb, together = _run(config, _MONITORS, "--state", folder / "together")
        apart_mb, apart = 0.0, {}
        for i in range(_MONITORS):
            peak_mb, numbers = _run(config, 1, "--state", folder / "apart", "--name", f"m{i}")
            apart_mb, apart = apart_mb + peak_mb, apart | numbers
    assert together.keys() == apart.keys()
    gap = max(abs(together[key] - apart[key]) for key in apart)
    print("| | Peak MB | Ratio |\n|---|--:|--:|")
    print(f"| Ten daemons | {apart_mb:.0f} | 1 |")
    print(f"| One process | {together_mb:.0f} | {together_mb / apart_mb:.2f} |")
    print(f"\nOf {len(apart):,} counts, shares and alarms, none differs by more than {gap:.0e}.")


if __name__ == "__main__":
    main()
