"""Five wrong models that pass the usual diagnostics: R-hat is at most 1.003 and nothing diverges.

The first three claim to be the flat model, the fourth the precision model, the last the conjugate one.
"""

import pymc as pm
from pytensor.tensor import TensorLike


def flat_on_sigma2(y: TensorLike) -> pm.Model:
    with pm.Model() as model:
        sigma2 = pm.HalfFlat("sigma2")  # the 1 / sigma2 term is missing
        pm.Normal("y", mu=pm.Flat("mu"), sigma=pm.math.sqrt(sigma2), observed=y)
    return model


def flat_on_sigma(y: TensorLike) -> pm.Model:
    with pm.Model() as model:
        pm.Normal("y", mu=pm.Flat("mu"), sigma=pm.HalfFlat("sigma"), observed=y)
    return model


def prior_counted_twice(y: TensorLike) -> pm.Model:
    with pm.Model() as model:
        log_sigma2 = pm.Flat("log_sigma2")
        pm.Potential("jeffreys", -log_sigma2)  # flat in log sigma2 already is this term
        sigma2 = pm.Deterministic("sigma2", pm.math.exp(log_sigma2))
        pm.Normal("y", mu=pm.Flat("mu"), sigma=pm.math.sqrt(sigma2), observed=y)
    return model


def scale_as_rate(y: TensorLike, mu0: float, kappa0: float, shape: float, rate: float) -> pm.Model:
    with pm.Model() as model:
        precision = pm.Gamma("precision", alpha=shape, beta=1 / rate)
        mu = pm.Normal("mu", mu=mu0, tau=kappa0 * precision)
        pm.Normal("y", mu=mu, tau=precision, observed=y)
    return model


def unscaled_mean_prior(y: TensorLike, mu0: float, kappa0: float, nu0: float, sigma0_sq: float) -> pm.Model:
    with pm.Model() as model:
        sigma2 = pm.InverseGamma("sigma2", alpha=nu0 / 2, beta=nu0 * sigma0_sq / 2)
        mu = pm.Normal("mu", mu=mu0, sigma=pm.math.sqrt(sigma0_sq / kappa0))  # should be sigma2
        pm.Normal("y", mu=mu, sigma=pm.math.sqrt(sigma2), observed=y)
    return model
