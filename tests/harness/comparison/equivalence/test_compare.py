"""`compare_models` on pairs of PyMC models, which are equal or not by their algebra. No verdict here is statistical."""

import json

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import exactcheck as ec

Y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
GROUP = np.array([0, 1, 2, 3, 4, 0, 1, 2])


def build(define, *arguments, **keywords):
    with pm.Model() as model:
        define(*arguments, **keywords)
    return model


def define_groups(y=Y, group=GROUP, prior_sd=100, tau_prior=None, power=1, is_centred=True, extra_term=None):
    mu = pm.Normal("mu", 0, prior_sd)
    tau = tau_prior("tau") if tau_prior else pm.Exponential("tau", 0.2)
    if is_centred:
        theta = pm.Normal("theta", mu, tau**power, shape=5)
    else:
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=5))
    if extra_term:
        pm.Potential("extra", extra_term(mu, tau))
    pm.Normal("y", theta[group], 10, observed=y)


@pytest.fixture(scope="module")
def original():
    return build(define_groups)


def test_non_centred_model_passes_through_its_jacobian(original):
    comparison = ec.assert_equivalent(original, build(define_groups, is_centred=False))
    assert (comparison.method, comparison.variables) == ("density", [])
    assert comparison.offset == pytest.approx(0, abs=1e-8)
    assert "through theta" in comparison.notes[0]


@pytest.mark.parametrize(
    ("mistake", "variables", "kind", "text"),
    [
        ({"prior_sd": 101}, ["mu"], "prior", "scale=100) in A, and normal(location=0, scale=101)"),
        ({"power": 2}, ["tau", "mu", "theta"], "variance_for_sd", "B has tau**2"),
        ({"tau_prior": lambda name: pm.Exponential(name, 5)}, ["tau"], "scale_for_rate", "rate=5"),
        ({"extra_term": lambda mu, tau: -pt.log(tau), "is_centred": False}, ["tau"], "jacobian", "minus log(tau)"),
        ({"extra_term": lambda mu, tau: pt.switch(mu > -900, 0, -np.inf)}, ["mu"], "bound", "mu below -900"),
        ({"group": GROUP - 1}, ["theta"], "index", "shifted by one"),
        ({"y": np.where(Y == 18, 81, Y)}, ["theta"], "data", "mean 16.625"),
    ],
)
def test_mistake_fails_with_variables_and_cause(original, mistake, variables, kind, text):
    comparison = ec.compare_models(original, build(define_groups, **mistake))
    assert (comparison.verdict, comparison.variables) == ("fail", variables)
    assert [cause.kind for cause in comparison.causes] == [kind]
    assert text in comparison.findings[-1]
    assert comparison.profiles


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compute_mean", "minimum_sd", "variable", "kinds"),
    [
        (lambda a, b: b[0] * GROUP + b[1] * GROUP**2, 0, "a", ["term"]),
        (lambda a, b: a + b[1] * GROUP + b[0] * GROUP**2, 0, "b", ["order"]),
        (lambda a, b: a + b[0] * GROUP + b[1] * GROUP**2, 0.01, "sd", []),
    ],
)
def test_mistake_in_a_likelihood_puts_its_variable_first(compute_mean, minimum_sd, variable, kinds):
    def define_regression(compute_mean=lambda a, b: a + b[0] * GROUP + b[1] * GROUP**2, minimum_sd=0):
        mean = compute_mean(pm.Normal("a", 0, 10), pm.Normal("b", 0, 10, shape=2))
        pm.Normal("y", mean, pt.maximum(pm.HalfNormal("sd", 10), minimum_sd), observed=Y)

    comparison = ec.compare_models(build(define_regression), build(define_regression, compute_mean, minimum_sd))
    assert (comparison.verdict, comparison.variables[0]) == ("fail", variable)
    assert [cause.kind for cause in comparison.causes] == kinds


def define_variance():
    pm.Normal("y", pm.Normal("mu", 0, 10), pt.sqrt(pm.InverseGamma("v", 3, 400)), observed=Y)


def define_precision(rate=400):
    pm.Normal("y", pm.Normal("mu", 0, 10), tau=pm.Gamma("tau", 3, rate), observed=Y)


def test_precision_is_paired_with_variance_by_guess_or_by_var():
    variance = build(define_variance)
    assert "v in A is paired with tau**-1" in ec.assert_equivalent(variance, build(define_precision)).notes[0]
    with pytest.raises(AssertionError, match=r"depends on v \(tau\*\*-1 in B\)"):
        ec.assert_equivalent(variance, build(define_precision, 404), var={"tau**-1": "v"})


def test_matrix_is_paired_across_layouts():
    def define_matrix(shape, arrange):
        pm.Normal("y", arrange(pm.Normal("B", shape=shape)), observed=Y.reshape(2, 4))

    matrix = build(define_matrix, (2, 4), lambda B: B)
    column_major = build(define_matrix, 8, lambda B: B.reshape((4, 2)).T)
    assert "column-major" in ec.assert_equivalent(matrix, column_major).notes[0]
    assert ec.compare_models(matrix, build(define_matrix, 8, lambda B: B[::-1].reshape((2, 4)))).verdict == "fail"


def test_loss_of_precision_in_a_tail_is_not_a_difference():
    def define_logistic(compute_terms):
        pm.Potential("likelihood", compute_terms(pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * (Y - 9) / 9).sum())

    def compute_naive_terms(eta, limit=np.inf):
        probability = pt.minimum(0.5 + 0.5 * pt.tanh(eta / 2), limit)
        return pt.log(pt.switch(GROUP % 2, probability, 1 - probability))

    stable = build(define_logistic, lambda eta: -pt.softplus(pt.switch(GROUP % 2, -eta, eta)))
    ec.assert_equivalent(stable, build(define_logistic, compute_naive_terms))
    clipped = build(define_logistic, lambda eta: compute_naive_terms(eta, 1 - 1e-6))
    assert ec.compare_models(stable, clipped).verdict == "fail"


@pytest.mark.parametrize(
    ("var", "cause"),
    [({"muu": "mu"}, "did you mean 'mu'"), ({"theta": "mu"}, "shapes are"), ({"theta[5]": "mu"}, "count from 0")],
)
def test_bad_var_is_refused(original, var, cause):
    with pytest.raises(ec.InputError, match=cause):
        ec.compare_models(original, original, var=var)


def test_report_escapes_names_and_can_be_rendered_again(cli, tmp_path):
    def define_named(sd):
        pm.Normal("y", pm.Normal("<b>mu", 0, sd), 10, observed=Y)

    comparison = ec.compare_models(build(define_named, 5), build(define_named, 25), out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;mu" in page and "<b>mu" not in page
    # B's prior minus A's is (1 / 25 - 1 / 625) mu**2 / 2, plus a constant.
    (profile,) = comparison.profiles
    assert np.ptp(profile.differences - 0.0192 * np.square(profile.values)) < 1e-9
    (tmp_path / "report.html").unlink()
    process = cli("report --json", tmp_path)
    assert (process.returncode, process.json["variables"]) == (1, ["<b>mu"])
    assert (tmp_path / "report.html").read_text() == page
    assert json.loads((tmp_path / "results.json").read_text())["causes"][0]["kind"] == "variance_for_sd"


@pytest.mark.slow
def test_models_without_mapping_are_compared_by_draws():
    """The right pair fails with probability at most 0.001, and the wrong pair is the negative control."""

    def define_indicator():
        pm.Normal("y", pm.Normal("m") + pm.Bernoulli("z", 0.3), observed=1.5)

    def define_mixture(shift):
        pm.NormalMixture("y", [0.7, 0.3], pm.Normal("m") + np.array([0, shift]), observed=1.5)

    comparison = ec.assert_equivalent(build(define_indicator), build(define_mixture, 1))
    assert comparison.method == "draws" and "Draws of both models were compared" in comparison.notes[0]
    wrong = ec.compare_models(build(define_indicator), build(define_mixture, -1))
    assert (wrong.verdict, wrong.variables[0]) == ("fail", "m")
