"""Normal data with a known mean.

sigma2 ~ Inv-chi2(nu0, sigma0_sq)
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import lgamma, log, pi

import numpy as np

from ..distributions.scores import Array
from ..errors import validate_type
from ..marginals import Marginal, StudentT, scaled_inv_chi2
from ..posterior import DrawArrays
from ..stats import Stats
from .independent import ProductPosterior
from .variance import build_variance_forms, build_variance_marginals, get_variance_form


@dataclass(frozen=True)
class KnownMean(ProductPosterior):
    """sigma2 ~ Inv-chi2(nu, sigma_sq), for data whose mean is known to be `mu`.

    Gelman et al., Bayesian Data Analysis, 3rd edition, section 2.6.
    """

    mu: float
    nu: float
    sigma_sq: float
    log_evidence: float = field(default=0.0, compare=False)

    parameters = ("sigma2",)
    forms = build_variance_forms("sigma2")

    def update(self, data: Stats) -> "KnownMean":
        """Condition on `data`: nu gains n, and nu sigma_sq the sum of squares about mu."""
        validate_type("data", data, Stats)
        nu = self.nu + data.n
        squares_about_mu = data.sum_of_squares + data.n * (data.mean - self.mu) ** 2
        posterior = KnownMean(self.mu, nu, (self.nu * self.sigma_sq + squares_about_mu) / nu)
        log_marginal_likelihood = posterior._log_normaliser - self._log_normaliser - data.n / 2 * log(pi)
        return replace(posterior, log_evidence=self.log_evidence + log_marginal_likelihood)

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        return {
            **build_variance_marginals(scaled_inv_chi2(self.nu, self.sigma_sq)),
            "y_new": StudentT(self.nu, self.mu, self.sigma_sq),
        }

    def predict(self, draws: DrawArrays, rng: np.random.Generator) -> dict[str, Array]:
        return {"y_new": rng.normal(self.mu, get_variance_form("sigma", draws))}

    @property
    def _log_normaliser(self) -> float:
        return lgamma(self.nu / 2) - self.nu / 2 * log(self.nu * self.sigma_sq)


def build_prior(mu: float, nu0: float, sigma0_sq: float) -> KnownMean:
    """Return the prior with variance `sigma0_sq` from `nu0` pseudo-observations, about the known mean `mu`."""
    return KnownMean(mu, nu0, sigma0_sq)


def compute_posterior(data: Stats, **hyperparameters: float) -> KnownMean:
    """Update `build_prior(**hyperparameters)` with `data`."""
    return build_prior(**hyperparameters).update(data)
