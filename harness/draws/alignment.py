"""Pair the elements of two layouts of one variable: by dimension name and label, or by position without them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from decimal import Decimal
from math import prod

import numpy as np

from .layout import ArrayLayout, Dimension, make_index

Labels = tuple[str, ...]
# netCDF does not allow a slash in a name, so stored draws have the division slash instead, as xarray advises.
SLASH, DIVISION_SLASH = "/", "\u2215"
# Nanoseconds in each unit in which NumPy prints a timedelta64.
_NANOSECONDS = {
    "nanoseconds": 1,
    "microseconds": 10**3,
    "milliseconds": 10**6,
    "seconds": 10**9,
    "minutes": 60 * 10**9,
    "hours": 3600 * 10**9,
    "days": 86400 * 10**9,
}


class AlignmentError(ValueError):
    """Two layouts cannot be aligned. The message gives the cause, and the caller adds the layouts."""


def align_elements(supplied: ArrayLayout, expected: ArrayLayout, *, require_same_names: bool) -> dict[str, str]:
    """Map each element of `expected` to the element of `supplied` that holds it.

    With `require_same_names`, two labelled dimensions that both have a name must have the same one.

    Raises
    ------
    AlignmentError
        If the dimensions or the labels differ.
    """
    axis_pairs = _pair_axes(supplied, expected)
    supplied_coords, expected_coords = {}, {}
    for supplied_axis, expected_axis in axis_pairs:
        dimensions = supplied.dimensions[supplied_axis], expected.dimensions[expected_axis]
        supplied_coords[supplied_axis], expected_coords[supplied_axis] = _get_common_coordinates(
            *dimensions, require_same_names
        )
    supplied_axes = sorted(supplied_coords)
    if supplied_coords == expected_coords and supplied_axes == list(expected_coords):
        return dict(zip(expected.elements, supplied.elements))

    import xarray as xr  # deferred: the import takes longer than a verdict

    positions = xr.DataArray(
        np.arange(len(supplied.elements)).reshape([supplied.shape[axis] for axis in supplied_axes]),
        coords=[(f"axis_{axis}", list(supplied_coords[axis])) for axis in supplied_axes],
    )
    target_coords = {f"axis_{axis}": list(labels) for axis, labels in expected_coords.items()}
    aligned, _ = xr.align(positions, xr.Dataset(coords=target_coords), join="right")
    order = aligned.transpose(*target_coords).values.ravel()
    return {element: supplied.elements[position] for element, position in zip(expected.elements, order)}


def align_layouts(first: ArrayLayout, second: ArrayLayout) -> list[tuple[str, str, str]]:
    """Return (name, element of `first`, element of `second`) triples. The better labelled layout gives `name`."""

    def score_labels(layout: ArrayLayout) -> int:
        return sum(
            1 + (dimension.kind == "coordinate") + 2 * (not dimension.counts_from(0) and not dimension.counts_from(1))
            for dimension in layout.dimensions
            if dimension.kind != "index"
        )

    if score_labels(second) > score_labels(first):
        sources = align_elements(first, second, require_same_names=True)
        return [(name, source, name) for name, source in sources.items()]
    return [(name, name, source) for name, source in align_elements(second, first, require_same_names=True).items()]


def _pair_axes(supplied: ArrayLayout, expected: ArrayLayout) -> list[tuple[int, int]]:
    """Return (supplied axis, expected axis) pairs in the expected order, matched by name and then by position.

    Axes of length 1 are ignored if the rest would otherwise differ in shape.
    """
    supplied_axes, expected_axes, pairs = list(range(len(supplied.shape))), [], []
    for axis, dimension in enumerate(expected.dimensions):
        partner = next(
            (candidate for candidate in supplied_axes if _have_same_name(supplied.dimensions[candidate], dimension)),
            None,
        )
        if partner is None:
            expected_axes.append(axis)
        else:
            supplied_axes.remove(partner)
            pairs.append((partner, axis))
    if [supplied.shape[axis] for axis in supplied_axes] != [expected.shape[axis] for axis in expected_axes]:
        supplied_axes = [axis for axis in supplied_axes if supplied.shape[axis] > 1]
        expected_axes = [axis for axis in expected_axes if expected.shape[axis] > 1]
    pairs += zip(supplied_axes, expected_axes)
    same_lengths = all(supplied.shape[source] == expected.shape[target] for source, target in pairs)
    if not same_lengths or prod(supplied.shape) != prod(expected.shape):
        raise AlignmentError("the shapes differ")
    return sorted(pairs, key=lambda pair: pair[1])


def _have_same_name(first: Dimension, second: Dimension) -> bool:
    if first.name is None or second.name is None:
        return False
    return first.name.replace(SLASH, DIVISION_SLASH) == second.name.replace(SLASH, DIVISION_SLASH)


def _get_common_coordinates(
    supplied: Dimension, expected: Dimension, require_same_names: bool
) -> tuple[Labels, Labels]:
    """Return a coordinate for each of two dimensions of equal length, both with the same unique values."""
    by_position = _get_positions(supplied), _get_positions(expected)
    if "index" in (supplied.kind, expected.kind):
        return by_position
    same_name = _have_same_name(supplied, expected)
    if supplied.name and expected.name and not same_name:
        if supplied.counts_from(0):  # ArviZ's default coordinate
            return by_position
        if require_same_names:
            raise AlignmentError("the dimension names differ")
    if by_label := normalize_labels(supplied.labels, expected.labels):
        if supplied.kind == "heading" and supplied.is_range and expected.kind == "coordinate":
            _validate_headings(supplied, *by_label)
        return by_label
    if supplied.has_duplicates or expected.has_duplicates:
        if list(map(_normalize_value, supplied.labels)) == list(map(_normalize_value, expected.labels)):
            return by_position
        if not supplied.is_range:
            raise AlignmentError("labels that repeat must be the same, and in the same order")
    is_numbered = supplied.is_range if supplied.name is None else supplied.counts_from(1) and not same_name
    if supplied.counts_from(0) or is_numbered:
        return by_position
    raise AlignmentError("the labels differ")


def _get_positions(dimension: Dimension) -> Labels:
    """Return the position of each label. Columns such as `m[10]` and `m[2]` state theirs, in any order."""
    if dimension.name is None and dimension.is_range:
        start = min(map(int, dimension.labels))
        return tuple(str(int(label) - start) for label in dimension.labels)
    return make_index(len(dimension.labels))


def _validate_headings(supplied: Dimension, supplied_labels: Labels, expected_labels: Labels) -> None:
    """Reject numeric headings that give different results as labels and as positions: `m[1]` to `m[3]` for 3, 1, 2."""
    by_position = tuple(label for _, label in sorted(zip(map(int, supplied.labels), supplied_labels)))
    if expected_labels not in (supplied_labels, by_position):
        raise AlignmentError(
            "the numbers in the headings could be labels or positions; head the columns by label, in the labels' order"
        )


def normalize_name(name: str) -> str:
    """Return `name` in lower case, with one underscore for each run of spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def normalize_labels(first: Sequence[str], second: Sequence[str]) -> tuple[Labels, Labels] | None:
    """Return both in the strictest normal form in which they are unique and `first` is a subset, or else None."""
    normalizers: tuple[Callable[[str], str], ...] = (str, _normalize_value, _normalize_spelling)
    for normalize in normalizers:
        first_keys, second_keys = tuple(map(normalize, first)), tuple(map(normalize, second))
        are_unique = len(set(first_keys)) == len(first) and len(set(second_keys)) == len(second)
        if are_unique and set(first_keys) <= set(second_keys):
            return first_keys, second_keys
    return None


def _normalize_value(label: str) -> str:
    """Return a canonical text for a number of any dtype, or for a date or a duration of any resolution."""
    with suppress(ArithmeticError):
        if "_" not in label:  # Decimal reads 1_2 as 12
            return str(Decimal(label).normalize())
    with suppress(ValueError, OverflowError):
        timestamp = datetime.fromisoformat(label)
        return (timestamp.astimezone(timezone.utc).replace(tzinfo=None) if timestamp.tzinfo else timestamp).isoformat()
    count, _, unit = label.partition(" ")
    if unit in _NANOSECONDS and count.removeprefix("-").isdecimal():
        return f"{int(count) * _NANOSECONDS[unit]} nanoseconds"
    return label


def _normalize_spelling(label: str) -> str:
    return ",".join(normalize_name(_normalize_value(part.strip())) for part in label.split(","))
