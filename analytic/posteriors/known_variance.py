"""Normal data with a known variance.

mu ~ N(mu0, tau0_sq)
"""

from dataclasses import dataclass, field
from functools import cached_property
from math import log, pi, sqrt

import numpy as np

from ..distributions.scores import Array
from ..errors import validate_type
from ..marginals import Marginal, Normal, normal_logpdf
from ..posterior import DrawArrays
from ..stats import Stats
from .independent import ProductPosterior


@dataclass(frozen=True)
class KnownVariance(ProductPosterior):
    """mu ~ N(mu, tau_sq), for data whose variance is known to be `sigma2`.

    Gelman et al., Bayesian Data Analysis, 3rd edition, section 2.5.
    """

    mu: float
    tau_sq: float
    sigma2: float
    log_evidence: float = field(default=0.0, compare=False)

    parameters = ("mu",)

    def update(self, data: Stats) -> "KnownVariance":
        """Condition on `data`: the precision 1 / tau_sq gains n / sigma2, and mu is the precision-weighted mean."""
        validate_type("data", data, Stats)
        tau_sq = 1 / (1 / self.tau_sq + data.n / self.sigma2)
        mu = data.mean + tau_sq / self.tau_sq * (self.mu - data.mean)
        mean_log_density = float(normal_logpdf(data.mean, self.mu, self.tau_sq + self.sigma2 / data.n))
        residual_deviance = (data.n - 1) * log(2 * pi * self.sigma2) + data.sum_of_squares / self.sigma2 + log(data.n)
        return KnownVariance(mu, tau_sq, self.sigma2, self.log_evidence + mean_log_density - residual_deviance / 2)

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        return {"mu": Normal(self.mu, self.tau_sq), "y_new": Normal(self.mu, self.tau_sq + self.sigma2)}

    def predict(self, draws: DrawArrays, rng: np.random.Generator) -> dict[str, Array]:
        return {"y_new": rng.normal(draws["mu"], sqrt(self.sigma2))}


def build_prior(mu0: float, tau0_sq: float, sigma2: float) -> KnownVariance:
    """Return the prior mu ~ N(`mu0`, `tau0_sq`), with the known variance `sigma2`."""
    return KnownVariance(mu0, tau0_sq, sigma2)


def compute_posterior(data: Stats, **hyperparameters: float) -> KnownVariance:
    """Update `build_prior(**hyperparameters)` with `data`."""
    return build_prior(**hyperparameters).update(data)
