"""Numbers written as text: plainly, or with a spreadsheet's separators and signs."""

import re

_PLAIN = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.I | re.A)
# "1,234" and "1.234" are each a thousand in one country, and about one in another.
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.A)
_STYLES = {
    ".": re.compile(
        r"[+-]?(?:[1-9]\d{0,2}(?:[, ']\d{3})+|\d{1,2}(?:,\d\d)+,\d{3})(?:\.\d*)?", re.A
    ),
    ",": re.compile(
        r"[+-]?(?:[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d*)?|\d*,\d+(?:[eE][+-]?\d+)?)", re.A
    ),
}
_TO_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_BARE = str.maketrans(
    # Typographers' signs and spaces, and the full-width forms of East Asian keyboards.
    "\u2212\u00a0\u202f\u2009\u2019" + "".join(map(chr, range(0xFF0B, 0xFF1A))),
    "-   '+,-./0123456789",
    "$€£¥₹",
)
_LONGEST = 400


def parse_numeral(text: str, decimal_mark: str | None = None) -> float | None:
    """The number that text spells, or None. Only `decimal_mark` can settle "1,234".

    >>> [parse_numeral(text) for text in ("1.234", "1,5", "$1,234.50", "12%", "1,234")]
    [1.234, 1.5, 1234.5, 0.12, None]
    >>> parse_numeral("1.234", ","), parse_numeral("1,234", ".")
    (1234.0, 1234.0)
    """
    if len(text) > _LONGEST:
        return None
    if decimal_mark != "," and _PLAIN.fullmatch(text):
        return float(text)
    digits = _digits(text)
    if _EITHER_WAY.fullmatch(digits):
        if decimal_mark is None and "," in digits:
            return None
        digits = digits.translate(_TO_PLAIN[decimal_mark or "."])
    elif not _PLAIN.fullmatch(digits):
        mark = next((mark for mark, style in _STYLES.items() if style.fullmatch(digits)), None)
        if mark is None:
            return None
        digits = digits.translate(_TO_PLAIN[mark])
    return float(digits) / 100 if "%" in text else float(digits)


def reads_either_way(text: str) -> bool:
    """Whether the number in this text depends on which mark is the decimal one."""
    return bool(_EITHER_WAY.fullmatch(_digits(text)))


def decimal_mark_of(text: str) -> str | None:
    """The decimal mark that this text proves to be in use, if it is a number and proves one."""
    if ("," not in text and "." not in text) or parse_numeral(text) is None:
        return None
    digits = _digits(text)
    if _EITHER_WAY.fullmatch(digits):
        return None
    return "." if _PLAIN.fullmatch(digits) or _STYLES["."].fullmatch(digits) else ","


def _digits(text: str) -> str:
    text = text.translate(_BARE).strip().removesuffix("%").rstrip()
    # Accountants put a negative number in brackets, or its sign last.
    if text[-1:] == "-":
        return f"-{text[:-1]}"
    return f"-{text[1:-1]}" if text[:1] == "(" and text[-1] == ")" else text
