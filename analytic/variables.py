"""Variables, and the names of their elements. A quantity is one scalar: `theta`, `theta[A]` or `Z[2,3]`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Literal

import numpy as np

Support = Literal["real", "positive", "interval", "simplex", "ordered", "integer"]
Role = Literal["parameter", "derived", "prediction"]


@dataclass(frozen=True)
class Axis:
    """One dimension of a variable.

    Parameters
    ----------
    name, labels
        The labels are unique, and appear in the names of the elements.
    coordinate
        For an axis of a user's model, the values that the model declares, which may repeat; empty if it declares none.
        Labelled draws must then use the axis's `name`. None for a built-in family, whose `name` is only a default.
    """

    name: str
    labels: tuple[str, ...]
    coordinate: tuple[str, ...] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Variable:
    """A named array of the posterior.

    Parameters
    ----------
    name
        Its name in samplers' output.
    axes
        Its dimensions; a scalar has none.
    support
        The values that it can take. The bounds of an interval are those of its marginals.
    role
        A sampler draws a "parameter". A "derived" variable is a function of the parameters, and a "prediction"
        is a new observation given them. Those two are judged when they are supplied, and may be omitted.
    full_variable
        If only some elements of an array can be judged, the whole array, which is what draws hold.
    """

    name: str
    axes: tuple[Axis, ...] = ()
    support: Support = "real"
    role: Role = "parameter"
    full_variable: "Variable | None" = field(default=None, compare=False, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.axes)

    @property
    def elements(self) -> tuple[str, ...]:
        """The names of its quantities, with the last axis varying fastest."""
        return get_element_names(self.name, [axis.labels for axis in self.axes])


@dataclass(frozen=True)
class Form:
    """An alternative form of the positive `parameter`: that raised to `power`, as an sd is of a variance."""

    parameter: str
    power: float


def get_element_names(name: str, labels: Sequence[Iterable[object]]) -> tuple[str, ...]:
    """Return the names of the elements of array `name`, given the `labels` of each of its axes."""
    if not labels:
        return (name,)
    return tuple(f"{name}[{','.join(map(str, index))}]" for index in product(*labels))


def split_name(name: str) -> tuple[str, str | None]:
    """Split `theta[A]` into ("theta", "A"), and `theta` into ("theta", None)."""
    base, bracket, label = name.partition("[")
    return (base, label[:-1]) if bracket and label.endswith("]") else (name, None)


def infer_axes(quantities: Sequence[str]) -> tuple[Axis, ...]:
    """Infer a variable's axes from its elements' names: several if their labels fill a grid in order, or else one."""
    base, first_label = split_name(quantities[0])
    if first_label is None:
        return ()
    labels = [split_name(name)[1] or "" for name in quantities]
    labels_by_axis = [tuple(dict.fromkeys(column)) for column in zip(*(label.split(",") for label in labels))]
    if get_element_names(base, labels_by_axis) != tuple(quantities):
        labels_by_axis = [tuple(labels)]
    return tuple(Axis(f"{base}_dim_{k}", axis_labels) for k, axis_labels in enumerate(labels_by_axis))


@dataclass(frozen=True)
class FreeVariable:
    """The `size` coordinates of a point from `offset` on.

    `reported_name` is the `NamedVariable` that draws hold for them. `transform` names the map onto the support: "log",
    "log_exp_m1", "logodds", "interval", "simplex", "ordered", or None for the identity. Any other counts as unbounded.
    """

    name: str
    size: int
    dtype: str
    transform: str | None
    reported_name: str
    offset: int

    @property
    def coordinates(self) -> np.ndarray:
        return self.offset + np.arange(self.size)

    @property
    def is_discrete(self) -> bool:
        return np.dtype(self.dtype).kind != "f"


def concatenate_coordinates(variables: Sequence[FreeVariable]) -> np.ndarray:
    return np.concatenate([variable.coordinates for variable in variables])


@dataclass(frozen=True)
class NamedVariable:
    """A constrained free variable, or a derived value. An axis may lack a name in `dims`, its `labels`, or both."""

    name: str
    shape: tuple[int, ...]
    dims: Sequence[str | None]
    labels: Sequence[Sequence[str] | None]
    dtype: str

    @property
    def size(self) -> int:
        return prod(self.shape)
