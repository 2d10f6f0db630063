"""An interpolation table of normal scores, for a distribution whose CDF is too expensive to evaluate at every draw."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..marginals import normal_logpdf
from .roots import solve_increasing
from .scores import Array

# A cell is bisected while the interpolation error at its midpoint exceeds this. That midpoint then becomes a knot
# too, which divides the error by 16.
TOLERANCE = 1e-7
# The table ends at about this score, where the tail probability is 1e-19. Beyond it, scores are extrapolated linearly.
MAX_SCORE = 9.0
# Without a limit, rounding noise in the CDF would keep the bisection from terminating.
MAX_KNOTS = 20_000


class Tangent(NamedTuple):
    """A function's values and derivatives."""

    value: Array
    slope: Array


def compute_scores_from_tails(log_cdf: Array, log_sf: Array) -> Array:
    """Compute Phi^-1(F) from the smaller of `log_cdf` = log F and `log_sf` = log(1 - F)."""
    return np.copysign(special.ndtri_exp(np.minimum(log_cdf, log_sf)), log_cdf - log_sf)


def compute_score_tangent(scores: Array, log_density: Array) -> Tangent:
    """Pair `scores` with their derivative, which is the density divided by the standard normal density."""
    with np.errstate(over="ignore", invalid="ignore"):
        return Tangent(scores, np.exp(log_density - normal_logpdf(scores, 0, 1)))


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """The cubic Hermite interpolant of `scores` and their `slopes` at increasing `knots`.

    `error` is the largest interpolation error, in scores, that was measured within four sds before the last bisection.
    """

    knots: Array
    scores: Array
    slopes: Array
    error: float = 0.0

    def to_score(self, x: ArrayLike) -> Array:
        x = np.asarray(x, dtype=float)
        clipped = np.clip(x, self.knots[0], self.knots[-1])
        end_slope = np.where(x < clipped, self.slopes[0], self.slopes[-1])
        return (self._interpolant(clipped) + (x - clipped) * end_slope)[()]

    def from_score(self, score: ArrayLike) -> Array:
        z = np.asarray(score, dtype=float)
        clipped = np.clip(z, self.scores[0], self.scores[-1])
        cell = np.clip(np.searchsorted(self.scores, clipped) - 1, 0, len(self.knots) - 2)
        x = solve_increasing(self._interpolant, clipped, self.knots[cell], self.knots[cell + 1])
        end_slope = np.where(z < clipped, self.slopes[0], self.slopes[-1])
        return (x + (z - clipped) / end_slope)[()]

    @cached_property
    def _interpolant(self) -> Callable[[Array], Array]:
        from scipy.interpolate import CubicHermiteSpline  # slow to import, and closed forms do not need it

        # SciPy divides by the cube of each width, which overflows for data near 1e-100. A power of 2 rescales exactly.
        log_widths = np.log2(np.diff(self.knots))
        unit = 2.0 ** round((log_widths.min() + log_widths.max()) / 2)
        spline = CubicHermiteSpline(self.knots / unit, self.scores, self.slopes * unit)
        return lambda x: spline(x / unit)


def build_score_table(compute_exact: Callable[[Array], Tangent], knots: Array) -> ScoreTable:
    """Bisect the cells between `knots` until the interpolant reproduces the exact scores to `TOLERANCE`.

    Parameters
    ----------
    compute_exact
        Returns the exact scores of its argument, and their derivatives.
    knots
        The initial knots. They must extend into both tails, and resolve every mode.
    """
    table = _assemble_table(knots, *compute_exact(knots))
    left_knots, max_error = table.knots[:-1], 0.0  # of the cells that are still to be tested
    while len(left_knots):
        cells = np.searchsorted(table.knots, left_knots)
        right_knots = table.knots[cells + 1]
        midpoints = (left_knots + right_knots) / 2
        scores, slopes = compute_exact(midpoints)
        tail_discount = np.maximum(1, scores / 4 * scores / 4) ** 4
        # An error that is odd about the midpoint vanishes there, but shows in the slope. Its peak is about a seventh of
        # the slope's error times the width.
        widths, rises = right_knots - left_knots, table.scores[cells + 1] - table.scores[cells]
        odd_errors = np.abs(1.5 * rises - widths * (slopes + (table.slopes[cells] + table.slopes[cells + 1]) / 4)) / 7
        errors = np.fmax(np.abs(table.to_score(midpoints) - scores), odd_errors) / tail_discount
        needs_bisection = (errors > TOLERANCE) & (len(table.knots) < MAX_KNOTS) & (midpoints > left_knots)
        max_error = max(max_error, errors[~needs_bisection & np.isfinite(errors)].max(initial=0))
        knots = np.append(table.knots, midpoints)
        table = _assemble_table(knots, np.append(table.scores, scores), np.append(table.slopes, slopes), max_error)
        new_left_knots = np.append(left_knots[needs_bisection], midpoints[needs_bisection])
        left_knots = np.intersect1d(new_left_knots, table.knots[:-1])
    return table


def _assemble_table(knots: Array, scores: Array, slopes: Array, error: float = 0.0) -> ScoreTable:
    """Sort the knots, and retain those within `MAX_SCORE` and one more at each end."""
    _, order = np.unique(knots, return_index=True)
    order = order[np.isfinite(scores[order]) & np.isfinite(slopes[order])]
    # Noise in the last digits would make scores decrease between distant modes, and move a median off 0.
    monotone_scores = np.maximum.accumulate(scores[order].round(14))
    first, last = np.searchsorted(monotone_scores, [-MAX_SCORE, MAX_SCORE])
    retained = slice(max(first - 1, 0), last + 1)
    return ScoreTable(knots[order][retained], monotone_scores[retained], slopes[order][retained], error)
