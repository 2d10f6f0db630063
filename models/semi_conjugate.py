"""Normal data under independent priors on the mean and the variance."""

import pymc as pm
from pytensor.tensor import TensorLike


def model(y: TensorLike, mu0: float, tau0_sq: float, nu0: float, sigma0_sq: float) -> pm.Model:
    with pm.Model() as semi_conjugate:
        sigma2 = pm.InverseGamma("sigma2", alpha=nu0 / 2, beta=nu0 * sigma0_sq / 2)
        mu = pm.Normal("mu", mu=mu0, sigma=pm.math.sqrt(tau0_sq))
        pm.Normal("y", mu=mu, sigma=pm.math.sqrt(sigma2), observed=y)
    return semi_conjugate
