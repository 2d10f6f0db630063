"""The sentences that summarise a comparison of two models."""

from ...errors import format_list
from .links import SIDE_NAMES
from .results import ModelComparison


def describe_models(comparison: ModelComparison) -> str:
    return " ".join(f"{side} is {model.name} ({model.library})." for side, model in zip(SIDE_NAMES, comparison.models))


def format_headline(comparison: ModelComparison) -> str:
    if comparison.verdict == "fail":
        return f"The models differ{' in ' if comparison.variables else ''}{format_list(comparison.variables, 6)}."
    if comparison.verdict != "pass":
        return "The models could be shown neither to agree nor to differ."
    if comparison.method == "draws":
        return "The draws of the two models agree. Their densities could not be compared."
    return "The models have the same posterior."


def describe_method(comparison: ModelComparison) -> str:
    if comparison.draws and comparison.draws.resolution is not None and comparison.verdict == "pass":
        return (
            f"Differences above {comparison.draws.resolution:.2f} posterior sd are ruled out, and smaller ones are not."
        )
    if comparison.method == "draws" or comparison.verdict != "pass":
        return ""
    return (
        f"At {comparison.points:,} points, from the posterior out into its tails, the supports agree and the log "
        f"densities differ by a constant, {comparison.offset:.6g}. Near the posterior that holds to "
        f"{comparison.max_difference:.1g}."
    )
