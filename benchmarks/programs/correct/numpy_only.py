"""A hand-written bootstrap, with uninitialised memory and an optimiser."""

import numpy as np
from scipy import optimize, stats

data = stats.gamma(3).rvs(40)
means = np.empty(2000)
for index in range(len(means)):
    means[index] = np.random.choice(data, len(data)).mean()
fit = optimize.minimize(lambda shape: -stats.gamma(shape[0]).logpdf(data).sum(), [2.0])
