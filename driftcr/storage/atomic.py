"""Writing a file so that a crash leaves the old contents or the new, never a part."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

# For whatever may reveal events.
OWNER_ONLY = 0o600
OWNER_ONLY_FOLDER = 0o700
READABLE = 0o644


def write_atomically(
    path: Path,
    pieces: Iterable[bytes | memoryview],
    *,
    keep_old_as: Path | None = None,
    mode: int = OWNER_ONLY,
) -> None:
    """Write, fsync, rename, and fsync the folder."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=partial(os.open, mode=OWNER_ONLY)) as file:
            if mode != OWNER_ONLY:
                os.fchmod(file.fileno(), mode)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as is not None and path.exists():
            path.replace(keep_old_as)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
