"""Turn exact draws of the posterior's quantities into the model's own unconstrained values, to start chains from."""

from collections.abc import Callable

import numpy as np

from ..model.flat import FlatModel
from ..model.transforms import unconstrain_variables

# Newton's method converges quadratically near the solution; most of these steps are for reaching that region.
MAX_NEWTON_STEPS = 60
# A step that has been halved this often is a billionth of what it was.
MAX_HALVINGS = 30
# The target residual in posterior sds: a tenth of the smallest tolerance of a verdict.
TOLERANCE = 1e-5
# Rounding may keep a few chains from `TOLERANCE`. This residual in one chain of a thousand is harmless.
MAX_RESIDUAL = 1e-3
# An unconstrained distance that is large enough to show whether a quantity can be negative.
PROBE_DISTANCE = 10.0
# Chains are solved in batches whose Jacobians hold about this many numbers: 80 MB.
MAX_JACOBIAN_SIZE = 10_000_000


def compute_starts(flat: FlatModel, exact_values: dict[str, np.ndarray]) -> np.ndarray:
    """Return an unconstrained vector for each chain, at which the named variables have `exact_values`.

    `exact_values` has a (chain, ...) array for each variable, with NaN where unknown. A free variable that is known
    goes through its transform. The others, such as the offsets of a non-centred model, are solved for.
    """
    chain_count = len(next(iter(exact_values.values())))
    points = np.tile(flat.get_initial_vector().astype(float), (chain_count, 1))
    is_unsolved = np.ones(flat.dimension, bool)
    complete_values = {name: values for name, values in exact_values.items() if not np.isnan(values).any()}
    for name, values in unconstrain_variables(flat.model, complete_values).items():
        span = flat.slices[flat.model.rvs_to_values[flat.model[name]].name]
        points[:, span], is_unsolved[span] = values.reshape(chain_count, -1), False
    if is_unsolved.any():
        _solve_columns(flat, points, np.flatnonzero(is_unsolved), exact_values)
    if not np.isfinite(points).all():
        raise ValueError("an exact draw lies on the edge of the model's support, so no chain can start there")
    return points.astype(flat.dtype)


def _solve_columns(
    flat: FlatModel, points: np.ndarray, columns: np.ndarray, exact_values: dict[str, np.ndarray]
) -> None:
    """Overwrite `columns` of `points` so that the model's named variables equal `exact_values`."""

    def concatenate_columns(arrays: dict[str, np.ndarray]) -> np.ndarray:
        return np.hstack([np.reshape(arrays[name], (len(arrays[name]), -1)) for name in exact_values]).astype(float)

    targets = concatenate_columns(exact_values)
    is_known = ~np.isnan(targets).any(axis=0)

    def evaluate_quantities(rows: np.ndarray) -> np.ndarray:
        return concatenate_columns({name: x[0] for name, x in flat.expand(rows[None]).items()})

    def linearize(values: np.ndarray) -> np.ndarray:
        return np.where(is_positive, np.log(values[:, is_known]), values[:, is_known])

    with np.errstate(all="ignore"):
        # A quantity that the model keeps positive everywhere is much closer to linear on a log scale.
        probe_points = points.copy()
        noise = np.random.default_rng(0).standard_normal((len(points), len(columns)))
        probe_points[:, columns] += PROBE_DISTANCE * noise
        can_be_negative = (evaluate_quantities(probe_points)[:, is_known] < 0).any(axis=0)
        is_positive = (targets[:, is_known] > 0).all(axis=0) & ~can_be_negative
        linear_targets = linearize(targets)
        scales = np.subtract(*np.quantile(linear_targets, [0.84, 0.16], axis=0)) / 2
        scales[scales == 0] = 1
        epsilon = np.finfo(flat.dtype).eps
        tolerances = np.maximum(TOLERANCE, 100 * epsilon * np.abs(linear_targets) / scales)
        batch_size = max(1, MAX_JACOBIAN_SIZE // (linear_targets.shape[1] * len(columns)))
        for batch in (slice(offset, offset + batch_size) for offset in range(0, len(points), batch_size)):

            def compute_residuals(rows: np.ndarray, batch_targets: np.ndarray = linear_targets[batch]) -> np.ndarray:
                return (linearize(evaluate_quantities(rows)) - batch_targets) / scales

            _solve_gauss_newton(compute_residuals, points[batch], columns, tolerances[batch], epsilon)


def _solve_gauss_newton(
    compute_residuals: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    columns: np.ndarray,
    tolerances: np.ndarray,
    epsilon: float,
) -> None:
    """Update `columns` of `x` in place until the residuals are within `tolerances`, halving any step that diverges.

    The criterion is the length of the next Newton step, which no scaling of the quantities affects: the natural
    monotonicity test (Deuflhard 2004, "Newton Methods for Nonlinear Problems").
    """
    for _ in range(MAX_NEWTON_STEPS):
        residuals = compute_residuals(x)
        if (np.abs(residuals) <= tolerances).all():
            return
        jacobian = np.stack(
            [_estimate_derivative(compute_residuals, x, residuals, column, epsilon) for column in columns], axis=-1
        )
        inverse, step = np.linalg.pinv(np.nan_to_num(jacobian)), np.zeros_like(x)
        step[:, columns] = -np.einsum("cdk,ck->cd", inverse, residuals)
        step[(np.abs(residuals) <= tolerances).all(axis=1)] = 0
        length = np.linalg.norm(step, axis=1)
        for _ in range(MAX_HALVINGS):
            next_length = np.linalg.norm(np.einsum("cdk,ck->cd", inverse, compute_residuals(x + step)), axis=1)
            is_worse = (length > 0) & ~(next_length <= length)
            if not is_worse.any():
                break
            step[is_worse] /= 2
        x += step
    if not (np.abs(compute_residuals(x)) <= np.maximum(tolerances, MAX_RESIDUAL)).all():
        raise ValueError("no values of the model's free variables were found that give the exact draws to start from")


def _estimate_derivative(
    compute_residuals: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    residuals: np.ndarray,
    column: int,
    epsilon: float,
) -> np.ndarray:
    """Return a forward difference in `column`. The increment is reduced where a residual changes by over 1 sd."""
    increment = np.cbrt(epsilon) * np.maximum(np.abs(x[:, column]), 1)
    for _ in range(MAX_HALVINGS):
        perturbed = x.copy()
        perturbed[:, column] += increment
        change = compute_residuals(perturbed) - residuals
        is_too_large = ~(np.abs(change) <= 1).all(axis=1)
        if not is_too_large.any():
            break
        increment[is_too_large] /= 16
    return change / increment[:, None]
