"""Sharing work between points, and compiling, against SciPy."""

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import special

from exactcheck.harness.worker.model import point_function
from exactcheck.harness.worker.model.point_function import CompilingFunction, PointFunction, PointLayout

scale, vector = pt.dscalar("scale"), pt.dvector("vector")
LAYOUT = PointLayout([scale, vector], [np.array(1.0), np.zeros(200)])
DISTANCES = np.abs(np.arange(200.0) - np.arange(200.0)[:, None])


def test_point_function_computes_shared_factor_once_for_each_run():
    function = PointFunction(LAYOUT, [pt.linalg.cholesky(pt.exp(-DISTANCES / scale)) @ vector])
    points = np.c_[np.repeat([2.0, 5.0], 6), np.random.default_rng(0).normal(size=(12, 200))]
    shared_indices, run_starts = function.find_runs(points)
    assert (shared_indices, run_starts.tolist()) == ({0}, [6])
    expected = [np.linalg.cholesky(np.exp(-DISTANCES / point[0])) @ point[1:] for point in points]
    np.testing.assert_allclose(function(points), expected, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("compiled_factor", [1.0, 1.001])
def test_compiling_function_uses_compiled_code_only_if_it_agrees(compiled_factor, monkeypatch):
    monkeypatch.setattr(point_function, "COMPILATION_COST", 0)
    terms = pt.softplus(scale * vector)
    function = CompilingFunction(PointFunction(LAYOUT, [terms]), lambda: [compiled_factor * terms.sum()], True)
    points = np.random.default_rng(0).normal(size=(8, 201))
    expected = special.softplus(points[:, :1] * points[:, 1:]).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(function(points), expected, rtol=1e-12)
    assert function._compiled is not None
    assert (function._max_compiled_count > 0) == (compiled_factor == 1)
