"""Audit a model without sampling: its log density must be the exact one plus a constant."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log
from typing import Literal

import numpy as np
from scipy import special

from ...analytic.density_difference import compare_log_densities
from ...analytic.distributions.scores import Array
from ...analytic.marginals import to_constrained, to_unconstrained
from ...analytic.posterior import DrawArrays, Posterior
from .reference_terms import get_reference_terms

AuditStatus = Literal["agrees", "differs", "not audited"]

# Two points show any difference of shape; more guard against a coincidence, at a few milliseconds each.
PAIR_COUNT = 8
# Each point has a neighbour at this distance, in scores; the difference between them tests the gradient.
NEIGHBOUR_DISTANCE = 0.02
# A prior that is flat on the wrong scale changes the log density by about 0.1 where n = 1000.
MAX_ROUNDING_ERROR = 0.02


@dataclass(frozen=True, eq=False)
class ModelEvaluation:
    """A model's log density and gradient at some points, one row each.

    `free` are the sampler's coordinates, and `parameters` the posterior's, each on its unconstrained scale.
    `log_jacobian` is log |d parameters / d free|. `epsilon` is the machine epsilon of the model's dtype.
    """

    free: Array
    parameters: Array
    logp: Array
    gradient: Array
    log_jacobian: Array
    epsilon: float


@dataclass(frozen=True, eq=False)
class Audit:
    """The result of an audit. `log_density` is the model's at `points`, to within `noise`, for the diagnosis."""

    status: AuditStatus
    detail: str
    points: DrawArrays | None = None
    log_density: Array | None = None
    noise: float = 0.0

    def is_proportional_to(self, log_density: Callable[[DrawArrays], Array]) -> bool:
        """Return whether the model's log density differs from `log_density` by a constant."""
        if self.points is None or self.log_density is None:
            return False
        return compare_log_densities(self.log_density, log_density(self.points)).is_constant(self.noise)


def skip_audit(reason: str) -> Audit:
    """Return the result of an audit that could not be made, for this `reason`."""
    return Audit("not audited", f"Not audited: {reason}.")


def has_density(posterior: Posterior) -> bool:
    """Return whether `posterior` implements the log density that the audit needs."""
    return type(posterior).log_density is not Posterior.log_density


def _get_bounds(posterior: Posterior) -> dict[str, tuple[float, float]]:
    """Return the bounds that define each parameter's unconstrained scale. A discrete one is not transformed."""
    marginals = {name: posterior.marginal(name) for name in posterior.parameters}
    return {name: (-inf, inf) if marginal.discrete else marginal.bounds for name, marginal in marginals.items()}


def _compute_log_jacobian(unconstrained: Array, bounds: tuple[float, float]) -> Array:
    """Return log |dx / d unconstrained|, where x is `to_constrained(unconstrained, bounds)`."""
    lower, upper = bounds
    if lower == -inf:
        return np.zeros_like(unconstrained) if upper == inf else -unconstrained
    if upper == inf:
        return unconstrained
    return log(upper - lower) + special.log_expit(unconstrained) + special.log_expit(-unconstrained)


def choose_audit_points(posterior: Posterior) -> Array:
    """Return pairs of neighbouring points across `posterior`, as (point, parameter) on the unconstrained scale."""
    rng = np.random.default_rng(0)
    centres, directions = rng.standard_normal((2, len(posterior.parameters), PAIR_COUNT))
    centres[0] = np.linspace(-3, 3, PAIR_COUNT)
    directions[[posterior.marginal(name).discrete for name in posterior.parameters]] = 0
    neighbours = centres + NEIGHBOUR_DISTANCE * directions / np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
    draws = posterior.from_scores(np.hstack([centres, neighbours]))
    return np.column_stack([to_unconstrained(draws[name], bounds) for name, bounds in _get_bounds(posterior).items()])


def audit_density(posterior: Posterior, model: ModelEvaluation, normalised: bool) -> Audit:
    """Compare a model with the exact `posterior`, both as densities of the model's free values.

    `model` is evaluated at `choose_audit_points`. Its log density minus the exact one must be constant to within
    rounding. If `normalised`, that constant must also be the log evidence.
    """
    terms = get_reference_terms(posterior.kind)
    columns = [
        (name, column, bounds) for (name, bounds), column in zip(_get_bounds(posterior).items(), model.parameters.T)
    ]
    points = {name: to_constrained(column, bounds) for name, column, bounds in columns}
    log_jacobian = sum(_compute_log_jacobian(column, bounds) for _, column, bounds in columns) + model.log_jacobian
    if not (np.isfinite(log_jacobian).all() and (np.abs(posterior.to_scores(points)) < 10).all()):
        return skip_audit("the model's coordinates could not be matched to the posterior's")
    if not np.isfinite(model.logp).all():
        return Audit("differs", f"The model's log density is not finite in parts of the {terms.noun}.")
    expected = posterior.log_density(points) + log_jacobian
    # The rounding error of a sum of log densities, and that of the points themselves.
    magnitudes = np.abs(model.logp) + np.abs(np.nan_to_num(model.gradient * model.free)).sum(axis=1)
    noise = 1e-5 + 50 * model.epsilon * float(magnitudes.max())
    if noise > MAX_ROUNDING_ERROR:
        return skip_audit("rounding error in the model's log density would hide a mistake")

    def create_audit(status: AuditStatus, detail: str) -> Audit:
        return Audit(status, detail, points, model.logp - log_jacobian, noise)

    difference = compare_log_densities(model.logp, expected)
    if not difference.is_constant(noise):
        spread = difference.spread if difference.has_same_support else inf
        variation = f"their difference varies by {spread:.2g} across the posterior"
        return create_audit("differs", f"The model's log density is not the {terms.adjective} one: {variation}.")
    if (gradient_error := _measure_gradient_error(model, expected, noise)) > 0.01:
        detail = f"The model's log density is right, but its gradient is off by {gradient_error:.0%}."
        return create_audit("differs", detail)
    agreement = f"The model's log density and gradient agree with the {terms.noun}"
    if not normalised or posterior.log_evidence is None:
        return create_audit("agrees", f"{agreement}.")
    evidence = f"log evidence, {posterior.log_evidence:.4f}"
    if abs((constant := difference.values.mean()) - posterior.log_evidence) > noise:
        return create_audit("differs", f"The model's normalising constant, {constant:.4f}, is not the {evidence}.")
    return create_audit("agrees", f"{agreement}, and its normalising constant is the {evidence}.")


def _measure_gradient_error(model: ModelEvaluation, expected: Array, noise: float) -> float:
    """Return the relative error of the change in log density between neighbours that the gradient predicts, by the
    trapezoid rule."""
    step = model.free[PAIR_COUNT:] - model.free[:PAIR_COUNT]
    predicted = ((model.gradient[:PAIR_COUNT] + model.gradient[PAIR_COUNT:]) / 2 * step).sum(axis=1)
    increments = expected[PAIR_COUNT:] - expected[:PAIR_COUNT]
    excess = max(np.nan_to_num(np.abs(predicted - increments), nan=1.0).max() - noise, 0)
    return float(excess / max(np.abs(increments).max(), NEIGHBOUR_DISTANCE))
