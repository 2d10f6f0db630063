"""Render charts as Matplotlib figures, for the `plot()` methods."""

from math import ceil

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...analytic.posterior import Posterior
from ..errors import InputError
from ..judging.reference_terms import get_reference_terms
from ..results.results import Result, Run
from ..results.stored_fit import StoredFit
from ..results.summary_statistics import rank_quantities
from . import figures, overviews, panels
from .charts import Area, Chart, Dots, Label, Line, truncate_middle
from .style import NotebookFigure, apply_style
from .svg import FONT_SIZE

COLUMN_INCHES = (3.1, 5.2)
DPI = 100
# More would not fit across a notebook, or down one screen of it.
MAX_COLUMNS, MAX_DENSITIES, MAX_FITS = 4, 6, 40
MAX_LABEL_WIDTH = 36


def draw_chart(ax: Axes, chart: Chart) -> None:
    """Draw `chart` on `ax`."""
    points_per_pixel = rcParams["font.size"] / FONT_SIZE  # scales line widths with the font
    for mark in chart.marks:
        match mark:
            case Line():
                ax.plot(mark.x, mark.y, color=mark.colour, linewidth=points_per_pixel * mark.width)
            case Dots():
                ax.plot(mark.x, mark.y, "o", color=mark.colour, markersize=points_per_pixel * mark.width, mew=0)
            case Area():
                ax.fill(mark.x, mark.y, color=mark.colour, linewidth=0)
            case Label():
                ax.text(mark.x, mark.y, mark.text, color=mark.colour, clip_on=True)
    for matplotlib_axis, axis in ((ax.xaxis, chart.x), (ax.yaxis, chart.y)):
        matplotlib_axis.set_ticks(list(axis.ticks), list(axis.ticks.values()))
        matplotlib_axis.set_label_text(truncate_middle(axis.label, MAX_LABEL_WIDTH))
    ax.set(title=chart.title, xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high))


def plot_fit(result: Result, stored_fit: StoredFit) -> Figure:
    """Plot the report's figures for one fit, side by side."""
    with np.errstate(all="ignore"):
        columns = [charts for column in figures.plan_columns(result) if (charts := column.create_charts(stored_fit))]
    if not columns:
        raise InputError(f"these draws cannot be plotted: {'; '.join(result.findings)}")
    column_count, row_count = min(len(columns), MAX_COLUMNS), ceil(len(columns) / MAX_COLUMNS)
    with apply_style():
        figure = NotebookFigure(
            (COLUMN_INCHES[0] * column_count, COLUMN_INCHES[1] * row_count), DPI, layout="constrained"
        )
        for subfigure, charts in zip(figure.subfigures(row_count, column_count, squeeze=False).flat, columns):
            axes = subfigure.subplots(len(charts), squeeze=False, height_ratios=[chart.height for chart in charts])
            for ax, chart in zip(axes.flat, charts):
                draw_chart(ax, chart)
    return figure


def plot_run(run: Run) -> Figure:
    """Plot each fit's worst quantity against the tolerance."""
    results = sorted(run.results, key=lambda result: result.verdict == "pass")[:MAX_FITS]
    worst = {
        f"{result.title}: {name}": result.quantities[name] for result in results for name in rank_quantities(result)[:1]
    }
    if not worst:
        raise InputError("no fit of this run has draws that can be plotted")
    with apply_style():
        figure = NotebookFigure((8, 1 + 0.35 * len(worst)), DPI, layout="constrained")
        draw_chart(figure.subplots(), overviews.create_error_bar_chart(worst, run.tolerance, max_name_width=90))
    return figure


def plot_posterior(posterior: Posterior) -> Figure:
    """Plot the exact densities of the first `MAX_DENSITIES` quantities."""
    names = [name for name in posterior.marginals if name not in posterior.forms][:MAX_DENSITIES]
    column_count, row_count = min(len(names), 3), ceil(len(names) / 3)
    with apply_style():
        figure = NotebookFigure((3 * column_count, 2.4 * row_count), DPI, layout="constrained")
        for number, name in enumerate(names, 1):
            draw_chart(
                figure.add_subplot(row_count, column_count, number),
                panels.create_density_chart(name, posterior.marginal(name), terms=get_reference_terms(posterior.kind)),
            )
    return figure
