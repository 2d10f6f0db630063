"""The price of each shop after promotions. A shop's last promotion replaces its earlier ones."""

import numpy as np
import pymc as pm

rng = np.random.default_rng(3)
promoted_shops = np.array([0, 2, 2])
surcharges = np.array([5.0, 10.0, 2.0])
receipts = rng.normal([25, 20, 22, 20], 1.5, size=(12, 4))

with pm.Model() as model:
    base = pm.Normal("base", 20, 5, shape=4)
    price = pm.Deterministic("price", base[promoted_shops].set(base[promoted_shops] + surcharges))
    pm.Normal("receipts", price, 1.5, observed=receipts)
    idata = pm.sample(chains=2, random_seed=1, progressbar=False)

print(idata.posterior["base"].mean(("chain", "draw")).values)
