"""A non-centred hierarchy with labelled dimensions and pointwise log likelihoods."""

import numpy as np
import pymc as pm

effects = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfNormal("tau", 5)
    theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
    pm.Normal("effects", theta, errors, observed=effects, dims="school")
    idata = pm.sample(chains=4, target_accept=0.9, random_seed=2)
    pm.compute_log_likelihood(idata)
