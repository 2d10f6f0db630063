"""Covariance functions, compared by value."""

from typing import Any

import numpy as np

from ....analytic.distributions.scores import Array
from ....analytic.features import kernels
from .feature import FeatureArea, Values
from .gaussian_processes import NEW, OLD, PLANE

AREA = FeatureArea("kernels", "kernels")
POINTS, LENGTHS = [[0.3, -0.4], [1.4, 1.9], [3.1, 0.5]], [1.7, 2.6]


def _compute_matrices(functions: Any, X: Array, X_new: Array) -> Values:
    matrices = {}
    for name, kernel in functions.items():
        matrices[name], matrices[f"{name} at new inputs"] = kernel(X, X), kernel(X, X_new)
        matrices[f"diagonal of {name}"] = np.diag(kernel(X, X))
    return matrices


@AREA.feature("stationary kernels", "values", {"X": POINTS, "X_new": PLANE, "ls": LENGTHS})
def stationary(X: Array, X_new: Array, ls: Array) -> Values:
    """Return the covariance matrices of the stationary kernels."""
    functions = {
        "ExpQuad": lambda a, b: kernels.compute_squared_exponential(a, b, ls),
        "Matern12": lambda a, b: kernels.compute_matern(a, b, ls, 0.5),
        "Matern32": lambda a, b: kernels.compute_matern(a, b, ls, 1.5),
        "Matern52": lambda a, b: kernels.compute_matern(a, b, ls, 2.5),
        "Exponential": lambda a, b: np.exp(-kernels.compute_distance(a, b, ls) / 2),
        "RatQuad": lambda a, b: (1 + kernels.compute_distance(a, b, ls) ** 2 / (2 * 2.3)) ** -2.3,
        "Cosine": lambda a, b: np.cos(2 * np.pi * kernels.compute_distance(a[:, 1:], b[:, 1:], ls[0])),
        "Periodic": lambda a, b: kernels.compute_periodic(a, b, ls, 3.7),
    }
    return _compute_matrices(functions, X, X_new)


@AREA.feature("kernels made from others", "values", {"X": POINTS, "X_new": PLANE, "ls": LENGTHS})
def combined(X: Array, X_new: Array, ls: Array) -> Values:
    """Return the covariance matrices of composite kernels, such as sums, products and warped inputs."""

    def compute_base_kernel(a: Array, b: Array) -> Array:
        return kernels.compute_squared_exponential(a, b, ls)

    def compute_linear_kernel(a: Array, b: Array) -> Array:
        return (a - 0.7) @ (b - 0.7).T

    def compute_gibbs_kernel(a: Array, b: Array) -> Array:
        row_lengths, column_lengths = 0.6 + a[:, :1] ** 2, 0.6 + b[:, 0] ** 2
        squares = row_lengths**2 + column_lengths**2
        return np.sqrt(2 * row_lengths * column_lengths / squares) * np.exp(-((a[:, :1] - b[:, 0]) ** 2) / squares)

    functions = {
        "sum": lambda a, b: (
            1.6 * compute_base_kernel(a, b)
            + compute_linear_kernel(a, b)
            + 0.3
            + 0.6**2 * (kernels.compute_distance(a, b, ls) == 0)
        ),
        "product": lambda a, b: 1.6 * compute_base_kernel(a, b) * compute_linear_kernel(a, b),
        "power": lambda a, b: (1.6 * compute_base_kernel(a, b)) ** 2,
        "Polynomial": lambda a, b: (compute_linear_kernel(a, b) + 0.4) ** 3,
        "Kron": lambda a, b: (
            kernels.compute_squared_exponential(a[:, :1], b[:, :1], 0.9) * compute_linear_kernel(a[:, 1:], b[:, 1:])
        ),
        "WarpedInput": lambda a, b: compute_base_kernel(np.tanh(0.6 * a), np.tanh(0.6 * b)),
        "ScaledCov": lambda a, b: np.outer(0.6 + a[:, 0], 0.6 + b[:, 0]) * compute_base_kernel(a, b),
        "Gibbs": compute_gibbs_kernel,
    }
    return _compute_matrices(functions, X, X_new)


@AREA.feature("WrappedPeriodic", "values", {"X": OLD, "X_new": NEW})
def wrapped_periodic(X: Array, X_new: Array) -> Values:
    """Return the covariance matrices of a WrappedPeriodic kernel."""
    return _compute_matrices({"WrappedPeriodic": lambda a, b: kernels.compute_periodic(a, b, 0.6, 3.7)}, X, X_new)


@AREA.feature(
    "Coregion", "values", {"X": [[2], [0], [2], [1]], "X_new": [[1], [2]], "W": POINTS, "kappa": [0.6, 1.3, 2.8]}
)
def coregion(X: Array, X_new: Array, W: Array, kappa: Array) -> Values:
    """Return the covariance matrices of a Coregion kernel."""
    between_outputs = W @ W.T + np.diag(kappa)
    return _compute_matrices({"Coregion": lambda a, b: between_outputs[a, b.T]}, X, X_new)
