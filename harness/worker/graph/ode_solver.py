"""Solve many initial value problems at once, each with its own step size.

SciPy's solvers take one system at a time, and stacking systems would give all of them the step of the hardest. This is
their DOP853 method (Hairer, Norsett and Wanner 1993, "Solving ordinary differential equations I", section II.10).
"""

from collections.abc import Callable

import numpy as np

# The errors that result are below those of `odeint`, whose default tolerances are both 1.5e-8.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-9, 1e-13
# The usual controller: a step aims for 0.9 of its limit, and changes by a factor within these bounds.
SAFETY_FACTOR, MIN_STEP_FACTOR, MAX_STEP_FACTOR = 0.9, 0.2, 10.0
# A step below this fraction of the whole interval means that the solution has diverged.
MIN_RELATIVE_STEP = 1e-12


def solve_systems(
    compute_derivatives: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    states: np.ndarray,
    parameters: np.ndarray,
    times: np.ndarray,
    max_evaluations: int,
) -> tuple[np.ndarray, int]:
    """Return the solutions at `times[1:]`, along a new first axis, and the number of calls of `compute_derivatives`.

    That function takes states, times and parameters. Every array has the systems along its last axis. The solution of a
    system that diverges, or needs more than `max_evaluations`, is NaN from then on.
    """
    from scipy.integrate import DOP853

    solutions = np.full((len(times) - 1, *states.shape), np.nan)
    systems = np.arange(states.shape[-1])
    clocks, targets = np.full(len(systems), times[0]), np.ones(len(systems), dtype=int)
    duration = times[-1] - times[0]
    step_sizes = np.full(len(systems), duration / len(times) / 10)
    derivatives, evaluation_count = compute_derivatives(states, clocks, parameters), 1
    while len(systems) and evaluation_count < max_evaluations:
        reaches_target = step_sizes >= times[targets] - clocks
        steps = np.where(reaches_target, times[targets] - clocks, step_sizes)
        stages = np.empty((DOP853.n_stages + 1, *states.shape))
        stages[0] = derivatives
        for stage, (weights, fraction) in enumerate(zip([*DOP853.A[1:], DOP853.B], [*DOP853.C[1:], 1.0]), 1):
            proposed = states + steps * (weights[:stage] @ stages[:stage].reshape(stage, -1)).reshape(states.shape)
            stages[stage] = compute_derivatives(proposed, clocks + fraction * steps, parameters)
        evaluation_count += DOP853.n_stages
        scales = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * np.maximum(np.abs(states), np.abs(proposed))
        fifth_order, third_order = (
            np.square(np.tensordot(weights, stages, 1) / scales).reshape(-1, len(systems)).max(axis=0)
            for weights in (DOP853.E5, DOP853.E3)
        )
        errors = steps * fifth_order / np.sqrt(fifth_order + 0.01 * third_order + np.finfo(float).tiny)
        is_accepted = errors <= 1
        factors = np.clip(np.nan_to_num(SAFETY_FACTOR * errors ** (-1 / 8)), MIN_STEP_FACTOR, MAX_STEP_FACTOR)
        has_arrived = is_accepted & reaches_target
        step_sizes = np.maximum(steps * factors, step_sizes * has_arrived)
        states, derivatives = np.where(is_accepted, proposed, states), np.where(is_accepted, stages[-1], derivatives)
        clocks = np.where(has_arrived, times[targets], clocks + is_accepted * steps)
        solutions[targets[has_arrived] - 1, ..., systems[has_arrived]] = np.moveaxis(states[..., has_arrived], -1, 0)
        targets = targets + has_arrived
        if not (is_active := (targets < len(times)) & (step_sizes >= MIN_RELATIVE_STEP * duration)).all():
            systems, states, derivatives, parameters, clocks, targets, step_sizes = (
                x[..., is_active] for x in (systems, states, derivatives, parameters, clocks, targets, step_sizes)
            )
    return solutions, evaluation_count
