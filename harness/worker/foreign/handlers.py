"""The handlers of the requests that have a `ModelSpec`, for Stan and NumPyro. Each is named after PyMC's."""

import warnings
from dataclasses import astuple, replace
from time import perf_counter
from typing import Any

import numpy as np

from ...draws.builder import DrawsBuilder
from ...draws.statistics import standardize_statistics
from .. import protocol
from ..back_ends import get_cached_back_end
from ..model_data import merge_model_data
from ..protocol import ModelSource, ModelSpec
from ..samplers.catalogue import SAMPLERS
from ..server.isolation import ISOLATION
from ..server.user_code import load_code
from ..versions import get_versions
from .base import ForeignModel
from .user_sampler import run_function

EPSILON = float(np.finfo(float).eps)
# Newton's method converges quadratically near the solution; most of these steps are for reaching that region.
MAX_NEWTON_STEPS = 60
# The relative step of a central difference. Its truncation and rounding errors are both about 1e-10.
DIFFERENCE_STEP = 1e-5


def _get_model(spec: ModelSpec) -> ForeignModel:
    """Return the model of `spec`. A family supplies its data, their count `N`, and its prior as the model's data."""
    source = spec.code
    assert isinstance(source, ModelSource)
    if spec.inputs or spec.prior:
        values = {**spec.user_prior, **spec.inputs, **spec.prior}
        if np.ndim(first_input := np.asarray(next(iter(spec.inputs.values()), 0))):
            values.setdefault("N", len(first_input))
        source = replace(source, data=merge_model_data(source.data, values))
    return get_cached_back_end(source, f"{ISOLATION.fit_id} {hash(source)}")


def _list_requested_names(model: ForeignModel, spec: ModelSpec) -> list[str]:
    return [name for name in model.named_variables if spec.is_requested(name)]


def sample_model(request: protocol.SampleRequest) -> protocol.SampleResponse:
    start_time, model = perf_counter(), _get_model(request.model)
    names = _list_requested_names(model, request.model)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        if request.sampler in SAMPLERS:
            output = model.sample(request.settings, names)
        else:
            output = run_function(load_code(request.sampler), model, request.settings, names)
    builder, statistics = DrawsBuilder(), standardize_statistics(output.statistics)
    for name, values in output.values.items():
        builder.add_array(name, values)
    draws = builder.build(stats={name: values for name, values in statistics.items() if name in request.statistics})
    return protocol.SampleResponse(
        draws=draws.with_source(variable_names=list(model.named_variables)),
        gradient_count=output.gradient_count,
        received_chain_count=output.received_chain_count,
        received_draw_count=output.received_draw_count,
        sampling_seconds=output.seconds,
        compile_seconds=max(perf_counter() - start_time - output.seconds, 0.0),
        settings={"dtype": "float64", **output.settings, **request.settings.options},
        versions=get_versions() | model.get_versions(),
        warnings=protocol.shorten_warnings([f"{warning.category.__name__}: {warning.message}" for warning in caught]),
        log_evidence=[],
    )


def describe_layout(request: protocol.LayoutRequest) -> protocol.LayoutResponse:
    model, builder = _get_model(request.model), DrawsBuilder()
    for name in _list_requested_names(model, request.model):
        variable = model.named_variables[name]
        builder.add_array(name, len(builder.arrays) + np.arange(variable.size).reshape(1, 1, *variable.shape))
    positions = builder.build().with_source(variable_names=list(model.named_variables))
    return protocol.LayoutResponse(positions, model.dimension)


def evaluate_at_targets(request: protocol.TargetsRequest) -> protocol.TargetsResponse:
    """Solve for all targets at once by Newton's method, with a Jacobian from central differences."""
    model, targets = _get_model(request.model), request.targets
    names = _list_requested_names(model, request.model)
    positions, lower, upper, factors, _ = map(np.array, zip(*map(astuple, request.coordinates)))

    def compute_coordinates(points: np.ndarray) -> np.ndarray:
        values = model.compute_values(points.reshape(-1, model.dimension), names)[:, positions]
        log_odds = np.where(lower > -np.inf, np.log(values - lower), 0) - np.where(
            upper < np.inf, np.log(upper - values), 0
        )
        return np.where(np.isinf(lower) & np.isinf(upper), values, factors * log_odds).reshape(points.shape)

    def compute_jacobians(points: np.ndarray) -> np.ndarray:
        sizes = DIFFERENCE_STEP * np.maximum(np.abs(points), 1)[:, :, None]
        steps = sizes * np.eye(model.dimension)
        differences = compute_coordinates(points[:, None] + steps) - compute_coordinates(points[:, None] - steps)
        return np.swapaxes(differences / (2 * sizes), 1, 2)

    points = np.tile(model.initial_point, (len(targets), 1))
    with np.errstate(all="ignore"):
        for _ in range(MAX_NEWTON_STEPS):
            steps = np.linalg.solve(compute_jacobians(points), (targets - compute_coordinates(points))[..., None])[
                ..., 0
            ]
            for _ in range(MAX_NEWTON_STEPS):
                if not (is_outside := ~np.isfinite(compute_coordinates(points + steps)).all(axis=1)).any():
                    break
                steps[is_outside] /= 2
            points = points + steps
            if not (np.abs(steps) > 1e-10 * np.maximum(np.abs(points), 1)).any():
                break
        log_jacobians = np.linalg.slogdet(compute_jacobians(points))[1]
        log_densities, gradients = model.evaluate(points), model.compute_full_gradient(points)
        return protocol.TargetsResponse(
            points, compute_coordinates(points), log_densities, gradients, log_jacobians, EPSILON
        )


def evaluate_sampler_densities(request: protocol.SelfAuditRequest) -> protocol.SelfAuditResponse | None:
    """Evaluate the library's gradient, which its sampler calls, against finite differences of its log density."""
    model, points = _get_model(request.model), request.points
    if points.shape[1] != model.dimension:
        return None
    gradients, changes = model.compute_full_gradient(points), {}
    for name, span in model.slices.items():
        if model.has_gradient([name]):
            steps = np.zeros_like(points)
            steps[:, span] = request.steps[:, span]
            with np.errstate(invalid="ignore"):
                full, half = (
                    (model.evaluate(points + fraction * steps) - model.evaluate(points - fraction * steps)) / fraction
                    for fraction in (1, 0.5)
                )
            changes[name] = protocol.DensityIncrements(2 * (gradients * steps).sum(axis=1), full, half)
    log_densities, constrained = model.evaluate(points), model.compute_values(points, list(model.slices))
    function = protocol.FunctionEvaluation("the compiled model", log_densities, changes)
    return protocol.SelfAuditResponse(log_densities, constrained, [function], EPSILON)


def describe_model(request: protocol.VariablesRequest) -> protocol.VariablesResponse:
    model = _get_model(request.model)
    variables = model.named_variables
    return protocol.VariablesResponse(
        free_shapes={name: list(variables[name].shape) for name in model.slices},
        deterministic_sizes={name: variable.size for name, variable in variables.items() if name not in model.slices},
        versions=get_versions() | model.get_versions(),
    )


def evaluate_model(request: protocol.ValuesRequest) -> protocol.ModelValues:
    model = _get_model(request.model)
    points, derived_names = (
        model.unconstrain(request.points),
        [x for x in model.named_variables if x not in model.slices],
    )

    def split_coordinates(table: np.ndarray) -> dict[str, Any]:
        return {name: table[:, span] for name, span in model.slices.items()}

    log_densities = model.evaluate(points)
    return protocol.ModelValues(
        unconstrained=split_coordinates(points),
        logp=log_densities,
        terms={},
        gradient=split_coordinates(model.compute_full_gradient(points)),
        deterministics=model.split_values(model.compute_values(points, derived_names), derived_names),
        epsilon=EPSILON,
    )
