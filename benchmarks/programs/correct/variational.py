"""ADVI, and draws from the approximation."""

import numpy as np
import pymc as pm

values = np.random.default_rng(5).normal(1, 2, 40)
with pm.Model() as model:
    mu = pm.Normal("mu", 0, 5)
    pm.Normal("values", mu, 2, observed=values)
    approximation = pm.fit(10000, random_seed=5, progressbar=False)
idata = approximation.sample(1000, random_seed=5)
final_loss = approximation.hist[-100:].mean()
