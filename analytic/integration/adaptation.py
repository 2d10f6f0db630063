"""Fit an importance sampler's proposal to a density, by rounds of pilot samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, log

import numpy as np
from scipy import special

from ..distributions.scores import Array
from . import proposals
from .compression import Shear, choose_compression
from .coverage import MissedMass, measure_missed_mass
from .laplace import Laplace, LogDensityFunction, evaluate_log_density
from .proposals import Component, Mixture, ScrambledPoints

# Efficiency is the effective sample size over the number of points. Rounds stop above the first value, or above the
# second once it has stopped rising.
GOOD_EFFICIENCY, FAIR_EFFICIENCY = 0.8, 0.5
MAX_ROUND_COUNT = 12
# Each fit uses this many of the latest pilots, thinned to this many points.
POOLED_PILOT_COUNT = 3
FITTED_POINT_COUNT = 2**13
# A pilot has this many points for each component: more where its scale matrix has many entries to fit.
MIN_PILOT_SIZE = 512
POINTS_PER_ENTRY = 8
# Components are added up to this number, and up to this many entries of their scale matrices in all.
MAX_ADDED_COMPONENTS = 16
MAX_SCALE_ENTRIES = 1200
# A full sample with less than this fraction of the pilots' efficiency has reached a tail that they missed. The proposal
# is then refitted in this many rounds, at most this many times.
MIN_EFFICIENCY_RATIO = 0.7
REFIT_ROUND_COUNT, MAX_REFIT_COUNT = 2, 8
# Anchors are components that are never refitted, since fitting would move them from low-mass regions into the bulk.
# Together they get the first fraction of the points, and each at most the second.
ANCHOR_FRACTION, MAX_SINGLE_ANCHOR_FRACTION = 1 / 4, 1 / 32
ANCHOR_DF = 4.0
# A missed region with more of the mass than this also gets a component in the fitted mixture.
MIN_FITTED_MASS = 0.005
# A density whose missed mass is not negligible after this many repairs is left with the larger error.
MAX_REPAIR_COUNT = 6


@dataclass(frozen=True, eq=False)
class _Pilot:
    mixture: Mixture
    points: Array
    log_densities: Array


class Adaptation:
    """An adaptive mixture proposal. Each round refits it to a pilot sample, and adds components if it is inefficient.

    Parameters
    ----------
    log_density
        Takes (point, coordinate). The mixture is fitted after heavy tails have been compressed.
    peaks
        The mixture starts with a component for each, the heaviest first.
    min_pilot_size
        The minimum number of points for each component in a pilot.
    anchors
        Other regions that must be sampled however little mass they have.
    shear
        Applied before the compression.
    max_evaluation_count
        The first rounds stop once their pilots have this many points.
    """

    def __init__(
        self,
        log_density: LogDensityFunction,
        peaks: Sequence[Laplace],
        rng: np.random.Generator,
        min_pilot_size: int = MIN_PILOT_SIZE,
        anchors: Sequence[Laplace] = (),
        shear: Shear | None = None,
        max_evaluation_count: float = inf,
    ) -> None:
        self._log_density, self._rng, self._dimension = log_density, rng, len(peaks[0].mode)
        self._compression = choose_compression(log_density, list(peaks), shear or Shear())
        peaks, anchors = (list(map(self._compression.compress_peak, group)) for group in (peaks, anchors))
        self._anchors = [Component(anchor.mode, anchor.scale, ANCHOR_DF, 1.0) for anchor in anchors]
        self._repair_count = 0
        self._pilot_size = max(min_pilot_size, POINTS_PER_ENTRY * self._dimension**2)
        self._added_component_limit = min(MAX_ADDED_COMPONENTS, MAX_SCALE_ENTRIES // self._dimension**2)
        self._component_limit = len(peaks) + self._added_component_limit
        self._refit_count = 0
        self._mixture, self._efficiency = proposals.create_mixture(peaks), 0.0
        mixture, pilots, stalled_count = self._mixture, [], 0
        for round_index in range(MAX_ROUND_COUNT):
            pilots.append(self._draw_pilot(mixture))
            efficiency = _compute_efficiency(_pool_pilots(pilots[-1:])[1])
            stalled_count = 0 if efficiency > 1.05 * self._efficiency else stalled_count + 1
            if efficiency > self._efficiency:
                self._mixture, self._efficiency = mixture, efficiency
            if round_index and self._efficiency > (FAIR_EFFICIENCY if stalled_count > 1 else GOOD_EFFICIENCY):
                break
            if round_index > 1 and sum(len(pilot.points) for pilot in pilots) > max_evaluation_count:
                break
            mixture = self._refit_mixture(mixture, *_pool_pilots(pilots[-POOLED_PILOT_COUNT:]), grow=round_index > 0)

    def create_sampler(self, point_count: int, scramble_count: int) -> ScrambledPoints:
        """Return a sampler of the current proposal, whose first draw has about `point_count` points per scramble."""
        proposal = self._add_defensive_components(self._mixture)
        return ScrambledPoints(proposal, point_count, scramble_count, self._rng, self._compression)

    def measure_missed_mass(
        self, sampler: ScrambledPoints, points: Array, log_weights: Array, extra_starts: Array, evaluation_count: int
    ) -> MissedMass:
        """Measure the mass that a sample from `sampler` does not cover. See `coverage.measure_missed_mass`."""
        points = self._compression.compress(points.reshape(-1, self._dimension))
        extra_starts = self._compression.compress(extra_starts)
        return measure_missed_mass(
            self._evaluate, sampler.mixture, points, log_weights.ravel(), extra_starts, evaluation_count, self._rng
        )

    def repair(self, missed_mass: MissedMass) -> bool:
        """Add the missed regions to the proposal. Return False, with no change, after `MAX_REPAIR_COUNT` repairs."""
        if self._repair_count >= MAX_REPAIR_COUNT:
            return False
        self._repair_count += 1
        total_mass = sum(component.weight for component in missed_mass.components)
        self._anchors += [component for component in missed_mass.components if component.weight > total_mass / 50]
        if heavy_components := [
            component for component in missed_mass.components if component.weight > MIN_FITTED_MASS
        ]:
            capped = [replace(component, weight=min(component.weight, 1)) for component in heavy_components]
            self._mixture = [*self._mixture, *capped]
            self._component_limit += len(heavy_components)
            for _ in range(REFIT_ROUND_COUNT):
                points, log_weights = _pool_pilots([self._draw_pilot(self._mixture)])
                self._mixture = self._refit_mixture(self._mixture, points, log_weights, grow=False)
        return True

    def _add_defensive_components(self, mixture: Mixture) -> Mixture:
        total_weight = sum(component.weight for component in mixture)
        normalized = [replace(component, weight=component.weight / total_weight) for component in mixture]
        anchor_weight = min(ANCHOR_FRACTION / max(len(self._anchors), 1), MAX_SINGLE_ANCHOR_FRACTION)
        anchors = [replace(anchor, weight=anchor_weight) for anchor in self._anchors]
        return [*proposals.add_defensive_components(normalized), *anchors]

    def _evaluate(self, compressed: Array) -> Array:
        """Return the log density in the compressed space."""
        points = self._compression.expand(compressed)
        return evaluate_log_density(self._log_density, points) + self._compression.compute_log_jacobian(compressed)

    def refit_to_sample(self, points: Array, log_weights: Array, noise_fraction: float = 0.0) -> bool:
        """Refit the proposal if this sample from it is inefficient. Return whether sampling must restart.

        `noise_fraction` of the weights' mean square comes from estimating the density, which no proposal reduces.
        """
        is_efficient = _compute_efficiency(log_weights) >= MIN_EFFICIENCY_RATIO * self._efficiency * (
            1 - noise_fraction
        )
        if is_efficient or self._refit_count >= MAX_REFIT_COUNT:
            return False
        self._refit_count += 1
        self._component_limit += self._added_component_limit // 4
        compressed = self._compression.compress(points.reshape(-1, self._dimension))
        tail_sample = self._thin_sample(compressed, log_weights.ravel())
        self._mixture = self._refit_mixture(self._mixture, *tail_sample, grow=True)
        for _ in range(REFIT_ROUND_COUNT):
            # The pilots alone would miss the tail again, and the full sample alone has few points in it.
            samples = tail_sample, self._thin_sample(*_pool_pilots([self._draw_pilot(self._mixture)]))
            points, log_weights = map(np.concatenate, zip(*samples))
            self._mixture = self._refit_mixture(self._mixture, points, log_weights, grow=True)
        return True

    def _draw_pilot(self, mixture: Mixture) -> _Pilot:
        proposal = self._add_defensive_components(mixture)
        sampler = ScrambledPoints(proposal, self._pilot_size * len(mixture), 1, self._rng)
        points = sampler.draw_next()[0]
        return _Pilot(sampler.mixture, points, self._evaluate(points))

    def _thin_sample(self, points: Array, log_weights: Array) -> tuple[Array, Array]:
        """Drop points of low weight at random. Return the others, with log weights that compensate for that."""
        if not np.isfinite(log_weights).any():
            return points[:0], log_weights[:0]
        weights = special.softmax(log_weights)
        is_large = len(points) > FITTED_POINT_COUNT
        probabilities = np.minimum(FITTED_POINT_COUNT * weights, 1) if is_large else np.sign(weights)
        is_retained = self._rng.random(len(points)) < probabilities
        return points[is_retained], np.log(weights[is_retained] / probabilities[is_retained])

    def _refit_mixture(self, mixture: Mixture, points: Array, log_weights: Array, grow: bool) -> Mixture:
        if np.isfinite(log_weights).sum() < self._dimension + 2:
            return mixture
        if grow and (capacity := self._component_limit - len(mixture)) > 0:
            mixture = proposals.split_components(mixture, points, log_weights, min(len(mixture), capacity))
        # Truncated weights let a poor pilot move the fit without reducing it to one point (Ionides 2008).
        max_log_weight = np.sort(log_weights)[-self._dimension - 2]
        points, log_weights = self._thin_sample(points, np.minimum(log_weights, max_log_weight))
        return proposals.fit_mixture(mixture, points, special.softmax(log_weights))


def _pool_pilots(pilots: Sequence[_Pilot]) -> tuple[Array, Array]:
    """Return the points and log weights of `pilots`, as one sample from the mixture of their proposals (Cornuet, Marin,
    Mira and Robert 2012, "Adaptive multiple importance sampling")."""
    points = np.vstack([pilot.points for pilot in pilots])
    log_proposals = [proposals.evaluate_mixture(pilot.mixture, points) + log(len(pilot.points)) for pilot in pilots]
    return points, np.concatenate([pilot.log_densities for pilot in pilots]) - np.logaddexp.reduce(log_proposals)


def _compute_efficiency(log_weights: Array) -> float:
    if not np.isfinite(log_weights).any():
        return 0.0
    return 1 / float(np.sum(special.softmax(log_weights) ** 2)) / log_weights.size
