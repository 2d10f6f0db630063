"""A change of variables that turns polynomial tails into exponential ones.

No Student t has tails heavy enough to measure the variance of another heavy-tailed density, especially along one axis
of many. After y = centre + width asinh((x - centre) / width), any t has.
"""

from dataclasses import dataclass

import numpy as np

from ..distributions.scores import Array
from .laplace import DIFFERENCE_STEP, Laplace, LogDensityFunction, evaluate_log_density

# A tail is heavy if the log density at this many sds has fallen by less than this: as a t's has, up to about 12 degrees
# of freedom.
PROBE_DISTANCE, MAX_HEAVY_DROP = 300.0, 60.0
# The map is nearly linear within this many sds, so the bulk of the density keeps its shape.
WIDTH_IN_SDS = 3.0
# sinh of this is 1e100, whose square is still finite.
MAX_ARGUMENT = 230.0


class Shear:
    """A map with a unit Jacobian, which aligns heavy tails with the axes. This base class is the identity."""

    def apply(self, points: Array) -> Array:
        return points

    def invert(self, sheared: Array) -> Array:
        return sheared

    def apply_to_peak(self, peak: Laplace) -> Laplace:
        """Return the Laplace approximation in the sheared space, by linearising the map at its mode."""
        offsets = DIFFERENCE_STEP * np.vstack([np.zeros(len(peak.mode)), peak.scale.T])
        shifts = self.apply(peak.mode + offsets) - (peak.mode + offsets)
        return Laplace(
            peak.mode + shifts[0], peak.scale + (shifts[1:] - shifts[0]).T / DIFFERENCE_STEP, peak.log_density
        )


@dataclass(frozen=True, eq=False)
class TailCompression:
    """The `shear`, and then asinh on the coordinates `indices`, each with its `centre` and `width`."""

    indices: Array
    centre: Array
    width: Array
    shear: Shear

    def compress(self, points: Array) -> Array:
        sheared = self.shear.apply(points)
        return self._replace_coordinates(sheared, np.arcsinh(self._standardize(sheared)))

    def expand(self, compressed: Array) -> Array:
        return self.shear.invert(self._replace_coordinates(compressed, np.sinh(self._clip_arguments(compressed))))

    def compute_log_jacobian(self, compressed: Array) -> Array:
        """Return log |dx / dy| at the `compressed` points y."""
        return np.log(np.cosh(self._clip_arguments(compressed))).sum(axis=-1)

    def compress_peak(self, peak: Laplace) -> Laplace:
        """Return the Laplace approximation in the compressed space, by linearising the map at its mode."""
        mode, derivatives = self.compress(peak.mode), np.ones(len(peak.mode))
        derivatives[self.indices] = 1 / np.cosh(self._clip_arguments(mode))
        log_density = peak.log_density + float(self.compute_log_jacobian(mode))
        return Laplace(mode, derivatives[:, None] * self.shear.apply_to_peak(peak).scale, log_density)

    def _clip_arguments(self, compressed: Array) -> Array:
        return np.clip(self._standardize(compressed), -MAX_ARGUMENT, MAX_ARGUMENT)

    def _standardize(self, points: Array) -> Array:
        return (points[..., self.indices] - self.centre) / self.width

    def _replace_coordinates(self, points: Array, standardized: Array) -> Array:
        if not len(self.indices):
            return points
        result = points.copy()
        result[..., self.indices] = self.centre + self.width * standardized
        return result


NO_COMPRESSION = TailCompression(np.zeros(0, dtype=int), np.zeros(0), np.zeros(0), Shear())


def choose_compression(log_density: LogDensityFunction, peaks: list[Laplace], shear: Shear) -> TailCompression:
    """Compress each coordinate that has a heavy tail, along its own axis or along its regression on the others."""
    peaks = [shear.apply_to_peak(peak) for peak in peaks]
    heaviest = peaks[0]
    covariance = heaviest.scale @ heaviest.scale.T
    peak_sds = np.sqrt(covariance.diagonal())
    sds = np.max([np.hypot(np.linalg.norm(peak.scale, axis=1), (peak.mode - heaviest.mode) / 2) for peak in peaks], 0)
    directions = np.stack([np.diag(sds), covariance * (sds / peak_sds**2)[:, None]])
    probes = heaviest.mode + PROBE_DISTANCE * np.vstack([directions, -directions])
    far_log_densities = evaluate_log_density(log_density, shear.invert(probes))
    peak_log_density = evaluate_log_density(log_density, shear.invert(heaviest.mode[None]))[0]
    indices = np.flatnonzero((far_log_densities > peak_log_density - MAX_HEAVY_DROP).any(axis=0))
    return TailCompression(indices, heaviest.mode[indices], WIDTH_IN_SDS * sds[indices], shear)
