"""Estimates with known standard errors, whose true values come from one normal distribution.

y_j ~ N(theta_j, se_j^2)      theta_j ~ N(mu, tau^2)      mu ~ N(mu0, mu_sd^2)      tau ~ half-Cauchy(tau_scale)

Given tau, all the rest is normal (Gelman et al., Bayesian Data Analysis, section 5.4). For any value of mu,

p(tau | y) ∝ p(tau) p(mu) prod_j N(y_j | mu, se_j^2 + tau^2) / p(mu | tau, y),

which is integrated numerically over log tau.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log, pi

import numpy as np

from ..distributions import mixture
from ..distributions.mixture import HeavyTailedMixture, MixtureMarginals, Normals
from ..distributions.scores import Array
from ..integration.quadrature import LOG_SCALE_EDGES, LogIntegratedMarginal, Quadrature
from ..marginals import Marginal, normal_logpdf
from ..posterior import DrawArrays, Mode, Posterior
from ..variables import Axis, Variable, get_element_names


@dataclass(frozen=True, eq=False)
class Estimates:
    """One estimate and its standard error for each labelled group."""

    y: Array
    se: Array
    labels: tuple[str, ...]


class Hierarchical(Posterior):
    """The scores are those of tau, of mu given tau, and of each theta given both."""

    kind = "integrated"
    method = "quadrature over tau"

    def __init__(self, data: Estimates, mu0: float, mu_sd: float, tau_scale: float) -> None:
        self.data, self.mu0, self.mu_sd, self.tau_scale = data, mu0, mu_sd, tau_scale
        self._theta_names = get_element_names("theta", [data.labels])
        self._log_tau = Quadrature(self._compute_log_joint, LOG_SCALE_EDGES / 2)  # tau is squared
        self.log_evidence = self._log_tau.log_integral

    def compute_log_prior(self, log_tau: Array) -> Array:
        """Compute the prior log density of `log_tau`, where tau is half-Cauchy."""
        log_ratio = log_tau - log(self.tau_scale)
        return log(2 / pi) - np.logaddexp(log_ratio, -log_ratio)

    def condition_mu(self, tau: Array) -> Normals:
        """Return mu given `tau`: mu0 and the y_j, weighted by their precisions 1 / mu_sd^2 and 1 / (se_j^2 + tau^2)."""
        # Subtracting the first estimate keeps a large common offset out of the sums.
        origin = self.data.y[0]
        precision, weighted_sum = 1 / self.mu_sd**2, (self.mu0 - origin) / self.mu_sd**2
        for y, se in zip(self.data.y, self.data.se):
            weight = 1 / (se**2 + tau**2)
            precision, weighted_sum = precision + weight, weighted_sum + weight * (y - origin)
        return Normals(origin + weighted_sum / precision, np.asarray(1 / precision))

    def condition_theta(self, mu: Array, tau: Array) -> Normals:
        """Return theta given `mu` and `tau`, groups first: y_j has weight tau^2 / (se_j^2 + tau^2), and mu the rest."""
        y, se = self._broadcast_data(tau)
        data_weight = tau**2 / (se**2 + tau**2)
        return Normals(mu + data_weight * (y - mu), data_weight * se**2)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return ("tau", "mu", *self._theta_names)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        groups = Axis("group", self.data.labels)
        return Variable("mu"), Variable("tau", support="positive"), Variable("theta", (groups,))

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        mu, *thetas = self._mixtures.marginals
        # For large tau, the prior falls as tau^-2, and each group's likelihood as 1 / tau.
        tau = LogIntegratedMarginal(self._log_tau, tail_index=len(thetas) + 1)
        mu_variance = mixture.integrate_variance(
            self._log_tau, lambda log_tau: self.condition_mu(np.exp(log_tau)), mu.centre
        )
        mu = HeavyTailedMixture(mu.weights, mu.components, mu_variance)
        return {"mu": mu, "tau": tau, **dict(zip(self._theta_names, thetas))}

    @cached_property
    def error(self) -> float:  # type: ignore[override]
        return max(self._log_tau.error, self._log_tau.table.error, self._mixtures.error)

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        return mixture.find_scale_modes("tau", self.marginal("tau"), self._log_tau)

    def log_density(self, draws: DrawArrays) -> Array:
        tau, mu = draws["tau"], draws["mu"]
        theta_log_density = self.condition_theta(mu, tau).logpdf(self._stack_thetas(draws)).sum(axis=0)
        return self.marginal("tau").logpdf(tau) + self.condition_mu(tau).logpdf(mu) + theta_log_density

    def to_scores(self, draws: DrawArrays) -> Array:
        tau, mu = draws["tau"], draws["mu"]
        hyperparameter_scores = [self.marginal("tau").to_score(tau), self.condition_mu(tau).to_score(mu)]
        theta_scores = self.condition_theta(mu, tau).to_score(self._stack_thetas(draws))
        return np.concatenate([hyperparameter_scores, theta_scores])

    def from_scores(self, scores: Array) -> dict[str, Array]:
        tau = self.marginal("tau").from_score(scores[0])
        mu = self.condition_mu(tau).from_score(scores[1])
        return dict(zip(self.parameters, [tau, mu, *self.condition_theta(mu, tau).from_score(scores[2:])]))

    def _compute_log_joint(self, log_tau: Array) -> Array:
        """Compute log p(log tau, y), with mu at its conditional mean."""
        tau = np.exp(log_tau)
        y, se = self._broadcast_data(tau)
        mu = self.condition_mu(tau)
        log_likelihood = normal_logpdf(y, mu.mean, se**2 + tau**2).sum(axis=0)
        log_prior = self.compute_log_prior(log_tau) + normal_logpdf(mu.mean, self.mu0, self.mu_sd**2)
        return log_prior + log_likelihood - mu.logpdf(mu.mean)

    @cached_property
    def _mixtures(self) -> MixtureMarginals:
        def condition_on_log_tau(log_tau: Array) -> Normals:
            tau = np.exp(log_tau)
            mu = self.condition_mu(tau)
            theta, (_, se) = self.condition_theta(mu.mean, tau), self._broadcast_data(tau)
            theta_variance = theta.variance + (se**2 / (se**2 + tau**2)) ** 2 * mu.variance
            return Normals(np.vstack([mu.mean, theta.mean]), np.vstack([mu.variance, theta_variance]))

        return mixture.marginalise_scale(self._log_tau, condition_on_log_tau)

    def _broadcast_data(self, draws: Array) -> tuple[Array, Array]:
        """Return y and se, shaped to broadcast against `draws`."""
        shape = (-1,) + (1,) * np.ndim(draws)
        return self.data.y.reshape(shape), self.data.se.reshape(shape)

    def _stack_thetas(self, draws: DrawArrays) -> Array:
        return np.array([draws[name] for name in self._theta_names])


def compute_posterior(data: Estimates, mu0: float, mu_sd: float, tau_scale: float) -> Hierarchical:
    """Compute the posterior of mu, tau and each group's theta.

    Parameters
    ----------
    data
        The groups' estimates and standard errors.
    mu0, mu_sd
        The mean and the sd of mu's normal prior.
    tau_scale
        The scale, and so the median, of tau's half-Cauchy prior.
    """
    return Hierarchical(data, mu0, mu_sd, tau_scale)
