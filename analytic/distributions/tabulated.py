"""A marginal that is known by a table of its quantiles."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..marginals import Marginal, normal_logpdf, to_constrained, to_unconstrained
from .discrete import EmpiricalCategorical
from .scores import Array

# Knots this far apart in score keep linear interpolation within about that error of a score.
KNOT_SPACING = 0.05
TABLE_ERROR = 2e-4
# A table made from draws ends where this many effective draws lie beyond it.
MIN_TAIL_DRAWS = 10


@dataclass(frozen=True, eq=False)
class Tabulated(Marginal):
    """`values` are the quantiles at increasing `scores`, and are interpolated on the unconstrained scale.

    Beyond the table nothing is known, so the tail is taken to be heavier than a Cauchy's: z^2 grows as the log of
    the distance from the median. An exact draw in that tail is then never mistaken for an outlier. Quantiles stop
    at the table's ends.
    """

    values: Array
    scores: Array
    mean: float | None = None
    sd: float | None = None
    bounds: tuple[float, float] = (-inf, inf)
    tail_index: float = inf

    def to_score(self, x: ArrayLike) -> Array:
        unconstrained, centre = to_unconstrained(x, self.bounds), self._centre
        interpolated = np.interp(unconstrained, self._knots, self.scores)
        clipped = np.clip(unconstrained, self._knots[0], self._knots[-1])
        with np.errstate(divide="ignore", invalid="ignore"):
            distance_ratio = np.where(unconstrained == clipped, 1, (unconstrained - centre) / (clipped - centre))
            return np.copysign(np.sqrt(interpolated**2 + np.log(distance_ratio)), interpolated)[()]

    def from_score(self, score: ArrayLike) -> Array:
        return to_constrained(np.interp(np.asarray(score, float), self.scores, self._knots), self.bounds)

    def logpdf(self, x: ArrayLike) -> Array:
        z = self.to_score(x)
        clipped = np.clip(z, self.scores[1], self.scores[-2])
        width = self.from_score(clipped + KNOT_SPACING) - self.from_score(clipped - KNOT_SPACING)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(np.isfinite(z), normal_logpdf(z, 0, 1) - np.log(width / (2 * KNOT_SPACING)), -inf)[()]

    @cached_property
    def _knots(self) -> Array:
        return np.nan_to_num(to_unconstrained(self.values, self.bounds), posinf=1e300, neginf=-1e300)

    @cached_property
    def _centre(self) -> float:
        return float(np.interp(0, self.scores, self._knots))


def build_score_grid(max_score: float) -> Array:
    """Return evenly spaced scores from about -`max_score` to `max_score`."""
    step_count = max(int(max_score / KNOT_SPACING), 1)
    return KNOT_SPACING * np.arange(-step_count, step_count + 1)


def tabulate_draws(values: Array, weights: Array, bounds: tuple[float, float] = (-inf, inf)) -> Tabulated:
    """Tabulate the empirical distribution of continuous `values`, with `weights` that sum to 1."""
    order = np.argsort(values)
    scores = build_score_grid(-special.ndtri(min(MIN_TAIL_DRAWS * float(weights @ weights), 0.25)))
    cdf = np.cumsum(weights[order]) - weights[order] / 2
    mean = float(weights @ values)
    sd = sqrt(weights @ (values - mean) ** 2)
    return Tabulated(np.interp(special.ndtr(scores), cdf, values[order]), scores, mean, sd, bounds)


def tabulate_counts(values: Array, weights: Array) -> EmpiricalCategorical:
    """Tabulate the weighted frequencies of integer `values`. An unobserved value gets a tenth of one draw's weight."""
    first = int(values.min())
    frequencies = np.maximum(np.bincount((values - first).astype(np.intp), weights), 0.1 * float(weights @ weights))
    return EmpiricalCategorical(frequencies / frequencies.sum(), first)
