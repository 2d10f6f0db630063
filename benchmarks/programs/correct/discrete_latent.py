"""A discrete parameter under a compound step, with a step object."""

import numpy as np
import pymc as pm

with pm.Model() as model:
    is_biased = pm.Bernoulli("is_biased", 0.3)
    spread = pm.HalfNormal("spread", 1)
    pm.Normal("readings", 0.5 * is_biased, 1 + spread, observed=np.array([0.3, 1.4, -0.2, 0.9]))
    idata = pm.sample(2000, chains=2, cores=1, step=pm.Slice([spread]), random_seed=7)
