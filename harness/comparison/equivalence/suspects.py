"""Differences between two programs that would explain any difference in their likelihoods."""

from collections.abc import Mapping, Sequence

import numpy as np

from ....analytic.distributions.scores import Array
from ...derivation.model_density import ModelDensity
from ...errors import format_count
from .links import SIDE_NAMES
from .results import Cause


def find_data_cause(models: Sequence[ModelDensity], is_certain: bool) -> list[Cause]:
    """Return a difference in the observed values. If `is_certain`, only one that no way of writing a model explains."""
    observations = [
        {name: np.sort(values, axis=None) for name, values in model.get_observations().items()} for model in models
    ]
    # Stan's observations are among its inputs, so only another library's can be missing from the other model.
    for side in (side for side in (0, 1) if models[side].library != "stan"):
        for name, values in observations[side].items():
            if not (other_name := _find_changed_array(name, values, observations[1 - side], models[1 - side].library)):
                continue
            # A program may transform all its observations, or condition on the first, but would not edit a few.
            other_values = observations[1 - side][other_name]
            is_edited = values.size == other_values.size and _measure_overlap(values, other_values) > 0.5
            if is_edited or not is_certain:
                own, other = (f"{x.size:,} values with mean {x.mean():.6g}" for x in (values, other_values))
                message = (
                    f"The data {'differ' if is_edited else 'may differ'}: {name} in {SIDE_NAMES[side]} has {own}, "
                    f"and {other_name} in {SIDE_NAMES[1 - side]} has {other}."
                )
                return [Cause(kind="data", message=message)]
    return []


def find_truncation_cause(models: Sequence[ModelDensity]) -> list[Cause]:
    counts = [model.count_truncations() for model in models]
    if counts[0] == counts[1]:
        return []
    more, fewer = SIDE_NAMES if counts[0] > counts[1] else SIDE_NAMES[::-1]
    message = (
        f"Probably a missing truncation: {more} has {format_count(max(counts), 'truncated distribution')}, and {fewer} "
        f"has {min(counts)}. A bound alone omits a normalising term that depends on the parameters."
    )
    return [Cause(kind="truncation", message=message)]


def _measure_overlap(first: Array, second: Array) -> float:
    return float(min(np.isin(first, second).mean(), np.isin(second, first).mean()))


def _find_changed_array(name: str, values: Array, candidates: Mapping[str, Array], library: str) -> str | None:
    """Return the one of `candidates` that corresponds to the sorted `values`, unless any of them is equal to those."""
    # Stan numbers categories from 1, and Python from 0.
    shifts = (0, 1, -1) if np.array_equal(values, np.rint(values)) else (0,)
    same_size = [x for x in candidates.values() if x.shape == values.shape]
    if any(np.allclose(x, values + shift, rtol=1e-12, atol=0) for x in same_size for shift in shifts):
        return None
    if name in candidates:
        return name
    if len(candidates) == 1 and library != "stan":
        return next(iter(candidates))
    overlaps = {other: _measure_overlap(values, x) for other, x in candidates.items() if x.size > 1}
    return max(overlaps, key=overlaps.__getitem__) if max(overlaps.values(), default=0) > 0.5 else None
