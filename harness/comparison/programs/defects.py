"""Defects of one side's draws that the comparison of distributions would leave inconclusive."""

from dataclasses import dataclass

import numpy as np

from ...draws.record import Arrays, Draws
from ...judging.two_sample.contrasts import compute_rank_scores
from ...judging.two_sample.screening import drop_duplicate_chains
from ...reporting.formatting import format_two_digits
from .checks import Side, select_wrong_side

# So many NaN or infinite draws on one side, and none on the other, are not chance.
MIN_NON_FINITE_COUNT = 30
# Two implementations of NUTS differ by a factor of 2 or 3 in autocorrelation time; an untuned sampler, by more.
MIN_SLOWDOWN = 8
# This fraction of one side's chains must be that much slower than the slowest chain of the other.
MIN_SLOW_FRACTION = 0.7
# Mixing is measured on chains of at least this length, and on this many elements of each variable.
MIN_MIXING_LENGTH, MAX_MIXING_ELEMENTS = 50, 10


@dataclass(frozen=True)
class Defect:
    """`description` completes "the draws at `path` ...", for the environment `side`."""

    path: str
    side: Side
    description: str


def find_defect(samples: tuple[Arrays, Arrays], is_mcmc: bool) -> Defect | None:
    """Return non-finite draws, duplicate chains or a loss of mixing that only one side has."""
    matrices = [{path: x.reshape(*x.shape[:2], -1) for path, x in sample.items()} for sample in samples]
    for path in samples[0]:
        counts = [int(np.count_nonzero(~np.isfinite(matrix[path]).all(axis=2))) for matrix in matrices]
        if max(counts) >= MIN_NON_FINITE_COUNT and (side := select_wrong_side([count > 0 for count in counts])):
            return Defect(path, side, f"include {max(counts):,} that are NaN or infinite")
    if not is_mcmc:
        return None
    sets = [Draws({path: x.reshape(len(x), -1) for path, x in sample.items()}) for sample in samples]
    if side := select_wrong_side([drop_duplicate_chains(draws) is not draws for draws in sets]):
        return Defect(next(iter(samples[0])), side, "have chains that copy each other")
    for path, array in matrices[0].items():
        if array.dtype.kind == "f" and min(matrix[path].shape[1] for matrix in matrices) >= MIN_MIXING_LENGTH:
            times = [_estimate_autocorrelation_times(matrix[path]) for matrix in matrices]
            slowdowns = times[0] / times[1].max(), times[1] / times[0].max()
            if side := select_wrong_side([bool(np.mean(x > MIN_SLOWDOWN) >= MIN_SLOW_FRACTION) for x in slowdowns]):
                factor = format_two_digits(max(map(np.median, slowdowns)))
                return Defect(path, side, f"mix at least {factor} times more slowly")
    return None


def _estimate_autocorrelation_times(array: np.ndarray) -> np.ndarray:
    """Return each chain's median time over some elements, from the lag-one autocorrelation of its own rank scores.

    A constant chain gets its length. Chains in different modes are not slow by this measure.
    """
    indices = np.unique(np.linspace(0, array.shape[2] - 1, MAX_MIXING_ELEMENTS).astype(int))
    scores = np.apply_along_axis(compute_rank_scores, 1, array[..., indices])
    with np.errstate(all="ignore"):
        times = 4 * scores.var(axis=1) / np.square(np.diff(scores, axis=1)).mean(axis=1) - 1
    return np.median(np.nan_to_num(times, nan=array.shape[1]).clip(1, array.shape[1]), axis=1)
