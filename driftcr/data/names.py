"""When two spellings are the same field name."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from driftcr.data.limits import MAX_FIELDS, MAX_PATH_DEPTH

_GAPS = re.compile(r"[\s_-]+")
_DIGITS = re.compile(r"\d+")
_LONGEST_CACHED = 200


def fold(name: str) -> str:
    """The name without letter case, outer spaces, or the choice of space, dash or underscore.

    >>> fold(" Unit Price ") == fold("unit_price")
    True
    """
    # Keys come from events, so long ones must not fill the cache.
    return _fold(name) if len(name) <= _LONGEST_CACHED else _fold.__wrapped__(name)


@lru_cache(maxsize=2 * MAX_FIELDS)
def _fold(name: str) -> str:
    return _GAPS.sub("_", unicodedata.normalize("NFC", name).strip().casefold())


def natural_key(name: str) -> tuple[str, str]:
    """Sorts names as people do.

    >>> sorted(["x10", "x9", "Y"], key=natural_key)
    ['x9', 'x10', 'Y']
    """
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), fold(name)), name


def splits(name: str) -> list[tuple[str, str]]:
    """Each way to read a dotted name as an object and a path inside it.

    >>> splits("a.b.c")
    [('a', 'b.c'), ('a.b', 'c')]
    """
    parts = name.split(".", MAX_PATH_DEPTH)
    return [(".".join(parts[:cut]), ".".join(parts[cut:])) for cut in range(1, len(parts))]


def distinct_names(names: Iterable[str]) -> list[str]:
    """Name blank and repeated columns as pandas does, so that a file and its frame agree.

    >>> distinct_names(["", "a", "a"])
    ['Unnamed: 0', 'a', 'a.1']
    """
    given = [name or f"Unnamed: {index}" for index, name in enumerate(names)]
    taken = set(given)
    copies: dict[str, int] = {}
    for index, name in enumerate(given):
        if name in copies:
            while given[index] in taken:
                copies[name] += 1
                given[index] = f"{name}.{copies[name]}"
            taken.add(given[index])
        else:
            copies[name] = 0
    return given
