"""Delta tables. The library reads the log; its own scan gives rows in no fixed order."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow
from deltalake import DeltaTable

from driftcr.data.table import natural_key
from driftcr.data.types import Ints
from driftcr.io.files.columnar import Parquet
from driftcr.io.files.remote import canonical, is_url, locate
from driftcr.io.files.streams import RawFile
from driftcr.io.lakes.part import Part

_PHYSICAL_NAME = "delta.columnMapping.physicalName"


def parts(root: str) -> list[Part]:
    """By partition, and then in the order of writing."""
    table = DeltaTable(root, storage_options=_s3_options(root) if root.startswith("s3:") else None)
    schema, deleted = json.loads(table.schema().to_json()), {}
    for batch in map(pyarrow.record_batch, table.deletion_vectors()):
        for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            deleted[_path(root, uri)] = np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False))
    actions = pyarrow.table(table.get_add_actions())
    names = [name for name in actions.column_names if name not in ("min", "max", "null_count")]
    files = [(_path(root, each["path"]), each) for each in actions.select(names).to_pylist()]
    files.sort(
        key=lambda f: (natural_key(str(f[1].get("partition"))), f[1]["modification_time"], f[0])
    )
    none = np.zeros(0, np.int64)
    return [
        Part(
            path,
            file["size_bytes"],
            rows=_Rows(schema, file.get("partition") or {}, deleted.get(path, none)),
        )
        for path, file in files
    ]


def _path(root: str, uri: str) -> str:
    path = canonical(unquote(uri))
    return path if is_url(path) or path.startswith("/") else f"{root}/{path}"


def _s3_options(root: str) -> dict[str, str]:
    """The library has a client of its own, which must go where pyarrow's does."""
    options = {"aws_region": locate(root)[0].region}
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        options |= {"aws_endpoint_url": endpoint, "allow_http": "true"}
    return options


@dataclass(frozen=True)
class _Rows:
    schema: Mapping[str, Any]
    partition: Mapping[str, Any]
    # The rows' numbers in the file, in order.
    deleted: Ints

    def __call__(self, raw: RawFile) -> Iterator[Any]:
        start = 0
        for batch in Parquet(raw).batches():
            columns = {}
            for field in self.schema["fields"]:
                name, stored = field["name"], _stored_name(field)
                if name in self.partition or stored not in batch.schema.names:
                    columns[name] = pyarrow.repeat(self.partition.get(name), len(batch))
                else:
                    columns[name] = batch[stored].view(_renamed(batch[stored].type, field["type"]))
            first, last = np.searchsorted(self.deleted, [start, start + len(batch)])
            kept = np.ones(len(batch), bool)
            kept[self.deleted[first:last] - start] = False
            start += len(batch)
            rows = pyarrow.record_batch(columns)
            yield rows.filter(kept) if last > first else rows


def _stored_name(field: Mapping[str, Any]) -> str:
    return str(field["metadata"].get(_PHYSICAL_NAME, field["name"]))


def _renamed(stored: Any, logical: Any) -> Any:
    """The Arrow type with the table's names for the fields inside it."""
    if pyarrow.types.is_list(stored):
        return pyarrow.list_(_renamed(stored.value_type, logical["elementType"]))
    if not (pyarrow.types.is_struct(stored) and "fields" in logical):
        return stored
    fields = {_stored_name(field): field for field in logical["fields"]}
    return pyarrow.struct(
        each.with_name(field["name"]).with_type(_renamed(each.type, field["type"]))
        if (field := fields.get(each.name))
        else each
        for each in stored
    )
