"""Predict a new measurement and its square from the posterior."""

import numpy as np
import pymc as pm
from pymc.sampling.forward import vectorize_over_posterior

measurements = np.random.default_rng(5).normal(4, 1, 30)

with pm.Model() as model:
    mu = pm.Normal("mu", 0, 10)
    pm.Normal("measurements", mu, 1, observed=measurements)
    idata = pm.sample(200, chains=2, random_seed=1)

batch_mean = pm.Normal.dist(mu, 0.5)
reading = pm.Normal.dist(batch_mean, 1)
(predicted,) = vectorize_over_posterior([reading], idata.posterior, input_rvs=[mu])
readings = pm.draw(predicted, random_seed=2)
print(readings.mean(), readings.std())
