"""What a user would write instead of `exactcheck run`: the same 18 models, sampled and summarised."""

import arviz as az
import pymc as pm

import exactcheck as ec
from exactcheck.models import conjugate, flat, precision

for example in ("rainfall", "anorexia", "sat"):
    for name, module in (("flat", flat), ("conjugate", conjugate), ("precision", precision)):
        case = ec.example(example, name)
        for sampler in ("pymc", "nutpie"):
            with module.model(**case.get_model_inputs(), **case.arguments):
                idata = pm.sample(chains=4, nuts_sampler=sampler, progressbar=False)
                pm.sample_posterior_predictive(idata, extend_inferencedata=True, progressbar=False)
            print(az.summary(idata))
