"""Compare two log densities at the same points. They define one distribution if they differ by a constant."""

from dataclasses import dataclass
from math import inf

import numpy as np

from .distributions.scores import Array


@dataclass(frozen=True, eq=False)
class DensityDifference:
    """`values` is actual minus expected, and `magnitude` the largest absolute expected value, where both are finite."""

    values: Array
    magnitude: float
    has_same_support: bool

    @property
    def spread(self) -> float:
        """The range of `values`."""
        return float(np.ptp(self.values)) if self.values.size else 0.0

    @property
    def offset(self) -> float:
        """The median of `values`."""
        return float(np.median(self.values)) if self.values.size else 0.0

    @property
    def max_deviation(self) -> float:
        """The largest distance of `values` from `offset`; infinite if the supports differ."""
        return float(np.abs(self.values - self.offset).max(initial=0)) if self.has_same_support else inf

    def is_constant(self, tolerance: float) -> bool:
        return self.has_same_support and self.spread <= tolerance


def compare_log_densities(actual: Array, expected: Array) -> DensityDifference:
    """Subtract two log densities. A value that is not finite marks a point outside the support."""
    actual, expected = np.broadcast_arrays(np.asarray(actual, dtype=float), np.asarray(expected, dtype=float))
    is_shared = np.isfinite(actual) & np.isfinite(expected)
    magnitude = float(np.abs(expected[is_shared]).max(initial=0))
    has_same_support = np.array_equal(np.isfinite(actual), np.isfinite(expected))
    return DensityDifference(actual[is_shared] - expected[is_shared], magnitude, has_same_support)
