"""Normal data with a known variance."""

import pymc as pm
from pytensor.tensor import TensorLike


def model(y: TensorLike, mu0: float, tau0_sq: float, sigma2: float) -> pm.Model:
    with pm.Model() as known_variance:
        mu = pm.Normal("mu", mu=mu0, sigma=pm.math.sqrt(tau0_sq))
        pm.Normal("y", mu=mu, sigma=pm.math.sqrt(sigma2), observed=y)
    return known_variance
