"""A marginal Gaussian process, and its prediction at the mode."""

import numpy as np
import pymc as pm

rng = np.random.default_rng(9)
inputs = np.linspace(0, 5, 15)[:, None]
values = np.sin(inputs[:, 0]) + rng.normal(0, 0.2, 15)
with pm.Model() as model:
    length = pm.Gamma("length", 4, 3)
    process = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, length))
    process.marginal_likelihood("values", X=inputs, y=values, sigma=0.2)
    mode = pm.find_MAP(progressbar=False)
    mean, variance = process.predict(np.array([[2.2], [6.0]]), point=mode, diag=True)
