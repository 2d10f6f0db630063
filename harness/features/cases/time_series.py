"""Time series, drawn forward, and their densities."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ....analytic.distributions.scores import Array
from ....analytic.features.gaussian import Noise, linear_gaussian
from ....analytic.features.simulated import DRAW_COUNT, Simulated, create_rng, draw_student_t
from ....analytic.posterior import Posterior
from .feature import FeatureArea, Values
from .multivariate import POINTS, SMALL_COV

AREA = FeatureArea("time series", "time_series")
PATH, PAIRS = [2.1, 1.2, -0.4, 0.9], [[-0.4, 1.1], [0.8, 0.3], [1.2, -1.6]]


@AREA.feature("GaussianRandomWalk with a batch", "prior", {"mu": [0.7, -1.3], "sigma": [1.6, 0.4]}, density_at=POINTS)
def gaussian_walk(mu: Array, sigma: Array) -> Posterior:
    """Return the reference prior of a Gaussian random walk of two steps."""

    def simulate(noise: Noise) -> Values:
        steps = [noise.normal(2.4, 0.6, 2), noise.normal(mu, sigma), noise.normal(mu, sigma)]
        return {"x": np.cumsum(steps, axis=0).T}

    return linear_gaussian(simulate)


@AREA.feature("RandomWalk", "prior", {"mu": -0.7, "b": 1.6}, density_at=PATH)
def laplace_walk(mu: float, b: float) -> Posterior:
    """Return the reference prior of a random walk of three Laplace steps."""
    rng, start, step = create_rng(), stats.norm(2.4, 0.6), stats.laplace(mu, b)
    x = np.hstack([start.rvs((DRAW_COUNT, 1), rng), step.rvs((DRAW_COUNT, 3), rng)]).cumsum(axis=1)
    return Simulated({"x": x}, logpdf=lambda at: [start.logpdf(at[0]), *step.logpdf(np.diff(at))])


@AREA.feature("MvGaussianRandomWalk", "prior", {"mu": [0.7, -1.3], "cov": SMALL_COV}, density_at=PAIRS)
def multivariate_walk(mu: Array, cov: Array) -> Posterior:
    """Return the reference prior of a multivariate Gaussian random walk of two steps."""

    def simulate(noise: Noise) -> Values:
        steps = [
            noise.multivariate_normal(-mu, 0.4 * cov),
            noise.multivariate_normal(mu, cov),
            noise.multivariate_normal(mu, cov),
        ]
        return {"x": np.cumsum(steps, axis=0)}

    return linear_gaussian(simulate)


@AREA.feature("MvStudentTRandomWalk", "prior", {"nu": 4.5, "mu": [0.7, -1.3], "scale": SMALL_COV}, density_at=PAIRS)
def student_walk(nu: float, mu: Array, scale: Array) -> Posterior:
    """Return the reference prior of a multivariate Student t random walk of two steps."""
    rng, start, step = create_rng(), stats.multivariate_normal(-mu, 0.4 * scale), stats.multivariate_t(mu, scale, nu)
    x = np.hstack([start.rvs((DRAW_COUNT, 1), rng)[:, None], mu + draw_student_t(rng, nu, scale, (2,))]).cumsum(axis=1)
    return Simulated(
        {"x": x}, logpdf=lambda at: [start.logpdf(at[:2]), *step.logpdf(np.diff(at.reshape(3, 2), axis=0))]
    )


@AREA.feature(
    "AR with a constant and two lags",
    "prior",
    {"rho": [0.3, 0.62, -0.35], "sigma": 1.6},
    density_at=[*PATH, 1.7],
    on_all_backends=True,
)
def autoregression(rho: Array, sigma: float) -> Posterior:
    """Return the reference prior of an AR(2) series; `rho` holds the constant and the two coefficients."""

    def simulate(noise: Noise) -> Values:
        x = list(noise.normal([2.4, -1.3], 0.6))
        for _ in range(3):
            x.append(noise.normal(rho @ [1, x[-1], x[-2]], sigma))
        return {"x": x}

    return linear_gaussian(simulate)


@AREA.feature("AR with a batch", "prior", {"rho": [[0.62], [-0.35]], "sigma": [1.6, 0.4]}, density_at=POINTS)
def batched_autoregression(rho: Array, sigma: Array) -> Posterior:
    """Return the reference prior of two AR(1) series of length 3."""

    def simulate(noise: Noise) -> Values:
        x = [noise.normal(2.4, 0.6, 2)]
        for _ in range(2):
            x.append(noise.normal(rho[:, 0] * x[-1], sigma))
        return {"x": np.transpose(x)}

    return linear_gaussian(simulate)


@AREA.feature("GARCH11", "prior", {"omega": 0.3, "alpha": 0.55, "beta": 0.25, "volatility": 1.6}, density_at=PATH)
def garch(omega: float, alpha: float, beta: float, volatility: float) -> Posterior:
    """Return the reference prior of a GARCH(1, 1) series of length 4 with the initial sd `volatility`."""

    def compute_next_sd(x: Any, sd: Any) -> Any:
        return np.sqrt(omega + alpha * x**2 + beta * sd**2)

    def logpdf(at: Array) -> ArrayLike:
        sds = [volatility]
        for x in at[:-1]:
            sds.append(compute_next_sd(x, sds[-1]))
        return stats.norm(0, sds).logpdf(at)

    rng, sd, x = create_rng(), volatility, []
    for _ in range(4):
        x.append(sd * rng.standard_normal(DRAW_COUNT))
        sd = compute_next_sd(x[-1], sd)
    return Simulated({"x": np.transpose(x)}, logpdf=logpdf)


@AREA.feature("EulerMaruyama", "prior", {"dt": 0.3, "pull": 1.7, "sigma": 1.6}, density_at=PATH)
def ornstein_uhlenbeck(dt: float, pull: float, sigma: float) -> Posterior:
    """Return the reference prior of Euler-Maruyama steps of an Ornstein-Uhlenbeck process with rate `pull`."""

    def simulate(noise: Noise) -> Values:
        x = [noise.normal(2.4, 0.6)]
        for _ in range(3):
            x.append(noise.normal(x[-1] + dt * pull * (0.7 - x[-1]), sigma * np.sqrt(dt)))
        return {"x": x}

    return linear_gaussian(simulate)
