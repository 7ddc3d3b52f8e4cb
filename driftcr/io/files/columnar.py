"""Parquet and Arrow files. pyarrow would unpack any size, so small files are measured first."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.parquet

from driftcr.data.limits import Expansion
from driftcr.io.files.streams import RawFile

_BATCH_CELLS, _BATCH_BYTES = 200_000, 16 << 20
_FEWEST_ROWS, _MOST_ROWS = 256, 4096
# Measuring reads a file's text twice, which large exports should not pay for.
_SMALL_FILE_BYTES = 8 << 20
# An Arrow buffer that is compressed starts with its unpacked size, and then with one of these.
_LZ4, _ZSTD = 0x184D2204, 0xFD2FB528


class Parquet:
    def __init__(self, raw: RawFile) -> None:
        self._raw = raw
        self._file = self._open()
        self.rows: int = self._file.metadata.num_rows

    def batches(self) -> Iterator[Any]:
        metadata, size = self._file.metadata, self._raw.size
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        row_bytes = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)
        if size <= _SMALL_FILE_BYTES:
            parts = [group.column(at) for group in groups for at in range(group.num_columns)]
            stored = sum(part.total_uncompressed_size + part.num_values for part in parts)
            expansion = Expansion()
            expansion.add(stored, rows=self.rows, file_bytes=size)
            longest: dict[str, int] = {}
            for name, lengths in self._text_lengths(parts):
                expansion.add(int(lengths.sum()), file_bytes=size)
                longest[name] = max(longest.get(name, 0), int(lengths.max(initial=0)))
            row_bytes = max(row_bytes, sum(longest.values()))
        rows = _batch_rows(metadata.num_columns, row_bytes)
        # Spark's timestamps are instants, which pyarrow gives with no zone.
        instants = {each.path for each in self._file.schema if each.physical_type == "INT96"}
        for batch in self._file.iter_batches(rows, use_threads=False):
            yield _in_utc(batch, instants) if instants else batch

    def _open(self, **options: Any) -> Any:
        return pyarrow.parquet.ParquetFile(
            self._raw.handle, buffer_size=self._raw.buffer_bytes, pre_buffer=False, **options
        )

    def _text_lengths(self, parts: list[Any]) -> Iterator[tuple[str, Any]]:
        """A text may be stored once for many rows: in a dictionary, or as a prefix of the next."""
        texts = [part for part in parts if part.physical_type.endswith("BYTE_ARRAY")]
        copied = [
            part
            for part in texts
            if part.physical_type != "BYTE_ARRAY" or any("DELTA" in e for e in part.encodings)
        ]
        names = {part.path_in_schema for part in texts}
        in_full = {part.path_in_schema for part in copied}
        file = self._open(read_dictionary=names - in_full)
        for name in sorted(names):
            # No value is longer than all that is stored of its column.
            most = max(p.total_uncompressed_size for p in texts if p.path_in_schema == name)
            rows = 8 * _BATCH_BYTES // most + 1 if name in in_full else _BATCH_CELLS
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(rows, [group], [name], use_threads=False):
                    yield from ((name, n) for column in batch.columns for n in _lengths(column))


def _in_utc(batch: Any, names: set[str]) -> Any:
    columns = [
        column.cast(pyarrow.timestamp(column.type.unit, "UTC"))
        if name in names and pyarrow.types.is_timestamp(column.type)
        else column
        for name, column in zip(batch.column_names, batch.columns, strict=True)
    ]
    return pyarrow.record_batch(columns, batch.column_names)


def arrow_batches(raw: RawFile) -> Iterator[Any]:
    size, expansion = raw.size, Expansion()
    if size <= _SMALL_FILE_BYTES:
        words = np.frombuffer(raw.read_at(0, size - size % 8), "<u8")
        starts = np.isin(words[1:] & 0xFFFF_FFFF, [_LZ4, _ZSTD]) & (words[:-1] < 1 << 48)
        Expansion().add(int(words[:-1][starts].sum()), file_bytes=size)
    file = pyarrow.ipc.open_file(raw.handle)
    for part in map(file.get_batch, range(file.num_record_batches)):
        texts = [lengths for column in part.columns for lengths in _lengths(column)]
        expansion.add(sum(int(text.sum()) for text in texts), rows=len(part), file_bytes=size)
        longest = sum(int(lengths.max(initial=0)) for lengths in texts)
        yield from in_small_batches(part, longest)


def in_small_batches(part: Any, longest_row: int = 0) -> Iterator[Any]:
    rows = _batch_rows(part.num_columns, max(longest_row, part.nbytes // max(len(part), 1)))
    return (part[at : at + rows] for at in range(0, len(part), rows))


def _lengths(array: Any) -> Iterator[Any]:
    """For each column of text within this one, the bytes of each value."""
    kind, types = array.type, pyarrow.types
    if types.is_struct(kind):
        for child in array.flatten():
            yield from _lengths(child)
    elif types.is_dictionary(kind):
        used = array.indices.drop_null().to_numpy()
        flat = not types.is_nested(kind.value_type)
        yield from (lengths[used] for lengths in _lengths(array.dictionary) if flat)
    elif types.is_nested(kind) and hasattr(array, "values"):
        yield from _lengths(array.values)
    elif str(kind).endswith(("string", "binary")) or types.is_fixed_size_binary(kind):
        yield pyarrow.compute.binary_length(array).fill_null(0).to_numpy()


def _batch_rows(columns: int, row_bytes: int) -> int:
    """Few rows of images or long texts, since each cell becomes an object of Python's."""
    by_cells = max(_FEWEST_ROWS, _BATCH_CELLS // max(1, columns))
    return min(_MOST_ROWS, by_cells, _BATCH_BYTES // max(1, row_bytes) + 1)
