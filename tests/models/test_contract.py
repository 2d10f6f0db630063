"""One contract for every family, and the audit of its PyMC model. The workers are reused between tests."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

import exactcheck as ec
from exactcheck.harness.cases.registry import BUILT_IN_MODULES, get_family
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.execution.remote import RemoteFit
from exactcheck.harness.execution.setup import Fit, Setup
from exactcheck.harness.execution.workers import borrow_workers
from exactcheck.harness.judging.decision import decide_verdict
from exactcheck.harness.judging.diagnosis import diagnose_failure
from exactcheck.harness.judging.fit_statistics import compute_statistics
from exactcheck.harness.runner.auditing import audit_model
from exactcheck.harness.runner.suite import load_suite

CONJUGATE = {"beta0": [900, 5, -1], "V0": [9, 2, 0.5], "nu0": 5, "sigma0_sq": 900}
SEPARATED = {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}
# Values of 0 and 1, and equal values, would hide a key that is misused.
PRIORS = {
    "beta-binomial": {"a": 2.5, "b": 7},
    "dirichlet-multinomial": {"a": [3, 0.5, 12]},
    "hierarchical": {"mu0": 2, "mu_sd": 7, "tau_scale": 3},
    "hierarchical-centred": {"mu0": -3, "mu_sd": 9, "tau_scale": 4},
}


def load_example_case(model):
    examples = get_family(model).examples
    example = "sat" if "sat" in examples else next(iter(examples), None)
    return ec.load_case(model, example=example, prior=PRIORS.get(model))


ADDITIONAL_CASES = {
    "conjugate regression": lambda: ec.example("sat", "regression", prior=CONJUGATE),
    "logistic, 1 coefficient": lambda: ec.example("bioassay", intercept=False, prior={"beta0": 2, "V0": 9}),
    "logistic, separated": lambda: ec.Case(
        "logistic", SEPARATED, {"beta0": [3, -2], "V0": [[900, 200], [200, 2500]]}, response="y", predictors=["x"]
    ),
    "logistic, 4 coefficients": lambda: ec.load_case(
        "logistic", design={"coefficients": 4}, prior={"beta0": 0.3, "V0": 4}
    ),
}


@cache
def get_case(name):
    return ADDITIONAL_CASES[name]() if name in ADDITIONAL_CASES else load_example_case(name)


SLOW = ("independent-normal", "correlated-normal", "logistic, separated")


@pytest.fixture(
    params=[
        pytest.param(name, marks=pytest.mark.slow) if name in SLOW else name
        for name in (*BUILT_IN_MODULES, *ADDITIONAL_CASES)
    ]
)
def case(request):
    return get_case(request.param)


def audit_fit(fit):
    with borrow_workers() as workers:
        return audit_model(RemoteFit(fit, workers))


def get_continuous_mask(posterior):
    return np.array([not posterior.marginal(name).discrete for name in posterior.parameters])


def test_scores_round_trip(case):
    """Closed forms out to 9 sds, and tables to 5 sds or as far as their draws reach."""
    posterior = case.posterior
    max_score = 1.5 if posterior.dependent_scores else 5 if posterior.error else 9
    scores = np.random.default_rng(0).normal(0, 3, (len(posterior.parameters), 3, 50)).clip(-max_score, max_score)
    round_trip = posterior.to_scores(posterior.from_scores(scores))
    np.testing.assert_allclose(
        round_trip[get_continuous_mask(posterior)], scores[get_continuous_mask(posterior)], atol=1e-8
    )


def test_log_density_is_normalised(case):
    """Transformed to the scores by a numerical Jacobian, it must be the standard normal, whose integral is 1."""
    posterior = case.posterior
    if posterior.dependent_scores:
        pytest.skip("its scores are not independent")
    is_continuous = get_continuous_mask(posterior)
    steps = 2e-5 * np.eye(len(is_continuous))[:, is_continuous]
    for z in np.random.default_rng(0).normal(size=(5, len(is_continuous), 1)):
        upper, lower, centre = (posterior.from_scores(scores) for scores in (z + steps, z - steps, z))
        jacobian = np.array([upper[name] - lower[name] for name in posterior.parameters])[is_continuous] / 4e-5
        masses = sum(
            posterior.marginal(name).logpdf(centre[name])[0] for name in np.array(posterior.parameters)[~is_continuous]
        )
        score_log_density = posterior.log_density(centre)[0] - masses + np.linalg.slogdet(jacobian)[1]
        # The slope of an interpolant is less accurate than its value.
        assert score_log_density == pytest.approx(
            stats.norm.logpdf(z[is_continuous]).sum(), abs=1e-3 if posterior.error else 1e-6
        )


def test_check_passes_exact_draws_and_fails_shifted_ones(case):
    """False alarms: 0.001 a family."""
    posterior = case.posterior
    draws = dict(posterior.draw((4, 2000), seed=2))
    assert ec.check(draws, case).verdict == "pass"
    rng = np.random.default_rng(0)
    scores = posterior.to_scores({name: posterior.marginal(name).dither_draws(x, rng) for name, x in draws.items()})
    small_shift, large_shift = (ec.check(posterior.from_scores(scores + shift), case) for shift in (0.15, 1))
    # In about one fit of 100, chance mimics a slow component, and a small shift is only inconclusive.
    assert (small_shift.verdict != "pass", large_shift.verdict) == (True, "fail")


def test_marginals_match_the_joint_draws(case):
    """False alarms: 1e-5 a quantity. The shift is a negative control."""
    posterior, rng = case.posterior, np.random.default_rng(0)
    size, shift = (5_000, 0.2) if len(posterior.parameters) > 20 else (50_000, 0.06)
    for name, values in list(posterior.draw(size, seed=3).items())[-12:]:
        marginal = posterior.marginal(name)
        scores = marginal.to_score(marginal.dither_draws(values, rng))
        assert stats.kstest(special.ndtr(scores), "uniform", method="asymp").pvalue > 1e-5
        assert stats.kstest(special.ndtr(scores + shift), "uniform", method="asymp").pvalue < 1e-5


def test_audit_agrees_with_the_built_in_model(case):
    audit = audit_fit(Fit(case, Setup("pymc")))
    assert audit.status == "agrees", audit.detail
    assert ("log evidence" in audit.detail) == (bool(case.prior) or not case.size)


@pytest.mark.parametrize("fit", load_suite("idioms", ["pymc"]).fits, ids=lambda fit: fit.case.name)
def test_audit_agrees_with_every_idiom(fit):
    assert audit_fit(fit).status == "agrees"


@pytest.mark.parametrize(
    ("fit", "cause"),
    list(
        zip(
            load_suite("mistakes").fits,
            ["doubled Jacobian", "flat on sigma", "missing Jacobian", "rate for scale", "unscaled prior on mu"],
            strict=True,
        )
    ),
)
def test_audit_detects_and_names_each_mistake(fit, cause):
    audit = audit_fit(fit)
    draws = dict(fit.case.posterior.draw((2, 50), seed=0))
    decision = decide_verdict(compute_statistics(Draws(draws), fit.case.posterior), 0.001, 0.1)
    assert audit.status == "differs"
    assert [
        mistake.name
        for mistake in diagnose_failure(
            fit.case.posterior, fit.case.iter_wrong_posteriors(), draws, decision, "chains", audit
        )
    ] == [cause]


@pytest.mark.parametrize("order", [("mu", "log_sigma"), ("log_sigma", "mu")])
def test_audit_is_independent_of_variable_order(order):
    def model(y):
        import pymc as pm

        with pm.Model() as pymc_model:
            free = {name: pm.Flat(name) for name in order}
            pm.Normal("y", free["mu"], pm.Deterministic("sigma", pm.math.exp(free["log_sigma"])), observed=y)
        return pymc_model

    assert audit_fit(Fit(ec.example("rainfall", "flat", pymc_model=model), Setup("pymc"))).status == "agrees"


def test_audit_detects_a_wrong_gradient():
    def model(y):
        import pymc as pm
        from pytensor.graph import Apply, Op

        class WrongGradient(Op):
            def make_node(self, x):
                return Apply(self, [x], [x.type()])

            def perform(self, node, inputs, outputs):
                outputs[0][0] = inputs[0].copy()

            def grad(self, inputs, gradients):
                return [1.2 * gradients[0]]

        with pm.Model() as pymc_model:
            sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma")))
            pm.Normal("y", WrongGradient()(pm.Flat("mu")), sigma, observed=y)
        return pymc_model

    audit = audit_fit(Fit(ec.example("rainfall", "flat", pymc_model=model), Setup("pymc")))
    assert audit.status == "differs"
    assert "gradient" in audit.detail


def test_audit_skips_a_model_with_extra_parameters():
    def model(y):
        import pymc as pm

        with pm.Model() as pymc_model:
            pm.Normal("nuisance")
            pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=y)
        return pymc_model

    assert audit_fit(Fit(ec.example("rainfall", "flat", pymc_model=model), Setup("pymc"))).status == "not audited"
