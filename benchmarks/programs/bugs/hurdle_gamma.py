"""Insurance claims, of which many are zero."""

import numpy as np
import pymc as pm

rng = np.random.default_rng(4)
amounts = rng.gamma(3, 2, 80) * (rng.random(80) < 0.6)

with pm.Model() as model:
    psi = pm.Beta("psi", 2, 2)
    alpha = pm.HalfNormal("alpha", 5)
    beta = pm.HalfNormal("beta", 2)
    claims = pm.HurdleGamma("claims", psi=psi, alpha=alpha, beta=beta, observed=amounts)
    idata = pm.sample(500, tune=500, chains=2, random_seed=1)
