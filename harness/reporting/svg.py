"""Render charts as SVG, stacked in a column that is narrow enough for a phone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from ...analytic.distributions.scores import Array
from .charts import Area, Chart, Dots, Line, truncate_middle
from .render import render_template

# In pixels. Three columns across an A4 page then have labels of 7.5 pt.
WIDTH, FONT_SIZE = 280, 13
# Margins for the title above a chart, the ticks and label below it, and the ticks and label at its left.
TOP_MARGIN, BOTTOM_MARGIN, RIGHT_MARGIN = 24, 42, 20
TICK_MARGIN, LABELLED_LEFT_MARGIN = 10, 66
# The width of an average letter, in pixels.
CHARACTER_WIDTH = 0.58 * FONT_SIZE


@dataclass(frozen=True)
class ChartFrame:
    """The position of a chart's plotting area in the image. Pixel coordinates start at the area's top left corner."""

    chart: Chart
    left: int
    top: int

    @property
    def width(self) -> int:
        return WIDTH - self.left - RIGHT_MARGIN

    @property
    def x_ticks(self) -> dict[float, str]:
        """The labelled ticks: all of them, or every second one if their labels would overlap."""
        ticks = list(self.chart.x.ticks.items())
        labels_overlap = any(
            self.map_x(np.asarray(right)) - self.map_x(np.asarray(left))
            < CHARACTER_WIDTH * (len(left_text) + len(right_text) + 3) / 2
            for (left, left_text), (right, right_text) in pairwise(ticks)
        )
        return dict(ticks[::2] if labels_overlap else ticks)

    def map_x(self, value: Array) -> Array:
        return _scale_to_pixels((value - self.chart.x.low) / (self.chart.x.high - self.chart.x.low), self.width)

    def map_y(self, value: Array) -> Array:
        return _scale_to_pixels((self.chart.y.high - value) / (self.chart.y.high - self.chart.y.low), self.chart.height)

    def format_path(self, mark: Line | Area | Dots) -> str:
        """Return the SVG path data of `mark`, without its NaN points."""
        is_valid = ~(np.isnan(mark.x) | np.isnan(mark.y))
        points = np.column_stack([self.map_x(mark.x[is_valid]), self.map_y(mark.y[is_valid])])
        if isinstance(mark, Dots):  # a line of no length with round ends is a dot, in a third of a circle's bytes
            return ("M%.0f %.0fh0" * len(points)) % tuple(points.ravel().tolist())
        return "M" + ("%g %g " * len(points)) % tuple(points.ravel().tolist()) if len(points) else ""


def _scale_to_pixels(fraction: Array, size: int) -> Array:
    # Points far outside the plotting area are invisible, so their coordinates are clipped to keep the file short.
    return np.round(size * np.clip(fraction, -10, 10), 1)


def stack_frames(charts: Sequence[Chart]) -> list[ChartFrame]:
    """Stack `charts` vertically, with their left edges aligned."""
    longest_tick = max((len(text) for chart in charts for text in chart.y.ticks.values()), default=0)
    left = max(
        RIGHT_MARGIN, round(TICK_MARGIN + 1.08 * CHARACTER_WIDTH * longest_tick)
    )  # digits are a little wider than letters
    if any(chart.y.label for chart in charts):
        left = max(left + FONT_SIZE + 2, LABELLED_LEFT_MARGIN)
    tops = accumulate((TOP_MARGIN + chart.height + BOTTOM_MARGIN for chart in charts), initial=TOP_MARGIN)
    return [ChartFrame(chart, left, top) for chart, top in zip(charts, tops)]


def render_svg(charts: Sequence[Chart]) -> bytes:
    height = sum(TOP_MARGIN + chart.height + BOTTOM_MARGIN for chart in charts)
    sizes = {"width": WIDTH, "height": height, "font_size": FONT_SIZE}
    return render_template("figure.svg", frames=stack_frames(charts), truncate=_truncate_to_pixels, **sizes).encode()


def _truncate_to_pixels(text: str, pixels: float) -> str:
    return truncate_middle(text, int(pixels / CHARACTER_WIDTH))
