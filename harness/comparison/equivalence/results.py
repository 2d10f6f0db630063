"""What `compare-models` stores."""

import json
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from ...errors import InputError
from ...judging.verdict import Verdict
from ...results.results import FORMAT, Record
from ...results.run_directory import describe_first_error, get_results_file, validate_format
from ..changes import DrawsChange

CauseKind = Literal[
    "variance_for_sd",
    "precision_for_sd",
    "scale_for_rate",
    "jacobian",
    "truncation",
    "bound",
    "prior",
    "index",
    "order",
    "term",
    "data",
]


class Cause(Record):
    """A common mistake that fits the difference. `variable` is None if it concerns no single one."""

    kind: CauseKind
    variable: str | None = None
    message: str


class Profile(Record):
    """B's log density minus A's, at `values` of one element. `bulk` spans about two posterior sds either way.

    `excluded` has the values at which only one model has a positive density. A variable that `is_bounded` may get a log
    axis.
    """

    element: str
    values: list[float]
    differences: list[float]
    bulk: list[float] = []
    excluded: list[float] = []
    is_bounded: bool = False


class ModelSummary(Record):
    name: str
    library: str
    parameters: int


class LinkSummary(Record):
    """One value under its names in A and in B, and what was assumed to pair the two."""

    a: str
    b: str
    size: int
    remark: str = ""


class ModelComparison(Record):
    """Whether two models have one posterior.

    `variables` are the names that the difference depends on, as A spells them. `method` is "density", or "draws" if the
    models' variables could not be mapped. `offset` is the constant in B's log density minus A's, and `max_difference`
    the most that the difference departs from it near the posterior.
    """

    format: int = FORMAT
    command: str | None = None
    verdict: Verdict
    findings: list[str] = []
    variables: list[str] = []
    causes: list[Cause] = []
    notes: list[str] = []
    method: Literal["density", "draws"] = "density"
    models: list[ModelSummary] = []
    links: list[LinkSummary] = []
    points: int = 0
    offset: float | None = None
    max_difference: float | None = None
    profiles: list[Profile] = []
    draws: DrawsChange | None = None


def read_model_comparison(path: Path) -> ModelComparison | None:
    """Return the comparison stored in a directory or results.json, or None if `path` does not hold one."""
    file = get_results_file(path)
    try:
        document = json.loads(file.read_bytes())
    except OSError, ValueError:
        return None
    if not (isinstance(document, dict) and "links" in document and "models" in document):
        return None
    try:
        comparison = ModelComparison.model_validate(document | {"draws": None})  # its findings are among `findings`
    except ValidationError as error:
        raise InputError(f"{file} is not the results of compare-models: {describe_first_error(error)}") from None
    validate_format(file, comparison.format)
    return comparison
