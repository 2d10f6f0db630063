"""Read one column of a data file, or several by name."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, InputWarning, format_list
from .cells import (
    BINARY_WORDS,
    DecimalMark,
    is_binary_column,
    is_boolean,
    is_missing,
    is_number,
    parse_with_any_mark,
)
from .labels import merge_spellings
from .summaries import find_footer, validate_rows
from .table import FileTable, LabelColumn
from .table_detection import open_table


@dataclass(frozen=True, eq=False)
class Columns:
    """`values` maps each requested name to its column. `read_notes` are sentences on what was read and omitted."""

    values: dict[str, NDArray[Any]]
    read_notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class DataFile:
    """A CSV, TSV or xlsx file. `decimal` disambiguates numbers like 1,234, and `sheet` selects a worksheet."""

    path: Path
    decimal: DecimalMark | None = None
    sheet: str | None = None
    # The columns that were last read; `read_labels` finds the same table and rows through them.
    _requested_names: list[str] = field(default_factory=list, init=False, repr=False, compare=False)

    def read_columns(self, numeric: Sequence[str], numeric_or_text: Sequence[str] = ()) -> Columns:
        """Read columns by name. Among `numeric_or_text`, words give an array of str, and TRUE and FALSE one of bool."""
        self._requested_names[:] = [*numeric, *numeric_or_text]
        table = self._open_table()
        indices = {name: table.find_column(name) for name in self._requested_names}
        ambiguous_columns = {indices[name] for name in numeric_or_text} - {indices[name] for name in numeric}
        text = [
            column for column in indices.values() if column in ambiguous_columns and _is_label_column(table, column)
        ]
        return _read_columns(table, indices, text)

    def read_column(self, name: str | None) -> Columns:
        """Read the numeric column `name`, or the only numeric column if `name` is None."""
        if name is not None:
            return self.read_columns([name])
        self._requested_names.clear()
        table = self._open_table()
        column = _find_only_numeric_column(table)
        return _read_columns(table, {table.names[column]: column}, [])

    def read_labels(self) -> tuple[str, ...] | None:
        """Return the cells of the only text column, or None. Call it after reading numbers, to get the same rows."""
        table = self._open_table()
        text = list(filter(table.is_text_column, range(len(table.names))))
        if len(text) != 1:
            return None
        numeric = [column for column in map(table.find_column, self._requested_names) if column in table.numeric]
        indices = {str(column): column for column in (*text, *(numeric or [_find_only_numeric_column(table)]))}
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # reading the numbers issued them
            return tuple(_read_columns(table, indices, text).values[str(text[0])].tolist())

    def _open_table(self) -> FileTable:
        return open_table(self.path, self._requested_names, self.decimal, self.sheet)


def _is_label_column(table: FileTable, column: int) -> bool:
    cells = [cell for cell in table.get_sample_cells(column) if not is_missing(cell)]
    return bool(cells) and (all(map(is_boolean, cells)) or 2 * sum(map(is_number, cells)) < len(cells))


def _find_only_numeric_column(table: FileTable) -> int:
    # pandas and R write an unnamed column of row numbers first.
    headed_columns = [column for column in table.numeric if any(table.names[: column + 1])]
    non_boolean = [column for column in headed_columns if not all(map(is_boolean, table.get_sample_cells(column)))]
    binary = [column for column in range(len(table.names)) if is_binary_column(table.get_sample_cells(column))]
    eligible_columns = non_boolean or headed_columns or binary
    if eligible_columns == [0] and len(table.names) > 1 and _is_row_counter(table.get_sample_cells(0)):
        eligible_columns = [column for column, name in enumerate(table.names) if name]
    if len(eligible_columns) == 1:
        return eligible_columns[0]
    table.validate_encoding(table.names)
    names = format_list(table.names[column] for column in eligible_columns or range(1, len(table.names)))
    may_have_decimal_commas = table.sheet.separator == "," and table.names == ("1", "2")
    hint = " (if the commas are decimal marks, give --decimal comma)" if may_have_decimal_commas else ""
    raise InputError(f"{table.path}: the column is ambiguous; choose one of {names} with --column{hint}")


def _is_row_counter(cells: list[str]) -> bool:
    values = [value for value in map(parse_with_any_mark, cells) if value is not None]
    return len(values) > 1 and all(current == previous + 1 for previous, current in pairwise(values))


def _read_columns(table: FileTable, indices: dict[str, int], text: list[int]) -> Columns:
    """Read the columns at `indices`: those in `text` as labels, and the others as numbers."""
    if not indices:
        return Columns({})
    columns = list(dict.fromkeys(indices.values()))
    binary = [
        column
        for column in columns
        if column not in (*text, *table.numeric) and is_binary_column(table.get_sample_cells(column))
    ]
    numeric = [column for column in columns if column not in (*text, *binary)]
    # The first column is often a numeric key, such as a year, in which a summary row has its label.
    label_columns = [
        column for column in range(len(table.names)) if column not in (*numeric, *filter(None, table.numeric))
    ]
    body = table.read(numeric, [*text, *binary], label_columns=label_columns)
    footer = find_footer(table, body) if numeric else []
    row_count = body.row_count - len(footer)
    notes = [*table.ambiguity_notes, *(validate_rows(table, body, row_count) if numeric else ())]
    arrays: dict[int, NDArray[Any]] = {column: values[:row_count] for column, values in body.numbers.items()}
    for column, labels in body.labels.items():
        arrays[column] = _decode_labels(table, column, labels, row_count, column in binary)
    empty_lines = [line for line in body.empty_lines if not footer or line < footer[0].line - 1]
    if empty_lines and sum(map(bool, table.names)) == 1:
        notes.append(
            f"The empty {_format_line_numbers(empty_lines)} held no value; if one is missing there, n omits it."
        )
    for note in notes:
        warnings.warn(f"{table.path}: {note}", InputWarning, stacklevel=2)
    lines_by_reason = {
        "titles or units": table.skipped,
        "comments": [row.line for row in body.comments],
        "summaries": [row.line for row in footer],
    }
    sentences = [_describe_column(table, column, arrays[column]) for column in columns]
    sentences += [f"In column {table.names[column]!r}, yes or true is 1, and no or false is 0." for column in binary]
    if omissions := [f"{_format_line_numbers(lines)} ({reason})" for reason, lines in lines_by_reason.items() if lines]:
        sentences.append(f"Left out {'; '.join(omissions)}.")
    return Columns({name: arrays[column] for name, column in indices.items()}, (*sentences, *notes))


def _decode_labels(table: FileTable, column: int, labels: LabelColumn, row_count: int, is_binary: bool) -> NDArray[Any]:
    """Return the first `row_count` labels: as 1s and 0s if `is_binary`, as bool if TRUE and FALSE, or as str."""
    codes = labels.codes[:row_count]
    levels = labels.levels[: codes.max() + 1]  # the footer's levels come last
    table.validate_labels(column, LabelColumn(codes, levels))
    if is_binary:
        invalid_levels = {level for level in levels if level.lower() not in BINARY_WORDS}
        table.reject_cells(column, invalid_levels, "not one of yes/no, y/n, true/false or t/f; correct or remove it")
        return np.array([BINARY_WORDS[level.lower()] for level in levels])[codes]
    if all(map(is_boolean, levels)):
        return np.array([level.lower() == "true" for level in levels])[codes]
    return np.array(merge_spellings(levels), dtype=str)[codes]


def _describe_column(table: FileTable, column: int, values: NDArray[Any]) -> str:
    sheet = "" if table.sheet.worksheet is None else f", sheet {table.sheet.worksheet!r}"
    if values.dtype.kind == "f":
        contents = f"from {values.min():.10g} to {values.max():.10g}"
    else:
        contents = f"with the levels {format_list(np.unique(values), 8)}"
    return f"Read column {table.names[column]!r} of {table.path.name}{sheet}: n = {len(values):,}, {contents}."


def _format_line_numbers(lines: Sequence[int]) -> str:
    return f"line {lines[0]}" if len(lines) == 1 else f"lines {format_list(lines, 8)}"
