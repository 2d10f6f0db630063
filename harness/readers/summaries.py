"""Detect rows that hold a total or another statistic of the other rows. docs/files.md states the rules.

The evidence is the row's label, an empty row above it, or a value unlike the others. Equality with a statistic is
only corroboration, because observations often equal one by chance.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal

import numpy as np

from ...analytic.distributions.scores import Array
from ..errors import InputError, format_list
from .cells import is_missing
from .labels import SUMMARY_KEYWORD, SUMMARY_KEYWORDS, TOTAL_KEYWORDS
from .rows import SAMPLE_ROWS, Row
from .table import FOOTER_ROWS, FileTable, TableBody

# Keyed by the usual label. Several are also names (Max, N, SD), so they are not summary keywords.
STATISTICS: dict[str, Callable[[Array], float]] = {
    "sum": np.sum,
    "mean": np.mean,
    "median": np.median,
    "n": len,
    "count": len,
    "min": np.min,
    "max": np.max,
    "sd": lambda values: values.std(ddof=1),
    "sdp": np.std,
    "var": lambda values: values.var(ddof=1),
    "se": lambda values: values.std(ddof=1) / np.sqrt(len(values)),
}
# A value matches by chance with probability near resolution / range. Above this, a match corroborates nothing.
MAX_MATCH_PROBABILITY = 0.02
# A total that was not updated after some rows were edited is still within this fraction of the sum.
STALE_TOTAL_TOLERANCE = 0.25
_KEYWORD_ONLY = re.compile(rf"\W*((grand|sub|overall)[\W_]*)?({SUMMARY_KEYWORDS})\W*(\(.*\)\W*)?", re.IGNORECASE)
_TOTAL = re.compile(TOTAL_KEYWORDS, re.IGNORECASE)
_RATING = re.compile(r"(very )?(good|poor|bad)|excellent|(above|below) average", re.IGNORECASE)


def find_footer(table: FileTable, body: TableBody) -> list[Row]:
    """Return the labelled statistics below an empty row at the end of the table. They are not data."""
    label_column = _find_label_column(table, body)
    for empty_index in (index for index, row in enumerate(body.last_rows) if not row.cells):
        footer = [row for row in body.last_rows[empty_index:] if row.cells]
        start = body.row_count - len(footer)
        labels = [row.get_cell(label_column) for row in footer]
        data_labels = [row.get_cell(label_column) for row in table.sample[:start]]
        is_irregular = labels[0] in _filter_irregular(labels, data_labels)
        is_marked = is_irregular or all(
            SUMMARY_KEYWORD.search(label) or label.lower() in STATISTICS for label in labels
        )
        columns = [(values[start:], values[:start]) for values in body.numbers.values()]
        if not all(
            _equals_statistic(value, other_values, STATISTICS) for tail, other_values in columns for value in tail
        ):
            if is_irregular:
                raise _build_error(table, footer[0], "follows an empty row and is labelled unlike the other rows")
        elif is_marked or any(_is_significant(value, other_values) for tail, other_values in columns for value in tail):
            if labels[0] in data_labels or (_is_code(labels[0]) and all(map(_is_code, data_labels))):
                raise _build_error(table, footer[0], "follows an empty row and equals a statistic of the other rows")
            return footer
    return []


def validate_rows(table: FileTable, body: TableBody, row_count: int) -> list[str]:
    """Reject a summary among the first `row_count` rows. Return a note for marked rows that are read as data."""
    last_rows = [row for row in body.last_rows if row.cells]
    rows = dict(enumerate(last_rows, body.row_count - len(last_rows))) | body.keyword_rows
    rows = {index: row for index, row in sorted((rows | dict(enumerate(table.sample))).items()) if index < row_count}
    columns = [values[:row_count] for values in body.numbers.values()]
    marked = dict(_find_marked_rows(table, body, rows))
    excluded = sorted({index for indices in marked.values() for index in indices})
    unmarked_columns = [np.delete(values, excluded) for values in columns] if marked else columns
    for label, indices in marked.items():
        # A repeated keyword may be a factor level (Total or Partial). Subtotals are never in consecutive rows.
        is_level = len(indices) > 1 and (not _TOTAL.search(label) or 1 in np.diff(indices))
        if _KEYWORD_ONLY.fullmatch(label) and not is_level:
            raise _build_error(table, rows[indices[0]], f"is labelled {label!r}")
        starts = [max((other + 1 for other in excluded if other < index), default=0) for index in indices]
        if all(
            _is_near_summary(values[index], unmarked) or _is_near_summary(values[index], values[start:index])
            for values, unmarked in zip(columns, unmarked_columns)
            for start, index in zip(starts, indices)
        ):
            raise _build_error(table, rows[indices[0]], "is labelled unlike the other rows and fits their sum or mean")
    _validate_end_rows(table, rows, columns, _find_label_column(table, body))
    if not marked:
        return []
    return [f"Rows labelled {format_list(map(repr, marked), 4)} were read as data; remove them if they are summaries."]


def _validate_end_rows(table: FileTable, rows: dict[int, Row], columns: list[Array], label_column: int | None) -> None:
    """Reject one of the last rows, or the first, that is a statistic but has no summary keyword."""
    row_count = len(columns[0])
    label_counts = Counter(row.get_cell(label_column).lower() for row in rows.values())
    for index in (*(index for index in rows if index >= max(row_count - FOOTER_ROWS, row_count // 2)), 0):
        pairs = [(values[index], values[:index] if index else values[1:]) for values in columns]
        label = rows[index].get_cell(label_column).lower()
        is_named = index > 0 and label in STATISTICS and label_counts[label] == 1
        for name in (label,) if is_named else ("sum", "mean"):
            is_equal = all(_equals_statistic(value, other_values, [name]) for value, other_values in pairs)
            if is_equal and (is_named or any(_is_computed(value, other_values, name) for value, other_values in pairs)):
                raise _build_error(table, rows[index], f"equals the {name} of the other rows")


def _find_label_column(table: FileTable, body: TableBody) -> int | None:
    unread = (column for column in range(len(table.names)) if column not in body.numbers)
    return next((column for column in unread if any(map(str.strip, table.get_sample_cells(column)))), None)


def _find_marked_rows(table: FileTable, body: TableBody, rows: dict[int, Row]) -> Iterator[tuple[str, list[int]]]:
    """Yield each label that has a summary keyword or is irregular, with the indices of its rows."""
    label_column = _find_label_column(table, body)
    for column in (column for column in range(len(table.names)) if column not in body.numbers):
        labels = [row.get_cell(column) for row in rows.values()]
        indices_by_label = defaultdict(list)
        for index, label in zip(rows, labels):
            indices_by_label[label].append(index)
        keywords = {label: match[0].lower() for label in indices_by_label if (match := SUMMARY_KEYWORD.search(label))}
        keyword_counts = Counter(map(keywords.get, labels))
        is_rating_scale = any(map(_RATING.fullmatch, indices_by_label))
        irregular_labels = _filter_irregular(labels, labels) if column == label_column else set()
        for label, indices in indices_by_label.items():
            keyword = keywords.get(label)
            if keyword == "average" and is_rating_scale and (indices != [max(rows)] or _RATING.fullmatch(label)):
                continue
            if label in irregular_labels or (keyword and 2 * keyword_counts[keyword] <= len(labels)):
                yield label, indices


def _is_code(label: str) -> bool:
    return len(label) == 1 or any(map(str.isdigit, label))


def _filter_irregular(labels: Sequence[str], reference: Sequence[str]) -> set[str]:
    """Return the blank `labels` if 3/4 of `reference` is filled, and the words if 3/4 of it is codes (p1, 2024, B)."""
    is_filled, is_coded = (4 * sum(map(test, reference)) >= 3 * len(reference) for test in (bool, _is_code))
    words = {label for label in labels if not (_is_code(label) or is_missing(label))}
    return (words if is_coded else set()) | ({""} & set(labels) if is_filled else set())


def _get_resolution(values: Iterable[float]) -> float:
    """Return the unit of the last decimal that any of `values` needs: 0.01 for 1.25, and 1 for an integer."""
    return 10.0 ** min(0, *(int(Decimal(f"{value:.12g}").as_tuple().exponent) for value in values))


def _equals_statistic(value: float, other_values: Array, names: Iterable[str]) -> bool:
    tolerance = 0.501 * _get_resolution([value])  # half a unit of rounding, and floating-point error
    return len(other_values) > 1 and any(abs(STATISTICS[name](other_values) - value) <= tolerance for name in names)


def _is_significant(value: float, other_values: Array) -> bool:
    """Whether an observation would rarely equal a statistic of `others` as `value` does."""
    resolution, spread = _get_resolution([value, *other_values[:SAMPLE_ROWS]]), np.ptp(other_values)
    if max(value - other_values.max(), other_values.min() - value) > max(spread, 2 * resolution):
        return True
    return resolution <= MAX_MATCH_PROBABILITY * spread and _equals_statistic(
        value, other_values, ("sum", "mean", "median")
    )


def _is_near_summary(value: float, other_values: Array) -> bool:
    if len(other_values) < 2:
        return False
    total, largest = other_values.sum(), np.abs(other_values).max()
    if abs(value) > largest and _equals_statistic(value, other_values, ["sum"]):
        return True
    if abs(value) > 2 * largest and abs(value - total) <= STALE_TOTAL_TOLERANCE * abs(total):
        return True
    return _equals_statistic(value, other_values, ("sum", "mean", "median")) and _is_significant(value, other_values)


def _is_computed(value: float, other_values: Array, statistic: str) -> bool:
    """Whether the magnitude or the precision of `value`, which equals `statistic` of `others`, rules out chance.

    Each threshold keeps the probability of a chance match near 0.001 or below. Trailing zeros are not digits.
    """
    resolution, largest = _get_resolution([value]), np.abs(other_values).max()
    digit_count = len(Decimal(f"{value:.12g}").normalize().as_tuple().digits)
    if digit_count >= 7 and resolution < 1e-6 * np.ptp(other_values):
        return True
    if statistic == "mean":
        return len(other_values) > 3 and resolution < _get_resolution(other_values[:SAMPLE_ROWS])
    return abs(value) > 3 * largest or (abs(value) > largest and digit_count >= 4)


def _build_error(table: FileTable, row: Row, evidence: str) -> InputError:
    location = f"line {row.line}" if row.line > 0 else f"line {-row.line} from the end"
    content = ", ".join(cell for cell in row.cells if cell.strip())[:60]
    remedy = "label it like the other rows" if "labelled" in evidence else "move it to the middle of the table"
    return InputError(
        f"{table.path}, {location}: the row ({content}) {evidence}; "
        f"remove it if it is a summary, or {remedy} if it is an observation"
    )
