"""Locate the region of data space in which a sampler fails."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from .results import Region
from .summary import CalibrationSummary

# A data set below this is marked as suspect. That describes a region, and has no part in the verdict.
SUSPECT_P_VALUE = 0.001


def _generate_windows(count: int) -> Iterator[tuple[int, int]]:
    """Yield (start, stop) of overlapping windows of width 4, 8, 16, ... up to `count`."""
    for width in sorted({min(2**power, count) for power in range(2, count.bit_length() + 1)}):
        for start in sorted({*range(0, count - width, max(width // 4, 1)), count - width}):
            yield start, start + width


def find_worst_region(summary: CalibrationSummary, alpha: float) -> Region | None:
    """Return the range of one coordinate whose data sets are most significant together, or None at level `alpha`.

    The p-values in each window along each coordinate are combined by Fisher's method, with Bonferroni's correction for
    the number of windows.
    """
    if summary.size < 2:
        return None
    coordinate_names, positions = list(summary.coordinates), np.array(list(summary.coordinates.values()))
    order = np.argsort(positions, axis=1, kind="stable")
    fisher_terms = -2 * np.log(np.clip(summary.p_values, 1e-20, 1))
    cumulative_sums = np.pad(np.cumsum(fisher_terms[order], axis=1), ((0, 0), (1, 0)))
    starts, stops = np.fromiter(_generate_windows(summary.size), (int, 2)).T
    fisher_statistics, dofs = cumulative_sums[:, stops] - cumulative_sums[:, starts], 2.0 * (stops - starts)
    # Ranked by the Chernoff exponent, which does not underflow as the p-values do.
    ratio = np.maximum(fisher_statistics / dofs, 1)
    coordinate_varies = np.ptp(positions, axis=1) > 0
    exponent = dofs * (ratio - 1 - np.log(ratio)) * coordinate_varies[:, None]
    axis, window = np.unravel_index(exponent.argmax(), exponent.shape)
    corrected_p_value = special.chdtrc(dofs[window], fisher_statistics[axis, window]) * fisher_statistics.size
    if corrected_p_value >= alpha:
        return None
    members, values = order[axis, starts[window] : stops[window]], positions[axis]
    is_suspect = summary.p_values < SUSPECT_P_VALUE
    region_values = values[members[is_suspect[members]] if is_suspect[members].any() else members]
    is_inside = (region_values.min() <= values) & (values <= region_values.max())
    return Region(
        coordinate=coordinate_names[axis],
        low=region_values.min(),
        high=region_values.max(),
        inside=int(is_inside.sum()),
        suspect_inside=int(is_suspect[is_inside].sum()),
        suspect_outside=int(is_suspect[~is_inside].sum()),
    )


def describe_region(region: Region, dataset_count: int) -> str:
    """Return the finding for `region`. One that is not clearly localised is reported as all of data space."""
    outside_count = dataset_count - region.inside
    if (
        region.inside > 0.8 * dataset_count
        or region.suspect_outside * region.inside > 0.3 * region.suspect_inside * outside_count
    ):
        return "the fault shows all over data space"
    return (
        f"the fault lies where the data's {region.coordinate} is from {region.low:.4g} to {region.high:.4g}: "
        f"{region.suspect_inside:,} of those {region.inside:,} data sets look wrong, "
        f"and {region.suspect_outside:,} of the other {outside_count:,}"
    )
