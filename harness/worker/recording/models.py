"""Evaluate the program's PyMC models at points that all runs share. Imported only after the program imports PyMC."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor
from pymc.pytensorf import gradient as build_gradient
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace

from ...draws.record import Arrays
from .. import compat
from ..model.transforms import unconstrain_variables
from .arrays import has_type
from .records import compute_array_digest, derive_seed

# Enough to detect a difference that holds over a tenth of the posterior, 999 times in 1000.
POINT_COUNT = 64
# A model without posterior draws is evaluated at this many points, within this distance of its unconstrained start.
START_POINT_COUNT, START_DISTANCE = 16, 0.5
# The draws of each chain at which the score identities are tested.
SCORE_DRAW_COUNT = 250
# Independent prior draws are split into this many batches, which stand for chains.
PRIOR_BATCH_COUNT = 24
# Near the cube root of float64's epsilon, which balances rounding against truncation.
DIFFERENCE_STEP = 1e-5


def compute_graph_digest(outputs: Sequence[Any]) -> str:
    """Return a digest of the data in a graph: its constants and shared variables, apart from random generators."""
    digests = set()
    for variable in compat.list_ancestors(list(outputs), []):
        is_shared = hasattr(variable, "get_value")
        data = variable.get_value(borrow=True) if is_shared else variable.data if isinstance(variable, Constant) else 0
        if isinstance(data, np.ndarray) and data.dtype != object:
            digests.add(compute_array_digest(data))
    return str(derive_seed(sorted(digests), bit_count=128))


def compute_model_digest(model: Any) -> str:
    observations = [model.rvs_to_values[variable] for variable in model.observed_RVs]
    return compute_graph_digest([*model.basic_RVs, *model.potentials, *model.deterministics, *observations])


def select_points(model: Any, draws: Arrays) -> Arrays:
    """Return values of the free variables, with a row for each point: from `draws` if it has them all."""
    if all(variable.name in draws for variable in model.free_RVs):
        rows = {rv.name: draws[rv.name].reshape(-1, *draws[rv.name].shape[2:]) for rv in model.free_RVs}
        return {name: array[np.linspace(0, len(array) - 1, POINT_COUNT).astype(int)] for name, array in rows.items()}
    rng, start = np.random.default_rng(0), model.initial_point(0)
    function = _compile_function(model, model.replace_rvs_by_values(model.free_RVs), compat.INTERPRETED)

    def perturb_value(value: np.ndarray) -> np.ndarray:
        offset = rng.uniform(-START_DISTANCE, START_DISTANCE, value.shape) * (value.dtype.kind == "f")
        return np.asarray(value + offset, dtype=value.dtype)

    starts = [np.asarray(start[variable.name]) for variable in model.value_vars]
    points = [function(*map(perturb_value, starts)) for _ in range(START_POINT_COUNT)]
    return {variable.name: np.array(column) for variable, column in zip(model.free_RVs, zip(*points))}


def evaluate_model(model: Any, points: Arrays, mode: Any, include_terms: bool) -> Arrays:
    """Return arrays named "logp", "unconstrained/NAME", "gradient/NAME", "deterministic/NAME" and "term/NAME".

    The density and its gradient are compiled together, as a sampler compiles them. A random output is omitted.
    """
    unconstrained = _unconstrain_points(model, points)
    arrays = {f"unconstrained/{name}": values for name, values in unconstrained.items()}
    outputs = [_build_density_outputs(model)]
    names = {variable.name for variable in model.deterministics}
    variables = [variable for variable in model.unobserved_value_vars if variable.name in names]
    outputs.append({f"deterministic/{variable.name}": variable for variable in variables})
    if include_terms:
        factors = [*model.free_RVs, *model.observed_RVs, *model.potentials]
        terms = model.logp(factors, sum=False)
        outputs.append({f"term/{factor.name}": term.sum() for factor, term in zip(factors, terms)})
    for named_outputs in filter(None, outputs):
        arrays |= _evaluate_outputs(model, named_outputs, unconstrained, mode)
    return arrays


def evaluate_term_slopes(model: Any, points: Arrays, mode: Any) -> Arrays:
    """Return "slope/NAME": the sum of the gradient of each term, which locates a difference in the gradient."""
    factors = [*model.free_RVs, *model.observed_RVs, *model.potentials]
    continuous = [variable for variable in model.value_vars if variable.dtype.startswith("float")]
    slopes = {}
    for factor, term in zip(factors, model.logp(factors, sum=False)):
        gradients = pytensor.grad(rewrite_pregrad(term.sum()), continuous, disconnected_inputs="ignore")
        slopes[f"slope/{factor.name}"] = sum(gradient.sum() for gradient in gradients)
    return _evaluate_outputs(model, slopes, _unconstrain_points(model, points), mode)


def estimate_slope(model: Any, points: Arrays) -> np.ndarray:
    """Return the sum of the gradient at each point, by a central difference of the unrewritten log density."""
    unconstrained = _unconstrain_points(model, points)

    def evaluate_density(step: float) -> np.ndarray:
        moved = {name: x + x.dtype.type(step) if x.dtype.kind == "f" else x for name, x in unconstrained.items()}
        return _evaluate_outputs(model, {"logp": model.logp()}, moved, compat.UNOPTIMIZED)["logp"]

    return (evaluate_density(DIFFERENCE_STEP) - evaluate_density(-DIFFERENCE_STEP)) / (2 * DIFFERENCE_STEP)


def compute_score_means(model: Any, draws: Arrays, mode: Any, is_prior: bool) -> Arrays:
    """Return each chain's means of g and of (x - mean) g + 1, where g is the gradient at the unconstrained draw x.

    Both have expectation 0 under the model's posterior, or its prior if `is_prior` (Stein's identity).
    """
    if is_prior:
        draws = {rv.name: draws[rv.name][0] for rv in model.free_RVs}
        length = len(draws[model.free_RVs[0].name]) // PRIOR_BATCH_COUNT
        draws = {
            name: np.stack(np.split(x[: length * PRIOR_BATCH_COUNT], PRIOR_BATCH_COUNT)) for name, x in draws.items()
        }
    chain_count, draw_count = draws[model.free_RVs[0].name].shape[:2]
    indices = np.linspace(0, draw_count - 1, min(draw_count, SCORE_DRAW_COUNT)).astype(int)
    points = {rv.name: np.concatenate(draws[rv.name][:, indices]) for rv in model.free_RVs}
    unconstrained = _unconstrain_points(model, points)
    arrays = _evaluate_outputs(model, _build_density_outputs(model, is_prior), unconstrained, mode)
    means = {}
    for name, values in unconstrained.items():
        if (gradient := arrays.get(f"gradient/{name}")) is not None:
            scores = np.stack([gradient, (values - values.mean(axis=0)) * gradient + 1], axis=1)
            means[name] = scores.reshape(chain_count, len(indices), -1).mean(axis=1)
    return means


def _unconstrain_points(model: Any, points: Arrays) -> Arrays:
    transformed = unconstrain_variables(model, points)
    return {rv.name: transformed[rv.name].astype(model.rvs_to_values[rv].dtype, order="C") for rv in model.free_RVs}


def _build_density_outputs(model: Any, is_prior: bool = False) -> dict[str, Any]:
    """Return the log density and its gradient with respect to each variable that has one."""
    continuous = [variable for variable in model.free_RVs if variable.dtype.startswith("float")]
    logp = model.logp(model.free_RVs if is_prior else None)
    try:
        if is_prior:
            flat_gradient = build_gradient(rewrite_pregrad(logp), [model.rvs_to_values[rv] for rv in continuous])
        else:
            flat_gradient = model.dlogp(continuous) if continuous else None
    except (NotImplementedError, pytensor.gradient.NullTypeGradError):
        flat_gradient = None
    return {"logp": logp} | ({} if flat_gradient is None else {"gradient": flat_gradient})


def _evaluate_outputs(model: Any, outputs: dict[str, Any], unconstrained: Arrays, mode: Any) -> Arrays:
    function = _compile_function(model, list(outputs.values()), mode)
    rows = list(zip(*unconstrained.values())) or [()]
    # The first point is repeated, to detect random outputs. Some back ends reuse their output arrays.
    results = [[np.array(value) for value in function(*map(np.array, row))] for row in (rows[0], *rows)]
    columns = {name: np.array(column) for name, column in zip(outputs, zip(*results))}
    arrays = {name: rows[1:] for name, rows in columns.items() if np.array_equal(rows[0], rows[1], equal_nan=True)}
    if (gradient := arrays.pop("gradient", None)) is not None:
        # Outside the support the gradient is arbitrary.
        gradient = np.where(np.isfinite(columns["logp"][1:, None]), gradient, 0)
        continuous = {name: values for name, values in unconstrained.items() if values.dtype.kind == "f"}
        blocks = np.split(gradient, np.cumsum([values[0].size for values in continuous.values()])[:-1], axis=1)
        arrays |= {f"gradient/{name}": block.reshape(continuous[name].shape) for name, block in zip(continuous, blocks)}
    return arrays


def _compile_function(model: Any, outputs: list[Any], mode: Any) -> Any:
    return model.compile_fn(outputs, inputs=model.value_vars, mode=mode, point_fn=False, on_unused_input="ignore")


def list_generator_inputs(function: Any) -> list[tuple[Any, Any]]:
    """Return the specification and the container of each random generator that a compiled `function` takes."""
    pairs = zip(function.maker.inputs, function.input_storage)
    return [pair for pair in pairs if has_type(pair[0].variable.type, "RandomType")]


def compile_unrewritten_function(function: Any) -> Any:
    """Return the graph of a compiled `function` without rewrites, on the Python back end, with the same arguments.

    It has its own copies of the shared variables.
    """
    inputs, replacements = [], {}
    for specification, container in zip(function.maker.inputs, function.input_storage):
        variable = specification.variable
        if not specification.implicit:
            inputs.append(variable)
        elif has_type(variable.type, "RandomType"):
            replacements[variable] = pytensor.shared(np.random.default_rng())
        else:
            replacements[variable] = variable.type.filter_variable(pytensor.shared(container.data))
    outputs = clone_replace([output.variable for output in function.maker.outputs], replacements)
    return pytensor.function(
        inputs,
        outputs[0] if function.unpack_single and len(outputs) == 1 else outputs,
        mode=compat.UNOPTIMIZED,
        on_unused_input="ignore",
        allow_input_downcast=True,
        accept_inplace=True,
    )
