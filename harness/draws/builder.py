"""Build `Draws` from (chain, draw, ...) arrays."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...analytic.variables import get_element_names
from ..errors import InputError, format_list
from .layout import ArrayLayout, Layouts, infer_layouts, make_dimension
from .record import Arrays, Draws


class DrawsBuilder:
    """Splits (chain, draw, ...) arrays into the `arrays` of their elements, and records their layouts."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._array_layouts: Layouts = {}
        self._scalar_names: list[str] = []

    def add_array(
        self, name: str, values: NDArray[Any], dims: Sequence[object] = (), coords: Mapping[Any, Any] | None = None
    ) -> None:
        """Add the variable `name`. `dims` names the axes after (chain, draw), and `coords` labels some of them."""
        if 0 in values.shape[2:]:
            return
        dimensions = tuple(
            make_dimension(dim, length, (coords or {}).get(dim)) for length, dim in zip_longest(values.shape[2:], dims)
        )
        layout = ArrayLayout(dimensions, get_element_names(name, [dimension.unique_labels for dimension in dimensions]))
        if layout.shape != values.shape[2:]:
            raise InputError(f"{name} has shape {values.shape[2:]} in each draw, but its coordinates are {layout}")
        if len(set(layout.elements)) < len(layout.elements) or not self.arrays.keys().isdisjoint(layout.elements):
            raise InputError(f"the elements of {name} do not have unique names: {format_list(layout.elements, 4)}")
        if dimensions:
            by_element = np.moveaxis(values.reshape(*values.shape[:2], prod(values.shape[2:])), -1, 0)
            self.arrays.update(zip(layout.elements, np.ascontiguousarray(by_element)))
            self._array_layouts[name] = layout
        else:
            self.arrays[name] = values
            self._scalar_names.append(name)

    def add_labelled_array(self, name: str, array: Any) -> None:
        """Add the variable `name` from an xarray DataArray that has the dimensions `chain` and `draw`."""
        dims = [dim for dim in array.dims if dim not in ("chain", "draw")]
        coords = {dim: array.coords[dim].values for dim in dims if dim in array.coords}
        self.add_array(name, move_chain_and_draw_first(array.values, array.dims), dims, coords)

    @property
    def layouts(self) -> Layouts:
        """The layouts by variable. Scalars with names such as `m[0]` and `m[1]` are the elements of one variable."""
        return infer_layouts(self._scalar_names, "key", self._array_layouts) | self._array_layouts

    def build(self, **fields: Any) -> Draws:
        """Return the variables added so far. `fields` are the other fields of `Draws`."""
        return Draws(self.arrays, layouts=self.layouts, **fields)


def move_chain_and_draw_first(values: NDArray[Any], dims: Sequence[object]) -> NDArray[Any]:
    return np.moveaxis(values, [dims.index("chain"), dims.index("draw")], [0, 1])
