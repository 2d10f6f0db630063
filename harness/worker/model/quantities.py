"""Locate the posterior's quantities in a model, and evaluate the model where they have given values, for the audit."""

from dataclasses import astuple
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from ...draws.builder import DrawsBuilder
from .. import compat
from ..protocol import LayoutRequest, LayoutResponse, ModelSpec, TargetCoordinate, TargetsRequest, TargetsResponse
from .build import BuiltModel, get_built_model
from .flat import FlatModel, get_flat_model

# Newton's method converges quadratically near the solution; most of these steps are for reaching that region.
MAX_NEWTON_STEPS = 60


def _select_variables(spec: ModelSpec) -> tuple[Any, FlatModel, list[Any]]:
    built_model = get_built_model(spec)
    flat = get_flat_model(built_model)
    return built_model, flat, [variable for variable in flat.named_variables if spec.is_requested(variable.name)]


def describe_layout(request: LayoutRequest) -> LayoutResponse:
    """Return the position of each element in the concatenation of the requested variables."""
    built_model, flat, variables = _select_variables(request.model)
    compute_values = built_model.get_or_compile(f"values of {variables}", lambda: flat.interpret(variables))
    builder = DrawsBuilder()
    for variable, value in zip(variables, compute_values(flat.get_initial_vector())):
        dims = built_model.model.named_vars_to_dims.get(variable.name) or ()
        indices = len(builder.arrays) + np.arange(np.size(value)).reshape(1, 1, *np.shape(value))
        builder.add_array(variable.name, indices, dims, built_model.model.coords)
    names = [variable.name for variable in flat.named_variables]
    return LayoutResponse(builder.build().with_source(variable_names=names), flat.dimension)


def group_by_variable(built_model: BuiltModel, spec: ModelSpec, values: dict[int, np.ndarray]) -> dict[str, np.ndarray]:
    """Convert `values`, keyed by position in the layout, to a (draw, ...) array for each variable, padded with NaN."""
    flat, draw_count = get_flat_model(built_model), len(next(iter(values.values())))
    arrays, offset, missing = {}, 0, np.full(draw_count, np.nan)
    for name, initial_values in flat.expand(flat.get_initial_vector()[None, None]).items():
        if spec.is_requested(name):
            columns = [values.get(position, missing) for position in range(offset, offset + initial_values.size)]
            arrays[name] = np.column_stack(columns).reshape(draw_count, *initial_values.shape[2:])
            offset += initial_values.size
    return arrays


def evaluate_at_targets(request: TargetsRequest) -> TargetsResponse:
    """Solve for each target by Newton's method from the previous solution, and evaluate the model there."""
    coordinates, targets = request.coordinates, request.targets
    built_model, flat, variables = _select_variables(request.model)
    key = f"coordinates {variables} {coordinates}"
    function, vjp = built_model.get_or_compile(key, lambda: _compile_coordinates(flat, variables, coordinates))
    density = built_model.get_or_compile("interpreted density", lambda: flat.compile_density(compat.INTERPRETED))
    identity = np.eye(flat.dimension, dtype=flat.dtype)

    free_indices = {k: _find_free_index(flat, variables, x.position) for k, x in enumerate(coordinates) if x.discrete}

    def compute_jacobian(x: np.ndarray) -> np.ndarray:
        """Return d coordinates / d `x`. A discrete coordinate has a row of the identity, so that one step sets it."""
        rows = [identity[free_indices[k]] if k in free_indices else vjp(x, row)[0] for k, row in enumerate(identity)]
        return np.array(rows, dtype=float)

    rows, x = [], flat.get_initial_vector()
    jacobian = compute_jacobian(x)
    with np.errstate(all="ignore"):
        for target in targets:
            x, jacobian = _solve_newton(lambda x: function(x)[0], compute_jacobian, x, jacobian, target)
            rows.append((x, function(x)[0], *density(x), np.linalg.slogdet(jacobian)[1]))
    free, coordinate_values, logp, gradient, log_jacobian = (np.array(column, dtype=float) for column in zip(*rows))
    return TargetsResponse(free, coordinate_values, logp, gradient, log_jacobian, float(np.finfo(flat.dtype).eps))


def _find_free_index(flat: FlatModel, variables: list[Any], position: int) -> int:
    """Return the index in the flat vector of the discrete element at `position` in the layout."""
    initial_values = flat.expand(flat.get_initial_vector()[None, None])
    for variable in variables:
        size = np.size(initial_values[variable.name])
        if position < size and variable.name in flat.slices:
            return flat.slices[variable.name].start + position
        if position < size:
            raise ValueError(f"{variable.name} is discrete, but is not one of the model's free variables")
        position -= size
    raise IndexError(position)


def _compile_coordinates(flat: FlatModel, variables: list[Any], coordinates: list[TargetCoordinate]) -> tuple[Any, Any]:
    """Compile the map from the flat vector to `coordinates`, and its vector-Jacobian product."""
    positions, lower, upper, factors, discrete = map(np.array, zip(*map(astuple, coordinates)))
    elements = pt.concatenate([variable.ravel() for variable in flat.substitute_vector(variables)])
    values = elements[positions].astype(flat.dtype)
    has_lower, has_upper = (np.isfinite(bound) & ~discrete for bound in (lower, upper))
    transformed = values * (~has_lower & ~has_upper).astype(flat.dtype)
    for sign, bound, indices in ((1, lower, np.flatnonzero(has_lower)), (-1, upper, np.flatnonzero(has_upper))):
        if indices.size:
            distance = sign * (values[indices] - bound[indices].astype(flat.dtype))
            increment = pt.log(distance) * (sign * factors[indices]).astype(flat.dtype)
            transformed = pt.inc_subtensor(transformed[indices], increment)
    weights = pt.vector("weights", dtype=flat.dtype)
    vjp = pytensor.grad((transformed * weights).sum(), flat.vector, disconnected_inputs="ignore")
    function = flat.compile_function([transformed], mode=compat.INTERPRETED)
    return function, flat.compile_function([vjp], weights, mode=compat.INTERPRETED)


def _solve_newton(
    function: Any, compute_jacobian: Any, x: np.ndarray, jacobian: np.ndarray, target: np.ndarray
) -> tuple[Any, Any]:
    """Solve function(x) = `target`, halving any step that leaves the domain. Return x and the Jacobian there."""
    tolerance = 100 * np.finfo(x.dtype).eps * (np.abs(target) + np.abs(target - function(x)))
    for _ in range(MAX_NEWTON_STEPS):
        step = np.linalg.solve(jacobian, target - function(x)).astype(x.dtype)
        while np.isfinite(step).all() and np.any(step) and not np.isfinite(function(x + step)).all():
            step /= 2
        x = x + step
        jacobian = compute_jacobian(x)
        if not (np.abs(target - function(x)) > tolerance).any():
            break
    return x, jacobian
