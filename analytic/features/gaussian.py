"""Linear Gaussian models, written as the programs that simulate them."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ..distributions.scores import Array
from ..marginals import Marginal, Normal, normal_logpdf
from ..posterior import DrawArrays, Posterior
from .arrays import find_independent_rows, split_quantities


class Noise:
    """A deterministic generator that consumes the standard normal `values` in order. Without values, it uses zeros."""

    def __init__(self, values: ArrayLike = ()) -> None:
        self._values, self.consumed_count = np.asarray(values, dtype=float), 0

    def normal(self, mean: ArrayLike, sd: ArrayLike, shape: int | tuple[int, ...] = ()) -> Array:
        standard = np.zeros(np.broadcast_shapes(np.shape(mean), np.shape(sd), shape))
        if self._values.size:
            standard.flat = self._values[self.consumed_count : self.consumed_count + standard.size]
        self.consumed_count += standard.size
        return np.add(mean, np.multiply(sd, standard))

    def multivariate_normal(self, mean: ArrayLike, covariance: Array) -> Array:
        """Draw a multivariate normal along the last axis; the other axes are batches."""
        standard = self.normal(0, 1, np.broadcast_shapes(np.shape(mean), covariance.shape[:-1]))
        return mean + (np.linalg.cholesky(covariance) @ standard[..., None])[..., 0]


class Gaussian(Posterior):
    """The quantities `mean + loadings @ z`, for standard normal z. Those that earlier ones determine are derived."""

    def __init__(self, names: list[str], mean: Array, loadings: Array) -> None:
        self.names, self.mean, self.covariance = names, mean, loadings @ loadings.T
        self._parameter_indices = find_independent_rows(self.covariance)
        self._root = np.linalg.cholesky(self.covariance[np.ix_(self._parameter_indices, self._parameter_indices)])

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.names[k] for k in self._parameter_indices)

    @cached_property
    def marginals(self) -> Mapping[str, Marginal]:
        moments = zip(self.names, self.mean, np.diag(self.covariance))
        return {name: Normal(float(mean), float(variance)) for name, mean, variance in moments}

    def to_scores(self, draws: DrawArrays) -> Array:
        centred = np.stack([draws[self.names[k]] - self.mean[k] for k in self._parameter_indices])
        return np.tensordot(np.linalg.inv(self._root), centred, axes=1)

    def from_scores(self, scores: Array) -> dict[str, Array]:
        centred = np.tensordot(self._root, scores, axes=1)
        return {self.names[k]: self.mean[k] + row for k, row in zip(self._parameter_indices, centred)}

    def derive(self, draws: DrawArrays) -> dict[str, Array]:
        slopes = linalg.solve_triangular(self._root, self.covariance[self._parameter_indices], lower=True).T
        rows = zip(self.names, self.mean, np.tensordot(slopes, self.to_scores(draws), axes=1))
        return {name: mean + row for name, mean, row in rows if name not in self.parameters}

    def log_density(self, draws: DrawArrays) -> Array:
        return normal_logpdf(self.to_scores(draws), 0, 1).sum(axis=0) - np.log(np.diag(self._root)).sum()


def linear_gaussian(simulate: Callable[[Noise], Mapping[str, ArrayLike]], **observed: ArrayLike) -> Gaussian:
    """Compute the distribution of the variables that `simulate` returns, given the `observed` ones.

    The program must be affine in its noise z, so running it at zero and at each unit vector gives x = m + A z.
    Observing y = n + B z leaves z with mean B+ (y - n) and covariance I - B+ B, where B+ is the pseudo-inverse.
    An observed element that is NaN is missing, and stays among the unknowns.
    """

    def simulate_quantities(noise: Noise) -> dict[str, Array]:
        return split_quantities(simulate(noise))

    def simulate_vector(z: Array) -> Array:
        return np.array(list(simulate_quantities(Noise(z)).values()))

    at_zero = simulate_quantities(counter := Noise())
    names, mean = list(at_zero), np.array(list(at_zero.values()))
    loadings = np.stack([simulate_vector(unit) - mean for unit in np.eye(counter.consumed_count)], axis=1)
    probe = np.cos(np.arange(counter.consumed_count))
    if not np.allclose(simulate_vector(probe), mean + loadings @ probe):
        raise ValueError("the program is not affine in its noise")
    observations = {name: value for name, value in split_quantities(observed).items() if not np.isnan(value)}
    observed_indices = [names.index(name) for name in observations]
    latent_indices = [k for k in range(len(names)) if k not in observed_indices]
    gain = loadings[latent_indices] @ np.linalg.pinv(loadings[observed_indices])
    return Gaussian(
        [names[k] for k in latent_indices],
        mean[latent_indices] + gain @ (np.array(list(observations.values())) - mean[observed_indices]),
        loadings[latent_indices] - gain @ loadings[observed_indices],
    )
