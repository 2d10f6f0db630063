"""Normal data under p(mu, sigma2) proportional to 1 / sigma2."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike


def model(y: ArrayLike) -> None:
    sigma2 = numpyro.sample("sigma2", dist.ImproperUniform(dist.constraints.positive, (), ()))
    numpyro.factor("prior", -jnp.log(sigma2))
    mu = numpyro.sample("mu", dist.ImproperUniform(dist.constraints.real, (), ()))
    numpyro.sample("y", dist.Normal(mu, jnp.sqrt(sigma2)), obs=y)
