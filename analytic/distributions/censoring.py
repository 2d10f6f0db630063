"""Normal scores of values that floating point has rounded onto a bound, as in Beta(5, 0.1) or Gamma(0.001, 1)."""

from collections.abc import Mapping
from math import isfinite, ulp
from zlib import crc32

import numpy as np
from scipy import special

from ..marginals import Marginal
from .scores import Array

# Beyond this many ulps from a bound, one ulp is too small a fraction of the distance to move a score.
CENSORED_ULPS = 64
# Samplers underflow to 0 between 1e-308 and 5e-324. The margin leaves a tabulated marginal some knots below it.
MIN_DISTANCE = 1e-280
# A value below the first of these, or above the second, has been rounded onto 0 or 1: doubles are too sparse there.
NEAR_ZERO, NEAR_ONE = 1e-300, 1 - 1e-15
# With fewer rounded draws than this expected, no test can detect that they lie on the bound.
MIN_DETECTABLE_DRAWS = 3


def get_censoring_limits(marginal: Marginal) -> tuple[float, float]:
    """Return the interval outside which a value is censored: it shows only that it lies next to a bound."""
    if marginal.discrete:
        return -np.inf, np.inf
    lower, upper = marginal.bounds
    return lower + _get_margin(lower), upper - _get_margin(upper)


def find_censored(marginal: Marginal, values: Array) -> Array:
    """Return a mask of the `values` outside the censoring limits."""
    lower_limit, upper_limit = get_censoring_limits(marginal)
    return (values < lower_limit) | (values > upper_limit)


def compute_censored_masses(marginal: Marginal) -> Array:
    """Compute the probabilities of being censored at the lower and at the upper bound."""
    limits = get_censoring_limits(marginal)
    with np.errstate(all="ignore"):
        scores = [sign * float(marginal.to_score(x)) if isfinite(x) else -np.inf for sign, x in zip((1, -1), limits)]
    return special.ndtr(scores)


def compute_scores(marginal: Marginal, values: Array, name: str) -> Array:
    """Compute `marginal.to_score(values)`, with each censored value redrawn from the tail beyond its limit.

    This is the randomised probability integral transform, so exact draws get standard normal scores. The noise is
    seeded by `values` and the quantity's `name`: it is reproducible, and independent between quantities.
    """
    lower_limit, upper_limit = get_censoring_limits(marginal)
    if not (isfinite(lower_limit) or isfinite(upper_limit)) or not (censored := find_censored(marginal, values)).any():
        return marginal.to_score(values)
    values = np.asarray(values, dtype=float)
    scores = np.array(marginal.to_score(values.clip(lower_limit, upper_limit)), dtype=float)
    rng = np.random.default_rng([crc32(name.encode(errors="replace")), crc32(values.tobytes())])
    signs = np.where(values[censored] < lower_limit, 1, -1)
    log_probabilities = special.log_ndtr(signs * scores[censored]) - rng.standard_exponential(len(signs))
    scores[censored] = signs * special.ndtri_exp(log_probabilities)
    return scores


def diagnose_underflow(marginals: Mapping[str, Marginal], draws: Mapping[str, Array]) -> str | None:
    """Return why `draws` cannot be judged if they are rounded onto a bound as exact draws would be, or else None.

    This is for a posterior whose joint scores are conditional, so that `compute_scores` cannot redraw them.
    """
    for name, marginal in marginals.items():
        if name not in draws or marginal.discrete:
            continue
        values = np.asarray(draws[name])
        tails = {0: (float(marginal.cdf(NEAR_ZERO)), values < NEAR_ZERO)}
        if marginal.bounds[1] == 1:
            tails[1] = (1 - float(marginal.cdf(NEAR_ONE)), values > NEAR_ONE)
        for bound, (probability, is_rounded) in tails.items():
            if probability * values.size > MIN_DETECTABLE_DRAWS and is_rounded.any():
                return (
                    f"{100 * probability:.2g}% of the posterior of {name} lies closer to {bound} than floating point "
                    "can resolve, so even right draws cannot be judged; use a prior with a larger shape"
                )
    return None


def argsort_replicates(values: Array) -> Array:
    """Return the flat indices that sort a (replicate, draw) array, interleaving replicates if an extreme is tied.

    Values on a bound are tied. Ordered by replicate, they would look like a disagreement between the replicates.
    """
    order = np.argsort(values, axis=None)
    lowest, second_lowest, second_highest, highest = values.ravel()[order[[0, 1, -2, -1]]]
    if lowest < second_lowest and second_highest < highest:
        return order
    draw_indices, replicate_indices = np.divmod(np.argsort(values.T, axis=None, kind="stable"), len(values))
    return replicate_indices * values.shape[1] + draw_indices


def _get_margin(bound: float) -> float:
    return max(CENSORED_ULPS * ulp(bound), MIN_DISTANCE) if isfinite(bound) else 0.0
