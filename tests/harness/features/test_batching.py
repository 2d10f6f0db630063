"""Features in a run. The quick tests replace the worker with one that returns exact draws and injected faults.

Each fit is judged at an alpha of 1e-5, so a test fails by chance less than once in 10,000.
"""

import ast
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import exactcheck as ec
from exactcheck.analytic.posterior import Posterior
from exactcheck.harness import api
from exactcheck.harness.cases.criteria import Criteria
from exactcheck.harness.errors import InputError, InputWarning
from exactcheck.harness.execution.process import SamplerError
from exactcheck.harness.execution.setup import Setup
from exactcheck.harness.features.batching import create_feature_tasks
from exactcheck.harness.features.cases import list_features
from exactcheck.harness.features.cases.known_failures import KNOWN_FAILURES
from exactcheck.harness.features.fits import FeatureCase, FeatureFit
from exactcheck.harness.features.script import build_script
from exactcheck.harness.features.source import extract_source, format_literal
from exactcheck.harness.runner.runner import Execution, run_fits
from exactcheck.harness.worker.protocol import (
    FeatureOutput,
    FeaturesResponse,
    RequirementsRequest,
    RequirementsResponse,
)

CRITERIA = Criteria(alpha=1e-5)
BY_NAME = {feature.name: feature for feature in list_features()}
BY_REQUEST = {
    (feature.function, format_literal(dict(feature.arguments)), feature.call): feature for feature in list_features()
}
FEATURE_NAMES = ("Laplace", "Gumbel", "Poisson")


def create_fit(feature):
    return FeatureFit(FeatureCase(feature), Setup("default", chains=2))


def draw_arrays(posterior, shape, seed):
    draws = posterior.draw(shape, seed)
    return {
        variable.name: np.stack([draws[name] for name in variable.elements], -1).reshape(*shape, *variable.shape)
        for variable in posterior.variables
    }


class ExactWorker:
    """`fault(name, arrays, batch_names)` may modify a feature's arrays, raise, or return another output."""

    def __init__(self, fault=lambda name, arrays, batch_names: None, missing_requirements=(), release="0.0"):
        self.fault, self.missing_requirements, self.release, self.models = fault, missing_requirements, release, []

    def call(self, environment, request, timeout):
        if isinstance(request, RequirementsRequest):
            missing = [name for name in request.requirements if name in self.missing_requirements]
            return RequirementsResponse(missing, {"pymc": self.release})
        keys = [(spec.function, format_literal(spec.arguments), request.call) for spec in request.features]
        batch_names, settings, outputs = [BY_REQUEST[key].name for key in keys], request.settings, []
        self.models.append(batch_names)
        for index, name in enumerate(batch_names):
            arrays = BY_NAME[name].exact()
            if isinstance(arrays, Posterior):
                arrays = draw_arrays(arrays, (1, settings["draws"]), settings["random_seed"] + index)
            outputs.append(FeatureOutput(**self.fault(name, arrays, batch_names) or {"arrays": arrays}))
        return FeaturesResponse(outputs, {})


def run_features(names, worker):
    tasks = create_feature_tasks([create_fit(BY_NAME[name]) for name in names], CRITERIA, 1, None)
    return {result.case: result for task in tasks for result in task.work(worker)}


def list_verdicts(results):
    return [results[name].verdict for name in FEATURE_NAMES]


def test_run_batch_samples_correct_features_once_and_stores_no_draws():
    worker = ExactWorker()
    results = run_features(FEATURE_NAMES, worker)
    assert list_verdicts(results) == ["pass"] * 3 and worker.models == [list(FEATURE_NAMES)]
    assert [(result.script, result.load_fit()) for result in results.values()] == [(None, None)] * 3


def test_run_batch_fails_dependent_elements_with_correct_marginals():
    def duplicate_noise(name, arrays, batch_names):
        if name == "Gumbel":
            arrays["by_shape"][..., 1] = arrays["by_shape"][..., 0]

    worker = ExactWorker(duplicate_noise)
    results = run_features(FEATURE_NAMES, worker)
    assert list_verdicts(results) == ["pass", "fail", "pass"] and worker.models == [list(FEATURE_NAMES), ["Gumbel"]]
    assert "rank correlation of by_shape[0] and by_shape[1]" in results["Gumbel"].script
    assert "Laplace" not in results["Gumbel"].script


def test_run_batch_isolates_a_feature_that_corrupts_the_shared_model():
    def shift_with_poisson(name, arrays, batch_names):
        if "Poisson" in batch_names:
            arrays["by_mu"] += 1

    assert list_verdicts(run_features(FEATURE_NAMES, ExactWorker(shift_with_poisson))) == ["pass", "pass", "fail"]


def test_run_batch_reports_a_shared_model_failure_with_the_other_features():
    def shift_in_shared_model(name, arrays, batch_names):
        if name == "Gumbel" and "Laplace" in batch_names:
            arrays["by_mu"] += 1

    results = run_features(FEATURE_NAMES, ExactWorker(shift_in_shared_model))
    assert list_verdicts(results) == ["pass", "fail", "pass"]
    assert "passes in a model of its own" in results["Gumbel"].findings[0] and "'Laplace'" in results["Gumbel"].script


def test_run_batch_locates_a_crash():
    def crash(name, arrays, batch_names):
        if name == "Poisson":
            raise SamplerError("the worker crashed")

    results = run_features(FEATURE_NAMES, ExactWorker(crash))
    assert list_verdicts(results) == ["pass", "pass", "error"] and "'Poisson'" in results["Poisson"].script


def test_run_batch_skips_unsupported_features_with_a_note():
    def report_unsupported(name, arrays, batch_names):
        return {"unsupported": "no rng_fn"} if name == "Poisson" else None

    results = run_features(FEATURE_NAMES, ExactWorker(report_unsupported, missing_requirements=["pymc.Gumbel"]))
    assert list_verdicts(results) == ["pass", "skipped", "skipped"]
    assert "no pymc.Gumbel" in results["Gumbel"].notes[0] and "no rng_fn" in results["Poisson"].notes[0]


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda x: x * (1 + 1e-3), "should be"),
        (lambda x: x[None], "has shape"),
        (lambda x: np.where(np.isinf(x), np.nan, x), "is nan"),
    ],
)
def test_judge_feature_fails_wrong_values(change, finding):
    name = "Gamma, density"
    assert run_features([name], ExactWorker())[name].verdict == "pass"
    result = run_features([name], ExactWorker(lambda _, arrays, __: arrays.update(logp=change(arrays["logp"]))))[name]
    assert result.verdict == "fail" and finding in result.findings[0]


@pytest.mark.parametrize(
    ("name", "release", "is_known"),
    [
        ("CAR", "6.5.2", True),
        ("CAR", "6.5.3", True),
        ("CAR", "7.0.0.dev1+gabc", True),
        ("DiscreteUniform, density", "5.28.6", True),
        ("DiscreteUniform, density", "6.5.2", False),  # a fixed fault that returns is a regression
        ("DiscreteUniform, density", "6.10.0", False),
        ("DiscreteUniform, density", "unknown", False),
        ("Laplace", "6.5.2", False),
    ],
)
def test_find_known_failure_accepts_open_faults_and_fixes(name, release, is_known):
    def shift_arrays(_name, arrays, _members):
        arrays.update({key: values + 1 for key, values in arrays.items()})

    faulty = run_features([name], ExactWorker(shift_arrays, release=release))[name]
    assert (faulty.verdict, faulty.outcome) == ("fail", "pass" if is_known else "fail")
    fixed = run_features([name], ExactWorker(release=release))[name]
    assert (fixed.verdict, fixed.outcome) == ("pass", "pass")


def test_find_known_failure_does_not_excuse_an_error():
    def crash(*_):
        raise SamplerError("the worker crashed")

    assert run_features(["CAR"], ExactWorker(crash, release="6.5.2"))["CAR"].outcome == "error"


def test_known_failures_name_existing_features():
    assert {name for failure in KNOWN_FAILURES for name in failure.features} <= set(BY_NAME)


def test_plan_fits_includes_each_feature_once_under_supported_samplers():
    assert len(BY_NAME) == len(list_features())
    fits, _ = api.plan_fits("upgrade", None, None, None, None)
    assert {fit.case.name for fit in fits if isinstance(fit, FeatureFit)} == set(BY_NAME)
    assert len({fit.key for fit in fits}) == len(fits)
    with pytest.warns(InputWarning, match="leave them out"), pytest.raises(InputError, match="no fits"):
        api.plan_fits("features", "slice", None, None, None)


def test_build_script_has_no_undefined_names(tmp_path):
    for index, feature in enumerate(list_features()):
        fit = create_fit(feature)
        (tmp_path / f"script{index}.py").write_text(
            build_script(fit, fit.build_settings(CRITERIA, 1), ["print(result)"])
        )
        signature = ast.parse(extract_source(feature.function).definitions[-1]).body[0].args
        assert signature.kwarg or set(feature.arguments) <= {parameter.arg for parameter in signature.args}, (
            feature.name
        )
    lint_command = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--no-cache",
        "--select",
        "F821,TID252",
        tmp_path,
    ]
    process = subprocess.run(lint_command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout


@pytest.mark.slow
def test_run_resumes_the_features_suite(tmp_path):
    names = ["Laplace", "Gumbel", "Weibull, density", "KroneckerNormal, density", "rewrites of reductions"]
    names += ["posterior predictive", "posterior predictive over a dimension without labels"]
    run = ec.run("features", only=names, seed=1, jobs=1, out=tmp_path)
    assert [result.verdict for result in run.results] == ["pass"] * len(names)
    stored = json.loads((tmp_path / "results.json").read_text())
    stored["results"] = [result for result in stored["results"] if result["case"] != "Weibull, density"]
    (tmp_path / "results.json").write_text(json.dumps(stored))
    assert ec.run("features", only=names, seed=1, jobs=1, out=tmp_path, resume=True).verdict == "pass"


@pytest.mark.slow
def test_build_script_reproduces_a_failure(tmp_path):
    """PyMC is given a mean that is 10 higher than the answer's."""
    original = BY_NAME["Laplace"]
    vectors = original.arguments["vectors"]
    arguments = {**original.arguments, "vectors": {**vectors, "mu": vectors["mu"] + 10}}
    run_fits([create_fit(replace(original, arguments=arguments))], CRITERIA, Execution(seed=1, out=tmp_path))
    (program,) = (tmp_path / "scripts").iterdir()
    assert "exactcheck" not in program.read_text()
    line = subprocess.check_output([sys.executable, program], text=True).splitlines()[0]
    sampled, exact = (part.rpartition("[")[2].strip("] ").replace(",", " ").split() for part in line.split("should be"))
    assert float(sampled[1]) - float(exact[1]) == pytest.approx(10, abs=0.2)  # five standard errors of a median
