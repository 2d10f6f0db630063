"""Models with discrete variables, in real workers. A run that should pass fails with probability 0.001."""

import numpy as np
import pytest
from scipy import stats

import exactcheck as ec


def build_mixed_model(rate=3.5):
    import pymc as pm

    with pm.Model() as model:
        pm.Categorical("kind", [0.2, 0.5, 0.3])
        pm.Gamma("size", 3, 2)
        pm.Poisson("count", rate)
    return model


def build_mixed_posterior():
    kind = stats.rv_discrete(values=([0, 1, 2], [0.2, 0.5, 0.3]))()
    return ec.Independent({"size": stats.gamma(3, scale=0.5), "count": stats.poisson(3.5), "kind": kind})


FAMILY = ec.Family("mixed", lambda: build_mixed_posterior(), lambda: build_mixed_model())
CASE = ec.Case(FAMILY)


@pytest.mark.parametrize(("rate", "status"), [(3.5, "agrees"), (3.6, "differs")])
def test_audit_covers_discrete_parameters(rate, status):
    case = ec.Case(FAMILY, pymc_model=lambda: build_mixed_model(rate))
    assert ec.run(case, lambda: None, jobs=1).results[0].audit.status == status


def sample_metropolis_within_gibbs(logp, support, initial, draws, tune, rng):
    """Enumerates a short range, and otherwise takes a symmetric step."""
    assert [values and (values.start, min(values.stop, 99)) for values in support] == [(0, 3), None, (0, 99)]
    assert (initial[:, [0, 2]] % 1 == 0).all()
    chains = np.empty((len(initial), tune + draws, len(support)))
    for chain, x in zip(chains, initial):
        for row in chain:
            states = [np.array([kind, *x[1:]]) for kind in support[0]]
            x = states[np.argmax([logp(state) for state in states] + rng.gumbel(size=len(states)))]
            proposal = x + np.array([0, rng.normal(), rng.integers(-2, 3)])
            if np.log(rng.random()) < logp(proposal) - logp(x):
                x = proposal
            row[:] = x
    return chains[:, tune:]


@pytest.mark.parametrize(
    "settings", [pytest.param({"tune": 100}, marks=pytest.mark.slow), {"start": "exact", "draws": 4}]
)
def test_run_passes_the_support_to_a_kernel(settings):
    (result,) = ec.run(CASE, sample_metropolis_within_gibbs, jobs=1, seed=1, **settings).results
    assert result.verdict == "pass", result


def test_logp_evaluates_a_mixed_vector():
    def check_density(logp, grad):
        expected = np.log(0.5) + stats.gamma(3, scale=0.5).logpdf(1) + stats.poisson(3.5).logpmf(4)
        np.testing.assert_allclose([logp([1, 0, 4]), logp([0.7, 0, 4.2])], expected)
        np.testing.assert_allclose(grad([1, 0, 4]), [0, 3 - 2, 0])  # of 3 u - 2 exp(u), at u = 0
        assert logp([3, 0, 4]) == logp([1, 0, -1]) == -np.inf
        logp(np.zeros((4, 3)))

    assert "one vector of 3 values" in ec.run(CASE, check_density, jobs=1).results[0].findings[0]


@pytest.mark.parametrize("sampler", ["nutpie", "numpyro", "advi", "hmc", "demetropolisz"])
def test_run_reports_a_sampler_without_discrete_support(sampler):
    (result,) = ec.run(CASE, sampler, jobs=1).results
    assert result.verdict == "error"
    assert "cannot sample the discrete variable kind" in result.findings[0]


def test_run_skips_an_incompatible_sampler_in_a_suite():
    run = ec.run("geometry", ["nutpie", "exact"], only=["coal"], seed=1)
    assert [result.verdict for result in run.results] == ["skipped", "pass"]
    assert "discrete variable change" in run.results[0].notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("start", ["default", "exact"])
def test_pymc_assigns_other_steps_to_discrete_variables(start):
    (result,) = ec.run(CASE, "pymc", options={"max_treedepth": 5}, start=start, jobs=1, seed=1).results
    assert result.verdict == "pass", result
    assert set(result.settings["method"].split("+")) >= {"NUTS", "Metropolis", "CategoricalGibbsMetropolis"}


@pytest.mark.slow
def test_slice_assigns_another_step_to_a_change_point():
    (result,) = ec.run(ec.example("coal"), "slice", rounds=1, chains=2, jobs=1, seed=1).results
    assert result.verdict in ("pass", "inconclusive"), result
