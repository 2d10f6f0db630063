"""The command compare-models."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .assignments import parse_variable_names
from .options import Json, ModelData, Out, format_command_line

if TYPE_CHECKING:
    from ..comparison.equivalence.results import ModelComparison

Model = Annotated[str, Argument(help="FILE.stan, or FILE.py:NAME of a PyMC, Bambi or NumPyro model.")]


def compare_models(
    a: Model,
    b: Model,
    *,
    model_data: ModelData = None,
    var: Annotated[
        list[str] | None,
        Option(metavar="IN_A=IN_B", help="Pair two names, as b=beta, b0=beta[1] or tau=sigma**-2. May be repeated."),
    ] = None,
    seed: Annotated[int, Option(help="Used only if the models must be sampled.")] = 0,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Say whether two programs, in any libraries, are the same model; and if not, where they differ."""
    from ..comparison.equivalence import compare

    comparison = compare.compare_models(a, b, model_data, parse_variable_names(var), seed, out, format_command_line())
    from .terminal import print_and_exit

    print_and_exit(comparison, as_json, print_comparison, out and out / "report.html")


def print_comparison(comparison: "ModelComparison") -> str:
    """Print the findings and notes of a comparison of two models, and return its headline."""
    from ..comparison.equivalence import summary
    from .terminal import print_findings

    lines = [summary.describe_method(comparison), *comparison.findings, *comparison.notes]
    if comparison.profiles and "--out" not in sys.argv and "compare-models" in sys.argv:
        lines.append("With --out DIR, a report plots the difference.")
    print_findings(summary.describe_models(comparison), filter(None, lines))
    return summary.format_headline(comparison)
