"""Measure the mass that an importance sample misses, by an independent sample from another proposal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import log

import numpy as np
from scipy import special

from ..distributions.scores import Array
from . import proposals
from .exploration import COVERED_RATIO, cover_states, run_chains
from .proposals import Component, Mixture, ScrambledPoints

# The second proposal has at most this many components, with this many degrees of freedom.
MAX_COMPONENT_COUNT, COMPONENT_DF = 6, 4.0
# A region is missed if the first sample expects fewer points than this in it.
MIN_EXPECTED_POINTS = 2.0
# Mass at z sds moves a mean by z and an sd by z^2 / 2. Beyond 10 sds, the moments' own tail diagnostic takes over.
MAX_LEVERAGE = 50.0
# A first estimate below this does not justify a second, refitted sample.
NEGLIGIBLE_MASS = 1e-7
# Masses and ratios are kept within exp(-300) to exp(300), where their products neither underflow nor overflow.
MIN_LOG_MASS = -300.0
# A chain needs about this many steps for each dimension to cross a density once.
STEPS_PER_DIMENSION, MIN_STEP_COUNT, MAX_STEP_COUNT = 25, 40, 300
MIN_CHAIN_COUNT, MAX_CHAIN_COUNT = 8, 128


@dataclass(frozen=True, eq=False)
class MissedMass:
    """An importance sample of the regions where the first proposal's weight ratio exceeds `COVERED_RATIO`.

    Attributes
    ----------
    components
        The second proposal, with each component's weight set to the posterior mass that it found.
    masses
        Each point's posterior mass, in decreasing order of `ratios`.
    ratios
        Each point's weight ratio under the first proposal.
    leverages
        How far a unit of mass at each point would move a mean or an sd, in sds.
    """

    components: Mixture
    masses: Array
    ratios: Array
    leverages: Array

    def compute_error(self, point_count: float) -> float:
        """Return the bias, in sds, of a first sample of `point_count` points that misses the largest weights."""
        is_missed = np.cumsum(self.masses * point_count / self.ratios) < MIN_EXPECTED_POINTS
        return float((self.masses * (1 - COVERED_RATIO / self.ratios) * self.leverages)[is_missed].sum())


NO_MISSED_MASS = MissedMass([], np.zeros(0), np.zeros(0), np.zeros(0))


def measure_missed_mass(
    log_density: Callable[[Array], Array],
    proposal: Mixture,
    points: Array,
    log_weights: Array,
    extra_starts: Array,
    evaluation_count: int,
    rng: np.random.Generator,
) -> MissedMass:
    """Run chains from the points of largest weight in a sample, and integrate the uncovered regions that they find.

    Parameters
    ----------
    log_density
        Unnormalised, and -inf where it is undefined.
    proposal, points, log_weights
        The first sample, as (point, coordinate) and (point,), and the mixture that it was drawn from.
    extra_starts
        More points to start chains from, if their weights are large.
    evaluation_count
        About how many evaluations of the density the chains may use.
    """
    log_evidence = float(special.logsumexp(log_weights)) - log(len(log_weights))

    def compute_normalized(x: Array) -> Array:
        return log_density(x) - log_evidence

    step_count = int(np.clip(STEPS_PER_DIMENSION * points.shape[1], MIN_STEP_COUNT, MAX_STEP_COUNT))
    chain_count = int(np.clip(evaluation_count // step_count, MIN_CHAIN_COUNT, MAX_CHAIN_COUNT))
    step_count = int(np.clip(evaluation_count // chain_count, MIN_STEP_COUNT, step_count))
    starts = _choose_starts(points, log_weights, chain_count, rng)
    if len(extra_starts):
        extra_ratios = compute_normalized(extra_starts) - proposals.evaluate_mixture(proposal, extra_starts)
        uncovered = rng.permutation(extra_starts[extra_ratios > log(COVERED_RATIO)])[: chain_count // 2]
        starts[len(starts) - len(uncovered) :] = uncovered
    states = run_chains(compute_normalized, proposal, starts, step_count, rng)
    components: Mixture = cover_states(states, proposal, MAX_COMPONENT_COUNT, COMPONENT_DF)
    if not components:
        return NO_MISSED_MASS

    sample_size = max(evaluation_count // 4, 16 * len(components))
    second_points, masses, ratios = _sample_uncovered(compute_normalized, proposal, components, sample_size, rng)
    if masses.sum() > NEGLIGIBLE_MASS:
        # Truncated weights let a poor sample move the fit without reducing it to one point (Ionides 2008).
        truncated = np.minimum(masses, np.sort(masses)[-min(points.shape[1] + 2, len(masses))])
        refitted = proposals.fit_mixture(components, second_points, truncated / truncated.sum())
        components = [Component(component.centre, component.scale, COMPONENT_DF, 1.0) for component in refitted]
        second_points, masses, ratios = _sample_uncovered(compute_normalized, proposal, components, sample_size, rng)
    if not len(masses):
        return NO_MISSED_MASS
    weights = special.softmax(log_weights)
    mean = weights @ points
    sds = np.sqrt(weights @ (points - mean) ** 2)
    leverages = np.clip(np.square((second_points - mean) / sds).max(axis=1) / 2, 1, MAX_LEVERAGE)
    component_masses = special.softmax([component.logpdf(second_points) for component in components], axis=0) @ masses
    weighted = [replace(component, weight=float(mass)) for component, mass in zip(components, component_masses)]
    return MissedMass(weighted, masses, ratios, leverages)


def _choose_starts(points: Array, log_weights: Array, chain_count: int, rng: np.random.Generator) -> Array:
    """Return starting points: a quarter have the largest weights, and the rest are draws from the chains' target."""
    heaviest = np.argsort(-log_weights)[: chain_count // 4]
    perturbed = np.argsort(-(2 * log_weights + rng.gumbel(size=len(log_weights))))[: chain_count - len(heaviest)]
    return points[np.r_[heaviest, perturbed]]


def _sample_uncovered(
    log_density: Callable[[Array], Array],
    proposal: Mixture,
    components: Mixture,
    sample_size: int,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """Return the draws from `components` that `proposal` does not cover, with their masses and weight ratios."""
    sampler = ScrambledPoints(proposals.add_defensive_components(components), sample_size, 1, rng)
    points = sampler.draw_next()[0]
    log_densities = log_density(points)
    log_ratios = log_densities - proposals.evaluate_mixture(proposal, points)
    log_masses = log_densities - sampler.logpdf(points) - log(len(points))
    order = np.argsort(-log_ratios)
    order = order[(log_ratios[order] > log(COVERED_RATIO)) & (log_masses[order] > MIN_LOG_MASS)]
    masses, ratios = (np.exp(np.minimum(log_values[order], -MIN_LOG_MASS)) for log_values in (log_masses, log_ratios))
    return points[order], masses, ratios
