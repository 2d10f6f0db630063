"""Classify and parse one cell of a table: a number, a missing value or a word."""

import re
from collections.abc import Iterable
from typing import Literal

DecimalMark = Literal["point", "comma"]

_MISSING = re.compile(r"|na|n/a|nan|null|[.?]|#[a-z/0]+[!?]?", re.IGNORECASE)
# These mean a missing value in a numeric column, but are valid names of categories.
_MISSING_NUMBER = re.compile(r"none|nil|missing|[-–—]+", re.IGNORECASE)
_BOOLEANS = {"true": 1.0, "false": 0.0}
BINARY_WORDS = _BOOLEANS | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
_INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
# Digits may be grouped in threes by the other mark, a space or an apostrophe.
_NUMBER = {
    "point": re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(?P<gap>[, '’])\d{3}((?P=gap)\d{3})*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?"),
    "comma": re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(?P<gap>[. '’])\d{3}((?P=gap)\d{3})*)(,\d+)?|,\d+)([eE][-+]?\d+)?"),
}
_PYTHON_TRANSLATIONS = {"point": str.maketrans("", "", ", '’"), "comma": str.maketrans(",", ".", ". '’")}
_AMBIGUOUS_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# Nearly every cell is of this kind, which `float` parses directly.
_SIMPLE_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")
# A margin of this many cells decides the mark. Later cells with the other mark are reported as errors.
_DECISIVE_CELL_COUNT = 10
_INTEGER = re.compile(r"[-+]?\d+")
# One number, with signs before it or a unit after it: 172 cm, $3, <0.5, 12%. A date has several numbers.
_QUANTITY = re.compile(r"[^\w#]*(?P<digits>\d([\d.,'’ ]*\d)?)([eE][-+]?\d+)?(\D*|\D*[^\W\d]\^?[23])")
# Headings such as x1, y2020 and X.1. In l73 and O.5, the letter is a mistyped digit.
_NUMBERED_NAME = re.compile(r"(?![OolI](\d\d|\.))[^\W\d]\.?\d+")
_ASCII_SIGNS = str.maketrans({"−": "-", "\u00a0": " ", "\u202f": " "})


class NumericCell(str):
    """A cell that a workbook stores as a number, so that no decimal mark applies to it."""


def _normalize_cell(cell: str) -> str:
    return cell.translate(_ASCII_SIGNS).strip()


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


def is_missing_number(cell: str) -> bool:
    return is_missing(cell) or _MISSING_NUMBER.fullmatch(cell.strip()) is not None


def is_boolean(cell: str) -> bool:
    return cell.strip().lower() in _BOOLEANS


def is_binary_word(cell: str) -> bool:
    return cell.strip().lower() in BINARY_WORDS


def is_binary_column(cells: list[str]) -> bool:
    """Return whether most `cells` are words such as yes and no. One cell is not enough: y and n are also headings."""
    return 2 * sum(map(is_binary_word, cells)) > sum(not is_missing(cell) for cell in cells)


def is_integer(cell: str) -> bool:
    return _INTEGER.fullmatch(_normalize_cell(cell)) is not None


def parse_number(cell: str, mark: DecimalMark) -> float | None:
    """Return the value of `cell` with the decimal `mark`, or None if it is not a number. TRUE and FALSE are 1 and 0."""
    text = _normalize_cell(cell)
    if isinstance(cell, NumericCell) or _INFINITE.fullmatch(text):
        return float(text)
    if _NUMBER[mark].fullmatch(text):
        return float(text.translate(_PYTHON_TRANSLATIONS[mark]))
    return _BOOLEANS.get(text.lower())


def parse_with_any_mark(cell: str) -> float | None:
    """Return the value of `cell` with a decimal point, or else with a decimal comma, or None."""
    value = parse_number(cell, "point")
    return parse_number(cell, "comma") if value is None else value


def is_number(cell: str) -> bool:
    return _SIMPLE_NUMBER.fullmatch(cell) is not None or parse_with_any_mark(cell) is not None


def is_quantity(cell: str) -> bool:
    """Return whether `cell` is a number, with or without a unit or a leading symbol."""
    if is_number(cell):
        return True
    match = _QUANTITY.fullmatch(_normalize_cell(cell))
    return match is not None and is_number(match["digits"])


def is_word(cell: str) -> bool:
    """Return whether `cell` could be a heading: neither a quantity nor a missing value."""
    return not (is_quantity(cell) or is_missing_number(cell))


def is_mistyped_number(cell: str) -> bool:
    """Whether `cell` is a number with one stray character (7.o1) or with repeated decimal marks (1.6.4)."""
    text = _normalize_cell(cell)
    if is_number(text) or _NUMBERED_NAME.fullmatch(text):
        return False
    repairs = [re.sub("[.,]", "", text), *(text[:index] + text[index + 1 :] for index in range(len(text)))]
    return any(map(str.isdigit, text)) and any(map(is_number, repairs))


def infer_decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """Return the decimal mark with which more of `cells` parse, or None for a tie."""
    point_margin = 0
    for cell in cells:
        if abs(point_margin) == _DECISIVE_CELL_COUNT:
            break
        if "." in cell or "," in cell:
            point_margin += (parse_number(cell, "point") is not None) - (parse_number(cell, "comma") is not None)
    if point_margin == 0:
        return None
    return "point" if point_margin > 0 else "comma"


def has_ambiguous_mark(cell: str) -> bool:
    """Return whether `cell` has different values under the two decimal marks, as 1,234 and 1.234 do."""
    return not isinstance(cell, NumericCell) and _AMBIGUOUS_MARK.fullmatch(_normalize_cell(cell)) is not None
