"""Independent trials that end in 0 or 1, under a Beta prior on the probability of a 1."""

import pymc as pm
from pytensor.tensor import TensorLike


def model(y: TensorLike, a: float, b: float) -> pm.Model:
    with pm.Model() as beta_binomial:
        theta = pm.Beta("theta", alpha=a, beta=b)
        pm.Bernoulli("y", p=theta, observed=y)
    return beta_binomial
