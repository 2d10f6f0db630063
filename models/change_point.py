"""Poisson counts whose mean changes once: the first `change` of them have the mean `early`."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorLike


def model(y: TensorLike, shape: float, rate: float) -> pm.Model:
    n = pt.as_tensor(y).shape[0]
    with pm.Model() as change_point:
        change = pm.DiscreteUniform("change", lower=1, upper=n - 1)
        early = pm.Gamma("early", alpha=shape, beta=rate)
        late = pm.Gamma("late", alpha=shape, beta=rate)
        pm.Poisson("y", mu=pm.math.switch(pt.arange(n) < change, early, late), observed=y)
    return change_point
