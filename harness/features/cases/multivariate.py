"""Multivariate distributions, drawn forward with batches of parameters, and their densities."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from ....analytic.distributions.discrete import Categorical
from ....analytic.distributions.scores import Array
from ....analytic.features import simulated, textbook
from ....analytic.features.gaussian import Noise, linear_gaussian
from ....analytic.features.simulated import DRAW_COUNT, Simulated, create_rng
from ....analytic.posterior import Posterior
from .compounds import build_vector
from .feature import FeatureArea, Values

AREA = FeatureArea("multivariate", "multivariate")

MU, MUS = [0.7, -1.3, 2.4], [[0.7, -1.3, 2.4], [-0.6, 1.9, 0.3]]
COV = [[2.6, -0.9, 0.6], [-0.9, 1.4, 0.3], [0.6, 0.3, 0.8]]
OTHER_COV = [[0.7, 0.4, -0.2], [0.4, 1.9, -0.8], [-0.2, -0.8, 1.3]]
SMALL_COV = [[1.6, -0.5], [-0.5, 0.7]]
CHOL = [[1.6, 0.0, 0.0], [-0.7, 0.9, 0.0], [0.4, 1.3, 0.6]]
PROBABILITIES, CONCENTRATIONS = [[0.2, 0.5, 0.3], [0.6, 0.15, 0.25]], [[2.3, 4.1, 1.4], [1.7, 0.8, 2.9]]
NEIGHBOURS = [[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 1], [0, 0, 1, 0]]
POINT, POINTS = [0.4, -0.8, 1.7], [[0.4, -0.8, 1.7], [1.2, 0.6, -0.3]]


def _add_distribution(
    name: str, description: str, parameters: dict[str, Any], exact: Callable[..., Any], **fields: Any
) -> None:
    """Add a prior feature for PyMC's distribution `name`. `exact(**parameters)` returns its reference."""
    arguments = {"distribution": name, "parameters": parameters}
    AREA.add(
        f"{name} {description}".strip(),
        "prior",
        "distributions:one_variable",
        lambda distribution, parameters: exact(**parameters),
        arguments,
        requirements=(f"pymc.{name}", *fields.pop("requirements", ())),
        **fields,
    )


def _build_normal(mu: Array, cov: Any = None, chol: Any = None, tau: Any = None, shape: Any = None) -> Posterior:
    if cov is None:
        cov = np.linalg.inv(tau) if chol is None else chol @ chol.T
    return linear_gaussian(lambda noise: {"x": noise.multivariate_normal(np.broadcast_to(mu, shape or mu.shape), cov)})


def _build_student(nu: Any, mu: Array, scale: Array) -> Posterior:
    def logpdf(at: Array) -> ArrayLike:
        rows = zip(np.broadcast_to(nu, 2), mu, at.reshape(2, 3))
        return [stats.multivariate_t(centre, scale, dof).logpdf(row) for dof, centre, row in rows]

    return Simulated({"x": mu + simulated.draw_student_t(create_rng(), nu, scale, (2,))}, logpdf=logpdf)


def _build_matrix_normal(mu: Array, rowcov: Array, colchol: Array) -> Posterior:
    def simulate(noise: Noise) -> Values:
        return {"x": mu + np.linalg.cholesky(rowcov) @ noise.normal(0, 1, mu.shape) @ colchol.T}

    return linear_gaussian(simulate)


def simulate_zero_sum(noise: Noise, sigma: float, shape: Any, n_zerosum_axes: int = 1) -> Array:
    """Return independent normals minus their mean along each of the last `n_zerosum_axes` axes."""
    x = noise.normal(0, sigma, shape)
    for axis in range(-n_zerosum_axes, 0):
        x = x - x.mean(axis, keepdims=True)
    return x


def _build_zero_sum(**parameters: Any) -> Posterior:
    return linear_gaussian(lambda noise: {"x": simulate_zero_sum(noise, **parameters)})


def _build_car(mu: Array, W: Array, alpha: float, tau: float) -> Posterior:
    return _build_normal(mu, tau=tau * (np.diag(W.sum(axis=1)) - alpha * W))


def _build_dirichlet(a: Array) -> Posterior:
    def logpdf(at: Array) -> ArrayLike:
        return [stats.dirichlet(concentration).logpdf(row) for concentration, row in zip(a, at.reshape(a.shape))]

    return Simulated({"x": simulated.draw_dirichlet(create_rng(), a)}, logpdf=logpdf)


def _build_multinomial(n: Any, p: Array) -> Posterior:
    x = create_rng().multinomial(n, p, (DRAW_COUNT, len(p)))
    return Simulated({"x": x}, logpdf=lambda at: stats.multinomial.logpmf(at.reshape(p.shape), n, p))


def _build_dirichlet_multinomial(n: Any, a: Array) -> Posterior:
    rng = create_rng()
    x = rng.multinomial(n, simulated.draw_dirichlet(rng, a))
    return Simulated({"x": x}, logpdf=lambda at: stats.dirichlet_multinomial.logpmf(at.reshape(a.shape), a, n))


def _build_ordered_multinomial(eta: Array, cutpoints: Array, n: Any) -> Posterior:
    return _build_multinomial(
        n, np.array([textbook.build_ordinal(stats.logistic(location), cutpoints).probabilities for location in eta])
    )


def _build_stick_breaking(alpha: Array, K: int) -> Posterior:
    def logpdf(at: Array) -> ArrayLike:
        remaining = np.cumsum(at.reshape(len(alpha), K + 1)[:, ::-1], axis=1)[:, :0:-1]  # before each break
        return stats.beta(1, alpha[:, None]).logpdf(at.reshape(len(alpha), K + 1)[:, :-1] / remaining) - np.log(
            remaining
        )

    return Simulated({"x": simulated.draw_stick_breaking(create_rng(), alpha, K)}, logpdf=logpdf)


def _build_wishart(nu: Any, V: Array) -> Posterior:
    x = simulated.draw_wishart(create_rng(), nu, V)
    return Simulated({"x": x}, logpdf=lambda at: stats.wishart(nu, V).logpdf(at.reshape(V.shape)))


# Wishart could be neither drawn from in a model nor sampled until it had this transform.
WISHART_REQUIREMENT = "pymc.distributions.transforms.CholeskyCovTransform"

# fmt: off
_add_distribution("MvNormal", "with batched means", {"mu": MUS, "cov": COV}, _build_normal,
                  density_at=POINTS, on_all_backends=True)
_add_distribution("MvNormal", "with batched covariances", {"mu": MU, "cov": [COV, OTHER_COV]}, _build_normal,
                  density_at=POINTS)
_add_distribution("MvNormal", "by its Cholesky factor", {"mu": MU, "chol": CHOL, "shape": (2, 3)}, _build_normal,
                  density_at=POINTS)
_add_distribution("MvNormal", "by its precision", {"mu": MU, "tau": COV}, _build_normal, density_at=POINT)
_add_distribution("MvStudentT", "with batched means", {"nu": 4.5, "mu": MUS, "scale": COV}, _build_student,
                  density_at=POINTS)
_add_distribution("MvStudentT", "with batched nu", {"nu": [2.6, 9.5], "mu": MUS, "scale": COV}, _build_student,
                  density_at=POINTS)
_add_distribution("MatrixNormal", "", {"mu": MUS, "rowcov": SMALL_COV, "colchol": CHOL}, _build_matrix_normal,
                  density_at=POINTS)
_add_distribution("ZeroSumNormal", "with a batch", {"sigma": 1.6, "shape": (2, 3)}, _build_zero_sum)
_add_distribution("ZeroSumNormal", "on two axes", {"sigma": 1.6, "shape": (3, 4), "n_zerosum_axes": 2},
                  _build_zero_sum)
_add_distribution("CAR", "", {"mu": [*MU, 0.4], "W": NEIGHBOURS, "alpha": 0.72, "tau": 1.7}, _build_car)
_add_distribution("Dirichlet", "with a batch", {"a": CONCENTRATIONS}, _build_dirichlet,
                  density_at=PROBABILITIES, on_all_backends=True)
_add_distribution("Multinomial", "with a batch", {"n": [9, 14], "p": PROBABILITIES}, _build_multinomial,
                  density_at=[[2, 4, 3], [9, 0, 5]])
_add_distribution("DirichletMultinomial", "with a batch", {"n": [9, 14], "a": CONCENTRATIONS},
                  _build_dirichlet_multinomial, density_at=[[2, 4, 3], [9, 0, 5]])
_add_distribution("OrderedMultinomial", "", {"eta": [0.7, -0.3], "cutpoints": [-0.9, 1.4], "n": [9, 14]},
                  _build_ordered_multinomial, density_at=[[2, 4, 3], [9, 0, 5]])
_add_distribution("Categorical", "with a batch", {"p": PROBABILITIES}, lambda p: build_vector(map(Categorical, p)),
                  density_at=[2, 0], on_all_backends=True)
_add_distribution("Categorical", "by logits", {"logit_p": MUS},
                  lambda logit_p: build_vector(map(Categorical, special.softmax(logit_p, axis=1))), density_at=[2, 0])
_add_distribution("StickBreakingWeights", "with a batch", {"alpha": [2.3, 1.4], "K": 2}, _build_stick_breaking,
                  density_at=PROBABILITIES)
_add_distribution("Wishart", "", {"nu": 6, "V": COV}, _build_wishart,
                  density_at=OTHER_COV, requirements=(WISHART_REQUIREMENT,))
# fmt: on


@AREA.feature("LKJCorr", "prior", {"eta": 2.3})
def lkj_correlations(eta: float) -> Posterior:
    """Return the reference prior of the correlations of an LKJCorr matrix of order 4."""
    return Simulated({"correlations": simulated.draw_lkj(create_rng(), 4, eta)[:, *np.triu_indices(4, 1)]})


@AREA.feature("LKJCholeskyCov", "prior", {"eta": 2.3, "shape": [4.1, 6.5, 3.2]})
def lkj_covariance(eta: float, shape: Array) -> Posterior:
    """Return the reference prior of the correlations and sds of an LKJCholeskyCov matrix of order 3."""
    rng = create_rng()
    correlations = simulated.draw_lkj(rng, 3, eta)[:, *np.triu_indices(3, 1)]
    return Simulated({"correlations": correlations, "sds": rng.gamma(shape, 1 / 2.9, (DRAW_COUNT, 3))})


@AREA.feature(
    "KroneckerNormal",
    "prior",
    {"mu": [*MU, -0.6, 1.9, 0.3], "first": SMALL_COV, "second": COV, "sigma": 0.6},
    density_at=[0.4, -0.8, 1.7, 1.2, 0.6, -0.3],
)
def kronecker_normal(mu: Array, first: Array, second: Array, sigma: float) -> Posterior:
    """Return the reference prior of a KroneckerNormal with the covariance factors `first` and `second`."""
    return _build_normal(mu, np.kron(first, second) + sigma**2 * np.eye(6))


@AREA.feature(
    "multivariate draws with random parameters", "prior", {"cov": SMALL_COV, "concentration": [2.3, 0.8, 1.4]}
)
def random_parameters(cov: Array, concentration: Array) -> Posterior:
    """Return the reference prior of MvNormal and Categorical variables whose parameters are random variables."""
    rng = create_rng()
    mu, scale, p = (
        rng.normal(0.7, 1.6, (DRAW_COUNT, 2)),
        rng.gamma(4.1, 1 / 2.9, DRAW_COUNT),
        simulated.draw_dirichlet(rng, concentration),
    )
    x = mu + np.sqrt(scale)[:, None] * rng.multivariate_normal([0, 0], cov, DRAW_COUNT)
    choice = rng.multinomial(1, p[:, None], (DRAW_COUNT, 2)).argmax(axis=-1)
    return Simulated({"mu": mu, "scale": scale, "x": x, "p": p, "choice": choice})
