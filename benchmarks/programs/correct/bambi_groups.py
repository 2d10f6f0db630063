"""A seeded Bambi model with group effects."""

import bambi as bmb
import numpy as np
import pandas as pd

rng = np.random.default_rng(11)
data = pd.DataFrame({"site": np.repeat(list("abcdefgh"), 6)})
data["count"] = rng.poisson(np.exp(np.repeat(rng.normal(0.5, 0.5, 8), 6)))
model = bmb.Model("count ~ 1 + (1|site)", data, family="poisson")
idata = model.fit(chains=2, random_seed=11)
