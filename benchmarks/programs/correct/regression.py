"""A seeded regression, with prior and posterior predictive draws and a summary."""

import arviz as az
import numpy as np
import pymc as pm

rng = np.random.default_rng(1)
x = rng.normal(size=50)
y = 1 + 2 * x + rng.normal(0, 0.5, 50)
with pm.Model() as model:
    intercept = pm.Normal("intercept", 0, 5)
    slope = pm.Normal("slope", 0, 5)
    sigma = pm.HalfNormal("sigma", 2)
    pm.Normal("y", intercept + slope * x, sigma, observed=y)
    prior = pm.sample_prior_predictive(random_seed=rng)
    idata = pm.sample(random_seed=rng)
    pm.sample_posterior_predictive(idata, extend_inferencedata=True, random_seed=rng)
slope_mean = float(idata.posterior["slope"].mean())
later_noise = rng.normal(size=3)
print(az.summary(idata, kind="diagnostics"))
