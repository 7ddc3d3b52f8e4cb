"""Event time on a real broker."""

import pytest

from tests.support.sparse import ALONE, PATIENCE_S, Readers


@pytest.mark.timeout(600)
def test_200_sparse_partitions_alarm_as_soon_as_one_does(broker, reference_file):
    panes = ["--pane", "1s", "--grace", "5s"]
    flags = ["--window", "1m", "--baseline", "reference", "--warm-up", "0s"]
    with Readers(broker, reference_file, panes, flags) as readers:
        readers.send(10, 0.9, fast_s=120)
        readers.shift(20, PATIENCE_S)
    for reader, seen in readers.seen.items():
        assert (seen.counted, seen.late) == (readers.sent, 0), reader
        # A partition's own clock would need 8 events, which take 80 s.
        assert seen.alarm_s < readers.seen[ALONE].alarm_s + 30, readers.seen
