"""Folders in which a log says which files count. The others are old versions, or failed writes."""

import json
import re
from typing import NamedTuple
from urllib.parse import unquote

from driftcr.data.table import natural_key
from driftcr.errors import DriftcrError, InputError, listed, needs_extra
from driftcr.io.files.remote import unreadable
from driftcr.io.lakes.part import Part, folder_fields
from driftcr.io.lakes.stores import Store

SPARK_STREAM = "Spark streaming"
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "_spark_metadata": SPARK_STREAM}
ICEBERG_VERSION = re.compile(r"v?(\d+)[-.].*metadata\.json(\.gz)?")


class LakeTable(NamedTuple):
    kind: str
    root: str

    def __str__(self) -> str:
        return f"the {self.kind} table {self.root!r}"


def table_at(store: Store, folder: str) -> LakeTable | None:
    for log, kind in _LOGS.items():
        if store.exists(f"{folder}/{log}"):
            return LakeTable(kind, folder)
    if any(map(ICEBERG_VERSION.fullmatch, store.names_in(f"{folder}/metadata"))):
        return LakeTable("Iceberg", folder)
    return None


def table_parts(store: Store, table: LakeTable, version: str | None = None) -> list[Part]:
    """The files of its newest version, or of an Iceberg table's metadata file."""
    if table.kind == "Hudi":
        raise InputError(
            f"Cannot read {table}: its files hold old versions of rows too. Export it as Parquet."
        )
    try:
        if table.kind == SPARK_STREAM:
            return _committed_by_spark(store, table.root)
        with needs_extra(table.kind.lower(), f"The {table.kind} table {table.root!r}"):
            if table.kind == "Delta":
                from driftcr.io.lakes import delta

                return delta.parts(table.root)
            from driftcr.io.lakes import iceberg

            return iceberg.parts(version or _newest_metadata(store, f"{table.root}/metadata"))
    except DriftcrError:
        raise
    except Exception as error:
        # These libraries fail in many ways on a damaged table.
        raise InputError(f"In {table}: {unreadable(table.root, error)}") from error


def _newest_metadata(store: Store, folder: str) -> str:
    """Only a catalog knows which of two writers won."""
    names = store.names_in(folder)
    numbers = {m[0]: int(m[1]) for m in map(ICEBERG_VERSION.fullmatch, names) if m}
    highest = max(numbers.values())
    newest = sorted(name for name, number in numbers.items() if number == highest)
    if len(newest) > 1:
        raise InputError(
            f"The newest version in {folder!r} could be any of {listed(newest)}. Give the path "
            "of the one that the table's catalog names."
        )
    return f"{folder}/{newest[0]}"


def _committed_by_spark(store: Store, root: str) -> list[Part]:
    """The log has the paths at which the files were written, so they are known by their names."""
    log, names = f"{root}/_spark_metadata", set()
    for batch in filter(re.compile(r"\d+(\.compact)?").fullmatch, store.names_in(log)):
        entries = map(json.loads, store.text(f"{log}/{batch}").splitlines()[1:])
        names |= {unquote(entry["path"]).rpartition("/")[2] for entry in entries}
    files = sorted(store.files_under(root), key=natural_key)
    return [
        Part(file, store.size(file) or 0, folder_fields(file))
        for file in files
        if file.rpartition("/")[2] in names
    ]
