"""Gaussian processes. An HSGP has so many basis functions that its kernel is the true one to within 1%."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import stats

from ....analytic.distributions.scores import Array
from ....analytic.features import kernels
from ....analytic.features.gaussian import Noise, linear_gaussian
from ....analytic.features.simulated import Simulated, create_rng, draw_student_t
from ....analytic.posterior import Posterior
from .feature import FeatureArea, Values

AREA = FeatureArea("Gaussian processes", "gaussian_processes")

# Not centred on zero, and the new inputs have another centre than the old.
OLD, NEW, OBSERVATIONS = [[0.3], [1.4], [3.1]], [[2.2], [4.1]], [2.9, -1.3, 0.6]
FIRST, SECOND, PLANE = [[0.3], [1.4]], [[-0.4], [0.5], [1.2]], [[0.8, 0.1], [2.1, 0.9]]
VARIANCE = 1.6**2


def _build_process(kernel: Any, X: Array, X_new: Any = None, mean: Any = 0.0, y: Any = None) -> Posterior:
    """Return the posterior of f and f_new, conditioned on y = f + noise if `y` is not None."""
    inputs = X if X_new is None else np.vstack([X, X_new])

    def simulate(noise: Noise) -> Values:
        f = noise.multivariate_normal(mean, kernel(inputs, inputs))
        variables = {"f": f[: len(X)]} if X_new is None else {"f": f[: len(X)], "f_new": f[len(X) :]}
        return variables if y is None else variables | {"y": noise.normal(variables["f"], 1.3)}

    return linear_gaussian(simulate) if y is None else linear_gaussian(simulate, y=y)


def _create_matern_kernel(nu: Any) -> Callable[[Array, Array], Array]:
    return lambda a, b: VARIANCE * kernels.compute_matern(a, b, 0.9, nu)


def _compute_separable_kernel(a: Array, b: Array) -> Array:
    return _create_matern_kernel(1.5)(a[:, :1], b[:, :1]) * kernels.compute_squared_exponential(a[:, 1:], b[:, 1:], 0.6)


def _build_grid(first: Array, second: Array) -> Array:
    return np.array(list(product(first.ravel(), second.ravel())))


def _build_latent(X: Array, X_new: Array, reparameterize: bool) -> Posterior:
    return _build_process(_create_matern_kernel(1.5), X, X_new, 0.7 - 0.6 * np.vstack([X, X_new])[:, 0])


AREA.add("Latent GP", "prior", "latent", _build_latent, {"X": OLD, "X_new": NEW, "reparameterize": True})
AREA.add("Latent GP, centred", "prior", "latent", _build_latent, {"X": OLD, "X_new": NEW, "reparameterize": False})


@AREA.feature("one term of a sum of GPs", "prior", {"X": OLD, "X_new": NEW})
def additive(X: Array, X_new: Array) -> Posterior:
    """Return the reference prior of a sum of two GPs, and the conditional of its smooth term at `X_new`."""
    inputs = np.vstack([X, X_new])

    def simulate(noise: Noise) -> Values:
        smooth = noise.multivariate_normal(0, VARIANCE * kernels.compute_squared_exponential(inputs, inputs, 2.3))
        return {
            "f": noise.multivariate_normal(smooth[: len(X)], _create_matern_kernel(0.5)(X, X)),
            "f_new": smooth[len(X) :],
        }

    return linear_gaussian(simulate)


@AREA.feature("LatentKron", "prior", {"first": FIRST, "second": SECOND, "X_new": PLANE})
def kronecker(first: Array, second: Array, X_new: Array) -> Posterior:
    """Return the reference prior of a LatentKron GP on the grid `first` x `second`, and its conditional at `X_new`."""
    return _build_process(_compute_separable_kernel, _build_grid(first, second), X_new)


@AREA.feature("Student t process", "prior", {"X": OLD, "nu": 4.5})
def student_process(X: Array, nu: float) -> Posterior:
    """Return the reference prior of a Student t process with `nu` degrees of freedom."""
    return Simulated({"f": draw_student_t(create_rng(), nu, _create_matern_kernel(1.5)(X, X))})


def _build_hilbert(X: Array, X_new: Array, name: str, ls: Any, m: Any, **_: Any) -> Posterior:
    def compute_kernel(a: Array, b: Array) -> Array:
        smoothness = {"Matern32": 1.5, "Matern52": 2.5}.get(name)
        return VARIANCE * (
            kernels.compute_matern(a, b, ls, smoothness)
            if smoothness
            else kernels.compute_squared_exponential(a, b, ls)
        )

    return _build_process(compute_kernel, X, X_new, 0.7)


def _add_hilbert(
    description: str, name: str, m: Any, X: Any = OLD, X_new: Any = NEW, ls: Any = 0.9, **options: Any
) -> None:
    arguments = dict(X=X, X_new=X_new, name=name, ls=ls, m=m, **options)
    AREA.add(
        f"HSGP, {description}",
        "prior",
        "hilbert",
        _build_hilbert,
        arguments,
        requirements=tuple(f"pymc.gp.HSGP:{option}" for option in options),
    )


_add_hilbert("ExpQuad", "ExpQuad", (30,))
_add_hilbert("Matern52, centred", "Matern52", (80,), parametrization="centered")
_add_hilbert("Matern32", "Matern32", (150,))
_add_hilbert("two dimensions", "ExpQuad", (22, 26), [[0.3, -0.4], [1.4, 1.9], [3.1, 0.5]], PLANE, [0.9, 0.6])


def _build_periodic(X: Array, scale: float, X_new: Any = None, y: Any = None) -> Posterior:
    return _build_process(lambda a, b: scale**2 * kernels.compute_periodic(a, b, 0.6, 3.7), X, X_new, y=y)


AREA.add(
    "HSGPPeriodic", "prior", "hilbert_periodic", _build_periodic, {"X": OLD, "X_new": [[2.2], [4.5]], "scale": 1.6}
)
AREA.add(
    "HSGPPeriodic with data",
    "posterior",
    "observed_periodic",
    _build_periodic,
    {"X": OLD, "y": OBSERVATIONS, "scale": 1.6},
)


def _build_observed(X: Array, y: Array, X_new: Array, approximate: bool) -> Posterior:
    return _build_process(lambda a, b: VARIANCE * kernels.compute_squared_exponential(a, b, 0.9), X, X_new, y=y)


for name, approximate in (("Latent GP with data", False), ("HSGP with data", True)):
    arguments = {"X": OLD, "y": OBSERVATIONS, "X_new": NEW, "approximate": approximate}
    AREA.add(name, "posterior", "observed_process", _build_observed, arguments)


def _compute_predictions(joint: Array, y: Array, mean: Any, penalty: float = 0.0) -> Values:
    """Return the log likelihood and predictive moments. `joint` is the covariance at the old, then the new inputs."""
    count = len(y)
    logp = stats.multivariate_normal(np.full(count, mean), joint[:count, :count] + 1.3**2 * np.eye(count)).logpdf(y)
    shift, covariance = kernels.condition_process(joint, y - mean, 1.3**2)
    noisy = np.diag(covariance) + 1.3**2
    return {"logp": logp - penalty, "mean": mean + shift, "covariance": covariance, "noisy variance": noisy}


@AREA.feature("Marginal GP", "values", {"X": OLD, "y": OBSERVATIONS, "X_new": NEW})
def marginal(X: Array, y: Array, X_new: Array) -> Values:
    """Return the log marginal likelihood and the predictive moments of a Marginal GP."""
    inputs = np.vstack([X, X_new])
    return _compute_predictions(_create_matern_kernel(2.5)(inputs, inputs), y, 0.7)


def _compute_sparse_predictions(X: Array, y: Array, X_new: Array, inducing: Array, approx: str) -> Values:
    """Return the log marginal likelihood and the predictive moments under the sparse approximation `approx`.

    As in Quinonero-Candela and Rasmussen 2005. VFE is DTC with Titsias's (2009) penalty on the likelihood.
    """
    kernel, inputs, count = _create_matern_kernel(2.5), np.vstack([X, X_new]), len(X)
    joint = kernel(inputs, inducing) @ np.linalg.solve(kernel(inducing, inducing), kernel(inducing, inputs))
    joint[count:, count:] = kernel(X_new, X_new)
    unexplained = VARIANCE - np.diag(joint)
    if approx == "FITC":
        joint += np.diag(unexplained)
    return _compute_predictions(joint, y, 0.7, unexplained.sum() / (2 * 1.3**2) if approx == "VFE" else 0)


for approx in ("DTC", "FITC", "VFE"):
    arguments = {"X": OLD, "y": OBSERVATIONS, "X_new": NEW, "inducing": [[0.8], [2.6]], "approx": approx}
    AREA.add(f"MarginalApprox, {approx}", "values", "sparse", _compute_sparse_predictions, arguments)


def _compute_kronecker_predictions(output_names: Any, first: Array, second: Array, y: Array, X_new: Array) -> Values:
    inputs = np.vstack([_build_grid(first, second), X_new])
    predictions = _compute_predictions(_compute_separable_kernel(inputs, inputs), y, 0.0)
    return {name: predictions[name] for name in output_names}


# They are separate so that a known fault in the second does not hide a new one in the first.
for name, output_names in (
    ("MarginalKron", ("logp", "mean", "covariance")),
    ("MarginalKron with noise", ("noisy variance",)),
):
    arguments = {"first": FIRST, "second": SECOND, "y": [*OBSERVATIONS, 4.2, -0.8, 1.7], "X_new": PLANE}
    AREA.add(name, "values", "marginal_kronecker", partial(_compute_kronecker_predictions, output_names), arguments)
