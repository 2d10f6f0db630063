"""Prepare two sets of draws for the comparison of ranks, and find the differences that ranks cannot show."""

from dataclasses import replace

import numpy as np

from ....analytic.distributions.scores import Array
from ...draws.record import Draws
from ...errors import format_list

# The bits of a float64 that are compared. The last nine may differ with the order of arithmetic, and would split ties.
COMPARED_BITS = 44
# A difference that should be zero, such as the sum of a zero-sum vector, leaves tiny values with few significant bits.
RESIDUE_SIZE, RESIDUE_BITS = 1e-11, 16
# This many distinct draws, each this many ranges beyond the other set, are not chance even with Cauchy tails.
MIN_OUTLIER_COUNT, MIN_OUTLIER_DISTANCE = 10, 10


def remove_rounding_error(first: Array, second: Array) -> tuple[Array, Array]:
    """Return both arrays in float64, at the precision of the coarser, so that equal values compare equal."""
    values = np.append(first, second).astype(float)
    finite = values[np.isfinite(values)]
    if np.abs(finite).max(initial=0) < RESIDUE_SIZE and (_round_to_bits(values, RESIDUE_BITS) == values).all():
        values[:] = 0
    elif _is_single_precision(first) or _is_single_precision(second):
        values = values.astype(np.float32).astype(float)
        if finite.size == values.size and np.ptp(finite) <= 4 * np.finfo(np.float32).eps * np.abs(finite).max():
            values[:] = values[0]
    values = _round_to_bits(values, COMPARED_BITS)
    return values[: first.size].reshape(first.shape), values[first.size :].reshape(second.shape)


def _is_single_precision(values: Array) -> bool:
    """Return whether `values` were float32, whatever their dtype now. Whole numbers do not show their precision."""
    if values.dtype == np.float32:
        return True
    with np.errstate(over="ignore"):
        return np.array_equal(values.astype(np.float32), values, equal_nan=True) and bool(
            (values != np.rint(values)).any()
        )


def _round_to_bits(values: Array, bits: int) -> Array:
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 2.0**bits), exponent - bits)


def is_constant(values: Array) -> bool:
    return bool((values == values.flat[0]).all() or np.isnan(values).all())


def describe_mismatches(first: Draws, second: Draws, shared: list[str]) -> list[str]:
    """Describe what only one set has. None of it need be a significant difference, but each item prevents a pass."""
    gaps = []
    for ordinal, sample, other in (("first", first, second), ("second", second, first)):
        if exclusive := [name for name in sample.arrays if name not in other.arrays]:
            gaps.append(f"Only the {ordinal} set has {format_list(exclusive, 6)}, which could not be compared.")
        non_finite = [name for name in shared if has_non_finite(sample, name) and not has_non_finite(other, name)]
        if non_finite:
            gaps.append(f"Only the {ordinal} set has NaN or infinite values, in {format_list(non_finite, 6)}.")
        if outlying := [name for name in shared if _has_outliers(sample.arrays[name], other.arrays[name])]:
            gaps.append(f"Only the {ordinal} set has some draws very far from the rest, in {format_list(outlying, 6)}.")
    return gaps


def has_non_finite(sample: Draws, name: str) -> bool:
    return not np.isfinite(sample.arrays[name]).all()


def _has_outliers(values: Array, other: Array) -> bool:
    """Return whether `values` has draws far outside the range of `other`. Ranks do not show that distance."""
    low, high = float(other.min()), float(other.max())
    margin = MIN_OUTLIER_DISTANCE * (high - low)
    outliers = values[(values < low - margin) | (values > high + margin)]
    return outliers.size < values.size / 2 and np.unique(outliers).size >= MIN_OUTLIER_COUNT * max(
        values.size / other.size, 1
    )


def drop_duplicate_chains(sample: Draws) -> Draws:
    """Keep one of each set of identical chains, since chains with one seed would count the same draws repeatedly."""
    varying = [values for values in sample.arrays.values() if not is_constant(values)]
    first_by_hash: dict[tuple[int, ...], int] = {}
    for chain in range(sample.shape[0]):
        first_by_hash.setdefault(tuple(hash(values[chain].tobytes()) for values in varying), chain)
    if not varying or len(first_by_hash) == sample.shape[0]:
        return sample
    return replace(
        sample, arrays={name: values[list(first_by_hash.values())] for name, values in sample.arrays.items()}
    )
