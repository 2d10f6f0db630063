"""Select the figures of a fit. Each is a column of charts, so that the figures wrap on a narrow screen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf

from ...analytic.variables import Variable, infer_axes, split_name
from ..judging.reference_terms import ReferenceTerms
from ..results.results import Result
from ..results.stored_fit import StoredFit
from ..results.summary_statistics import list_distinct_quantities, rank_quantities
from . import overviews, panels
from .charts import Chart
from .scales import AXIS_SCORE_LIMIT

# With the joint figure, three quantities fill a row of a laptop's screen.
QUANTITIES_PER_ROW = 3
# A fit that does not pass may take a second row, to show more of its quantities that do not.
MAX_PLOTTED_QUANTITIES = 6
# The list of the worst is then as tall as the other figures.
OVERVIEW_ROW_COUNT = 6
# Smaller cells could not be told apart.
MAX_MATRIX_DIMENSION = 50


@dataclass(frozen=True)
class FigureColumn:
    """One figure. `create_charts` returns an empty list if the draws cannot be plotted."""

    caption: str
    alt: str
    create_charts: Callable[[StoredFit], list[Chart]]


def plan_columns(result: Result, tolerance: float | None = None) -> list[FigureColumn]:
    """List the figures of `result`. This needs no draws, so a page can refer to its figures without loading them."""
    if not result.table:
        return []
    columns, terms = [], result.reference.terms
    if len(list_distinct_quantities(result)) > QUANTITIES_PER_ROW:
        caption = "Errors of the normal scores. Green passes, amber is inconclusive and red fails"
        alt = "The error of every quantity in location and spread, and the worst by name"
        columns.append(FigureColumn(caption, alt, partial(_create_overview_charts, result, tolerance)))
    for name in select_plotted_quantities(result):
        alt = f"{name}: the draws over the {terms.noun}, their ECDF minus its CDF with a 95% band, and traces"
        columns.append(
            FigureColumn(
                f"{name}: {result.quantities[name].verdict}", alt, partial(_create_quantity_charts, result, name)
            )
        )
    if matrix := next(_find_matrices(result), None):
        caption = f"{matrix.name}, by element. Red is too high or too wide and blue the opposite; grey is within chance"
        columns.append(
            FigureColumn(
                caption, f"The error of each element of {matrix.name}", partial(_create_matrix_charts, result, matrix)
            )
        )
    alt = f"The joint draws over curves that hold 50, 90 and 99% of the {terms.noun}"
    return [*columns, FigureColumn("The parameters together", alt, partial(_create_joint_charts, terms))]


def select_plotted_quantities(result: Result) -> list[str]:
    """Return all the quantities if they fit in a row; otherwise those that do not pass, and at least the worst two."""
    names = [name for name in list_distinct_quantities(result) if name in result.table]
    if len(list_distinct_quantities(result)) <= QUANTITIES_PER_ROW:
        return names
    ranked_names = [name for name in rank_quantities(result) if name in names]
    problem_count = sum(result.quantities[name].verdict != "pass" for name in ranked_names)
    max_count = QUANTITIES_PER_ROW - 1 if result.verdict == "pass" else MAX_PLOTTED_QUANTITIES
    return ranked_names[: min(max(problem_count, QUANTITIES_PER_ROW - 1), max_count)]


def compute_band_ess(result: Result, name: str, stored_count: int) -> float:
    """Return the ESS of `stored_count` draws of `name`, or inf (no band) if they are too far out to have scores."""
    quantity = result.quantities[name]
    if abs(quantity.shift) > AXIS_SCORE_LIMIT:
        return inf
    return max(quantity.ess * min(stored_count / result.draws, 1), 1)


def _find_matrices(result: Result) -> Iterator[Variable]:
    """Yield the two-dimensional variables, starting with the one that holds the worst quantity."""
    for variable_name in dict.fromkeys(split_name(name)[0] for name in rank_quantities(result) if "," in name):
        axes = infer_axes([name for name in result.quantities if split_name(name)[0] == variable_name])
        if len(axes) == 2 and all(1 < len(axis.labels) <= MAX_MATRIX_DIMENSION for axis in axes):
            yield Variable(variable_name, axes)


def _create_overview_charts(result: Result, tolerance: float | None, _: StoredFit) -> list[Chart]:
    quantities = {
        name: result.quantities[name] for name in rank_quantities(result) if not result.quantities[name].same_as
    }
    worst = dict(list(quantities.items())[:OVERVIEW_ROW_COUNT])
    return [
        overviews.create_error_scatter_chart(quantities, tolerance),
        overviews.create_error_bar_chart(worst, tolerance, max_name_width=16),
    ]


def _create_matrix_charts(result: Result, variable: Variable, _: StoredFit) -> list[Chart]:
    return [overviews.create_error_matrix_chart(variable, result.quantities, field) for field in ("shift", "log_sd")]


def _create_quantity_charts(result: Result, name: str, stored_fit: StoredFit) -> list[Chart]:
    marginal, values = stored_fit.marginals[name], stored_fit.get_values(name)
    return [
        panels.create_histogram_chart(name, marginal, values, result.reference.terms),
        panels.create_ecdf_chart(marginal, values, compute_band_ess(result, name, values.size), result.reference.terms),
        panels.create_trace_chart(marginal, values),
    ]


def _create_joint_charts(terms: ReferenceTerms, stored_fit: StoredFit) -> list[Chart]:
    if stored_fit.joint is None:
        return []
    names, scores, contours = stored_fit.joint.names, stored_fit.joint.scores, dict(stored_fit.joint.contours)
    charts = []
    if contours:
        values = {name: stored_fit.get_values(name) for name in contours}
        charts.append(panels.create_contour_chart(dict(stored_fit.marginals), values, contours, terms))
    elif len(names) > 2:
        charts.append(panels.create_score_chart(scores[[1, 2]], names[1], names[2]))
    return [*charts, panels.create_score_chart(scores[[1, 0]], names[1], names[0])]
