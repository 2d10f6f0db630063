"""A model's data: JSON text in Stan's format, which also gives the keyword arguments of a Python function."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

# Stan's JSON spells the non-finite numbers as strings.
NON_FINITE_STRINGS = {"nan", "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"}


def parse_model_data(text: str) -> dict[str, Any]:
    """Return the values in `text`, with an array in place of each rectangular list."""
    return {name: _convert_value(value) for name, value in json.loads(text).items()}


def _convert_value(value: Any) -> Any:
    if isinstance(value, str):
        return float(value) if value.lower() in NON_FINITE_STRINGS else value
    if not isinstance(value, list):
        return value
    try:
        array = np.array(value)
    except ValueError:  # a ragged list
        return list(map(_convert_value, value))
    if array.dtype.kind in "OU":
        items = np.array(value, dtype=object)
        if all(item is None or isinstance(_convert_value(item), int | float) for item in items.flat):
            return np.array([np.nan if item is None else float(item) for item in items.flat]).reshape(items.shape)
    return array


def merge_model_data(text: str, values: Mapping[str, Any]) -> str:
    """Return the JSON `text` with those of `values` added that it does not have."""
    return json.dumps({**values, **json.loads(text)}, default=lambda value: np.asarray(value).tolist())
