"""The same posteriors, in other idioms of PyMC users. Each exercises a different code path in PyMC."""

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pytensor.tensor import TensorLike

Data = NDArray[np.float64]


def truncated(y: Data, mu0: float, kappa0: float, shape: float, rate: float) -> pm.Model:
    """Build the precision model with a Truncated Gamma prior."""
    with pm.Model() as model:
        # The bounds are too wide to matter.
        untruncated = pm.Gamma.dist(alpha=shape, beta=rate)
        precision = pm.Truncated("precision", untruncated, lower=1e-9, upper=1e3, initval=shape / rate)
        mu = pm.Normal("mu", mu=mu0, tau=kappa0 * precision)
        pm.Normal("y", mu=mu, tau=precision, observed=y)
    return model


def dims(y: Data, mu0: float, kappa0: float, shape: float, rate: float) -> pm.Model:
    """Build the precision model with named dimensions."""
    with pm.Model(coords={"observation": np.arange(len(y))}) as model:
        model.add_coord("group", length=1)
        precision = pm.Gamma("precision", alpha=shape, beta=rate)
        mu = pm.Normal("mu", mu=mu0, tau=kappa0 * precision, dims="group")
        pm.Normal("y", mu=mu[0], tau=precision, observed=y, dims="observation")
    return model


def non_centred(y: Data, mu0: float, kappa0: float, nu0: float, sigma0_sq: float) -> pm.Model:
    """Build the conjugate model with mu as a Deterministic of a standard normal offset."""
    with pm.Model() as model:
        sigma2 = pm.InverseGamma("sigma2", alpha=nu0 / 2, beta=nu0 * sigma0_sq / 2)
        mu = pm.Deterministic("mu", mu0 + pm.math.sqrt(sigma2 / kappa0) * pm.Normal("offset"))
        pm.Normal("y", mu=mu, sigma=pm.math.sqrt(sigma2), observed=y)
    return model


def chi_squared(y: Data, mu0: float, kappa0: float, nu0: float, sigma0_sq: float) -> pm.Model:
    """Build the conjugate model with sigma as a Deterministic of a ChiSquared variable."""
    with pm.Model() as model:
        sigma = pm.Deterministic("sigma", pm.math.sqrt(nu0 * sigma0_sq / pm.ChiSquared("chi2", nu=nu0)))
        mu = pm.Normal("mu", mu=mu0, sigma=sigma / np.sqrt(kappa0))
        pm.Normal("y", mu=mu, sigma=sigma, observed=y)
    return model


def custom_dist(y: Data, mu0: float, kappa0: float, nu0: float, sigma0_sq: float) -> pm.Model:
    """Build the conjugate model with a CustomDist likelihood."""

    def create_location_scale(mu: TensorLike, sigma: TensorLike, size: TensorLike) -> TensorLike:
        return mu + sigma * pm.Normal.dist(size=size)

    with pm.Model() as model:
        sigma2 = pm.InverseGamma("sigma2", alpha=nu0 / 2, beta=nu0 * sigma0_sq / 2)
        mu = pm.Normal("mu", mu=mu0, sigma=pm.math.sqrt(sigma2 / kappa0))
        pm.CustomDist("y", mu, pm.math.sqrt(sigma2), dist=create_location_scale, observed=y)
    return model


def mv_normal(y: Data, mu0: float, kappa0: float, nu0: float, sigma0_sq: float) -> pm.Model:
    """Build the conjugate model with an MvNormal likelihood."""
    with pm.Model() as model:
        sigma2 = pm.InverseGamma("sigma2", alpha=nu0 / 2, beta=nu0 * sigma0_sq / 2)
        mu = pm.Normal("mu", mu=mu0, sigma=pm.math.sqrt(sigma2 / kappa0))
        pm.MvNormal("y", mu=mu * np.ones(len(y)), cov=sigma2 * np.eye(len(y)), observed=y)
    return model


def jeffreys(y: Data) -> pm.Model:
    """Build the flat model with its 1 / sigma2 prior as a Potential."""
    with pm.Model() as model:
        sigma2 = pm.HalfFlat("sigma2")
        pm.Potential("jeffreys", -pm.math.log(sigma2))
        pm.Normal("y", mu=pm.Flat("mu"), sigma=pm.math.sqrt(sigma2), observed=y)
    return model
