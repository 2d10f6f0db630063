"""Chains that begin at exact draws. Each correct kernel here fails with probability at most 0.001."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import exactcheck as ec
from exactcheck.harness.execution.remote import RemoteFit
from exactcheck.harness.execution.setup import Fit, Setup
from exactcheck.harness.execution.workers import borrow_workers
from exactcheck.harness.judging.drift import compute_distances_moved, compute_drift, find_drift

NORMAL = ec.Independent({"a": stats.norm(2, 3), "k": stats.poisson(4)})


def sample_metropolis(logp, initial, draws, rng, step=0.5, always_accept=False):
    chains = np.empty((len(initial), draws, initial.shape[1]))
    for chain, x in zip(chains, initial):
        current_logp = logp(x)
        for row, jump, threshold in zip(chain, step * rng.standard_normal(chain.shape), -rng.exponential(size=draws)):
            proposed_logp = logp(x + jump)
            if always_accept or threshold < proposed_logp - current_logp:
                x, current_logp = x + jump, proposed_logp
            row[:] = x
    return chains


def sample_hmc(logp, grad, initial, draws, rng, last_step_fraction):
    chains, step = np.empty((len(initial), draws, initial.shape[1])), 0.1
    for chain, x in zip(chains, initial):
        for row, momentum in zip(chain, rng.standard_normal(chain.shape)):
            q, p = x, momentum + step / 2 * grad(x)
            for step_fraction in (1, 1, 1, last_step_fraction):
                q = q + step * p
                p = p + step_fraction * step * grad(q)
            if -rng.exponential() < logp(q) - p @ p / 2 - logp(x) + momentum @ momentum / 2:
                x = q
            row[:] = x
    return chains


def sample_without_moving(initial, draws):
    return np.repeat(initial[:, None], draws, axis=1)


def run_from_exact_starts(case, sampler, **keywords):
    return ec.run(case, sampler, start="exact", jobs=1, seed=1, **keywords).results[0]


def test_judge_kernel_finds_metropolis_slow_on_the_funnel():
    result = run_from_exact_starts(ec.load_case("funnel"), sample_metropolis)
    assert (result.verdict, result.kernel) == ("pass", "right but slow")
    assert min(result.moved, key=result.moved.get) == "v"


def test_judge_kernel_fails_a_full_last_momentum_step_within_ten_fits(rainfall):
    result = run_from_exact_starts(rainfall, sample_hmc, options={"last_step_fraction": 1})
    assert (result.verdict, result.kernel) == ("fail", "wrong")
    assert result.efficiency.gradients == 5 * result.draws <= 10 * 4 * 2000 * 5


@pytest.mark.slow
def test_judge_kernel_passes_a_half_last_momentum_step(rainfall):
    result = run_from_exact_starts(rainfall, sample_hmc, options={"last_step_fraction": 0.5})
    assert (result.verdict, result.kernel) == ("pass", "right")


def test_judge_kernel_detects_a_slow_wrong_kernel_by_drift(rainfall):
    result = run_from_exact_starts(rainfall, sample_metropolis, options={"step": 0.01, "always_accept": True}, draws=20)
    assert (result.verdict, result.kernel) == ("fail", "wrong")


def test_judge_kernel_does_not_pass_a_constant_parameter(rainfall):
    def sample_one_coordinate(logp, initial, draws, rng):
        return sample_metropolis(logp, initial, draws, rng, step=np.array([0, 0.3]))

    for kernel in (sample_without_moving, sample_one_coordinate):
        result = run_from_exact_starts(rainfall, kernel, draws=5)
        assert result.verdict != "pass"
        assert result.moved["sigma2"] == 0
        assert "No chain ever moved" in result.findings[0]


def build_dependent_bound():
    import pymc as pm

    with pm.Model() as model:
        a = pm.Deterministic("a", 1e6 + pm.math.sinh(pm.Normal("raw")))
        pm.Uniform("b", a - 1e7, a + 1e7)
    return model


@pytest.mark.parametrize("model", ["hierarchical", "dependent bound"])
def test_sample_starts_at_exact_draws_in_any_parameterisation(model):
    if model == "hierarchical":
        case = ec.example("schools", model)
    else:
        posterior = ec.Independent({"a": stats.norm(1e6, 50), "b": stats.uniform(0, 1)})
        case = ec.Case(ec.Family("bound", lambda: posterior, lambda: build_dependent_bound()))
    with borrow_workers() as workers:
        sample = RemoteFit(Fit(case, Setup(sample_without_moving, chains=50, start="exact")), workers).sample(
            1, seed=1, for_storage=False
        )
    for name in case.posterior.parameters:
        start = sample.starts[name]
        np.testing.assert_allclose(sample.draws.arrays[name][:, 0], start, rtol=0, atol=1e-3 * start.std())


@pytest.mark.parametrize(
    ("sampler", "keywords", "cause"),
    [
        ("nutpie", {}, "always adapts"),
        ("smc", {}, "no Markov chain"),
        ("pymc", {"options": {"target_accept": 0.9}}, "no warm-up"),
        (sample_without_moving, {"coupled_chains": True}, "independent chains"),
        (lambda model: None, {}, "no parameter called initial"),
    ],
)
def test_run_rejects_setups_without_exact_starts(sampler, keywords, cause, rainfall):
    with pytest.raises(ec.InputError, match=cause):
        run_from_exact_starts(rainfall, sampler, **keywords)


def simulate_ar1_drift(correlation, chains, rng, scale=1.0):
    """Return the drift of a kernel whose scores are AR(1), which preserves the posterior if `scale` is 1."""
    first, noise = rng.standard_normal((2, 2, chains))
    last = correlation * first + scale * np.sqrt(1 - correlation**2) * noise
    return compute_drift(NORMAL.from_scores(first), NORMAL.from_scores(last), NORMAL, rng)


@settings(max_examples=10)
@given(st.floats(0, 0.999))
def test_compute_distances_moved_follows_the_correlation(correlation):
    distances = compute_distances_moved(simulate_ar1_drift(correlation, 2000, np.random.default_rng(1)), NORMAL)
    assert distances["a"] == pytest.approx(np.sqrt(2 * (1 - correlation)), rel=0.1)  # four standard errors


def test_find_drift_has_its_level_and_power():
    """At a true rate of 0.1, more than 35 of 200 has probability 0.0004."""
    rng = np.random.default_rng(1)
    assert sum(bool(find_drift(simulate_ar1_drift(0.99, 100, rng), NORMAL, 0.1)) for _ in range(200)) <= 35
    assert "grew" in str(find_drift(simulate_ar1_drift(0.99, 4000, rng, scale=2), NORMAL, 0.001))


@pytest.mark.slow
def test_run_passes_built_in_kernels_from_exact_starts(rainfall):
    run = ec.run(
        rainfall, ["metropolis", "slice", "hmc", "numpyro", "blackjax"], start="exact", tune=200, draws=8, seed=1
    )
    assert [result.verdict for result in run.results] == ["pass"] * 5


@pytest.mark.slow
def test_jax_logp_equals_logp():
    def compare_densities(jax_logp, logp, grad, initial):
        import jax

        values, gradients = jax.jit(jax.vmap(jax.value_and_grad(jax_logp)))(initial)
        np.testing.assert_allclose(values, [logp(x) for x in initial], rtol=1e-10)
        np.testing.assert_allclose(gradients, [grad(x) for x in initial], rtol=1e-8)
        raise RuntimeError("they agree")

    for result in ec.run([ec.example("rainfall"), ec.example("sat")], compare_densities, jobs=1).results:
        assert "they agree" in result.findings[0]
