"""Batching rules for `x[key]`, `x[key] = y` and `x[key] += y`, where the key is constant or varies between points."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from .operations import select_points
from .rule_context import Rule, RuleContext, broadcast_batches


def make_subtensor_rule(context: RuleContext) -> Rule:
    if not any(context.varying[1:]):
        key = _build_constant_key(context, first_input=1)
        return lambda x, *_: x[key]
    locate_elements = _make_locator(context, first_input=1)

    def gather_elements(x: np.ndarray, *indices: Any) -> np.ndarray:
        locations = locate_elements(indices)
        return x.reshape(-1, x.shape[-1])[locations, np.arange(x.shape[-1])]

    return gather_elements


def make_update_rule(context: RuleContext) -> Rule:
    """Return the rule of `IncSubtensor` and its advanced forms. The increments at a repeated index accumulate."""
    if any(context.varying[2:]):
        return _make_varying_update_rule(context)
    key = _build_constant_key(context, first_input=2)
    locations = _number_elements(context.output_shape)[key]
    accumulates = not (context.op.set_instead_of_inc or getattr(context.op, "ignore_duplicates", False))
    if accumulates and any(np.ndim(entry) for entry in key):
        # A sparse product is much faster than np.add.at, and this is the gradient of every group effect.
        entries = (np.ones(locations.size), (locations.ravel(), np.arange(locations.size)))
        summation = sparse.csr_array(entries, (prod(context.output_shape), locations.size))

        def accumulate(x: np.ndarray, y: np.ndarray, *_: Any) -> np.ndarray:
            increments = np.broadcast_to(y, (*locations.shape, y.shape[-1])).reshape(-1, y.shape[-1])
            return (x + (summation @ increments).reshape(*context.output_shape, -1)).astype(x.dtype, copy=False)

        return accumulate

    def update(x: np.ndarray, y: np.ndarray, *_: Any) -> np.ndarray:
        result = np.broadcast_to(x, (*context.output_shape, max(x.shape[-1], y.shape[-1]))).copy()
        result[key] = y if context.op.set_instead_of_inc else result[key] + y
        return result

    return update


def _make_varying_update_rule(context: RuleContext) -> Rule:
    if getattr(context.op, "ignore_duplicates", False):
        raise NotImplementedError("ignore_duplicates with varying indices")
    locate_elements = _make_locator(context, first_input=2)

    def update_elements(x: np.ndarray, y: np.ndarray, *indices: Any) -> np.ndarray:
        locations, x, y = broadcast_batches([locate_elements(indices), x, y])
        point_count = locations.shape[-1]
        result = np.broadcast_to(x, (*context.output_shape, point_count)).copy()
        flat_locations = (locations * point_count + np.arange(point_count)).ravel()
        updates = np.broadcast_to(y, locations.shape).ravel()
        if context.op.set_instead_of_inc:
            result.reshape(-1)[flat_locations] = updates
        else:
            np.add.at(result.reshape(-1), flat_locations, updates)
        return result

    return update_elements


def _make_locator(context: RuleContext, first_input: int) -> Callable[[Sequence[Any]], np.ndarray]:
    """Return a function from the batched index inputs to the flat locations in `x` of the elements of `x[key]`.

    A location is the one that results when every varying index is 0, plus a stride times each varying index.
    """
    shape, varying = context.inputs[0].shape[:-1], context.varying[first_input:]
    examples = [select_points(value, 0) for value in context.inputs[first_input:]]
    zeroed = [np.zeros_like(value) if varies else value for value, varies in zip(examples, varying)]
    key = _build_key(context.op, zeroed)
    base_locations = _number_elements(shape)[key]
    varying_indices = []
    for input_index in np.flatnonzero(varying).tolist():
        index = zeroed[input_index]
        key_position = next((position for position, entry in enumerate(key) if entry is index), None)
        if key_position is None or index.dtype.kind not in "iu":
            raise NotImplementedError("a varying slice or boolean mask changes the shape of the selection")
        axis = sum(_count_indexed_axes(entry) for entry in key[:key_position])
        # NumPy itself shows which element of `index` selects each element of the result.
        labels = np.arange(index.size).reshape(-1, *[1] * (len(shape) - axis - 1))
        labelled = np.broadcast_to(labels, (*shape[:axis], index.size, *shape[axis + 1 :]))
        element_map = labelled[(*key[:key_position], _number_elements(index.shape), *key[key_position + 1 :])]
        varying_indices.append((input_index, element_map, shape[axis], prod(shape[axis + 1 :])))

    def locate_elements(indices: Sequence[Any]) -> np.ndarray:
        locations = np.asarray(base_locations)[..., None]
        for input_index, element_map, axis_length, stride in varying_indices:
            values = indices[input_index].reshape(-1, indices[input_index].shape[-1]).astype(np.intp, copy=False)
            if values.min() < -axis_length or values.max() >= axis_length:
                raise IndexError(f"an index is out of bounds for an axis of length {axis_length}")
            locations = locations + (stride * (values % axis_length))[element_map]
        return locations

    return locate_elements


def _build_constant_key(context: RuleContext, first_input: int) -> tuple[Any, ...]:
    return _build_key(context.op, [context.get_constant(index) for index in range(first_input, len(context.inputs))])


def _build_key(op: Any, index_inputs: Sequence[Any]) -> tuple[Any, ...]:
    """Return the NumPy key. `op.idx_list`, if any, is a template whose placeholders take the inputs in order."""
    if not hasattr(op, "idx_list"):
        return tuple(index_inputs)
    remaining = iter(index_inputs)

    def fill_entry(entry: Any) -> Any:
        if isinstance(entry, slice):
            return slice(fill_entry(entry.start), fill_entry(entry.stop), fill_entry(entry.step))
        return None if entry is None else next(remaining)

    return tuple(fill_entry(entry) for entry in op.idx_list)


def _count_indexed_axes(entry: Any) -> int:
    if entry is None:
        return 0
    return entry.ndim if isinstance(entry, np.ndarray) and entry.dtype == bool else 1


def _number_elements(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(prod(shape)).reshape(shape)
