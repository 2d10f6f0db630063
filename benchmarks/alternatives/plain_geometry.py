"""The geometry suite's draws, as a PyMC user would make them: one pm.sample for each model, and ArviZ's summary.

Its argument is a JSON object that gives the number of draws for each model.
"""

import json
import sys
from importlib import import_module

import arviz as az
import pymc as pm

from exactcheck.harness.runner.suite import load_suite

draw_counts = json.loads(sys.argv[1])
for case in (fit.case for fit in load_suite("geometry", ["nutpie"]).fits if fit.case.model in draw_counts):
    module, function = case.family.pymc_model.split(":")
    with getattr(import_module(module), function)(**case.get_model_inputs(), **case.arguments):
        idata = pm.sample(
            draw_counts[case.model] // 4, chains=4, nuts_sampler="nutpie", random_seed=1, progressbar=False
        )
    print(az.summary(idata))
