"""Reading a labelled file into memory, as compactly as its values allow."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftcr.data.columns import (
    Column,
    cells_of,
    class_names,
    plain_numbers,
    to_numbers,
    to_vectors,
)
from driftcr.data.limits import MAX_FIELDS, too_many_fields
from driftcr.data.rows import Reject
from driftcr.data.table import Table, fold
from driftcr.data.times import check_time_format, to_microseconds, why_unreadable
from driftcr.data.types import Bools, Floats, Ints
from driftcr.data.values import read_number, read_vector
from driftcr.errors import InputError, quote, suggest
from driftcr.fitting.study import ZERO_PADDED
from driftcr.io.file_source import FileSource
from driftcr.io.records import Batch, RecordOptions, Records
from driftcr.io.source import Chunk

_MAX_REJECTED_SHARE = 0.2
_MAX_BYTES = 600_000_000
_OVERSHOOT = 1.2
_GLANCE_CELLS = 10
_EXACT_INTEGERS = 2.0**53
_OBJECT_BYTES = 40


class Labelled(NamedTuple):
    table: Table
    labels: list[str | None]
    notices: list[str]


def read_labelled(
    *paths: str | Path,
    label: str,
    time: str | None = None,
    time_format: str | None = None,
    ignore: Sequence[str] = (),
    named: Sequence[str] = (),
    reading: RecordOptions | None = None,
    max_rows: int = 1_000_000,
    on_progress: Callable[[float], None] | None = None,
    **file_options: Any,
) -> Labelled:
    """The files' fields and labels, in time order if `time` names a column.

    The fields are the events' own, and any of `named` that are elsewhere in their records. More
    than `max_rows`, or more than memory should hold, gives an even sample.
    """
    check_time_format(time_format)
    reading = reading or RecordOptions()
    records = Records(reading, [label, *filter(None, [time]), *named])
    with closing(FileSource(*paths, columns=[label], **file_options)) as source:
        rows = _LabelledRows(source.name, label, time, time_format, _RowStore(max_rows))
        for chunk in source.chunks():
            for batch in records.read(chunk):
                rows.add(batch, chunk, ignore)
            if rows.lacks_label and rows.advice is None:
                rows.advice = records.survey().advice([label], reading.where) or ""
            if on_progress is not None:
                on_progress(source.fraction_read)
        unseen = [f"No record has the field {quote(c.field)} of --where." for c in records.unseen]
        return rows.finish(source.notices + records.notices + unseen)


class _LabelledRows:
    def __init__(
        self, name: str, label: str, time: str | None, time_format: str | None, store: "_RowStore"
    ) -> None:
        # Where the label may be, if the rows have none.
        self.advice: str | None = None
        self._name = name
        self._wanted = {"label": label} if time is None else {"label": label, "time": time}
        self._time_format = time_format
        self._store = store
        self._seen_names: dict[str, None] = {}
        self._rows = self._rejected = self._skipped = 0
        self._first_fault = ""

    @property
    def lacks_label(self) -> bool:
        return fold(self._wanted["label"]) not in map(fold, self._seen_names)

    def add(self, batch: Batch, chunk: Chunk, ignore: Sequence[str]) -> None:
        self._skipped += batch.skipped
        if not len(batch.table):
            return
        from_events, table = batch.table.from_events, batch.table.flattened(self._closable(ignore))
        self._seen_names.update(dict.fromkeys(table.names))
        if not from_events and (chunk.file or not self.lacks_label or self.advice is not None):
            self._check_names(table.names, chunk.file or self._name)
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
            bad = np.flatnonzero(~valid).tolist()
            whys = why_unreadable([special["time"][at] for at in bad], self._time_format)
            for at, why in zip(bad, whys, strict=True):
                rejects.append(Reject(at, "bad_time", f"its time {why}"))
        sound = np.ones(len(table), bool)
        sound[[reject.position for reject in rejects]] = False
        if rejects and not self._first_fault:
            first = min(rejects, key=lambda reject: reject.position)
            line, of = (
                chunk.places[batch.origins[first.position]],
                chunk.file and f" of {chunk.file!r}",
            )
            self._first_fault = f"the first is on line {line:,}{of or ''}: {first.detail}"
        self._rows += len(table)
        self._rejected += len(table) - int(sound.sum())
        self._store.add(columns, labels, times_us, sound)

    def finish(self, notices: list[str]) -> Labelled:
        notices = list(notices)
        if not self._rows:
            skipped = [f"All {self._skipped:,} were skipped.", *notices] if self._skipped else []
            raise InputError(" ".join([f"There are no rows in {self._name!r}.", *skipped]))
        if self._seen_names:
            self._check_names(self._seen_names, self._name)
        if self._rejected:
            problem = f"{self._rejected:,} of {self._rows:,} rows of {self._name!r} cannot be read"
            if (
                self._rejected > max(1, _MAX_REJECTED_SHARE * self._rows)
                or self._rejected == self._rows
            ):
                raise InputError(
                    f"{problem}; {self._first_fault}{'; ' + self.advice if self.advice else '.'}"
                )
            notices.append(f"{problem} and are left out; {self._first_fault}.")
        if self._skipped:
            notices.append(f"Skipped {self._skipped:,} rows, and kept {self._rows:,}.")
        table, labels = self._store.finish()
        if len(table) < self._rows - self._rejected:
            notices.append(f"Using a random {len(table):,} of the file's {self._rows:,} rows.")
        return Labelled(table, labels, notices)

    def _closable(self, ignore: Sequence[str]) -> list[str]:
        """The ignored objects that hold neither the label nor the time."""
        wanted = [fold(name) for name in self._wanted.values()]
        return [name for name in ignore if not any(w.startswith(f"{fold(name)}.") for w in wanted)]

    def _check_names(self, names: Collection[str], file: str) -> None:
        for role, name in self._wanted.items():
            if fold(name) not in map(fold, names):
                hint = f" It seems that {self.advice}" if self.advice else suggest(name, names)
                raise InputError(f"There is no {role} column {quote(name)} in {file!r}.{hint}")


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
        return class_names([cell.strip() if type(cell) is str else cell for cell in cells])
    if from_events:
        return class_names([str(cell).lower() if type(cell) is bool else cell for cell in cells])
    return class_names(cells)


@dataclass
class _Block:
    columns: dict[str, NDArray[Any]]
    labels: NDArray[Any]
    times_us: Ints
    # A row stays while its ticket is under the store's threshold.
    tickets: Floats

    def keep(self, rows: Bools) -> None:
        self.columns = {name: column[rows] for name, column in self.columns.items()}
        self.labels, self.times_us = self.labels[rows], self.times_us[rows]
        self.tickets = self.tickets[rows]


class _RowStore:
    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self._blocks: list[_Block] = []
        self._names: dict[str, None] = {}
        self._rng = np.random.default_rng(0)
        self._threshold = 1.0
        self._held = self._rows_seen = self._bytes_seen = 0

    def add(
        self, columns: Mapping[str, Column], labels: Sequence[Any], times_us: Ints, sound: Bools
    ) -> None:
        self._names.update(dict.fromkeys(columns))
        if len(self._names) > MAX_FIELDS:
            raise too_many_fields()
        packed = {name: _pack(column) for name, column in columns.items()}
        block = _Block(packed, _objects(labels), times_us, self._rng.random(len(sound)))
        self._rows_seen += len(sound)
        self._bytes_seen += sum(map(_size, packed.values()))
        block.keep(sound & (block.tickets < self._threshold))
        self._blocks.append(block)
        self._held += len(block.tickets)
        if self._held > _OVERSHOOT * self._capacity:
            self._thin()

    def finish(self) -> tuple[Table, list[str | None]]:
        """The rows by time, and in the file's order where times are equal. Empties the store."""
        if self._held > self._capacity:
            self._thin()
        order = np.argsort(np.concatenate([b.times_us for b in self._blocks]), kind="stable")
        columns = {}
        for name in self._names:
            parts = [b.columns.pop(name, np.full(len(b.tickets), np.nan)) for b in self._blocks]
            columns[name] = _join(parts)[order]
        labels = np.concatenate([block.labels for block in self._blocks])[order].tolist()
        return Table(columns, len(order)), labels

    @property
    def _capacity(self) -> int:
        # A field that few rows have still takes a cell in every row, once they are joined.
        row_bytes = max(1, self._bytes_seen / max(1, self._rows_seen), 8 * len(self._names))
        return min(self._max_rows, int(_MAX_BYTES / row_bytes))

    def _thin(self) -> None:
        tickets = np.concatenate([block.tickets for block in self._blocks])
        self._threshold = float(np.partition(tickets, self._capacity)[self._capacity])
        for block in self._blocks:
            block.keep(block.tickets < self._threshold)
        self._held = sum(len(block.tickets) for block in self._blocks)


def _pack(column: Column) -> NDArray[Any]:
    """An array of floats, if that loses nothing that the schema would look at."""
    if isinstance(column, np.ndarray) and column.dtype != object:
        return column
    numbers = plain_numbers(cells_of(column))
    if numbers is not None and not (np.abs(numbers) > _EXACT_INTEGERS).any():
        return numbers
    glance = column[:: max(1, len(column) // _GLANCE_CELLS)]
    if np.isfinite(np.nan_to_num(list(map(read_number, glance)), posinf=np.inf)).all():
        numbers = to_numbers(column)
        if not (np.abs(numbers) > _EXACT_INTEGERS).any() and _only_amounts(column, numbers):
            return numbers
    elif size := max(len(read_vector(cell) or ()) for cell in glance):
        vectors = to_vectors(column, size)
        if size > 1 and not np.isinf(vectors).any():
            return vectors
    return _objects(cells_of(column))


def _only_amounts(column: Column, numbers: Floats) -> bool:
    """False if the spelling says more than the numbers do: zip codes, percentages, or only "NA"."""
    texts = [cell for cell in column[:200] if type(cell) is str]
    if np.isnan(numbers).all():
        return not any(map(str.strip, texts))
    if (numbers == np.rint(numbers)).all():
        texts = [cell for cell in set(column) if type(cell) is str]
    return "%" not in "".join(texts) and not any(map(ZERO_PADDED.fullmatch, texts))


def _objects(cells: Iterable[Any]) -> NDArray[Any]:
    shared: dict[str, str] = {}
    cells = (shared.setdefault(cell, cell) if type(cell) is str else cell for cell in cells)
    return np.fromiter(cells, object)


def _size(column: NDArray[Any]) -> int:
    if column.dtype != object:
        return column.nbytes
    distinct = {id(cell): cell for cell in column.tolist()}.values()
    items = sum(len(cell) for cell in distinct if isinstance(cell, list))
    return column.nbytes + sum(map(sys.getsizeof, distinct)) + _OBJECT_BYTES * items


def _join(parts: list[NDArray[Any]]) -> NDArray[Any]:
    kinds = {(part.dtype, part.shape[1:]) for part in parts}
    if len(kinds) == 1:
        return np.concatenate(parts)
    return np.concatenate([_objects(p if p.ndim > 1 else cells_of(p)) for p in parts])
