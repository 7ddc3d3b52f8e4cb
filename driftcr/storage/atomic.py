"""Writing a file so that a crash leaves the old contents or the new, never a part."""

import os
from collections.abc import Iterable
from pathlib import Path


def write_atomically(
    path: Path, pieces: Iterable[bytes | memoryview], *, keep_old_as: Path | None = None
) -> None:
    """Write, fsync, rename, and fsync the folder."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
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
