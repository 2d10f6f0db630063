"""The moments, quantiles and CDF of one quantity, from its values and masses on quadrature cells."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from .quadrature import SHELL_EDGES

LEVELS = (0.025, 0.5, 0.975)
SCALE_LEVELS = (special.ndtr(-1), special.ndtr(1))
# Knots of the CDF table: 1e-4 apart within 0.02 of each of LEVELS, where the comparison reads it.
TABLE_LEVELS = np.unique(np.concatenate([np.linspace(0, 1, 501), *(q + np.linspace(-0.02, 0.02, 401) for q in LEVELS)]))
# The outer shell's integral divided by the inner one's is at least 1 if it diverges, and near 0.05 or less if not.
DIVERGENT_RATIO, CONVERGENT_RATIO = 0.6, 0.2


class Cells(NamedTuple):
    """`values` has shape (4, cell) and `masses` (2, cell); `coordinates` has one row for each dimension."""

    values: np.ndarray
    masses: np.ndarray
    coordinates: np.ndarray


@dataclass
class TrueMarginal:
    """`mean` and `sd` are None if infinite or undefined. `scale` is the sd, or else half the central 68.3% interval."""

    mean: float | None
    sd: float | None
    scale: float
    quantiles: list[float]  # At LEVELS.
    knots: list[float]
    probabilities: list[float]  # The CDF at `knots`.
    is_discrete: bool = False
    is_tail_ambiguous: bool = False

    def cdf(self, x: float) -> float:
        if self.is_discrete:
            return [0.0, *self.probabilities][np.searchsorted(self.knots, x, side="right")]
        return float(np.interp(x, self.knots, self.probabilities))

    def compute_cdf_distance(self, x: float, level: float) -> float:
        """Return the distance of `level` from [P(X < x), P(X <= x)], in units of sqrt(level * (1 - level))."""
        rounding = 1e-9 * self.is_discrete
        distance = max(self.cdf(x - rounding) - level, level - self.cdf(x + rounding), 0.0)
        return distance / (level * (1 - level)) ** 0.5

    def has_gap(self, level: float) -> bool:
        """Test whether the density within 0.01 of `level` falls below half of its maximum on both sides."""
        levels = np.linspace(0, 1, 201)
        spacings = np.diff(np.interp(levels, self.probabilities, self.knots))
        start = round(level * 200) - 2
        index = start + np.argmax(spacings[start : start + 4])
        return bool(spacings[index] > 2 * max(spacings[:index].min(), spacings[index + 1 :].min()))


def compute_shell_ratio(cells: Cells, power: int) -> float:
    """Return the largest ratio, over the tails, of E|value|^power in the outer shell to that in the inner shell."""
    integrand = (np.abs(cells.values[1:3]) ** power * cells.masses).sum(axis=0)
    ratio = 0.0
    for coordinates in (*cells.coordinates, *-cells.coordinates):
        outer = integrand[coordinates > SHELL_EDGES[1]].sum()
        inner = integrand[(coordinates > SHELL_EDGES[0]) & (coordinates <= SHELL_EDGES[1])].sum()
        ratio = max(ratio, outer / max(inner, 1e-300))
    return ratio


def tabulate_cdf(lower: np.ndarray, upper: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return knots and the CDF there, taking each cell's mass as uniform between `lower` and `upper`."""
    order = np.argsort(upper)
    knots = np.unique([lower.min(), *np.interp(TABLE_LEVELS, np.cumsum(masses[order]), upper[order])])
    for iteration in range(2):
        start, stop = np.searchsorted(knots, lower), np.searchsorted(knots, upper)
        slopes = np.where(start < stop, masses / np.maximum(upper - lower, 1e-300), 0)
        count_bins = partial(np.bincount, minlength=len(knots) + 1)
        slope = np.cumsum(count_bins(start, slopes) - count_bins(stop, slopes))[:-1]
        intercept = np.cumsum(count_bins(stop, masses + slopes * lower) - count_bins(start, slopes * lower))[:-1]
        probabilities = np.maximum.accumulate(np.clip(intercept + slope * knots, 0, 1))
        if iteration == 0:
            knots = np.unique(np.interp(TABLE_LEVELS, probabilities, knots))
    return knots, probabilities


def summarize_continuous(values: np.ndarray, node_masses: np.ndarray) -> tuple[list[float], np.ndarray, np.ndarray]:
    """Return the quantiles at LEVELS + SCALE_LEVELS, with a linear density in each cell, and the CDF table."""
    lower, upper = np.minimum(values[0], values[3]), np.maximum(values[0], values[3])
    upper = np.maximum(upper, lower + 1e-10 * (1 + np.abs(lower)))
    masses = node_masses.sum(axis=0)
    centroids = ((values[1:3] * node_masses).sum(axis=0) / masses - lower) / (upper - lower)
    tilts = np.clip(6 * (centroids - 0.5), -1, 1)
    middle = (lower + upper) / 2  # Uniform halves have a quarter of the error of uniform cells.
    half_masses = np.concatenate([masses * (0.5 - tilts / 4), masses * (0.5 + tilts / 4)])
    knots, probabilities = tabulate_cdf(np.concatenate([lower, middle]), np.concatenate([middle, upper]), half_masses)

    def solve_quantile(level):
        start, stop = np.interp([level - 0.01, level + 0.01], probabilities, knots)
        active = np.flatnonzero((upper > start) & (lower < stop))
        offset = masses[upper <= start].sum() - level
        origins, widths = lower[active], upper[active] - lower[active]

        def compute_residual(x):
            fractions = np.clip((x - origins) / widths, 0, 1)
            return offset + masses[active] @ (fractions * (1 + tilts[active] * (fractions - 1)))

        if compute_residual(start) < 0 < compute_residual(stop):
            return optimize.brentq(compute_residual, start, stop)
        return start if stop - start < 1e-8 else np.nan  # A saturated tanh or sigmoid has an atom in float64.

    return [solve_quantile(level) for level in LEVELS + SCALE_LEVELS], knots, probabilities


def summarize_cells(cells: Cells, is_discrete: bool) -> TrueMarginal:
    values, masses = cells.values[1:3], cells.masses
    ratios = [compute_shell_ratio(cells, power) for power in (1, 2)]
    mean = float((values * masses).sum()) if ratios[0] < DIVERGENT_RATIO else None
    sd = None
    if max(ratios) < DIVERGENT_RATIO:
        sd = float(((values - mean) ** 2 * masses).sum() ** 0.5)
    if is_discrete:
        knots, indices = np.unique(values, return_inverse=True)
        probabilities = np.cumsum(np.bincount(indices.ravel(), masses.ravel()))
        quantiles = knots[np.searchsorted(probabilities, LEVELS + SCALE_LEVELS)].tolist()
    else:
        significant = masses.sum(axis=0) > 1e-12  # The others sum to less than 1e-5, and typically to 1e-9.
        quantiles, knots, probabilities = summarize_continuous(cells.values[:, significant], masses[:, significant])
    # The floor keeps rounding error from counting against a quantity that is constant.
    scale = max((quantiles[4] - quantiles[3]) / 2 if sd is None else sd, 1e-9)
    is_ambiguous = any(CONVERGENT_RATIO < ratio < DIVERGENT_RATIO for ratio in ratios)
    return TrueMarginal(
        mean, sd, scale, quantiles[:3], knots.tolist(), probabilities.tolist(), is_discrete, is_ambiguous
    )
