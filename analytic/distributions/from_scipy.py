"""Any frozen distribution of scipy.stats, as a marginal."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..errors import InputError
from ..marginals import Marginal
from .discrete import Discrete
from .roots import solve_increasing
from .scores import Array

# Without a formula, SciPy solves for each quantile separately, in a millisecond. Larger arrays are solved together.
MAX_SCALAR_QUANTILES = 50


@dataclass(frozen=True, eq=False)
class _FrozenDistribution:
    distribution: Any

    @property
    def bounds(self) -> tuple[float, float]:
        lower, upper = self.distribution.support()
        return float(lower), float(upper)

    @property
    def mean(self) -> float | None:
        return _get_finite_or_none(self.distribution.mean())

    @property
    def sd(self) -> float | None:
        return _get_finite_or_none(self.distribution.std())

    def _is_ppf_slow(self, score: ArrayLike) -> bool:
        if np.size(score) <= MAX_SCALAR_QUANTILES or not np.isfinite(score).all():
            return False
        from scipy.stats import rv_continuous

        # A subclass overrides `_ppf` if it has a formula. Discrete ones inherit the same default.
        return getattr(type(getattr(self.distribution, "dist", None)), "_ppf", None) is rv_continuous._ppf


class _ScipyContinuous(_FrozenDistribution, Marginal):
    def logpdf(self, x: ArrayLike) -> Array:
        return self.distribution.logpdf(x)

    def to_score(self, x: ArrayLike) -> Array:
        lower_tail, upper_tail = self.distribution.cdf(x), self.distribution.sf(x)
        return np.where(lower_tail < upper_tail, special.ndtri(lower_tail), -special.ndtri(upper_tail))[()]

    def from_score(self, score: ArrayLike) -> Array:
        if self._is_ppf_slow(score):
            lowest, highest = self.from_score([np.min(np.subtract(score, 1)), np.max(np.add(score, 1))])
            return solve_increasing(self.to_score, score, lowest, highest)
        tail = special.ndtr(-np.abs(score))
        return np.where(np.less(score, 0), self.distribution.ppf(tail), self.distribution.isf(tail))[()]


class _ScipyDiscrete(_FrozenDistribution, Discrete):
    def logpdf(self, x: ArrayLike) -> Array:
        return self.distribution.logpmf(x)

    def compute_cdf(self, k: Array) -> Array:
        return self.distribution.cdf(k)

    def compute_sf(self, k: Array) -> Array:
        return self.distribution.sf(k)

    def from_score(self, score: ArrayLike) -> Array:
        # Some of SciPy's CDFs are sums from the lower bound, which a bisection from 2^52 would never finish.
        level = np.clip(special.ndtr(score), 1e-300, 1 - 1e-15)
        if self._is_ppf_slow(score):
            lowest, highest = self.distribution.ppf([level.min(), level.max()])
            if highest - lowest <= level.size:
                return lowest + np.searchsorted(self.distribution.cdf(np.arange(lowest, highest)), level)
        return self.distribution.ppf(level)


def as_marginal(distribution: Any) -> Marginal:
    """Wrap a frozen distribution such as `scipy.stats.beta(2, 3)` as a `Marginal`, unless it already is one."""
    if isinstance(distribution, Marginal):
        return distribution
    if not all(hasattr(distribution, method) for method in ("cdf", "sf", "ppf", "isf", "support")):
        raise InputError.for_argument("distribution", "a frozen distribution of scipy.stats", distribution)
    return _ScipyDiscrete(distribution) if hasattr(distribution, "logpmf") else _ScipyContinuous(distribution)


def _get_finite_or_none(value: float) -> float | None:
    return float(value) if isfinite(value) else None
