"""Predictions at new inputs, including a Deterministic."""

import numpy as np
import pymc as pm

rng = np.random.default_rng(8)
doses = rng.uniform(0, 2, 30)
with pm.Model() as model:
    dose = pm.Data("dose", doses)
    slope = pm.Normal("slope", 0, 2)
    rate = pm.Deterministic("rate", pm.math.exp(slope * dose))
    pm.Poisson("events", rate, observed=rng.poisson(np.exp(0.7 * doses)), shape=dose.shape)
    idata = pm.sample(chains=2, random_seed=8)
    pm.set_data({"dose": np.linspace(0, 3, 7)})
    forecast = pm.sample_posterior_predictive(idata, var_names=["rate", "events"], predictions=True)
upper_bounds = forecast.predictions["events"].quantile(0.9, ("chain", "draw"))
