"""Read a large text table with Arrow's parser, provided that no row needs special handling."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from .cells import DecimalMark
from .labels import SUMMARY_KEYWORDS
from .rows import COMMENT, NO_SEPARATOR, Row, split_lines

# Below this, importing Arrow takes longer than reading row by row.
MIN_BULK_BYTES = 2_000_000
# Once Arrow is imported, it is faster from about this size.
MIN_BULK_BYTES_AFTER_IMPORT = 50_000
# No summary keyword consists of these alone.
NUMERIC_CHARACTERS = b"0123456789.,+-eE:/ "


class BulkReadError(Exception):
    """The table must be read row by row: it is small, or a row is irregular or needs an error with a line number."""


@dataclass(frozen=True)
class TextFormat:
    separator: str | None
    first_line: int
    width: int
    mark: DecimalMark


def preload_arrow(paths: Iterable[Path]) -> None:
    """Import Arrow if `paths` are large enough in total, so that each is read in bulk even if it is small."""
    if sum(path.stat().st_size for path in paths if path.is_file()) >= MIN_BULK_BYTES:
        import_module("pyarrow.csv")


def read_batches(path: Path, text_format: TextFormat, numeric: Sequence[int], text: Sequence[int]) -> Iterator[Any]:
    """Yield Arrow record batches with columns named by index: float64 for `numeric`, and bytes for `text`."""
    min_bytes = min(MIN_BULK_BYTES, MIN_BULK_BYTES_AFTER_IMPORT) if "pyarrow.csv" in sys.modules else MIN_BULK_BYTES
    if text_format.separator == " " or path.stat().st_size < min_bytes:
        raise BulkReadError
    import pyarrow
    from pyarrow import csv

    types = {
        str(index): pyarrow.float64() if index in numeric else pyarrow.binary() for index in range(text_format.width)
    }
    # Without quotation marks no cell can hide a row, so the other columns need not be parsed.
    has_quotes = _has_quotes(path, text_format.first_line)
    included_columns = sorted(range(text_format.width) if has_quotes else {0, *numeric, *text})
    read_options = csv.ReadOptions(skip_rows=text_format.first_line - 1, column_names=list(types))
    parse_options = csv.ParseOptions(
        delimiter=text_format.separator or NO_SEPARATOR,
        newlines_in_values=has_quotes,
        ignore_empty_lines=text_format.width > 1,  # in a single column, one may be a missing value
        invalid_row_handler=lambda row: "skip" if COMMENT.match(row.text) and '"' not in row.text else "error",
    )
    convert_options = csv.ConvertOptions(
        column_types=types,
        include_columns=list(map(str, included_columns)),
        null_values=[],
        decimal_point="," if text_format.mark == "comma" else ".",
    )
    try:
        # Opened as a file, so that nothing is inferred from its name; the empty lines at its end are cut off.
        with pyarrow.OSFile(str(path)) as file:
            for batch in csv.open_csv(
                file.get_stream(0, _get_content_size(path)), read_options, parse_options, convert_options
            ):
                text_buffers = {
                    index: batch[str(index)].buffers()[2].to_pybytes()
                    for index in included_columns
                    if index not in numeric
                }
                # A comment of the table's width, or a cell of several lines.
                if b"#" in text_buffers.get(0, b"") or any(
                    b"\n" in cells or b"\r" in cells for cells in text_buffers.values()
                ):
                    raise BulkReadError
                if any(b'"' in text_buffers[index] for index in text):  # Arrow keeps a quote that follows a space
                    raise BulkReadError
                if batch.num_rows:
                    yield batch
    except pyarrow.ArrowInvalid:
        raise BulkReadError from None


def encode_labels(column: Any) -> tuple[np.ndarray, list[str]]:
    """Return the codes and the distinct texts of an Arrow binary `column`."""
    encoded = column.dictionary_encode()
    return np.from_dlpack(encoded.indices), [text.decode(errors="replace") for text in encoded.dictionary.to_pylist()]


def find_keyword_labels(column: Any) -> set[str]:
    """Return the distinct cells of an Arrow binary `column` that contain a summary keyword."""
    # A column of numbers or dates has none, which shows 50 times faster than by the regular expression.
    if not column.buffers()[2].to_pybytes().translate(None, NUMERIC_CHARACTERS):
        return set()
    from pyarrow import compute, string

    mask = compute.match_substring_regex(column.view(string()), rf"(?i)(^|\PL)({SUMMARY_KEYWORDS})($|\PL)")
    return {cell.decode(errors="replace").strip() for cell in column.filter(mask).unique().to_pylist()}


def read_last_rows(path: Path, text_format: TextFormat, row_count: int) -> list[Row]:
    """Return the last `row_count` rows and the empty ones between them, with lines counted from the end."""
    lines = (
        _read_tail(path).decode(errors="replace").rstrip("\r\n").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    )
    rows: list[Row] = []
    for offset, line in enumerate(reversed(lines), 1):
        if not COMMENT.match(line):
            rows.insert(0, Row(-offset, next(split_lines([line], text_format.separator))))
        if sum(bool(row.cells) for row in rows) == row_count:
            return rows
    raise BulkReadError


def _has_quotes(path: Path, first_line: int) -> bool:
    with path.open("rb") as file:
        skipped_bytes = b"".join(islice(file, first_line - 1))
        if b"\r" in skipped_bytes.replace(b"\r\n", b""):  # with \r line endings, data were skipped too
            return True
        return any(b'"' in block for block in iter(partial(file.read, 2**18), b""))


def _read_tail(path: Path) -> bytes:
    with path.open("rb") as file:
        # Arrow's own block size, so any row that it can read fits.
        file.seek(max(file.seek(0, os.SEEK_END) - 2**20, 0))
        return file.read()


def _get_content_size(path: Path) -> int:
    """Return the size of the file in bytes, without its trailing line breaks."""
    tail = _read_tail(path)
    return path.stat().st_size - (len(tail) - len(tail.rstrip(b"\r\n")))
