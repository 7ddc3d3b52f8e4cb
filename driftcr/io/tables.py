"""Reading a labelled file into memory, as compactly as its values allow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from driftcr.data.frames import Column, cells_of
from driftcr.data.names import fold
from driftcr.data.rows import Reject
from driftcr.data.table import Table
from driftcr.data.times import check_time_format, to_microseconds, why_unreadable
from driftcr.data.values import class_names
from driftcr.errors import InputError, quote, suggest
from driftcr.io.file_source import FileSource
from driftcr.io.files.row_store import RowStore
from driftcr.io.payloads.general import parse_each
from driftcr.io.payloads.json_events import parse_json

_MAX_SKIPPED_SHARE = 0.2
_ONE_OBJECT = (
    " The file is a single JSON object: save it as JSON Lines, or as an array with an object for "
    "each row (in pandas, orient='records')."
)


class Labelled(NamedTuple):
    table: Table
    labels: list[str | None]
    notices: list[str]


def read_labelled(
    path: str | Path,
    *,
    label: str,
    time: str | None = None,
    time_format: str | None = None,
    ignore: Sequence[str] = (),
    max_rows: int = 1_000_000,
    on_progress: Callable[[float], None] | None = None,
) -> Labelled:
    """The file's fields and labels, in time order if `time` names a column.

    A file with more than `max_rows`, or more than memory should hold, gives an even sample.
    """
    check_time_format(time_format)
    with closing(FileSource(path, columns=[label])) as source:
        reading = _Reading(source.name, label, time, time_format, RowStore(max_rows))
        for table, places in _tables(source):
            reading.add(table, places, ignore)
            if on_progress is not None:
                on_progress(source.fraction_read)
        return reading.finish(source.notices)


def _tables(source: FileSource) -> Iterator[tuple[Table, Sequence[int]]]:
    while not source.status().ended:
        for chunk in source.poll(1):
            records = chunk.records
            table = records if isinstance(records, Table) else parse_each(records, parse_json)
            yield table, chunk.places


class _Reading:
    def __init__(
        self, name: str, label: str, time: str | None, time_format: str | None, store: RowStore
    ) -> None:
        self._name = name
        self._wanted = {"label": label} if time is None else {"label": label, "time": time}
        self._time_format = time_format
        self._store = store
        self._seen_names: dict[str, None] = {}
        self._rows = self._skipped = 0
        self._first_fault = ""

    def add(self, table: Table, places: Sequence[int], ignore: Sequence[str]) -> None:
        from_events, table = table.from_events, table.flattened(self._closable(ignore))
        self._seen_names.update(dict.fromkeys(table.names))
        if not from_events:
            self._check_names()
        columns = dict(table.columns)
        special = {
            role: _pop(name, table, columns, from_events) for role, name in self._wanted.items()
        }
        # An ignored column keeps its name, which the fit checks, and none of its bulk.
        columns.update({name: np.zeros(len(table), bool) for name in ignore if name in columns})
        labels = _labels(special["label"], from_events=from_events, from_text=bool(table.written))
        times_us, rejects = np.zeros(len(table), np.int64), list(table.rejects)
        if "time" in special:
            times_us, valid = to_microseconds(special["time"], self._time_format)
            for at in np.flatnonzero(~valid).tolist():
                why = why_unreadable(special["time"][at], self._time_format)
                rejects.append(Reject(at, "bad_time", f"its time {why}"))
        sound = np.ones(len(table), bool)
        sound[[reject.position for reject in rejects]] = False
        if rejects and not self._first_fault:
            first = min(rejects, key=lambda reject: reject.position)
            self._first_fault = f"the first is on line {places[first.position]:,}: {first.detail}"
        self._rows += len(table)
        self._skipped += len(table) - int(sound.sum())
        self._store.add(columns, labels, times_us, sound)

    def finish(self, notices: list[str]) -> Labelled:
        notices = list(notices)
        if not self._rows:
            raise InputError(f"There are no rows in {self._name!r}.")
        if self._seen_names:
            self._check_names()
        if self._skipped:
            problem = f"{self._skipped:,} of {self._rows:,} rows of {self._name!r} cannot be read"
            if (
                self._skipped > max(1, _MAX_SKIPPED_SHARE * self._rows)
                or self._skipped == self._rows
            ):
                raise InputError(f"{problem}; {self._first_fault}.")
            notices.append(f"{problem} and are left out; {self._first_fault}.")
        table, labels = self._store.finish()
        if len(table) < self._rows - self._skipped:
            notices.append(f"Using a random {len(table):,} of the file's {self._rows:,} rows.")
        return Labelled(table, labels, notices)

    def _closable(self, ignore: Sequence[str]) -> list[str]:
        """The ignored objects that hold neither the label nor the time."""
        wanted = [fold(name) for name in self._wanted.values()]
        return [name for name in ignore if not any(w.startswith(f"{fold(name)}.") for w in wanted)]

    def _check_names(self) -> None:
        folded = set(map(fold, self._seen_names))
        for role, name in self._wanted.items():
            if fold(name) not in folded:
                hint = _ONE_OBJECT if self._rows == 1 else suggest(name, self._seen_names)
                raise InputError(
                    f"There is no {role} column {quote(name)} in {self._name!r}.{hint}"
                )


def _pop(name: str, table: Table, columns: dict[str, Column], from_events: bool) -> Column:
    """Take a column out of the fields. Events may spell its name in several ways."""
    spellings = [key for key in columns if fold(key) == fold(name)]
    if not spellings:
        return [None] * len(table)
    if table.written and len(spellings) > 1 and name not in spellings:
        raise InputError(f"{quote(name)} could mean any of {', '.join(map(quote, spellings))}.")
    for key in [name] if name in spellings and not from_events else spellings:
        del columns[key]
    return table.require(name, "such")


def _labels(column: Column, *, from_events: bool, from_text: bool) -> list[str | None]:
    cells: Sequence[Any] = cells_of(column)
    if from_text:
        return class_names([cell.strip() for cell in cells])
    if from_events:
        return class_names([str(cell).lower() if type(cell) is bool else cell for cell in cells])
    return class_names(cells)
