"""Latent coordinates that are nearly normal given the outer ones, as in a GLM with a GP or crossed effects.

The mode and curvature at each outer point give a normal proposal: the nested Laplace approximation of Rue, Martino and
Chopin 2009, "Approximate Bayesian inference for latent Gaussian models by using integrated nested Laplace
approximations". Each draw from it is weighted by the full joint density, so the approximation affects only the
efficiency.

The variance of the log weights grows with the number of coordinates. Where it is large, each draw is first moved by a
Hamiltonian flow that removes most of the skewness. The flow preserves volume, so the weights stay exact (Neal 2005,
"Hamiltonian importance sampling").
"""

from collections.abc import Callable, Sequence
from math import cos, log, pi, sin

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.integration.laplace import Laplace
from ...analytic.log_density import MAX_BATCH_VALUES, LogDensity
from ...analytic.variables import FreeVariable
from ..errors import format_count
from .arrow import ArrowFactor, compute_log_determinants
from .conditional import Completion, StructureMismatch
from .latent_field import DIFFERENCE_STEP, GRADIENT_COST, PROPOSAL_TOLERANCE, ConditionalModes, LatentField

# The proposal is a t with this many degrees of freedom for each coordinate, and at least the second number. That costs
# about a tenth of the efficiency, and bounds the weights where a tail is exponential, as a logistic likelihood's is.
DF_PER_COORDINATE, MIN_DF = 2.0, 8.0
# The shift and scale of each whitened coordinate are fitted to this many draws at the centre, in this many rounds.
FITTING_DRAW_COUNT, FITTING_ROUND_COUNT = 512, 2
# The phase and strength of each kick in one period of the normal's oscillation. Their Fourier coefficients nearly
# cancel a cubic term of the log density. They minimise the weights' variance for Poisson and logistic likelihoods.
KICKS = ((0.5, -0.26), (1.44, -0.19), (2.24, -0.18), (-2.24, 0.18), (-1.44, 0.19), (-0.5, 0.26))
# A larger force on a whitened coordinate is clipped, or a draw in the tail of exp(x) would be thrown far away.
MAX_FORCE = 4.0
# The variance of the log weights, at this many draws: above the first value the flow pays for its gradients, and above
# the second a reference would need more evaluations than MCMC does.
TRIAL_DRAW_COUNT, MIN_FLOW_VARIANCE, MAX_LOG_WEIGHT_VARIANCE = 256, 1.2, 2.5
# The error of Laplace's approximation is taken to be linear in the outer coordinates within this many sds.
MAX_CORRECTED_DISTANCE = 4.0
# The weights are also tried at this many sds along each axis, where their variance may be twice the maximum.
PROBE_DISTANCE = 1.5
# A second conditional mode is sought from this many starts of each kind, and counts above this relative log mass.
START_COUNT, MIN_LOG_MODE_MASS = 8, -10.0
# Along the regression on each of at most this many coordinates, the log density must have fallen by this much at this
# many sds. A normal one has fallen by 18, and a Poisson mean after one count under a flat prior by 5.
MAX_RAY_COUNT, MIN_RAY_DROP, RAY_LENGTH = 256, 7.0, 6.0
# A draw is uncovered if its log density exceeds the normal's by this, beyond the excess that is usual.
MAX_LOG_RATIO = 15.0


class LaplaceBlock(LatentField):
    """Draws of the latent `variables`, weighted by the full density."""

    # Each latent marginal is known only from draws.
    target_error = 0.01
    is_stochastic = True

    def __init__(
        self, density: LogDensity, variables: Sequence[FreeVariable], point: Array, rng: np.random.Generator
    ) -> None:
        super().__init__(density, variables, point, rng)
        self.noise_size = size = len(self.inner)
        self._df = max(MIN_DF, DF_PER_COORDINATE * size)
        self._shifts, self._scales, self._has_flow, self._trial_count = np.zeros(size), np.ones(size), False, 1
        self._peak, self._error_slopes = Laplace(point[self.outer], np.eye(len(self.outer))), np.zeros(len(self.outer))
        self._usual_log_ratio = 0.0
        self.move_centre(self._peak.mode, np.ones(len(self.outer)))

    @property
    def method(self) -> str:
        return f"weighting Laplace approximations of {format_count(len(self.inner), 'latent parameter')}"

    @property
    def draw_cost(self) -> int:
        return self._trial_count * (1 + self._has_flow * len(KICKS) * GRADIENT_COST)

    def approximate_marginal(self, outer: Array) -> Array:
        distances = np.linalg.solve(self._peak.scale, (outer - self._peak.mode).T).T
        correction = distances.clip(-MAX_CORRECTED_DISTANCE, MAX_CORRECTED_DISTANCE) @ self._error_slopes
        return super().approximate_marginal(outer) + correction

    def set_centre(self, peak: Laplace, known_points: Array, rng: np.random.Generator) -> None:
        """Fit the proposal at `peak`. Raise `StructureMismatch` if the conditional there is too far from normal."""
        centre = self.move_centre(peak.mode, np.linalg.norm(peak.scale, axis=1))
        self._peak = peak
        self._require_light_tails(centre, rng)
        self._fit_whitened_coordinates(centre, rng)
        normals = rng.standard_normal((1, TRIAL_DRAW_COUNT, len(self.inner)))
        self._choose_flow(peak.mode[None], normals, MAX_LOG_WEIGHT_VARIANCE, rng)
        self._fit_error_slopes(normals[:, : TRIAL_DRAW_COUNT // 4])
        # The corrected peak may lie where the conditional is further from normal.
        offsets = self._error_slopes + PROBE_DISTANCE * np.vstack([np.eye(len(peak.mode)), -np.eye(len(peak.mode))])
        probes = peak.mode + np.vstack([self._error_slopes, offsets]) @ peak.scale.T
        variance = self._choose_flow(probes, normals[:, : TRIAL_DRAW_COUNT // 2], 2 * MAX_LOG_WEIGHT_VARIANCE, rng)
        # Each stored draw is selected from this many, which keeps the memory near that of equally weighted draws.
        self._trial_count = max(1, int(np.exp(min(variance, MAX_LOG_WEIGHT_VARIANCE)) / 1.5))
        inner, log_weights = self._draw_weighted(peak.mode[None], centre, normals, rng)
        self._require_single_mode(centre, known_points, rng)
        typical = inner[0, np.argsort(-log_weights[0])[: TRIAL_DRAW_COUNT // 4]]
        log_ratios = self._compare_with_normal(np.tile(peak.mode, (len(typical), 1)), typical, centre)
        self._usual_log_ratio = 2 * abs(log_ratios.mean()) + 6 * log_ratios.std() + len(self.inner) ** 0.5

    def _choose_flow(self, outer: Array, normals: Array, max_variance: float, rng: np.random.Generator) -> float:
        """Turn the flow on if the log weights vary much at the `outer` points, and return their mean variance.

        Raises
        ------
        StructureMismatch
            If the variance at any of them is still above `max_variance`.
        """
        solutions = [self.find_modes(point[None], PROPOSAL_TOLERANCE) for point in outer]
        while True:
            trials = (
                self._draw_weighted(point[None], solution, normals, rng) for point, solution in zip(outer, solutions)
            )
            variances = np.array([_estimate_variance(log_weights) for _, log_weights in trials])
            if self._has_flow or (variances.mean() <= MIN_FLOW_VARIANCE and variances.max() <= max_variance):
                break
            self._has_flow = True
        if not variances.max() <= max_variance:
            raise StructureMismatch
        return float(variances.mean())

    def _require_light_tails(self, centre: ConditionalModes, rng: np.random.Generator) -> None:
        indices = rng.permutation(len(self.inner))[:MAX_RAY_COUNT]
        unit_vectors = (indices[:, None] == np.arange(len(self.inner))).astype(float)
        covariances = _apply_factors(ArrowFactor.solve, centre, unit_vectors[None])[0]
        rays = RAY_LENGTH * covariances / np.sqrt(covariances[np.arange(len(indices)), indices])[:, None]
        tail_densities = self.evaluate_points(self._peak.mode[None], centre.modes[:, None] + np.vstack([rays, -rays]))
        if (tail_densities > centre.log_densities - MIN_RAY_DROP).any():
            raise StructureMismatch

    def _require_single_mode(self, centre: ConditionalModes, known_points: Array, rng: np.random.Generator) -> None:
        normals = rng.standard_normal((1, START_COUNT, len(self.inner)))
        jitter, mode = _apply_factors(ArrowFactor.correlate, centre, normals)[0], centre.modes[0]
        starts = [-mode, *(mode + jitter * np.geomspace(2, 30, START_COUNT)[:, None])]
        starts += [*self.density.prior_points[:START_COUNT, self.inner], *known_points[:START_COUNT, self.inner]]
        for batch in self.split_batches(np.array(starts), self.arrow.probes.size):
            ends = self.find_modes(np.tile(self._peak.mode, (len(batch), 1)), PROPOSAL_TOLERANCE / 10, batch)
            is_distinct = (np.abs(ends.modes - mode) > 2 * np.sqrt(np.mean(jitter**2, axis=0))).any(axis=1)
            if (is_distinct & (ends.log_masses > centre.log_masses + MIN_LOG_MODE_MASS)).any():
                raise StructureMismatch

    def _fit_whitened_coordinates(self, centre: ConditionalModes, rng: np.random.Generator) -> None:
        """Shift and scale each one until the density's gradient has the mean and the slope of a standard normal's.

        That is the variational optimum. The mode and curvature miss it for a skewed or flat-topped conditional.
        """
        for _ in range(FITTING_ROUND_COUNT):
            normals = rng.standard_normal((1, FITTING_DRAW_COUNT // 2, len(self.inner)))
            normals = np.concatenate([normals, -normals], axis=1)
            forces = self._compute_forces(self._peak.mode[None], centre, normals)[0]
            precisions = np.clip(1 - (forces * normals[0]).mean(axis=0), 0.5, 2)
            self._shifts = self._shifts + self._scales * forces.mean(axis=0) / precisions
            self._scales = self._scales / np.sqrt(precisions)

    def _fit_error_slopes(self, normals: Array) -> None:
        """Estimate how the error of Laplace's approximation changes along each axis of the outer coordinates' peak."""
        errors = []
        for outer in self._peak.mode + np.vstack([self._peak.scale.T, -self._peak.scale.T]):
            solution = self.find_modes(outer[None], PROPOSAL_TOLERANCE)
            # The same random numbers at every point leave little noise in the differences.
            log_weights = self._draw_weighted(outer[None], solution, normals, np.random.default_rng(0))[1]
            errors.append(special.logsumexp(log_weights) - solution.log_masses[0])
        forward, backward = np.reshape(errors, (2, -1))
        self._error_slopes = np.nan_to_num((forward - backward) / 2, posinf=0, neginf=0)

    def is_uncovered(self, points: Array) -> Array:
        log_ratios = [
            self._compare_with_normal(
                x[:, self.outer], x[:, self.inner], self.find_modes(x[:, self.outer], PROPOSAL_TOLERANCE)
            )
            for x in self.split_batches(points, MAX_BATCH_VALUES // self.max_batch_size)
        ]
        return np.concatenate(log_ratios) > MAX_LOG_RATIO + self._usual_log_ratio

    def _compare_with_normal(self, outer: Array, inner: Array, solutions: ConditionalModes) -> Array:
        """Return the log density at each row of `inner`, minus that of the normal with the curvature at the mode."""
        offsets = inner - solutions.modes
        stencil = solutions.modes[:, None] + DIFFERENCE_STEP * offsets[:, None] * [[-1], [1]]
        gradients = self.evaluate_gradient(outer, stencil)
        squares = ((gradients[:, 0] - gradients[:, 1]) * offsets).sum(axis=1) / (2 * DIFFERENCE_STEP)
        return self.evaluate_points(outer, inner[:, None])[:, 0] - solutions.log_densities + squares / 2

    def complete_points(self, outer: Array, normals: Array, rng: np.random.Generator) -> Completion:
        solutions = self.find_modes(outer, PROPOSAL_TOLERANCE)
        inner, log_weights = self._draw_weighted(outer, solutions, normals, rng)
        for _ in range(self._trial_count - 1):  # reservoir sampling, in proportion to the weights
            others, other_log_weights = self._draw_weighted(outer, solutions, rng.standard_normal(normals.shape), rng)
            log_weights = np.logaddexp(log_weights, other_log_weights)
            is_replaced = np.log(rng.random(log_weights.shape)) < other_log_weights - log_weights
            inner[is_replaced] = others[is_replaced]
        log_means = special.logsumexp(log_weights, axis=1) - log(normals.shape[1])
        draw_weights = np.nan_to_num(np.exp(log_weights - log_means[:, None]))
        points = self.assemble_points(outer[:, None], inner)
        return Completion(log_means - log(self._trial_count), points, draw_weights, None)

    def _draw_weighted(
        self, outer: Array, solutions: ConditionalModes, normals: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return inner coordinates for `normals`, as (outer point, draw, coordinate), and the log of their weights."""
        size, df = len(self.inner), self._df
        positions = normals * np.sqrt(df / rng.chisquare(df, (*normals.shape[:2], 1)))
        log_constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2) - size * log(df * pi) / 2
        log_proposal = log_constant - (df + size) / 2 * np.log1p(np.square(positions).sum(axis=2) / df)
        log_proposal += compute_log_determinants(solutions.factors)[:, None] - np.log(self._scales).sum()
        if self._has_flow:
            momenta = rng.standard_normal(normals.shape)
            log_proposal -= np.square(momenta).sum(axis=2) / 2
            for phase, strength in KICKS:  # each is a shear, in a frame that rotates with the normal's oscillation
                impulses = strength * self._compute_forces(
                    outer, solutions, cos(phase) * positions + sin(phase) * momenta
                )
                positions -= sin(phase) * impulses
                momenta += cos(phase) * impulses
            log_proposal += np.square(momenta).sum(axis=2) / 2
        inner = self._unwhiten(solutions, positions)
        log_densities = self.evaluate_points(outer, inner)
        return inner, np.where(solutions.log_densities[:, None] == -np.inf, -np.inf, log_densities - log_proposal)

    def _unwhiten(self, solutions: ConditionalModes, positions: Array) -> Array:
        offsets = _apply_factors(ArrowFactor.correlate, solutions, self._shifts + self._scales * positions)
        return solutions.modes[:, None] + offsets

    def _compute_forces(self, outer: Array, solutions: ConditionalModes, positions: Array) -> Array:
        """Return the gradient at the whitened `positions` of the log density, minus that of a standard normal."""
        gradients = self.evaluate_gradient(outer, self._unwhiten(solutions, positions))
        forces = self._scales * _apply_factors(ArrowFactor.whiten, solutions, gradients) + positions
        return np.where(np.isnan(forces), 0, forces.clip(-MAX_FORCE, MAX_FORCE))


def _apply_factors(method: Callable[[ArrowFactor, Array], Array], solutions: ConditionalModes, vectors: Array) -> Array:
    """Apply `method` of each factor to its `vectors`, (outer point, vector, coordinate). No factor gives zeros."""
    return np.array(
        [method(factor, x.T).T if factor else np.zeros_like(x) for factor, x in zip(solutions.factors, vectors)]
    )


def _estimate_variance(log_weights: Array) -> float:
    """Return the variance of lognormal weights that have the same upper tail. Draws of weight 0 do little harm."""
    median, upper = np.quantile(np.maximum(log_weights, -1e300), special.ndtr([0, 1.5]))
    return float(((upper - median) / 1.5) ** 2) if median > -1e300 else np.inf
