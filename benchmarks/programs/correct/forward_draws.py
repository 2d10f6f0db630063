"""Unseeded draws from several distributions in a loop, and one large array."""

import numpy as np
import pymc as pm

distributions = [pm.Beta.dist(2, 5), pm.NegativeBinomial.dist(mu=4, alpha=2), pm.Cauchy.dist(0, 1)]
medians = []
for distribution in distributions:
    medians.append(np.median(pm.draw(distribution, 200)))
waiting_times = pm.draw(pm.Exponential.dist(0.5, size=20000))
