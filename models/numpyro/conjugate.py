"""Normal data under the N-Inv-chi2 prior."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike


def model(y: ArrayLike, mu0: float, kappa0: float, nu0: float, sigma0_sq: float) -> None:
    sigma2 = numpyro.sample("sigma2", dist.InverseGamma(nu0 / 2, nu0 * sigma0_sq / 2))
    mu = numpyro.sample("mu", dist.Normal(mu0, jnp.sqrt(sigma2 / kappa0)))
    numpyro.sample("y", dist.Normal(mu, jnp.sqrt(sigma2)), obs=y)
