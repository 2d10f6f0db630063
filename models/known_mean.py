"""Normal data with a known mean."""

import pymc as pm
from pytensor.tensor import TensorLike


def model(y: TensorLike, mu: float, nu0: float, sigma0_sq: float) -> pm.Model:
    with pm.Model() as known_mean:
        sigma2 = pm.InverseGamma("sigma2", alpha=nu0 / 2, beta=nu0 * sigma0_sq / 2)
        pm.Normal("y", mu=mu, sigma=pm.math.sqrt(sigma2), observed=y)
    return known_mean
