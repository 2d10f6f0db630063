"""Coordinates that form small groups, which are independent given the outer ones: the effects of one factor in a
generalised mixed model, or the labels of a mixture. The groups are integrated separately, in one vectorised pass.

The grouping is inferred by probing the density, so each batch of points verifies it against the full joint density.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.integration.laplace import Laplace
from ...analytic.log_density import LogDensity
from .conditional import Completion, Conditional, Verification, require_small_misfit

# With at most this many groups, this fraction of the draws takes some group's node uniformly and is reweighted. That
# measures rare values. With more groups the weights would cost more than they gain.
MAX_DEFENDED_GROUPS, DEFENSIVE_FRACTION = 16, 0.25
# Each outer point is verified at this many full points: one of its draws, and perturbations of that draw.
CHECK_COUNT = 4
# At most this many outer points of a batch are verified.
MAX_VERIFIED_POINTS = 512
# Before any sampling, the groups are verified at the mode as often as this many array operations allow, within bounds.
INITIAL_CHECK_COST, MIN_INITIAL_CHECKS, MAX_INITIAL_CHECKS = 2 * 10**7, 64, 8192
# Sums of many terms lose up to about this fraction of their magnitude to rounding.
RELATIVE_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Grouping:
    """`coordinates` are the inner ones. `group_of_coordinate` and `group_of_term` give the index of each one's group; a
    term of the log density that depends on no group has the index after the last."""

    coordinates: Array
    group_of_coordinate: Array
    group_of_term: Array

    @property
    def group_sizes(self) -> Array:
        return np.bincount(self.group_of_coordinate)


class Groups(Conditional):
    """A subclass gives the nodes at which each group is evaluated. Nodes are (outer point, node, inner coordinate), so
    that one evaluation of the density gives one node of every group."""

    def __init__(self, density: LogDensity, grouping: Grouping) -> None:
        super().__init__(density, grouping.coordinates)
        self.grouping, self.group_count = grouping, len(grouping.group_sizes)

    @abstractmethod
    def create_rule(self, outer: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the nodes, and the log of their weights as (outer point, node, group)."""

    def set_centre(self, peak: Laplace, known_points: Array, rng: np.random.Generator) -> None:
        """Verify the grouping at `peak`, so that a wrong one is rejected before any sampling."""
        count = int(np.clip(INITIAL_CHECK_COST // self.point_cost, MIN_INITIAL_CHECKS, MAX_INITIAL_CHECKS))
        batch = self.split_batches(np.tile(peak.mode, (min(count, MAX_VERIFIED_POINTS), 1)))[0]
        for _ in range(max(1, count // MAX_VERIFIED_POINTS)):
            completion = self.complete_points(batch, np.empty((len(batch), 1, 0)), rng)
            assert completion.verification
            require_small_misfit([completion.verification], [np.full(len(batch), 1 / len(batch))])

    def complete_points(self, outer: Array, normals: Array, rng: np.random.Generator) -> Completion:
        nodes, log_weights = self.create_rule(outer, rng)
        group_terms, shared_terms = self.evaluate_groups(outer, nodes)
        log_masses = group_terms + log_weights
        log_integrals = special.logsumexp(log_masses, axis=1)
        probabilities = np.nan_to_num(np.exp(log_masses - log_integrals[:, None]))
        node_indices, draw_weights = self._draw_nodes(probabilities, normals.shape[1], rng)
        rows = rng.permutation(len(outer))[:MAX_VERIFIED_POINTS]
        draw = _resample(probabilities[rows], 1, rng)
        misfit, examples = self._verify(outer[rows], nodes[rows], group_terms[rows], shared_terms[rows], draw, rng)
        points = self._select_nodes(outer, nodes, node_indices)
        log_marginal = shared_terms + log_integrals.sum(axis=1)
        return Completion(log_marginal, points, draw_weights, Verification(rows, misfit, examples))

    def evaluate_groups(self, outer: Array, nodes: Array) -> tuple[Array, Array]:
        """Return the sum of each group's terms, as (outer point, node, group), and of the others, by outer point."""
        sums = self.density.sum_terms(self.assemble_points(outer[:, None], nodes), self.grouping.group_of_term)
        sums = np.where(np.isnan(sums) | (sums == np.inf), -np.inf, sums)
        return sums[..., : self.group_count], sums[..., self.group_count :].sum(axis=2).max(axis=1)

    def probe_outside(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return variants of the full `points` to which the rule gives no mass, as (point, variant, coordinate), and
        the log density at each."""
        return points[:, None][:, :0], np.empty((len(points), 0))

    def _draw_nodes(
        self, probabilities: Array, draw_count: int, rng: np.random.Generator
    ) -> tuple[Array, Array | None]:
        """Return node indices as (outer point, draw, group), and the draws' importance weights if they differ."""
        if self.group_count > MAX_DEFENDED_GROUPS:
            return _resample(probabilities, draw_count, rng), None
        is_possible, fraction = probabilities > 0, DEFENSIVE_FRACTION / self.group_count
        uniform = is_possible / np.maximum(is_possible.sum(axis=1, keepdims=True), 1)
        proposal = (1 - fraction) * probabilities + fraction * uniform
        node_indices = _resample(proposal, draw_count, rng)
        ratios = np.nan_to_num(np.take_along_axis(probabilities / proposal, node_indices, axis=1))
        return node_indices, ratios.prod(axis=2)

    def _select_nodes(self, outer: Array, nodes: Array, node_indices: Array) -> Array:
        inner = np.take_along_axis(nodes, node_indices[..., self.grouping.group_of_coordinate], axis=1)
        return self.assemble_points(outer[:, None], inner)

    def _verify(
        self,
        outer: Array,
        nodes: Array,
        group_terms: Array,
        shared_terms: Array,
        draw: Array,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        """Compare the full density with the product over groups, at new combinations of the groups' nodes.

        The first combination is a draw. In the others, about 1, 2 and all of its groups move to uniformly random nodes,
        which reaches the combinations that are rare under the product.
        """
        shape = (len(outer), CHECK_COUNT, self.group_count)
        move_probabilities = np.array([0, 1 / self.group_count, 2 / self.group_count, 1])[:, None]
        is_moved = rng.random(shape) < move_probabilities
        node_indices = np.where(is_moved, rng.integers(nodes.shape[1], size=shape), draw)
        combinations = self._select_nodes(outer, nodes, node_indices)
        outside_points, outside_log_densities = self.probe_outside(combinations[:, 0], rng)
        points = np.hstack([combinations, outside_points])
        expected = np.full(points.shape[:2], -np.inf)
        expected[:, :CHECK_COUNT] = shared_terms[:, None] + np.take_along_axis(group_terms, node_indices, 1).sum(axis=2)
        actual = np.hstack([self.density.evaluate(combinations), outside_log_densities])
        actual = np.nan_to_num(actual, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        is_different = np.abs(actual - expected) > RELATIVE_ROUNDING * np.abs(np.maximum(actual, expected))
        # Relative to the draw's density, which gives the effect of the difference on the weights.
        differences = np.abs(np.exp(actual - expected[:, :1]) - np.exp(expected - expected[:, :1]))
        differences = np.where(is_different, np.nan_to_num(differences, nan=1.0), 0)
        worst = np.arange(len(outer)), differences.argmax(axis=1)
        # Either that point or one of the rows of nodes that it was predicted from shows the missed dependence.
        row_indices = node_indices[worst[0], worst[1] % CHECK_COUNT, rng.integers(self.group_count, size=len(outer))]
        counterexamples = np.stack([points[worst], self.assemble_points(outer, nodes[worst[0], row_indices])], axis=1)
        return differences[worst], counterexamples


def _resample(probabilities: Array, draw_count: int, rng: np.random.Generator) -> Array:
    """Resample nodes systematically within each group of (outer point, node, group), and pair groups at random."""
    outer_count, node_count, group_count = probabilities.shape
    cumulative = np.cumsum(probabilities, axis=1)
    strata = rng.permuted(np.tile(np.arange(draw_count)[:, None], (outer_count, 1, group_count)), axis=1)
    uniforms = (strata + rng.random((outer_count, 1, group_count))) / draw_count
    node_indices = np.zeros(uniforms.shape, dtype=np.intp)
    for power in reversed(range((node_count - 1).bit_length())):  # a binary search in every group at once
        trial = np.minimum(node_indices + 2**power, node_count - 1)
        node_indices = np.where(np.take_along_axis(cumulative, trial - 1, axis=1) < uniforms, trial, node_indices)
    return node_indices
