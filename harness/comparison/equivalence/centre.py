"""Locate the bulk of a posterior without sampling it."""

from dataclasses import dataclass

import numpy as np

from ....analytic.distributions.scores import Array
from ....analytic.log_density import LogDensity

# The fit serves only to place points. These give a location within a few sds for most models.
DRAW_COUNT, MAX_ITERATIONS = 8, 60
INITIAL_SCALE = 0.1


@dataclass(frozen=True, eq=False)
class Centre:
    """A typical unconstrained `point`, and the `scales` of the posterior's coordinates around it."""

    point: Array
    scales: Array


def fit_centre(density: LogDensity) -> Centre:
    """Fit independent normals by maximising the evidence lower bound on fixed draws (Giordano et al. 2024).

    A mode would not serve: that of a hierarchical model is at a scale of zero. Discrete coordinates stay as they are.
    """
    from scipy.optimize import minimize

    variables = [variable for variable in density.free_variables if not variable.is_discrete]
    point, scales = density.initial_point.copy(), np.ones(density.dimension)
    if not variables or not density.has_gradient(variables):
        return Centre(point, scales)
    is_continuous = ~density.is_discrete
    half = np.random.default_rng(0).standard_normal((DRAW_COUNT // 2, int(is_continuous.sum())))
    noise = np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))
    losses: list[float] = []

    def compute_loss(parameters: Array) -> tuple[float, Array]:
        means, log_scales = np.split(parameters, 2)
        points = np.tile(density.initial_point, (DRAW_COUNT, 1))
        points[:, is_continuous] = means + (deviations := np.exp(log_scales) * noise)
        loss = -float(density.evaluate(points).mean() + log_scales.sum())
        gradients = density.compute_gradient(points, variables)
        if not (np.isfinite(loss) and np.isfinite(gradients).all()):
            # A finite loss above the first makes the line search shorten its step.
            return losses[0] + abs(losses[0]) + 1 if losses else 0.0, np.zeros_like(parameters)
        if loss < min(losses, default=np.inf):
            point[is_continuous], scales[is_continuous] = means, np.exp(log_scales)
        losses.append(loss)
        return loss, -np.concatenate([gradients.mean(axis=0), (gradients * deviations).mean(axis=0) + 1])

    start = np.concatenate([point[is_continuous], np.full(noise.shape[1], np.log(INITIAL_SCALE))])
    minimize(compute_loss, start, jac=True, method="L-BFGS-B", options={"maxfun": MAX_ITERATIONS, "ftol": 1e-6})
    return Centre(point, scales)
