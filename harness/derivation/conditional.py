"""A partition of a model's coordinates: the inner ones can be integrated out, given the outer ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.integration.importance import TARGET_ERROR
from ...analytic.integration.laplace import GradientFunction, Laplace, LogDensityFunction
from ...analytic.log_density import MAX_BATCH_VALUES, LogDensity

# Importance sampling handles the first number of coordinates if they are nearly normal, and the second in any case.
MAX_OUTER_DIMENSION, MAX_SMALL_DIMENSION = 40, 6
# Up to this dimension, differences of the density cost less than building its gradient does.
MAX_DIFFERENCED_DIMENSION = 10
# A mean misfit below this moves no marginal by as much as its error. One point's misfit counts up to the second value,
# so that rounding error at a point of negligible weight decides nothing.
MAX_MEAN_MISFIT, MAX_COUNTED_MISFIT = 2e-4, 1e6
# Each mixture component costs a separate maximisation.
MAX_COMPONENT_COUNT = 16


class StructureMismatch(Exception):
    """The full joint density contradicts the structure that was assumed.

    `counterexamples` are full points that show it, from which the structure may be inferred again.
    """

    def __init__(self, counterexamples: Array | None = None) -> None:
        super().__init__()
        self.counterexamples = counterexamples


@dataclass(frozen=True, eq=False)
class Verification:
    """A comparison of the full joint density with the value that the structure predicts.

    Attributes
    ----------
    rows
        The indices of the outer points that were verified: all, or a random subset.
    misfit
        For each of them, how far the two differ, as a fraction of the density at its draws.
    counterexamples
        Where they differ most, as (outer point, example, coordinate); None if that would not help to repair anything.
    """

    rows: Array
    misfit: Array
    counterexamples: Array | None = None


def require_small_misfit(verifications: Sequence[Verification], batch_weights: Sequence[Array]) -> None:
    """Raise `StructureMismatch` unless the misfit is negligible under `batch_weights`, the weights of each batch's
    outer points, which sum to 1 over all batches."""
    misfits = []
    for verification, weights in zip(verifications, batch_weights):
        verified_weights = weights[verification.rows] * len(weights) / len(verification.rows)
        misfit = np.minimum(verification.misfit, MAX_COUNTED_MISFIT)
        misfits.append(np.where(verified_weights > 0, verified_weights * misfit, 0))
    if sum(batch.sum() for batch in misfits) > MAX_MEAN_MISFIT:
        worst_batch = int(np.argmax([batch.max() for batch in misfits]))
        examples = verifications[worst_batch].counterexamples
        raise StructureMismatch(None if examples is None else examples[misfits[worst_batch].argmax()])


@dataclass(frozen=True, eq=False)
class Completion:
    """Outer points, each completed by several draws of the inner coordinates.

    Attributes
    ----------
    log_marginal
        The log density of each outer point, or the log of an unbiased estimate of that density.
    points
        As (outer point, draw, coordinate).
    draw_weights
        As (outer point, draw), with mean 1; None if the draws follow the conditional distribution itself.
    verification
        None if no structure is assumed.
    """

    log_marginal: Array
    points: Array
    draw_weights: Array | None
    verification: Verification | None


class Conditional:
    """An integration of `density` over the `inner` coordinates. In this base class there are none.

    The next strategy replaces it if the efficiency of its weights is below `min_efficiency`.
    """

    target_error = TARGET_ERROR
    # The number of standard normals that one draw of the inner coordinates uses.
    noise_size = 0
    # Whether `complete_points` returns a random estimate of the density, even if there are no outer coordinates.
    is_stochastic = False
    # Whether `evaluate_marginal` searches for the mode of the inner coordinates.
    is_iterative = False

    def __init__(self, density: LogDensity, inner: Array | None = None, min_efficiency: float = 0.0) -> None:
        self.density, self.min_efficiency = density, min_efficiency
        self.inner = np.zeros(0, dtype=int) if inner is None else inner
        self.outer = np.setdiff1d(np.arange(density.dimension), self.inner)

    @property
    def method(self) -> str:
        """How the inner coordinates are integrated, as a phrase."""
        return ""

    @property
    def evaluation_count(self) -> int:
        """The approximate number of evaluations of `density` that one outer point costs."""
        return 1

    @property
    def draw_cost(self) -> int:
        """The approximate number of evaluations of `density` that one draw of the inner coordinates costs."""
        return 1

    @property
    def max_batch_size(self) -> int:
        """The number of outer points to complete at once. The arrays of this many stay in the processor's cache."""
        return 4096

    @property
    def point_cost(self) -> int:
        """The array operations that one outer point costs."""
        return self.evaluation_count * self.density.evaluation_cost

    @property
    def extra_point_count(self) -> int:
        """The number of full points, other than draws, that `complete_points` allocates for each outer point."""
        return 0

    @property
    def gradient(self) -> GradientFunction | None:
        """The gradient of `evaluate_marginal`, if it exists and is cheaper than dimension^2 / 2 finite differences."""
        is_worthwhile = not len(self.inner) and len(self.outer) > MAX_DIFFERENCED_DIMENSION
        return self.density.compute_gradient if is_worthwhile and self.density.has_gradient() else None

    def evaluate_marginal(self, outer: Array) -> Array:
        """Return the log density of the `outer` coordinates, or a smooth approximation that suits a proposal."""
        return self.density.evaluate(outer)

    def approximate_marginal(self, outer: Array) -> Array:
        """Return `evaluate_marginal`, or a cheaper or less biased estimate that is too rough to be differenced."""
        return self.evaluate_marginal(outer)

    def list_component_densities(self) -> list[LogDensityFunction]:
        """Return the log density of the outer coordinates with only one mixture component, for each component.

        A narrow component under a wide one is a mode that no search of the sum would find.
        """
        component_count = self.density.compute_log_responsibilities(self.density.initial_point[None]).shape[1]
        return [partial(self._evaluate_component, index) for index in range(min(component_count, MAX_COMPONENT_COUNT))]

    def _evaluate_component(self, index: int, outer: Array) -> Array:
        points = self.assemble_points(outer)
        return self.evaluate_marginal(outer) + self.density.compute_log_responsibilities(points)[:, index]

    def set_centre(self, peak: Laplace, known_points: Array, rng: np.random.Generator) -> None:
        """Adapt to the outer coordinates' heaviest `peak`. The density is high at the full `known_points`."""

    def discard_caches(self) -> None:
        """Free the memory that only makes later calls faster."""

    def is_uncovered(self, points: Array) -> Array:
        """Return whether each full point has a high density where `complete_points` would rarely draw it."""
        return np.zeros(len(points), dtype=bool)

    def complete_points(self, outer: Array, normals: Array, rng: np.random.Generator) -> Completion:
        """Draw inner coordinates for each `outer` point. `normals` are (outer point, draw, `noise_size`)."""
        return Completion(self.evaluate_marginal(outer), outer[:, None], None, None)

    def assemble_points(self, outer: Array, inner: Array | None = None) -> Array:
        """Return full points, broadcasting the leading axes. `inner` defaults to that of the initial point."""
        inner = self.density.initial_point[self.inner] if inner is None else inner
        points = np.empty((*np.broadcast_shapes(outer.shape[:-1], inner.shape[:-1]), self.density.dimension))
        points[..., self.outer], points[..., self.inner] = outer, inner
        return points

    def split_batches(self, points: Array, values_per_point: int | None = None) -> list[Array]:
        """Split `points` into batches of at most `MAX_BATCH_VALUES`; by default, counting those of the extra points."""
        batch_size = max(1, MAX_BATCH_VALUES // (values_per_point or self.extra_point_count * self.density.dimension))
        return [points[start : start + batch_size] for start in range(0, len(points), batch_size)]
