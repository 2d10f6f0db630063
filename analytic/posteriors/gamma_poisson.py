"""Poisson counts, under a Gamma prior on their mean.

theta ~ Gamma(shape, rate)        theta | y ~ Gamma(shape + total, rate + n)
"""

from dataclasses import dataclass
from math import inf, lgamma, log, log1p, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..distributions.discrete import Discrete
from ..distributions.scores import Array
from ..marginals import Marginal, gamma
from ..posterior import DrawArrays
from .independent import Independent


@dataclass(frozen=True)
class Counts:
    """`n` counts that sum to `total`. The sum of the logs of their factorials matters only to the evidence."""

    n: int
    total: int
    log_factorials: float

    @classmethod
    def from_values(cls, counts: Array) -> "Counts":
        return cls(len(counts), int(counts.sum()), float(special.gammaln(counts + 1).sum()))


@dataclass(frozen=True)
class NegativeBinomial(Discrete):
    """A Poisson count whose mean follows Gamma(shape, rate)."""

    shape: float
    rate: float

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, inf

    def logpdf(self, x: ArrayLike) -> Array:
        k = np.maximum(np.rint(x), 0)
        log_binomial_coefficient = -np.log(self.shape + k) - special.betaln(self.shape, k + 1)
        log_mass = log_binomial_coefficient - self.shape * log1p(1 / self.rate) - k * log1p(self.rate)
        return np.where(k == x, log_mass, -inf)[()]

    def compute_cdf(self, k: Array) -> Array:
        return np.where(k < 0, 0, special.betaincc(np.maximum(k, 0) + 1, self.shape, 1 / (1 + self.rate)))

    def compute_sf(self, k: Array) -> Array:
        return np.where(k < 0, 1, special.betainc(np.maximum(k, 0) + 1, self.shape, 1 / (1 + self.rate)))

    @property
    def mean(self) -> float:
        return self.shape / self.rate

    @property
    def sd(self) -> float:
        return sqrt(self.mean * (1 + 1 / self.rate))


class GammaPoisson(Independent):
    """`y_new` is one more count."""

    def __init__(self, data: Counts, shape: float, rate: float) -> None:
        self.theta = theta = gamma(shape + data.total, rate + data.n)
        super().__init__({"theta": theta})
        log_normaliser_ratio = lgamma(theta.shape) - theta.shape * log(theta.rate) - lgamma(shape) + shape * log(rate)
        self.log_evidence = log_normaliser_ratio - data.log_factorials

    @property
    def marginals(self) -> dict[str, Marginal]:
        return {"theta": self.theta, "y_new": NegativeBinomial(self.theta.shape, self.theta.rate)}

    def predict(self, draws: DrawArrays, rng: np.random.Generator) -> dict[str, Array]:
        return {"y_new": np.asarray(rng.poisson(draws["theta"]), dtype=float)}


def compute_posterior(data: Counts, shape: float, rate: float) -> GammaPoisson:
    """Update the prior Gamma(`shape`, `rate`) with `data` (Gelman et al., Bayesian Data Analysis, section 2.6)."""
    return GammaPoisson(data, shape, rate)
