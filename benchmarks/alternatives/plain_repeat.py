"""The seconds that one more fit takes in a session that has made one already."""

import sys
import timeit

import arviz as az
import pymc as pm

import exactcheck as ec
from exactcheck.models import conjugate


def fit_model():
    case = ec.example("sat")
    with conjugate.model(**case.get_model_inputs(), **case.arguments):
        idata = pm.sample(chains=4, nuts_sampler=sys.argv[1], progressbar=False)
        pm.sample_posterior_predictive(idata, extend_inferencedata=True, progressbar=False)
    az.summary(idata)


print(min(timeit.repeat(fit_model, number=1, repeat=3)))
