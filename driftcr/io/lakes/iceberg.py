"""Iceberg tables, without their catalog."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow.fs
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFileIO
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import FileScanTask, StaticTable

from driftcr.data.table import natural_key
from driftcr.io.files.columnar import in_small_batches
from driftcr.io.files.remote import canonical, locate
from driftcr.io.files.streams import RawFile
from driftcr.io.lakes.part import Part


def parts(metadata_file: str) -> list[Part]:
    """By partition, and then in the order of writing."""
    io = _file_io()
    metadata = FromInputFile.table_metadata(io.new_input(metadata_file))
    table = StaticTable(("table",), metadata, metadata_file, io, NoopCatalog("none"))
    found = [
        Part(
            canonical(file.file_path), file.file_size_in_bytes, rows=partial(_rows, metadata, task)
        )
        for task in reversed(list(table.scan().plan_files()))
        for file in [task.file]
    ]
    return sorted(found, key=lambda part: natural_key(part.path.rpartition("/")[0]))


def _rows(metadata: Any, task: FileScanTask, _: RawFile) -> Iterator[Any]:
    scan = ArrowScan(metadata, _file_io(), metadata.schema(), AlwaysTrue())
    for batch in scan.to_record_batches([task]):
        yield from in_small_batches(batch)


def _file_io() -> PyArrowFileIO:
    """On our file systems, and never as the table's own properties say."""

    def file_system(scheme: str, authority: str | None) -> Any:
        if scheme == "file":
            return pyarrow.fs.LocalFileSystem()
        return locate(canonical(f"{scheme}://{authority}"))[0]

    io = PyArrowFileIO()
    io.fs_by_scheme = file_system
    return io
