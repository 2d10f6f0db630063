"""Draws held as tables: CSV files and DataFrames, with a row for each draw."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..draws.layout import infer_layouts
from ..draws.record import Arrays, Draws
from ..draws.statistics import STATISTICS, standardize_statistics
from ..errors import InputError, format_list
from .cells import DecimalMark
from .draw_columns import CHAIN_COLUMNS, ColumnRoles, classify_columns, resolve_counters
from .selection import RequestedNames
from .stan import StanFile, parse_stan_comments
from .table import FileTable
from .table_detection import open_table


def open_draws_table(path: Path, requested: RequestedNames, decimal: DecimalMark | None) -> FileTable:
    return open_table(path, (*CHAIN_COLUMNS, *(requested or ())), decimal)


def detect_stan_file(table: FileTable) -> StanFile | None:
    return parse_stan_comments(table.path, table.sheet.comments, table.names)


def read_table(table: FileTable, requested: RequestedNames) -> Draws:
    """Read the `requested` variables of a CSV file, without the warm-up rows that Stan saved."""
    stan, source = detect_stan_file(table), str(table.path)
    columns = classify_columns(table.names, requested, stan is not None, source)
    if not columns.variables and (requested is not None or not columns.counters):
        table.validate_encoding(table.names)
        return Draws({}).with_source(variable_names=columns.variable_names)
    text_columns = [index for index in columns.variables if requested is None and table.is_text_column(index)]
    columns = _skip_columns(
        columns, [*text_columns, *(index for index in columns.counters if table.is_text_column(index))]
    )
    chain_columns = [] if columns.chain is None else [columns.chain]
    body = table.read([*columns.counters, *columns.variables, *columns.statistics], chain_columns, allow_missing=True)
    chain = None
    if columns.chain is not None:
        table.validate_labels(columns.chain, body.labels[columns.chain])
        chain = body.labels[columns.chain].codes
    dropped_count = stan.count_leading_rows(len(next(iter(body.numbers.values())))) if stan else 0
    draws = _arrange_columns(
        resolve_counters(columns, body.numbers, requested), body.numbers, chain, dropped_count, source
    )
    non_numeric = tuple(columns.names[index] for index in text_columns)
    return draws.with_source(
        notes=(*_describe_dropped_rows(stan, dropped_count), *table.ambiguity_notes), non_numeric=non_numeric
    )


def read_dataframe(frame: Any, requested: RequestedNames) -> Draws:
    """Read the `requested` variables of a pandas DataFrame."""
    if any(getattr(getattr(frame, "index", None), "names", ())):  # such as xarray's (chain, draw)
        frame = frame.reset_index(allow_duplicates=True)
    headings = [_format_heading(heading) for heading in frame.columns]
    columns = classify_columns(headings, requested, "lp__" in list(frame.columns), "the DataFrame")
    values, text_columns = {}, []
    for index in (*columns.counters, *columns.variables, *columns.statistics):
        try:
            if frame.dtypes.iloc[index].kind in "cmM":
                raise TypeError(f"their dtype is {frame.dtypes.iloc[index]}")
            values[index] = frame.iloc[:, index].to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            if requested is not None and index in columns.variables:
                raise InputError(f"the draws of {headings[index]} are not numbers: {error}") from None
            text_columns.append(index)
    non_numeric = tuple(columns.names[index] for index in text_columns if index in columns.variables)
    columns = resolve_counters(_skip_columns(columns, text_columns), values, requested)
    chain = None if columns.chain is None else frame.iloc[:, columns.chain].factorize()[0]
    if chain is not None and (chain < 0).any():
        raise InputError("the DataFrame's chain column has missing values")
    return _arrange_columns(columns, values, chain, 0, "the DataFrame").with_source(non_numeric=non_numeric)


def _format_heading(heading: Any) -> str:
    """Return a column's name. `InferenceData.to_dataframe` uses (group, name) or (group, name[position], label)."""
    if not isinstance(heading, tuple):
        return str(heading)
    if heading[0] != "sample_stats":
        return str(heading[1] or heading[0])
    stan_names = (alias for alias in STATISTICS.get(heading[1], ()) if alias.endswith("__"))
    return next(stan_names, f"{heading[1]}__")


def _skip_columns(columns: ColumnRoles, skipped: list[int]) -> ColumnRoles:
    """Return a copy of `columns` in which the `skipped` ones are not loaded."""
    return replace(
        columns,
        variables=[index for index in columns.variables if index not in skipped],
        unrequested=columns.unrequested + [index for index in columns.variables if index in skipped],
        statistics=[index for index in columns.statistics if index not in skipped],
        counters=[index for index in columns.counters if index not in skipped],
    )


def _arrange_columns(
    columns: ColumnRoles, values: dict[int, Any], chain: np.ndarray | None, dropped_count: int, source: str
) -> Draws:
    """Reshape each column to (chain, draw). Columns are removed from `values` in turn, which halves peak memory."""
    if not columns.variables:
        return Draws({}).with_source(variable_names=columns.variable_names)
    order = None if columns.order is None else values.pop(columns.order)
    rows = _index_rows_by_chain(chain, order, len(values[columns.variables[0]]), source)[:, dropped_count:]
    arrays: Arrays = {columns.names[index]: values.pop(index)[rows] for index in columns.variables}
    statistics = {columns.names[index]: values.pop(index)[rows] for index in columns.statistics}
    layouts = infer_layouts(arrays, "index" if columns.is_one_based else "heading")
    return Draws(arrays, stats=standardize_statistics(statistics), layouts=layouts).with_source(
        variable_names=columns.variable_names
    )


def _index_rows_by_chain(chain: np.ndarray | None, order: np.ndarray | None, row_count: int, source: str) -> np.ndarray:
    """Return the row indices as a (chain, draw) array, from each row's `chain` code and draw number in `order`."""
    if row_count == 0:
        raise InputError(f"{source} has no draws")
    if chain is None:
        if order is None:
            return np.arange(row_count)[None]
        if len(np.unique(order)) < row_count:
            raise InputError(f"{source}: draw numbers repeat, but no column is called 'chain'")
        return np.argsort(order)[None]
    lengths = np.bincount(chain)
    if len(set(lengths)) > 1:
        raise InputError(f"{source}: ragged chains, with {format_list(lengths)} draws; is it truncated?")
    if order is None:
        return np.argsort(chain, kind="stable").reshape(len(lengths), -1)
    rows = np.lexsort((order, chain)).reshape(len(lengths), -1)
    if not (np.diff(order[rows]) > 0).all():
        raise InputError(f"{source}: a draw number is missing or repeats within a chain")
    return rows


def _describe_dropped_rows(stan: StanFile | None, dropped_count: int) -> tuple[str, ...]:
    if stan is None or not dropped_count:
        return ()
    if stan.method == "variational":
        return ("Dropped the first row, which is the mean of Stan's approximation.",)
    return (f"Dropped {dropped_count:,} warm-up draws from each chain.",)
