"""A child that follows a heavy-tailed parent. Chance gives five times the target error less than once in 1,000."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import exactcheck as ec
from exactcheck.analytic.integration.compression import Shear
from exactcheck.harness.derivation import cache, derive

LEVELS = np.array([0.025, 0.5, 0.975, 0.995])


def measure_probability_error():
    """Return the error of the parent's CDF, which is its prior's, in multiples of the target error."""
    with pm.Model() as model:
        parent = pm.HalfCauchy("parent", 2)
        pm.NormalMixture("child", [0.9, 0.1], mu=parent + pt.as_tensor([3.0, -3.0]), sigma=0.5)
    posterior = ec.derive(model).posterior
    if not posterior.marginals:
        return np.inf
    errors = posterior.marginal("parent").cdf(stats.halfcauchy(0, 2).ppf(LEVELS)) - LEVELS
    return np.abs(errors / np.sqrt(LEVELS * (1 - LEVELS))).max() / 0.003


def test_reference_covers_ridge_along_heavy_tail():
    assert measure_probability_error() < 5


@pytest.mark.slow
def test_reference_without_shear_misses_ridge(monkeypatch):
    monkeypatch.setattr(cache, "_posterior_cache", {})
    monkeypatch.setattr(derive, "find_shear", lambda *_: Shear())
    assert measure_probability_error() > 5
