"""Normal data with a Gamma prior on the precision. PyMC's `beta` is the rate."""

import pymc as pm
from pytensor.tensor import TensorLike


def model(y: TensorLike, mu0: float, kappa0: float, shape: float, rate: float) -> pm.Model:
    with pm.Model() as normal_gamma:
        precision = pm.Gamma("precision", alpha=shape, beta=rate)
        mu = pm.Normal("mu", mu=mu0, tau=kappa0 * precision)
        pm.Normal("y", mu=mu, tau=precision, observed=y)
    return normal_gamma
