"""A calibration's figures."""

from math import inf

import numpy as np

from ...analytic.distributions.scores import Array
from ..reporting.charts import PURPLE, SKY, VERMILION, Chart, Dots, Line, Mark, create_histogram, create_rectangle
from ..reporting.document import Picture
from ..reporting.scales import Scale
from ..reporting.svg import render_svg
from ..results.files import make_slug
from .regions import SUSPECT_P_VALUE
from .summary import CalibrationSummary

# More points of one kind only overplot. The data sets are in random order, so the first are a random sample.
MAX_POINTS = 3000
# The normal quantile of a two-sided 99% band.
Z_99 = 2.58
# With about this many data sets in each, a bin's count is close enough to normal for the band.
DATASETS_PER_BIN = 20


def plot_dataset_maps(summary: CalibrationSummary) -> list[Picture]:
    """Return scatter plots of the data sets: the last coordinate that varies, against each of the others."""
    varying_names = [name for name, values in summary.coordinates.items() if np.ptp(values)]
    return [_plot_dataset_map(summary, x_name, varying_names[-1]) for x_name in varying_names[-2::-1] or varying_names]


def plot_rank_histograms(summary: CalibrationSummary) -> list[Picture]:
    """Return a histogram of the true values' ranks for each ranked quantity."""
    return [_plot_rank_histogram(number, name, ranks) for number, (name, ranks) in enumerate(summary.ranks.items(), 1)]


def _create_scale(values: Array) -> Scale:
    bounds = (0, inf) if values.min() > 0 else (-inf, inf)
    return Scale.from_quantiles(np.percentile(values, [0, 25, 50, 75, 100]), bounds).add_padding()


def _plot_dataset_map(summary: CalibrationSummary, x_name: str, y_name: str) -> Picture:
    x, y = summary.coordinates[x_name], summary.coordinates[y_name]
    x_label, y_label, alt = f"the data's {x_name}", f"the data's {y_name}", f"The data sets by {x_name} and {y_name}"
    if x_name == y_name:  # with one coordinate, the other axis shows the evidence itself
        y = -np.log10(np.clip(summary.p_values, 1e-20, 1))
        y_label, alt = "evidence of a fault, −log p", f"The data sets by {y_name}"
    x_scale, y_scale, is_suspect = _create_scale(x), _create_scale(y), summary.p_values < SUSPECT_P_VALUE

    def create_dots(mask: Array, colour: str, width: float) -> Dots:
        return Dots(x_scale.forward(x[mask][:MAX_POINTS]), y_scale.forward(y[mask][:MAX_POINTS]), colour, width)

    marks = [
        create_dots(~is_suspect & ~summary.is_error, SKY, 4),
        create_dots(is_suspect, VERMILION, 7),
        create_dots(summary.is_error, PURPLE, 7),
    ]
    chart = Chart("Large dots look wrong", x_scale.create_axis(x_label), y_scale.create_axis(y_label), marks, 190)
    return Picture(
        f"figures/map-{make_slug(x_name)}.svg", f"{alt}, with the suspect ones marked", render_svg([chart]), alt
    )


def _plot_rank_histogram(number: int, name: str, ranks: Array) -> Picture:
    edges = np.linspace(0, 1, int(np.clip(len(ranks) // DATASETS_PER_BIN, 4, 20)) + 1)
    sampled_counts, exact_counts = (np.histogram(column, edges)[0] for column in ranks.T)
    expected_count = len(ranks) * edges[1]
    half_width = Z_99 * np.sqrt(expected_count * (1 - edges[1]))
    outline = create_histogram(edges, exact_counts)
    marks: list[Mark] = [
        create_rectangle(0, 1, max(expected_count - half_width, 0), expected_count + half_width),
        create_histogram(edges, sampled_counts),
        Line(outline.x[1:-1], outline.y[1:-1]),
    ]
    count_axis = Scale(
        0, 1.1 * max(sampled_counts.max(), exact_counts.max(), expected_count + half_width), discrete=True
    ).create_axis("data sets")
    chart = Chart("Draws, over exact (line)", Scale(0, 1).create_axis("rank of the true value"), count_axis, marks, 150)
    return Picture(
        f"figures/ranks-{number}.svg", f"Histogram of the ranks of the true {name}", render_svg([chart]), name
    )
