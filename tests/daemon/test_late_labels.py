"""Labels by id, beside a backlog of events."""

import pytest

from driftcr.daemon.clock import Clock
from driftcr.daemon.intake import EventIntake
from driftcr.daemon.late_labels import LateLabels
from driftcr.daemon.loop import Loop
from driftcr.data.matching import JoinRule
from driftcr.io.decode import Decoder
from driftcr.io.label_records import IdLabelDecoder, LabelFields
from driftcr.io.records import RecordOptions
from driftcr.io.source import Chunk, SourceStatus
from driftcr.stream.settings import Settings
from tests.support.labelled import turned_payments
from tests.support.traffic import as_payloads


class Partitions:
    """Hands out one whole partition after another."""

    name = "partitions"

    def __init__(self, *partitions):
        self.partitions, self.read = partitions, 0

    def poll(self, timeout_s):
        if self.read == len(self.partitions):
            return []
        self.read += 1
        records = as_payloads(self.partitions[self.read - 1])
        return [Chunk(records, range(len(records)), self.read - 1)]

    def hold_back(self, partitions):
        pass

    def status(self):
        return SourceStatus(True, tuple(range(len(self.partitions))), frozenset(range(self.read)))


def reading(reference, folder, partitions, labels):
    settings = Settings.resolve(time="at", window="100s", label_wait="200s", learns=True)
    intake = EventIntake(Decoder(reference.schema, time="at", id="id"), settings)
    source, clock = Partitions(*partitions), Clock()
    loop = Loop(reference, settings, source, lambda _: intake, clock)
    decoder = IdLabelDecoder(RecordOptions(), LabelFields("id", "verdict"))
    rule = JoinRule(timed=True, dated=True)
    loop.labels = LateLabels(loop, Partitions(labels), lambda _: decoder, rule, folder, clock)
    return loop


def test_a_partition_that_is_read_late_still_meets_its_labels(payments_reference, tmp_path):
    events, labels = turned_payments(20)
    loop = reading(payments_reference, tmp_path, [events[::2], events[1::2]], labels)
    for _ in range(3):
        loop.turn()
        loop.settle()
    assert loop.tracker.view().labels.outcomes["learned"] == len(events)


@pytest.mark.parametrize("prefix", ["", "other-"])
def test_ids_that_never_meet_are_told_from_ids_not_yet_joined(
    payments_reference, tmp_path, caplog, prefix
):
    events, labels = turned_payments(2)
    labels = [label | {"id": prefix + label["id"]} for label in labels]
    loop = reading(payments_reference, tmp_path, [[], events], labels)
    for _ in range(3):
        loop.turn()
        loop.labels.health()
        loop.settle()
    assert ("No label has met its event" in caplog.text) == bool(prefix)
