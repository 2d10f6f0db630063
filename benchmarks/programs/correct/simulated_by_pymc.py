"""Parameter recovery from data that PyMC simulates."""

import numpy as np
import pymc as pm

data = pm.draw(pm.StudentT.dist(nu=5, mu=2, sigma=1.5, size=60), random_seed=3)
with pm.Model() as model:
    location = pm.Normal("location", 0, 5)
    scale = pm.HalfNormal("scale", 3)
    pm.StudentT("data", nu=5, mu=location, sigma=scale, observed=data)
    idata = pm.sample(chains=2, random_seed=3)
interval = np.quantile(idata.posterior["location"], [0.05, 0.95])
