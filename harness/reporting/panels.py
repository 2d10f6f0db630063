"""Charts that compare draws with the exact posterior."""

from dataclasses import replace

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.marginals import Marginal
from ..judging.reference_terms import EXACT_TERMS, ReferenceTerms
from ..results.stored_fit import CONTOUR_MASSES, compute_normal_contour, thin_values
from .charts import (
    BLUE,
    INK,
    SERIES,
    VERMILION,
    Area,
    Chart,
    ChartAxis,
    Dots,
    Label,
    Line,
    Mark,
    create_histogram,
    create_segment,
    truncate_middle,
)
from .scales import Scale

# Pointwise sds within which the whole ECDF of independent draws stays 95% of the time, from 1% to 99%.
BAND_HALF_WIDTH = 3.05
# Bars are then about 5 pixels wide, and a curve or a trace has a point for every pixel or two.
BIN_COUNT, CURVE_POINTS, TRACE_POINTS = 45, 161, 200
# An axis is extended to include outlying draws, until the posterior would fill less of it than this.
MIN_POSTERIOR_FRACTION = 0.2
# Normal scores beyond this are drawn at the edge.
MAX_SCORE = 4.4


def create_density_chart(
    name: str, marginal: Marginal, scale: Scale | None = None, terms: ReferenceTerms = EXACT_TERMS
) -> Chart:
    """Chart the exact density on `scale`, or the probability of each bin if `marginal` is discrete."""
    scale = scale or Scale.from_marginal(marginal)
    edges = scale.compute_bin_edges(BIN_COUNT if marginal.discrete else CURVE_POINTS)
    centres, densities = (edges[1:] + edges[:-1]) / 2, np.diff(marginal.cdf(scale.inverse(edges))) / np.diff(edges)
    x_axis, y_axis = scale.create_axis(name), ChartAxis(0, 1.15 * np.nanmax(densities))
    title = terms.legend[0].upper() + terms.legend[1:]
    if not marginal.discrete:
        return Chart(f"{title} density", x_axis, y_axis, [Line(centres, densities)])
    stems = [create_segment((centre, centre), (0, density), INK) for centre, density in zip(centres, densities)]
    return Chart(f"{title} probabilities", x_axis, y_axis, [Dots(centres, densities, INK, 5), *stems])


def create_histogram_chart(name: str, marginal: Marginal, values: Array, terms: ReferenceTerms = EXACT_TERMS) -> Chart:
    """Chart a histogram of the draws `values` under the exact density."""
    scale = Scale.from_marginal(marginal)
    positions = scale.forward(values)
    extended_scale = scale.extend_to(np.quantile(positions, [0.01, 0.99], method="nearest"))
    if scale.high - scale.low >= MIN_POSTERIOR_FRACTION * (extended_scale.high - extended_scale.low):
        scale = extended_scale
    exact, edges = create_density_chart(name, marginal, scale), scale.compute_bin_edges(BIN_COUNT)
    counts, _ = np.histogram(positions, edges)
    densities = counts / values.size / np.diff(edges)
    y_limit = max(exact.y.high, 1.05 * densities.max())
    marks: list[Mark] = [create_histogram(edges, densities), *exact.marks]
    if (outside_fraction := 1 - counts.sum() / values.size) > 0.02:  # the extended scale excludes at most 2%
        y_limit *= 1.15
        marks.append(Label(scale.low, 0.88 * y_limit, f" {outside_fraction:.0%} are off this scale", VERMILION))
    return replace(exact, title=f"Draws, over {terms.legend} (line)", y=ChartAxis(0, y_limit), marks=marks)


def create_ecdf_chart(marginal: Marginal, values: Array, ess: float, terms: ReferenceTerms = EXACT_TERMS) -> Chart:
    """Chart the ECDF of `values` minus the exact CDF, with a simultaneous 95% band for `ess` independent draws."""
    levels = np.linspace(0.01, 0.99, 99)
    quantiles = marginal.quantile(levels)
    if marginal.discrete:  # the CDF takes only these values
        quantiles = np.unique([quantiles[0] - 1, *quantiles])
        levels = np.clip(marginal.cdf(quantiles), 0, 1)
    difference = np.searchsorted(np.sort(values, axis=None), quantiles, side="right") / values.size - levels
    band = BAND_HALF_WIDTH * np.sqrt(levels * (1 - levels) / ess)
    y_limit = 1.15 * max(band.max(), np.abs(difference).max(), 1e-3)
    tick = float(f"{0.7 * y_limit:.1g}")
    marks: list[Mark] = [
        Area(np.append(levels, levels[::-1]), np.append(band, -band[::-1])),
        create_segment((0, 1), (0, 0)),
        Line(levels, difference, BLUE),
    ]
    x_axis = ChartAxis(0, 1, f"{terms.legend} CDF", {0: "0", 0.5: "0.5", 1: "1"})
    y_axis = ChartAxis(-y_limit, y_limit, "", {-tick: f"−{tick:g}", 0: "0", tick: f"{tick:g}"})
    return Chart(f"ECDF minus {terms.adjective} CDF", x_axis, y_axis, marks, 75)


def create_trace_chart(marginal: Marginal, values: Array) -> Chart:
    """Chart the chains of `values`. If there are too many, show the first few and the one with the outlying median."""
    scale, (chain_count, chain_length), title = Scale.from_marginal(marginal), values.shape, "Each chain"
    if chain_count > len(SERIES):
        medians = np.median(values, axis=1)
        chain_indices = dict.fromkeys([np.abs(medians - np.median(medians)).argmax(), *range(len(SERIES))])
        values, title = values[list(chain_indices)[: len(SERIES)]], f"{len(SERIES)} of the {chain_count:,} chains"
    steps = np.arange(0, chain_length, max(1, chain_length // TRACE_POINTS))
    positions = scale.forward(values[:, steps])
    y_axis = scale.extend_to(positions).add_padding().create_axis()
    marks = [Line(steps, chain, colour, 0.6) for chain, colour in zip(positions, SERIES)]
    title = f"{title}, {y_axis.label}" if y_axis.label else title
    return Chart(
        title,
        ChartAxis(0, chain_length, "draw", {0: "0", chain_length: f"{chain_length:,}"}),
        replace(y_axis, label=""),
        marks,
        75,
    )


def create_contour_chart(
    marginals: dict[str, Marginal],
    values: dict[str, Array],
    contours: dict[str, Array],
    terms: ReferenceTerms = EXACT_TERMS,
) -> Chart:
    """Chart the draws of two quantities under the exact contours that enclose `CONTOUR_MASSES`."""
    (y_name, y_scale), (x_name, x_scale) = ((name, Scale.from_marginal(marginals[name])) for name in contours)
    marks: list[Mark] = [
        Dots(x_scale.forward(thin_values(values[x_name])), y_scale.forward(thin_values(values[y_name])))
    ]
    marks += [
        Line(x, y, width=1.2) for x, y in zip(x_scale.forward(contours[x_name]), y_scale.forward(contours[y_name]))
    ]
    return Chart(
        f"Draws and {terms.adjective} contours", x_scale.create_axis(x_name), y_scale.create_axis(y_name), marks, 165
    )


def create_score_chart(scores: Array, x_name: str, y_name: str) -> Chart:
    """Chart two normal scores of the draws, which are independent standard normals if the draws are correct."""
    first, second = (np.clip(thin_values(score), -MAX_SCORE, MAX_SCORE) for score in scores)
    marks: list[Mark] = [
        Dots(first, second),
        *(Line(x, y, width=1.2) for x, y in map(compute_normal_contour, CONTOUR_MASSES)),
    ]
    ticks = {-3.0: "−3", 0.0: "0", 3.0: "3"}
    # The chart is wider than it is tall, and so is its range.
    x_axis, y_axis = (
        ChartAxis(-5.3, 5.3, f"{truncate_middle(x_name, 16)}, standardised", ticks),
        ChartAxis(-4.5, 4.5, f"{truncate_middle(y_name, 11)}, standardised", ticks),
    )
    return Chart("Standardised: should be round", x_axis, y_axis, marks, 165)
