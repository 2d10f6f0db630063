"""Normal data with a Gamma prior on the precision."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike


def model(y: ArrayLike, mu0: float, kappa0: float, shape: float, rate: float) -> None:
    precision = numpyro.sample("precision", dist.Gamma(concentration=shape, rate=rate))
    mu = numpyro.sample("mu", dist.Normal(mu0, 1 / jnp.sqrt(kappa0 * precision)))
    numpyro.sample("y", dist.Normal(mu, 1 / jnp.sqrt(precision)), obs=y)
