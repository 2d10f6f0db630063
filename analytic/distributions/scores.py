"""Normal scores, Phi^-1(F(x)), of the standard t and Gamma distributions, and their inverses.

Each uses the nearer tail, so it is accurate until that tail's probability underflows, at a score of
about 37. Beyond it the score may be infinite.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Array = NDArray[Any]

# This many cells keep a cubic table within 1e-8, and a draw falls beyond this score twice in a billion.
TABLE_CELLS, TABLE_MAX_SCORE = 2048, 6.0
# Past this shape, SciPy's series for the lower tail stops before it has converged. An asymptotic expansion
# takes over: with x = shape * exp(v) and eta^2 / 2 = exp(v) - 1 - v, the score is nearly linear in eta.
LARGE_SHAPE = 1e5


def t_to_score(df: float, t: ArrayLike) -> Array:
    """Compute Phi^-1(F(t)), where F is the CDF of Student's t with `df` degrees of freedom."""
    arcsinh_t = np.arcsinh(np.asarray(t, dtype=float))
    return _build_t_table(df)(arcsinh_t) if arcsinh_t.size > TABLE_CELLS else _compute_t_score(df, arcsinh_t)


def t_from_score(df: float, score: ArrayLike) -> Array:
    """Invert `t_to_score`."""
    z = np.asarray(score, dtype=float)
    tails = 2 * special.ndtr(-np.abs(z))
    # df / (df + t^2) is Beta(df/2, 1/2); its complement is inverted separately so that neither cancels.
    # scipy.special.stdtrit saturates at |t| = 1e100.
    with np.errstate(divide="ignore"):
        odds = special.betainccinv(0.5, df / 2, tails) / special.betaincinv(df / 2, 0.5, tails)
    return np.copysign(np.sqrt(df * odds), z)


def gamma_to_score(shape: float, x: ArrayLike) -> Array:
    """Compute Phi^-1(F(x)), where F is the CDF of Gamma(shape, 1)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = np.log(np.asarray(x, dtype=float) / shape)
    if log_ratio.size > TABLE_CELLS:
        return _build_gamma_table(shape)(log_ratio)
    return _compute_gamma_score(shape, log_ratio)


def gamma_from_score(shape: float, score: ArrayLike) -> Array:
    """Invert `gamma_to_score`."""
    z = np.asarray(score, dtype=float)
    if z.size > TABLE_CELLS and shape >= 0.5:  # smaller shapes underflow within the table's range
        return np.exp(_build_log_gamma_table(shape)(z))
    return _compute_gamma_quantile(shape, z)


def _compute_gamma_quantile(shape: float, z: Array) -> Array:
    if shape > LARGE_SHAPE:
        intercept, slope = _get_asymptotic_line(shape)
        eta = log_ratio = (z - intercept) / slope
        for _ in range(8):  # each step gains two digits
            log_ratio = eta / _compute_eta_factor(log_ratio)
        return shape * np.exp(log_ratio)
    tail = special.ndtr(-np.abs(z))
    return np.piecewise(tail, [z < 0], [partial(special.gammaincinv, shape), partial(special.gammainccinv, shape)])[()]


def _compute_t_score(df: float, arcsinh_t: Array) -> Array:
    return np.copysign(special.ndtri(special.stdtr(df, -np.abs(np.sinh(arcsinh_t)))), arcsinh_t)


def _get_asymptotic_line(shape: float) -> tuple[float, float]:
    root = shape**0.5
    return 1 / (3 * root), root - 1 / (36 * root)


def _compute_eta_factor(log_ratio: Array) -> Array:
    """Compute eta / v without cancellation. Where v is clipped, the score is in the hundreds."""
    return np.sqrt(special.hyp1f1(1, 3, np.clip(log_ratio, -1, 1)))


def _compute_gamma_score(shape: float, log_ratio: Array) -> Array:
    if shape > LARGE_SHAPE:
        intercept, slope = _get_asymptotic_line(shape)
        return intercept + slope * log_ratio * _compute_eta_factor(log_ratio)
    return np.piecewise(
        shape * np.exp(log_ratio),
        [log_ratio < 0],
        [lambda x: special.ndtri(special.gammainc(shape, x)), lambda x: -special.ndtri(special.gammaincc(shape, x))],
    )[()]


@lru_cache(maxsize=64)
def _build_t_table(df: float) -> Callable[[Array], Array]:
    limit = min(float(np.arcsinh(t_from_score(df, TABLE_MAX_SCORE))), 20.0)
    return _build_cubic_table(partial(_compute_t_score, df), -limit, limit)


@lru_cache(maxsize=64)
def _build_gamma_table(shape: float) -> Callable[[Array], Array]:
    ends = np.maximum(gamma_from_score(shape, [-TABLE_MAX_SCORE, TABLE_MAX_SCORE]) / shape, 1e-12)
    return _build_cubic_table(partial(_compute_gamma_score, shape), *np.log(ends))


@lru_cache(maxsize=64)
def _build_log_gamma_table(shape: float) -> Callable[[Array], Array]:
    return _build_cubic_table(lambda z: np.log(_compute_gamma_quantile(shape, z)), -TABLE_MAX_SCORE, TABLE_MAX_SCORE)


def _build_cubic_table(compute_exact: Callable[[Array], Array], start: float, stop: float) -> Callable[[Array], Array]:
    """Interpolate `compute_exact` by cubics on a uniform grid: accurate to 1e-8, and about ten times as fast.

    scipy.interpolate would search for each cell, and importing it takes longer than most verdicts.
    """
    width = (stop - start) / TABLE_CELLS
    knots = compute_exact(start + width * np.arange(-1.0, TABLE_CELLS + 2))
    windows = np.lib.stride_tricks.sliding_window_view(knots, 4)
    coefficients = np.linalg.solve(np.vander([-1.0, 0.0, 1.0, 2.0]), windows.T)

    def interpolate(x: Array) -> Array:
        position = (x - start) / width
        outside = ~((position >= 0) & (position < TABLE_CELLS))
        position[outside] = 0
        cell = position.astype(np.intp)
        position -= cell
        result = coefficients[0].take(cell)
        for row in coefficients[1:]:
            result *= position
            result += row.take(cell)
        result[outside] = compute_exact(x[outside])
        return result

    return interpolate
