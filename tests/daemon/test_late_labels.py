"""Labels by id, beside a backlog of events."""

from driftcr.daemon.clock import Clock
from driftcr.daemon.intake import EventIntake
from driftcr.daemon.late_labels import LateLabels
from driftcr.daemon.loop import Loop
from driftcr.io.decode import Decoder
from driftcr.io.label_records import IdLabelDecoder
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


def test_a_partition_that_is_read_late_still_meets_its_labels(payments_reference, tmp_path):
    events, labels = turned_payments(20)
    settings = Settings.resolve(time="at", window="100s", label_wait="200s", learns=True)
    intake = EventIntake(Decoder(payments_reference.schema, time="at", id="id"), settings)
    source, clock = Partitions(events[::2], events[1::2]), Clock()
    loop = Loop(payments_reference, settings, source, lambda _: intake, clock)
    decoder = IdLabelDecoder(RecordOptions(), "id", "verdict")
    loop.labels = LateLabels(loop, Partitions(labels), lambda _: decoder, tmp_path, clock)
    for _ in range(3):
        loop.turn()
        loop.settle()
    assert loop.tracker.view().labels.outcomes["learned"] == len(events)
