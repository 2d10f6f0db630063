"""Sequential Monte Carlo."""

import numpy as np
import pymc as pm

if __name__ == "__main__":
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 3)
        pm.Normal("values", mu, 1, observed=np.array([1.2, 0.4, 2.1]))
        idata = pm.sample_smc(1000, chains=2, cores=1, random_seed=10, progressbar=False)
