"""The one-dimensional distributions that the posteriors are made of.

They use scipy.special, which imports in a third of the time of scipy.stats.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf, log, pi, sqrt
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .distributions.scores import Array, gamma_from_score, gamma_to_score, t_from_score, t_to_score
from .errors import InputError
from .variables import Support


class Marginal(ABC):
    """A univariate distribution. `mean` and `sd` are None where they do not exist."""

    discrete: ClassVar[bool] = False

    @abstractmethod
    def logpdf(self, x: ArrayLike) -> Array: ...

    @abstractmethod
    def to_score(self, x: ArrayLike) -> Array:
        """Return the normal score Phi^-1(F(`x`))."""

    @abstractmethod
    def from_score(self, score: ArrayLike) -> Array: ...

    @property
    @abstractmethod
    def mean(self) -> float | None: ...

    @property
    @abstractmethod
    def sd(self) -> float | None: ...

    @property
    def bounds(self) -> tuple[float, float]:
        """The ends of the support."""
        return -inf, inf

    @property
    def positive(self) -> bool:
        return self.support == "positive"

    @property
    def support(self) -> Support:
        if self.discrete:
            return "integer"
        if self.bounds == (-inf, inf):
            return "real"
        return "positive" if self.bounds == (0, inf) else "interval"

    def dither_draws(self, x: Array, rng: np.random.Generator) -> Array:
        """Add uniform noise from -1/2 to 1/2 to discrete draws, as `to_score` expects. Others are unchanged."""
        return x + rng.uniform(-0.5, 0.5, np.shape(x)) if self.discrete else x

    @property
    def tail_index(self) -> float:
        """Moments exist below this order."""
        return inf

    @property
    def median(self) -> float:
        return float(self.from_score(0.0))

    def pdf(self, x: ArrayLike) -> Array:
        """Return the density at `x`, or the mass of a discrete value."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Array:
        """Return Pr(X <= x)."""
        return special.ndtr(self.to_score(x))

    def quantile(self, probability: ArrayLike) -> Array:
        """Return the value at which the CDF equals `probability`."""
        return self.from_score(special.ndtri(probability))

    def probability_below(self, other: "Marginal") -> float:
        """Compute Pr(X < Y), where Y follows `other` independently, by quadrature over Y's quantiles."""
        from scipy.integrate import quad

        return quad(lambda u: float(self.cdf(other.quantile(u))), 0, 1, epsabs=1e-9, limit=200)[0]

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return the equal-tailed interval that has probability `level`."""
        lower_score = special.ndtri(_get_tail_probability(level) / 2)
        return float(self.from_score(lower_score)), float(self.from_score(-lower_score))

    def hdi(self, level: float = 0.95) -> tuple[float, float]:
        """Return the highest-density interval, whose ends have equal density. It assumes a single mode."""
        from scipy.optimize import brentq

        tail_probability = _get_tail_probability(level)

        def compute_endpoints(lower_tail_log_odds: float) -> Array:
            lower_tail, upper_tail = tail_probability * special.expit([lower_tail_log_odds, -lower_tail_log_odds])
            return self.from_score([special.ndtri(lower_tail), -special.ndtri(upper_tail)])

        def compute_log_density_ratio(lower_tail_log_odds: float) -> float:
            return float(np.subtract(*self.logpdf(compute_endpoints(lower_tail_log_odds))))

        lower_bound, upper_bound = self.bounds
        if lower_bound > -inf and not compute_log_density_ratio(-60) < 0:  # the density is highest at a bound
            return float(lower_bound), float(self.quantile(level))
        if upper_bound < inf and not compute_log_density_ratio(30) > 0:
            return float(self.quantile(tail_probability)), float(upper_bound)
        lower, upper = compute_endpoints(brentq(compute_log_density_ratio, -60, 30, xtol=1e-12))
        return float(lower), float(upper)


def _get_tail_probability(level: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError.for_argument("level", "a number between 0 and 1", level)
    return 1 - level


def to_unconstrained(x: ArrayLike, bounds: tuple[float, float]) -> Array:
    """Map `x` onto the real line by log(x - lower) - log(upper - x), without the term of an infinite bound."""
    (lower, upper), x = bounds, np.asarray(x, dtype=float)
    if (lower, upper) == (-inf, inf):
        return x
    with np.errstate(divide="ignore"):
        from_lower = np.log(np.maximum(x - lower, 0)) if lower > -inf else 0.0
        from_upper = np.log(np.maximum(upper - x, 0)) if upper < inf else 0.0
    return np.subtract(from_lower, from_upper)


def to_constrained(unconstrained: ArrayLike, bounds: tuple[float, float]) -> Array:
    """Invert `to_unconstrained`."""
    (lower, upper), unconstrained = bounds, np.asarray(unconstrained, dtype=float)
    if lower == -inf:
        return unconstrained[()] if upper == inf else upper - np.exp(-unconstrained)
    return lower + np.exp(unconstrained) if upper == inf else lower + (upper - lower) * special.expit(unconstrained)


def normal_logpdf(x: ArrayLike, mean: ArrayLike, variance: ArrayLike) -> Array:
    """Compute -(log(2 pi variance) + (x - mean)^2 / variance) / 2."""
    return -0.5 * (np.log(np.multiply(2 * pi, variance)) + np.subtract(x, mean) ** 2 / np.asarray(variance))


@dataclass(frozen=True)
class Normal(Marginal):
    """N(location, variance)."""

    location: float
    variance: float

    def logpdf(self, x: ArrayLike) -> Array:
        return normal_logpdf(x, self.location, self.variance)

    def to_score(self, x: ArrayLike) -> Array:
        return np.subtract(x, self.location) / self.sd

    def from_score(self, score: ArrayLike) -> Array:
        return self.location + np.multiply(self.sd, score)

    @property
    def mean(self) -> float:
        return self.location

    @property
    def sd(self) -> float:
        return sqrt(self.variance)


@dataclass(frozen=True)
class StudentT(Marginal):
    """t_df(location, scale_sq). The squared scale is not the variance."""

    df: float
    location: float
    scale_sq: float

    def logpdf(self, x: ArrayLike) -> Array:
        scaled_df = self.df * self.scale_sq
        kernel = -(self.df + 1) / 2 * np.log1p(np.subtract(x, self.location) ** 2 / scaled_df)
        return kernel - special.betaln(self.df / 2, 0.5) - log(scaled_df) / 2

    def to_score(self, x: ArrayLike) -> Array:
        return t_to_score(self.df, np.subtract(x, self.location) / sqrt(self.scale_sq))

    def from_score(self, score: ArrayLike) -> Array:
        return self.location + sqrt(self.scale_sq) * t_from_score(self.df, score)

    @property
    def tail_index(self) -> float:
        return self.df

    @property
    def mean(self) -> float | None:
        return self.location if self.df > 1 else None

    @property
    def sd(self) -> float | None:
        return sqrt(self.scale_sq * self.df / (self.df - 2)) if self.df > 2 else None


@dataclass(frozen=True)
class GammaPower(Marginal):
    """X^power, where X ~ Gamma(shape, rate): the precision (1), sigma2 (-1) and sigma (-1/2)."""

    shape: float
    rate: float
    power: float = 1

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, inf

    def logpdf(self, x: ArrayLike) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            unit_gamma = self._to_unit_gamma(x)
            log_kernel = self.shape * np.log(unit_gamma) - unit_gamma - np.log(np.multiply(abs(self.power), x))
        return np.where(np.greater(x, 0), log_kernel - special.gammaln(self.shape), -inf)[()]

    def to_score(self, x: ArrayLike) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return np.sign(self.power) * gamma_to_score(self.shape, self._to_unit_gamma(np.maximum(x, 0.0)))

    def from_score(self, score: ArrayLike) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            unit_gamma = gamma_from_score(self.shape, np.multiply(np.sign(self.power), score))
            return (unit_gamma / self.rate) ** self.power

    @property
    def tail_index(self) -> float:
        return self.shape / -self.power if self.power < 0 else inf

    @property
    def mean(self) -> float | None:
        if self.tail_index <= 1:
            return None
        return float(special.poch(self.shape, self.power) / self.rate**self.power)

    @property
    def sd(self) -> float | None:
        if self.mean is None or self.tail_index <= 2:
            return None
        shape, power = self.shape, self.power
        if shape > 1e5:  # the ratio below would cancel; this series is accurate to 1e-10 here
            return self.mean * sqrt(np.expm1(power**2 * special.polygamma(1, shape + power)))
        return self.mean * sqrt(special.poch(shape + power, power) / special.poch(shape, power) - 1)

    def _to_unit_gamma(self, x: ArrayLike) -> Array:
        return self.rate * np.asarray(x, dtype=float) ** (1 / self.power)


def gamma(shape: float, rate: float) -> GammaPower:
    """The Gamma distribution, with density proportional to x^(shape - 1) exp(-rate x)."""
    return GammaPower(shape, rate)


def inverse_gamma(shape: float, scale: float) -> GammaPower:
    """The distribution of 1 / X, where X ~ Gamma(shape, rate = `scale`)."""
    return GammaPower(shape, rate=scale, power=-1)


def scaled_inv_chi2(df: float, scale_sq: float) -> GammaPower:
    """The distribution of df * scale_sq / X, where X ~ chi2_df."""
    return inverse_gamma(df / 2, df * scale_sq / 2)
