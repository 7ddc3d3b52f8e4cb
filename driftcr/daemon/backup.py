"""A copy of a state folder as of one checkpoint, which needs no lock."""

import logging
import shutil
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO

from driftcr.daemon.checkpoints import Checkpoint
from driftcr.daemon.state_folder import CHECKPOINT, IDS, StateFolder
from driftcr.errors import DriftcrError, InputError
from driftcr.storage.atomic import OWNER_ONLY_FOLDER, write_atomically

log = logging.getLogger(__name__)

_PIECE_BYTES = 1 << 20


def back_up(state: Path, copy: Path) -> dict[Path, Checkpoint]:
    """Of one monitor, or of each in the folder. The copy appears whole, or not at all."""
    if copy.exists() and (not copy.is_dir() or any(copy.iterdir())):
        raise InputError(f"{copy} is there already. Name a new folder for the copy.")
    if not state.is_dir():
        raise InputError(f"There is no state folder {state}.")
    folders = [StateFolder(state)]
    if not folders[0].has_checkpoint():
        within = map(StateFolder, sorted(state.glob("*/")))
        folders = list(filter(StateFolder.has_checkpoint, within)) or folders
    try:
        copy.parent.mkdir(OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
        draft = Path(mkdtemp(prefix=f".{copy.name}.", dir=copy.parent))
        try:
            names = [folder.path.relative_to(state) for folder in folders]
            copied = {copy / n: _copy(f, draft / n) for f, n in zip(folders, names, strict=True)}
            draft.replace(copy)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise DriftcrError(f"Cannot copy {state} to {copy}: {error.strerror}.") from error
    return copied


def set_aside(state: Path, saved_s: float) -> Path:
    """A backup within the folder. It is named by its checkpoint, so a loop of crashes makes one."""
    copy = state / "set-aside" / f"{datetime.fromtimestamp(saved_s, UTC):%Y%m%dT%H%M%S.%fZ}"
    if not copy.exists():
        back_up(state, copy)
    return copy


def _copy(folder: StateFolder, copy: Path) -> Checkpoint:
    """An open file outlasts its removal. One that went before that has a newer checkpoint."""
    while True:
        data, checkpoint = folder.read_with_bytes()
        with ExitStack() as stack:
            opened: dict[Path, BinaryIO] = {}
            missing = []
            for file, name in _files_of(folder, checkpoint).items():
                try:
                    opened[copy / name] = stack.enter_context(file.open("rb"))
                except FileNotFoundError:
                    missing.append(file)
            if missing and folder.read_with_bytes()[0] != data:
                continue
            for file in missing:
                log.warning("The copy lacks %s, which is not there", file)
            copy.mkdir(OWNER_ONLY_FOLDER, exist_ok=True)
            for path, source in opened.items():
                path.parent.mkdir(OWNER_ONLY_FOLDER, exist_ok=True)
                write_atomically(path, iter(partial(source.read, _PIECE_BYTES), b""))
        write_atomically(copy / CHECKPOINT, [data])
        return checkpoint


def _files_of(folder: StateFolder, checkpoint: Checkpoint) -> dict[Path, str]:
    """Those that a checkpoint rests on, and their names in a copy."""
    labels = checkpoint.loop.labels
    names = [f"{IDS}/{name}" for name in (labels.ids.files if labels and labels.ids else ())]
    reference = folder.reference_file(checkpoint.summary["reference"])
    if not reference.exists() and (folder.path / "reference.ref").exists():
        # This is a copy itself, on which no daemon has run yet.
        reference = folder.path / "reference.ref"
    return {folder.path / name: name for name in names} | {reference: "reference.ref"}
