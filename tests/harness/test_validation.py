"""Invalid arguments of the public interface raise InputError, with the argument's name and value."""

import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import exactcheck as ec
from exactcheck.harness.runner.planning import plan_fits
from exactcheck.harness.worker.model.foreign_models import diagnose_foreign_model

CASE = ec.example("rainfall")
DRAWS = dict(CASE.posterior.draw((2, 50), seed=1))
TABLE = {"y": [1, 0, 1, 0, 1, 1], "x": [1.0, 2, 3, 4, 2, 1]}
SETTINGS = "sampler options alpha tolerance out draws tune chains start rounds timeout coupled_chains var only plain"
EXECUTION = "seed jobs scheduler resume"
# For each function: valid arguments, and the names of the arguments to replace.
CALLS = [
    (ec.check, {"draws": DRAWS, "case": CASE}, "case alpha tolerance coupled_chains particles var out"),
    (ec.assert_exact, {"draws": DRAWS, "case": CASE}, "case alpha"),
    (ec.compare, {"before": DRAWS, "after": DRAWS}, "fail_on_slower alpha tolerance only coupled_chains particles"),
    (ec.run, {"cases": CASE, "sampler": "exact"}, f"cases {SETTINGS} {EXECUTION}"),
    (ec.calibrate, {"case": CASE, "sampler": "exact"}, f"case datasets ranges {SETTINGS} {EXECUTION}"),
    (ec.exact, {"case": CASE}, "case tolerance"),
    (ec.derive, {"model": "package.module:model"}, "model name tolerance seconds"),
    (ec.example, {"name": "rainfall"}, "name model prior pymc_model"),
    (ec.open_run, {}, "path"),
    (ec.load_case, {"model": "flat"}, "model example stats design prior decimal sheet name pymc_model"),
    (ec.Case, {"model": "regression", "data": TABLE, "response": "y"}, "model prior name predictors intercept at"),
    (ec.Family, {"name": "a", "posterior": print}, "name posterior pymc_model priors positive data simulator about"),
    (ec.Simulator, {"simulate": print}, "simulate ranges coordinates statistics"),
    (ec.register, {}, "family"),
    (ec.as_marginal, {}, "distribution"),
    (ec.Independent, {}, "marginals"),
    (ec.WeightedDraws, {"draws": {"a": [0.0, 1.0]}}, "draws weights error"),
    (ec.exact(CASE).draw, {"size": 3}, "size seed"),
    (ec.exact(CASE).summary, {}, "level"),
    (ec.exact(CASE).update, {}, "data"),
    (ec.exact(CASE).marginal("mu").interval, {}, "level"),
]


@dataclass
class Invalid:
    """No argument accepts an instance: it is not a number, an iterable or a function, and is not hashable."""


@pytest.mark.parametrize(
    ("function", "arguments", "name"),
    [
        pytest.param(function, arguments, name, id=f"{function.__name__}-{name}")
        for function, arguments, names in CALLS
        for name in names.split()
    ],
)
def test_validate_arguments_names_the_argument_and_value(function, arguments, name):
    with pytest.raises(ec.InputError, match=rf"^{name} must be .*, not Invalid\(\)$"):
        function(**arguments | {name: Invalid()})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("alpha", value) for value in (0, 1, float("nan"), "0.01", True, np.ones(2))],
        *[("draws", value) for value in (0, 10.5, "10", True)],
        ("tolerance", 2),
        ("seed", -1),
        ("rounds", 21),
        ("timeout", 0),
        ("plain", "no"),
        ("var", {"mu": 1}),
        ("options", {1: 2}),
        ("sampler", ["exact", 3]),
        ("cases", None),
        ("cases", [CASE, "notes"]),
    ],
)
def test_run_rejects_values_outside_the_domain(name, value):
    with pytest.raises(ec.InputError, match=f"^{name} must be"):
        ec.run(**{"cases": CASE, "sampler": "exact", name: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ec.run(CASE, drawz=5), "'drawz'.*did you mean 'draws'"),
        (lambda: ec.assert_exact(DRAWS, CASE, seed=1), "unknown argument of check 'seed'"),
        (lambda: ec.check(DRAWS), "missing .* 'case'"),
        (lambda: ec.check("absent.csv", CASE), "absent.csv"),
        (lambda: ec.calibrate(CASE, ranges={"n": 5}), "^ranges must be"),
        (lambda: ec.Case("regression", ec.Design("abc", [1, 2], ("a",))), "^X must be"),
        (lambda: ec.exact(CASE).marginal(3), "unknown quantity 3"),
        (lambda: ec.exact("analysis.ipynb"), "analysis.ipynb is a notebook"),
        (lambda: ec.run("analysis.ipynb:model"), "analysis.ipynb is a notebook"),
    ],
)
def test_public_functions_name_the_cause(call, message):
    with pytest.raises(ec.InputError, match=message):
        call()


def test_fixture_validates_arguments(exactcheck):
    with pytest.raises(ec.InputError, match=r"^alpha must be"):
        exactcheck.assert_exact(DRAWS, CASE, alpha="small")
    with pytest.raises(ec.InputError, match="'sede'"):
        exactcheck.assert_passes(CASE, "exact", sede=1)


def test_run_normalises_equivalent_values():
    run = ec.run("notes", "exact", only="flat", draws=np.int64(20), seed=np.int32(1), rounds=1, alpha=None)
    assert {result.model for result in run.results} == {"flat"}
    assert (run.seed, run.alpha, run.results[0].draws) == (1, 0.001, 80)


def test_run_records_options_that_are_not_json(tmp_path):
    def sample(seed, mass_matrix, integrator):
        generator = np.random.default_rng(seed)
        return {"mu": generator.normal(size=(4, 50)), "sigma2": generator.gamma(2, size=(4, 50))}

    ec.run(CASE, sample, options={"mass_matrix": np.eye(2), "integrator": print}, draws=50, rounds=1, out=tmp_path)
    assert ec.open_run(tmp_path).results[0].options == {"mass_matrix": [[1, 0], [0, 1]], "integrator": "print"}


def test_validate_size_uses_the_tolerance_of_the_run():
    """At tolerance 0.01 a fit has 128,000 draws: 128 million values of 1,000 parameters. The limit is 100 million."""
    posterior = ec.Independent(dict.fromkeys((f"x[{index}]" for index in range(1000)), ec.as_marginal(stats.norm())))
    case = ec.Case(ec.Family("wide", lambda: posterior))
    with pytest.raises(ec.InputError, match=r"tolerance 0\.01.*128,000,000 values.*--draws 25000"):
        ec.run(case, "exact", tolerance=0.01)
    for tolerance, draws in ((0.1, None), (0.01, 25_000)):
        (fit,), criteria = plan_fits(case, "exact", None, None, tolerance, draws=draws)
        fit.validate_size(criteria)


def test_exact_returns_a_posterior():
    posterior = ec.exact(CASE)
    assert isinstance(posterior, ec.Posterior) and isinstance(posterior, type(CASE.posterior))
    assert not hasattr(CASE.posterior, "plot")
    reused = ec.Case(ec.Family("reused", lambda: posterior))
    assert ec.check(DRAWS, reused).quantities == ec.check(DRAWS, CASE).quantities
    for duplicate in (posterior, copy.deepcopy(posterior), pickle.loads(pickle.dumps(posterior)), ec.exact(reused)):
        assert duplicate.summary()["mu"]["mean"] == CASE.posterior.marginal("mu").mean
        assert "<table" in duplicate._repr_html_()
    assert posterior.plot().axes


NUMPYRO_MODELS = """
import numpyro
from numpyro import distributions, sample

def qualified(y=None):
    numpyro.sample("mu", distributions.Normal())

def imported(y):
    sample("mu", distributions.Normal())

def pymc_model():
    import pymc as pm
    numpyro.enable_x64()
    return pm.sample
"""


@pytest.mark.slow
def test_diagnose_foreign_model_recognises_numpyro():
    exec(NUMPYRO_MODELS, functions := {})
    assert diagnose_foreign_model(functions["pymc_model"]) is None
    for name in ("qualified", "imported"):
        assert f"{name} is a NumPyro model" in diagnose_foreign_model(functions[name])
