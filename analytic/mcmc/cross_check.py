"""Tests that two runs of MCMC must pass together. They can show that draws are wrong, but never that they are right."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..distributions.scores import Array
from .ensemble import ChainDraws

# The probability that right runs fail any of the tests, if the chains' means are normal.
FALSE_ALARM_RATE = 1e-3
# The largest potential scale reduction of the normal scores or their magnitudes (Vehtari et al. 2021).
MAX_R_HAT = 1.01
# A smaller mean of an identity is ignored. It rests on rare draws, too skewed for a t test, and is about the mass
# missed.
MIN_IDENTITY_ERROR = 0.002


@dataclass(frozen=True)
class Disagreement:
    """What is wrong, as a phrase with "{}" for the variable, and the coordinate that shows it most, if one does."""

    description: str
    coordinate: int | None = None


def find_disagreement(runs: Sequence[ChainDraws]) -> Disagreement | None:
    """Return the first test that the two `runs` fail, or None."""
    chain_count, draw_count, dimension = runs[0].points.shape
    means, variances = np.empty((2, 2 * chain_count, 2, dimension))
    scores = special.ndtri((np.arange(2 * chain_count * draw_count) + 0.5) / (2 * chain_count * draw_count))
    for coordinate in range(dimension):
        values = np.vstack([run.points[..., coordinate] for run in runs])
        values.ravel()[np.argsort(values, axis=None)] = scores
        statistics = np.stack([values, np.abs(values)], axis=1)
        means[..., coordinate], variances[..., coordinate] = statistics.mean(axis=2), statistics.var(axis=2)
    r_hats = np.sqrt(1 + means.var(axis=0, ddof=1) / variances.mean(axis=0)).max(axis=0)
    if not r_hats.max() <= MAX_R_HAT:
        return Disagreement(f"the chains disagree on {{}}, with an R-hat of {r_hats.max():.3g}", int(r_hats.argmax()))
    first, second = np.split(means, 2)
    if (coordinate_index := _find_nonzero_mean(first - second)) is not None:
        return Disagreement("the two samplers disagree on {}", coordinate_index)
    if divergence_count := sum(run.divergence_count for run in runs):
        return Disagreement(f"{divergence_count} trajectories diverge even at a small step size")
    for run in runs:
        if (coordinate_index := _find_nonzero_mean(run.identity_means, MIN_IDENTITY_ERROR)) is not None:
            return Disagreement("the gradients show that the draws of {} miss part of the density", coordinate_index)
    return None


def _find_nonzero_mean(values: Array, min_mean: float = 0.0) -> int | None:
    """Return the coordinate for which a t test across chains rejects most clearly, or None if none does.

    `values` are (chain, statistic, coordinate). Bonferroni's correction counts the three uses of this function.
    """
    errors = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    magnitudes = np.abs(values.mean(axis=0))
    t_values = magnitudes * (magnitudes > min_mean) / np.maximum(errors, np.finfo(float).tiny)
    threshold = -special.stdtrit(len(values) - 1, FALSE_ALARM_RATE / 3 / 2 / t_values.size)
    return int(t_values.max(axis=0).argmax()) if t_values.max() > threshold else None
