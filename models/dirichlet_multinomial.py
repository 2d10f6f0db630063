"""Counts by category, under a Dirichlet prior on the categories' probabilities."""

from collections.abc import Sequence

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorLike


def model(y: TensorLike, labels: Sequence[str], a: TensorLike) -> pm.Model:
    with pm.Model(coords={"category": labels}) as dirichlet_multinomial:
        theta = pm.Dirichlet("theta", a=a * pt.ones(len(labels)), dims="category")
        pm.Multinomial("y", n=pt.sum(y), p=theta, observed=y, dims="category")
    return dirichlet_multinomial
