"""The daemon, killed again and again while events arrive."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from driftcr.daemon.state_folder import StateFolder
from driftcr.errors import InputError
from driftcr.io.kafka.options import CHOICES
from tests.support.daemon import Daemon, wait_for
from tests.support.kafka_traffic import (
    BAD_EVERY,
    MONITOR_FLAGS,
    assert_agree,
    payments,
    run_to_end,
    spread,
)

KILLS, EVENTS_PER_KILL, PARTITIONS = 30, 6000, 3
WINDOW_PANES = 20


def saved_events(state):
    try:
        return StateFolder(state).read().summary["events"]
    except InputError:
        return 0


def in_one_block(loop):
    """The window's panes are stored in blocks, whose sizes depend on the batches.

    So does the moment at which counts of rejects are forgotten, once no window holds them.
    """
    inlet = loop["tracker"]["inlet"]
    oldest = inlet["closed"] - WINDOW_PANES
    for segment, counts in inlet["left_out"].items():
        inlet["left_out"][segment] = sorted(row for row in counts.tolist() if row[0] >= oldest)
    # When events arrived is no part of what was counted.
    inlet["watermark"] = inlet["watermark"]["clocks"]
    windows = loop["tracker"]["windows"]
    blocks = windows["kept"]
    windows["kept"] = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
    return loop


@pytest.mark.timeout(600)
def test_thirty_kills_change_nothing(broker, reference_file, tmp_path):
    topic, state = broker.create_topic(partitions=PARTITIONS), tmp_path / "killed"
    payloads, chance = payments(KILLS * EVENTS_PER_KILL), random.Random(0)
    flags = ["--source", broker.url(topic), "--state", state, "--checkpoint-every", "0.02s"]

    def feed(first):
        for at in range(first, first + EVENTS_PER_KILL, 1500):
            spread(broker, topic, payloads[at : at + 1500], PARTITIONS)

    with ThreadPoolExecutor(1) as feeder:
        for kill in range(KILLS):
            client, before = chance.choice(CHOICES["client"]), saved_events(state)
            with Daemon(reference_file, *flags, *MONITOR_FLAGS, "--kafka-client", client) as daemon:
                daemon.wait_for_log("Reading")
                feeding = feeder.submit(feed, kill * EVENTS_PER_KILL)
                # However slow the machine, most kills fall after a checkpoint that moved on.
                if kill % 5:
                    wait_for(lambda before=before: saved_events(state) > before, 120)
                time.sleep(chance.uniform(0, 0.15))
                assert daemon.process.poll() is None
            feeding.result()

    killed = run_to_end(reference_file, broker.url(topic), state)
    unbroken = run_to_end(reference_file, broker.url(topic), tmp_path / "unbroken")
    bad = len(payloads) // BAD_EVERY
    assert killed["summary"]["events"] == len(payloads) - bad
    assert killed["summary"]["rejected"]["malformed"] == bad
    assert "fraud" in killed["summary"]["segments"][0]["shift_alarms"]
    assert_agree(killed["summary"], unbroken["summary"])
    assert_agree(in_one_block(killed["loop"]), in_one_block(unbroken["loop"]))
