"""A smoke test of 50 draws, saved to a file."""

from pathlib import Path

import numpy as np
import pymc as pm

with pm.Model() as model:
    probability = pm.Beta("probability", 2, 3)
    pm.Binomial("successes", 20, probability, observed=7)
    idata = pm.sample(50, tune=200, chains=1)
np.save(Path(__file__).with_name("short_run.npy"), idata.posterior["probability"].values)
