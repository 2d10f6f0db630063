"""Draws held in memory as arrays: InferenceData, a DataTree or a Dataset, or a dict."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..draws.builder import DrawsBuilder, move_chain_and_draw_first
from ..draws.record import Draws, DrawsSource
from ..draws.statistics import STATISTIC_NAMES, standardize_statistics
from ..errors import InputError
from .selection import MAX_VALUE_COUNT, RequestedNames, is_requested, list_base_names

# Where groups share a name, the variable of the first group has it, and the others are called `group/name`.
DRAW_GROUPS = ("posterior", "posterior_predictive", "predictions")
# Groups of data, sampler statistics, warm-up and transformed values, and exactcheck's own: nothing in them is judged.
_AUXILIARY_GROUP = re.compile(r".*_data|sample_stats.*|_?warmup_.*|unconstrained_.*|exact")
# Runs rarely have more chains than this, so a first axis several times longer is more likely the draws.
MAX_TYPICAL_CHAINS = 16


class NamedArray(NamedTuple):
    """An array with the names of its dimensions. `values` may be loaded lazily."""

    dims: Sequence[str]
    values: Any


def read_mapping(arrays: Mapping[str, Any], requested: RequestedNames) -> Draws:
    """Read a dict of arrays with the axes (chain, draw, ...), or of DataArrays with those dimensions."""
    builder, non_numeric = DrawsBuilder(), []
    for key in filter(lambda key: is_requested(str(key), requested), arrays):
        name, array = str(key), arrays[key]
        is_labelled = {"chain", "draw"} <= set(getattr(array, "dims", ()))
        values = np.asarray(array) if is_labelled else _convert_array(name, array)
        if _is_skipped(name, values, requested):
            non_numeric.append(name)
        elif is_labelled:
            builder.add_labelled_array(name, array)
        elif _looks_transposed(values):
            raise InputError(
                f"{name} has shape {values.shape}, which looks like (draw, chain), but the axes must be (chain, draw) "
                f"and then any others; transpose it. If it is one chain, add a first axis; if these are "
                f"{len(values):,} short chains, give InferenceData, whose axes have names"
            )
        else:
            builder.add_array(name, values)
    source = DrawsSource(variable_names=list_base_names(map(str, arrays)), non_numeric=tuple(non_numeric))
    return builder.build(source=source)


def _convert_array(name: str, array: Any) -> np.ndarray:
    """Return `array` in float64 with NaN for masked values, or unconverted if it does not hold real numbers."""
    try:
        values = np.ma.asarray(array)
    except (TypeError, ValueError) as error:
        raise InputError(f"the chains of {name} are ragged or not numbers: {error}") from None
    if values.dtype.kind not in "cmM":
        with suppress(TypeError, ValueError):
            return np.atleast_2d(np.ma.filled(values.astype(float), np.nan))
    return np.asarray(values)


def _is_skipped(name: str, values: np.ndarray, requested: RequestedNames) -> bool:
    """Return whether `values` are not real numbers. That is an InputError if the variable was requested by name."""
    if values.dtype.kind in "fiub":
        return False
    if requested is None:
        return True
    cause = "complex" if values.dtype.kind == "c" else f"of dtype {values.dtype}"
    raise InputError(f"the draws of {name} are ragged or not real numbers: they are {cause}")


def _looks_transposed(values: np.ndarray) -> bool:
    """Return whether `values` appear to be (draw, chain): many rows and few columns, or autocorrelated rows."""
    row_count, column_count = values.shape[:2]
    if row_count <= max(column_count, MAX_TYPICAL_CHAINS) or values.size == 0:
        return False
    if column_count <= MAX_TYPICAL_CHAINS and row_count > 4 * column_count:
        return True
    is_above_median = values > np.median(values, axis=(0, 1))
    fraction_above = is_above_median.mean(axis=0)
    chance_agreement = (
        fraction_above**2 + (1 - fraction_above) ** 2
    ).mean()  # above one half where values are tied, or chains drift alike
    return bool(
        (is_above_median[1:] == is_above_median[:-1]).mean() > chance_agreement + 3 / np.sqrt(row_count)
    )  # six standard errors


def read_datasets(tree: Any, requested: RequestedNames) -> Draws:
    """Read InferenceData, a DataTree, or a dict of Datasets."""

    def get_variables(group: Any) -> dict[str, NamedArray]:
        if "sample" in group.dims and {"chain", "draw"} <= set(group.coords):  # as az.extract stacks them
            group = group.unstack("sample")
        variables = dict(group.variables) | {name: group.coords[name].variable for name in group.coords}
        return {str(name): NamedArray(variable.dims, variable) for name, variable in variables.items()}

    return read_groups(tree, get_variables, requested)


def read_groups(
    tree: Any, get_variables: Callable[[Any], Mapping[str, NamedArray]], requested: RequestedNames
) -> Draws:
    """Read a store with ArviZ's groups. `get_variables(group)` returns its variables and coordinates."""
    if "posterior" not in tree:
        raise InputError("the draws have no 'posterior' group")
    builder, non_numeric = DrawsBuilder(), []
    groups: dict[str, str] = {}
    for group in filter(lambda group: group in tree, DRAW_GROUPS):
        variables = get_variables(tree[group])
        for unqualified_name, variable in variables.items():
            if not {"chain", "draw"} <= set(variable.dims):
                continue
            name = f"{group}/{unqualified_name}" if unqualified_name in groups else unqualified_name
            groups[name] = group
            if not is_requested(name, requested):
                continue
            values = _load_values(variable)
            if _is_skipped(name, values, requested):
                non_numeric.append(name)
                continue
            dims = [dim for dim in variable.dims if dim not in ("chain", "draw")]
            coords = {dim: np.asarray(variables[dim].values[...]) for dim in dims if dim in variables}
            builder.add_array(name, values, dims, coords)
    if not groups:
        raise InputError("the posterior has no variables with the dimensions 'chain' and 'draw'")
    stats_variables = get_variables(tree["sample_stats"]) if "sample_stats" in tree else {}
    stats = {
        name: _load_values(variable)
        for name, variable in stats_variables.items()
        if name in STATISTIC_NAMES and set(variable.dims) == {"chain", "draw"}
    }
    source = DrawsSource(
        variable_names=list_base_names(groups),
        notes=("The saved warm-up was left out.",) if "warmup_posterior" in tree else (),
        unread_groups=tuple(
            group
            for group in getattr(tree, "children", tree)
            if group not in DRAW_GROUPS and not _AUXILIARY_GROUP.fullmatch(group)
        ),
        non_numeric=tuple(non_numeric),
    )
    return builder.build(stats=standardize_statistics(stats), groups=groups, source=source)


def _load_values(variable: NamedArray) -> np.ndarray:
    dims, values = variable
    if np.prod(values.shape, dtype=float) > MAX_VALUE_COUNT:
        raise InputError(f"a variable has shape {values.shape}; the limit is {MAX_VALUE_COUNT:,} values")
    return move_chain_and_draw_first(np.asarray(values[...]), dims)
