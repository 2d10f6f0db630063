"""A posterior from its log density alone, by adaptive importance sampling with randomised quasi-Monte Carlo.

The peaks are found, a mixture of Student t's is fitted to the density, and scrambled Sobol points are drawn from it and
weighted. Independent scrambles give independent estimates, whose scatter is the error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np
from scipy import special

from ..distributions.scores import Array
from ..posteriors.weighted import WeightedDraws
from .adaptation import Adaptation
from .laplace import Laplace, LogDensityFunction, evaluate_log_density, maximize_density, measure_peak
from .proposals import ScrambledPoints
from .replicates import MarginalEstimate, estimate_continuous_marginal

# A fifth of the Monte Carlo error of 4,000 independent draws, so it widens a usual run's error bars by 2%.
TARGET_ERROR = 0.003
# Beyond this error the scatter of the scrambles is itself unreliable, and the reference is refused.
MAX_ERROR = 0.02
# With 16 scrambles an error is known to about a fifth of itself.
SCRAMBLE_COUNT = 16
# Points times coordinates: 130 MB.
MAX_VALUE_COUNT = 2**24
# Joint tests are centred on the draws themselves, with the error of this many independent ones: 0.006.
MIN_POINT_COUNT = 2**15
# Below this effective sample size for each point, the weights have collapsed.
MIN_EFFICIENCY = 0.01
# The density is evaluated for this many points at a time, which bounds the memory of a (point, observation) array.
BATCH_SIZE = 512
# No sampler would reach a peak or a plateau this far below the maximum in log density.
NEGLIGIBLE_LOG_DROP = 40.0
# A density of exactly 0 within this distance of the peak is a boundary of the support. Further out it may be an
# overflow.
MAX_BOUNDARY_DISTANCE = 30.0
# A density that falls as 1 / distance has no finite integral. The margin allows for rounding and slow convergence.
MIN_TAIL_POWER = 1.02
# A plateau rises by less than this between two points of a ray. Below this drop, its density underflows float64.
MAX_PLATEAU_RISE, MAX_PLATEAU_DROP = 1.0, 745.0
IMPROPER_MESSAGE = "the posterior seems improper: its density does not fall away in every direction"


class UnreliableReference(ValueError):
    """The posterior could not be computed well enough to judge draws by it. The message says why."""


class DivergentIntegral(UnreliableReference):
    """The density does not fall fast enough to have a finite integral."""


@dataclass(frozen=True, eq=False)
class ImportanceSample:
    """Points as (scramble, point, coordinate), with log(density / proposal) as (scramble, point)."""

    points: Array
    log_weights: Array

    @cached_property
    def weights(self) -> Array:
        """The weights, normalised over all the scrambles together."""
        if not np.isfinite(self.log_weights).any():
            raise UnreliableReference("the density is zero or undefined at every point that was tried")
        return special.softmax(self.log_weights)

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size: one over the sum of the squared weights."""
        return 1 / float(np.sum(self.weights**2))

    @property
    def efficiency(self) -> float:
        return self.effective_size / self.weights.size

    @property
    def log_evidence(self) -> float:
        """The log of the density's integral."""
        return float(special.logsumexp(self.log_weights)) - log(self.log_weights.size)

    @property
    def log_evidence_error(self) -> float:
        return float(self.weights.sum(axis=1).std(ddof=1)) * len(self.weights) ** 0.5

    @cached_property
    def marginals(self) -> list[MarginalEstimate]:
        return [estimate_continuous_marginal(values, self.weights) for values in np.moveaxis(self.points, -1, 0)]

    @property
    def error(self) -> float:
        """The largest standard error of any coordinate's location, scale or shape, in posterior sds."""
        return max(estimate.error for estimate in self.marginals)

    def create_posterior(self, names: Sequence[str]) -> WeightedDraws:
        """Return the posterior whose parameters are the coordinates, with these `names`."""
        posterior = WeightedDraws(
            dict(zip(names, np.moveaxis(self.points, -1, 0), strict=True)),
            self.weights,
            self.error,
            marginals={name: estimate.marginal for name, estimate in zip(names, self.marginals)},
            method=f"importance sampling at {self.weights.size:,} scrambled Sobol points",
        )
        posterior.log_evidence = self.log_evidence
        return posterior


def draw_importance_sample(
    log_density: LogDensityFunction, start: Array | Laplace, *, target_error: float = TARGET_ERROR, seed: int = 0
) -> ImportanceSample:
    """Draw a weighted sample from a density on all of R^k, doubling it until its error is at most `target_error`.

    Parameters
    ----------
    log_density
        Takes (point, coordinate), and returns the log of the unnormalised density at each point.
    start
        The peak's Laplace approximation, or starting points for finding the peaks, as rows.
    target_error
        In posterior sds. If the sample reaches `MAX_VALUE_COUNT` first, the result has a larger `error`.

    Raises
    ------
    UnreliableReference
        If there is no peak, the density does not decay from it, or the weights collapse.
    """
    rng = np.random.default_rng(seed)
    log_density = _split_into_batches(log_density)
    peaks = [start] if isinstance(start, Laplace) else _find_peaks(log_density, np.atleast_2d(start))
    require_falling_tails(log_density, peaks[0])
    adaptation = Adaptation(log_density, peaks, rng)
    while True:
        sampler = adaptation.create_sampler(MIN_POINT_COUNT // SCRAMBLE_COUNT, SCRAMBLE_COUNT)
        sample = _draw_weighted_points(log_density, sampler)
        while not (is_refitted := adaptation.refit_to_sample(sample.points, sample.log_weights)):
            require_even_weights(sample)
            if sample.error <= target_error or 2 * sample.points.size > MAX_VALUE_COUNT:
                break
            sample = concatenate_samples(sample, _draw_weighted_points(log_density, sampler))
        if not is_refitted:
            break
    require_small_error(sample.error)
    return sample


def _draw_weighted_points(log_density: LogDensityFunction, sampler: ScrambledPoints) -> ImportanceSample:
    """Draw the next points of `sampler`, and weight them by `log_density`."""
    points = sampler.draw_next()
    return ImportanceSample(points, evaluate_log_density(log_density, points) - sampler.logpdf(points))


def concatenate_samples(first: ImportanceSample, second: ImportanceSample) -> ImportanceSample:
    """Concatenate two samples from one proposal, scramble by scramble."""
    points = np.hstack([first.points, second.points])
    return ImportanceSample(points, np.hstack([first.log_weights, second.log_weights]))


def require_falling_tails(log_density: LogDensityFunction, peak: Laplace) -> None:
    """Raise `DivergentIntegral` unless the density decays faster than 1 / distance from `peak`, along each coordinate
    and each principal axis."""
    axes, lengths, _ = np.linalg.svd(peak.scale)
    directions = np.vstack([(axes * lengths).T, np.diag(np.linalg.norm(peak.scale, axis=1))])
    distances = 2.0 ** np.arange(2, 11, 0.5)
    rays = peak.mode + np.vstack([directions, -directions])[:, None] * distances[:, None]
    peak_log_density = evaluate_log_density(log_density, peak.mode[None])[0]
    with np.errstate(all="ignore"):
        values = log_density(rays.reshape(-1, len(peak.mode))).reshape(rays.shape[:2])
    is_at_boundary = (values == -np.inf) & (np.abs(rays - peak.mode).max(axis=2) < MAX_BOUNDARY_DISTANCE)
    for ray in values[~is_at_boundary.any(axis=1)]:
        finite_values = ray[np.isfinite(ray)]
        if len(finite_values) < 2:
            continue
        last_change, drop = finite_values[-1] - finite_values[-2], peak_log_density - finite_values[-1]
        # A plateau diverges however low it is. A low density that still rises may only be approaching another mode.
        is_plateau = last_change < MAX_PLATEAU_RISE and drop < MAX_PLATEAU_DROP
        if last_change > -MIN_TAIL_POWER * log(2) / 2 and (is_plateau or drop < NEGLIGIBLE_LOG_DROP):
            raise DivergentIntegral(IMPROPER_MESSAGE)


def require_even_weights(sample: ImportanceSample) -> None:
    """Raise `UnreliableReference` if the efficiency of `sample` is below `MIN_EFFICIENCY`."""
    if sample.efficiency < MIN_EFFICIENCY:
        raise UnreliableReference(
            f"the importance weights collapsed: {sample.weights.size:,} points count as only "
            f"{sample.effective_size:,.0f}, because the posterior is too far from any mixture of a few Student t's"
        )


def require_small_error(error: float) -> None:
    """Raise `UnreliableReference` if `error` is above `MAX_ERROR`."""
    if not error <= MAX_ERROR:
        raise UnreliableReference(
            f"the reference's own error is still {error:.2g} sd at its limit of time or memory; "
            f"at most {MAX_ERROR} can be trusted"
        )


def _find_peaks(log_density: LogDensityFunction, starts: Array) -> list[Laplace]:
    ends = [ascent.end for ascent in maximize_density(log_density, starts)]
    if not ends:
        raise UnreliableReference("the density is zero or undefined at every start")
    min_log_density = ends[0].log_density - NEGLIGIBLE_LOG_DROP
    peaks = [measure_peak(log_density, end) for end in ends if end.log_density > min_log_density]
    if None in peaks:
        raise DivergentIntegral(IMPROPER_MESSAGE)
    return [peak for peak in peaks if peak]


def _split_into_batches(log_density: LogDensityFunction) -> LogDensityFunction:
    return lambda x: np.hstack([log_density(batch) for batch in np.split(x, range(BATCH_SIZE, len(x), BATCH_SIZE))])
