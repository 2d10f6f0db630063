"""Poisson counts, under a Gamma prior on their mean."""

import pymc as pm
from pytensor.tensor import TensorLike


def model(y: TensorLike, shape: float, rate: float) -> pm.Model:
    with pm.Model() as gamma_poisson:
        theta = pm.Gamma("theta", alpha=shape, beta=rate)
        pm.Poisson("y", mu=theta, observed=y)
    return gamma_poisson
