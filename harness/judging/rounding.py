"""Detect draws that were stored with few digits or in single precision, and undo that rounding."""

from dataclasses import dataclass
from decimal import Decimal
from math import gcd
from typing import Literal

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.marginals import Marginal
from ..draws.record import Arrays

# Doubles hold nearly 16 digits. Rounding to more than this many moves no score that could be resolved.
MAX_DIGITS = 14
# The number of digits is inferred from this many values: all of them end in zero by chance once in 10^100.
INSPECTED_VALUE_COUNT = 100
# With fewer distinct values, a common factor such as 2 or 5 could be chance.
MIN_VALUES_FOR_FACTOR = 4
# A single 0.1 above 0.08 and 0.09 may be 0.10. Evidence of significant digits requires this many draws in a coarser
# decade, among this many draws of each chain.
MIN_COARSER_COUNT, INSPECTED_DRAWS = 8, 100_000
# Over a cell of this many local sds the density is flat to 2e-4, so uniform noise undoes the rounding.
MAX_FLAT_CELL_WIDTH = 0.05


@dataclass(frozen=True)
class Rounding:
    """Rounding to multiples of `unit`, to `digits` significant digits, or to single precision."""

    kind: Literal["unit", "digits", "float32"]
    unit: float = 0.0
    digits: int = 0

    def compute_step(self, x: Array) -> Array:
        """Return the distance between representable values at each `x`."""
        if self.kind == "unit":
            return np.full(np.shape(x), self.unit)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            if self.kind == "digits":
                return 10 ** (np.floor(np.log10(np.abs(x))) + 1 - self.digits)
            return np.spacing(np.abs(x).astype(np.float32)).astype(float)

    def compute_cell(self, x: Array) -> Array:
        """Return the interval that rounds to each `x`. Where the step changes, as at 1000, it is asymmetric."""
        epsilon = np.abs(x) * (1e-7 if self.kind == "float32" else 1e-15)
        return np.array([x - self.compute_step(x - epsilon) / 2, x + self.compute_step(x + epsilon) / 2])

    def round_values(self, x: Array) -> Array:
        step = np.maximum(self.compute_step(x), 1e-300)
        return np.rint(x / step) * step

    def __str__(self) -> str:
        if self.kind == "unit":
            return f"to the nearest {self.unit:g}"
        return f"to {self.digits} significant digits" if self.kind == "digits" else "to single precision"


def detect_roundings(draws: Arrays) -> dict[str, Rounding]:
    """Return the coarsest rounding that is consistent with all values of each quantity, where there is one.

    A constant, such as a starting value of 1, shows no rounding of its own. It is given the finest of the others'.
    """
    roundings = {name: rounding for name, values in draws.items() if (rounding := _detect_rounding(values))}
    varying = {name: rounding for name, rounding in roundings.items() if np.ptp(draws[name]) > 0}
    if not varying:
        return {}
    for name in roundings.keys() - varying.keys():
        value = draws[name].flat[0]
        possible_roundings = [roundings[name], *varying.values()]
        roundings[name] = min(possible_roundings, key=lambda rounding: float(rounding.compute_step(value)) or np.inf)
    return roundings


def _detect_rounding(values: Array) -> Rounding | None:
    last = float(values.flat[-1])
    if float(f"{last:.{MAX_DIGITS}g}") != last and abs(last) < 1e38 and float(np.float32(last)) != last:
        return None  # the fast path, for full-precision draws
    distinct = np.unique(values.flat[:: max(1, values.size // (10 * INSPECTED_VALUE_COUNT))])
    sample = np.append(
        distinct[:: max(1, len(distinct) // INSPECTED_VALUE_COUNT) | 1],
        [*distinct[-2:], np.abs(values).min(), np.abs(values).max()],
    )
    consistent_roundings = []
    if np.abs(sample).max() < 1e38 and np.array_equal(sample.astype(np.float32), sample):
        consistent_roundings.append(Rounding("float32"))
    decimals = [Decimal(repr(x)).normalize() for x in np.unique(np.abs(sample)).tolist() if x]
    digits = max((len(item.as_tuple().digits) for item in decimals), default=1)
    if digits <= MAX_DIGITS:
        exponent = min((int(item.as_tuple().exponent) for item in decimals), default=0)
        factor = (
            gcd(*(int(item.scaleb(-exponent)) for item in decimals)) if len(decimals) >= MIN_VALUES_FOR_FACTOR else 1
        )
        fixed, floating = Rounding("unit", unit=factor * 10.0**exponent), Rounding("digits", digits=digits)
        coarser_count = np.count_nonzero(floating.compute_step(values[:, :INSPECTED_DRAWS]) > 2 * fixed.unit)
        consistent_roundings += [fixed, floating] if coarser_count >= MIN_COARSER_COUNT else [fixed]
    # Near a million, single precision is also to the nearest 1/16. In such a tie it is the likelier, and comes first.
    with np.errstate(divide="ignore"):
        return max(
            consistent_roundings,
            key=lambda item: round(float(np.log(item.compute_step(sample)).mean()), 6),
            default=None,
        )


def resample_within_cells(x: Array, rounding: Rounding, marginal: Marginal, rng: np.random.Generator) -> Array:
    """Redraw each value of `x` from the exact `marginal`, conditional on the cell that rounds to it.

    For correct draws the result follows that marginal exactly, however wide the cells: this is the randomised
    probability integral transform (Brockwell 2007, "Universal residuals: a multivariate transformation").
    """
    cell, uniform = rounding.compute_cell(x), rng.random(x.shape)
    step = cell[1] - cell[0]
    result = cell[0] + step * uniform
    lower, upper = marginal.bounds
    local_sd = np.diff(marginal.from_score(np.linspace(-2, 2, 9))).min() * 2
    is_wide = step > MAX_FLAT_CELL_WIDTH * np.minimum(local_sd, np.minimum(x - lower, upper - x))
    if is_wide.any():
        with np.errstate(all="ignore"):
            limits = np.clip(cell[:, is_wide], lower, upper)
            low, high = special.ndtr(marginal.to_score(limits))
            resampled = marginal.from_score(special.ndtri(low + uniform[is_wide] * (high - low)))
        # Far out in a tail, a cell's probability is lost to floating-point cancellation.
        result[is_wide] = np.clip(np.where(high - low > 1e-13, resampled, result[is_wide]), *limits)
    return result
