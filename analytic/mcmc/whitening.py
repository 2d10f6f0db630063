"""A linear map under which a density is close to a standard normal, from draws and the gradients at them.

For a normal density the covariance is the geometric mean of the draws' covariance and the inverse of the gradients',
however badly the draws have mixed (Seyboldt, Carlson and Carpenter 2026, "Preconditioning Hamiltonian Monte Carlo by
minimizing Fisher divergence").
"""

from dataclasses import dataclass

import numpy as np

from ..distributions.scores import Array

# The leading directions of the draws, and as many of the gradients, are corrected. One for each 8 draws is well
# determined, and with more than the maximum the map would cost more than a typical gradient.
DRAWS_PER_DIRECTION, MAX_DIRECTION_COUNT = 8, 128
POWER_ITERATIONS = 2
# A direction is left alone unless its variance is off by more than this factor.
MIN_VARIANCE_RATIO = 1.5
# Added to both covariances, in which each coordinate has a variance near 1, so that they are invertible.
REGULARIZATION = 1e-8


@dataclass(frozen=True, eq=False)
class Whitening:
    """x = centre + scales * (z + directions @ ((stretches - 1) * directions.T @ z)), for orthonormal `directions`."""

    centre: Array
    scales: Array
    directions: Array
    stretches: Array

    def unwhiten(self, whitened: Array) -> Array:
        return self.centre + self.scales * self._stretch(whitened, self.stretches)

    def whiten(self, points: Array) -> Array:
        return self._stretch((points - self.centre) / self.scales, 1 / self.stretches)

    def pull_back(self, gradients: Array) -> Array:
        """Return the gradients with respect to the whitened coordinates."""
        return self._stretch(self.scales * gradients, self.stretches)

    def _stretch(self, vectors: Array, factors: Array) -> Array:
        return vectors + ((vectors @ self.directions) * (factors - 1)) @ self.directions.T if len(factors) else vectors


def create_diagonal_whitening(centre: Array, scales: Array) -> Whitening:
    return Whitening(centre, scales, np.empty((len(centre), 0)), np.empty(0))


def fit_whitening(points: Array, gradients: Array, rng: np.random.Generator) -> Whitening:
    """Fit to `points` and `gradients`, both (draw, coordinate)."""
    centre, point_sds, gradient_sds = points.mean(axis=0), points.std(axis=0), gradients.std(axis=0)
    # A log density that is linear in a coordinate has a constant gradient.
    scales = np.sqrt(point_sds / np.maximum(gradient_sds, 0.1 / np.maximum(point_sds, 1e-100)))
    scales = np.where(scales > 0, scales, 1)
    draws, slopes = (points - centre) / scales, (gradients - gradients.mean(axis=0)) * scales
    count = min(len(points) // DRAWS_PER_DIRECTION, MAX_DIRECTION_COUNT)
    basis = np.linalg.qr(np.hstack([_find_leading_directions(x, count, rng) for x in (draws, slopes)]))[0]
    ridge = REGULARIZATION * np.eye(basis.shape[1])
    covariance, information = (np.atleast_2d(np.cov((x @ basis).T)) + ridge for x in (draws, slopes))
    root, inverse_root = _raise_matrix(information, 0.5), _raise_matrix(information, -0.5)
    variances, axes = np.linalg.eigh(inverse_root @ _raise_matrix(root @ covariance @ root, 0.5) @ inverse_root)
    variances = np.maximum(variances, REGULARIZATION)
    is_corrected = np.abs(np.log(variances)) > np.log(MIN_VARIANCE_RATIO)
    return Whitening(centre, scales, basis @ axes[:, is_corrected], np.sqrt(variances[is_corrected]))


def _find_leading_directions(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Return about the first `count` principal axes of `rows`, by randomised subspace iteration."""
    directions = rng.standard_normal((rows.shape[1], count))
    for _ in range(POWER_ITERATIONS):
        directions = np.linalg.qr(rows.T @ (rows @ directions))[0]
    return directions


def _raise_matrix(matrix: Array, power: float) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return (eigenvectors * np.maximum(eigenvalues, REGULARIZATION**2) ** power) @ eigenvectors.T
