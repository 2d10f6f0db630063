"""Describe and plot where the support of one model ends before that of the other."""

from collections.abc import Sequence

import numpy as np

from ....analytic.variables import FreeVariable
from ...errors import format_list
from .causes import PLOTTED_POINT_COUNT
from .links import SIDE_NAMES
from .rays import Mismatch, RaySearch
from .results import Cause, Profile


def describe_bounds(search: RaySearch, mismatches: Sequence[Mismatch]) -> list[Cause]:
    """Return a cause for each variable and direction in which the supports differ."""
    pair = search.pair
    # By the link's name, the bounded side, and whether the bound is an upper one; None if its value is unknown.
    causes: dict[tuple[str, int, bool | None], Cause] = {}
    for mismatch in [mismatch for mismatch in mismatches if mismatch.ray.variable] or mismatches[:1]:
        side, bounded_side = mismatch.ray.side, mismatch.bounded_side or 0
        if bound := search.find_round_bound(mismatch):
            row, value, is_upper = bound
            link = pair.get_link_of_row(row)
            names, text = [link.name], f"{link} {'above' if is_upper else 'below'} {value:g}"
        else:
            variables = [mismatch.ray.variable] if mismatch.ray.variable else _find_crossing_variables(search, mismatch)
            names = [name for variable in variables for name in pair.list_link_names(side, variable)]
            text = f"some values of {format_list(names, 8)}"
        message = (
            f"The supports differ: {SIDE_NAMES[1 - bounded_side]} allows {text}, and {SIDE_NAMES[bounded_side]} does "
            "not. One has a bound, an ordering or a truncation that the other lacks."
        )
        for name in names:
            key = name, bounded_side, bound[2] if bound else None
            causes.setdefault(key, Cause(kind="bound", variable=name, message=message))
    names_with_value = {key[:2] for key in causes if key[2] is not None}
    return [cause for key, cause in causes.items() if key[2] is not None or key[:2] not in names_with_value]


def _find_crossing_variables(search: RaySearch, mismatch: Mismatch) -> list[FreeVariable]:
    """Return the variables that cross the bound of a joint ray when they alone move on, from just before it."""
    side, variables = mismatch.ray.side, search.pair.spaces[mismatch.ray.side].variables
    factors = np.full((len(variables), len(mismatch.ray.direction)), 1 - 1e-6)
    for row, variable in zip(factors, variables):
        row[variable.coordinates] = 1.01
    evaluation = search.evaluate(side, search.move_centre(side, factors * mismatch.distance * mismatch.ray.direction))
    return [variable for variable, crosses in zip(variables, np.isinf(evaluation.difference)) if crosses] or variables


def create_bound_profiles(search: RaySearch, bounds: Sequence[Mismatch]) -> list[Profile]:
    """Return the difference along one ray for each variable, to a little beyond its bound."""
    profiles = {}
    for mismatch in bounds:
        ray, space = mismatch.ray, search.pair.spaces[mismatch.ray.side]
        if ray.variable is None or ray.variable.reported_name in profiles:
            continue
        distances = np.append(
            np.linspace(0, 1.2 * mismatch.distance, PLOTTED_POINT_COUNT), mismatch.distance * np.array([0.9999, 1.0001])
        )
        evaluation = search.evaluate_rays([ray], np.sort(distances)[None])
        values = space.compute_values(search.move_centre(ray.side, np.outer(np.sort(distances), ray.direction)))
        row = (search.find_round_bound(mismatch) or [np.fmax(np.ptp(values, axis=0), 0).argmax()])[0]
        link = search.pair.get_link_of_row(int(row))
        is_shared, is_excluded = np.isfinite(evaluation.difference[0]), np.isinf(evaluation.difference[0])
        profiles[ray.variable.reported_name] = Profile(
            element=link.name if link.size == 1 else f"an element of {link.name}",
            values=values[is_shared, row].tolist(),
            differences=(evaluation.difference[0, is_shared] - search.offset).tolist(),
            excluded=values[is_excluded & np.isfinite(values[:, row]), row].tolist(),
        )
    return [profile for profile in profiles.values() if profile.values and profile.excluded]
