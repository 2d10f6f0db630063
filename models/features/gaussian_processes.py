"""Gaussian processes with fixed hyperparameters: f at the old inputs X, and f_new at the new ones."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor

from .predictions import draw_predictive


def create_kernel(name: str, ls: Any) -> Any:
    return 1.6**2 * getattr(pm.gp.cov, name)(np.size(ls), ls=ls)


def latent(X: Any, X_new: Any, reparameterize: bool) -> None:
    """Add a Latent GP with a linear mean, and its conditional at `X_new`."""
    gp = pm.gp.Latent(mean_func=pm.gp.mean.Linear([-0.6], 0.7), cov_func=create_kernel("Matern32", 0.9))
    gp.prior("f", X, reparameterize=reparameterize)
    gp.conditional("f_new", X_new)


def additive(X: Any, X_new: Any) -> None:
    """Add a sum of two GPs, and the conditional of its smooth term at `X_new`."""
    smooth = pm.gp.Latent(cov_func=create_kernel("ExpQuad", 2.3))
    rough = pm.gp.Latent(cov_func=create_kernel("Matern12", 0.9))
    both = smooth + rough
    smooth.conditional("f_new", X_new, given={"X": X, "f": both.prior("f", X), "gp": both})


def kronecker(first: Any, second: Any, X_new: Any) -> None:
    """Add a LatentKron GP on the grid `first` x `second`, and its conditional at `X_new`."""
    gp = pm.gp.LatentKron(cov_funcs=[create_kernel("Matern32", 0.9), pm.gp.cov.ExpQuad(1, ls=0.6)])
    gp.prior("f", Xs=[first, second])
    gp.conditional("f_new", X_new)


def student_process(X: Any, nu: float) -> None:
    """Add a Student t process with `nu` degrees of freedom."""
    pm.gp.TP(scale_func=create_kernel("Matern32", 0.9), nu=nu).prior("f", X, reparameterize=False)


def hilbert(X: Any, X_new: Any, name: str, ls: Any, m: Any, **options: Any) -> None:
    """Add an HSGP with the kernel `name` and `m` basis functions, and its conditional at `X_new`."""
    gp = pm.gp.HSGP(m=list(m), c=3.5, mean_func=pm.gp.mean.Constant(0.7), cov_func=create_kernel(name, ls), **options)
    gp.prior("f", X)
    gp.conditional("f_new", X_new)


def hilbert_periodic(X: Any, X_new: Any, scale: float) -> None:
    """Add an HSGPPeriodic, and its conditional at `X_new`."""
    gp = pm.gp.HSGPPeriodic(m=10, scale=scale, cov_func=pm.gp.cov.Periodic(1, period=3.7, ls=0.6))
    gp.prior("f", X)
    gp.conditional("f_new", X_new)


def observed_process(X: Any, y: Any, X_new: Any, approximate: bool) -> Any:
    """Add a GP, or an HSGP if `approximate`, with observations `y`. Return a callback that predicts at `X_new`."""
    cov = create_kernel("ExpQuad", 0.9)
    gp = pm.gp.HSGP(m=[14], L=[5.0], cov_func=cov) if approximate else pm.gp.Latent(cov_func=cov)
    pm.Normal("y", gp.prior("f", X), 1.3, observed=y)

    def postprocess(idata: Any, seed: int) -> dict[str, Any]:
        return {"f_new": draw_predictive(idata, seed, gp.conditional("f_new", X_new))}

    return postprocess


def observed_periodic(X: Any, y: Any, scale: float) -> None:
    """Add an HSGPPeriodic with observations `y`."""
    gp = pm.gp.HSGPPeriodic(m=6, scale=scale, cov_func=pm.gp.cov.Periodic(1, period=3.7, ls=0.6))
    pm.Normal("y", gp.prior("f", X), 1.3, observed=y)


def summarise_process(model: Any, gp: Any, X_new: Any) -> dict[str, Any]:
    """Return the log marginal likelihood, and the moments at new inputs with and without the noise."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        mean, covariance = gp.predict(X_new, point={})
        _, variance = gp.predict(X_new, point={}, diag=True, pred_noise=True)
        return {"logp": model.compile_logp()({}), "mean": mean, "covariance": covariance, "noisy variance": variance}


def marginal(X: Any, y: Any, X_new: Any) -> dict[str, Any]:
    """Evaluate the log marginal likelihood and the predictive moments of a Marginal GP."""
    with pm.Model() as model:
        gp = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(0.7), cov_func=create_kernel("Matern52", 0.9))
        gp.marginal_likelihood("y", X, y, sigma=1.3)
        return summarise_process(model, gp, X_new)


def sparse(X: Any, y: Any, X_new: Any, inducing: Any, approx: str) -> dict[str, Any]:
    """Evaluate the log marginal likelihood and the predictive moments of a GP with `inducing` points."""
    with pm.Model() as model:
        gp = pm.gp.MarginalApprox(approx, mean_func=pm.gp.mean.Constant(0.7), cov_func=create_kernel("Matern52", 0.9))
        gp.marginal_likelihood("y", X, inducing, y, sigma=1.3)
        return summarise_process(model, gp, X_new)


def marginal_kronecker(first: Any, second: Any, y: Any, X_new: Any) -> dict[str, Any]:
    """Evaluate the log marginal likelihood and the predictive moments of a MarginalKron GP."""
    with pm.Model() as model:
        gp = pm.gp.MarginalKron(cov_funcs=[create_kernel("Matern32", 0.9), pm.gp.cov.ExpQuad(1, ls=0.6)])
        gp.marginal_likelihood("y", [first, second], y, sigma=1.3)
        return summarise_process(model, gp, X_new)
