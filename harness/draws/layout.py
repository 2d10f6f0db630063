"""The dimensions and labels of each variable whose elements `Draws` holds as separate (chain, draw) arrays."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Literal

from ...analytic.variables import Variable, split_name
from ..errors import format_list

# What a dimension's labels are. An "index" only numbers the positions. A "coordinate" belongs to a labelled array.
# The others are parsed from names such as `m[1]`: a "key" of a dict is a label, and a "heading" of a table is either.
LabelKind = Literal["index", "coordinate", "key", "heading"]

# The names that ArviZ, xarray and exactcheck generate for a dimension that has none.
_GENERATED_NAME = re.compile(r"(.*_)?dim_\d+")
# Enough labels to recognise a dimension in an error message.
MAX_LISTED_LABELS = 8


@dataclass(frozen=True)
class Dimension:
    """One axis after (chain, draw). `name` is None if the source gave it none. `labels` may repeat."""

    name: str | None
    labels: tuple[str, ...]
    kind: LabelKind

    @property
    def has_duplicates(self) -> bool:
        return len(set(self.labels)) < len(self.labels)

    @property
    def unique_labels(self) -> tuple[str, ...]:
        """The labels in element names: positions from 0 if `labels` has duplicates."""
        return make_index(len(self.labels)) if self.has_duplicates else self.labels

    @property
    def is_range(self) -> bool:
        """Whether the labels are 0 to n - 1 or 1 to n, in any order."""
        return any(set(self.labels) == set(make_index(len(self.labels), start)) for start in (0, 1))

    def counts_from(self, start: int) -> bool:
        """Return whether the labels are consecutive integers from `start`."""
        return self.labels == make_index(len(self.labels), start)

    def __str__(self) -> str:
        labels = "unlabelled" if self.kind == "index" else format_list(self.labels, MAX_LISTED_LABELS)
        return f"{self.name or 'an axis'} of length {len(self.labels):,} ({labels})"


@dataclass(frozen=True)
class ArrayLayout:
    """One variable. `elements` are the keys of its draws, with the last dimension varying fastest."""

    dimensions: tuple[Dimension, ...]
    elements: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(dimension.labels) for dimension in self.dimensions)

    def __str__(self) -> str:
        return " by ".join(map(str, self.dimensions)) or "a scalar"


Layouts = dict[str, ArrayLayout]


def make_index(length: int, start: int = 0) -> tuple[str, ...]:
    return tuple(map(str, range(start, start + length)))


def make_dimension(name: object, length: int, coordinate: Iterable[object] | None) -> Dimension:
    """Return a `Dimension`. A generated `name`, and the default `coordinate` that comes with it, are discarded."""
    explicit_name = None if name is None or _GENERATED_NAME.fullmatch(str(name)) else str(name)
    if coordinate is None:
        return Dimension(explicit_name, make_index(length), "index")
    labels = tuple(label.decode(errors="replace") if isinstance(label, bytes) else str(label) for label in coordinate)
    is_default = explicit_name is None and labels in (make_index(length), make_index(length, 1))
    return Dimension(explicit_name, labels, "index" if is_default else "coordinate")


def get_layout(variable: Variable) -> ArrayLayout:
    """Return the layout of a posterior's `variable`."""
    dimensions = tuple(
        make_dimension(axis.name, len(axis.labels), axis.labels if axis.coordinate is None else axis.coordinate or None)
        for axis in variable.axes
    )
    return ArrayLayout(dimensions, variable.elements)


def infer_layouts(names: Iterable[str], kind: LabelKind, reserved_names: Iterable[str] = ()) -> Layouts:
    """Group names such as `Z[2,3]` into variables, except under `reserved_names` or the name of a scalar."""
    names = list(names)
    unavailable_names = {*reserved_names, *names}
    groups: dict[str, list[str]] = {}
    for name in names:
        base_name = split_name(name)[0]
        groups.setdefault(name if base_name in unavailable_names else base_name, []).append(name)
    return {name: _infer_layout(name, elements, kind) for name, elements in groups.items()}


def _infer_layout(name: str, elements: list[str], kind: LabelKind) -> ArrayLayout:
    """Return a layout of several dimensions if the comma-separated labels fill a grid, and otherwise of one."""
    if elements == [name]:
        return ArrayLayout((), (name,))
    bracket_labels = [split_name(element)[1] or "" for element in elements]
    indices = [tuple(part.strip() for part in label.split(",")) for label in bracket_labels]
    axis_labels = [tuple(dict.fromkeys(column)) for column in zip(*indices)]
    if len(set(map(len, indices))) > 1 or not prod(map(len, axis_labels)) == len(set(indices)) == len(elements):
        indices, axis_labels = [(label,) for label in bracket_labels], [tuple(bracket_labels)]
    dimensions = tuple(_infer_dimension(labels, kind) for labels in axis_labels)
    element_at = dict(zip(indices, elements))
    return ArrayLayout(
        dimensions, tuple(element_at[index] for index in product(*(dimension.labels for dimension in dimensions)))
    )


def _infer_dimension(labels: tuple[str, ...], kind: LabelKind) -> Dimension:
    dimension = Dimension(None, labels, "heading" if kind == "index" else kind)
    if kind == "index" and dimension.is_range:
        return Dimension(None, tuple(sorted(labels, key=int)), "index")
    return dimension
