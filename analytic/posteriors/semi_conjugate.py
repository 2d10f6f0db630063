"""Normal data under independent priors on the mean and the variance (Hoff 2009, chapter 6).

mu ~ N(mu0, tau0_sq)        sigma2 ~ Inv-chi2(nu0, sigma0_sq)

Given sigma2, mu is normal. With mu integrated out,

p(sigma2 | y) ∝ Inv-chi2(sigma2 | nu0, sigma0_sq) sigma2^(-(n - 1)/2) exp(-(n - 1) s^2 / (2 sigma2))
                N(ybar | mu0, tau0_sq + sigma2 / n),

which is integrated numerically over log sigma2.
"""

from functools import cached_property
from math import lgamma, log, pi

import numpy as np
from numpy.typing import ArrayLike

from ..distributions import mixture
from ..distributions.mixture import HeavyTailedMixture, MixtureMarginals, Normals
from ..distributions.scores import Array
from ..integration.quadrature import LOG_SCALE_EDGES, LogIntegratedMarginal, Quadrature
from ..marginals import Marginal, Normal, normal_logpdf, scaled_inv_chi2
from ..posterior import DrawArrays, ImproperPosterior, Mode, Posterior
from ..stats import Stats
from .independent import Independent
from .variance import build_variance_forms, get_variance_form


class SemiConjugate(Posterior):
    """The prior of sigma2 is given as an inverse gamma: `shape0` = nu0 / 2, and `scale0` = nu0 sigma0_sq / 2."""

    parameters = ("sigma2", "mu")
    forms = build_variance_forms("sigma2")
    kind = "integrated"
    method = "quadrature over sigma2"

    def __init__(self, data: Stats, mu0: float, tau0_sq: float, shape0: float, scale0: float) -> None:
        self.data, self.mu0, self.tau0_sq = data, mu0, tau0_sq
        shape, scale = shape0 + (data.n - 1) / 2, scale0 + data.sum_of_squares / 2
        if shape <= 0 or scale <= 0:
            raise ImproperPosterior("there are too few distinct observations for an improper prior on sigma2")
        mode = log(scale / shape)

        def compute_log_kernel(log_sigma2: Array) -> Array:
            # Relative to its mode, the inverse gamma's kernel does not cancel when n is large.
            inverse_gamma = -shape * (log_sigma2 - mode + np.expm1(mode - log_sigma2))
            return inverse_gamma + normal_logpdf(data.mean, mu0, tau0_sq + np.exp(log_sigma2) / data.n)

        self._log_sigma2 = Quadrature(compute_log_kernel, np.union1d(LOG_SCALE_EDGES, mode))
        self._tail_index = shape + 1 / 2
        if shape0 > 0 and scale0 > 0:
            prior_constant = shape0 * log(scale0) - lgamma(shape0)
            likelihood_constant = -((data.n - 1) * log(2 * pi) + log(data.n)) / 2
            self.log_evidence = (
                prior_constant + likelihood_constant - shape * (mode + 1) + self._log_sigma2.log_integral
            )

    def condition_mu(self, sigma2: ArrayLike) -> Normals:
        """Return mu given `sigma2`: mu0 and ybar, weighted by their precisions 1 / tau0_sq and n / sigma2."""
        variance = 1 / (1 / self.tau0_sq + self.data.n / np.asarray(sigma2))
        return Normals(self.data.mean + variance / self.tau0_sq * (self.mu0 - self.data.mean), variance)

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        mu, y_new = self._mixtures.marginals
        sigma2 = LogIntegratedMarginal(self._log_sigma2, 1, self._tail_index)
        mu_variance = mixture.integrate_variance(
            self._log_sigma2, lambda log_sigma2: self.condition_mu(np.exp(log_sigma2)), mu.centre
        )
        y_new_variance = None if sigma2.mean is None else sigma2.mean + mu_variance
        return {
            "mu": HeavyTailedMixture(mu.weights, mu.components, mu_variance),
            "sigma2": sigma2,
            "sigma": LogIntegratedMarginal(self._log_sigma2, 0.5, 2 * self._tail_index),
            "precision": LogIntegratedMarginal(self._log_sigma2, -1),
            "y_new": HeavyTailedMixture(y_new.weights, y_new.components, y_new_variance, 2 * self._tail_index),
        }

    @cached_property
    def error(self) -> float:  # type: ignore[override]
        return max(self._log_sigma2.error, self._log_sigma2.table.error, self._mixtures.error)

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        return mixture.find_scale_modes("sigma2", self.marginal("sigma2"), self._log_sigma2)

    def log_density(self, draws: DrawArrays) -> Array:
        sigma2 = get_variance_form("sigma2", draws)
        return self.marginal("sigma2").logpdf(sigma2) + self.condition_mu(sigma2).logpdf(draws["mu"])

    def to_scores(self, draws: DrawArrays) -> Array:
        sigma2 = get_variance_form("sigma2", draws)
        return np.stack([self.marginal("sigma2").to_score(sigma2), self.condition_mu(sigma2).to_score(draws["mu"])])

    def from_scores(self, scores: Array) -> dict[str, Array]:
        sigma2 = self.marginal("sigma2").from_score(scores[0])
        return {"sigma2": sigma2, "mu": self.condition_mu(sigma2).from_score(scores[1])}

    def predict(self, draws: DrawArrays, rng: np.random.Generator) -> dict[str, Array]:
        return {"y_new": rng.normal(draws["mu"], get_variance_form("sigma", draws))}

    @cached_property
    def _mixtures(self) -> MixtureMarginals:
        def condition_on_log_sigma2(log_sigma2: Array) -> Normals:
            mean, variance = self.condition_mu(sigma2 := np.exp(log_sigma2))
            return Normals(np.stack([mean, mean]), np.stack([variance, variance + sigma2]))

        return mixture.marginalise_scale(self._log_sigma2, condition_on_log_sigma2)


class _SemiConjugatePrior(Independent):
    def predict(self, draws: DrawArrays, rng: np.random.Generator) -> dict[str, Array]:
        return {"y_new": rng.normal(draws["mu"], np.sqrt(draws["sigma2"]))}


def build_prior(mu0: float, tau0_sq: float, nu0: float, sigma0_sq: float) -> Independent:
    """Return the prior mu ~ N(`mu0`, `tau0_sq`) and, independently, sigma2 ~ Inv-chi2(`nu0`, `sigma0_sq`)."""
    return _SemiConjugatePrior({"sigma2": scaled_inv_chi2(nu0, sigma0_sq), "mu": Normal(mu0, tau0_sq)})


def compute_posterior(data: Stats, mu0: float, tau0_sq: float, nu0: float, sigma0_sq: float) -> SemiConjugate:
    """Compute the posterior from a sample's statistics, under `build_prior` with these hyperparameters."""
    return SemiConjugate(data, mu0, tau0_sq, nu0 / 2, nu0 * sigma0_sq / 2)
