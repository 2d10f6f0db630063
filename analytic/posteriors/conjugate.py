"""Normal data under the conjugate N-Inv-chi2 prior.

mu | sigma2 ~ N(mu0, sigma2 / kappa0)        sigma2 ~ Inv-chi2(nu0, sigma0_sq)
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import lgamma, log, pi

import numpy as np

from ..distributions.scores import Array
from ..errors import validate_type
from ..marginals import Marginal, Normal, StudentT, normal_logpdf, scaled_inv_chi2
from ..posterior import DrawArrays, Posterior
from ..stats import Stats
from .variance import build_variance_forms, build_variance_marginals, get_variance_form


@dataclass(frozen=True)
class NormalInvChi2(Posterior):
    """mu | sigma2 ~ N(mu, sigma2 / kappa) and sigma2 ~ Inv-chi2(nu, sigma_sq): a prior, or a posterior.

    Gelman et al., Bayesian Data Analysis, 3rd edition, section 3.3.
    """

    mu: float
    kappa: float
    nu: float
    sigma_sq: float
    log_evidence: float | None = field(default=None, compare=False)

    parameters = ("sigma2", "mu")
    forms = build_variance_forms("sigma2")

    def compute_sums_of_squares(self, data: Stats) -> tuple[float, float, float]:
        """Return the terms of nu_n sigma_n^2: from the prior, the sample, and the distance between their means."""
        distance = self.kappa * data.n / (self.kappa + data.n) * (data.mean - self.mu) ** 2
        return self.nu * self.sigma_sq, data.sum_of_squares, distance

    def update(self, data: Stats) -> "NormalInvChi2":
        """Condition on `data`: kappa and nu gain n, mu becomes the weighted mean, and the sums of squares add."""
        validate_type("data", data, Stats)
        kappa = self.kappa + data.n
        nu = self.nu + data.n
        mu = data.mean + self.kappa / kappa * (self.mu - data.mean)
        posterior = NormalInvChi2(mu, kappa, nu, sum(self.compute_sums_of_squares(data)) / nu)
        if self.log_evidence is None:
            return posterior
        log_marginal_likelihood = posterior._log_normaliser - self._log_normaliser - data.n / 2 * log(pi)
        return replace(posterior, log_evidence=self.log_evidence + log_marginal_likelihood)

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        return {
            "mu": StudentT(self.nu, self.mu, self.sigma_sq / self.kappa),
            **build_variance_marginals(scaled_inv_chi2(self.nu, self.sigma_sq)),
            "y_new": StudentT(self.nu, self.mu, self.sigma_sq * (1 + 1 / self.kappa)),
        }

    def condition_mu(self, sigma2: float) -> Normal:
        """Return the distribution of mu given `sigma2`."""
        return Normal(self.mu, sigma2 / self.kappa)

    def log_density(self, draws: DrawArrays) -> Array:
        sigma2 = get_variance_form("sigma2", draws)
        mu_log_density = normal_logpdf(draws["mu"], self.mu, sigma2 / self.kappa)
        return self.marginal("sigma2").logpdf(sigma2) + mu_log_density

    def to_scores(self, draws: DrawArrays) -> Array:
        sigma2 = get_variance_form("sigma2", draws)
        mu_score = (draws["mu"] - self.mu) / np.sqrt(sigma2 / self.kappa)
        return np.stack([self.marginal("sigma2").to_score(sigma2), mu_score])

    def from_scores(self, scores: Array) -> dict[str, Array]:
        sigma2 = self.marginal("sigma2").from_score(scores[0])
        return {"sigma2": sigma2, "mu": self.mu + np.sqrt(sigma2 / self.kappa) * scores[1]}

    def predict(self, draws: DrawArrays, rng: np.random.Generator) -> dict[str, Array]:
        return {"y_new": rng.normal(draws["mu"], get_variance_form("sigma", draws))}

    @property
    def _log_normaliser(self) -> float:
        return lgamma(self.nu / 2) - self.nu / 2 * log(self.nu * self.sigma_sq) - log(self.kappa) / 2


def build_prior(mu0: float, kappa0: float, nu0: float, sigma0_sq: float) -> NormalInvChi2:
    """Return the prior with mean `mu0` from `kappa0` pseudo-observations, and variance `sigma0_sq` from `nu0`."""
    return NormalInvChi2(mu0, kappa0, nu0, sigma0_sq, log_evidence=0.0)


def compute_posterior(data: Stats, **hyperparameters: float) -> NormalInvChi2:
    """Update `build_prior(**hyperparameters)` with `data`."""
    return build_prior(**hyperparameters).update(data)
