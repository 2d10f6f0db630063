"""Linear regression, y ~ N(X beta, sigma2), under the flat prior 1 / sigma2 or the conjugate one.

beta | sigma2 ~ N(beta0, sigma2 V0)        sigma2 ~ Inv-chi2(nu0, sigma0_sq)

V is never formed. A triangular `root`, with root' root = V^-1, represents it and is updated by QR.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma, log, pi

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from ..distributions.scores import Array
from ..errors import validate_type
from ..marginals import Marginal, StudentT, scaled_inv_chi2
from ..posterior import DrawArrays, ImproperPosterior, Posterior
from ..stats import Design
from ..variables import Axis, Variable
from .collinearity import validate_full_rank
from .variance import build_variance_forms, build_variance_marginals, get_variance_form


@dataclass(frozen=True, eq=False)
class Regression(Posterior):
    """beta | sigma2 ~ N(beta, sigma2 V) and sigma2 ~ Inv-chi2(nu, sigma_sq), with predictions at the rows `at`.

    Gelman et al., Bayesian Data Analysis, 3rd edition, sections 14.2 and 14.8.
    """

    beta: Array
    root: Array
    nu: float
    sigma_sq: float
    names: tuple[str, ...]
    at: Mapping[str, Array]
    log_evidence: float | None = None

    forms = build_variance_forms("sigma2")

    def update(self, data: Design) -> "Regression":
        """Condition on `data` by least squares: V^-1 gains X'X, nu gains n, and nu sigma_sq the squared residuals."""
        validate_type("data", data, Design)
        # The prior acts as one more row of data for each coefficient.
        beta, root, residual_ss = _solve_least_squares(
            np.vstack([data.X, self.root]), np.concatenate([data.y, self.root @ self.beta]), self.names
        )
        nu = self.nu + data.n
        posterior = Regression(beta, root, nu, (self.nu * self.sigma_sq + residual_ss) / nu, self.names, data.at)
        if self.log_evidence is None:
            return posterior
        log_marginal_likelihood = posterior._log_normaliser - self._log_normaliser - data.n / 2 * log(pi)
        return replace(posterior, log_evidence=self.log_evidence + log_marginal_likelihood)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return ("sigma2", *(f"beta[{name}]" for name in self.names))

    @cached_property
    def score_names(self) -> tuple[str, ...]:
        return ("sigma2", *(f"principal axis {k + 1} of beta" for k in range(len(self.names))))

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        coefficients = {
            name: StudentT(self.nu, float(beta), float(self.sigma_sq * variance_factor))
            for name, beta, variance_factor in zip(self.parameters[1:], self.beta, self._coefficient_variance_factors)
        }
        predictions = {
            f"y_new[{label}]": StudentT(
                self.nu, float(row @ self.beta), float(self.sigma_sq * (1 + self._compute_variance_factors(row)))
            )
            for label, row in self.at.items()
        }
        return {**coefficients, **build_variance_marginals(scaled_inv_chi2(self.nu, self.sigma_sq)), **predictions}

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return (
            Variable("beta", (Axis("coefficient", self.names),)),
            Variable("sigma2", support="positive"),
            *(Variable(name, support="positive", role="derived") for name in self.forms),
            Variable("y_new", (Axis("row", tuple(self.at)),), role="prediction"),
        )

    def log_density(self, draws: DrawArrays) -> Array:
        sigma2 = get_variance_form("sigma2", draws)
        kernel = (self._whiten_coefficients(draws) ** 2).sum(axis=0) + len(self.names) * np.log(2 * pi * sigma2)
        return self.marginal("sigma2").logpdf(sigma2) + self._log_determinant - kernel / 2

    def to_scores(self, draws: DrawArrays) -> Array:
        sigma2_score = self.marginal("sigma2").to_score(get_variance_form("sigma2", draws))
        return np.concatenate([[sigma2_score], self._whiten_coefficients(draws)])

    def from_scores(self, scores: Array) -> dict[str, Array]:
        sigma2 = self.marginal("sigma2").from_score(scores[0])
        unit_deviations = solve_triangular(self.root, self._axes @ scores[1:].reshape(len(self.names), -1))
        betas = self.beta[:, None] + np.sqrt(sigma2).ravel() * unit_deviations
        return dict(zip(self.parameters, [sigma2, *betas.reshape(scores[1:].shape)]))

    def predict(self, draws: DrawArrays, rng: np.random.Generator) -> dict[str, Array]:
        betas, sigma = self._stack_coefficients(draws), get_variance_form("sigma", draws)
        return {f"y_new[{label}]": rng.normal(betas @ row, sigma) for label, row in self.at.items()}

    def _stack_coefficients(self, draws: DrawArrays) -> Array:
        return np.moveaxis(np.array([draws[name] for name in self.parameters[1:]]), 0, -1)

    def _whiten_coefficients(self, draws: DrawArrays) -> Array:
        deviations = np.moveaxis(self._stack_coefficients(draws) - self.beta, -1, 0)
        return np.tensordot(self._whitener, deviations, axes=1) / get_variance_form("sigma", draws)

    def _compute_variance_factors(self, rows: Array) -> Array:
        """Compute x' V x for each row x."""
        return (solve_triangular(self.root, rows.T, trans="T") ** 2).sum(axis=0)

    @cached_property
    def _coefficient_variance_factors(self) -> Array:
        return self._compute_variance_factors(np.eye(len(self.names)))

    @cached_property
    def _axes(self) -> Array:
        """The rotation onto the principal axes of the posterior correlations, widest first."""
        left, _, right = np.linalg.svd(self.root * np.sqrt(self._coefficient_variance_factors))
        largest_loading = right[np.arange(len(right)), np.abs(right).argmax(axis=1)]
        return (left * np.sign(largest_loading))[:, ::-1]

    @cached_property
    def _whitener(self) -> Array:
        return self._axes.T @ self.root

    @property
    def _log_determinant(self) -> float:
        return float(np.log(np.abs(np.diag(self.root))).sum())

    @property
    def _log_normaliser(self) -> float:
        return lgamma(self.nu / 2) - self.nu / 2 * log(self.nu * self.sigma_sq) - self._log_determinant


def _solve_least_squares(X: Array, y: Array, names: tuple[str, ...]) -> tuple[Array, Array, float]:
    factor = np.linalg.qr(np.column_stack([X, y]), mode="r")
    root = factor[:-1, :-1]
    validate_full_rank(root, names)
    return solve_triangular(root, factor[:-1, -1]), root, float(factor[-1, -1] ** 2)


def build_prior(data: Design, beta0: ArrayLike, V0: ArrayLike, nu0: float, sigma0_sq: float) -> Regression:
    """Return beta | sigma2 ~ N(`beta0`, sigma2 `V0`), sigma2 ~ Inv-chi2(`nu0`, `sigma0_sq`), for `data`'s columns."""
    # Cholesky with rows and columns reversed gives V0 = U U' with U upper triangular, so U root = I.
    upper = np.linalg.cholesky(np.asarray(V0)[::-1, ::-1])[::-1, ::-1]
    root = solve_triangular(upper, np.eye(len(data.names)))
    return Regression(np.asarray(beta0, dtype=float), root, nu0, sigma0_sq, data.names, data.at, 0.0)


def compute_flat_posterior(data: Design) -> Regression:
    """Compute the posterior under 1 / sigma2: least-squares beta, V = (X'X)^-1, nu = n - k, residual mean square."""
    nu = data.n - len(data.names)
    if nu < 1:
        raise ImproperPosterior(
            f"too few rows: the flat prior needs more rows ({data.n}) than coefficients ({len(data.names)})"
        )
    beta, root, residual_ss = _solve_least_squares(data.X, data.y, data.names)
    if residual_ss <= (1e-14 * np.linalg.norm(data.y)) ** 2:
        raise ImproperPosterior("the predictors fit the response exactly, so the flat posterior is improper")
    return Regression(beta, root, nu, residual_ss / nu, data.names, data.at)


def compute_posterior(data: Design, **hyperparameters: Array) -> Regression:
    """Update `build_prior(data, **hyperparameters)` with `data` or, without hyperparameters, the flat prior."""
    return build_prior(data, **hyperparameters).update(data) if hyperparameters else compute_flat_posterior(data)  # type: ignore[arg-type]
