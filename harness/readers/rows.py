"""The rows of a delimited text file, as cells of text."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .cells import DecimalMark, is_binary_word, is_number, is_quantity, is_word, parse_number

# The rows that decide a table's layout: more than any title has, and cheap to read.
SAMPLE_ROWS = 300
NO_SEPARATOR = "\x1f"
# "#N/A" is a missing value, and "#3" or "#," starts an ordinary row. "sep=;" is a hint for Excel.
COMMENT = re.compile(r"\s*#(?!N/A|DIV/|VALUE!|REF!|NUM!|NAME\?|NULL!|\d|[,;\t])|sep=.\s*$")
REPLACEMENT_CHARACTER = "\ufffd"
NOT_UTF8 = 'is not UTF-8 text; save it as "CSV UTF-8" in Excel, or with the character set UTF-8 elsewhere'


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_empty(self) -> bool:
        # A lone "" is how a missing value is written in a file of one column.
        return self.cells != [""] and not any(map(str.strip, self.cells))

    def get_cell(self, column: int | None) -> str:
        """Return the stripped cell, or "" if the row has no such `column`."""
        return self.cells[column].strip() if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class Sheet:
    """A text file, or one sheet of a workbook. `rows(comments)` appends comment lines to that list.

    `separator` is None for a single column and for a workbook. With `row_names`, rows may begin with a name that has
    no heading, as R writes them.
    """

    rows: Callable[[list[Row]], Iterator[Row]]
    worksheet: str | None = None
    separator: str | None = None
    comments: tuple[str, ...] = ()
    row_names: bool = False


def open_text_sheet(path: Path, decimal: DecimalMark | None) -> Sheet:
    comments: list[str] = []
    lines: list[str] = []
    for line in _read_lines(path):
        if "\0" in line:
            raise InputError(f"{path} holds NUL bytes, as UTF-16 and binary files do, so it {NOT_UTF8}")
        if COMMENT.match(line):
            comments.append(line.strip())
        elif line.strip():
            lines.append(line)
        if len(lines) == SAMPLE_ROWS:
            break
    separator = _infer_separator(path, lines, decimal)
    row_names = _may_have_row_names(get_lower_half(lines), separator)
    return Sheet(partial(_read_rows, path, separator), None, separator, tuple(comments), row_names)


def get_lower_half(rows: list) -> list:
    """Return the second half of `rows`, which is representative of the data: titles and headings are at the top."""
    return rows[len(rows) // 2 :]


def split_lines(lines: Iterable[str], separator: str | None, strict: bool = False) -> Iterator[list[str]]:
    if separator == " " or strict:
        lines = map(str.strip, lines) if separator == " " else (line.rstrip(" \n") for line in lines)
    return csv.reader(lines, delimiter=separator or NO_SEPARATOR, skipinitialspace=True, strict=strict)


def _read_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        yield from file


def _may_have_row_names(lines: list[str], separator: str | None) -> bool:
    """Return whether a first cell without a heading may be a row name, and not the integer part of 1,5."""
    return separator in (" ", "\t") or all(line.startswith('"') for line in lines)


def _infer_separator(path: Path, lines: list[str], decimal: DecimalMark | None) -> str | None:
    """Return the first separator that gives most rows one width and a number, preferring one that fits the heading."""
    body = get_lower_half(lines)
    # In `1,5 2,5` the commas belong to the numbers.
    is_space_separated = all(is_number(token) for line in body for token in line.split())
    fallback_separators = []
    for separator in "\t;| ," if is_space_separated else "\t;|, ":
        if not any(separator in line for line in body):
            continue
        try:
            rows = list(split_lines(lines, separator))
        except csv.Error as error:
            raise InputError(f"{path} is not a table: {error}") from None
        width, count = Counter(map(len, get_lower_half(rows))).most_common(1)[0]
        if width == 1 or 2 * count <= len(get_lower_half(rows)):
            continue
        if not any(is_quantity(cell) or is_binary_word(cell) for row in get_lower_half(rows) for cell in row):
            continue
        heading = _find_last_text_row(rows)
        if heading is not None and len(heading) == width:
            return separator
        if (heading or decimal) and _are_single_numbers(body, separator, decimal):
            if decimal is None:
                _reject_numbered_rows(path, rows, body[-1].strip())
        elif not _has_valid_quotes(body[-1], separator):
            fallback_separators.append(separator)
        elif heading is None or (len(heading) == width - 1 and _may_have_row_names(body, separator)):
            return separator
        else:
            fallback_separators.append(separator)
    return fallback_separators[0] if fallback_separators else None


def _find_last_text_row(rows: list[list[str]]) -> list[str] | None:
    """Return the last row of words in the upper half of `rows`, or None. Later ones are rejected during reading."""
    upper_rows = rows[: max(len(rows) // 2, 1)]
    return next(
        (row for row in reversed(upper_rows) if any(map(is_word, row)) and not any(map(is_quantity, row))), None
    )


def _are_single_numbers(lines: list[str], separator: str, decimal: DecimalMark | None) -> bool:
    """Return whether every line that contains `separator` is one number, such as 1,64 or 1 029."""
    separated_lines = [line for line in lines if separator in line.strip()]
    return all(
        is_number(line) if decimal is None else parse_number(line, decimal) is not None for line in separated_lines
    )


def _has_valid_quotes(line: str, separator: str) -> bool:
    """Return whether `separator` follows each closing quote: in `"1" 173,5` the comma does not."""
    try:
        next(split_lines([line], separator, strict=True))
    except csv.Error:
        return False
    return True


def _reject_numbered_rows(path: Path, rows: list[list[str]], example: str) -> None:
    first_cells = [row[0] for row in rows if len(row) > 1 and row[0].isdecimal()]
    is_numbered = len(first_cells) >= max(len(rows) - 1, 2)
    if is_numbered and all(0 < int(previous) < int(current) for previous, current in pairwise(first_cells)):
        raise InputError(
            f"{path} is ambiguous: {example!r} could be one number, or a row's number and a value; give "
            "--decimal point or --decimal comma if it is one number, and otherwise give each column a heading"
        )


def _read_rows(path: Path, separator: str | None, comments: list[Row]) -> Iterator[Row]:
    line_number = previous_line_number = 0

    def iter_data_lines() -> Iterator[str]:
        nonlocal line_number, previous_line_number
        for line_number, line in enumerate(_read_lines(path), 1):
            if not (("#" in line or "=" in line) and COMMENT.match(line)):
                yield "" if line.isspace() else line
                continue
            comments.append(Row(line_number, next(split_lines([line.rstrip("\n")], separator))))
            if previous_line_number == line_number - 1:
                previous_line_number = line_number

    try:
        for cells in split_lines(iter_data_lines(), separator):
            if line_number > previous_line_number + 1 and separator and _spans_several_rows(cells, separator):
                raise csv.Error(f"a quotation mark joins the rows down to line {line_number} into one; remove it")
            yield Row(previous_line_number + 1, cells)
            previous_line_number = line_number
    except csv.Error as error:
        raise InputError(f"{path}, line {previous_line_number + 1}: {error}") from None


def _spans_several_rows(cells: list[str], separator: str) -> bool:
    """Return whether an unmatched quotation mark joined several rows into `cells`, unlike a multi-line note."""
    lines = [line.split(separator) for line in separator.join(cells).split("\n")]
    return sum(len(parts) >= len(cells) and any(map(is_number, parts)) for parts in lines) > 1
