"""Compiled graphs, one of them random."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

x = pt.dvector("x")
log_total = pt.logsumexp(x)
function = pytensor.function([x], [log_total, pt.grad(log_total, x)])
for scale in (0.5, 3.0):
    value, gradient = function(scale * np.arange(4.0))
print(pm.logcdf(pm.Gamma.dist(3, 2), np.array([0.1, 1.0, 4.0])).eval())
noise = pm.Laplace.dist(1, 2, size=5).eval()
