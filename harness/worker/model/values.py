"""What a model computes at given values of its free variables, so that two environments can be compared."""

from typing import Any

import numpy as np
import pytensor

from .. import compat
from ..protocol import ModelValues, ValuesRequest, VariablesRequest, VariablesResponse
from .build import get_built_model
from .transforms import unconstrain_variables


def describe_model(request: VariablesRequest) -> VariablesResponse:
    """Return the shape of each free variable, and the size of each Deterministic."""
    model = get_built_model(request.model).model
    named_variables = [variable for variable in model.unobserved_value_vars if variable.name in model.named_vars]
    point = model.initial_point(0)
    function = _compile_function(model, named_variables, compat.INTERPRETED)
    values = function(*[point[value.name] for value in model.value_vars])
    shapes = {variable.name: list(np.shape(value)) for variable, value in zip(named_variables, values)}
    return VariablesResponse(
        free_shapes={variable.name: shapes[variable.name] for variable in model.free_RVs},
        deterministic_sizes={variable.name: int(np.prod(shapes[variable.name])) for variable in model.deterministics},
        versions=compat.get_versions(),
    )


def evaluate_model(request: ValuesRequest) -> ModelValues:
    """Evaluate the log density (with its Jacobians), its gradient and the Deterministics, compiled as for a sampler."""
    model = get_built_model(request.model).model
    transformed = unconstrain_variables(model, request.points)
    unconstrained = {
        rv.name: transformed[rv.name].astype(model.rvs_to_values[rv].dtype, order="C") for rv in model.free_RVs
    }
    rows = [[np.array(value) for value in row] for row in zip(*unconstrained.values())]

    def evaluate_outputs(labels: list[str], outputs: list[Any], mode: Any = None) -> dict[str, np.ndarray]:
        if not outputs:
            return {}
        function = _compile_function(model, outputs, mode)
        # The first point is repeated, to detect random outputs. Some back ends reuse their output arrays.
        results = [[np.array(value) for value in function(*row)] for row in (rows[0], *rows)]
        columns = {label: np.array(column) for label, column in zip(labels, zip(*results))}
        return {label: x[1:] for label, x in columns.items() if np.array_equal(x[0], x[1], equal_nan=True)}

    continuous = [variable for variable in model.free_RVs if variable.dtype.startswith("float")]
    try:
        gradients = [model.dlogp(continuous)] if continuous else []
    except (NotImplementedError, pytensor.gradient.NullTypeGradError):
        gradients = []
    density = evaluate_outputs(["logp", "gradient"], [model.logp(), *gradients])
    ends = np.cumsum([unconstrained[variable.name][0].size for variable in continuous])
    blocks = np.split(density["gradient"], ends[:-1], axis=1) if "gradient" in density else []
    factors = [*model.free_RVs, *model.observed_RVs, *model.potentials]
    terms = [term.sum() for term in model.logp(factors, sum=False)]
    deterministic_names = {variable.name for variable in model.deterministics}
    deterministics = [variable for variable in model.unobserved_value_vars if variable.name in deterministic_names]
    return ModelValues(
        unconstrained=unconstrained,
        logp=density.get("logp"),
        terms=evaluate_outputs([variable.name for variable in factors], terms, compat.INTERPRETED),
        gradient={variable.name: block for variable, block in zip(continuous, blocks)},
        deterministics=evaluate_outputs([variable.name for variable in deterministics], deterministics),
        epsilon=float(np.finfo(pytensor.config.floatX).eps),
    )


def _compile_function(model: Any, outputs: list[Any], mode: Any) -> Any:
    return model.compile_fn(outputs, inputs=model.value_vars, mode=mode, point_fn=False, on_unused_input="ignore")
