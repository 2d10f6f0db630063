"""Independent groups of one to three continuous coordinates.

Each group takes a randomly shifted lattice rule around its conditional mode. The rule is unbiased, so the weights stay
exact, as in importance sampling squared (Tran, Scharth, Pitt and Kohn 2013).
"""

from functools import cache
from math import log, pi

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.integration.laplace import Laplace, assemble_curvature
from ...analytic.log_density import LogDensity
from ..errors import format_count
from .conditional import StructureMismatch
from .groups import Grouping, Groups

# The numbers of nodes that a rule may have, by the size of a group. The first integrates a normal density to 1%.
NODE_COUNTS = {1: (12, 48, 192), 2: (89, 377), 3: (701,)}
# More nodes are used if this many replicates of a rule give the log weight a larger variance than this.
TRIAL_REPLICATES, MAX_LOG_WEIGHT_VARIANCE = 16, 0.25
# Groups are irregular if the log of any one's integral is this far from Laplace's approximation, as at a kink.
MAX_LAPLACE_ERROR = 0.5
# Their rule is placed by matching moments, in this many iterations at most. Each shrinks an sd by at most this factor.
MAX_MATCHING_ITERATIONS, MAX_SHRINKAGE = 10, 8.0
# The nodes follow a t with 2 degrees of freedom and this many sds for its scale.
NODE_SCALE = 2.2
# Differences step this many sds.
DIFFERENCE_STEP = 0.05
MAX_ITERATIONS = 40
# Newton's method stops at a step of this many sds: the first to position nodes, the second for a smooth density.
RULE_TOLERANCE, DENSITY_TOLERANCE = 0.5, 1e-4
# No step is longer than this many sds, and no sd changes by more than this factor at once.
MAX_STEP = 3.0
# Each group's mode is sought from this many draws of its prior, and as many jittered points.
START_COUNT = 64
# Beyond this many sds the nodes are sparse, so the log density must have dropped by this much from the peak. That of a
# Cauchy has dropped by 5.3 there.
MAX_COVERED_DISTANCE, MIN_DISTANT_DROP = 20.0, 5.0


class ContinuousGroups(Groups):
    """Groups of equal size, whose coordinates are sorted by group. The density is finite at the whole `point`."""

    # Each effect's marginal is known only from draws, which costs ten times as much for a third of the error.
    target_error = 0.01
    is_stochastic = is_iterative = True

    def __init__(self, density: LogDensity, grouping: Grouping, point: Array, rng: np.random.Generator) -> None:
        super().__init__(density, grouping)
        self.group_size = len(self.inner) // self.group_count
        self._node_count = NODE_COUNTS[self.group_size][0]
        self._is_irregular = False
        self._modes = density.initial_point[self.inner].reshape(-1, self.group_size)
        self._scales = np.tile(np.eye(self.group_size), (self.group_count, 1, 1))
        # A search for peaks of a kinked group's Laplace approximation would never converge.
        self._choose_rule(point[self.outer], rng)

    @property
    def method(self) -> str:
        return f"integrating {format_count(self.group_count, 'group')} one by one, at {self._node_count} nodes each"

    @property
    def evaluation_count(self) -> int:
        return 16 * len(_create_stencil(self.group_size)) + self._node_count

    @property
    def extra_point_count(self) -> int:
        return self._node_count

    def evaluate_marginal(self, outer: Array) -> Array:
        """Return Laplace's approximation or, for irregular groups, the rule with no random shift."""
        values = []
        for batch in self.split_batches(outer):
            if self._is_irregular:
                log_integrals, shared_terms = self._match_moments(batch)[2:]
            else:
                log_integrals, shared_terms = self._approximate_integrals(batch)
            values.append(shared_terms + log_integrals.sum(axis=1))
        return np.concatenate(values)

    def _approximate_integrals(self, outer: Array) -> tuple[Array, Array]:
        """Return Laplace's approximation to the log of each group's integral, and the terms of no group."""
        modes, scales = self._find_modes(outer, DENSITY_TOLERANCE)
        group_terms, shared_terms = self._evaluate_nodes(outer, modes[:, None])
        return group_terms[:, 0] + np.linalg.slogdet(scales)[1] + self.group_size * log(2 * pi) / 2, shared_terms

    def set_centre(self, peak: Laplace, known_points: Array, rng: np.random.Generator) -> None:
        """Find each group's mode from many starts. Raise `StructureMismatch` if there is a second, distant one."""
        jitter = rng.standard_normal((START_COUNT, len(self.inner))) * np.geomspace(0.1, 100, START_COUNT)[:, None]
        prior_starts = self.density.prior_points[:START_COUNT, self.inner]
        starts = np.vstack([self.density.initial_point[self.inner] + jitter, prior_starts, known_points[:, self.inner]])
        repeated_outer = np.tile(peak.mode, (len(starts), 1))
        starts = starts.reshape(-1, self.group_count, self.group_size)
        modes, scales = self._find_modes(repeated_outer, DENSITY_TOLERANCE, starts)
        log_densities = self._evaluate_nodes(repeated_outer, modes[:, None])[0][:, 0]
        best = log_densities.argmax(axis=0), np.arange(self.group_count)
        self._modes, self._scales = modes[best], scales[best]
        self._choose_rule(peak.mode, rng)
        is_distant = _is_distant(modes - self._modes, self._scales)
        if (is_distant & (log_densities > log_densities[best] - MIN_DISTANT_DROP)).any():
            raise StructureMismatch
        super().set_centre(peak, known_points, rng)

    def _choose_rule(self, outer: Array, rng: np.random.Generator) -> None:
        """Decide, at one outer point, whether the groups are irregular and how many nodes they need."""
        node_counts = NODE_COUNTS[self.group_size]
        self._is_irregular, self._node_count = False, node_counts[0]
        log_integrals = self._replicate_integrals(outer, rng)
        log_means = special.logsumexp(log_integrals, axis=0) - log(TRIAL_REPLICATES)
        if (np.abs(log_means - self._approximate_integrals(outer[None])[0]) > MAX_LAPLACE_ERROR).any():
            self._is_irregular, node_counts = True, node_counts[1:] or node_counts
            self._node_count = node_counts[0]
            (self._modes,), (self._scales,), _, _ = self._match_moments(outer[None])
        for node_count in node_counts:
            self._node_count = node_count
            if self._replicate_integrals(outer, rng).var(axis=0).sum() <= MAX_LOG_WEIGHT_VARIANCE:
                break

    def _replicate_integrals(self, outer: Array, rng: np.random.Generator) -> Array:
        """Return the log of each group's integral at one outer point, as (replicate of the rule, group)."""
        replicates = np.tile(outer, (TRIAL_REPLICATES, 1))
        nodes, log_weights = self.create_rule(replicates, rng)
        return special.logsumexp(self.evaluate_groups(replicates, nodes)[0] + log_weights, axis=1)

    def _evaluate_nodes(self, outer: Array, nodes: Array) -> tuple[Array, Array]:
        """Call `evaluate_groups` with `nodes` given as (outer point, node, group, member)."""
        return self.evaluate_groups(outer, nodes.reshape(*nodes.shape[:2], -1))

    def is_uncovered(self, points: Array) -> Array:
        outer, inner = points[:, self.outer], points[:, self.inner].reshape(-1, self.group_count, self.group_size)
        modes, scales = self._locate_groups(outer)
        at_point, at_mode = self._evaluate_nodes(outer, np.stack([inner, modes], axis=1))[0].swapaxes(0, 1)
        return (_is_distant(inner - modes, scales) & (at_point > at_mode - MIN_DISTANT_DROP)).any(axis=1)

    def create_rule(self, outer: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        shifts = rng.random((len(outer), 1, self.group_count, self.group_size))
        nodes, log_weights = self._create_nodes(*self._locate_groups(outer), shifts)
        return nodes.reshape(*nodes.shape[:2], -1), log_weights

    def _locate_groups(self, outer: Array) -> tuple[Array, Array]:
        """Return the centre of each group's rule, and the root of its covariance."""
        return self._match_moments(outer)[:2] if self._is_irregular else self._find_modes(outer, RULE_TOLERANCE)

    def _create_nodes(self, centres: Array, scales: Array, shifts: Array) -> tuple[Array, Array]:
        """Return the lattice with these `shifts`, as (outer point, node, group, member), and its log weights."""
        uniforms = (_create_lattice(self.group_size, self._node_count)[:, None] + shifts) % 1
        spread = np.maximum(2 * uniforms * (1 - uniforms), np.finfo(float).eps)
        standard = NODE_SCALE * (2 * uniforms - 1) / np.sqrt(spread)  # the t's quantile, whose slope is spread^-1.5
        log_weights = np.linalg.slogdet(NODE_SCALE * scales)[1][:, None] - 1.5 * np.log(spread.prod(axis=-1))
        return centres[:, None] + np.einsum("pgij,pngj->pngi", scales, standard), log_weights - log(self._node_count)

    def _match_moments(self, outer: Array) -> tuple[Array, Array, Array, Array]:
        """Return each group's conditional mean and the root of its covariance, by moving the rule to its own estimates
        until they converge; the log of each group's integral; and the terms of no group."""
        centres, scales = np.tile(self._modes, (len(outer), 1, 1)), np.tile(self._scales, (len(outer), 1, 1, 1))
        log_integrals, shared_terms = np.empty(centres.shape[:2]), np.empty(len(outer))
        active = np.arange(len(outer))
        for _ in range(MAX_MATCHING_ITERATIONS):
            shifts = np.full((len(active), 1, self.group_count, self.group_size), 0.5 / self._node_count)
            nodes, log_weights = self._create_nodes(centres[active], scales[active], shifts)
            group_terms, shared_terms[active] = self._evaluate_nodes(outer[active], nodes)
            log_integrals[active] = special.logsumexp(group_terms + log_weights, axis=1)
            probabilities = np.nan_to_num(np.exp(group_terms + log_weights - log_integrals[active, None]))
            whitened = np.einsum("pgij,pngj->pngi", np.linalg.inv(scales[active]), nodes - centres[active, None])
            means = np.einsum("png,pngi->pgi", probabilities, whitened)
            deviations = whitened - means[:, None]
            covariances = np.einsum("png,pngi,pngj->pgij", probabilities, deviations, deviations)
            roots = np.linalg.cholesky(covariances + np.eye(self.group_size) / MAX_SHRINKAGE**2)
            centres[active] += np.einsum("pgij,pgj->pgi", scales[active], means)
            scales[active] = scales[active] @ roots
            changes = np.maximum(np.abs(means).max(axis=-1), np.abs(np.linalg.slogdet(roots)[1]))
            if not len(active := active[(changes > RULE_TOLERANCE).any(axis=1)]):
                break
        return centres, scales, log_integrals, shared_terms

    def _find_modes(self, outer: Array, tolerance: float, starts: Array | None = None) -> tuple[Array, Array]:
        """Return each group's conditional mode, and a square root of its covariance there, by damped Newton steps."""
        modes = np.tile(self._modes, (len(outer), 1, 1)) if starts is None else starts
        scales = np.tile(self._scales, (len(outer), 1, 1, 1))
        steps, log_densities = np.zeros_like(modes), np.full(modes.shape[:2], -np.inf)
        active = np.arange(len(outer))
        for _ in range(MAX_ITERATIONS):
            trial = modes[active] + steps[active]
            offsets = np.einsum("pgij,nj->pngi", scales[active], _create_stencil(self.group_size))
            nodes = trial[:, None] + DIFFERENCE_STEP * offsets
            values = self._evaluate_nodes(outer[active], nodes)[0]
            step, rescaling = _compute_newton_step(values, self.group_size)
            accepted = np.isfinite(values).all(axis=1) & (values[:, 0] >= log_densities[active] - DIFFERENCE_STEP**2)
            scales[active] = np.where(accepted[..., None, None], scales[active] @ rescaling, scales[active])
            proposed = np.einsum("pgij,pgj->pgi", scales[active], step)
            modes[active] = np.where(accepted[..., None], trial, modes[active])
            steps[active] = np.where(accepted[..., None], proposed, steps[active] / 4)
            log_densities[active] = np.where(accepted, values[:, 0], log_densities[active])
            change = np.maximum(np.abs(step).max(axis=-1), np.abs(np.linalg.slogdet(rescaling)[1]))
            is_unconverged = np.where(accepted, change > tolerance, np.isfinite(log_densities[active]))
            active = active[is_unconverged.any(axis=1)]
            if not len(active):
                break
        return modes + steps, scales


def _is_distant(offsets: Array, scales: Array) -> Array:
    return np.linalg.norm(np.linalg.solve(scales, offsets[..., None]), axis=(-2, -1)) > MAX_COVERED_DISTANCE


def _compute_newton_step(values: Array, size: int) -> tuple[Array, Array]:
    """From log densities on the stencil, return Newton's step in the new scale, and the change to that scale."""
    centre, (forward, backward) = values[:, :1], np.split(values[:, 1:], 2, axis=1)
    first_differences = np.moveaxis(forward - backward, 1, -1)[..., :size] / (2 * DIFFERENCE_STEP)
    second_differences = np.moveaxis(2 * centre - forward - backward, 1, -1) / DIFFERENCE_STEP**2
    slope, second_differences = (np.nan_to_num(x, posinf=0, neginf=0) for x in (first_differences, second_differences))
    if size == 1:
        eigenvalues, directions = second_differences, np.ones((*second_differences.shape, 1))
    else:
        eigenvalues, directions = np.linalg.eigh(assemble_curvature(second_differences, size))
    rescaling = directions / np.sqrt(np.maximum(np.abs(eigenvalues), MAX_STEP**-2))[..., None, :]
    step = np.einsum("pgij,pgi->pgj", rescaling, slope)
    length = np.linalg.norm(step, axis=-1, keepdims=True)
    # Where the density is convex or flat, the step length is unreliable and is capped. Elsewhere it is tried in full.
    is_capped = (eigenvalues < MAX_STEP**-2).any(axis=-1, keepdims=True) & (length > MAX_STEP)
    return np.where(is_capped, step * MAX_STEP / np.maximum(length, MAX_STEP), step), rescaling


@cache
def _create_stencil(size: int) -> Array:
    """Return the offsets at which central differences give a gradient and a Hessian in `size` dimensions."""
    axes, (rows, columns) = np.eye(size), np.triu_indices(size, 1)
    steps = np.vstack([axes, axes[rows] + axes[columns]])
    return np.vstack([np.zeros(size), steps, -steps])


@cache
def _create_lattice(size: int, count: int) -> Array:
    """Return the Korobov lattice of `count` points in the unit cube whose points are furthest apart."""
    lattices = [np.outer(range(count), base ** np.arange(size)) % count / count for base in range(1, count // 2 + 1)]
    return max(lattices, key=lambda points: np.linalg.norm(np.minimum(points, 1 - points)[1:], axis=1).min())
