"""The memory of three monitors in one daemon over a long run, on Linux: python -m benchmarks.soak

They read one topic of the tests' real broker, which needs Java and Maven. Segments come and go, one
event in a thousand is bad, and the mix shifts back and forth. A fifth of the events get a label by
id, ten minutes late. Results go to a topic and to files, and /metrics and the pages are read.
"""

import argparse
import tempfile
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.workload import Workload, build_workload
from benchmarks.usage import memory_mb
from tests.support.broker import Broker
from tests.support.daemon import Daemon, wait_for
from tests.support.traffic import START_S

_EVENTS_PER_S, _BATCH, _PARTITIONS = 100, 20_000, 3
_GOOD_IN_A_BATCH = _BATCH - _BATCH // 1000
_LABELS_LATE_BY_BATCHES = 3
_LIVE_SEGMENTS, _NEW_SEGMENT_EVERY, _SHIFT_EVERY = 20, 10_000, 500_000
_SAMPLES = 50
_MONITORS = ("shops", "recent", "plain")
_CONFIG = """
reference = "{reference}"
source = "{events}"
kafka_client = "{client}"
state = "{folder}/state"
checkpoint_every = "5s"
time = "at"
window = "2m"
warm_up = "15m"

[monitors.shops]
segment = "shop"
segment_expiry = "15m"
results = "{results}"
{labelled}

[monitors.recent]
baseline = "recent"
limit = ["c>0.2"]
examples = 5
results = "{folder}/recent.jsonl"
{labelled}

[monitors.plain]
results = "{folder}/plain.jsonl"
"""
_LABELLED = 'labels = "{}"\nid = "id"\nlabel = "label"\nlabel_wait = "30m"'


def _batches(workload: Workload, count: int) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """Events, and the labels of some."""
    rng = np.random.default_rng(0)
    heads = [payload[:-1] for payload in workload.payloads]
    shifted = np.where(workload.labels == "c", 4.0, 1.0)
    for first in range(0, count, _BATCH):
        ids = np.arange(first, first + _BATCH)
        chances = shifted / shifted.sum() if first // _SHIFT_EVERY % 4 == 3 else None
        rows = rng.choice(len(heads), _BATCH, p=chances)
        shops = ids // _NEW_SEGMENT_EVERY + rng.integers(_LIVE_SEGMENTS, size=_BATCH)
        times_ms = 1000 * START_S + ids * 1000 // _EVENTS_PER_S
        events = [
            b'%s,"id":%d,"shop":"shop-%d","at":%d}' % (heads[row], *rest)
            for row, *rest in np.column_stack([rows, ids, shops, times_ms]).tolist()
        ]
        events[999::1000] = [b"{broken"] * (_BATCH // 1000)
        labelled = zip(ids[::5].tolist(), workload.labels[rows[::5]].tolist(), strict=True)
        yield events, [f'{{"id":{id},"label":"{label}"}}'.encode() for id, label in labelled]


def _has_counted(daemon: Daemon, batches: int) -> bool:
    counted = daemon.value("driftcr_events_total") or 0
    return counted >= len(_MONITORS) * batches * _GOOD_IN_A_BATCH


def _soak(daemon: Daemon, broker: Broker, topics: list[str], batches: Iterator) -> Iterator[int]:
    """Writes no more than a few batches ahead of the daemon. Yields how many are written."""
    late: deque[list[bytes]] = deque([[]] * _LABELS_LATE_BY_BATCHES)
    partitions = np.arange(_BATCH) % _PARTITIONS
    for number, (events, labels) in enumerate(batches, start=1):
        broker.produce(topics[0], events, partition=partitions, compression_type="lz4")
        late.append(labels)
        broker.produce(topics[1], late.popleft())
        wait_for(partial(_has_counted, daemon, number - 1), 300, "the daemon to keep up")
        yield number


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=8_000_000)
    parser.add_argument("--client", default="confluent")
    options = parser.parse_args()
    resident = []
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        workload = build_workload(Path(folder), 20, as_vector=False)
        topics = [broker.create_topic(partitions=count) for count in (_PARTITIONS, 1, 1)]
        events, labels, results = map(broker.url, topics)
        config = Path(folder, "soak.toml")
        places = {"reference": workload.reference_file, "folder": folder, "results": results}
        places |= {"events": events, "labelled": _LABELLED.format(labels)}
        config.write_text(_CONFIG.format(client=options.client, **places))
        with Daemon("--config", config) as daemon:
            print("| Events | Resident MB | Segments | Kept ids |\n|--:|--:|--:|--:|")
            for number in _soak(daemon, broker, topics, _batches(workload, options.events)):
                if number % max(options.events // _BATCH // _SAMPLES, 1) == 0:
                    assert {daemon.get(f"/?monitor={name}")[0] for name in _MONITORS} == {200}
                    segments = daemon.get("/metrics")[1].count("\ndriftcr_window_events{")
                    resident.append(memory_mb(daemon.process.pid, "VmRSS"))
                    row = number * _BATCH, resident[-1], segments, daemon.value("driftcr_kept_ids")
                    print("| {:,} | {:.1f} | {} | {:,.0f} |".format(*row), flush=True)
            counted = number * _GOOD_IN_A_BATCH
            daemon.wait_for_value("driftcr_events_total", len(_MONITORS) * counted)
            learned = daemon.value("driftcr_labels_total", outcome="learned")
            peak = memory_mb(daemon.process.pid, "VmHWM")
            alarms = daemon.logs.count("alarm fired")
            written = broker.end_offsets(topics[2], 1)[0]
    # The first fifth is for the warm-up to end, and for the first segments to expire.
    fifth = max(len(resident) // 5, 1)
    warm = resident[fifth:]
    growth = np.median(warm[-fifth:]) / np.median(warm[:fifth]) - 1
    print(
        f"\nEach monitor counted {counted:,} events. They learned {learned:,.0f} labels, raised "
        f"{alarms:,} alarms and wrote {written:,} results to the topic.\n"
        f"After the first fifth: {min(warm):.1f} to {max(warm):.1f} MB. "
        f"The last fifth's median over the second's: {growth:+.1%}. Peak: {peak:.1f} MB."
    )


if __name__ == "__main__":
    main()
