"""Evaluate a model by the functions that a sampler calls, and as it is written, so that they can be compared."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compat import UNOPTIMIZED
from ..protocol import DensityIncrements, FunctionEvaluation, SelfAuditRequest, SelfAuditResponse
from ..samplers.sampler_densities import SamplerDensity, compile_sampler_densities
from .build import get_built_model
from .flat import FlatModel, get_flat_model


def evaluate_sampler_densities(request: SelfAuditRequest) -> SelfAuditResponse | None:
    built_model = get_built_model(request.model)
    flat, pymc_model = get_flat_model(built_model), built_model.model
    if flat.dimension != request.points.shape[1]:
        return None
    points, steps = request.points.astype(flat.dtype), request.steps.astype(flat.dtype)
    densities = compile_sampler_densities(built_model, request.sampler, request.backend, request.exact_start)
    evaluate_graph = flat.compile_density(UNOPTIMIZED, with_gradient=False)
    constrain = flat.interpret(pymc_model.replace_rvs_by_values(pymc_model.free_RVs), UNOPTIMIZED)
    with np.errstate(all="ignore"):
        return SelfAuditResponse(
            as_written=np.array([evaluate_graph(point)[0] for point in points], dtype=float),
            constrained=np.array([np.concatenate([np.ravel(x) for x in constrain(p)]) for p in points], dtype=float),
            functions=[_evaluate_function(density, flat, evaluate_graph, points, steps) for density in densities],
            epsilon=float(np.finfo(flat.dtype).eps),
        )


def _evaluate_function(
    density: SamplerDensity, flat: FlatModel, evaluate_graph: Callable[..., Any], points: np.ndarray, steps: np.ndarray
) -> FunctionEvaluation:
    """Return the function's `name`, its `log_density`, and its `changes` along each continuous variable's step."""
    changes = {}
    if density.is_difference:
        log_densities = _anchor_differences(density, flat, evaluate_graph, points)
    else:
        # A compiled function may reuse its output arrays.
        results = [(float(value), np.array(grad, dtype=float)) for value, grad in map(density.evaluate, points)]
        log_densities, gradients = (np.array(column) for column in zip(*results))
        for name in density.variables if gradients.ndim == 2 else ():
            if not flat.discrete[flat.slices[name]].any():
                changes[name] = _compute_changes(density, flat.slices[name], points, steps, gradients)
    return FunctionEvaluation(density.name, log_densities, changes)


def _anchor_differences(
    density: SamplerDensity, flat: FlatModel, evaluate_graph: Callable[..., Any], points: np.ndarray
) -> np.ndarray:
    """Add to each difference the log density as written at its origin, whose `variables` come from another point."""
    log_densities = []
    for point, other_point in zip(points, np.roll(points, 1, axis=0)):
        origin = point.copy()
        for name in density.variables:
            origin[flat.slices[name]] = other_point[flat.slices[name]]
        if not np.isfinite(origin_density := evaluate_graph(origin)[0]):  # a support depends on another variable
            origin, origin_density = point, evaluate_graph(point)[0]
        log_densities.append(origin_density + density.evaluate(point, origin)[0])
    return np.array(log_densities, dtype=float)


def _compute_changes(
    density: SamplerDensity, span: slice, points: np.ndarray, steps: np.ndarray, gradients: np.ndarray
) -> DensityIncrements:
    """Return the change in log density across `span` of each step: by the gradient, and by two central differences."""
    partial_steps = np.zeros_like(steps)
    partial_steps[:, span] = steps[:, span]

    def compute_difference(offsets: np.ndarray) -> np.ndarray:
        pairs = zip(points + offsets, points - offsets)
        return np.array([float(density.evaluate(end)[0]) - float(density.evaluate(start)[0]) for end, start in pairs])

    displacements = (points + partial_steps) - (points - partial_steps)  # as rounded
    return DensityIncrements(
        by_gradient=(gradients * displacements)[:, span].sum(axis=1),
        by_difference=compute_difference(partial_steps),
        by_half_difference=2 * compute_difference(partial_steps / 2),
    )
