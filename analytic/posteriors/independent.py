"""A posterior whose parameters are independent."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..distributions.from_scipy import as_marginal
from ..distributions.scores import Array
from ..errors import InputError
from ..marginals import Marginal, Normal
from ..posterior import DrawArrays, Posterior


class ProductPosterior(Posterior):
    """A posterior whose joint distribution is the product of the marginals of its `parameters`."""

    def log_density(self, draws: DrawArrays) -> Array:
        return np.sum([self.marginal(name).logpdf(self.get_values(name, draws)) for name in self.parameters], axis=0)

    def to_scores(self, draws: DrawArrays) -> Array:
        return np.stack([self.marginal(name).to_score(self.get_values(name, draws)) for name in self.parameters])

    def from_scores(self, scores: Array) -> dict[str, Array]:
        return {name: self.marginal(name).from_score(z) for name, z in zip(self.parameters, scores)}


class Independent(ProductPosterior):
    """The product of its marginals.

    Parameters
    ----------
    marginals
        By quantity, a `Marginal` or a frozen distribution of scipy.stats, continuous or discrete. The elements of
        an array are named like `theta[A]`.
    """

    def __init__(self, marginals: Mapping[str, Any]) -> None:
        if not (isinstance(marginals, Mapping) and marginals and all(isinstance(name, str) for name in marginals)):
            raise InputError.for_argument("marginals", "a dict of distributions by quantity", marginals)
        self._marginals = {name: as_marginal(distribution) for name, distribution in marginals.items()}

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self._marginals)

    @property
    def marginals(self) -> Mapping[str, Marginal]:
        return self._marginals


def build_standard_normals(dimension: int) -> Independent:
    """Build `dimension` independent standard normals: the distribution of any posterior's scores."""
    return Independent({f"z{k}": Normal(0, 1) for k in range(dimension)})
