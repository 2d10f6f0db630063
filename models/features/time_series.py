"""Time series. Time runs along the last axis, or the last but one of a multivariate series."""

from typing import Any

import pymc as pm


def gaussian_walk(mu: Any, sigma: Any) -> None:
    """Add a Gaussian random walk of two steps."""
    pm.GaussianRandomWalk("x", mu, sigma, init_dist=pm.Normal.dist(2.4, 0.6), steps=2)


def laplace_walk(mu: float, b: float) -> None:
    """Add a random walk of three Laplace steps."""
    pm.RandomWalk("x", init_dist=pm.Normal.dist(2.4, 0.6), innovation_dist=pm.Laplace.dist(mu, b), steps=3)


def multivariate_walk(mu: Any, cov: Any) -> None:
    """Add a multivariate Gaussian random walk of two steps."""
    pm.MvGaussianRandomWalk("x", mu=mu, cov=cov, init_dist=pm.MvNormal.dist(-mu, 0.4 * cov), steps=2)


def student_walk(nu: float, mu: Any, scale: Any) -> None:
    """Add a multivariate Student t random walk of two steps."""
    pm.MvStudentTRandomWalk("x", nu=nu, mu=mu, scale=scale, init_dist=pm.MvNormal.dist(-mu, 0.4 * scale), steps=2)


def autoregression(rho: Any, sigma: float) -> None:
    """Add an AR(2) series; `rho` holds the constant and the two coefficients."""
    pm.AR("x", rho, sigma, constant=True, init_dist=pm.Normal.dist([2.4, -1.3], 0.6), steps=3)


def batched_autoregression(rho: Any, sigma: Any) -> None:
    """Add two AR(1) series of length 3."""
    pm.AR("x", rho, sigma, init_dist=pm.Normal.dist(2.4, 0.6), shape=(2, 3))


def garch(omega: float, alpha: float, beta: float, volatility: float) -> None:
    """Add a GARCH(1, 1) series of length 4 with the initial sd `volatility`."""
    pm.GARCH11("x", omega, alpha, beta, volatility, shape=4)


def ornstein_uhlenbeck(dt: float, pull: float, sigma: float) -> None:
    """Add three Euler-Maruyama steps of an Ornstein-Uhlenbeck process with reversion rate `pull`."""

    def sde(x: Any, pull: Any, sigma: Any) -> tuple[Any, Any]:
        return pull * (0.7 - x), sigma

    pm.EulerMaruyama("x", dt, sde, (pull, sigma), init_dist=pm.Normal.dist(2.4, 0.6), steps=3)
