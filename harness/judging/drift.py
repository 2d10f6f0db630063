"""Compare where chains ended with the exact draws that they started from.

If a kernel preserves the posterior, both have one distribution, however slowly it mixes (Gandy and Scott 2020,
"Unit testing for MCMC and other Monte Carlo methods"). Pairing each end with its own start removes the noise of the
starts, which would hide the drift of a slow kernel.
"""

from dataclasses import dataclass

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.posterior import DrawArrays, Posterior
from .findings import Finding
from .scoring import clip_scores

# The other checks have more power unless the kernel is slow, so they keep most of alpha.
ALPHA_FRACTION = 0.25
# One exact draw in 1.7 million has a larger score, and a diverging chain must not dominate the sums.
SCORE_LIMIT = 5.0
# An error in the reference biases the initial values, and a correct kernel removes that bias. This many standard errors
# of the reference are allowed for; the mean of a squared score is twice as sensitive as that of a score.
REFERENCE_ERRORS = 2.0


@dataclass(frozen=True, eq=False)
class Drift:
    """Sums over chains, which pool by addition.

    `change` and `squared_change` have an entry for each test: the location of each score, the scale of each, and
    last their overall scale. `squared_distance` and `start_variance` have one for each parameter.
    """

    chains: int
    change: Array
    squared_change: Array
    squared_distance: Array
    start_variance: Array

    def __add__(self, other: Drift) -> Drift:
        return Drift(*(left + right for left, right in zip(vars(self).values(), vars(other).values())))


def compute_drift(starts: DrawArrays, ends: DrawArrays, posterior: Posterior, rng: np.random.Generator) -> Drift:
    """Sum the changes from `starts` to `ends`, which hold one value of each parameter for each chain."""
    marginals = {name: posterior.marginal(name) for name in posterior.parameters}
    chain_count = len(starts[posterior.parameters[0]])
    # Both ends of a chain share the noise that randomises a discrete score, so that only a real move counts.
    noise = {
        name: rng.uniform(-0.5, 0.5, chain_count) if marginal.discrete else 0.0 for name, marginal in marginals.items()
    }

    def compute_probes(draws: DrawArrays) -> Array:
        scores = clip_scores(posterior.to_scores({name: draws[name] + noise[name] for name in marginals}), SCORE_LIMIT)
        return np.vstack([scores, scores**2, (scores**2).mean(axis=0)])

    def compute_marginal_scores(draws: DrawArrays) -> Array:
        return clip_scores(np.array([marginals[name].to_score(draws[name]) for name in marginals]), SCORE_LIMIT)

    with np.errstate(all="ignore"):
        change = compute_probes(ends) - compute_probes(starts)
        start_scores, end_scores = compute_marginal_scores(starts), compute_marginal_scores(ends)
    squared_distance = ((end_scores - start_scores) ** 2).sum(axis=1)
    return Drift(
        chain_count,
        change.sum(axis=1),
        (change**2).sum(axis=1),
        squared_distance,
        chain_count * start_scores.var(axis=1),
    )


def compute_distances_moved(drift: Drift, posterior: Posterior) -> dict[str, float]:
    """Return each parameter's root mean square distance from start to end, in sds of its normal score.

    It is sqrt(2 (1 - r)) where start and end have correlation r, so 1.41 if they are independent. A discrete
    parameter that had one value in all the starts is left out. Four decimals hide the rounding of transforms.
    """
    sums = zip(posterior.parameters, drift.squared_distance, drift.start_variance)
    return {name: round(float(np.sqrt(square / variance)), 4) for name, square, variance in sums if variance > 1e-9}


def find_drift(drift: Drift, posterior: Posterior, alpha: float) -> Finding | None:
    """Report the largest drift, if it is significant at level `alpha`.

    The statistic is sum(d) / sqrt(sum(d^2)) for each chain's change d. Under a reversible kernel d is symmetric, and
    the statistic exceeds t in size with probability at most 2 exp(-t^2 / 2), for any number of chains (Efron 1969,
    "Student's t-test under symmetry conditions"). Under any other correct kernel that holds for many chains.
    The tests share alpha equally.
    """
    reference_bias = REFERENCE_ERRORS * posterior.score_error * drift.chains
    statistics = drift.change / np.sqrt(np.maximum(drift.squared_change + reference_bias**2, 1e-300))
    index = int(np.argmax(np.abs(statistics)))
    if 2 * len(statistics) * np.exp(-(statistics[index] ** 2) / 2) >= alpha:
        return None
    names, has_increased = posterior.score_names, statistics[index] > 0
    if index < len(names):
        change = t"{names[index]} drifted {'up' if has_increased else 'down'}"
    else:
        subject = (*names, "the parameters together")[index - len(names)]
        change = t"the spread of {subject} {'grew' if has_increased else 'shrank'}"
    message = t"Between the start and the end of the chains, {change}, by {abs(statistics[index]):.1f} standard errors."
    return Finding("drift", message)
