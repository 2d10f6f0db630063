"""The kernels, parameterisations and cross-checks of the MCMC reference."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from exactcheck.analytic.mcmc.cross_check import find_disagreement
from exactcheck.analytic.mcmc.ensemble import ChainDraws, _compute_identities
from exactcheck.analytic.mcmc.kernels import ChainStates, IsokineticKernel, NewtonianKernel
from exactcheck.analytic.mcmc.standardization import fit_standardizations
from exactcheck.analytic.mcmc.whitening import fit_whitening
from exactcheck.analytic.variables import FreeVariable

VARIABLES = [
    FreeVariable("scale", 1, "float64", "log", "scale", 0),
    FreeVariable("mean", 1, "float64", None, "mean", 1),
    FreeVariable("effect", 12, "float64", None, "effect", 2),
]


@pytest.mark.parametrize("kernel", [NewtonianKernel(), IsokineticKernel()])
@pytest.mark.parametrize("accepts_all", [False, True])
def test_kernel_preserves_log_gamma_density(kernel, accepts_all):
    """A Kolmogorov-Smirnov test of independent chains, at 0.001. Without the Metropolis step it must reject."""
    rng = np.random.default_rng(0)
    positions = np.log(rng.gamma(2, size=(40_000, 3)))
    evaluate, compute_gradient = lambda x: (2 * x - np.exp(x)).sum(axis=1), lambda x: 2 - np.exp(x)
    states = ChainStates(positions, evaluate(positions), compute_gradient(positions))
    with np.errstate(all="ignore"):
        for _ in range(3):
            start = replace(states, log_densities=states.log_densities - 100 * accepts_all)
            states = kernel.make_transition(evaluate, compute_gradient, start, np.full(40_000, 0.9), 3, rng).states
    assert (states.positions != positions).mean() > 0.8
    assert (stats.kstest(np.exp(states.positions[:, 0]), stats.gamma(2).cdf).pvalue < 0.001) == accepts_all


def evaluate_funnel(points):
    """Return the log density and gradient of effect ~ N(mean, exp(scale)), with standard normal parents."""
    offsets = (points[:, 2:] - points[:, 1:2]) * (inverse_sds := np.exp(-points[:, :1]))
    log_densities = -(offsets**2).sum(axis=1) / 2 - 12 * points[:, 0] - (points[:, :2] ** 2).sum(axis=1) / 2
    parents = np.c_[(offsets**2 - 1).sum(axis=1), (offsets * inverse_sds).sum(axis=1)] - points[:, :2]
    return log_densities, np.c_[parents, -offsets * inverse_sds]


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_standardization_removes_funnel_with_right_gradient(seed):
    normals = (rng := np.random.default_rng(seed)).standard_normal((1000, 14))
    points = np.c_[normals[:, :2], normals[:, 1:2] + np.exp(normals[:, :1]) * normals[:, 2:]]
    (standardization,) = fit_standardizations(VARIABLES, points, evaluate_funnel(points)[1])
    standardized = standardization.standardize(points)
    assert np.sqrt(np.mean((standardized - normals) ** 2)) < 0.2  # 5 coefficients from 1,000 draws give 0.07

    def evaluate(x):
        restored, linearization = standardization.restore(x)
        return evaluate_funnel(restored)[0] + np.log(linearization.sds).sum(axis=1)

    np.testing.assert_allclose(standardization.restore(standardized)[0], points, atol=1e-9)
    gradients = standardization.pull_back(evaluate_funnel(points)[1], points, standardization.linearize(points))
    step = 1e-6 * rng.standard_normal(14)
    np.testing.assert_allclose(
        2 * gradients @ step, evaluate(standardized + step) - evaluate(standardized - step), atol=1e-9
    )


def test_whitening_recovers_normal_covariance_from_unmixed_draws():
    rng = np.random.default_rng(0)
    root = rng.standard_normal((10, 10)) * np.geomspace(0.01, 100, 10)[:, None]
    points = (rng.standard_normal((400, 10)) * np.geomspace(0.05, 1, 10)) @ root.T
    whitening = fit_whitening(points, -np.linalg.solve(root @ root.T, points.T).T, rng)
    sds = np.linalg.svd(whitening.whiten(whitening.centre + root.T), compute_uv=False)
    assert np.abs(np.log(sds**2)).max() < np.log(1.6)


def create_run(points, divergence_count=0):
    identities = _compute_identities(points.reshape(-1, 3), -points.reshape(-1, 3)).reshape(16, 1000, -1, 3)
    return ChainDraws(points, identities.mean(axis=1), divergence_count)


def test_find_disagreement_passes_right_runs_and_names_each_fault():
    """Right runs fail with probability 0.001."""
    first, second = np.random.default_rng(0).standard_normal((2, 16, 1000, 3))
    shift, one_chain = np.array([0, 1.0, 0]), (np.arange(16) == 0)[:, None, None]
    truncated = [np.where(shift, stats.truncnorm(-2, np.inf).ppf(stats.norm.cdf(x)), x) for x in (first, second)]
    assert find_disagreement([create_run(first), create_run(second)]) is None
    assert "diverge" in find_disagreement([create_run(first, 1), create_run(second)]).description
    for runs, phrase in [
        ([first, second + 2 * shift * one_chain], "chains disagree"),
        ([first, second + 0.15 * shift], "samplers disagree"),
        (truncated, "miss part of the density"),
    ]:
        disagreement = find_disagreement(list(map(create_run, runs)))
        assert phrase in disagreement.description and disagreement.coordinate == 1
