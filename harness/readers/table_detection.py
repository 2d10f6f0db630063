"""Find the table in a file: its sheet, its heading and its first row. docs/files.md states the rules."""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from ..draws.alignment import normalize_name
from ..errors import InputError, create_unknown_name_error, format_list
from .cells import (
    DecimalMark,
    is_binary_column,
    is_binary_word,
    is_integer,
    is_mistyped_number,
    is_number,
    is_quantity,
    is_word,
    parse_with_any_mark,
)
from .rows import SAMPLE_ROWS, Row, Sheet, get_lower_half, open_text_sheet
from .table import FileTable
from .workbooks import list_worksheets

_UNIT = re.compile(r"\s*(\([^)]*\)|\[[^]]*\])?\s*")
_YEAR = re.compile(r"(19|20)\d\d")
_STANDALONE_DIGIT = re.compile(r"(?<![\w.])\d")
# A similarity of 0.65 to one of these accepts yse and ture as typos, but not year.
_BINARY_VALUES = ("yes", "no", "true", "false")


def open_table(
    path: Path, requested_names: Iterable[str] = (), decimal: DecimalMark | None = None, sheet: str | None = None
) -> FileTable:
    """Return the table in `path`. `requested_names` are column names, which identify the heading and the sheet."""
    requested_names = {normalize_name(name) for name in requested_names}
    sheets = _open_sheets(path, decimal)
    titles = [candidate.worksheet for candidate in sheets if candidate.worksheet is not None]
    if sheet is not None and sheet not in titles:
        raise create_unknown_name_error("sheet", sheet, titles)
    sheets = [candidate for candidate in sheets if sheet in (None, candidate.worksheet)]
    tables = [table for candidate in sheets if (table := _detect_table(path, candidate, requested_names, decimal))]
    if not tables:
        raise InputError(f"{path} has no rows of numbers")
    tables = [table for table in tables if requested_names & set(map(normalize_name, table.names))] or tables
    tables = [table for table in tables if table.numeric] or tables
    if len(tables) > 1:
        names = format_list(table.sheet.worksheet for table in tables)
        raise InputError(f"{path}: several sheets have data ({names}); choose one with --sheet")
    return tables[0]


def _open_sheets(path: Path, decimal: DecimalMark | None) -> list[Sheet]:
    if path.is_fifo() or path.is_char_device():
        raise InputError(f"{path} is a pipe or a device, and a table is read more than once; save it to a file")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return list_worksheets(path)
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".rds", ".rdata", ".rda", ".gz", ".zip", ".parquet"):
        raise InputError(f"{path}: {path.suffix} files are not read; save the table as .csv or .xlsx")
    return [open_text_sheet(path, decimal)]


def _detect_table(path: Path, sheet: Sheet, requested_names: set[str], decimal: DecimalMark | None) -> FileTable | None:
    comments: list[Row] = []
    rows = list(islice((row for row in sheet.rows(comments) if not row.is_empty), SAMPLE_ROWS))
    lower_rows = get_lower_half(rows)
    body = [row.cells for row in lower_rows]
    if not body:
        return None
    width = Counter(map(_get_filled_width, body)).most_common(1)[0][0]
    numeric = [column for column in range(max(map(len, body))) if _is_numeric(_get_column_cells(lower_rows, column))]
    binary = [column for column in range(width) if is_binary_column(_get_column_cells(lower_rows, column))]
    heading = _find_heading_by_name(rows, requested_names, binary)
    if heading is None and not (numeric or binary):
        return None
    if heading is None:
        heading = _find_text_heading(rows, numeric, sheet) if numeric else None
        if heading is None and binary and numeric in ([], [0]):
            heading = _find_binary_heading(path, rows, binary[0], requested_names)
        if heading is not None:
            _validate_heading(path, rows, heading, numeric or binary, binary)
    start = 0 if heading is None else heading + 1
    ambiguity_notes: list[str] = []
    # R's heading lacks only the row names. Any other short row is a title.
    min_heading_width = width - 1 if sheet.row_names else width
    lacks_heading = heading is None or len(rows[heading].cells) < min_heading_width
    if lacks_heading and _starts_with_numeric_heading(
        path, rows[start:], numeric, requested_names, width, ambiguity_notes
    ):
        heading, start = start, start + 1
    heading_cells = _find_commented_heading(sheet, width, requested_names) if heading is None else rows[heading].cells
    skipped = [row.line for row in rows[: heading or 0]]
    if start < len(rows) and _is_row_of_units(rows[start].cells):
        skipped.append(rows[start].line)
        start += 1
    if start == len(rows):
        return None
    names = _get_column_names(heading_cells, width, sheet)
    numeric = [column for column in numeric if column < len(names)]
    # Without a heading, the comment directly above the first row may be a row as well.
    heading_line = rows[start].line - (1 if heading_cells else 2) if heading is None else rows[heading].line
    leading_comments = tuple(row for row in comments if heading_line < row.line < rows[start].line)
    sample = tuple(rows[start:])
    return FileTable(
        path, sheet, names, tuple(numeric), sample, decimal, tuple(skipped), tuple(ambiguity_notes), leading_comments
    )


def _get_column_cells(rows: Iterable[Row], column: int) -> list[str]:
    return [row.cells[column] for row in rows if column < len(row.cells)]


def _get_filled_width(cells: list[str]) -> int:
    return max((column + 1 for column, cell in enumerate(cells) if cell.strip()), default=1)


def _is_numeric(cells: list[str]) -> bool:
    """Return whether `cells` are mostly quantities. Units count, so such a column is rejected and not skipped."""
    return any(map(is_quantity, cells)) and 2 * sum(map(is_word, cells)) <= len(cells)


def _find_heading_by_name(rows: list[Row], requested_names: set[str], binary: list[int]) -> int | None:
    """Return the index of the last row with a requested name above the numbers; a title may repeat the name."""
    names = {name for name in requested_names if not is_number(name)}
    heading = None
    for index, row in enumerate(rows if names else ()):
        has_value = any(map(is_number, row.cells)) or any(is_binary_word(row.get_cell(column)) for column in binary)
        if heading is not None and has_value:
            break
        if names & set(map(normalize_name, row.cells)):
            heading = index
    return heading


def _find_text_heading(rows: list[Row], numeric: list[int], sheet: Sheet) -> int | None:
    """Return the index of the last row with a word above the first row of data, or None."""

    def get_numeric_cells(row: Row) -> list[str]:
        return [row.cells[column] for column in numeric if column < len(row.cells)]

    def is_data_row(row: Row) -> bool:
        cells = get_numeric_cells(row)
        return 2 * sum(map(is_quantity, cells)) > len(numeric)

    first_data_index = next((index for index, row in enumerate(rows) if is_data_row(row)), len(rows))
    preamble_rows = [index for index in range(first_data_index) if not _is_row_of_units(rows[index].cells)]
    word_rows = [index for index in preamble_rows if any(map(is_word, get_numeric_cells(rows[index])))]
    # A short row is a title or R's heading without row names. In a worksheet it may also be a row with a missing value.
    short_rows = [index for index in preamble_rows if len(rows[index].cells) <= numeric[-1]]
    return max(word_rows + short_rows if sheet.worksheet is None else word_rows or short_rows, default=None)


def _find_binary_heading(path: Path, rows: list[Row], column: int, requested_names: set[str]) -> int | None:
    """Return the index of the row above the first yes or no in `column`, or None if there is no heading."""
    cells = [row.get_cell(column) for row in rows]
    first = next(index for index, cell in enumerate(cells) if is_binary_word(cell))
    if cells[first] in ("y", "Y"):  # also the usual name of a response
        if set(cells[first + 1 :]).isdisjoint("yn" if cells[first] == "y" else "YN"):
            first += 1
        elif not any(map(is_word, cells[:first])) and str(column + 1) not in requested_names:
            raise InputError(
                f"{path}, line {rows[first].line} is ambiguous: {cells[first]} may be a heading or a value; give "
                f"--column {cells[first]} if it is a heading, or --column {column + 1} if it is a value"
            )
    heading = next((index for index in reversed(range(first)) if is_word(cells[index])), None)
    return None if heading is None or any(map(is_number, rows[heading].cells)) else heading


def _validate_heading(path: Path, rows: list[Row], heading: int, columns: list[int], binary: list[int]) -> None:
    """Reject an inferred heading whose cell in one of `columns` may be a mistyped value."""
    row, previous = rows[heading], rows[heading - 1]
    previous_cells = [previous.cells[column] for column in columns if column < len(previous.cells)]
    follows_heading = previous.line + 1 == row.line and all(map(is_word, previous_cells or [""]))
    for column in columns:
        cell = row.get_cell(column)
        if column in binary:
            is_doubtful = follows_heading or bool(get_close_matches(cell.lower(), _BINARY_VALUES, cutoff=0.65))
        else:
            is_doubtful = is_mistyped_number(cell) or (follows_heading and bool(_STANDALONE_DIGIT.search(cell)))
        if is_doubtful:
            raise InputError(
                f"{path}, line {row.line} is ambiguous: {cell!r} is text, which may be the heading or a mistyped "
                "value; correct the value, or name the heading with --column"
            )


def _is_row_of_units(cells: list[str]) -> bool:
    units = [cell for cell in cells if cell.strip()]
    unit_cells = [cell for cell in units if cell.strip() != "-"]  # a dash means no unit
    return bool(unit_cells) and all(_UNIT.fullmatch(cell) and is_word(cell) for cell in unit_cells)


def _starts_with_numeric_heading(
    path: Path, rows: list[Row], numeric: list[int], requested_names: set[str], width: int, ambiguity_notes: list[str]
) -> bool:
    """Return whether the first row is a heading although it holds numbers, such as years or pandas' 0, 1, 2."""
    if len(rows) < 2:
        return False
    first_cells = [cell.strip() for cell in rows[0].cells]
    column_numbers = {str(column + 1) for column in range(width)}
    numeric_column_cells = [first_cells[column] for column in numeric if column < len(first_cells)]
    numbers = [cell for cell in numeric_column_cells if is_number(cell)]
    has_word = any(map(is_word, numeric_column_cells))
    is_pandas_heading = bool(numbers) and numbers == [str(column) for column in range(len(numbers))]
    matched_names = requested_names & set(map(normalize_name, first_cells))
    has_pandas_index = is_pandas_heading and width > 1 and not first_cells[0]
    if matched_names - column_numbers or (matched_names and has_word) or has_pandas_index:
        return True
    are_years = bool(numbers) and all(map(_YEAR.fullmatch, numbers))
    if not (numbers and all(map(is_integer, numbers))):
        return False
    later_cells = [cell for column in numeric for cell in _get_column_cells(rows[1:], column) if is_number(cell)]
    if are_years:
        resembles_values = all(_YEAR.fullmatch(cell.strip()) for cell in later_cells)
    elif is_pandas_heading:
        resembles_values = _is_zero_plausible(later_cells)
    elif _are_outliers(numbers, later_cells):
        resembles_values = False
    else:
        return False
    if has_word or (is_pandas_heading and len(numbers) > 1 and not all(map(is_integer, later_cells))):
        return True
    location, example = f"line {rows[0].line}", numbers[0]
    if is_pandas_heading and len(numbers) > 1:
        raise InputError(f"{path}, {location} is ambiguous: it may be pandas' headings or values; name the columns")
    if not (resembles_values or requested_names & column_numbers):
        raise InputError(
            f"{path}, {location} is ambiguous: {example} may be a heading or a value; give --column {example} "
            f"if it is a heading, or --column {first_cells.index(example) + 1} if it is a value"
        )
    ambiguity_notes.append(
        f"The {example} on {location} was read as a value; if it is a heading, give --column {example}."
    )
    return False


def _are_outliers(first_cells: list[str], later_cells: list[str]) -> bool:
    """Return whether `first_cells` are over two ranges away from `later_cells`, if those have ten distinct values."""
    values = [parse_with_any_mark(cell) or 0.0 for cell in later_cells]
    if len(set(values)) < 10:
        return False
    margin = 2 * (max(values) - min(values))
    return not any(
        min(values) - margin <= (parse_with_any_mark(cell) or 0.0) <= max(values) + margin for cell in first_cells
    )


def _is_zero_plausible(cells: list[str]) -> bool:
    """Return whether `cells` are integers whose distance from 0 is within their range."""
    values = [parse_with_any_mark(cell) or 0.0 for cell in cells]
    return bool(cells) and all(map(is_integer, cells)) and min(values) <= max(max(values) - min(values), 1)


def _find_commented_heading(sheet: Sheet, width: int, requested_names: set[str]) -> list[str]:
    """Return the heading that `numpy.savetxt` wrote as a comment, or an empty list."""
    for comment in reversed(sheet.comments):
        names = comment.lstrip("# ").split(None if sheet.separator == " " else sheet.separator)
        if width == 1:
            names = (
                [comment] if {normalize_name(comment), normalize_name(comment.lstrip("#"))} & requested_names else []
            )
        if len(names) == width and not any(map(is_number, names)):
            return names
    return []


def _get_column_names(heading: list[str], width: int, sheet: Sheet) -> tuple[str, ...]:
    """Return a name for each column. Without a `heading`, columns are numbered from 1."""
    if len(heading) > width and sheet.separator == ",":  # an unquoted Z[2,3]
        heading = re.split(r",(?![\d, ]+\])", ",".join(heading))
    names = [cell.strip() for cell in heading[: _get_filled_width(heading)]]
    if not names:
        return tuple(str(column + 1) for column in range(width))
    if len(heading) == width - 1 and sheet.row_names:
        return ("", *names)
    # A workbook does not store the empty cells that end a row.
    heading_width = len(heading) if sheet.worksheet is None else width
    return tuple(names + [""] * (min(width, heading_width) - len(names)))
