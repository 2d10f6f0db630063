"""Formulas in the names of pymc.math and PyTensor, evaluated by NumPy and SciPy just as they are written."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import linalg, special

from ..distributions.scores import Array

# Central differences then have an error of about 1e-9: the square of this, or rounding over it.
STEP = 1e-6
# Rounding is divided by this twice, and second differences have an error of about 1e-7.
SECOND_STEP = 1e-4


def _create_subtensor_update(update: Callable[[Array, Any, Any], None]) -> Callable[[Array, Any], Array]:
    """Create a function like PyTensor's `set_subtensor(x[i], y)`, which returns an updated copy of x."""

    def apply(subarray: Any, values: Any) -> Array:
        updated = np.array(subarray.parent)
        update(updated, subarray.index, values)
        return updated

    return apply


class _TrackedArray(np.ndarray):
    """An array whose subarrays record their `parent` and their `index` in it."""

    parent: Array
    index: Any

    def __getitem__(self, index: Any) -> Any:
        subarray = np.asarray(np.asarray(self)[index]).view(_TrackedArray)
        subarray.parent, subarray.index = self, index
        return subarray


# The names that NumPy, numpy.linalg and scipy.special lack, or use for something else.
PYTENSOR_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sigmoid": special.expit,
    "invlogit": special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
    "log1pexp": lambda x: np.logaddexp(0, x),
    "log1mexp": lambda x: np.log(-np.expm1(x)),
    "logdiffexp": lambda a, b: np.log(np.exp(a) - np.exp(b)),
    "probit": special.ndtri,
    "invprobit": special.ndtr,
    "sqr": np.square,
    "switch": np.where,
    "eq": np.equal,
    "neq": np.not_equal,
    "matrix_inverse": np.linalg.inv,
    "logdet": lambda a: np.linalg.slogdet(a)[1],
    "solve_triangular": linalg.solve_triangular,
    "cho_solve": linalg.cho_solve,
    "block_diag": linalg.block_diag,
    "expm": linalg.expm,
    "solve_discrete_lyapunov": linalg.solve_discrete_lyapunov,
    "set_subtensor": _create_subtensor_update(np.ndarray.__setitem__),
    "inc_subtensor": _create_subtensor_update(np.add.at),
}


def _track_results(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*arguments: Any, **keywords: Any) -> Any:
        value = function(*arguments, **keywords)
        return value.view(_TrackedArray) if isinstance(value, np.ndarray) else value

    return apply


_NAMES = {**vars(special), **vars(np.linalg), **vars(np), **PYTENSOR_FUNCTIONS}
_FUNCTIONS = {name: _track_results(function) for name, function in _NAMES.items() if callable(function)}


def evaluate_formulas(texts: Sequence[str], **arrays: Array) -> dict[str, Array]:
    """Evaluate each of the formulas `texts` on `arrays`, and return the values by formula."""
    tracked_arrays = {name: values.view(_TrackedArray) for name, values in arrays.items()}
    return {text: np.asarray(eval(text, _FUNCTIONS, tracked_arrays)) for text in texts}


def compute_gradients(texts: Sequence[str], **arrays: Array) -> dict[str, Array]:
    """Differentiate the sum of each formula's sines with respect to its real inputs, in alphabetical order."""

    def compute_partials(text: str, name: str) -> Array:
        return estimate_jacobian(
            lambda x: np.sin(evaluate_formulas([text], **{**arrays, name: x})[text]).sum(), arrays[name]
        )

    def list_real_inputs(text: str) -> list[str]:
        names = compile(text, "formula", "eval").co_names
        return sorted(name for name in names if name in arrays and arrays[name].dtype == float)

    return {text: np.concatenate([compute_partials(text, name) for name in list_real_inputs(text)]) for text in texts}


def estimate_jacobian(function: Callable[[Array], Any], point: Array, step_size: float = STEP) -> Array:
    """Estimate the derivatives of `function` by each element of `point` in turn, by central differences."""
    steps = step_size * np.eye(point.size).reshape(-1, *point.shape)
    differences = [function(np.asarray(point + step)) - function(np.asarray(point - step)) for step in steps]
    return np.array(differences) / (2 * step_size)


def estimate_hessian(function: Callable[[Array], Any], point: Array) -> Array:
    """Estimate the Hessian of a scalar `function` at `point`, by central differences."""
    return estimate_jacobian(lambda x: estimate_jacobian(function, x, SECOND_STEP), point, SECOND_STEP)
