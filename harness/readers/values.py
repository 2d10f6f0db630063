"""Validate data that are given as Python values."""

from typing import Any

import numpy as np

from ...analytic.distributions.scores import Array
from ..errors import InputError
from .cells import BINARY_WORDS, is_binary_word

# A column of this many rows takes 160 MB, and a sampler seconds for each gradient.
MAX_ROWS = 20_000_000
# Squares of such values, summed over any number of rows, stay within floating point.
MAX_MAGNITUDE = 1e100


def validate_numbers(data: Any, description: str = "the data") -> Array:
    """Return `data` as a read-only vector of finite floats. `description` names the data in error messages."""
    try:
        if np.asarray(data).dtype.kind in "cmM":
            raise TypeError("they are complex numbers, dates or times")
        values = np.ma.filled(np.ma.array(data, dtype=float, copy=True), np.nan)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{description} must be real numbers, none missing: {error}") from None
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or values.size == 0:
        raise InputError(f"{description} must be one non-empty column of numbers, but the shape is {values.shape}")
    if values.size > MAX_ROWS:
        raise InputError(f"{description} have {values.size:,} rows; the limit is {MAX_ROWS:,}")
    if (invalid := np.flatnonzero(~np.isfinite(values))).size:
        raise InputError(
            f"{description} hold {invalid.size} missing or non-finite value(s), the first ({values[invalid[0]]}) "
            f"at index {invalid[0]}; remove or fill them"
        )
    if max(values.max(), -values.min()) > MAX_MAGNITUDE:
        raise InputError(f"{description} hold values beyond {MAX_MAGNITUDE:g}; rescale them")
    values.flags.writeable = False
    return values


def decode_binary_words(data: Any) -> Any:
    """Return 1s and 0s if every element of `data` is a word such as yes or no, and otherwise `data` itself."""
    if getattr(getattr(data, "dtype", None), "kind", "O") not in "OUT" or np.ma.is_masked(data):
        return data
    cells = np.asarray(data, dtype=object)
    if not all(isinstance(cell, str) and is_binary_word(cell) for cell in cells.flat):
        return data
    return np.reshape([BINARY_WORDS[cell.strip().lower()] for cell in cells.flat], cells.shape)


def is_numeral(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
