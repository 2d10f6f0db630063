"""Read the columns of a table, and reject cells that are not data. All readers of tables use this module."""

from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from ...analytic.distributions.scores import Array
from ..draws.alignment import normalize_name
from ..errors import InputError, create_unknown_name_error
from . import bulk
from .cells import (
    DecimalMark,
    has_ambiguous_mark,
    infer_decimal_mark,
    is_integer,
    is_missing,
    is_missing_number,
    is_number,
    is_word,
    parse_number,
)
from .labels import SUMMARY_KEYWORD, normalize_label
from .rows import NOT_UTF8, REPLACEMENT_CHARACTER, Row, Sheet
from .values import MAX_ROWS

# Rows held as Python strings at one time: a few megabytes.
CHUNK_ROWS = 20_000
# The rows at the end that are retained as text, to detect summaries among them. pandas' describe() has eight.
FOOTER_ROWS = 8

DecimalMarks = dict[int, DecimalMark | None]


@dataclass(frozen=True, eq=False)
class LabelColumn:
    """A column of text. Row i has `levels[codes[i]]`; the levels are in the order of their first rows."""

    codes: np.ndarray
    levels: list[str]


@dataclass(frozen=True, eq=False)
class TableBody:
    """Columns by index. `last_rows` has the final rows, with any empty ones between them.

    Lines below 0 count from the end of the file. `keyword_rows` has, by row index, one row for each label that
    contains a summary keyword and is not in `FileTable.sample`.
    """

    numbers: dict[int, Array]
    labels: dict[int, LabelColumn]
    last_rows: list[Row] = field(default_factory=list)
    empty_lines: list[int] = field(default_factory=list)
    comments: list[Row] = field(default_factory=list)
    keyword_rows: dict[int, Row] = field(default_factory=dict)

    @property
    def row_count(self) -> int:
        return len([*self.numbers.values(), *(labels.codes for labels in self.labels.values())][0])


@dataclass(frozen=True)
class FileTable:
    """A table in a file. `sample` has its first rows of data, and `skipped` the lines of titles and units.

    `ambiguity_notes` say how doubtful rows were read. `leading_comments` are the comment lines between the heading and
    the first row.
    """

    path: Path
    sheet: Sheet
    names: tuple[str, ...]
    numeric: tuple[int, ...]
    sample: tuple[Row, ...]
    decimal: DecimalMark | None
    skipped: tuple[int, ...] = ()
    ambiguity_notes: tuple[str, ...] = ()
    leading_comments: tuple[Row, ...] = ()

    def find_column(self, name: str) -> int:
        """Return the index of the column `name`: an exact match, or else one up to letter case and separators."""
        for normalize in (str.strip, normalize_name, lambda text: normalize_name(normalize_label(text).lstrip("#"))):
            matches = [column for column, heading in enumerate(self.names) if normalize(heading) == normalize(name)]
            if len(matches) > 1:
                raise InputError(f"{self.path}: column {name!r} is ambiguous: {len(matches)} have that name")
            if matches:
                return matches[0]
        self.validate_encoding(self.names)
        raise InputError(f"{self.path}: {create_unknown_name_error('column', name, filter(None, self.names))}")

    def validate_encoding(self, texts: Sequence[str]) -> None:
        if any(REPLACEMENT_CHARACTER in text for text in texts):
            raise InputError(f"{self.path} {NOT_UTF8}")

    def get_sample_cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.sample if column < len(row.cells)]

    def is_text_column(self, column: int) -> bool:
        return column not in self.numeric and any(map(is_word, self.get_sample_cells(column)))

    def get_decimal_mark(self, column: int) -> DecimalMark | None:
        """Return the decimal mark that the user gave, or else the one that the cells of `column` imply, or None."""
        return self.decimal or infer_decimal_mark(self.get_sample_cells(column))

    def read(
        self,
        numeric: Sequence[int],
        text: Sequence[int] = (),
        *,
        allow_missing: bool = False,
        label_columns: Sequence[int] = (),
    ) -> TableBody:
        """Read the `numeric` and `text` columns, and search `label_columns` for summary keywords.

        With `allow_missing`, missing numbers become NaN and infinite ones are accepted.
        """
        marks = {column: self.get_decimal_mark(column) for column in numeric}
        for column in (column for column in numeric if marks[column] is None):
            self._reject_ambiguous_mark(column, self.get_sample_cells(column))
        sampled_labels = {column: set(map(str.strip, self.get_sample_cells(column))) for column in label_columns}
        try:
            body = self._concatenate_chunks(self._read_chunks_in_bulk(marks, text, allow_missing, sampled_labels))
        except bulk.BulkReadError:
            body = self._concatenate_chunks(self._read_chunks_by_row(marks, text, allow_missing, sampled_labels))
        comments = [row for row in (*self.leading_comments, *body.comments) if len(row.cells) == len(self.names)]
        for comment in comments:
            self._validate_comment(comment)
        return replace(body, comments=comments)

    def _validate_comment(self, comment: Row) -> None:
        """Reject a comment that is also a valid row: its first cell may be a label such as "# of visits"."""
        label = comment.get_cell(0)
        has_space = label[1:2] in ("", " ")
        if label == "#" or label.startswith("##") or (has_space and 0 in self.numeric):
            return
        if any(is_number(comment.cells[column]) for column in self.numeric if column > 0):
            raise InputError(
                f"{self.path}, line {comment.line} is ambiguous: it starts with # but has the cells of a row; "
                f'quote the first cell ("{label}") if it is a row, or start the line with ## if it is a comment'
            )

    def _concatenate_chunks(self, chunks: Iterator[TableBody]) -> TableBody:
        # These buffers grow in place; concatenating the chunks would double the peak memory.
        numbers: dict[int, array] = {}
        codes: dict[int, array] = {}
        levels: dict[int, dict[str, int]] = {}
        for chunk in chunks:
            for column, values in chunk.numbers.items():
                numbers.setdefault(column, array("d")).frombytes(values.tobytes())
            for column, labels in chunk.labels.items():
                level_codes = levels.setdefault(column, {})
                recoded = [level_codes.setdefault(text.strip(), len(level_codes)) for text in labels.levels]
                codes.setdefault(column, array("i")).frombytes(np.array(recoded, np.intc)[labels.codes].tobytes())
            if any(len(buffer) > MAX_ROWS for buffer in (*numbers.values(), *codes.values())):
                raise InputError(f"{self.path} has more than {MAX_ROWS:,} rows, which is the limit")
        label_columns = {column: LabelColumn(np.asarray(codes[column]), list(levels[column])) for column in codes}
        numeric_columns = {column: np.asarray(values) for column, values in numbers.items()}
        return replace(chunk, numbers=numeric_columns, labels=label_columns)

    def _read_chunks_in_bulk(
        self, marks: DecimalMarks, text: Sequence[int], allow_missing: bool, sampled_labels: dict[int, set[str]]
    ) -> Iterator[TableBody]:
        known_marks = {mark for mark in marks.values() if mark}
        if len(known_marks) > 1 or self.sheet.worksheet is not None:
            raise bulk.BulkReadError
        mark = known_marks.pop() if known_marks else "point"
        # Where commas may be decimal marks, a column without a known mark must hold only integers.
        may_have_commas = mark == "comma" or self.sheet.separator == ";"
        integer_columns = [column for column in marks if marks[column] is None and may_have_commas]
        text_format = bulk.TextFormat(self.sheet.separator, self.sample[0].line, len(self.names), mark)
        for batch in bulk.read_batches(self.path, text_format, list(marks), [*text, *sampled_labels]):
            numbers = {column: np.from_dlpack(batch[str(column)]) for column in marks}
            if not (allow_missing or all(np.isfinite(values).all() for values in numbers.values())):
                raise bulk.BulkReadError
            if any((numbers[column] != np.floor(numbers[column])).any() for column in integer_columns):
                raise bulk.BulkReadError
            for column, labels in sampled_labels.items():
                if bulk.find_keyword_labels(batch[str(column)]) - labels:
                    raise bulk.BulkReadError
            yield TableBody(numbers, {column: LabelColumn(*bulk.encode_labels(batch[str(column)])) for column in text})
        yield TableBody({}, {}, bulk.read_last_rows(self.path, text_format, FOOTER_ROWS))

    def _read_chunks_by_row(
        self, marks: DecimalMarks, text: Sequence[int], allow_missing: bool, sampled_labels: dict[int, set[str]]
    ) -> Iterator[TableBody]:
        last_rows, empty_lines, comments = deque[Row](maxlen=FOOTER_ROWS), list[int](), list[Row]()
        keyword_rows: dict[str, tuple[int, Row]] = {}
        body, start = self._read_data_rows(empty_lines, comments), 0
        while rows := list(islice(body, CHUNK_ROWS)):
            last_rows += rows[-FOOTER_ROWS:]
            for label_column, labels in sampled_labels.items():
                offsets = {row.cells[label_column].strip(): offset for offset, row in enumerate(rows)}
                for label in filter(SUMMARY_KEYWORD.search, offsets.keys() - labels):
                    keyword_rows.setdefault(label, (start + offsets[label], rows[offsets[label]]))
            start += len(rows)
            numbers = {column: self._parse_column(rows, column, mark, allow_missing) for column, mark in marks.items()}
            codes = np.arange(len(rows))
            labels_by_column = {column: LabelColumn(codes, [row.cells[column] for row in rows]) for column in text}
            yield TableBody(numbers, labels_by_column)
        empty_rows = [Row(line, []) for line in empty_lines if line > last_rows[0].line]
        comments = [row for row in comments if row.line > self.sample[0].line]
        yield TableBody({}, {}, sorted([*last_rows, *empty_rows]), empty_lines, comments, dict(keyword_rows.values()))

    def _read_data_rows(self, empty_lines: list[int], comments: list[Row]) -> Iterator[Row]:
        """Yield the data rows, all of one width, and append the other lines to `empty_lines` and `comments`."""
        first, width = self.sample[0].line, len(self.names)
        pending: list[int] = []
        for row in self.sheet.rows(comments):
            if row.line < first:
                continue
            if not (row.cells and row.cells[0].strip()) and row.is_empty:
                pending.append(row.line)
                continue
            if pending:
                empty_lines += pending
                pending.clear()
            yield row if len(row.cells) == width else self._fit_row_to_width(row)

    def _fit_row_to_width(self, row: Row) -> Row:
        width = len(self.names)
        is_truncated = len(row.cells) < width and self.sheet.worksheet is None
        if is_truncated or any(cell.strip() for cell in row.cells[width:]):
            raise InputError(
                f"{self.path}, line {row.line}: {len(row.cells)} cell(s) where the table has {width}; "
                "the file is truncated or ragged, or a column has no heading"
            )
        return Row(row.line, [*row.cells, *[""] * width][:width])

    def _reject_ambiguous_mark(self, column: int, cells: list[str]) -> None:
        """Read 1.234 with a decimal point, but raise InputError if the file or the column suggests that it is 1234."""
        ambiguous_cells = [cell.strip() for cell in cells if not cell.isdecimal() and has_ambiguous_mark(cell)]
        if not ambiguous_cells:
            return
        grouped_cell = next((cell for cell in ambiguous_cells if "," in cell or self.sheet.separator == ";"), None)
        largest = max(abs(parse_number(cell, "point") or 0) for cell in ambiguous_cells)
        # 934 beside 1.029 suggests a thousands separator.
        integers = [abs(parse_number(cell, "point") or 0) for cell in cells if is_integer(cell)]
        if grouped_cell or max(integers, default=0) > 10 * largest:
            raise InputError(
                f"{self.path}: {grouped_cell or ambiguous_cells[0]!r} in column {self.names[column]!r} is ambiguous: "
                "its mark could be a decimal or a thousands separator; give --decimal point or --decimal comma"
            )

    def _parse_column(self, rows: list[Row], column: int, mark: DecimalMark | None, allow_missing: bool) -> Array:
        cells = [row.cells[column] for row in rows]
        joined = "".join(cells)
        if mark is None and ("," in joined or (self.sheet.separator == ";" and "." in joined)):
            self._reject_ambiguous_mark(column, cells)
        # NumPy reads what Python does, which includes 1_0.
        if mark != "comma" and "_" not in joined:
            try:
                values = np.array(cells, dtype=float)
                if allow_missing or np.isfinite(values).all():
                    return values
            except ValueError:
                pass  # parse the cells one by one
        return np.array([self._parse_cell(row, column, mark or "point", allow_missing) for row in rows])

    def _parse_cell(self, row: Row, column: int, mark: DecimalMark, allow_missing: bool) -> float:
        cell = row.cells[column]
        value = parse_number(cell, mark)
        if value is None and is_missing_number(cell.strip().removeprefix("-")):  # C prints -nan
            value = np.nan
        if value is not None and (allow_missing or np.isfinite(value)):
            return value
        self.validate_encoding([cell])
        if value is not None:
            problem = "a missing or non-finite value; remove or fill it"
        elif is_number(cell):
            problem = f"not a number with a decimal {mark}; write the column one way, or give --decimal"
        else:
            problem = "text, not a number"
            is_near_top = any(row.line == sample_row.line for sample_row in self.sample[:FOOTER_ROWS])
            if is_near_top and not any(map(is_number, row.cells)):
                problem += "; if that row is the heading, name the column with --column"
        raise InputError(f"{self.path}, line {row.line}, column {self.names[column]!r}: {cell[:40]!r} is {problem}")

    def validate_labels(self, column: int, labels: LabelColumn) -> None:
        self.validate_encoding(labels.levels)
        self.reject_cells(column, set(filter(is_missing, labels.levels)), "a missing value; remove or fill it")

    def reject_cells(self, column: int, invalid_cells: set[str], problem: str) -> None:
        """Raise an InputError for the first row whose cell in `column` is one of `invalid_cells`, if any."""
        if invalid_cells:
            row = next(row for row in self._read_data_rows([], []) if row.get_cell(column) in invalid_cells)
            raise InputError(
                f"{self.path}, line {row.line}, column {self.names[column]!r}: {row.cells[column]!r} is {problem}"
            )
