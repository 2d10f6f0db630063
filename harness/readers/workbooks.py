"""The sheets of an xlsx workbook, as rows of text."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from ..errors import InputError
from .cells import NumericCell
from .rows import Row, Sheet


def list_worksheets(path: Path) -> list[Sheet]:
    with _open_workbook(path) as workbook:
        return [Sheet(partial(_read_rows, path, sheet.title), sheet.title) for sheet in workbook.worksheets]


@contextmanager
def _open_workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    with path.open("rb") as file:
        try:
            yield openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (BadZipFile, KeyError, ParseError) as error:
            raise InputError(f"{path} is truncated or not an xlsx workbook: {error}") from None


def _read_rows(path: Path, name: str, comments: list[Row]) -> Iterator[Row]:
    """Yield the rows of the worksheet `name`. It has no comment lines, so `comments` is left unchanged."""
    with _open_workbook(path) as workbook:
        workbook[name].reset_dimensions()  # some writers declare too small a range
        for line, values in enumerate(workbook[name].iter_rows(values_only=True), 1):
            has_values = any(value is not None for value in values)
            yield Row(line, list(map(_format_cell, values)) if has_values else [])


def _format_cell(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return NumericCell(value)
    return "" if value is None else str(value)
