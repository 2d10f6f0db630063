"""Distributions that SciPy lacks, and the ways of making one distribution from others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, pi
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from ..distributions.discrete import Categorical
from ..distributions.from_scipy import as_marginal
from ..distributions.scores import Array
from ..marginals import Marginal

# The suite's count distributions leave less than 1e-12 beyond this.
COUNT_SUPPORT = np.arange(300)
# Quantiles are sought within sinh(30) = 5e12 of zero, and this many bisections reach the precision of a double.
MAX_ARCSINH, BISECTION_STEPS = 30.0, 64


@dataclass(frozen=True, eq=False)
class CdfMarginal(Marginal):
    """A distribution given by its CDF and its density, and the mass at each of its `atoms`."""

    cdf_function: Callable[[Array], Array]
    pdf_function: Callable[[Array], Array]
    atoms: Mapping[float, float] = field(default_factory=dict)
    mean: float | None = None
    sd: float | None = None

    def cdf(self, x: ArrayLike) -> Array:
        with np.errstate(over="ignore"):
            return np.clip(self.cdf_function(np.asarray(x, dtype=float)), 0, 1)

    def logpdf(self, x: ArrayLike) -> Array:
        """Return the log density or, at an atom, the log of its mass."""
        values = np.asarray(x, dtype=float)
        with np.errstate(all="ignore"):
            mass = self._get_atom_mass(values)
            return np.log(np.where(mass > 0, mass, self.pdf_function(values)))

    def to_score(self, x: ArrayLike) -> Array:
        """Spread the draws at an atom uniformly over its jump in the CDF, with noise that is seeded by `x`."""
        values = np.asarray(x, dtype=float)
        noise = np.random.default_rng(crc32(values.tobytes())).uniform(size=values.shape)
        return special.ndtri(self.cdf(values) - noise * self._get_atom_mass(values))

    def from_score(self, score: ArrayLike) -> Array:
        probability = special.ndtr(score)
        low, high = np.full(np.shape(score), -MAX_ARCSINH), np.full(np.shape(score), MAX_ARCSINH)
        for _ in range(BISECTION_STEPS):
            middle = (low + high) / 2
            is_upper_bound = self.cdf(np.sinh(middle)) >= probability
            low, high = np.where(is_upper_bound, low, middle), np.where(is_upper_bound, middle, high)
        quantiles = np.sinh(high)
        for atom in self.atoms:
            quantiles = np.where(np.isclose(quantiles, atom, rtol=1e-12, atol=1e-12), atom, quantiles)
        return quantiles[()]

    def _get_atom_mass(self, values: Array) -> Array:
        return sum((mass * (values == atom) for atom, mass in self.atoms.items()), np.zeros(values.shape))


def build_truncated(distribution: Any, lower: float = -inf, upper: float = inf) -> Marginal:
    """Condition `distribution` on lying from `lower` to `upper`, inclusive."""
    base = as_marginal(distribution)
    if base.discrete:
        mass = base.pdf(COUNT_SUPPORT) * (lower <= COUNT_SUPPORT) * (upper >= COUNT_SUPPORT)
        return Categorical(mass / mass.sum())
    lower_tail, interval_probability = base.cdf(lower), base.cdf(upper) - base.cdf(lower)
    return CdfMarginal(
        lambda x: (base.cdf(x) - lower_tail) / interval_probability,
        lambda x: base.pdf(x) * ((lower <= x) & (x <= upper)) / interval_probability,
    )


def build_censored(distribution: Any, lower: float = -inf, upper: float = inf) -> Marginal:
    """Clip `distribution` to `lower` and `upper`, which become atoms."""
    base = as_marginal(distribution)
    if base.discrete:
        return Categorical(np.bincount(np.clip(COUNT_SUPPORT, lower, upper).astype(int), base.pdf(COUNT_SUPPORT)))
    return CdfMarginal(
        lambda x: np.select([x < lower, x >= upper], [0, 1], base.cdf(x)),
        lambda x: base.pdf(x) * ((lower < x) & (x < upper)),
        {lower: float(base.cdf(lower)), upper: float(1 - base.cdf(upper))},
    )


def build_mixture(weights: Sequence[float] | Array, distributions: Sequence[Any]) -> Marginal:
    """Mix `distributions`, which are all discrete or all continuous, with these `weights`."""
    components = [(weight, as_marginal(distribution)) for weight, distribution in zip(weights, distributions)]

    def pdf(x: Array) -> Array:
        return np.sum([weight * component.pdf(x) for weight, component in components], axis=0)

    if components[0][1].discrete:
        return Categorical(pdf(COUNT_SUPPORT))
    return CdfMarginal(lambda x: np.sum([weight * component.cdf(x) for weight, component in components], axis=0), pdf)


def build_zero_inflated(psi: float, distribution: Any) -> Marginal:
    """Build a variable that follows `distribution` with probability `psi`, and is otherwise zero."""
    return build_mixture([1 - psi, psi], [Categorical(np.ones(1)), distribution])


def build_hurdle(psi: float, distribution: Any) -> Marginal:
    """Build a variable that is a positive draw from `distribution` with probability `psi`, and otherwise zero."""
    base = as_marginal(distribution)
    if base.discrete:
        return build_zero_inflated(psi, build_truncated(base, lower=1))
    return CdfMarginal(lambda x: (1 - psi) * (x >= 0) + psi * base.cdf(x), lambda x: psi * base.pdf(x), {0.0: 1 - psi})


def build_kumaraswamy(a: float, b: float) -> Marginal:
    """Build the distribution of X, where X^`a` follows Beta(1, `b`)."""
    power = stats.beta(1, b)
    return CdfMarginal(
        lambda x: power.cdf(np.clip(x, 0, 1) ** a),
        lambda x: (x > 0) * power.pdf(np.abs(x) ** a) * a * np.abs(x) ** (a - 1),
    )


def build_von_mises(mu: float, kappa: float) -> Marginal:
    """Build the von Mises distribution on -pi to pi, for any `mu`. SciPy's CDF increases by one in each period."""
    unwrapped = stats.vonmises(kappa, mu)
    return CdfMarginal(lambda x: unwrapped.cdf(x) - unwrapped.cdf(-pi), lambda x: unwrapped.pdf(x) * (np.abs(x) <= pi))


def build_discrete_weibull(q: float, beta: float) -> Marginal:
    """Build the distribution with Pr(X >= k) = `q`^(k^`beta`)."""
    return Categorical(q ** (COUNT_SUPPORT**beta) - q ** ((COUNT_SUPPORT + 1) ** beta))


def build_ordinal(latent: Any, cutpoints: Array) -> Categorical:
    """Build the distribution of the number of `cutpoints` below a draw from `latent`."""
    return Categorical(np.diff(latent.cdf([-inf, *cutpoints, inf])))
