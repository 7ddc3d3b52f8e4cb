"""Parquet, Arrow and Avro files, a batch of rows at a time."""

from collections.abc import Iterator
from typing import Any

from driftcr.data.frames import as_table
from driftcr.errors import InputError, printable
from driftcr.io.files.streams import RawFile
from driftcr.io.source import Chunk

_BATCH_CELLS, _BATCH_BYTES = 200_000, 16 << 20
_FEWEST_ROWS, _MOST_ROWS = 256, 4096


def binary_format(head: bytes) -> str | None:
    """A CSV header may start with the same letters, but not go on with a control character."""
    if head.startswith(b"ORC") and not head[3:8].decode("latin-1").strip("\t\r\n").isprintable():
        return "ORC" if b"\0" in head else None
    magics = {b"PAR1\x15": "Parquet", b"ARROW1\0": "Arrow", b"Obj\x01": "Avro"}
    return next((name for magic, name in magics.items() if head.startswith(magic)), None)


class BinaryReader:
    """Has the parts of `TextReader` that a source uses. Its offset and line count rows."""

    stops_in_an_event = False
    header = None

    def __init__(self, raw: RawFile, format: str) -> None:
        self.offset = 0
        self.line = 1
        self.ended = False
        self.notices: list[str] = []
        self._raw = raw
        self._rows = 0
        self._chunks = self._read_all(format)

    @property
    def fraction_read(self) -> float:
        return self.offset / self._rows if self._rows else self._raw.fraction_read

    @property
    def bytes_seen(self) -> int:
        return self._raw.size

    def resume(self, offset: int, line: int, header: list[str] | None) -> None:
        self.offset, self.line = offset, line

    def read(self, *, final: bool) -> Chunk | None:
        chunk = next(self._chunks, None)
        self.ended = chunk is None and final
        return chunk

    def _read_all(self, format: str) -> Iterator[Chunk]:
        passed = 0
        try:
            for batch in self._avro() if format == "Avro" else self._arrow(format):
                fresh = batch[max(0, self.offset - passed) :]
                passed += len(batch)
                if len(fresh):
                    chunk = Chunk(as_table(fresh), range(self.offset + 1, passed + 1))
                    self.offset, self.line = passed, passed + 1
                    yield chunk
        except ImportError as error:
            extra, package = ("avro", "fastavro") if format == "Avro" else ("parquet", "pyarrow")
            raise InputError(f"{format} needs the {extra} extra: pip install {package}") from error
        except Exception as error:
            # These libraries fail in many ways on a damaged file.
            why = printable(" ".join(str(error).split())[:300]) or type(error).__name__
            raise InputError(f"Cannot read {self._raw.name!r} as {format}: {why}") from error

    def _arrow(self, format: str) -> Iterator[Any]:
        import pyarrow.parquet

        if format == "Parquet":
            file = pyarrow.parquet.ParquetFile(
                self._raw.handle, buffer_size=1 << 16, pre_buffer=False
            )
            self._rows = file.metadata.num_rows
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            row_bytes = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)
            size = _batch_rows(file.metadata.num_columns, row_bytes)
            yield from file.iter_batches(size, use_threads=False)
            return
        if format == "ORC":
            # pyarrow's reader can abort the whole process on a damaged file.
            raise InputError("that format is not read. Export it as Parquet or CSV.")
        file = pyarrow.ipc.open_file(self._raw.handle)
        parts = map(file.get_batch, range(file.num_record_batches))
        for part in parts:
            size = _batch_rows(part.num_columns, part.nbytes // max(len(part), 1))
            yield from (part[at : at + size] for at in range(0, len(part), size))

    def _avro(self) -> Iterator[list[Any]]:
        from driftcr.io.files.avro_file import batches

        return batches(self._raw)


def _batch_rows(columns: int, row_bytes: int) -> int:
    """Few rows of images or long texts, since each cell becomes an object of Python's."""
    by_cells = max(_FEWEST_ROWS, _BATCH_CELLS // max(1, columns))
    return min(_MOST_ROWS, by_cells, _BATCH_BYTES // max(1, row_bytes) + 1)
