"""Short Markov chains that search for mass which an importance sampler's proposal does not cover.

With p the density, Z its integral and q the proposal, the weight ratio is r = p / (q Z). The chains target p times r,
the integrand of the weights' variance, so they move to what the proposal undersamples: a curved tail, the neck of a
funnel, another mode. They only locate a region. Importance sampling then measures its mass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from ..distributions.scores import Array
from .proposals import Component, Mixture, evaluate_mixture

# Up to this weight ratio a region is sampled well enough for its mass to show in the scatter of the replicates.
COVERED_RATIO = 10.0
# Beyond this weight ratio the target is proportional to p again, so the chains follow the mass and not the weight.
MAX_ATTRACTION = 1e6
# The acceptance rate to which a chain's step size adapts, and the gain of that adaptation.
TARGET_ACCEPTANCE, ADAPTATION_GAIN = 0.3, 0.3
# The probabilities of a step along one axis, of a difference of two chains, and of copying coordinates from another
# chain. The remaining steps are a random walk.
AXIS_PROBABILITY, DIFFERENCE_PROBABILITY, CROSSOVER_PROBABILITY = 0.2, 0.2, 0.1
# A step along one axis is log-uniform between these multiples of that coordinate's scale.
AXIS_STEP_RANGE = (0.03, 30.0)
# At this interval, the chains with the lowest weight ratios restart from the states of others.
RESTART_INTERVAL, RESTART_FRACTION = 10, 1 / 8


@dataclass(frozen=True, eq=False)
class ExploredStates:
    """States from the second half of the chains whose weight ratio exceeds `COVERED_RATIO`.

    Each has the log of its target density, its chain's index, and that chain's step relative to the step that would
    suit the nearest component of the proposal.
    """

    points: Array
    log_targets: Array
    chain_indices: Array
    relative_steps: Array


def run_chains(
    log_density: Callable[[Array], Array],
    proposal: Mixture,
    starts: Array,
    step_count: int,
    rng: np.random.Generator,
) -> ExploredStates:
    """Run an adaptive Metropolis chain from each row of `starts`, and return the states that `proposal` does not cover.

    `log_density` is normalised, and is -inf where undefined. The steps between chains are those of differential
    evolution (ter Braak 2006, "A Markov chain Monte Carlo version of the genetic algorithm Differential Evolution").
    """

    def evaluate_target(points: Array) -> tuple[Array, Array]:
        log_densities = log_density(points)
        log_ratios = np.nan_to_num(log_densities - evaluate_mixture(proposal, points), nan=-np.inf)
        return log_densities + np.minimum(log_ratios, log(MAX_ATTRACTION)), log_ratios

    chain_count, dimension = starts.shape
    points, (log_targets, log_ratios) = starts.copy(), evaluate_target(starts)
    scales = np.array([component.scale for component in find_nearest_components(proposal, starts)])
    relative_steps, history = np.ones(chain_count), []
    for step in range(step_count):
        walk = relative_steps[:, None] * 2.38 / sqrt(dimension) * rng.standard_normal(points.shape)
        proposals, is_walk = _propose_moves(points, np.einsum("cij,cj->ci", scales, walk), scales, rng)
        proposal_targets, proposal_ratios = evaluate_target(proposals)
        accepted = np.log(rng.random(chain_count)) < proposal_targets - log_targets
        points[accepted] = proposals[accepted]
        log_targets[accepted], log_ratios[accepted] = proposal_targets[accepted], proposal_ratios[accepted]
        relative_steps *= np.exp(is_walk * ADAPTATION_GAIN * (accepted - TARGET_ACCEPTANCE))
        if step % RESTART_INTERVAL == RESTART_INTERVAL - 1:
            order, restart_count = np.argsort(log_ratios), int(RESTART_FRACTION * chain_count)
            sources = rng.choice(order[chain_count // 2 :], restart_count)
            for state in (points, log_targets, log_ratios, scales, relative_steps):
                state[order[:restart_count]] = state[sources]
        if step >= step_count // 2:
            uncovered = np.flatnonzero(log_ratios > log(COVERED_RATIO))
            history.append((points[uncovered], log_targets[uncovered], uncovered, relative_steps[uncovered]))
    return ExploredStates(*map(np.concatenate, zip(*history)))


def _propose_moves(points: Array, walk: Array, scales: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return one candidate for each chain, and whether it is the step of the random `walk`."""
    chain_count, dimension = points.shape
    first, second = points[rng.integers(chain_count, size=(2, chain_count))]
    axis = np.eye(dimension, dtype=bool)[rng.integers(dimension, size=chain_count)]
    log_min_step, log_max_step = np.log(AXIS_STEP_RANGE)
    axis_lengths = np.exp(rng.uniform(log_min_step, log_max_step, (chain_count, 1))) * np.linalg.norm(scales, axis=2)
    moves = [
        axis * axis_lengths * rng.choice([-1, 1], (chain_count, 1)),
        (first - second) * np.exp(rng.uniform(-3, 0, (chain_count, 1))) + walk / 100,
        (first - points) * (axis | (rng.random(points.shape) < 1 / 4)),
        walk,
    ]
    thresholds = np.cumsum([AXIS_PROBABILITY, DIFFERENCE_PROBABILITY, CROSSOVER_PROBABILITY])
    move_indices = np.searchsorted(thresholds, rng.random(chain_count))
    return points + np.array(moves)[move_indices, np.arange(chain_count)], move_indices == len(thresholds)


def find_nearest_components(mixture: Mixture, points: Array) -> list[Component]:
    """Return, for each point, the component that contributes most to the density of `mixture` there."""
    return [mixture[index] for index in np.argmax([component.logpdf(points) for component in mixture], axis=0)]


def cover_states(states: ExploredStates, proposal: Mixture, max_count: int, df: float) -> list[Component]:
    """Return up to `max_count` t components with `df` degrees of freedom, each fitted around the state of highest
    target density that the earlier ones do not cover."""
    dimension = states.points.shape[1]
    remaining = np.ones(len(states.points), dtype=bool)
    components: list[Component] = []
    while remaining.any() and len(components) < max_count:
        best_index = np.flatnonzero(remaining)[states.log_targets[remaining].argmax()]
        (nearest,) = find_nearest_components(proposal, states.points[best_index, None])
        seed = Component(states.points[best_index], states.relative_steps[best_index] * nearest.scale, df, 1.0)
        whitened = seed.whiten(states.points)
        # Two draws of one normal distribution are a squared distance of about 2 * dimension apart.
        members = remaining & ((whitened**2).sum(axis=1) < 4 * dimension + 4)
        members |= remaining & (states.chain_indices == states.chain_indices[best_index]) & (dimension > 3)
        shift = whitened[members].mean(axis=0)
        scatter = (whitened[members] - shift).T @ (whitened[members] - shift) / members.sum()
        # A chain counts as two independent points, and the local scale as one point for each dimension.
        scatter_weight = 1 / (1 + dimension / (2 * len(np.unique(states.chain_indices[members]))))
        cholesky = np.linalg.cholesky(scatter_weight * scatter + (1 - scatter_weight) * np.eye(dimension))
        components.append(Component(seed.centre + seed.scale @ shift, seed.scale @ cholesky, df, 1.0))
        remaining &= ~members
    return components
