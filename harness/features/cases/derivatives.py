"""Derivatives through loops, branches and wrapped functions, against finite differences in NumPy."""

import numpy as np

from ....analytic.distributions.scores import Array
from ....analytic.features.formulas import estimate_hessian, estimate_jacobian
from .feature import FeatureArea, Values

AREA = FeatureArea("derivatives", "derivatives")
AT = {"at": [0.4, -0.8, 1.7, 0.3, 1.2, 0.6, -0.3]}


def _compute_recurrence_cost(x: Array) -> float:
    path = list(x[:2])
    for increment in x[3:]:
        path.append(np.tanh(x[2] * path[-1] * path[-2] + increment))
    return np.sum(np.square(path[2:])) + x[0] + x[2] * sum(path[1:-1])


@AREA.feature("the gradient of a scan", "values", AT)
def recurrence_gradient(at: Array) -> Values:
    """Return the gradient of a recurrence in a scan."""
    return {"gradient": estimate_jacobian(_compute_recurrence_cost, at)}


@AREA.feature("second derivatives of a scan", "values", AT)
def recurrence_curvature(at: Array) -> Values:
    """Return two rows of the Hessian of a recurrence in a scan."""
    hessian = estimate_hessian(_compute_recurrence_cost, at)
    return {"by_start": hessian[1], "by_rate": hessian[2]}


@AREA.feature("the gradient of a scan that stops early", "values", {**AT, "enough": 5.0})
def stopped_recurrence(at: Array, enough: float) -> Values:
    """Return the gradient of a scan that stops when its state exceeds `enough`."""

    def compute_cost(x: Array) -> float:
        path = [x[0]]
        while path[-1] <= enough:
            path.append(1.3 * path[-1] + x[len(path)] ** 2)
        return np.sin(path[1:]).sum()

    return {"gradient": estimate_jacobian(compute_cost, at)}


@AREA.feature("the gradient of an OpFromGraph", "values", AT)
def wrapped(at: Array) -> Values:
    """Return the gradients of an OpFromGraph with two outputs."""
    single_output_gradient = estimate_jacobian(lambda x: np.cos(np.cumsum(np.exp(x) * x)).sum(), at)
    return {
        "both": single_output_gradient + estimate_jacobian(lambda x: np.sin(np.exp(x)).sum(), at),
        "one": single_output_gradient,
    }


@AREA.feature("the gradient of ifelse", "values", AT)
def branched(at: Array) -> Values:
    """Return the gradient of a cost that contains `ifelse`."""

    def compute_cost(x: Array) -> float:
        return sum((np.sin(x * x[k]) if x[k] > 0 else np.exp(x / 3)).sum() for k in range(2))

    return {"gradient": estimate_jacobian(compute_cost, at)}


@AREA.feature("a Jacobian and a Hessian", "values", AT)
def matrices(at: Array) -> Values:
    """Return the Jacobian of a vector function, and the Hessian of its squared norm."""

    def compute_output(x: Array) -> Array:
        return np.cumsum(np.tanh(x)) * x[::-1]

    return {
        "jacobian": estimate_jacobian(compute_output, at).T,
        "hessian": estimate_hessian(lambda x: compute_output(x) @ compute_output(x), at),
    }
