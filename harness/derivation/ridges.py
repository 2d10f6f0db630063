"""Ridges that follow a heavy tail, as where a parameter with a Cauchy prior is the mean of another.

Such a ridge is too long, and often too curved, for a mixture proposal. Subtracting each child's prior location turns it
into a tail along one axis. That map has a unit Jacobian, because a location depends only on a variable's ancestors.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.integration.compression import Shear
from ...analytic.integration.laplace import Laplace, evaluate_log_density
from ...analytic.log_density import LogDensity
from .conditional import Conditional

# A tail is probed at this many sds or, for a transformed coordinate, at this many units of its logarithm.
PROBE_DISTANCE, LOG_PROBE_DISTANCE = 100.0, 5.0
# There is a ridge if the log density there has fallen by less than the first value, as a t's has up to 6 degrees of
# freedom, and is higher by the second value than if the children had stayed where they were.
MAX_RIDGE_DROP, MIN_RIDGE_GAIN = 30.0, 3.0
# The probes start from this many of the heaviest peaks.
MAX_PROBED_PEAKS = 4


@dataclass(frozen=True, eq=False)
class LocationShear(Shear):
    """Subtracts the prior location from the outer coordinates that `is_sheared` marks."""

    conditional: Conditional
    is_sheared: Array

    def apply(self, points: Array) -> Array:
        full_points = self._follow_locations(points, np.zeros_like(self.is_sheared))
        locations = self.conditional.density.compute_prior_locations(full_points)[..., self.conditional.outer]
        return points - self.is_sheared * locations

    def invert(self, sheared: Array) -> Array:
        return self._follow_locations(sheared, self.is_sheared)[..., self.conditional.outer]

    def _follow_locations(self, outer: Array, is_residual: Array) -> Array:
        """Return full points. Continuous inner coordinates lie at their locations, since a ridge may pass through."""
        conditional, density = self.conditional, self.conditional.density
        mask = ~density.is_discrete
        mask[conditional.outer] = is_residual
        inner = np.where(mask, 0, density.initial_point)[conditional.inner]
        return add_locations(density, conditional.assemble_points(outer, inner), mask)


def add_locations(density: LogDensity, residuals: Array, mask: Array) -> Array:
    """Return the points that equal `residuals`, plus their own prior locations at the coordinates in `mask`."""
    points = residuals
    for _ in density.free_variables if mask.any() else ():  # each pass fixes one more generation
        previous, points = points, residuals + mask * density.compute_prior_locations(points)
        if np.array_equal(points, previous):
            break
    return points


def find_shear(conditional: Conditional, peaks: Sequence[Laplace]) -> Shear:
    """Return the shear that straightens each ridge of the outer coordinates' density, or the identity."""
    dimension = len(conditional.outer)
    modes = np.array([peak.mode for peak in peaks[:MAX_PROBED_PEAKS]])
    is_transformed = conditional.density.is_transformed[conditional.outer]
    sds = np.maximum(np.linalg.norm(peaks[0].scale, axis=1), modes.std(axis=0))
    steps = np.diag(np.where(is_transformed, LOG_PROBE_DISTANCE, PROBE_DISTANCE * sds))
    steps = np.vstack([steps, -steps])
    shear = LocationShear(conditional, np.ones(dimension, dtype=bool))
    moved, followed = modes[:, None] + steps, shear.invert(shear.apply(modes)[:, None] + steps)
    is_child = np.abs(followed - moved) > sds
    if not (has_children := is_child.any(axis=-1)).any():
        return Shear()
    probes = np.stack([followed[has_children], moved[has_children]])
    on_ridge, off_ridge = evaluate_log_density(conditional.evaluate_marginal, probes)
    is_ridge = on_ridge > np.maximum(peaks[0].log_density - MAX_RIDGE_DROP, off_ridge + MIN_RIDGE_GAIN)
    return LocationShear(conditional, is_child[has_children][is_ridge].any(axis=0)) if is_ridge.any() else Shear()
