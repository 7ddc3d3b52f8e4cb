"""Each kind of stored record: its present version, and the chain that leads to it."""

from driftcr.storage.container import Format
from driftcr.storage.migrations import checkpoint_1, checkpoint_2, reference_1, reference_2

REFERENCE = Format("reference", b"REFR", 3, {1: reference_1.migrate, 2: reference_2.migrate})
CHECKPOINT = Format("checkpoint", b"CKPT", 3, {1: checkpoint_1.migrate, 2: checkpoint_2.migrate})
REQUEST = Format("request", b"RQST", 1)
# Only in transit, so an old one is not migrated.
SKETCH_RECORD = Format("sketch record", b"SKCH", 3)
PANES = Format("record of pane sums", b"PANE", 3)
