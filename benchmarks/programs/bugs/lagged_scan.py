"""Sales respond to last week's advertising. Compare the path from two starting levels."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

rng = np.random.default_rng(0)
advertising = rng.normal(size=30)
sales = 1 + 0.8 * np.r_[0, advertising[:-1]] + rng.normal(0, 0.3, 30)
zero = pt.as_tensor_variable(np.float64(0))


def step(spend, previous_level, previous_spend, intercept, slope):
    level = intercept + slope * previous_spend + 0.1 * previous_level
    return level, level, spend


def simulate_path(start, intercept, slope):
    outputs, _ = pytensor.scan(step, pt.as_tensor(advertising), [None, start, zero], [intercept, slope])
    return outputs[0]


with pm.Model() as model:
    intercept = pm.Normal("intercept", 0, 2)
    slope = pm.Normal("slope", 0, 2)
    start = pm.Normal("start", 0, 2)
    path = pm.Deterministic("path", simulate_path(start, intercept, slope))
    counterfactual = pm.Deterministic("counterfactual", simulate_path(zero, intercept, slope))
    pm.Normal("sales", path, 0.3, observed=sales)
    idata = pm.sample(500, tune=500, chains=2, random_seed=1, progressbar=False)
