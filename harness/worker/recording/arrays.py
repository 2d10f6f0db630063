"""Extract named arrays from the program's objects, and write the baseline's arrays back into them.

Types are recognised by name, since the program may not have imported pandas, xarray or ArviZ.
"""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from itertools import islice
from numbers import Number
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...draws.record import Arrays

# Containers are searched to this depth, and for this many arrays.
MAX_DEPTH, MAX_ARRAY_COUNT = 4, 2000
# These groups describe the sampler, and differ with its implementation.
SAMPLER_GROUP_PREFIXES = ("sample_stats", "warmup", "fit", "optimizer_result", "lbfgs", "pathfinder")
SAMPLE_DIMENSIONS = ("chain", "draw", "sample")
LABELS_PREFIX = "labels of "
_CONTAINER_TYPES = ("InferenceData", "DataTree", "Dataset")
_ARRAY_TYPES = ("Series", "DataArray", "ArrayImpl")  # the last is JAX's


def has_type(value: Any, *type_names: str) -> bool:
    return any(base.__name__ in type_names for base in type(value).__mro__)


def extract_arrays(value: Any, include_sampler_groups: bool = False) -> Arrays:
    """Return the numeric arrays in `value` by their paths, such as "posterior/mu". A bare array's path is empty."""
    arrays = _iterate_arrays(value, "", MAX_DEPTH, include_sampler_groups)
    return dict(islice(arrays, MAX_ARRAY_COUNT))


def _iterate_arrays(value: Any, path: str, depth: int, include_sampler_groups: bool) -> Iterator[tuple[str, Any]]:
    if has_type(value, *_CONTAINER_TYPES):
        for name, variable in _iterate_variables(value, path, include_sampler_groups):
            if _is_numeric(array := np.asarray(variable.values)):
                yield name, array
        yield from _iterate_labels(value, path)
    elif has_type(value, "Series") and value.dtype == object and depth:  # such as ArviZ's ELPDData
        for label, item in islice(value.items(), MAX_ARRAY_COUNT):
            yield from _iterate_arrays(item, _join_path(path, label), depth - 1, include_sampler_groups)
    elif (converted := _convert_to_array(value)) is not None:
        yield path, converted
    elif depth:
        for key, item in islice(_iterate_items(value), MAX_ARRAY_COUNT):
            yield from _iterate_arrays(item, _join_path(path, key), depth - 1, include_sampler_groups)


def _join_path(path: str, key: object) -> str:
    return f"{path}/{key}" if path else str(key)


def _is_numeric(array: np.ndarray) -> bool:
    return array.dtype.kind in "biufc"


def _convert_to_array(value: Any) -> np.ndarray | None:
    if isinstance(value, np.ma.MaskedArray):
        value = value.filled(0)
    elif has_type(value, "spmatrix", "sparray"):
        value = value.tocsr().sorted_indices().data
    elif has_type(value, "Series") and hasattr(value, "sort_index"):
        value = _sort_by_label(value)
    is_number_list = type(value) in (list, tuple) and value and all(isinstance(item, Number) for item in value)
    if is_number_list or isinstance(value, (Number, np.ndarray, np.generic)) or has_type(value, *_ARRAY_TYPES):
        array = np.asarray(value)
        return array if _is_numeric(array) else None
    return None


def _sort_by_label(series: Any) -> Any:
    """Sort by text labels, because the order of a summary's rows follows the sampler's order of variables."""
    return series.sort_index() if series.index.inferred_type == "string" and series.index.is_unique else series


def _iterate_items(value: Any) -> Iterator[tuple[object, Any]]:
    if has_type(value, "OptimizeResult"):  # its other fields describe the iterations
        yield from ((key, value[key]) for key in ("x", "fun") if key in value)
    elif has_type(value, "DataFrame") and hasattr(value, "items"):
        yield from value.items()
    elif has_type(value, "MultiTrace"):
        yield from ((chain, trace.samples) for chain, trace in value._straces.items() if hasattr(trace, "samples"))
    elif has_type(value, "Approximation"):
        yield from enumerate(parameter.get_value() for parameter in value.params)
        yield "hist", getattr(value, "hist", None)
    elif isinstance(value, dict):
        yield from ((key, item) for key, item in value.items() if isinstance(key, (str, Number, tuple)))
    elif isinstance(value, (list, tuple)):
        yield from zip(getattr(value, "_fields", range(len(value))), value)
    elif isinstance(value, SimpleNamespace) or (is_dataclass(value) and not isinstance(value, type)):
        yield from getattr(value, "__dict__", {}).items()


def _iterate_datasets(value: Any, path: str, include_sampler_groups: bool) -> Iterator[tuple[str, Any]]:
    if has_type(value, "Dataset"):
        yield path, value
        return
    if has_type(value, "DataTree"):
        yield path, value
    for group in value.children if has_type(value, "DataTree") else value.groups():
        if include_sampler_groups or not group.startswith(SAMPLER_GROUP_PREFIXES):
            yield _join_path(path, group), value[group]


def _iterate_variables(value: Any, path: str, include_sampler_groups: bool) -> Iterator[tuple[str, Any]]:
    """Yield the path and the `xarray.Variable` of each data variable. Assigning to its `values` changes `value`."""
    for group_path, dataset in _iterate_datasets(value, path, include_sampler_groups):
        for name in dataset.data_vars:
            yield _join_path(group_path, name), dataset.variables[name]


def _iterate_labels(value: Any, path: str) -> Iterator[tuple[str, np.ndarray]]:
    for group_path, dataset in _iterate_datasets(value, path, include_sampler_groups=False):
        for name, coordinate in dataset.coords.items():
            if coordinate.size and all(isinstance(label, str) for label in coordinate.values.flat):
                yield _join_path(group_path, f"{LABELS_PREFIX}{name}"), np.array(coordinate.values.tolist(), dtype=str)


def extract_draws(value: Any, sample_axis_count: int) -> Arrays:
    """Return the draws in `value`, each of shape (chain, draw, ...).

    Labelled arrays name their sample dimensions. Of any other, they are the first `sample_axis_count` axes.
    """
    if has_type(value, "MultiTrace"):
        return {name: np.array(value.get_values(name, combine=False, squeeze=False)) for name in value.varnames}
    if not has_type(value, *_CONTAINER_TYPES):
        arrays = extract_arrays(value)
        return {name: array[(None,) * (2 - sample_axis_count)] for name, array in arrays.items()}
    draws = {}
    for name, variable in _iterate_variables(value, "", include_sampler_groups=False):
        dimensions = [dimension for dimension in SAMPLE_DIMENSIONS if dimension in variable.dims]
        if dimensions and _is_numeric(array := np.asarray(variable.transpose(*dimensions, ...).values)):
            draws[name] = array[(None,) * (2 - len(dimensions))]
    return draws


def replace_arrays(value: Any, arrays: Mapping[str, np.ndarray], path: str = "") -> Any:
    """Return `value` with each array replaced by the one of `arrays` that has its path and shape.

    Mutable containers are changed in place.
    """

    def get_replacement(array_path: str, original: Any) -> Any:
        replacement = arrays.get(array_path)
        if replacement is None or replacement.shape != np.shape(original):
            return original
        return replacement.astype(np.asarray(original).dtype)

    if has_type(value, *_CONTAINER_TYPES):
        for name, variable in _iterate_variables(value, path, include_sampler_groups=True):
            if name in arrays:
                variable.values = get_replacement(name, variable.values)
    elif has_type(value, "Approximation"):
        for index, parameter in enumerate(value.params):
            parameter.set_value(get_replacement(_join_path(path, index), parameter.get_value()))
        value.hist = arrays.get(_join_path(path, "hist"), getattr(value, "hist", None))
    elif isinstance(value, (np.generic, float, int)):
        return type(value)(get_replacement(path, value))
    elif isinstance(value, np.ndarray) or has_type(value, "ArrayImpl"):
        return get_replacement(path, value)
    elif type(value) in (list, tuple):
        items = dict(enumerate(arrays[path])) if path in arrays else {}  # a list of numbers is stored as one array
        arrays = {**arrays, **{_join_path(path, index): np.asarray(item) for index, item in items.items()}}
        return type(value)(replace_arrays(item, arrays, _join_path(path, index)) for index, item in enumerate(value))
    elif isinstance(value, dict) or has_type(value, "MultiTrace"):
        for key, item in list(_iterate_items(value)):
            replacement = replace_arrays(item, arrays, _join_path(path, key))
            if isinstance(value, dict):
                value[key] = replacement
    return value
