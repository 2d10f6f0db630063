"""Answers that are represented by exact draws, and the standard constructions of such draws."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..distributions.scores import Array
from ..posterior import DrawArrays
from ..posteriors.weighted import WeightedDraws
from .arrays import find_independent_rows, split_quantities

# With the suite's mild likelihoods the error is below 0.007 sd, under half that of the draws that are judged.
DRAW_COUNT = 60_000


def create_rng() -> np.random.Generator:
    """Create a generator with a fixed seed, so that an answer does not change from run to run."""
    return np.random.default_rng(20_240_229)


class Simulated(WeightedDraws):
    """Draws from a prior, weighted by a likelihood.

    Parameters
    ----------
    variables
        Arrays whose first axis runs over the draws. Constant elements are omitted.
    log_weights
        The log likelihood of each draw.
    logpdf
        The log density, as a function of the flattened variables.
    """

    def __init__(
        self,
        variables: Mapping[str, Array],
        log_weights: Array | None = None,
        logpdf: Callable[[Array], ArrayLike] | None = None,
    ) -> None:
        draws = {name: values for name, values in split_quantities(variables, 1).items() if np.ptp(values) > 0}
        parameters = [list(draws)[k] for k in find_independent_rows(np.atleast_2d(np.cov(list(draws.values()))))]
        weights = None if log_weights is None else np.exp(log_weights - log_weights.max())
        super().__init__(draws, weights, parameters=parameters, method="exact draws from NumPy")
        self._logpdf = logpdf

    def log_density(self, draws: DrawArrays) -> Array:
        """Compute the log density at one point, for which `draws` must contain every element in order."""
        if self._logpdf is None:
            raise NotImplementedError
        return np.asarray(self._logpdf(np.array(list(draws.values())))).sum()


def draw_lkj(rng: np.random.Generator, size: int, eta: float) -> Array:
    """Draw `size` x `size` correlation matrices with density proportional to det^(`eta` - 1).

    They are the correlations of a Wishart matrix with identity scale and 2 eta + size - 1 degrees of freedom.
    """
    scatter = draw_wishart(rng, 2 * eta + size - 1, np.eye(size))
    sds = np.sqrt(np.einsum("...ii->...i", scatter))
    return scatter / sds[:, :, None] / sds[:, None, :]


def draw_wishart(rng: np.random.Generator, dof: float, scale: Array) -> Array:
    """Draw Wishart matrices by Bartlett's decomposition: a triangle of standard normals with a chi diagonal."""
    size = len(scale)
    factor = np.tril(rng.standard_normal((DRAW_COUNT, size, size)), -1)
    factor[:, range(size), range(size)] = np.sqrt(rng.chisquare(dof - np.arange(size), (DRAW_COUNT, size)))
    root = np.linalg.cholesky(scale) @ factor
    return root @ root.swapaxes(1, 2)


def draw_student_t(rng: np.random.Generator, dof: Array | float, scale: Array, batch: tuple[int, ...] = ()) -> Array:
    """Draw zero-mean multivariate t vectors: each is a normal vector divided by sqrt(chi-square / `dof`)."""
    normal = rng.multivariate_normal(np.zeros(len(scale)), scale, (DRAW_COUNT, *batch))
    return normal / np.sqrt(rng.chisquare(dof, (DRAW_COUNT, *batch)) / dof)[..., None]


def draw_dirichlet(rng: np.random.Generator, concentration: Array) -> Array:
    """Draw Dirichlet vectors along the last axis, as gamma variables divided by their sum."""
    gammas = rng.gamma(concentration, size=(DRAW_COUNT, *concentration.shape))
    return gammas / gammas.sum(axis=-1, keepdims=True)


def draw_stick_breaking(rng: np.random.Generator, alpha: ArrayLike, break_count: int) -> Array:
    """Draw weights that each take a Beta(1, `alpha`) fraction of the remainder. The last is the final remainder."""
    fractions = rng.beta(1, np.expand_dims(alpha, -1), (DRAW_COUNT, *np.shape(alpha), break_count))
    ones = np.ones_like(fractions[..., :1])
    return np.concatenate([fractions, ones], -1) * np.concatenate([ones, np.cumprod(1 - fractions, -1)], -1)
