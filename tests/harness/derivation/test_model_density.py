"""`ModelDensity`, against PyMC's own functions."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from exactcheck.harness.derivation.model_density import ModelDensity


def test_model_density_matches_pymc():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        root, _, _ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.HalfNormal.dist())
        effects = pm.MvNormal("effects", np.zeros(2), chol=root, shape=(3, 2))
        odds = pt.cumsum(effects[[2, 0, 0, 1]], axis=0) @ pm.Dirichlet("weights", np.ones(2))
        pm.Binomial("y", 5, logit_p=pt.sort(odds), observed=[0, 2, 2, 5])
    density = ModelDensity(model, 600)
    points = density.initial_point + rng.normal(size=(5, density.dimension))
    values = [model.rvs_to_values[rv] for rv in model.free_RVs]
    evaluate_with_pymc = model.compile_fn(
        [model.logp(), model.dlogp(model.free_RVs)], inputs=values, mode="FAST_COMPILE"
    )
    for point, log_density, gradient in zip(points, density.evaluate(points), density.compute_gradient(points)):
        parts = point[:3], point[3:9].reshape(3, 2), point[9:]
        expected = evaluate_with_pymc({value.name: part for value, part in zip(values, parts)})
        assert log_density == pytest.approx(expected[0]) and gradient == pytest.approx(expected[1])
