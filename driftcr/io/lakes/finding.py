"""From the paths that a user gave to the files that hold their rows."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from driftcr.data.table import natural_key
from driftcr.errors import InputError
from driftcr.io.files.remote import canonical, is_url
from driftcr.io.lakes.part import Part, folder_fields
from driftcr.io.lakes.stores import WILDCARD, Bucket, Disk, Store
from driftcr.io.lakes.tables import ICEBERG_VERSION, LakeTable, table_at, table_parts

# What warehouses leave beside their parts, such as _SUCCESS and checksums.
_NOT_DATA = re.compile(r"[._].*|(.*\W)?manifest(\.json)?|.*\.crc|~\$.*|.*_\$folder\$", re.I)
# The work of unfinished jobs, even where a shell's glob has named it.
_UNCOMMITTED = re.compile(r"(^|/)(_temporary|\.(spark|hive)-staging[^/]*)(/|$)")


def find_parts(paths: Sequence[str | Path | Part]) -> list[Part]:
    """Each file once, in order. A file in a table is read as the table has it, or not at all."""
    finders = {False: _Finder(Disk()), True: _Finder(Bucket())}
    parts: dict[str, Part] = {}
    for given in paths:
        if isinstance(given, Part) or given == "-":
            part = given if isinstance(given, Part) else Part("-", 0)
            parts.setdefault(part.path, part)
            continue
        finder = finders[is_url(path := canonical(str(given)))]
        for real, part in finder.parts(path, alone=len(paths) == 1):
            parts.setdefault(real, part)
    if not parts:
        raise InputError(next(each.why_none for each in finders.values() if each.why_none))
    return list(parts.values())


def table_holding(folder: Path) -> LakeTable | None:
    return _Finder(Disk()).table_holding(str(folder.resolve()))


class _Finder:
    def __init__(self, store: Store) -> None:
        self.why_none = ""
        self._store = store
        self._table_at = cache(partial(table_at, store))
        self._places = cache(self._by_place)
        self._whole: set[LakeTable] = set()

    def parts(self, given: str, *, alone: bool) -> Iterator[tuple[str, Part]]:
        """With their real paths."""
        store = self._store
        *folders, name = store.real(given).split("/")
        if alone and folders[-1:] == ["metadata"] and ICEBERG_VERSION.fullmatch(name):
            iceberg = LakeTable("Iceberg", "/".join(folders[:-1]))
            self.why_none = f"There are no rows in {iceberg}."
            yield from ((p.path, p) for p in table_parts(store, iceberg, store.real(given)))
            return
        for path in self._matches(given):
            size, real = store.size(path), store.real(path)
            if _UNCOMMITTED.search(path):
                self.why_none = f"{path!r} is the work of a job that has not finished."
            elif table := self.table_holding(real, is_folder=size is None):
                yield from self._of_table(table, real)
            elif size is None:
                yield from self._in_folder(path)
            else:
                yield real, Part(path, size, folder_fields(path))

    def table_holding(self, path: str, *, is_folder: bool = True) -> LakeTable | None:
        names = path.split("/")
        ends = range(3 if is_url(path) else 2, len(names) + is_folder)
        return next(filter(None, (self._table_at("/".join(names[:end])) for end in ends)), None)

    def _matches(self, given: str) -> list[str]:
        if not WILDCARD.search(given) or self._store.exists(given):
            return [given]
        # A hidden folder is read only if it is named.
        named = set(given.split("/")[:-1])
        found = [
            path.rstrip("/")
            for path in self._store.matching(given)
            if not any(map(_NOT_DATA.fullmatch, set(path.split("/")) - named))
        ]
        if not found:
            raise InputError(f"No file matches {given!r}.")
        return sorted(found, key=natural_key)

    def _in_folder(self, folder: str) -> Iterator[tuple[str, Part]]:
        store, depth = self._store, len(Path(folder).parts)
        self.why_none = f"There are no data files in the folder {folder!r}."
        for file in sorted(store.files_under(folder), key=natural_key):
            if any(map(_NOT_DATA.fullmatch, Path(file).parts[depth:])):
                continue
            if (table := self.table_holding(real := store.real(file), is_folder=False)) is None:
                yield real, Part(file, store.size(file) or 0, folder_fields(file))
            else:
                inside = table.root.startswith(f"{store.real(folder)}/")
                yield from self._of_table(table, table.root if inside else real)

    def _of_table(self, table: LakeTable, path: str) -> Iterator[tuple[str, Part]]:
        self.why_none = f"No row of {table} is now in {path!r}."
        if table not in self._whole:
            self._whole.update([table] * (path == table.root))
            yield from ((part.path, part) for part in self._places(table).get(path, ()))

    def _by_place(self, table: LakeTable) -> dict[str, list[Part]]:
        """The table's parts at each file or folder in it."""
        parts = table_parts(self._store, table)
        places: dict[str, list[Part]] = {}
        for part in parts:
            path = part.path if is_url(part.path) else Disk().real(part.path)
            while path.startswith(f"{table.root}/"):
                places.setdefault(path, []).append(part)
                path = path.rpartition("/")[0]
        return places | {table.root: parts}
