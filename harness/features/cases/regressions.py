"""Regressions with a known noise, whose posteriors are normal however their means are written."""

from typing import Any

import numpy as np

from ....analytic.distributions.scores import Array
from ....analytic.features.gaussian import Noise, linear_gaussian
from ....analytic.posterior import Posterior
from .feature import FeatureArea, Values

AREA = FeatureArea("regressions", "regressions")

# Each is a whole number of tenths, so that it can also be given as integers.
X = [
    [1.3, -0.4, 0.6],
    [-0.7, 1.8, 0.2],
    [0.3, 0.9, -1.5],
    [2.1, -1.2, 0.4],
    [-0.5, 0.7, 1.7],
    [0.8, 1.4, -0.3],
    [-1.6, -0.2, 0.9],
]
Y = [2.9, -1.3, 0.6, 4.2, -0.8, 1.7, -3.1]


def _build_regression(mean: Any, y: Array, shape: Any = 3) -> Posterior:
    def simulate(noise: Noise) -> Values:
        beta = noise.normal(0.7, 0.6, shape)
        return {"beta": beta, "y": noise.normal(mean(beta), 1.3)}

    return linear_gaussian(simulate, y=y)


def _add_variant(name: str, function: str, **fields: Any) -> None:
    AREA.add(
        name,
        "posterior",
        function,
        lambda X, y: _build_regression(lambda beta: X @ beta, y),
        {"X": X, "y": Y},
        **fields,
    )


_add_variant("a DataFrame and a Series", "frame")
_add_variant("a DataFrame in Data", "frame_in_data", on_all_backends=True)
_add_variant("Fortran order in Data", "fortran_in_data", on_all_backends=True)
_add_variant("strided and reversed views in Data", "strided", on_all_backends=True)
_add_variant("integers in Data", "integers", on_all_backends=True)
_add_variant("int8, bool and float32 data", "small_types")
_add_variant("a transposed product", "transposed", on_all_backends=True)
_add_variant("a sum of terms", "term_by_term")
_add_variant("einsum", "by_einsum")
_add_variant("scan", "by_scan")
_add_variant("a likelihood as a Potential", "by_potential")
_add_variant("a QR decomposition", "by_qr")
_add_variant("pymc.dims", "with_named_dimensions", requirements=("pymc.dims.Normal",))


@AREA.feature("a batched product", "posterior", {"X": [X[:2], X[2:4]], "y": [Y[:2], Y[2:4]]})
def batched(X: Array, y: Array) -> Posterior:
    """Return the reference posterior of two regressions in one batched matrix product."""
    return _build_regression(lambda beta: np.einsum("bij,bj->bi", X, beta), y, (2, 3))


@AREA.feature(
    "several correlated outcomes",
    "posterior",
    {"X": X[:4], "y": [[2.9, -1.3], [0.6, 4.2], [-0.8, 1.7], [-3.1, 0.4]], "chol": [[1.6, 0.0], [-0.7, 1.3]]},
)
def several_outcomes(X: Array, y: Array, chol: Array) -> Posterior:
    """Return the reference posterior of a regression with two correlated outcomes."""

    def simulate(noise: Noise) -> Values:
        beta = noise.normal(0.7, 0.6, (3, 2))
        return {"beta": beta, "y": noise.multivariate_normal(X @ beta, chol @ chol.T)}

    return linear_gaussian(simulate, y=y)


@AREA.feature(
    "a solve with a transposed matrix",
    "posterior",
    {"A": [[0.7, -0.2, 0.3], [0.4, 0.9, -0.1], [-0.3, 0.2, 0.6]], "y": Y[:3]},
)
def by_solve(A: Array, y: Array) -> Posterior:
    """Return the reference posterior of coefficients for which the mean of `y` is solve(A.T, beta)."""
    return _build_regression(lambda beta: np.linalg.solve(A.T, beta), y)


@AREA.feature(
    "group effects by repeated indices", "posterior", {"group": [2, 0, 0, -1, 1, 2, 0], "y": Y}, on_all_backends=True
)
def group_effects(group: Array, y: Array) -> Posterior:
    """Return the reference posterior of non-centred group effects, indexed by `group`."""

    def simulate(noise: Noise) -> Values:
        mean = noise.normal(0.7, 0.6)
        effects = noise.normal(mean, 0.9, 3)
        return {"mean": mean, "effects": effects, "y": noise.normal(effects[group], 1.3)}

    return linear_gaussian(simulate, y=y)


@AREA.feature("increments at repeated indices", "posterior", {"place": [2, 0, 2], "y": Y[:4]})
def scattered(place: Array, y: Array) -> Posterior:
    """Return the reference posterior of coefficients that are summed into a vector at the repeated indices `place`."""
    return _build_regression(lambda beta: np.cumsum(np.bincount(place, beta, 4) + np.array([0, 0.3, 0, 0])), y)


@AREA.feature("a state-space model", "posterior", {"y": Y[:4]})
def state_space(y: Array) -> Posterior:
    """Return the reference posterior of a random-walk level and an AR(1) cycle, whose sum is the mean of `y`."""

    def simulate(noise: Noise) -> Values:
        level, cycle = [noise.normal(0.7, 0.6)], [noise.normal(0.4, 0.9)]
        for _ in range(3):
            level.append(noise.normal(level[-1] - 0.3, 0.9))
            cycle.append(noise.normal(0.62 * cycle[-1], 0.6))
        return {"level": level, "cycle": cycle, "y": noise.normal(np.add(level, cycle), 1.3)}

    return linear_gaussian(simulate, y=y)
