"""Covariance functions, between old inputs, between old and new ones, and on the diagonal."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .compat import evaluate_graph


def evaluate_kernels(kernels: dict[str, Any], X: Any, X_new: Any) -> dict[str, Any]:
    matrices = {}
    for name, kernel in kernels.items():
        matrices[name] = evaluate_graph(kernel(X))
        matrices[f"{name} at new inputs"] = evaluate_graph(kernel(X, X_new))
        matrices[f"diagonal of {name}"] = evaluate_graph(kernel(X, diag=True))
    return matrices


def stationary(X: Any, X_new: Any, ls: Any) -> dict[str, Any]:
    """Evaluate the covariance matrices of the stationary kernels."""
    kernels = {
        "ExpQuad": pm.gp.cov.ExpQuad(2, ls=ls),
        "Matern12": pm.gp.cov.Matern12(2, ls=ls),
        "Matern32": pm.gp.cov.Matern32(2, ls_inv=1 / ls),
        "Matern52": pm.gp.cov.Matern52(2, ls=ls),
        "Exponential": pm.gp.cov.Exponential(2, ls=ls),
        "RatQuad": pm.gp.cov.RatQuad(2, alpha=2.3, ls=ls),
        "Cosine": pm.gp.cov.Cosine(2, ls=ls[0], active_dims=[1]),
        "Periodic": pm.gp.cov.Periodic(2, period=3.7, ls=ls),
    }
    return evaluate_kernels(kernels, X, X_new)


def combined(X: Any, X_new: Any, ls: Any) -> dict[str, Any]:
    """Evaluate the covariance matrices of composite kernels, such as sums, products and warped inputs."""
    base, linear = pm.gp.cov.ExpQuad(2, ls=ls), pm.gp.cov.Linear(2, c=0.7)
    line = pm.gp.cov.ExpQuad(1, ls=0.9)
    kernels = {
        "sum": 1.6 * base + linear + pm.gp.cov.Constant(0.3) + pm.gp.cov.WhiteNoise(0.6),
        "product": base * linear * 1.6,
        "power": (1.6 * base) ** 2,
        "Polynomial": pm.gp.cov.Polynomial(2, c=0.7, d=3, offset=0.4),
        "Kron": pm.gp.cov.Kron([line, pm.gp.cov.Linear(1, c=0.7)]),
        "WarpedInput": pm.gp.cov.WarpedInput(2, base, lambda x, a: pt.tanh(a * x), args=0.6),
        "ScaledCov": pm.gp.cov.ScaledCov(2, base, lambda x, a: a + x[:, :1], args=0.6),
        "Gibbs": pm.gp.cov.Gibbs(2, lambda x, a: a + x**2, args=0.6, active_dims=[0]),
    }
    return evaluate_kernels(kernels, X, X_new)


def wrapped_periodic(X: Any, X_new: Any) -> dict[str, Any]:
    """Evaluate the covariance matrices of a WrappedPeriodic kernel."""
    return evaluate_kernels({"WrappedPeriodic": pm.gp.cov.WrappedPeriodic(pm.gp.cov.ExpQuad(1, ls=0.6), 3.7)}, X, X_new)


def coregion(X: Any, X_new: Any, W: Any, kappa: Any) -> dict[str, Any]:
    """Evaluate the covariance matrices of a Coregion kernel."""
    return evaluate_kernels(
        {"Coregion": pm.gp.cov.Coregion(1, W=W, kappa=kappa)}, X.astype(np.float64), X_new.astype(np.float64)
    )
