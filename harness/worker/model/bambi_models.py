"""A Bambi model as a PyMC model whose variables are the ones that Bambi's `fit` returns.

Bambi samples the intercept of centred predictors, and standardised offsets in place of group effects. Afterwards it
undoes the centring under the same name, drops the offsets, and moves each grouping factor to the last axis.
"""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .. import compat

Values = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Substitute:
    """The variable that draws hold in place of a free one. `restore` gives the free one, with draws on axis 0."""

    name: str
    restore: Callable[[Values], np.ndarray]


def is_bambi(model: Any) -> bool:
    return any(base.__module__ == "bambi.models" for base in type(model).__mro__)


def build_copy(bambi_model: Any) -> Any:
    """Return a copy of `bambi_model` with a new PyMC model, so that the user's object is never modified."""
    duplicate = copy(bambi_model)
    duplicate.build()
    return duplicate


def convert_to_pymc(model: Any) -> Any:
    """Return the PyMC model of a Bambi `model`, with `substitutes` by free variable. Return any other unchanged."""
    if not is_bambi(model):
        return model
    backend = build_copy(model).backend
    pymc_model = backend.model
    pymc_model.substitutes = {}
    for component in backend.distributional_components.values():
        terms = component.component
        if terms.intercept_term and terms.common_terms and model.center_predictors:
            slopes = [term.alias or term.name for term in terms.common_terms.values()]
            intercept = terms.intercept_term.alias or terms.intercept_term.name
            predictor_means = np.asarray(component.design_matrix_without_intercept).mean(axis=0)
            _uncentre_intercept(pymc_model, intercept, slopes, predictor_means)
    for variable in list(pymc_model.deterministics):
        if "__obs__" in pymc_model.named_vars_to_dims.get(variable.name, ()):  # a likelihood's parameter, for each row
            pymc_model.deterministics.remove(variable)
    for effect in pymc_model.deterministics:
        if (offset_name := f"{effect.name}_offset") in pymc_model.named_vars:
            pymc_model.substitutes[offset_name] = _create_offset_substitute(pymc_model, effect, offset_name)
    return pymc_model


def get_reported_axes(model: Any, name: str) -> list[int] | None:
    """Return the order in which Bambi reports the axes of the variable `name`, or None if `model` is not Bambi's."""
    dims = model.named_vars_to_dims.get(name)
    if not dims or not hasattr(model, "substitutes"):
        return None
    dim_order = list(model.coords)
    return sorted(range(len(dims)), key=lambda axis: (dims[axis].endswith("__factor_dim"), dim_order.index(dims[axis])))


def _uncentre_intercept(model: Any, name: str, slopes: list[str], predictor_means: np.ndarray) -> None:
    """Rename the sampled intercept, and add under `name` the intercept of the uncentred predictors."""
    centred, dims = model[name], model.named_vars_to_dims.pop(name, None)
    value = model.rvs_to_values[centred]
    del model.named_vars[name]
    centred.name = f"{name}_centered"
    value.name = value.name.replace(name, centred.name, 1)
    model.add_named_variable(centred, dims)
    coefficients = pt.concatenate([model[slope].reshape((-1, *centred.shape)) for slope in slopes])
    pm.Deterministic(name, centred - pt.tensordot(predictor_means, coefficients, 1), model=model, dims=dims)

    def restore_intercept(values: Values) -> np.ndarray:
        intercept, *slope_draws = _require_draws(values, [name, *slopes], centred.name)
        draw_count, *level_shape = intercept.shape
        stacked_slopes = np.concatenate([draws.reshape(draw_count, -1, *level_shape) for draws in slope_draws], axis=1)
        return intercept + np.tensordot(stacked_slopes, predictor_means, (1, 0))

    model.substitutes[centred.name] = Substitute(name, restore_intercept)


def _create_offset_substitute(model: Any, effect: Any, offset_name: str) -> Substitute:
    """Invert `effect = offset * scale`. The scale is read from the graph, since an alias can give it any name."""
    others = [variable for variable in model.named_vars.values() if variable is not effect]
    parents = [variable.name for variable in compat.list_ancestors([effect], others) if variable in others]
    scale_names = [name for name in parents if name != offset_name]
    if offset_name not in parents or len(scale_names) != 1:
        raise ValueError(
            f"cannot restore {offset_name}, which Bambi's fit drops: {effect.name} is a function of "
            f"{', '.join(parents)}, not the product of that offset and one scale"
        )

    def restore_offset(values: Values) -> np.ndarray:
        effect_draws, scale_draws = _require_draws(values, [effect.name, *scale_names], offset_name)
        group_axes = tuple(range(1, 1 + effect_draws.ndim - scale_draws.ndim))
        return effect_draws / np.expand_dims(scale_draws, group_axes)

    return Substitute(effect.name, restore_offset)


def _require_draws(values: Values, names: list[str], restored_name: str) -> list[np.ndarray]:
    if missing := [name for name in names if name not in values]:
        raise ValueError(f"cannot restore {restored_name}, which Bambi's fit drops: the draws have no {missing[0]}")
    return [values[name] for name in names]
