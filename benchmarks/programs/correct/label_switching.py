"""An unseeded mixture, whose chains each stay in one of two equal modes."""

import numpy as np
import pymc as pm

rng = np.random.default_rng(4)
values = np.r_[rng.normal(-4, 1, 30), rng.normal(4, 1, 30)]
with pm.Model() as model:
    means = pm.Normal("means", 0, 5, shape=2)
    pm.NormalMixture("values", [0.5, 0.5], means, 1, observed=values)
    idata = pm.sample(300, tune=300, chains=2)
