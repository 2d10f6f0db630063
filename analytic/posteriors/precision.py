"""Normal data under the Normal-Gamma prior, in terms of the precision, 1 / sigma2.

mu | precision ~ N(mu0, 1 / (kappa0 precision))        precision ~ Gamma(shape, rate)
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import lgamma, log, pi

import numpy as np

from ..distributions.scores import Array
from ..errors import validate_type
from ..marginals import Marginal, StudentT, gamma, normal_logpdf
from ..posterior import DrawArrays, Posterior
from ..stats import Stats
from .variance import build_variance_forms, build_variance_marginals, get_variance_form


@dataclass(frozen=True)
class NormalGamma(Posterior):
    """mu | precision ~ N(mu, 1 / (kappa precision)) and precision ~ Gamma(shape, rate): a prior, or a posterior.

    Hoff, A First Course in Bayesian Statistical Methods, section 5.3.
    """

    mu: float
    kappa: float
    shape: float
    rate: float
    log_evidence: float | None = field(default=None, compare=False)

    parameters = ("precision", "mu")
    forms = build_variance_forms("precision")
    # The first score rises with sigma2, as in every other family.
    score_names = ("sigma2", "mu")

    def update(self, data: Stats) -> "NormalGamma":
        """Condition on `data`: kappa gains n, the shape n / 2, and the rate half the within and between squares."""
        validate_type("data", data, Stats)
        kappa = self.kappa + data.n
        mu = data.mean + self.kappa / kappa * (self.mu - data.mean)
        shape = self.shape + data.n / 2
        distance = self.kappa * data.n / kappa * (data.mean - self.mu) ** 2
        posterior = NormalGamma(mu, kappa, shape, self.rate + (data.sum_of_squares + distance) / 2)
        if self.log_evidence is None:
            return posterior
        log_marginal_likelihood = posterior._log_normaliser - self._log_normaliser - data.n / 2 * log(2 * pi)
        return replace(posterior, log_evidence=self.log_evidence + log_marginal_likelihood)

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        return {
            "mu": StudentT(2 * self.shape, self.mu, self.rate / (self.shape * self.kappa)),
            **build_variance_marginals(gamma(self.shape, self.rate)),
            "y_new": StudentT(2 * self.shape, self.mu, self.rate / self.shape * (1 + 1 / self.kappa)),
        }

    def log_density(self, draws: DrawArrays) -> Array:
        precision = get_variance_form("precision", draws)
        mu_log_density = normal_logpdf(draws["mu"], self.mu, 1 / (self.kappa * precision))
        return self.marginal("precision").logpdf(precision) + mu_log_density

    def to_scores(self, draws: DrawArrays) -> Array:
        precision = get_variance_form("precision", draws)
        mu_score = (draws["mu"] - self.mu) * np.sqrt(self.kappa * precision)
        return np.stack([-self.marginal("precision").to_score(precision), mu_score])

    def from_scores(self, scores: Array) -> dict[str, Array]:
        precision = self.marginal("precision").from_score(-scores[0])
        return {"precision": precision, "mu": self.mu + scores[1] / np.sqrt(self.kappa * precision)}

    def predict(self, draws: DrawArrays, rng: np.random.Generator) -> dict[str, Array]:
        return {"y_new": rng.normal(draws["mu"], get_variance_form("sigma", draws))}

    @property
    def _log_normaliser(self) -> float:
        return lgamma(self.shape) - self.shape * log(self.rate) - log(self.kappa) / 2


def build_prior(mu0: float, kappa0: float, shape: float, rate: float) -> NormalGamma:
    """Return the prior with mean `mu0` from `kappa0` pseudo-observations, and a Gamma(`shape`, `rate`) precision."""
    return NormalGamma(mu0, kappa0, shape, rate, log_evidence=0.0)


def compute_posterior(data: Stats, **hyperparameters: float) -> NormalGamma:
    """Update `build_prior(**hyperparameters)` with `data`."""
    return build_prior(**hyperparameters).update(data)
