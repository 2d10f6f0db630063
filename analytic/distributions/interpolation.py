"""Local polynomial interpolation, with a separate stencil for each point."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .score_table import Tangent
from .scores import Array


class Stencil(NamedTuple):
    """The index of the first of some consecutive nodes, and a point's distance from it, in cells."""

    first: Array
    offset: Array


def locate_stencil(position: Array, length: int, size: int) -> Stencil:
    """Select the `size` nodes around each `position`, of those at 0, 1, ..., `length` - 1."""
    first = np.clip(np.floor(np.nan_to_num(position)) - (size // 2 - 1), 0, length - size).astype(np.intp)
    return Stencil(first, position - first)


def interpolate_polynomial(values: Sequence[Array], x: Array, nodes: Array | None = None) -> Tangent:
    """Evaluate at `x` the polynomial through `values` at `nodes` (by default 0, 1, ...), by divided differences."""
    abscissae = np.arange(len(values)) if nodes is None else nodes
    differences = list(values)
    for order in range(1, len(values)):
        for k in range(len(values) - 1, order - 1, -1):
            differences[k] = (differences[k] - differences[k - 1]) / (abscissae[k] - abscissae[k - order])
    value, slope = differences[-1], np.zeros(1)
    for k in range(len(values) - 2, -1, -1):
        value, slope = differences[k] + (x - abscissae[k]) * value, value + (x - abscissae[k]) * slope
    return Tangent(value, slope)
