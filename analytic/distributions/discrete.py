"""Distributions on the integers."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import inf, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..marginals import Marginal
from .scores import Array

# Floating point represents every integer up to this exactly.
MAX_COUNT = 2.0**52


class Discrete(Marginal):
    """A subclass implements `logpdf` (of the mass), `compute_cdf`, `compute_sf`, `bounds`, `mean` and `sd`."""

    discrete = True

    @abstractmethod
    def compute_cdf(self, k: Array) -> Array:
        """Compute Pr(X <= k), for any integer k."""

    @abstractmethod
    def compute_sf(self, k: Array) -> Array:
        """Compute Pr(X > k), without the cancellation of 1 - `compute_cdf`."""

    def to_score(self, x: ArrayLike) -> Array:
        """Spread each k's mass evenly from k - 1/2 to k + 1/2, and take the normal score of that distribution.

        Given k plus uniform noise, this is the randomised quantile residual, which is exactly standard normal
        (Dunn and Smyth 1996, "Randomized quantile residuals").
        """
        shifted = np.asarray(x, dtype=float) + 0.5
        k = np.floor(shifted)
        fraction = shifted - k
        unique_k, inverse = np.unique(k, return_inverse=True)  # each costs a special function call

        def interpolate_tail(tail: Array, next_tail: Array) -> Array:
            return ((1 - fraction) * tail[inverse] + fraction * next_tail[inverse])[()]

        lower_tail = interpolate_tail(self.compute_cdf(unique_k - 1), self.compute_cdf(unique_k))
        upper_tail = interpolate_tail(self.compute_sf(unique_k - 1), self.compute_sf(unique_k))
        return np.where(lower_tail < upper_tail, special.ndtri(lower_tail), -special.ndtri(upper_tail))[()]

    def from_score(self, score: ArrayLike) -> Array:
        """Find the smallest k with Pr(X <= k) >= Phi(score), by bisection."""
        z = np.asarray(score, dtype=float)
        if z.size > 2:  # the extremes bracket all the rest
            first, last = self.from_score([z.min(), z.max()])
        else:
            first, last = np.clip(self.bounds, -MAX_COUNT, MAX_COUNT)
        low, high = np.full(z.shape, first), np.full(z.shape, last)
        while (low < high).any():
            middle = np.floor((low + high) / 2)
            is_upper_bound = (self.to_score(middle + 0.5) >= z) | (low == high)
            low, high = np.where(is_upper_bound, low, middle + 1), np.where(is_upper_bound, middle, high)
        return low[()]

    def cdf(self, x: ArrayLike) -> Array:
        return self.compute_cdf(np.floor(np.asarray(x, dtype=float)))[()]

    def hdi(self, level: float = 0.95) -> tuple[float, float]:
        """Return the shortest range of values that has probability at least `level`."""
        lowers = np.unique(self.quantile(np.linspace(1e-12, 1 - level, 200, endpoint=False)))
        uppers = self.quantile(np.minimum(self.compute_cdf(lowers - 1) + level, 1 - 1e-15))
        shortest = np.argmin(uppers - lowers)
        return float(lowers[shortest]), float(uppers[shortest])


@dataclass(frozen=True, eq=False)
class Categorical(Discrete):
    """The values `first`, `first` + 1, ..., with these probabilities."""

    probabilities: Array
    first: int = 0

    @property
    def bounds(self) -> tuple[float, float]:
        return self.first, self.first + len(self.probabilities) - 1

    def logpdf(self, x: ArrayLike) -> Array:
        with np.errstate(divide="ignore"):
            log_masses = np.concatenate([[-inf], np.log(self.probabilities), [-inf]])
        return np.where(np.rint(x) == x, log_masses[self._get_index(np.rint(x), len(log_masses))], -inf)[()]

    def compute_cdf(self, k: Array) -> Array:
        return self._tails[0][self._get_index(k, len(self.probabilities) + 1)]

    def compute_sf(self, k: Array) -> Array:
        return self._tails[1][self._get_index(k, len(self.probabilities) + 1)]

    @property
    def mean(self) -> float:
        return float(self.probabilities @ self._values)

    @property
    def sd(self) -> float | None:
        return sqrt(self.probabilities @ (self._values - self.mean) ** 2)

    @property
    def _values(self) -> Array:
        return self.first + np.arange(len(self.probabilities))

    @cached_property
    def _tails(self) -> Array:
        """The CDF and the survival function at first - 1, first, ..."""
        cdf, sf = np.cumsum(self.probabilities), np.cumsum(self.probabilities[::-1])[::-1]
        return np.minimum([np.append(0, cdf), np.append(sf, 0)], 1)

    def _get_index(self, k: Array, length: int) -> Array:
        return np.clip(k - self.first + 1, 0, length - 1).astype(np.intp)


@dataclass(frozen=True, eq=False)
class EmpiricalCategorical(Categorical):
    """Relative frequencies in a sample. Its `bounds` are the sample's extremes: rarer values may lie beyond them."""

    is_sd_known: bool = True

    @property
    def sd(self) -> float | None:
        return super().sd if self.is_sd_known else None

    def to_score(self, x: ArrayLike) -> Array:
        """Score a value outside `bounds` as the nearest value in the sample."""
        values = np.asarray(x, dtype=float)
        k = np.floor(values + 0.5)
        return super().to_score(values - k + np.clip(k, *self.bounds))
