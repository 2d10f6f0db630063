"""Normal data under the N-Inv-chi2 prior."""

import pymc as pm
from pytensor.tensor import TensorLike


def model(y: TensorLike, mu0: float, kappa0: float, nu0: float, sigma0_sq: float) -> pm.Model:
    with pm.Model() as conjugate:
        sigma2 = pm.InverseGamma("sigma2", alpha=nu0 / 2, beta=nu0 * sigma0_sq / 2)
        mu = pm.Normal("mu", mu=mu0, sigma=pm.math.sqrt(sigma2 / kappa0))
        pm.Normal("y", mu=mu, sigma=pm.math.sqrt(sigma2), observed=y)
    return conjugate
