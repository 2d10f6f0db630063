"""Covariance functions, after Rasmussen and Williams 2006, "Gaussian Processes for Machine Learning", chapter 4.

Each takes two arrays of inputs, as (point, coordinate).
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..distributions.scores import Array


def compute_distance(a: Array, b: Array, length: ArrayLike) -> Array:
    """Compute pairwise distances in units of `length`, which may differ by coordinate."""
    return np.linalg.norm((a[:, None] - b) / length, axis=-1)


def compute_squared_exponential(a: Array, b: Array, length: ArrayLike) -> Array:
    return np.exp(-(compute_distance(a, b, length) ** 2) / 2)


def compute_matern(a: Array, b: Array, length: ArrayLike, nu: float) -> Array:
    """Compute the Matern kernel by the Bessel function K, independently of the polynomials that libraries use."""
    r = np.maximum(np.sqrt(2 * nu) * compute_distance(a, b, length), 1e-30)  # the limit at 0 is 1
    return 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r)


def compute_periodic(a: Array, b: Array, length: ArrayLike, period: float) -> Array:
    """Compute exp(-sin^2(pi d / period) / (2 length^2)), as PyMC defines it: its length is half of the book's."""
    return np.exp(-np.sum((np.sin(np.pi * (a[:, None] - b) / period) / length) ** 2, axis=-1) / 2)


def condition_process(joint: Array, observed: Array, noise_variance: Array | float) -> tuple[Array, Array]:
    """Return the mean and covariance of a zero-mean process's last points, given noisy `observed` first points."""
    n = len(observed)
    weights = np.linalg.solve(joint[:n, :n] + noise_variance * np.eye(n), joint[:n, n:]).T
    return weights @ observed, joint[n:, n:] - weights @ joint[:n, n:]
