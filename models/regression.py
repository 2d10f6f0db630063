"""Linear regression under the flat prior or, given one, the conjugate prior."""

from collections.abc import Sequence

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorLike


def add_flat_prior() -> tuple[TensorLike, TensorLike]:
    sigma2 = pm.Deterministic("sigma2", pm.math.exp(pm.Flat("log_sigma2")))
    return pm.Flat("beta", dims="coefficient"), sigma2


def add_conjugate_prior(
    beta0: TensorLike, V0: TensorLike, nu0: float, sigma0_sq: float
) -> tuple[TensorLike, TensorLike]:
    sigma2 = pm.InverseGamma("sigma2", alpha=nu0 / 2, beta=nu0 * sigma0_sq / 2)
    chol = pm.math.sqrt(sigma2) * pt.linalg.cholesky(V0)
    return pm.MvNormal("beta", mu=beta0, chol=chol, dims="coefficient"), sigma2


def model(X: TensorLike, y: TensorLike, names: Sequence[str], **prior: TensorLike) -> pm.Model:
    with pm.Model(coords={"coefficient": names}) as regression:
        beta, sigma2 = add_conjugate_prior(**prior) if prior else add_flat_prior()
        pm.Normal("y", mu=pm.math.dot(X, beta), sigma=pm.math.sqrt(sigma2), observed=y)
    return regression
