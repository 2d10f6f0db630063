"""A logistic regression's mode, and its density at a point."""

import numpy as np
import pymc as pm

rng = np.random.default_rng(6)
x = rng.normal(size=(80, 2))
outcomes = rng.random(80) < 1 / (1 + np.exp(-x @ [1.0, -0.5]))
with pm.Model() as model:
    weights = pm.Normal("weights", 0, 2, shape=2)
    pm.Bernoulli("outcomes", logit_p=x @ weights, observed=outcomes)
    mode = pm.find_MAP(progressbar=False)
odds = np.exp(mode["weights"])
print(model.compile_logp()({"weights": np.array([0.3, -0.2])}))
