"""Slide-sized figures, and the plotting functions that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...analytic.distributions.scores import Array
from ...analytic.marginals import Marginal
from ...analytic.posterior import Posterior
from ..reporting.charts import BLUE, GREEN, ORANGE, PURPLE, SKY, Chart
from ..reporting.document import Picture
from ..reporting.plotting import draw_chart
from ..reporting.style import render_png
from ..results.stored_fit import CONTOUR_MASSES

# A 16:10 slide, whose labels can be read from the back of a room, and at half the width of a page.
FONT_SIZE, INCHES, DPI = 14, (6.4, 4.0), 180
DASHES = ("-", "--", "-.", ":")
# Orange is reserved for priors, so that no posterior is mistaken for one.
CURVE_COLOURS = (BLUE, GREEN, PURPLE, SKY)
SYMBOLS = {"mu": "μ", "sigma2": "σ²", "precision": "precision, 1/σ²"}


@dataclass
class Slides:
    """The lesson's figures by name, numbered in the order of creation."""

    pictures: dict[str, Picture] = field(default_factory=dict)

    def create_axes(self, rows: int = 1, columns: int = 1) -> list[Axes]:
        """Create a figure with a grid of shared axes, and return the axes."""
        figure = Figure(INCHES, DPI, layout="constrained")
        return list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)

    def add_figure(self, name: str, ax: Axes, alt: str) -> None:
        """Add a legend to the figure that holds `ax`, and store it as a PNG. `alt` is also its caption."""
        figure = ax.figure
        assert isinstance(figure, Figure)
        if labels := ax.get_legend_handles_labels()[1]:
            per_row = max(1, min(len(labels), 52 // (max(map(len, labels)) + 6)))
            figure.legend(loc="outside upper center", ncols=per_row, fontsize="small", columnspacing=1.2)
        for axis in (ax.xaxis, ax.yaxis):
            if axis.get_scale() != "linear":
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter("")
        self.pictures[name] = Picture(f"figures/{len(self.pictures) + 1:02}-{name}.png", alt, render_png(figure))

    def add_chart(self, name: str, chart: Chart, alt: str) -> None:
        (ax,) = self.create_axes()
        draw_chart(ax, chart)
        self.add_figure(name, ax, alt)

    def add_densities(
        self, name: str, xlabel: str, curves: Mapping[str, Marginal], alt: str, span: Sequence[float] = ()
    ) -> None:
        (ax,) = self.create_axes()
        draw_densities(ax, xlabel, curves, span)
        self.add_figure(name, ax, alt)


def compute_plot_range(marginal: Marginal) -> Array:
    """Return the range between normal scores -3 and 3, limited to 4.5 IQR from the median for heavy tails."""
    lower_tail, first_quartile, median, third_quartile, upper_tail = marginal.from_score([-3, -0.67, 0, 0.67, 3])
    max_distance = 4.5 * (third_quartile - first_quartile)
    return np.array([max(lower_tail, median - max_distance), min(upper_tail, median + max_distance)])


def draw_densities(ax: Axes, xlabel: str, curves: Mapping[str, Marginal], span: Sequence[float] = ()) -> None:
    """Plot the density of each of `curves` under its label, over `span` or else the union of their ranges."""
    ranges = np.array([compute_plot_range(marginal) for marginal in curves.values()])
    low, high = span or (ranges.min(), ranges.max())
    max_density = 0.0
    for index, ((label, marginal), plot_range) in enumerate(zip(curves.items(), ranges)):
        grid = np.union1d(np.linspace(low, high, 300)[1:], create_grid(np.clip(plot_range, low, high), 200)[1:])
        density = marginal.pdf(grid)
        colour = ORANGE if label == "prior" else CURVE_COLOURS[index]
        ax.plot(grid, density, DASHES[index % len(DASHES)], color=colour, label=label)
        # A density that is infinite at zero must not flatten the others.
        max_density = max(max_density, min(density.max(), 3 * float(marginal.pdf(marginal.median))))
    ax.set(xlim=(low, high), ylim=(0, 1.08 * max_density), xlabel=xlabel, ylabel="density", yticks=[])
    ax.xaxis.set_major_locator(MaxNLocator(5))


def compute_shared_range(posterior: Marginal, prior: Marginal) -> tuple[float, float]:
    """Return the posterior's range, extended towards the prior's by at most 1.2 times its width at each end."""
    (low, high), (prior_low, prior_high) = compute_plot_range(posterior), compute_plot_range(prior)
    max_extension = 1.2 * (high - low)
    return max(min(low, prior_low), low - max_extension), min(max(high, prior_high), high + max_extension)


def draw_contours(ax: Axes, posterior: Posterior, rng: np.random.Generator) -> None:
    """Plot a normal model's highest-density regions of mass `CONTOUR_MASSES`, with levels from exact draws."""
    scale_name = posterior.parameters[0]
    draws = posterior.draw(40_000, rng)
    log_density = posterior.log_density(draws)
    levels = np.quantile(log_density, [1 - mass for mass in reversed(CONTOUR_MASSES)])
    # With heavy tails the outermost contour is left to run off the page.
    inside = log_density > levels[0 if posterior.marginal("sigma2").tail_index > 3 else 1]
    mu, scale = (
        create_grid(_compute_padded_range(draws[name][inside], name == scale_name), 220) for name in ("mu", scale_name)
    )
    grid = dict(zip(("mu", scale_name), np.meshgrid(mu, scale)))
    contours = ax.contour(mu, scale, posterior.log_density(grid), levels, colors=BLUE, linestyles="solid")
    label_positions = [
        (posterior.marginal("mu").median, draws[scale_name][log_density > level].max()) for level in levels
    ]
    ax.clabel(
        contours,
        manual=[position for position in label_positions if position[1] < scale[-1]],
        fmt={level: f"{mass:.0%}" for level, mass in zip(levels, reversed(CONTOUR_MASSES))},
        fontsize="small",
    )
    ax.set(xlabel=SYMBOLS["mu"], ylabel=SYMBOLS[scale_name])
    ax.xaxis.set_major_locator(MaxNLocator(5))


def _compute_padded_range(values: Array, positive: bool) -> tuple[float, float]:
    margin = 0.08 * np.ptp(values)
    return max(values.min() - margin, values.min() / 2 if positive else -np.inf), values.max() + margin


def create_grid(limits: Sequence[float] | Array, count: int) -> Array:
    return np.linspace(limits[0], limits[1], count)
