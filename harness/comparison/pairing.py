"""Read two sets of draws, and give corresponding elements the same name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...analytic.variables import split_name
from ..draws.alignment import AlignmentError, align_layouts
from ..draws.layout import ArrayLayout
from ..draws.record import Arrays, Draws
from ..errors import InputError, create_unknown_name_error, format_list
from ..readers.draws import read_draws
from ..readers.selection import is_internal

ORDINALS = ("first", "second")


@dataclass(frozen=True)
class PairedSet:
    """`draws` has the selected elements. `gaps` say what could not be compared, and `notes` what was read."""

    draws: Draws
    gaps: list[str]
    notes: list[str]


def read_pair(before: Any, after: Any, only: Sequence[str]) -> list[PairedSet]:
    """Read and align both sets. `only` names the variables or elements to compare; if it is empty, all of them."""
    first, second = (read_draws(source, None, None) for source in (before, after))
    sets = [_select_layouts(_qualify_names(draws, other), only) for draws, other in ((first, second), (second, first))]
    return [_select_elements(draws, only, ordinal) for draws, ordinal in zip(align_sets(sets), ORDINALS)]


def align_sets(sets: Sequence[Draws]) -> list[Draws]:
    """Return the variables in the two sets' `layouts`, with common names for the elements of those that both have."""
    first, second = sets
    aligned: list[Arrays] = [{}, {}]
    for name in first.layouts | second.layouts:
        if name in first.layouts and name in second.layouts:
            for element, first_key, second_key in _align_variable(name, first.layouts[name], second.layouts[name]):
                aligned[0][element], aligned[1][element] = first.arrays[first_key], second.arrays[second_key]
        else:
            index = int(name in second.layouts)
            aligned[index] |= {element: sets[index].arrays[element] for element in sets[index].layouts[name].elements}
    return [replace(draws, arrays=arrays, layouts={}) for draws, arrays in zip(sets, aligned)]


def _select_layouts(draws: Draws, only: Sequence[str]) -> Draws:
    layouts = {name: layout for name, layout in draws.layouts.items() if _may_be_selected(name, only)}
    return replace(draws, layouts=layouts)


def _align_variable(name: str, first: ArrayLayout, second: ArrayLayout) -> list[tuple[str, str, str]]:
    try:
        return align_layouts(first, second)
    except AlignmentError as error:
        # A table's headings do not show which commas belong to a label, but equal names are the same element.
        if len(first.shape) != len(second.shape) and set(first.elements) == set(second.elements):
            return [(element, element, element) for element in first.elements]
        raise InputError(
            f"the draws of {name} do not match, because {error}: the first set has {first}, and the second {second}"
        ) from None


def _qualify_names(draws: Draws, other: Draws) -> Draws:
    """Call a variable `group/name` if the other set does, so that it is compared with the same group's."""
    arrays, layouts = dict(draws.arrays), dict(draws.layouts)
    for name, group in draws.groups.items():
        if f"{group}/{name}" in other.layouts and name in layouts:
            layout = layouts.pop(name)
            arrays |= {f"{group}/{element}": arrays.pop(element) for element in layout.elements}
            layouts[f"{group}/{name}"] = replace(
                layout, elements=tuple(f"{group}/{element}" for element in layout.elements)
            )
    return replace(draws, arrays=arrays, layouts=layouts)


def _get_stem(name: str) -> str:
    """Return the variable name without its group and index: `predictions/y[3]` gives `y`."""
    return split_name(name)[0].rpartition("/")[2]


def _may_be_selected(name: str, only: Sequence[str]) -> bool:
    """Whether `only` includes the variable. Transformed values and Stan's statistics are never compared."""
    # Internal variables differ between samplers.
    return not is_internal(name) and (not only or _get_stem(name) in map(_get_stem, only))


def _is_selected(element: str, selection: str) -> bool:
    """Return whether `selection` includes `element`.

    `y` selects the variable of that name in every group, and `predictions/y` in one.
    """
    unqualified = _get_stem(element) + element[len(split_name(element)[0]) :]
    return any(name == selection or name.startswith(f"{selection}[") for name in (element, unqualified))


def _select_elements(draws: Draws, only: Sequence[str], ordinal: str) -> PairedSet:
    arrays = draws.arrays
    non_numeric = [name for name in draws.source.non_numeric if _may_be_selected(name, only)]
    for selection in only:
        if not any(_is_selected(name, selection) for name in (*arrays, *non_numeric)):
            names = [name for name in draws.source.variable_names if not is_internal(name)]
            raise create_unknown_name_error(f"variable of the {ordinal} set", selection, names)
    if only:
        arrays = {
            name: values for name, values in arrays.items() if any(_is_selected(name, selection) for selection in only)
        }
    if not arrays:
        cause = f" of real numbers, only {format_list(non_numeric, 6)}" if non_numeric else ""
        raise InputError(f"the {ordinal} set of draws has no variables{cause}")
    gaps, notes = [], list(draws.source.notes)
    if non_numeric:
        gaps.append(
            f"In the {ordinal} set, {format_list(non_numeric, 6)} does not hold real numbers, and was not compared. "
            "--only chooses the variables."
        )
    if draws.source.unread_groups:
        notes.append(f"Groups of the {ordinal} set that were not compared: {format_list(draws.source.unread_groups)}.")
    return PairedSet(replace(draws, arrays=arrays), gaps, notes)
