"""Columns that are plainly not features, and ones that are too good to be true."""

import re
from collections import Counter
from itertools import islice

import numpy as np

from driftcr.data.limits import MAX_LEVELS
from driftcr.data.times import looks_like_time
from driftcr.data.types import Floats, Ints

# With fewer rows than this, any column may be all distinct or in order by chance.
_MIN_ROWS = 20
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so three letters count as a word.
_WORD = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]{1,3}|(?<!\S)\S*?[^\W\d]"
)
_FEWEST_WORDS = 3
_WORD_GAP = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_IDENTIFIER_WORDS = {"id", "uuid", "guid", "key", "idx", "seq", "sequence", "offset", "row", "no"}
_OWNER_WORDS = {"id", "uuid", "guid", "user", "username", "customer", "account", "patient"}
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "epoch", "at", "created", "updated"}
_POSTAL_WORDS = {"zip", "zipcode", "postcode", "postal", "plz"}
_INDEX_NAME = re.compile(r"Unnamed: \d+|index|__index_level_\d+__", re.I)
_CLOCK = re.compile(r"\d\d?:\d\d:\d\d")
_YEAR_S = 31_557_600
# Years since 1970 between which a number may be a time.
_FIRST_YEAR, _LAST_YEAR = 30, 70
_FEW_CODES = 100
_POSITION_WORDS = {"pos", "position", "lsn", "scn", "txid", "xid", "offset", "seq", "sequence"}
# The steps between sorted values of a feature vary by as much as their mean, or more.
_STEADY = 0.6


def names_a_code(name: str) -> bool:
    """Whether the name says that the column's numbers are names, not amounts."""
    words = _words(name)
    subject = words[-2] if words[-1] == "code" and len(words) > 1 else words[-1]
    return subject == "id" or subject in _POSTAL_WORDS


def names_an_owner(name: str) -> bool:
    """Whether the name says that the column tells who or what a row came from."""
    return _words(name)[-1] in _OWNER_WORDS


def why_not_a_number_feature(name: str, numbers: Floats) -> str | None:
    """`numbers` are the column's finite values, in the order of the rows."""
    count = len(numbers)
    if count < _MIN_ROWS:
        return None
    words, distinct = _words(name), len(np.unique(numbers))
    whole = bool((numbers == np.rint(numbers)).all())
    if _is_clock(numbers, distinct, whole, named=bool(_TIME_WORDS & {words[0], words[-1]})):
        return "it looks like a timestamp (give it as --time to use it as the order of the rows)"
    if not whole:
        return None
    if name.startswith("Unnamed: 0") or (_INDEX_NAME.fullmatch(name) and distinct > 0.9 * count):
        return "it looks like a row number" if distinct > _MIN_ROWS else None
    if words[-1] in _IDENTIFIER_WORDS and distinct > 0.9 * count:
        return "it looks like an identifier"
    if words[-1] == "id" and distinct > _FEW_CODES:
        return "it looks like an identifier"
    # Measured whole numbers this close together would repeat: only a counter avoids that.
    span = float(numbers.max()) - float(numbers.min()) + 1
    repeats = count - distinct
    if repeats <= 0.01 * count and count * count / (2 * span) > 8 + 5 * repeats:
        return "it looks like a counter"
    steps = np.abs(np.diff(numbers))
    steady = steps.std() < _STEADY * steps.mean()
    if only_climbs(numbers) and (steady or words[-1] in _POSITION_WORDS):
        return "it looks like a counter, since it only rises or only falls"
    return None


def only_climbs(numbers: Floats) -> bool:
    """Whether whole numbers, mostly different, go one way from the first row to the last."""
    if len(numbers) < _MIN_ROWS or (numbers != np.rint(numbers)).any():
        return False
    rises, falls = np.mean(numbers[1:] > numbers[:-1]), np.mean(numbers[1:] < numbers[:-1])
    return bool(max(rises, falls) > 0.5 and min(rises, falls) < 0.01)


def _is_clock(numbers: Floats, distinct: int, whole: bool, *, named: bool) -> bool:
    later, earlier = numbers[1:], numbers[:-1]
    in_order = (
        distinct > _MIN_ROWS and min(np.mean(later < earlier), np.mean(later > earlier)) < 0.01
    )
    ends = np.percentile(numbers / _YEAR_S, [1, 99])
    for per_second in (1, 1e3, 1e6, 1e9):
        first, last = ends / per_second
        if _FIRST_YEAR < first <= last < _LAST_YEAR:
            return bool(named or (last - first < 3 and (in_order or whole)))
    return bool(named and in_order)


def why_not_a_category_feature(counts: Counter[str]) -> str | None:
    if _are_times(list(islice(counts, 200))):
        return "it looks like a timestamp (give it as --time to use it as the order of the rows)"
    total, commonest = counts.total(), max(counts.values())
    once = sum(count == 1 for count in counts.values())
    if total >= _MIN_ROWS and (
        once > 0.8 * total or (len(counts) > 0.4 * total and commonest < 10 and total > 500)
    ):
        return "it looks like an identifier (if it is free text, name it in --text)"
    return None


def is_free_text(counts: Counter[str]) -> bool:
    """Values of several words, most of which a category's levels would not cover."""
    total, names = counts.total(), list(counts)
    covered = sum(count for _, count in counts.most_common(MAX_LEVELS) if count > 1)
    some = [name[:200] for name in names[:: 1 + len(names) // 200]]
    if total < _MIN_ROWS or covered > total / 2 or _are_times(some):
        return False
    # Braces make JSON, which is no prose.
    words = [len(_WORD.findall(name)) * (name[0] != "{") for name in some]
    return bool(np.mean(words) >= _FEWEST_WORDS)


def _are_times(names: list[str]) -> bool:
    return bool(np.mean([looks_like_time(n) or bool(_CLOCK.match(n)) for n in names]) > 0.9)


def gives_label_away(values: Floats, labels: Ints) -> bool:
    """Whether rows that are next to each other by value nearly always share their class.

    The rows must come in random order, which is what breaks ties.
    """
    if len(labels) < _MIN_ROWS:
        return False
    ranked = labels[np.argsort(values, kind="stable")]
    rows = np.bincount(ranked)
    repeats = np.bincount(ranked[1:][ranked[1:] == ranked[:-1]], minlength=len(rows))
    judged = rows >= 5
    return judged.sum() > 1 and bool(np.mean(repeats[judged] / (rows[judged] - 1)) >= 0.98)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD_GAP.split(name) if word] or [""]
