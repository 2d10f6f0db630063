"""Read the results.json that `compare` or `upgrade` wrote."""

import json
from contextlib import suppress
from functools import reduce
from math import inf
from operator import getitem
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import InputError
from ..results.results import FORMAT
from ..results.run_directory import describe_first_error, get_results_file, validate_format
from .changes import Changes


def read_changes(path: Path) -> Changes | None:
    """Return the comparison stored in a directory or results.json, or None if `path` does not hold one."""
    file = get_results_file(path)
    try:
        document = json.loads(file.read_bytes())
    except OSError, ValueError:
        return None
    if not (isinstance(document, dict) and "sides" in document):
        return None
    with suppress(TypeError):  # validation reports a format that is not a number
        validate_format(file, document.get("format", FORMAT))
    try:
        return Changes.model_validate(_restore_infinities(document))
    except ValidationError as error:
        raise InputError(f"{file} is not the results of a comparison: {describe_first_error(error)}") from None


def _restore_infinities(document: dict[str, Any]) -> dict[str, Any]:
    """Replace each null in a float field of `document` with inf, since an infinite difference is stored as null."""
    try:
        Changes.model_validate(document)
    except ValidationError as error:
        for problem in error.errors():
            if problem["type"] == "float_type" and problem["input"] is None:
                *parent_keys, key = problem["loc"]
                parent: Any = reduce(getitem, parent_keys, document)  # type: ignore[arg-type]
                parent[key] = inf
    return document
