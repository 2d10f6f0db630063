"""Read `--model-data`: a JSON object of numbers and arrays, as CmdStan takes it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError


def read_model_data(source: Mapping[str, Any] | str | Path) -> str:
    """Return JSON text of `source`, which is a mapping or the path of a JSON file."""
    values = source if isinstance(source, Mapping) else _read_json_object(Path(source))
    for name, value in values.items():
        try:
            json.dumps(value, default=_convert_array)
        except TypeError, ValueError:
            raise InputError(
                f"the model's data must be numbers, strings and arrays, and {name} has the type {type(value).__name__}"
            ) from None
    return json.dumps(dict(values), default=_convert_array)


def _convert_array(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError
    return value.tolist()


def _read_json_object(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"the model's data file {path} does not exist")
    try:
        values = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f'{path} must hold one JSON object, such as {{"N": 3, "y": [1.2, 0.4, 2.0]}}')
    return values
