"""Coordinates in which the log density is quadratic. Given the others they are normal, and are integrated exactly.

With gradient g at 0 and precision Q, the conditional mean is m = Q^-1 g, and

    log p(outer) = log p(outer, m) + (size / 2) log(2 pi) - (1 / 2) log det Q.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, pi

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...analytic.distributions.scores import Array
from ...analytic.log_density import LogDensity
from ...analytic.variables import FreeVariable, concatenate_coordinates
from ..errors import format_count
from .arrow import ArrowFactor, compute_log_determinants, find_arrow_structure
from .conditional import Completion, Conditional, StructureMismatch, Verification

# The gradient is affine, so a difference over any step is exact, and a long one loses fewer digits.
LONG_STEP = 2.0**20
# A correlation, or a relative misfit, below this is rounding error.
RELATIVE_ROUNDING = 1e-11
# Above this many probes, it is cheaper to find a few matrices of which every precision is a linear combination.
MAX_DIRECT_PROBES = 12
# Six variance parameters give at most 29 such matrices.
SNAPSHOT_COUNT = 40
# The number of directions from which the variances of the band's coordinates are summed, if they are independent and if
# they are coupled.
INDEPENDENT_DIRECTION_COUNT, COUPLED_DIRECTION_COUNT = 8, 96


@dataclass(frozen=True, eq=False)
class GaussianCompletion(Completion):
    """A completion with the conditional moments.

    Attributes
    ----------
    means
        The conditional mean of each outer point, as a full point.
    probe_points
        The mean plus each of some vectors, as (outer point, vector, coordinate). The squares of a linear function's
        changes add up to its conditional variance: exactly, or on average over the vectors' random signs.
    """

    means: Array
    probe_points: Array


class GaussianBlock(Conditional):
    """`variable_degrees` bounds the polynomial degree of each named variable in the block."""

    def __init__(
        self,
        density: LogDensity,
        variables: Sequence[FreeVariable],
        rng: np.random.Generator,
        min_efficiency: float = 0.0,
    ) -> None:
        super().__init__(density, concatenate_coordinates(variables), min_efficiency)
        self.noise_size, self._variables, self._order = len(self.inner), variables, np.arange(len(self.inner))
        snapshots = density.initial_point[self.outer] + rng.uniform(-1, 1, (SNAPSHOT_COUNT, len(self.outer)))
        rows = np.split(np.arange(len(self.inner)), np.cumsum([variable.size for variable in variables])[:-1])
        pattern = self._find_pattern(snapshots[:2])
        self.arrow, order = find_arrow_structure(pattern, rows)
        band = order[: self.arrow.band_size]
        self._component_count = connected_components(pattern[band][:, band], directed=False)[0]
        self.inner, self._order = self.inner[order], order
        self.variable_degrees = density.compute_variable_degrees(variables)
        self._test_vectors = rng.standard_normal((2, len(self.inner)))
        self._basis: tuple[Array, Array, Array] | None = None
        if len(self.arrow.probes) > MAX_DIRECT_PROBES and len(self.outer):
            self._find_basis(snapshots)

    @property
    def method(self) -> str:
        return f"integrating {format_count(len(self.inner), 'normal parameter')} exactly"

    @property
    def evaluation_count(self) -> int:
        probes = len(self.arrow.probes if self._basis is None else self._test_vectors)
        return 2 * probes + 3 + int(self.arrow.cost / 10 + 10**5) // self.density.evaluation_cost

    @property
    def extra_point_count(self) -> int:
        return len(self.arrow.probes) + self._create_directions().shape[1]

    def evaluate_marginal(self, outer: Array) -> Array:
        batches = self.split_batches(outer, self.arrow.probes.size)
        return np.concatenate([self._solve_conditional(batch)[0] for batch in batches])

    def complete_points(self, outer: Array, normals: Array, rng: np.random.Generator) -> GaussianCompletion:
        log_marginal, means, factors = self._solve_conditional(outer)
        draw_count, directions = normals.shape[1], self._create_directions()
        steps = np.zeros((len(outer), draw_count + directions.shape[1], len(self.inner)))
        for index, factor in enumerate(factors):
            if factor:
                signs = rng.choice([-1.0, 1.0], (len(self.inner), 1))
                steps[index] = factor.correlate(np.hstack([normals[index].T, signs * directions])).T
        points = self.assemble_points(outer[:, None], means[:, None, self.inner] + steps)
        expected = self.density.evaluate(means)[:, None] - (normals**2).sum(axis=2) / 2
        misfit = np.fmin(np.abs(self.density.evaluate(points[:, :draw_count]) - expected), 1).mean(axis=1)
        verification = Verification(np.arange(len(outer)), misfit)
        draws, probe_points = points[:, :draw_count], points[:, draw_count:]
        return GaussianCompletion(log_marginal, draws, None, verification, means, probe_points)

    def _create_directions(self) -> Array:
        """Return a column for each coordinate of the border, and a few that are common to those of the band."""
        band_size, border_size = self.arrow.band_size, self.arrow.border_size
        has_small_components = band_size <= INDEPENDENT_DIRECTION_COUNT * self._component_count
        count = min(band_size, INDEPENDENT_DIRECTION_COUNT if has_small_components else COUPLED_DIRECTION_COUNT)
        direction_indices = np.r_[np.arange(band_size) % max(count, 1), count + np.arange(border_size)]
        return (direction_indices[:, None] == np.arange(count + border_size)).astype(float)

    def _solve_conditional(self, outer: Array) -> tuple[Array, Array, list[ArrowFactor | None]]:
        """Return the log marginal density, the conditional mean as a full point, and the precision's factor."""
        gradients, entries = self._compute_gradient_and_precision(outer)
        factors = [self.arrow.factorize(matrix) if np.isfinite(matrix).all() else None for matrix in entries]
        means = np.zeros_like(gradients)
        for index, factor in enumerate(factors):
            if factor:
                means[index] = factor.solve(gradients[index, :, None])[:, 0]
        log_volumes = len(self.inner) * log(2 * pi) / 2 - compute_log_determinants(factors)
        points = self.assemble_points(outer, means)
        at_mean = self.density.evaluate(points)
        return np.where(at_mean == -np.inf, at_mean, at_mean + log_volumes), points, factors

    def _compute_gradient_and_precision(self, outer: Array) -> tuple[Array, Array]:
        if self._basis is None:
            gradients, products = self._multiply_precision(outer, self.arrow.probes)
            return gradients, self.arrow.extract_entries(products)
        scales, basis_products, basis_entries = self._basis
        gradients, products = self._multiply_precision(outer, self._test_vectors)
        products = products.reshape(len(outer), -1) / scales
        coefficients = products @ basis_products.T
        entries = coefficients @ basis_entries
        misfit = np.abs(products - coefficients @ basis_products).max(axis=1)
        if (is_outside_span := misfit > RELATIVE_ROUNDING * np.abs(products).max(axis=1)).any():
            entries[is_outside_span] = self._probe_precision(outer[is_outside_span])
        return gradients, entries

    def _find_basis(self, snapshots: Array) -> None:
        """Find a few matrices of which the precision at each of `snapshots` is a linear combination, if there are any.

        Its products with two vectors then give the coefficients, where its entries would take one for each probe.
        """
        products = self._multiply_precision(snapshots, self._test_vectors)[1].reshape(len(snapshots), -1)
        if not np.isfinite(products).all() or not products.any(axis=0).all():
            return
        scales = np.sqrt(np.mean(products**2, axis=0))
        left, singular_values, right = np.linalg.svd(products / scales, full_matrices=False)
        rank = int(np.sum(singular_values > RELATIVE_ROUNDING * singular_values[0]))
        # The singular values must have a clear gap, not a slow decay.
        if rank < len(singular_values) - 4 and singular_values[rank] < 1e-6 * singular_values[rank - 1]:
            basis_entries = (left[:, :rank] / singular_values[:rank]).T @ self._probe_precision(snapshots)
            self._basis = scales, right[:rank], basis_entries

    def _probe_precision(self, outer: Array) -> Array:
        """Return the entries of the precision at each `outer` point, without using the basis."""
        batches = self.split_batches(outer, self.arrow.probes.size)
        products = (self._multiply_precision(batch, self.arrow.probes)[1] for batch in batches)
        return np.vstack([self.arrow.extract_entries(batch) for batch in products])

    def _multiply_precision(self, outer: Array, vectors: Array) -> tuple[Array, Array]:
        """Return the gradient at 0, and the precision times each vector, as (outer point, vector, coordinate)."""
        steps = np.vstack([np.zeros(len(self.inner)), LONG_STEP * vectors])
        points = self.assemble_points(outer[:, None], steps)
        gradients = self.density.compute_gradient(points, self._variables)[..., self._order]
        return gradients[:, 0], (gradients[:, :1] - gradients[:, 1:]) / LONG_STEP

    def _find_pattern(self, snapshots: Array) -> Array:
        """Return a mask of the entries of the precision that are nonzero at any of `snapshots`."""
        pattern = np.eye(len(self.inner), dtype=bool)
        for outer in snapshots:
            precision = self._multiply_precision(outer[None], np.eye(len(self.inner)))[1][0]
            if not np.isfinite(precision).all():
                raise StructureMismatch
            roots = np.sqrt(np.abs(precision.diagonal()))
            pattern |= np.abs(precision) > RELATIVE_ROUNDING * np.outer(roots, roots)
        return pattern | pattern.T
