"""Parquet files, a batch of rows at a time."""

from collections.abc import Iterator

from driftcr.data.table import as_table
from driftcr.errors import InputError, printable
from driftcr.io.files.streams import RawFile
from driftcr.io.source import Chunk

_BATCH_CELLS = 200_000


class ParquetReader:
    """Has the parts of `TextReader` that a source uses. Its offset and line count rows."""

    stops_in_an_event = False

    def __init__(self, raw: RawFile) -> None:
        self.offset = 0
        self.line = 1
        self.ended = False
        self.notices: list[str] = []
        self._raw = raw
        self._rows = 1
        self._chunks = self._read_all()

    @property
    def fraction_read(self) -> float:
        return self.offset / self._rows

    @property
    def bytes_seen(self) -> int:
        return self._raw.size

    def resume(self, offset: int, line: int) -> None:
        self.offset, self.line = offset, line

    def read(self, *, final: bool) -> Chunk | None:
        chunk = next(self._chunks, None)
        self.ended = chunk is None and final
        return chunk

    def _read_all(self) -> Iterator[Chunk]:
        try:
            import pyarrow
            import pyarrow.parquet
        except ImportError as error:
            raise InputError("Parquet needs the parquet extra: pip install pyarrow") from error
        try:
            file = pyarrow.parquet.ParquetFile(
                self._raw.handle, buffer_size=1 << 16, pre_buffer=False
            )
            self._rows = max(1, file.metadata.num_rows)
            size = min(4096, max(256, _BATCH_CELLS // max(1, file.metadata.num_columns)))
            passed = 0
            for batch in file.iter_batches(size, use_threads=False):
                fresh = batch.slice(min(len(batch), max(0, self.offset - passed)))
                passed += len(batch)
                if len(fresh):
                    chunk = Chunk(as_table(fresh), range(self.offset + 1, passed + 1))
                    self.offset, self.line = passed, passed + 1
                    yield chunk
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            why = printable(" ".join(str(error).split()))
            raise InputError(f"Cannot read {self._raw.name!r} as Parquet: {why}") from error
