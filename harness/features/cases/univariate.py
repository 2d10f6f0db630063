"""PyMC's univariate distributions, each beside SciPy's or a textbook's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import exp, sqrt
from typing import Any

from scipy import special, stats

from ....analytic.distributions.from_scipy import as_marginal
from ....analytic.features import textbook
from ....analytic.marginals import Marginal


@dataclass(frozen=True)
class Univariate:
    """`exact` takes PyMC's parameters, with three values each in `vectors`. `at` are ascending typical values."""

    name: str
    exact: Callable[..., Any]
    at: tuple[float, float, float]
    vectors: Mapping[str, list[Any]]

    def build_element(self, index: int, only: str | None = None) -> Marginal:
        """Return the marginal at value `index` of every parameter, or of `only` that one and value 0 of the others."""
        parameters = {name: values[index if only in (None, name) else 0] for name, values in self.vectors.items()}
        return as_marginal(self.exact(**parameters))


def _define(name: str, exact: Callable[..., Any], at: tuple[float, float, float], **vectors: list[Any]) -> Univariate:
    return Univariate(name, exact, at, vectors)


def _build_negative_binomial(mu: float, alpha: float) -> Any:
    return stats.nbinom(alpha, alpha / (mu + alpha))


def _build_gamma(alpha: float, beta: float) -> Any:
    return stats.gamma(alpha, scale=1 / beta)


def _build_log_normal(mu: float, sigma: float) -> Any:
    return stats.lognorm(sigma, scale=exp(mu))


def _build_truncated_normal(mu: float, sigma: float, lower: float, upper: float) -> Any:
    return stats.truncnorm((lower - mu) / sigma, (upper - mu) / sigma, mu, sigma)


def _build_beta_by_mean(mu: float, nu: float) -> Any:
    return stats.beta(mu * nu, (1 - mu) * nu)


# No value is 0 or 1, where a square, a root or a reciprocal would go unnoticed.
MU, SIGMA, NU = [0.7, -1.3, 2.4], [1.6, 0.6, 2.7], [4.5, 2.6, 9.5]
SHAPE, RATE, MEAN = [2.3, 4.1, 1.4], [1.7, 0.6, 2.9], [3.4, 1.3, 6.2]
P, PSI, N = [0.35, 0.62, 0.18], [0.72, 0.44, 0.87], [9, 7, 14]
LOWER, UPPER = [-0.9, -2.2, 0.3], [2.8, 1.9, 4.4]
REAL, POSITIVE, UNIT, COUNT = (-0.4, 0.9, 1.8), (0.6, 1.3, 2.8), (0.22, 0.47, 0.81), (2, 3, 6)

# fmt: off
UNIVARIATE = (
    _define("Normal", lambda mu, sigma: stats.norm(mu, sigma), REAL, mu=MU, sigma=SIGMA),
    _define("Uniform", lambda lower, upper: stats.uniform(lower, upper - lower), REAL, lower=LOWER, upper=UPPER),
    _define("TruncatedNormal", _build_truncated_normal, REAL, mu=MU, sigma=SIGMA, lower=LOWER, upper=UPPER),
    _define("HalfNormal", lambda sigma: stats.halfnorm(0, sigma), POSITIVE, sigma=SIGMA),
    _define("Beta", lambda alpha, beta: stats.beta(alpha, beta), UNIT, alpha=SHAPE, beta=RATE),
    _define("Kumaraswamy", textbook.build_kumaraswamy, UNIT, a=SHAPE, b=RATE),
    _define("Exponential", lambda lam: stats.expon(0, 1 / lam), POSITIVE, lam=RATE),
    _define("Laplace", lambda mu, b: stats.laplace(mu, b), REAL, mu=MU, b=SIGMA),
    _define("AsymmetricLaplace", lambda kappa, mu, b: stats.laplace_asymmetric(kappa, mu, 1 / b), REAL,
        kappa=RATE, mu=MU, b=SIGMA),
    _define("LogNormal", _build_log_normal, POSITIVE, mu=MU, sigma=SIGMA),
    _define("StudentT", lambda nu, mu, sigma: stats.t(nu, mu, sigma), REAL, nu=NU, mu=MU, sigma=SIGMA),
    _define("HalfStudentT", lambda nu, sigma: textbook.build_truncated(stats.t(nu, 0, sigma), 0), POSITIVE,
        nu=NU, sigma=SIGMA),
    _define("SkewStudentT", lambda a, b, mu, sigma: stats.jf_skew_t(a, b, mu, sigma), REAL,
        a=SHAPE, b=NU, mu=MU, sigma=SIGMA),
    _define("Pareto", lambda alpha, m: stats.pareto(alpha, scale=m), (1.9, 2.8, 4.3), alpha=SHAPE, m=SIGMA),
    _define("Cauchy", lambda alpha, beta: stats.cauchy(alpha, beta), REAL, alpha=MU, beta=SIGMA),
    _define("HalfCauchy", lambda beta: stats.halfcauchy(0, beta), POSITIVE, beta=SIGMA),
    _define("Gamma", _build_gamma, POSITIVE, alpha=SHAPE, beta=RATE),
    _define("InverseGamma", lambda alpha, beta: stats.invgamma(alpha, scale=beta), POSITIVE, alpha=SHAPE, beta=RATE),
    _define("ChiSquared", lambda nu: stats.chi2(nu), POSITIVE, nu=NU),
    _define("Weibull", lambda alpha, beta: stats.weibull_min(alpha, scale=beta), (0.4, 0.7, 1.1),
        alpha=SHAPE, beta=RATE),
    _define("Wald", lambda mu, lam: stats.invgauss(mu / lam, 0, lam), POSITIVE, mu=MEAN, lam=RATE),
    _define("ExGaussian", lambda mu, sigma, nu: stats.exponnorm(nu / sigma, mu, sigma), REAL,
        mu=MU, sigma=SIGMA, nu=MEAN),
    _define("VonMises", textbook.build_von_mises, REAL, mu=MU, kappa=SHAPE),
    _define("SkewNormal", lambda mu, sigma, alpha: stats.skewnorm(alpha, mu, sigma), REAL,
        mu=MU, sigma=SIGMA, alpha=[2.2, -1.4, 0.6]),
    _define("Triangular", lambda lower, c, upper: stats.triang((c - lower) / (upper - lower), lower, upper - lower),
        REAL, lower=LOWER, c=[0.6, -0.3, 1.7], upper=UPPER),
    _define("Gumbel", lambda mu, beta: stats.gumbel_r(mu, beta), REAL, mu=MU, beta=SIGMA),
    _define("Rice", lambda nu, sigma: stats.rice(nu / sigma, scale=sigma), POSITIVE, nu=MEAN, sigma=SIGMA),
    _define("Logistic", lambda mu, s: stats.logistic(mu, s), REAL, mu=MU, s=SIGMA),
    _define("LogitNormal", lambda mu, sigma: stats.johnsonsb(-mu / sigma, 1 / sigma), UNIT, mu=MU, sigma=SIGMA),
    _define("Moyal", lambda mu, sigma: stats.moyal(mu, sigma), REAL, mu=MU, sigma=SIGMA),
    _define("Bernoulli", lambda p: stats.bernoulli(p), (0, 1, 2), p=P),
    _define("Binomial", lambda n, p: stats.binom(n, p), COUNT, n=N, p=P),
    _define("BetaBinomial", lambda n, alpha, beta: stats.betabinom(n, alpha, beta), COUNT, n=N, alpha=SHAPE, beta=RATE),
    _define("Poisson", lambda mu: stats.poisson(mu), COUNT, mu=MEAN),
    _define("NegativeBinomial", _build_negative_binomial, COUNT, mu=MEAN, alpha=SHAPE),
    _define("Geometric", lambda p: stats.geom(p), COUNT, p=P),
    _define("HyperGeometric", lambda N, k, n: stats.hypergeom(N, k, n), COUNT, N=[25, 18, 41], k=[11, 8, 15], n=N),
    _define("DiscreteUniform", lambda lower, upper: stats.randint(lower, upper + 1), COUNT, lower=[2, 3, 5], upper=N),
    _define("DiscreteWeibull", textbook.build_discrete_weibull, COUNT, q=PSI, beta=[1.3, 0.8, 1.7]),
    _define("ZeroInflatedPoisson", lambda psi, mu: textbook.build_zero_inflated(psi, stats.poisson(mu)), (0, 2, 5),
        psi=PSI, mu=MEAN),
    _define("ZeroInflatedBinomial", lambda psi, n, p: textbook.build_zero_inflated(psi, stats.binom(n, p)), (0, 2, 5),
        psi=PSI, n=N, p=P),
    _define("ZeroInflatedNegativeBinomial",
        lambda psi, **parameters: textbook.build_zero_inflated(psi, _build_negative_binomial(**parameters)),
        (0, 2, 5), psi=PSI, mu=MEAN, alpha=SHAPE),
    _define("HurdlePoisson", lambda psi, mu: textbook.build_hurdle(psi, stats.poisson(mu)), (0, 2, 5),
        psi=PSI, mu=MEAN),
    _define("HurdleNegativeBinomial",
        lambda psi, **parameters: textbook.build_hurdle(psi, _build_negative_binomial(**parameters)), (0, 2, 5),
        psi=PSI, mu=MEAN, alpha=SHAPE),
    _define("HurdleGamma", lambda psi, **parameters: textbook.build_hurdle(psi, _build_gamma(**parameters)),
        (0.0, 1.3, 2.8), psi=PSI, alpha=SHAPE, beta=RATE),
    _define("HurdleLogNormal", lambda psi, **parameters: textbook.build_hurdle(psi, _build_log_normal(**parameters)),
        (0.0, 1.3, 2.8), psi=PSI, mu=MU, sigma=SIGMA),
)

# Separate from the plain one, so that its known fault hides no other.
SHIFTED_WALD = _define("Wald", lambda mu, lam, alpha: stats.invgauss(mu / lam, alpha, lam), POSITIVE,
                       mu=MEAN, lam=RATE, alpha=[0.3, 0.45, 0.15])

# PyMC turns these parameters into the usual ones before it draws or evaluates anything, so the density shows both.
OTHER_PARAMETERS = (
    _define("Normal", lambda mu, tau: stats.norm(mu, 1 / sqrt(tau)), REAL, mu=MU, tau=RATE),
    _define("HalfNormal", lambda tau: stats.halfnorm(0, 1 / sqrt(tau)), POSITIVE, tau=RATE),
    _define("LogNormal", lambda mu, tau: _build_log_normal(mu, 1 / sqrt(tau)), POSITIVE, mu=MU, tau=RATE),
    _define("StudentT", lambda nu, mu, lam: stats.t(nu, mu, 1 / sqrt(lam)), REAL, nu=NU, mu=MU, lam=RATE),
    _define("Beta", _build_beta_by_mean, UNIT, mu=P, nu=NU),
    _define("Beta", lambda mu, sigma: _build_beta_by_mean(mu, mu * (1 - mu) / sigma**2 - 1), UNIT,
        mu=P, sigma=[0.2, 0.3, 0.12]),
    _define("Gamma", lambda mu, sigma: _build_gamma((mu / sigma) ** 2, mu / sigma**2), POSITIVE, mu=MEAN, sigma=SIGMA),
    _define("InverseGamma", lambda mu, sigma: stats.invgamma(2 + (mu / sigma) ** 2, scale=mu * (1 + (mu / sigma) ** 2)),
        POSITIVE, mu=MEAN, sigma=SIGMA),
    _define("Exponential", lambda scale: stats.expon(0, scale), POSITIVE, scale=SIGMA),
    _define("Wald", lambda mu, phi: stats.invgauss(1 / phi, 0, mu * phi), POSITIVE, mu=MEAN, phi=RATE),
    SHIFTED_WALD,
    _define("Rice", lambda b, sigma: stats.rice(b, scale=sigma), POSITIVE, b=RATE, sigma=SIGMA),
    _define("AsymmetricLaplace", lambda q, mu, b: stats.laplace_asymmetric(sqrt(q / (1 - q)), mu, 1 / b), REAL,
        q=P, mu=MU, b=SIGMA),
    _define("Bernoulli", lambda logit_p: stats.bernoulli(special.expit(logit_p)), (0, 1, 2), logit_p=MU),
    _define("Binomial", lambda n, logit_p: stats.binom(n, special.expit(logit_p)), COUNT, n=N, logit_p=MU),
    _define("NegativeBinomial", lambda n, p: stats.nbinom(n, p), COUNT, n=SHAPE, p=P),
)
# fmt: on
