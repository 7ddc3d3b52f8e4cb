"""Whether a CSV file writes one and a half as 1.5 or as 1,5."""

import re
from collections import Counter

from driftcr.data.numerals import decimal_mark_of, parse_numeral, reads_either_way

_EVIDENCE_CELLS = 20_000
_MIN_UNSURE_CELLS = 10
_BELOW_A_THOUSAND = re.compile(r"-?[1-9]\d\d")
_NOT_SIMPLE = re.compile(r"[^0-9,\n-]|,[0-9]*,")
_POINT_AND_THREE = re.compile(r"\.\d{3}(?!\d)")


def decimal_marks(columns: list[list[str]], delimiter: str) -> list[str | None]:
    """For each column, the mark that its own numbers prove, or else the one that most do."""
    rows = max(20, _EVIDENCE_CELLS // len(columns))
    proofs = [set(map(decimal_mark_of, set(column[:rows]))) - {None} for column in columns]
    own = [next(iter(proof)) if len(proof) == 1 else None for proof in proofs]
    usual = [mark for mark, _ in Counter(filter(None, own)).most_common(1)]
    # A country that writes decimal commas does not also put commas between cells.
    fallback = usual[0] if usual else "." if delimiter == "," and columns[0] else None
    return [
        mark or fallback or _likely_mark(column[:rows], delimiter)
        for mark, column in zip(own, columns, strict=True)
    ]


def _likely_mark(cells: list[str], delimiter: str) -> str | None:
    """For a file in which every number with a mark has three digits after it."""
    unsure = [cell for cell in cells if ("," in cell or "." in cell) and reads_either_way(cell)]
    if len(unsure) < _MIN_UNSURE_CELLS:
        return None
    comma = "," in unsure[0]
    # Among the likes of 987, a mark before three digits groups thousands.
    if any(map(_BELOW_A_THOUSAND.fullmatch, cells)):
        return "." if comma else ","
    return "," if comma and delimiter == ";" else None


def respell(cells: list[str], mark: str | None) -> list[str]:
    """Write plainly the numbers that need the decimal mark to be known."""
    if mark is None:
        return cells
    text = "\n".join(cells)
    if "," not in text and (mark == "." or not _POINT_AND_THREE.search(text)):
        return cells
    if mark == "," and not _NOT_SIMPLE.search(text) and text.count("\n") == len(cells) - 1:
        return text.replace(",", ".").split("\n")
    return [repr(parse_numeral(c, mark)) if reads_either_way(c) else c for c in cells]
