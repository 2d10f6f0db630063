"""The forward transform, against formulas and against PyMC's backward transform."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import special

from exactcheck.harness.worker.model.transforms import unconstrain_variables


@pytest.fixture(autouse=True)
def disable_compilation():
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
        yield


def test_unconstrain_variables_inverts_backward_transforms():
    with pm.Model() as model:
        pm.Uniform("inner", 0, pm.Gamma("bound", 8, 2), shape=2)
        pm.Dirichlet("weights", np.ones(3), shape=(2, 3))
        pm.ZeroSumNormal("contrast", shape=3)
        pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.HalfNormal.dist(), compute_corr=False)
        pm.Poisson("count", 3)
    values = dict(zip((rv.name for rv in model.free_RVs), pm.draw(model.free_RVs, 3, random_seed=0)))
    transformed = unconstrain_variables(model, values)
    constrain = pytensor.function(model.value_vars, model.replace_rvs_by_values(model.free_RVs))
    for draw in range(3):
        for name, actual in zip(values, constrain(*(transformed[name][draw] for name in values))):
            np.testing.assert_allclose(actual, values[name][draw], atol=1e-12)


def test_unconstrain_variables_needs_free_bounds_but_not_observed_ones():
    with pm.Model() as model:
        pm.Uniform("below_free", 0, pm.Gamma("bound", 8, 2))
        pm.Uniform("below_observed", 0, pm.Gamma("y", 8, 2, observed=4.0))
    values = np.array([1.0, 3.0])
    transformed = unconstrain_variables(model, {"below_free": values, "below_observed": values})
    assert list(transformed) == ["below_observed"]
    np.testing.assert_allclose(transformed["below_observed"], special.logit(values / 4))


def test_unconstrain_variables_supports_named_axes():
    dims = pytest.importorskip("pymc.dims")
    with pm.Model(coords={"site": range(3)}) as model:
        dims.HalfNormal("scale", 1, dims="site")
    values = np.arange(1.0, 7).reshape(2, 3)
    np.testing.assert_allclose(unconstrain_variables(model, {"scale": values})["scale"], np.log(values))
