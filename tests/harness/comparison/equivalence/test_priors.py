"""`recognise_prior`, against SciPy's densities."""

import numpy as np
import pytest
from scipy import stats

from exactcheck.harness.comparison.equivalence.priors import recognise_prior

POSITIVE, REAL, UNIT = np.geomspace(0.01, 30, 25), np.linspace(-20, 25, 25), np.linspace(0.02, 0.97, 25)


@pytest.mark.parametrize(
    ("distribution", "values", "expected"),
    [
        (stats.norm(1.5, 7), REAL, "normal(location=1.5, scale=7)"),
        (stats.halfnorm(0, 2), POSITIVE, "half-normal(scale=2)"),
        (stats.expon(0, 4), POSITIVE, "exponential(rate=0.25)"),
        (stats.laplace(0, 3), REAL, "Laplace(scale=3)"),
        (stats.gamma(3, scale=5), POSITIVE, "gamma(shape=3, rate=0.2)"),
        (stats.invgamma(4, scale=1.5), POSITIVE, "inverse gamma(shape=4, scale=1.5)"),
        (stats.lognorm(0.7, scale=np.exp(2)), POSITIVE, "lognormal(location=2, scale=0.7)"),
        (stats.beta(2, 12), UNIT, "Beta(a=2, b=12)"),
        (stats.halfcauchy(0, 5), POSITIVE, "half-Cauchy(scale=5)"),
        (stats.t(3, 1, 2.5), REAL, "Student-t3(location=1, scale=2.5)"),
        (stats.uniform(0, 1), UNIT, "flat"),
        (stats.gumbel_r(0, 9), REAL, "None"),
    ],
)
def test_recognise_prior_gives_family_and_parameters(distribution, values, expected):
    assert str(recognise_prior(values, distribution.logpdf(values) + 17, np.full(25, 1e-9))) == expected
