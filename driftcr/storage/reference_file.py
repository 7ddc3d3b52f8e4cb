"""References on disk."""

from os import PathLike
from pathlib import Path

from driftcr.errors import InputError
from driftcr.model.reference import Reference
from driftcr.storage.atomic import write_atomically
from driftcr.storage.container import DamagedError, Format, pack, unpack

REFERENCE_FORMAT = Format("reference", b"REFR", version=1)
_MAX_BYTES = 1 << 30


def save_reference(reference: Reference, path: str | PathLike[str]) -> None:
    try:
        write_atomically(Path(path), pack(REFERENCE_FORMAT, reference.to_state()))
    except OSError as error:
        raise InputError(f"Cannot write the reference to {path}: {error.strerror}.") from error


def load(path: str | PathLike[str]) -> Reference:
    """Open a reference that `Reference.save` or `driftcr fit` wrote.

    >>> import tempfile, driftcr
    >>> X, y = [[i % 2 + i / 100] for i in range(60)], ["even", "odd"] * 30
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     driftcr.fit(X, y).save(f"{folder}/parity.ref")
    ...     driftcr.load(f"{folder}/parity.ref").classes
    ('even', 'odd')
    """
    file = Path(path)
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is not a driftcr reference: it is larger than 1 GiB.")
        data = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the reference {path}: {error.strerror}.") from error
    state = unpack(REFERENCE_FORMAT, data, str(path))
    try:
        return Reference.from_state(state)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise DamagedError(f"{path} is not a usable reference: {error}") from error
