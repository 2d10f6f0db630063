"""Pass a call's arrays of draws to the two-sample judge, within a bounded number of quantities."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ...cases.criteria import Criteria
from ...draws.record import Arrays, Dependence, Draws
from ..changes import DrawsChange
from ..draws import MIN_CHAIN_LENGTH, compare_draws

# Of more elements, only those whose means and sds differ most are judged, along with the first few of each variable.
MAX_QUANTITY_COUNT, MIN_QUANTITIES_PER_VARIABLE = 60, 2
# The sum of a variable with at least this many elements is judged too, since it shows a small change in all of them.
MIN_SUMMED_SIZE = 20
# Fewer draws than this cannot rule out 0.2 sd. If an array of this size has so few, its leading axes are pooled.
MIN_UNPOOLED_DRAW_COUNT, MIN_POOLED_SIZE = 1500, 2000
# A pooled array is thinned to about this many values.
MAX_POOLED_VALUE_COUNT = 2 * 10**6


@dataclass(frozen=True)
class SampleChange:
    """The judge's `changes`, one for each shape of sample. `paths` maps each quantity to the path of its array."""

    changes: list[DrawsChange]
    paths: dict[str, str]
    pooled_paths: list[str]


def compare_samples(
    samples: tuple[Arrays, Arrays],
    names: dict[str, str],
    dependence: Dependence,
    criteria: Criteria,
    false_pass_rate: float,
) -> SampleChange | None:
    """Compare the arrays at the paths in `names`, each (chain, draw, ...). Return None if the draws are too few."""
    groups: dict[tuple[Dependence, object, object], tuple[Arrays, Arrays]] = {}
    pooled_paths = []
    for path in names:
        arrays, array_dependence = [sample[path].real for sample in samples], dependence
        if dependence == "independent":
            arrays = [array.reshape(1, -1, *array.shape[2:]) for array in arrays]
            draw_count = min(array.shape[1] for array in arrays)
            if MIN_CHAIN_LENGTH <= draw_count < MIN_UNPOOLED_DRAW_COUNT and arrays[0][0, 0].size >= MIN_POOLED_SIZE:
                arrays, array_dependence = list(map(_pool_leading_axes, arrays)), "particles"
                pooled_paths.append(path)
        if min(array.shape[1] for array in arrays) < MIN_CHAIN_LENGTH:
            return None
        group = groups.setdefault((array_dependence, arrays[0].shape[:2], arrays[1].shape[:2]), ({}, {}))
        group[0][path], group[1][path] = arrays
    changes = []
    paths: dict[str, str] = {}
    for (group_dependence, *_), group in groups.items():
        quantities, group_paths, fraction = _select_quantities(group, names, group_dependence == "independent")
        group_criteria = replace(criteria, alpha=criteria.alpha * fraction / len(groups))
        first, second = (Draws(arrays, group_dependence) for arrays in quantities)
        changes.append(compare_draws(first, second, group_criteria, false_pass_rate, "the --to environment"))
        paths |= group_paths
    return SampleChange(changes, paths, pooled_paths)


def _pool_leading_axes(array: np.ndarray) -> np.ndarray:
    """Turn (1, draw, ...) into (draw, pooled axes, other axes). Each draw is then one independent unit."""
    shape = array.shape[2:]
    pooled_count = next(count for count in range(1, len(shape) + 1) if prod(shape[count:]) <= MAX_QUANTITY_COUNT)
    pooled = array.reshape(array.shape[1], -1, *shape[pooled_count:])
    length = max(MAX_POOLED_VALUE_COUNT // (len(pooled) * prod(pooled.shape[2:])), MIN_CHAIN_LENGTH)
    return pooled[:, np.linspace(0, pooled.shape[1] - 1, min(length, pooled.shape[1])).astype(int)]


def _select_quantities(
    samples: tuple[Arrays, Arrays], names: dict[str, str], include_sums: bool
) -> tuple[tuple[Arrays, Arrays], dict[str, str], float]:
    """Return the (chain, draw) arrays to judge, the path of each, and the fraction of all elements that they are."""
    discrepancies = {path: _compute_discrepancies(samples[0][path], samples[1][path]) for path in samples[0]}
    ordered = np.sort(np.concatenate(list(discrepancies.values())))
    threshold = ordered[-min(MAX_QUANTITY_COUNT, len(ordered))]
    quantities: tuple[Arrays, Arrays] = ({}, {})
    paths, selected_count = {}, 0
    for path, values in discrepancies.items():
        count = min(max(np.count_nonzero(values >= threshold), MIN_QUANTITIES_PER_VARIABLE), MAX_QUANTITY_COUNT)
        matrices = [sample[path].reshape(*sample[path].shape[:2], -1) for sample in samples]
        columns = {}
        for index in np.sort(np.argsort(-values)[:count]):
            subscript = ", ".join(map(str, np.unravel_index(index, samples[0][path].shape[2:])))
            columns[names[path] + (f"[{subscript}]" if subscript else "")] = [m[..., index] for m in matrices]
        selected_count += len(columns)
        if include_sums and len(values) >= MIN_SUMMED_SIZE:
            with np.errstate(all="ignore"):
                sums = [matrix.sum(axis=2, dtype=float) for matrix in matrices]
                if sums[0].std() > 1e-4 * np.abs(matrices[0]).mean():  # a constrained sum varies only by rounding
                    columns[f"the sum of {names[path]}"] = sums
        for name, pair in columns.items():
            quantities[0][name], quantities[1][name] = (x.astype(np.int8) if x.dtype == bool else x for x in pair)
            paths[name] = path
    return quantities, paths, selected_count / len(ordered)


def _compute_discrepancies(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return, for each element, the larger of its change in mean, in sds, and the size of its change in log sd."""
    matrices = [array.reshape(array.shape[0] * array.shape[1], -1) for array in (old, new)]
    with np.errstate(all="ignore"):
        old_mean, new_mean = (matrix.mean(axis=0, dtype=float) for matrix in matrices)
        floor = 1e-6 * np.abs(old_mean) + 1e-12  # a constant varies by rounding
        old_sd, new_sd = (matrix.std(axis=0, dtype=float) + floor for matrix in matrices)
        sizes = np.maximum(np.abs(new_mean - old_mean) / np.maximum(old_sd, new_sd), np.abs(np.log(new_sd / old_sd)))
    return np.nan_to_num(sizes, nan=np.inf, posinf=np.inf)
