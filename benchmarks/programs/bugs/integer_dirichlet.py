"""What a Dirichlet prior implies for market shares."""

import pymc as pm

with pm.Model() as model:
    shares = pm.Dirichlet("shares", a=[2, 3, 5])
    prior = pm.sample_prior_predictive(1000, random_seed=1, compile_kwargs={"mode": "NUMBA"})

print(prior.prior["shares"].mean(("chain", "draw")).values)
