"""One regression, y ~ N(X beta, 1.3^2), written in many ways; then others that are linear in their unknowns."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt

from .compat import create_data


def add_coefficients(shape: Any = 3) -> Any:
    return pm.Normal("beta", 0.7, 0.6, shape=shape)


def frame(X: Any, y: Any) -> None:
    """Add the regression with a DataFrame `X`, and a Series `y` whose index descends."""
    pm.Normal("y", pm.math.dot(pd.DataFrame(X), add_coefficients()), 1.3, observed=pd.Series(y, index=range(9, 2, -1)))


def frame_in_data(X: Any, y: Any) -> None:
    """Add the regression with a DataFrame `X` in a data container."""
    columns = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2]})
    pm.Normal("y", create_data("X", columns) @ add_coefficients(), 1.3, observed=y)


def fortran_in_data(X: Any, y: Any) -> None:
    """Add the regression with a Fortran-ordered `X` in a data container."""
    columns, beta = create_data("X", np.asfortranarray(X)), add_coefficients()
    pm.Normal("y", sum(beta[k] * columns[:, k] for k in range(3)), 1.3, observed=y)


def strided(X: Any, y: Any) -> None:
    """Add the regression with non-contiguous views of `X` and `y` in data containers."""
    every_other = np.repeat(X, 2, axis=1)[::-1, ::2]
    pm.Normal("y", create_data("X", every_other) @ add_coefficients(), 1.3, observed=create_data("seen", y[::-1]))


def integers(X: Any, y: Any) -> None:
    """Add the regression with `X` stored as int64 tenths."""
    tenths = create_data("X", np.rint(10 * X).astype(np.int64))
    pm.Normal("y", (tenths / 10) @ add_coefficients(), 1.3, observed=y)


def small_types(X: Any, y: Any) -> None:
    """Add the regression with int8, boolean and float32 data."""
    sizes, is_negative = np.rint(10 * np.abs(X)).astype(np.int8), X < 0
    pm.Normal("y", pt.where(is_negative, -sizes, sizes) @ add_coefficients() / 10, 1.3, observed=y.astype(np.float32))


def transposed(X: Any, y: Any) -> None:
    """Add the regression as a transposed product, with `y` as a column."""
    pm.Normal("y", (add_coefficients()[None, :] @ create_data("X", X).T).T, 1.3, observed=y[:, None])


def term_by_term(X: Any, y: Any) -> None:
    """Add the regression as a Python sum over the columns of `X`."""
    beta = add_coefficients()
    pm.Normal("y", sum(beta[k] * X[:, k] for k in range(3)), tau=1.3**-2, observed=y)


def by_einsum(X: Any, y: Any) -> None:
    """Add the regression with its mean computed by `einsum`."""
    pm.Normal("y", pt.einsum("ji,j->i", X.T, add_coefficients()), 1.3, observed=y)


def by_scan(X: Any, y: Any) -> None:
    """Add the regression with its mean accumulated in a scan."""
    totals, _ = pytensor.scan(
        lambda column, slope, total: total + slope * column,
        sequences=[pt.as_tensor(X.T), add_coefficients()],
        outputs_info=pt.zeros(len(y)),
    )
    pm.Normal("y", totals[-1], 1.3, observed=y)


def by_potential(X: Any, y: Any) -> None:
    """Add the regression with its likelihood as a Potential."""
    residuals = y - X @ add_coefficients()
    pm.Potential("likelihood", -pt.dot(residuals, residuals) / (2 * 1.3**2))


def by_qr(X: Any, y: Any) -> None:
    """Add the regression in the QR parameterisation."""
    Q, R = np.linalg.qr(X)
    rotated = pm.MvNormal("rotated", R @ np.full(3, 0.7), 0.6**2 * R @ R.T)
    pm.Deterministic("beta", pt.linalg.solve_triangular(R, rotated, lower=False))
    pm.Normal("y", Q @ rotated, 1.3, observed=y)


def with_named_dimensions(X: Any, y: Any) -> None:
    """Add the regression with the distributions of PyMC's `dims` module."""
    import pymc.dims as pmd

    pm.modelcontext(None).add_coords({"unit": range(7), "predictor": ["a", "b", "c"]})
    beta = pmd.Normal("beta", 0.7, 0.6, dims="predictor")
    mean = (beta * pmd.Data("X", X.T, dims=("predictor", "unit"))).sum("predictor")
    pmd.Normal("y", mean, 1.3, observed=pmd.as_xtensor(y, dims=("unit",)), dims="unit")


def batched(X: Any, y: Any) -> None:
    """Add two regressions in one batched matrix product."""
    pm.Normal("y", pt.matmul(X, add_coefficients((2, 3))[:, :, None])[:, :, 0], 1.3, observed=y)


def several_outcomes(X: Any, y: Any, chol: Any) -> None:
    """Add a regression with two correlated outcomes."""
    pm.MvNormal("y", X @ add_coefficients((3, 2)), chol=np.asfortranarray(chol), observed=np.asfortranarray(y))


def by_solve(A: Any, y: Any) -> None:
    """Add coefficients for which the mean of `y` is solve(A.T, beta)."""
    pm.Normal("y", pt.linalg.solve(create_data("A", A).T, add_coefficients()), 1.3, observed=y)


def group_effects(group: Any, y: Any) -> None:
    """Add non-centred group effects, indexed by `group`."""
    effects = pm.Normal("mean", 0.7, 0.6) + 0.9 * pm.Normal("offsets", shape=3)
    pm.Normal("y", pm.Deterministic("effects", effects)[create_data("group", group)], 1.3, observed=y)


def scattered(place: Any, y: Any) -> None:
    """Add coefficients that are summed into a vector at the repeated indices `place`."""
    totals = pt.inc_subtensor(pt.zeros(4)[place], add_coefficients())
    pm.Normal("y", pt.cumsum(pt.set_subtensor(totals[1], 0.3)), 1.3, observed=y)


def state_space(y: Any) -> None:
    """Add a random-walk level and an AR(1) cycle, whose sum is the mean of `y`."""
    level = pm.GaussianRandomWalk("level", -0.3, 0.9, init_dist=pm.Normal.dist(0.7, 0.6), shape=4)
    cycle = pm.AR("cycle", [0.62], 0.6, init_dist=pm.Normal.dist(0.4, 0.9), shape=4)
    pm.Normal("y", level + cycle, 1.3, observed=y)
