"""The model's named variables as the quantities of a posterior: their labels, supports and roles."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.log_density import LogDensity
from ...analytic.variables import Axis, FreeVariable, NamedVariable, Support, Variable

# Deterministics are taken from the smallest up. They are scored until they have the first number of elements together,
# and checked draw by draw until they have the second: 640 MB in a fit of 4,000 draws.
MAX_SCORED_ELEMENTS, MAX_CHECKED_ELEMENTS = 2000, 20_000
# The transforms that act elementwise, and map the ends of the real line to the ends of the support.
BOUNDING_TRANSFORMS = ("log", "logodds", "interval", "log_exp_m1")
UNBOUNDED = (-inf, inf)


@dataclass(frozen=True, eq=False)
class VariableDescription:
    """One named variable. `is_parameter` marks the elements that determine a draw: of a simplex, all but the last.
    `example` is one value of each element, and `jacobian` has their derivatives with respect to the parameters."""

    shape: tuple[int, ...]
    variable: Variable
    bounds: Sequence[tuple[float, float]]
    is_parameter: Array
    example: Array
    jacobian: Array

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def size(self) -> int:
        return len(self.example)


def describe_variables(
    density: LogDensity, points: Array
) -> tuple[list[VariableDescription], list[VariableDescription]]:
    """Return the variables to be scored, and the derived ones that are too large for that but can be checked draw by
    draw. `points` are typical points of `density`."""
    free = {variable.reported_name: variable for variable in density.free_variables}
    sizes = {name: variable.size for name, variable in density.named_variables.items() if name not in free}
    derived_names = sorted(sizes, key=sizes.__getitem__)
    totals = dict(zip(derived_names, np.cumsum([sizes[name] for name in derived_names])))
    descriptions = [
        _describe_parameter(density, definition, free[name], points)
        if name in free
        else _describe_derived(density, definition, points)
        for name, definition in density.named_variables.items()
        if definition.size and totals.get(name, 0) <= MAX_CHECKED_ELEMENTS
    ]
    too_large = [variable for variable in descriptions if totals.get(variable.name, 0) > MAX_SCORED_ELEMENTS]
    return [variable for variable in descriptions if variable not in too_large], too_large


def select_elements(variable: Variable, elements: Sequence[str]) -> Variable:
    """Return `variable` restricted to `elements`, which then lie along one axis."""
    if len(elements) == len(variable.elements):
        return variable
    axis = Axis(f"{variable.name}_element", tuple(name[len(variable.name) + 1 : -1] for name in elements))
    return Variable(variable.name, (axis,), variable.support, variable.role, full_variable=variable)


def _describe_derived(density: LogDensity, definition: NamedVariable, points: Array) -> VariableDescription:
    example = density.compute_values(points[0], [definition.name])
    support: Support = "real" if "float" in definition.dtype else "integer"
    variable = Variable(definition.name, _create_axes(definition), support, "derived")
    is_parameter, jacobian = np.zeros(definition.size, dtype=bool), np.empty((definition.size, 0))
    bounds = [UNBOUNDED] * definition.size
    return VariableDescription(definition.shape, variable, bounds, is_parameter, example, jacobian)


def _describe_parameter(
    density: LogDensity, definition: NamedVariable, free: FreeVariable, points: Array
) -> VariableDescription:
    bounds = _find_bounds(density, definition, free, points)
    example = density.compute_values(points[0], [definition.name])
    is_parameter, jacobian = np.ones(definition.size, dtype=bool), np.empty((definition.size, 0))
    if definition.size != free.size:
        is_parameter, jacobian = _find_independent_elements(density, free, points[0])
    variable = Variable(definition.name, _create_axes(definition), _classify_support(free, bounds))
    return VariableDescription(definition.shape, variable, bounds, is_parameter, example, jacobian)


def _create_axes(definition: NamedVariable) -> tuple[Axis, ...]:
    axes = []
    for index, (length, dim, labels) in enumerate(zip(definition.shape, definition.dims, definition.labels)):
        coordinate = tuple(labels) if labels and len(labels) == length else ()
        unique_labels = coordinate if len(set(coordinate)) == length else tuple(map(str, range(length)))
        axes.append(Axis(dim or f"{definition.name}_dim_{index}", unique_labels, coordinate))
    return tuple(axes)


def _find_bounds(
    density: LogDensity, definition: NamedVariable, free: FreeVariable, points: Array
) -> list[tuple[float, float]]:
    """Return the bounds of each element. One that depends on other parameters does not bound the marginal."""
    if free.transform == "simplex":
        return [(0.0, 1.0)] * definition.size
    if free.transform not in BOUNDING_TRANSFORMS or free.name != definition.name:
        return [UNBOUNDED] * definition.size
    extreme_points = np.stack([points, points])
    extreme_points[0, :, free.coordinates], extreme_points[1, :, free.coordinates] = -1e6, 1e6
    values = np.sort(density.compute_values(extreme_points, [definition.name]), axis=0)
    is_fixed = (values == values[:, :1]).all(axis=1) & (free.transform != "log_exp_m1" or np.array([[True], [False]]))
    lower, upper = np.where(is_fixed, values[:, 0], np.array(UNBOUNDED)[:, None])
    return list(zip(lower.tolist(), upper.tolist()))


def _classify_support(free: FreeVariable, bounds: Sequence[tuple[float, float]]) -> Support:
    if free.is_discrete:
        return "integer"
    if free.transform == "simplex":
        return "simplex"
    if free.transform == "ordered":
        return "ordered"
    if set(bounds) == {UNBOUNDED}:
        return "real"
    return "positive" if set(bounds) == {(0, inf)} else "interval"


def _find_independent_elements(density: LogDensity, free: FreeVariable, point: Array) -> tuple[Array, Array]:
    """Select the first elements that can vary independently, by Gram-Schmidt on the rows of the transform's Jacobian.
    Return their mask, and the derivative of every element with respect to each of them."""
    steps = np.zeros((free.size, density.dimension))
    steps[:, free.coordinates] = 1e-4 * np.eye(free.size)
    forward, backward = density.compute_values(np.stack([point + steps, point - steps]), [free.reported_name])
    jacobian = (forward - backward).T
    basis, is_selected = np.empty((0, free.size)), np.zeros(len(jacobian), dtype=bool)
    for element, row in enumerate(jacobian):
        residual = row - (basis @ row) @ basis
        if len(basis) < free.size and np.linalg.norm(residual) > 1e-5 * np.linalg.norm(row):
            basis, is_selected[element] = np.vstack([basis, residual / np.linalg.norm(residual)]), True
    return is_selected, np.linalg.lstsq(jacobian[is_selected].T, jacobian.T)[0].T
