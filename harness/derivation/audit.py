"""The audit of a model against itself.

A derived reference and a sampler use the same log density, so neither can show that the model is the one intended. The
compiler can still be wrong: the density and gradient that a sampler calls may differ from the unoptimized graph.
"""

from dataclasses import dataclass

import numpy as np

from ...analytic.density_difference import compare_log_densities
from ...analytic.distributions.scores import Array
from ...analytic.integration.importance import UnreliableReference
from ...analytic.log_density import LogDensity
from ..worker.protocol import FunctionEvaluation, SelfAuditResponse

# A log density that is wrong by less than this moves no marginal by as much as the reference's error.
ABSOLUTE_TOLERANCE = 1e-3
# A point with no density in the reference must be this far below the typical ones in the graph as written.
MAX_IMPOSSIBLE_DROP = 10.0
# Sums of many terms lose up to about this many units in their last place.
ROUNDING_UNITS = 1000
# The step of a finite difference, as a fraction of the distance between two draws. Its error is about its square.
RELATIVE_STEP = 1e-3
# Relative error allowed in a gradient: far above the truncation error at that step.
GRADIENT_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class AuditPoints:
    """Typical points, with the log density and the free variables' constrained values from the reference's
    `LogDensity`."""

    points: Array
    log_density: Array
    constrained: Array

    @classmethod
    def from_density(cls, density: LogDensity, points: Array) -> "AuditPoints":
        return cls(points, density.evaluate(points), density.constrain(points))

    @property
    def steps(self) -> Array:
        return RELATIVE_STEP * (np.roll(self.points, 1, axis=0) - self.points)


def measure_discrepancy(actual: Array, expected: Array, epsilon: float = float(np.finfo(float).eps)) -> float:
    """Return the range of the difference of two log densities where both are finite, or 0 if rounding explains it."""
    difference = compare_log_densities(actual, expected)
    tolerance = ABSOLUTE_TOLERANCE + ROUNDING_UNITS * epsilon * difference.magnitude
    return difference.spread if difference.spread > tolerance else 0.0


def audit_density(density: LogDensity, reference: AuditPoints, impossible_points: Array | None = None) -> None:
    """Raise `UnreliableReference` unless the graph as written agrees with the faster forms that a reference used.

    Those gave no density to `impossible_points`, which the graph as written must not put near the `reference` points.
    """
    count = len(reference.points)
    points = reference.points if impossible_points is None else np.vstack([reference.points, impossible_points])
    as_written = density.evaluate_unoptimized(points)
    if measure_discrepancy(reference.log_density, as_written[:count]):
        raise UnreliableReference("its log density changes when the graph is rewritten for stability or speed")
    if (as_written[count:] > reference.log_density.min() - MAX_IMPOSSIBLE_DROP).any():
        raise UnreliableReference("its log density cannot be computed in batches in part of the posterior")


def find_discrepancy(reference: AuditPoints, response: SelfAuditResponse) -> str | None:
    """Return a sentence on the first disagreement within `response`, or between it and `reference`."""
    as_written, epsilon = response.as_written, response.epsilon
    for function in response.functions:
        if discrepancy := _find_function_discrepancy(function, as_written, epsilon):
            return f"In {function.name}, {discrepancy}."
    # Another release of PyMC may use other transforms, and then the same points are not the same parameters.
    actual, expected = response.constrained, reference.constrained
    is_comparable = actual.shape == expected.shape and np.allclose(actual, expected, rtol=1e-5, atol=0)
    if is_comparable and (spread := measure_discrepancy(as_written, reference.log_density, epsilon)):
        return f"Its log density here differs by up to {spread:.3g} from the one that the reference was derived from."
    return None


def describe_agreement(response: SelfAuditResponse) -> str:
    """Return a sentence that names each function in `response`, and says whether it has a gradient."""
    descriptions = [
        f"the log density {'and gradient ' if function.changes else ''}in {function.name}"
        for function in response.functions
    ]
    return f"The graph as written agrees with {', and with '.join(dict.fromkeys(descriptions))}."


def _find_function_discrepancy(function: FunctionEvaluation, as_written: Array, epsilon: float) -> str | None:
    if (np.isfinite(as_written) & ~np.isfinite(function.log_density)).any():
        return "the compiled log density is not finite at points where the graph as written is"
    if spread := measure_discrepancy(function.log_density, as_written, epsilon):
        return f"the compiled log density differs from the graph as written, by up to {spread:.3g}"
    rounding_error = ROUNDING_UNITS * epsilon * np.abs(as_written)
    for name, changes in function.changes.items():
        expected = changes.by_difference
        with np.errstate(invalid="ignore"):  # a step may leave the support
            # Halving the step removes 3/4 of a central difference's truncation error, so twice the change bounds it.
            truncation_error = 2 * np.abs(expected - changes.by_half_difference)
            tolerance = GRADIENT_TOLERANCE * np.abs(expected) + 10 * RELATIVE_STEP**2
            tolerance = tolerance + rounding_error + truncation_error
            is_wrong = np.isfinite(tolerance) & ~(np.abs(changes.by_gradient - expected) <= tolerance)
        if is_wrong.mean() > 0.5:  # a kink may corrupt a few differences
            return f"the compiled gradient for {name} differs from finite differences of the log density"
    return None
