"""Whether a monitor's windows will fit in memory, known before the first event."""

import logging
import os
from pathlib import Path

from driftcr.errors import InputError
from driftcr.model.reference import Reference
from driftcr.stream.settings import Settings
from driftcr.stream.window import window_bytes

log = logging.getLogger(__name__)

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# With fewer panes, it is only a generous cap on segments that is to blame, and few may come.
_LONG_WINDOW_PANES = 512


def check_memory(reference: Reference, settings: Settings, memory: int | None = None) -> None:
    """Resuming takes twice the windows' size: the checkpoint, and what is read from it."""
    segments = 1 + (settings.max_segments + 1 if settings.segment_field else 0)
    needed = 2 * window_bytes(settings.window_panes, segments, reference.embedding.width)
    memory = memory or _memory_bytes()
    if needed <= memory:
        return
    message = (
        f"A window of {settings.describe()['window']} for up to {segments:,} segments needs "
        f"{needed / 1e6:,.0f} MB of memory, and there are {memory / 1e6:,.0f} MB. "
        "Lower max_segments, lengthen the pane, or give the daemon more memory."
    )
    if settings.window_panes > _LONG_WINDOW_PANES:
        raise InputError(message)
    log.warning("%s", message)


def _memory_bytes() -> int:
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return machine if limit == "max" else min(machine, int(limit))
