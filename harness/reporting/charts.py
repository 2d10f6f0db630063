"""A backend-independent description of a chart. Reports render it as SVG; notebooks and the lesson use Matplotlib.

A report holds hundreds of charts. As SVG they need no rasterising, print sharply, and use the reader's own fonts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from unicodedata import east_asian_width

import numpy as np

from ...analytic.distributions.scores import Array

# The colours of Okabe and Ito, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"
INK, GREY, PALE = "#1B1F24", "#6B7480", "#E4E8EC"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION)
VERDICT_COLOURS = {"pass": GREEN, "fail": VERMILION, "inconclusive": ORANGE, "error": PURPLE, "skipped": GREY}


@dataclass(frozen=True)
class ChartAxis:
    """An axis from `low` to `high`. `ticks` maps positions to their labels."""

    low: float
    high: float
    label: str = ""
    ticks: Mapping[float, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Line:
    """A polyline, `width` pixels wide."""

    x: Array
    y: Array
    colour: str = INK
    width: float = 1.8


@dataclass(frozen=True, eq=False)
class Area:
    """A filled polygon."""

    x: Array
    y: Array
    colour: str = PALE


@dataclass(frozen=True, eq=False)
class Dots:
    """Scatter points, `width` pixels in diameter."""

    x: Array
    y: Array
    colour: str = SKY
    width: float = 2.5


@dataclass(frozen=True)
class Label:
    """Text that is left-aligned at (`x`, `y`)."""

    x: float
    y: float
    text: str
    colour: str = INK


Mark = Line | Area | Dots | Label


@dataclass(frozen=True)
class Chart:
    """`marks` are drawn in order. `height` is that of the plotting area, in pixels."""

    title: str
    x: ChartAxis
    y: ChartAxis
    marks: Sequence[Mark]
    height: int = 120


def create_rectangle(left: float, right: float, bottom: float, top: float, colour: str = PALE) -> Area:
    return Area(np.array([left, right, right, left]), np.array([bottom, bottom, top, top]), colour)


def create_segment(x: tuple[float, float], y: tuple[float, float], colour: str = GREY, width: float = 0.8) -> Line:
    return Line(np.array(x), np.array(y), colour, width)


def create_histogram(edges: Array, bar_values: Array, colour: str = SKY) -> Area:
    return Area(np.repeat(edges, 2), np.concatenate([[0], np.repeat(bar_values, 2), [0]]), colour)


def truncate_middle(text: str, max_width: int) -> str:
    """Truncate `text` to the width of `max_width` Latin characters. Long names tend to differ at their ends."""

    def count_fitting(characters: str, available_width: float) -> int:
        widths = (2 if east_asian_width(character) in "WF" else 1 for character in characters)
        return sum(total_width <= available_width for total_width in accumulate(widths))

    if count_fitting(text, max_width) == len(text):
        return text
    half_width = (max_width - 1) / 2
    return text[: count_fitting(text, half_width)] + "…" + text[len(text) - count_fitting(text[::-1], half_width) :]
