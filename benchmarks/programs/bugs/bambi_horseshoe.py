"""A sparse regression under a horseshoe prior."""

import bambi as bmb
import numpy as np
import pandas as pd

rng = np.random.default_rng(6)
data = pd.DataFrame(rng.normal(size=(60, 2)), columns=["dose", "age"])
data["response"] = 1 + 2 * data["dose"] + rng.normal(size=60)

priors = {"dose": bmb.Prior("Horseshoe"), "age": bmb.Prior("Horseshoe")}
model = bmb.Model("response ~ dose + age", data, priors=priors)
idata = model.fit(500, tune=500, chains=2, random_seed=1)
