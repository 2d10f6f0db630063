"""The audit of a user's model evaluates the functions of the sampler under test.

Each test plants a fault in one library call, in this process. The audit is deterministic, so it has no false alarms.
"""

from functools import partialmethod, reduce

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

from exactcheck.harness.derivation.audit import AuditPoints, describe_agreement, find_discrepancy
from exactcheck.harness.execution.code import serialize_code
from exactcheck.harness.worker import compat
from exactcheck.harness.worker.model import build
from exactcheck.harness.worker.model.self_audit import evaluate_sampler_densities
from exactcheck.harness.worker.protocol import ModelSpec, SelfAuditRequest

OBSERVATIONS = np.array([[0.3, 1.9], [-0.4, 2.6], [1.1, 0.8]])
WORKER = "exactcheck.harness.worker"
DENSITY_FAULT = "log density differs from the graph as written"


def build_continuous_model():
    with pm.Model() as model:
        scale = pm.HalfNormal("scale", 2)
        pm.Normal("y", pm.Normal("location", 0, 3, shape=2), scale, observed=OBSERVATIONS)
    return model


def build_mixed_model():
    with pm.Model() as model:
        count, indicator = pm.Poisson("count", 2), pm.Bernoulli("indicator", 0.3)
        pm.Normal("y", pm.Normal("location", count, 3) + indicator, observed=OBSERVATIONS)
    return model


def create_reference(build_model):
    """Return audit points with the log density by SciPy."""
    points = np.random.default_rng(0).normal(size=(8, 3))
    if build_model is build_mixed_model:
        points[:, 0], points[:, 1] = [0, 1, 4, 2, 3, 1, 5, 2], [0, 1, 1, 0, 0, 1, 0, 1]
        count, indicator, location = points.T
        prior = stats.poisson(2).logpmf(count) + stats.bernoulli(0.3).logpmf(indicator)
        likelihood = stats.norm(location + indicator).logpdf(OBSERVATIONS.reshape(-1, 1)).sum(axis=0)
        return AuditPoints(points, prior + stats.norm(count, 3).logpdf(location) + likelihood, points)
    scale, location = np.exp(points[:, 0]), points[:, 1:]
    prior = stats.halfnorm(0, 2).logpdf(scale) + points[:, 0] + stats.norm(0, 3).logpdf(location).sum(axis=1)
    likelihood = stats.norm(location[:, None], scale[:, None, None]).logpdf(OBSERVATIONS).sum(axis=(1, 2))
    return AuditPoints(points, prior + likelihood, np.column_stack([scale, location]))


@pytest.fixture
def run_audit(monkeypatch):
    def run(sampler, build_model=build_continuous_model, exact_start=False, backend=None):
        monkeypatch.setattr(build, "_model_cache", {})
        spec = ModelSpec(serialize_code(build_model))
        reference = create_reference(build_model)
        sampler = sampler if isinstance(sampler, str) else serialize_code(sampler)
        reply = evaluate_sampler_densities(
            SelfAuditRequest(spec, sampler, backend, exact_start, reference.points, reference.steps)
        )
        return find_discrepancy(reference, reply) or describe_agreement(reply)

    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
        yield run


def drop_jacobian_within(monkeypatch, owner, name):
    """Make `Model.logp` omit the transforms' Jacobians, only while `owner.name` runs."""
    original, original_logp = getattr(owner, name), pm.Model.logp

    def call_with_fault(*args, **kwargs):
        with monkeypatch.context() as patch:
            patch.setattr(pm.Model, "logp", lambda self, *a, **k: original_logp(self, *a, **k | {"jacobian": False}))
            return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, call_with_fault)


def sample_with_gradient(logp, grad):
    """A user's sampler. The audit reads only its signature."""


def sample_with_jax(jax_logp):
    """A user's sampler. The audit reads only its signature."""


@pytest.mark.parametrize(
    ("sampler", "target", "function_name"),
    [
        ("pymc", "pymc:Model.logp_dlogp_function", "NUTS"),
        ("hmc", "pymc:Model.logp_dlogp_function", "HamiltonianMC"),
        ("metropolis", "pymc:Metropolis.__init__", "Metropolis"),
        ("demetropolisz", "pymc:DEMetropolisZ.__init__", "DEMetropolisZ"),
        ("slice", "pymc:Slice.__init__", "Slice"),
        (sample_with_gradient, f"{WORKER}.samplers.user_sampler:CheckedDensity.__init__", "given to the sampler"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("nutpie", "nutpie:compile_pymc_model", "nutpie"),
                ("numpyro", "pymc.sampling.jax:get_jaxified_logp", "numpyro"),
                ("blackjax", "pymc.sampling.jax:get_jaxified_logp", "blackjax"),
                (sample_with_jax, f"{WORKER}.model.flat:FlatModel.compile_jax_logp", "jax_logp"),
            ]
        ),
    ],
)
def test_self_audit_finds_fault_in_function_of_sampler(run_audit, monkeypatch, sampler, target, function_name):
    agreement = run_audit(sampler)
    assert "agrees" in agreement and function_name in agreement
    module_name, _, path = target.partition(":")
    *owner_names, name = path.split(".")
    owner = reduce(getattr, owner_names, pytest.importorskip(module_name))
    drop_jacobian_within(monkeypatch, owner, name)
    discrepancy = run_audit(sampler)
    assert DENSITY_FAULT in discrepancy and function_name in discrepancy
    assert "agrees" in run_audit("metropolis" if sampler == "slice" else "slice")


def test_self_audit_finds_fault_in_smc_functions(run_audit, monkeypatch):
    assert "agrees" in run_audit("smc")
    monkeypatch.setattr(pm.Model, "datalogp", property(lambda model: 2 * model.observedlogp))
    assert DENSITY_FAULT in run_audit("smc")


@pytest.mark.parametrize("factor", [1.05, np.nan])
@pytest.mark.parametrize("exact_start", [False, True])
def test_self_audit_names_variable_with_wrong_gradient(run_audit, monkeypatch, factor, exact_start):
    original = pm.Model.logp_dlogp_function

    def compile_with_fault(*args, **kwargs):
        function = original(*args, **kwargs)
        compiled = function._pytensor_function
        function._pytensor_function = lambda x: (compiled(x)[0], compiled(x)[1] * [1, factor, factor])
        return function

    monkeypatch.setattr(pm.Model, "logp_dlogp_function", compile_with_fault)
    assert "gradient for location differs from finite differences" in run_audit("pymc", exact_start=exact_start)


def test_self_audit_covers_each_part_of_compound_step(run_audit, monkeypatch):
    agreement = run_audit("default", build_mixed_model)
    assert all(f"PyMC's {name}" in agreement for name in ("NUTS", "Metropolis", "BinaryGibbsMetropolis"))
    monkeypatch.setattr(pm.Model, "compile_logp", lambda *_, **__: lambda point: point["indicator"])
    assert "In the function of PyMC's BinaryGibbsMetropolis" in run_audit("default", build_mixed_model)


def test_self_audit_finds_density_that_differs_from_reference(run_audit, monkeypatch):
    monkeypatch.setattr(pm.Model, "logp", partialmethod(pm.Model.logp, jacobian=False))
    assert "the reference was derived from" in run_audit("slice")


def test_self_audit_discloses_separate_compilation(run_audit):
    assert "agrees with the log density and gradient in a separate compilation" in run_audit("advi")


@pytest.mark.slow
def test_self_audit_evaluates_nutpie_on_jax(run_audit):
    pytest.importorskip("jax")
    assert "agrees with the log density and gradient in nutpie" in run_audit("nutpie", backend="jax")


@pytest.mark.slow
@pytest.mark.parametrize("build_model", [build_continuous_model, build_mixed_model])
def test_defaults_to_nutpie_matches_pm_sample(build_model):
    model = build_model()
    idata = pm.sample(2, tune=2, chains=1, model=model, progressbar=False, compute_convergence_checks=False)
    assert compat.defaults_to_nutpie(model) == (idata.posterior.attrs["inference_library"] == "nutpie")
