"""A CSV file with missing values, which PyMC imputes."""

import io

import pandas as pd
import pymc as pm

table = pd.read_csv(io.StringIO("day,level\n1,2.1\n2,\n3,2.9\n4,1.7\n5,\n6,2.4\n"))
with pm.Model() as model:
    mu = pm.Normal("mu", 2, 2)
    pm.Normal("level", mu, 0.5, observed=table["level"].to_numpy())
    idata = pm.sample(chains=2)
