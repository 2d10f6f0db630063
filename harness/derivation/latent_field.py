"""The conditional mode and precision of latent coordinates, given the outer ones, by Newton's method.

The precision comes from differences of the gradient, one for each probe of its sparse structure. That is the main cost,
so both the mode and the precision start from an interpolation of earlier results, and are recomputed only if a test
shows that it is too far off.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, pi
from typing import Any

import numpy as np
from scipy import sparse

from ...analytic.distributions.scores import Array
from ...analytic.integration.interpolation import LocalInterpolator
from ...analytic.integration.laplace import evaluate_log_density
from ...analytic.log_density import MAX_BATCH_VALUES, LogDensity
from ...analytic.variables import FreeVariable, concatenate_coordinates
from .arrow import ArrowFactor, compute_log_determinants, find_arrow_structure
from .conditional import Conditional, StructureMismatch

# Finite differences of the gradient step this many sds.
DIFFERENCE_STEP = 1e-4
# An entry of the Hessian below this fraction of its diagonal entries is rounding error.
MIN_CORRELATION = 1e-7
# A solution from a predicted start may compute the precision this many times. Only outer points far in the tails need
# more, and their proposals are still valid.
MAX_ITERATIONS, MAX_PRECISION_COUNT = 40, 10
# Newton's method stops when a step would gain less log density than this: the first for a proposal, the second for a
# density that is smooth enough to be differenced.
PROPOSAL_TOLERANCE, DENSITY_TOLERANCE = 0.03, 1e-10
# A gain below this is lost in the rounding of the log density, so the step is taken without a test.
MIN_TESTED_GAIN = 1e-4
# A precision is kept while each step's gain is below this fraction of the last.
MAX_GAIN_RATIO = 0.15
# The squared Frobenius norm by which a whitened precision may be off. It adds half of itself to the log weights'
# variance.
MAX_PRECISION_MISFIT = 0.25
# A result is stored for interpolation if its start was this far below it in log density.
MIN_STORED_GAIN = 0.1
# The multiples of Newton's step that are tried if the whole step does not gain.
SHORT_STEP_LENGTHS = np.array([1 / 3, 1 / 10, 1 / 100, 1e-4])
# Where the density is not concave, the diagonal is raised by these multiples of itself until the matrix is definite.
DAMPINGS = (0.0, 0.01, 0.1, 1.0, 10.0, 1000.0)
# A gradient costs about this many evaluations of the density.
GRADIENT_COST = 2
# Outer points are solved in batches of at most this many, so that each batch gains from the results of the last.
MAX_BATCH_SIZE = 32


@dataclass(frozen=True, eq=False)
class ConditionalModes:
    """For each outer point, the mode, the log density there, and the precision's factor, or None if it has none."""

    modes: Array
    log_densities: Array
    factors: list[ArrowFactor | None]
    has_converged: Array

    @property
    def log_masses(self) -> Array:
        """Laplace's approximation to the log of each integral."""
        log_volumes = self.modes.shape[1] * log(2 * pi) / 2 - compute_log_determinants(self.factors)
        return np.where(self.log_densities == -np.inf, -np.inf, self.log_densities + log_volumes)


class LatentField(Conditional):
    """`variables` are the latent ones. `point` is a full point at which the density is finite."""

    is_iterative = True

    def __init__(
        self, density: LogDensity, variables: Sequence[FreeVariable], point: Array, rng: np.random.Generator
    ) -> None:
        super().__init__(density, concatenate_coordinates(variables))
        size = len(self.inner)
        self._variables, self._order, self._step_scales = variables, np.arange(size), np.ones(size)
        rows = np.split(np.arange(size), np.cumsum([variable.size for variable in variables])[:-1])
        self.arrow, self._order = find_arrow_structure(self._find_pattern(point), rows)
        self.inner = self.inner[self._order]
        self._test_normals = rng.choice([-1.0, 1.0], (size, 1))
        self._mode, self._outer_scales = point[self.inner], np.ones(len(self.outer))
        self.discard_caches()

    @property
    def evaluation_count(self) -> int:
        factorization_count = int(self.arrow.cost / 10 + 2 * 10**5) // self.density.evaluation_cost
        return GRADIENT_COST * (len(self.arrow.probes) + 4) + factorization_count

    @property
    def extra_point_count(self) -> int:
        return len(self.arrow.probes) + 1

    def __getstate__(self) -> dict[str, Any]:
        """Omit the interpolators, which are too large to send with each task of a cluster."""
        return vars(self) | {"_interpolators": None}

    def discard_caches(self) -> None:
        self._interpolators: tuple[LocalInterpolator, LocalInterpolator] | None = None

    def evaluate_marginal(self, outer: Array) -> Array:
        """Return Laplace's approximation, or NaN where the mode was not found."""
        return self._compute_log_masses(outer, DENSITY_TOLERANCE)

    def approximate_marginal(self, outer: Array) -> Array:
        return self._compute_log_masses(outer, PROPOSAL_TOLERANCE)

    def _compute_log_masses(self, outer: Array, tolerance: float) -> Array:
        def solve_batch(batch: Array) -> Array:
            solutions = self.find_modes(batch, tolerance)
            return np.where(solutions.has_converged | (tolerance > MIN_TESTED_GAIN), solutions.log_masses, np.nan)

        batches = self.split_batches(outer, MAX_BATCH_VALUES // self.max_batch_size)
        return np.concatenate([np.empty(0), *self.density.map_concurrently(solve_batch, batches)])

    @property
    def max_batch_size(self) -> int:
        return int(np.clip(MAX_BATCH_VALUES // self.arrow.probes.size, 1, MAX_BATCH_SIZE))

    def move_centre(self, outer: Array, outer_scales: Array) -> ConditionalModes:
        """Return the conditional mode at `outer`, and start later searches from it."""
        centre = self.find_modes(outer[None], DENSITY_TOLERANCE, self._predict_solutions(outer[None])[0])
        if (factor := centre.factors[0]) is None:
            raise StructureMismatch
        # Between the conditional sd, below which rounding dominates, and the marginal one, above which truncation does.
        normals = np.random.default_rng(0).standard_normal((len(self.inner), 8))
        self._step_scales = np.sqrt(factor.correlate(normals).std(axis=1) / factor.pivots)
        self._mode, self._outer_scales = centre.modes[0], outer_scales
        self.discard_caches()
        return centre

    def find_modes(self, outer: Array, tolerance: float, starts: Array | None = None) -> ConditionalModes:
        """Solve for each `outer` point. With `starts`, earlier results are neither used nor added to."""
        is_precise, point_count = tolerance < MIN_TESTED_GAIN, len(outer)
        if starts is None:
            modes, log_densities, factors = self._predict_solutions(outer)
        else:
            modes, factors = starts.copy(), [None] * point_count
            log_densities = self.evaluate_points(outer, modes[:, None])[:, 0]
        start_densities, entries = log_densities.copy(), {}
        is_stale, last_gains = np.array([factor is None for factor in factors]), np.full(point_count, np.inf)
        active = np.flatnonzero(np.isfinite(log_densities))
        precision_budgets = np.full(point_count, MAX_PRECISION_COUNT if starts is None else MAX_ITERATIONS)
        has_converged = np.zeros(point_count, dtype=bool)
        for _ in range(MAX_ITERATIONS):
            if not len(active):
                break
            is_exact, gradients = is_stale[active], np.empty((len(active), len(self.inner)))
            if len(stale := active[is_exact]):
                gradients[is_exact], products = self.multiply_precision(outer[stale], modes[stale], self.arrow.probes)
                for index, matrix in zip(stale.tolist(), self.arrow.extract_entries(products)):
                    entries[index], factors[index] = matrix, self._factor_with_damping(matrix)
            if len(kept := active[~is_exact]):
                gradients[~is_exact] = self.evaluate_gradient(outer[kept], modes[kept, None])[:, 0]
            steps = np.zeros_like(gradients)
            for row, index in enumerate(active.tolist()):
                if factor := factors[index]:
                    steps[row] = factor.solve(gradients[row, :, None])[:, 0]
            gains = np.nan_to_num((steps * gradients).sum(axis=1) / 2)
            lengths = self._take_steps(outer, modes, log_densities, active, steps, gains)
            is_slow = (lengths < 1) | (gains > MAX_GAIN_RATIO * last_gains[active])
            # A gain that no longer falls, although it is small, is rounding error.
            is_converged = (gains < tolerance) | (is_slow & (gains < MIN_TESTED_GAIN))
            is_stale[active], last_gains[active] = is_slow | is_converged, gains
            is_finished = is_exact & (is_converged | (lengths == 0))
            if not is_precise and (is_tested := is_converged & ~is_exact).any():
                tested = active[is_tested]
                positions = modes[tested] - lengths[is_tested, None] * steps[is_tested]
                misfits = self._measure_misfit(outer[tested], positions, gradients[is_tested], factors, tested)
                is_finished[is_tested] = misfits < MAX_PRECISION_MISFIT
            has_converged[active] = is_finished & is_converged
            precision_budgets[stale] -= 1
            active = active[~is_finished & ((precision_budgets[active] > 0) | ~is_stale[active])]
        if starts is None:
            self._store_solutions(outer, modes, entries, log_densities > start_densities + MIN_STORED_GAIN, is_precise)
        return ConditionalModes(modes, log_densities, factors, has_converged)

    def _take_steps(
        self, outer: Array, modes: Array, log_densities: Array, active: Array, steps: Array, gains: Array
    ) -> Array:
        """Move the `active` rows of `modes` uphill along `steps`, in place. Return the multiple of each step taken."""
        lengths = np.ones(len(active))
        trial_densities = log_densities[active] + gains
        if (is_tested := gains > MIN_TESTED_GAIN).any():
            trials = modes[active[is_tested]] + steps[is_tested]
            trial_densities[is_tested] = self.evaluate_points(outer[active[is_tested]], trials[:, None])[:, 0]
        if (is_worse := trial_densities < log_densities[active]).any():
            worse = active[is_worse]
            trials = modes[worse, None] + SHORT_STEP_LENGTHS[:, None] * steps[is_worse, None]
            candidates = np.c_[log_densities[worse], self.evaluate_points(outer[worse], trials)]
            lengths[is_worse] = np.r_[0, SHORT_STEP_LENGTHS][candidates.argmax(axis=1)]
            trial_densities[is_worse] = candidates.max(axis=1)
        modes[active] += np.nan_to_num(lengths[:, None] * steps)
        log_densities[active] = trial_densities
        return lengths

    def _measure_misfit(
        self, outer: Array, inner: Array, gradients: Array, factors: Sequence[ArrowFactor | None], indices: Array
    ) -> Array:
        """Estimate the squared Frobenius distance from the identity of the precision at `inner`, whitened by each of
        the `factors` at `indices`, from its product with one random vector (Hutchinson 1989)."""
        selected = [factor for index in indices if (factor := factors[index])]
        vectors = np.array([factor.correlate(self._test_normals)[:, 0] for factor in selected])
        moved_gradients = self.evaluate_gradient(outer, (inner + DIFFERENCE_STEP * vectors)[:, None])[:, 0]
        products = (gradients - moved_gradients) / DIFFERENCE_STEP
        whitened = np.array([factor.whiten(product[:, None]) for factor, product in zip(selected, products)])
        return np.square(whitened - self._test_normals).sum(axis=(1, 2))

    def _predict_solutions(self, outer: Array) -> tuple[Array, Array, list[ArrowFactor | None]]:
        """Return the best of some predictions of each mode, its log density, and a predicted factor if there is one."""
        candidates, factors = [np.tile(self._mode, (len(outer), 1))], [None] * len(outer)
        mode_interpolator, entry_interpolator = self._get_interpolators()
        if len(mode_interpolator):
            candidates = [mode_interpolator.get_nearest(outer), mode_interpolator.interpolate(outer)]
        starts = np.stack(candidates, axis=1)
        log_densities = self.evaluate_points(outer, starts)
        best = np.arange(len(outer)), log_densities.argmax(axis=1)
        if not len(entry_interpolator):
            return starts[best], log_densities[best], list(factors)
        predicted = [
            self.arrow.factorize(x) if np.isfinite(x).all() else None for x in entry_interpolator.interpolate(outer)
        ]
        return starts[best], log_densities[best], predicted

    def _store_solutions(
        self, outer: Array, modes: Array, entries: dict[int, Array], is_new: Array, is_precise: bool
    ) -> None:
        """Store the modes that were not predicted well, and the precisions that had to be computed."""
        mode_interpolator, entry_interpolator = self._get_interpolators()
        interpolation_cost = entry_interpolator.neighbour_count * self.arrow.entry_count + self.arrow.cost / 10
        is_worthwhile = (
            3 * interpolation_cost < (len(self.arrow.probes) - 3) * GRADIENT_COST * self.density.evaluation_cost
        )
        for index, matrix in entries.items():
            if is_worthwhile and (is_new[index] or not is_precise) and np.isfinite(matrix).all():
                entry_interpolator.add_value(outer[index], matrix)
        for index in np.flatnonzero(is_new).tolist():
            mode_interpolator.add_value(outer[index], modes[index])

    def _get_interpolators(self) -> tuple[LocalInterpolator, LocalInterpolator]:
        if self._interpolators is None:
            create = lambda size: LocalInterpolator(self._outer_scales, self.density.is_transformed[self.outer], size)  # noqa: E731
            self._interpolators = create(len(self.inner)), create(self.arrow.entry_count)
        return self._interpolators

    def _factor_with_damping(self, entries: Array) -> ArrowFactor | None:
        if not np.isfinite(entries).all():
            return None
        damped, diagonal = entries.copy(), np.abs(entries[self.arrow.diagonal_indices])
        for damping in DAMPINGS:
            damped[self.arrow.diagonal_indices] = (1 + damping) * diagonal
            if factor := self.arrow.factorize(damped):
                return factor
        return None

    def _find_pattern(self, point: Array) -> sparse.csr_array:
        """Return the entries of the precision that are nonzero at `point`."""
        size, blocks = len(self.inner), []
        for rows in self.split_batches(np.arange(size), 4 * self.density.dimension):
            vectors = (rows[:, None] == np.arange(size)).astype(float)
            products = self.multiply_precision(point[None, self.outer], point[None, self.inner], vectors)[1][0]
            if not np.isfinite(products).all():
                raise StructureMismatch
            blocks.append(sparse.csr_array(np.abs(products)))
        precision = sparse.vstack(blocks)
        inverse_roots = sparse.diags_array(np.maximum(precision.diagonal(), 1e-100) ** -0.5)
        pattern = inverse_roots @ precision @ inverse_roots > MIN_CORRELATION
        return sparse.csr_array(pattern + pattern.T + sparse.eye_array(size, dtype=bool))

    def multiply_precision(self, outer: Array, inner: Array, vectors: Array) -> tuple[Array, Array]:
        """Return the gradient at `inner`, and minus the Hessian times each vector, as (point, vector, coordinate)."""
        lengths = DIFFERENCE_STEP * np.where(vectors != 0, self._step_scales, np.inf).min(axis=1, keepdims=True)
        steps = np.vstack([np.zeros_like(inner[0]), lengths * vectors])
        gradients = self.evaluate_gradient(outer, inner[:, None] + steps)
        return gradients[:, 0], (gradients[:, :1] - gradients[:, 1:]) / lengths

    def evaluate_points(self, outer: Array, inner: Array) -> Array:
        """Return the log density at `inner`, (outer point, draw, coordinate), or -inf where it is undefined."""
        return evaluate_log_density(self.density.evaluate, self.assemble_points(outer[:, None], inner))

    def evaluate_gradient(self, outer: Array, inner: Array) -> Array:
        """Return the gradient with respect to `inner`, which is (outer point, draw, coordinate)."""
        points = self.assemble_points(outer[:, None], inner)
        return self.density.compute_gradient(points, self._variables)[..., self._order]
