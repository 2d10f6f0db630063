"""Search for a difference between two log densities, along rays from a typical point out into the tails.

Far enough out, every program loses precision: 1 - p is rounded, or a probability underflows. Such a difference is told
from a real one where it first exceeds the tolerance. It is jagged there, or it begins abruptly at a negligible density.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ....analytic.distributions.scores import Array
from ....analytic.variables import FreeVariable
from .centre import Centre
from .space import Evaluation, ModelPair

# Rays that move all variables at once. Each variable also has its own, in two or four directions.
JOINT_RAY_COUNT = 8
# Distances in posterior sds, in the bulk.
BULK_DISTANCES = (0.5, 2.0, 6.0)
# A transformed coordinate moves by up to this, in equal steps: exp(32) is 8e13. Any other moves by up to this factor.
MAX_TRANSFORMED_DISTANCE, MAX_LINEAR_FACTOR = 32.0, 1e7
# Points on each ray beyond the bulk, and how many cut an interval in one round of a search. Costly models get fewer.
TAIL_POINT_COUNTS, SECTION_POINT_COUNTS, MIN_COSTLY_ELEMENTS = (13, 7), (15, 3), 5000
# Beyond this error of its Jacobians, a point has been rounded onto a bound, and shows nothing.
MAX_JACOBIAN_ERROR = 1e-3
# Within this fall in log density no probability is below 1e-9, so no loss of precision explains this difference.
BULK_DROP, MIN_BULK_DIFFERENCE = 20.0, 1e-3
# A probability underflows at a fall of 708.
UNDERFLOW_DROP = 600.0
# Where the density has fallen by this much, both programs are about to overflow.
OVERFLOW_DROP = 1e15
# The relative precision with which a ray's first mismatch is located: coarse for a difference, and fine for a bound.
DIFFERENCE_PRECISION, BOUND_PRECISION = 2e-3, 1e-8
# A difference is smooth if a cubic fits it to this fraction, over this relative length of the ray.
SMOOTHNESS, WINDOW = 0.02, 0.02
# A log density is smooth if a polynomial fits it this closely, over this relative length of the ray before a bound.
# Rounding 1 - p near 0 makes steps of about 0.5, which are up to a twentieth of the ray apart.
MAX_ROUGHNESS, BOUND_WINDOW = 1e-4, 0.1


@dataclass(frozen=True)
class Tolerance:
    """A difference counts above `absolute`, plus `relative` times the magnitude of the two log densities."""

    absolute: float
    relative: float


# Libraries hold some constants in single precision, and approximate some special functions to about as many digits.
APPROXIMATION = Tolerance(1e-6, 1e-7)
ROUNDING = Tolerance(1e-9, 1e-12)


class Status(IntEnum):
    """The outcome at one point. A point that shows nothing `AGREES`."""

    AGREES = 0
    DIFFERS = 1
    IN_ONE_SUPPORT = 2
    IN_NO_SUPPORT = 3


@dataclass(frozen=True, eq=False)
class Ray:
    """The points `origin + distance * direction` of model `side`. It moves only `variable`, unless that is None."""

    side: int
    variable: FreeVariable | None
    direction: Array


@dataclass(frozen=True, eq=False)
class Mismatch:
    """A real difference that begins at `distance` along `ray`. At a bound, the model `bounded_side` ends."""

    ray: Ray
    distance: float
    bounded_side: int | None = None


class RaySearch:
    """Rays in both models of `pair` from `centres`, which are one point in the coordinates of each.

    `offset` is the difference at the centres, and `noise` the range of its rounding error there.
    """

    def __init__(self, pair: ModelPair, centres: Sequence[Centre], extra_points: Sequence[Sequence[Array]]) -> None:
        self.pair, self.centres, self.point_count = pair, centres, 0
        self._is_costly = int(pair.cost >= MIN_COSTLY_ELEMENTS)
        rng = np.random.default_rng(0)
        jitter = 1e-7 * centres[0].scales * rng.standard_normal((16, len(centres[0].point)))
        # The mean over opposite moves cancels the slope of any real difference, and leaves the noise.
        differences = self.evaluate(0, self.move_centre(0, np.stack([jitter, -jitter]))).difference.mean(axis=0)
        differences = differences[np.isfinite(differences)]
        self.offset, self.noise = float(np.median(differences)), float(np.ptp(differences))
        self.rays = [self._create_rays(side, rng, extra_points[side]) for side in (0, 1)]
        self.distances = [np.array([self.choose_distances(ray) for ray in rays]) for rays in self.rays]
        self.evaluations = [self.evaluate_rays(rays, distances) for rays, distances in zip(self.rays, self.distances)]
        self._peaks = [x.source_density[np.isfinite(x.source_density)].max(initial=-np.inf) for x in self.evaluations]

    def evaluate(self, side: int, points: Array) -> Evaluation:
        self.point_count += points[..., 0].size
        return self.pair.evaluate(side, points)

    def move_centre(self, side: int, offsets: Array) -> Array:
        points = self.centres[side].point + offsets
        return np.where(self.pair.spaces[side].model.is_discrete, np.rint(points), points)

    def evaluate_rays(self, rays: Sequence[Ray], distances: Array) -> Evaluation:
        """Evaluate `rays`, which are all of one side, at (ray, step) `distances`."""
        directions = np.array([ray.direction for ray in rays])
        return self.evaluate(rays[0].side, self.move_centre(rays[0].side, distances[..., None] * directions[:, None]))

    def _create_rays(self, side: int, rng: np.random.Generator, extra_points: Sequence[Array]) -> list[Ray]:
        space, centre, scales = self.pair.spaces[side], self.centres[side].point, self.centres[side].scales
        joint_scales = np.where(space.model.is_discrete, 0, scales)
        rays = [Ray(side, None, joint_scales * rng.standard_normal(len(scales))) for _ in range(JOINT_RAY_COUNT)]
        # The second step of these rays is at a library's initial point, which is usually typical of the prior.
        for point in (space.generic_point, *extra_points):
            rays.append(Ray(side, None, (point - centre) / BULK_DISTANCES[1]))
        for variable in space.variables:
            weights = [rng.uniform(0.8, 1, variable.size), rng.standard_normal(variable.size)][: min(variable.size, 2)]
            if variable.is_discrete and variable.size > 1:  # most moves of all elements at once leave the support
                weights[1] = np.arange(variable.size) == rng.integers(variable.size)
            for weight, sign in ((weight, sign) for weight in weights for sign in (1, -1)):
                direction = np.zeros(len(scales))
                direction[variable.coordinates] = sign * weight * np.median(scales[variable.coordinates])
                rays.append(Ray(side, variable, direction))
        return rays

    def choose_distances(self, ray: Ray) -> Array:
        """Return increasing distances along `ray`: through the bulk, and then as far as floating point allows."""
        model, count = self.pair.spaces[ray.side].model, TAIL_POINT_COUNTS[self._is_costly]
        is_moved, start = ray.direction != 0, 2 * BULK_DISTANCES[-1]
        if speed := np.abs(ray.direction[model.is_transformed | model.is_discrete]).max(initial=0):
            tail = np.linspace(0, MAX_TRANSFORMED_DISTANCE / speed, count + 1)[1:]
            return np.sort([*np.minimum(BULK_DISTANCES, tail[-1]), *tail])
        magnitude = np.abs(self.centres[ray.side].point[is_moved]).max(initial=1) / np.abs(ray.direction).max(
            initial=1e-300
        )
        return np.array([*BULK_DISTANCES, *np.geomspace(start, MAX_LINEAR_FACTOR * max(magnitude, 1), count)])

    def get_threshold(self, evaluation: Evaluation, tolerance: Tolerance) -> Array:
        magnitude = np.abs(evaluation.shared_densities).sum(axis=0) + abs(self.offset)
        return tolerance.absolute + tolerance.relative * magnitude + 20 * self.noise + 4 * evaluation.error

    def get_drop(self, side: int, evaluation: Evaluation) -> Array:
        """Return how far the log density of model `side` is below the highest that has been seen."""
        return self._peaks[side] - evaluation.source_density

    def classify(self, evaluation: Evaluation, tolerance: Tolerance) -> Array:
        is_supported = evaluation.shared_densities > -np.inf
        differs = np.abs(evaluation.difference - self.offset) > self.get_threshold(evaluation, tolerance)
        outcomes = [
            ~(evaluation.error < MAX_JACOBIAN_ERROR) | (evaluation.shared_densities == np.inf).any(axis=0),
            ~is_supported.any(axis=0),
            ~is_supported.all(axis=0),
            differs,
        ]
        return np.select(
            outcomes, [Status.AGREES, Status.IN_NO_SUPPORT, Status.IN_ONE_SUPPORT, Status.DIFFERS], Status.AGREES
        )

    def measure_bulk(self) -> tuple[float, float]:
        """Return the largest deviation from `offset` near the posterior, and the median threshold there."""
        deviations, thresholds = [], []
        for rays, evaluation, distances in zip(self.rays, self.evaluations, self.distances):
            is_near = (distances <= BULK_DISTANCES[1]) & np.isfinite(evaluation.difference)
            is_near[[k >= JOINT_RAY_COUNT and ray.variable is None for k, ray in enumerate(rays)]] = False
            deviations += np.abs(evaluation.difference - self.offset)[
                is_near & (evaluation.error < MAX_JACOBIAN_ERROR)
            ].tolist()
            thresholds += self.get_threshold(evaluation, Tolerance(0, ROUNDING.relative))[is_near].tolist()
        return max(deviations, default=0.0), float(np.median(thresholds or [np.inf]))

    def find_differences(self, tolerance: Tolerance) -> list[Mismatch]:
        """Return the rays along which both densities are positive, and their difference is not constant."""
        mismatches = []
        for side in (0, 1):
            evaluation = self.evaluations[side]
            differs = self.classify(evaluation, tolerance) == Status.DIFFERS
            is_plain = differs & (self.get_drop(side, evaluation) < BULK_DROP)
            is_plain &= np.abs(evaluation.difference - self.offset) > MIN_BULK_DIFFERENCE
            confirmed = {
                index: self.distances[side][index, is_plain[index].argmax()]
                for index in np.flatnonzero(is_plain.any(axis=1)).tolist()
            }
            settled = {None, *(self.rays[side][index].variable for index in confirmed)} if confirmed else set()
            indices = [
                k for k in np.flatnonzero(differs.any(axis=1)).tolist() if self.rays[side][k].variable not in settled
            ]
            if indices:
                rays = [self.rays[side][index] for index in indices]
                onsets = self._locate_onsets(side, indices, differs, tolerance, [Status.DIFFERS], DIFFERENCE_PRECISION)
                is_smooth, is_plausible = self._examine_onsets(rays, onsets)
                is_real, doubtful = is_smooth & is_plausible, np.flatnonzero(is_smooth & ~is_plausible).tolist()
                if doubtful and not is_real.any():  # a program may clip a value far out in a tail
                    selected = [indices[k] for k in doubtful]
                    kinks = self._locate_onsets(side, selected, differs, tolerance, [Status.DIFFERS], BOUND_PRECISION)
                    is_real[doubtful] = [
                        bool(self.find_round_bound(Mismatch(rays[k], x), 2)) for k, x in zip(doubtful, kinks)
                    ]
                confirmed |= {index: onset for index, onset, real in zip(indices, onsets, is_real) if real}
            mismatches += [Mismatch(self.rays[side][index], distance) for index, distance in sorted(confirmed.items())]
        return mismatches

    def _locate_onsets(
        self,
        side: int,
        indices: Sequence[int],
        is_hit: Array,
        tolerance: Tolerance,
        statuses: Sequence[Status],
        precision: float,
    ) -> Array:
        """Return, for the rays `indices`, the first distance with one of `statuses`. `is_hit` marks the known ones."""
        rays, steps = [self.rays[side][index] for index in indices], is_hit[indices].argmax(axis=1)
        distances, rows = np.pad(self.distances[side][indices], ((0, 0), (1, 0))), np.arange(len(indices))
        low, high = distances[rows, steps], distances[rows, steps + 1]
        count = SECTION_POINT_COUNTS[self._is_costly]
        # The extra rounds are for an onset that is far nearer than the end of its interval.
        for _ in range(int(np.log(precision * 1e-3) / -np.log(count + 1)) + 1):
            if not len(active := np.flatnonzero(high - low > precision * high)):
                break
            grid = np.linspace(low[active], high[active], count + 2, axis=1)
            evaluation = self.evaluate_rays([rays[index] for index in active], grid[:, 1:-1])
            hits = np.pad(
                np.isin(self.classify(evaluation, tolerance), statuses), ((0, 0), (0, 1)), constant_values=True
            )
            first, rows = hits.argmax(axis=1), np.arange(len(active))
            low[active], high[active] = grid[rows, first], grid[rows, first + 1]
        return high

    def _examine_onsets(self, rays: Sequence[Ray], onsets: Array) -> tuple[Array, Array]:
        """Return whether each difference is smooth, and whether it begins gradually or before any underflow."""
        window = np.linspace(0, 1, 12)
        evaluation = self.evaluate_rays(rays, onsets[:, None] * (1 + WINDOW * np.array([-1, *window])))
        deviations = np.nan_to_num(evaluation.difference - self.offset, nan=np.inf, posinf=np.inf, neginf=np.inf)
        before, after = np.abs(deviations[:, 0]), deviations[:, 1:]
        size = np.abs(after).max(axis=1)
        is_smooth = _measure_roughness(after, 3) < SMOOTHNESS * np.abs(after[:, 0])
        is_gradual = before > 0.1 * size
        return is_smooth, is_gradual | (self.get_drop(rays[0].side, evaluation)[:, 0] < UNDERFLOW_DROP)

    def find_bounds(self) -> list[Mismatch]:
        """Return the rays that leave the support of one model before that of the other."""
        mismatches, outside = [], [Status.IN_ONE_SUPPORT, Status.IN_NO_SUPPORT]
        for side in (0, 1):
            is_outside = np.isin(self.classify(self.evaluations[side], APPROXIMATION), outside)
            drops = np.pad(self.get_drop(side, self.evaluations[side]), ((0, 0), (1, 0)))
            last_drops = drops[np.arange(len(drops)), is_outside.argmax(axis=1)]
            if indices := np.flatnonzero(is_outside.any(axis=1) & (last_drops < OVERFLOW_DROP)).tolist():
                onsets = self._locate_onsets(side, indices, is_outside, APPROXIMATION, outside, BOUND_PRECISION)
                mismatches += self._confirm_bounds([self.rays[side][index] for index in indices], onsets)
        return mismatches

    def _confirm_bounds(self, rays: Sequence[Ray], onsets: Array) -> list[Mismatch]:
        side, window = rays[0].side, np.linspace(-BOUND_WINDOW, -1e-5, 16)
        evaluation = self.evaluate_rays(rays, onsets[:, None] * (1 + np.array([1e-5, -1e-2, -1e-3, *window])))
        beyond, far, near, first, last = 0, 1, 2, 3, -1
        statuses, drops = self.classify(evaluation, APPROXIMATION), self.get_drop(side, evaluation)[:, last]
        # On the way to a bound that a transform imposes, a coordinate diverges as the logarithm of the distance.
        early, late = np.abs(np.diff(evaluation.target_points[:, [far, near, last]], axis=1)).swapaxes(0, 1)
        is_declared = (late > np.maximum(early, 3)).any(axis=1)
        is_located = np.isfinite(evaluation.target_points[:, beyond]).all(axis=1)
        # Before a probability is rounded to 0 or to 1, the log density is already jagged.
        densities = evaluation.shared_densities[:, :, first:]
        is_smooth = _measure_roughness(densities, 7) < MAX_ROUGHNESS * (1 + 0.1 * np.ptp(densities, axis=-1))
        mismatches = []
        for index in np.flatnonzero(statuses[:, beyond] == Status.IN_ONE_SUPPORT).tolist():
            bounded_side = int(evaluation.shared_densities[:, index, beyond].argmin())
            mismatch = Mismatch(rays[index], onsets[index], bounded_side)
            if is_located[index]:
                is_abrupt = (statuses[index, first:] == Status.AGREES).all() and drops[index] < UNDERFLOW_DROP
                is_real = is_abrupt and (is_smooth[:, index].all() or drops[index] < BULK_DROP)
                is_real = is_real or (is_smooth[1 - bounded_side, index] and bool(self.find_round_bound(mismatch, 2)))
            else:
                is_real = is_declared[index] or drops[index] < BULK_DROP
            mismatches += [mismatch] if is_real else []
        return mismatches

    def find_round_bound(self, mismatch: Mismatch, digits: int = 3) -> tuple[int, float, bool] | None:
        """If `mismatch` begins where a shared value has only `digits`, return its row, it, and whether it rises.

        A round number is one that a program states, and not one at which floating point happens to fail.
        """
        side, offset = mismatch.ray.side, mismatch.distance * mismatch.ray.direction
        space = self.pair.spaces[side]
        start, before, end = space.compute_values(self.move_centre(side, np.outer([0, 1 - 1e-6, 1], offset)))
        # The onset has been located to a hundredth of the step from `before` to `end`.
        precision = 0.1 * np.abs(end - before)
        rounded = np.array([float(f"{value:.{digits}g}") for value in np.where(np.abs(end) < precision, 0, end)])
        errors = np.fmin(np.where(precision > 0, np.abs(end - rounded) / precision, np.inf), np.inf)
        if errors[row := int(errors.argmin())] >= 1:
            return None
        # Among many values one may be round by chance, so it must also give the mismatch when it moves alone.
        offsets = np.outer([1 - 1e-5, 1 + 1e-5], offset * space.pattern[[row]].toarray()[0])
        inside, outside = self.classify(self.evaluate(side, self.move_centre(side, offsets)), APPROXIMATION)
        return (row, rounded[row], bool(end[row] > start[row])) if inside != outside else None


def _measure_roughness(values: Array, degree: int) -> Array:
    """Return the largest residual of a polynomial of `degree`, fitted to equally spaced `values` on the last axis."""
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, values.shape[-1]), degree + 1))[0]
    return np.abs(values - values @ basis @ basis.T).max(axis=-1)
