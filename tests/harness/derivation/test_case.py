"""A user's model from end to end: files, suites, Bambi and the audit. Correct draws fail at most once in 1,000."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import exactcheck as ec

MODELS = """
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.op import Op

Y = [0.3, 1.9, -0.4, 2.6, 1.1, 0.8]


def location_scale():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 5), observed=Y)
    return model


class Doubled(Op):
    itypes = otypes = [pt.dscalar]

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(2 * inputs[0])

    def grad(self, inputs, gradients):
        return gradients  # it lacks the 2


def wrong_gradient():
    with pm.Model() as model:
        pm.StudentT("y", 4, mu=Doubled()(pm.Logistic("mu")), observed=Y)
    return model


with pm.Model() as improper:
    pm.Normal("y", pm.Flat("a") + pm.Flat("b"), observed=Y)
"""


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    (directory / "mine.py").write_text(MODELS)
    return directory


@pytest.mark.slow
def test_run_accepts_suite_of_user_models(model_directory):
    (model_directory / "suite.toml").write_text(
        'samplers = ["exact"]\n[[case]]\npymc_model = "mine.py:location_scale"\n'
        '[[case]]\npymc_model = "mine.py:improper"\n'
    )
    results = ec.run(model_directory / "suite.toml", seed=1, jobs=1).results
    assert [(result.case, result.verdict) for result in results] == [
        ("location_scale", "pass"),
        ("improper", "inconclusive"),
    ]
    assert results[0].n == 6 and 0 < results[0].reference.error <= 0.02


@pytest.mark.slow
def test_run_audits_gradient_and_advises_omitting_model_option(model_directory):
    settings = {"sampler": "pymc", "seed": 1, "jobs": 1}
    (right,), (wrong,) = (
        ec.run(f"{model_directory}/mine.py:{name}", **settings).results for name in ("location_scale", "wrong_gradient")
    )
    assert (right.verdict, right.audit.status) == ("pass", "agrees")
    assert (wrong.verdict, wrong.at_fault) == ("fail", "model") and "finite differences" in wrong.audit.detail
    case = ec.Case("flat", [0.3, 1.9, -0.4, 2.6, 1.1, 0.8], pymc_model=f"{model_directory}/mine.py:location_scale")
    assert "leave --model out" in " ".join(ec.run(case, **settings).results[0].findings)


@pytest.mark.slow
def test_report_does_not_need_model_file(cli, tmp_path):
    (tmp_path / "mine.py").write_text(MODELS)
    np.savez(tmp_path / "draws.npz", **ec.exact(f"{tmp_path}/mine.py:location_scale").draw((4, 4000), seed=1))
    refusal = cli("exact --pymc-model mine.py:improper", cwd=tmp_path)
    assert refusal.returncode == 2 and "improper" in refusal.stderr
    assert cli("check draws.npz --pymc-model mine.py:location_scale --out run", cwd=tmp_path).returncode == 0
    (tmp_path / "mine.py").unlink()
    (tmp_path / "run" / "report.html").unlink()
    assert cli("report run", cwd=tmp_path).returncode == 0
    assert "tests the sampler and not the model" in (tmp_path / "run" / "report.html").read_text()
    assert json.loads((tmp_path / "run" / "results.json").read_text())["results"][0]["reference"]["error"] > 0


@pytest.mark.slow
def test_check_accepts_bambi_model_and_saved_fit(tmp_path):
    bambi = pytest.importorskip("bambi")
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(20, 3, 120), "g": list("abcdefgh") * 15, "k": list("uvw") * 40})
    data["y"] = 0.5 * data.x + np.tile(rng.normal(0, 2, 8), 15) + rng.normal(size=120)
    model = bambi.Model("y ~ x + k + (1|g)", data)
    model.fit(draws=3000, chains=4, cores=1, random_seed=1, progressbar=False).to_netcdf(tmp_path / "fit.nc")
    result = ec.assert_exact(tmp_path / "fit.nc", model)
    assert {"Intercept", "x", "k[v]", "1|g[a]", "1|g_sigma", "sigma"} <= set(result.quantities)
    assert "Intercept" in model.backend.model.named_vars and isinstance(model.backend.model, pm.Model)
    other = bambi.Model("y ~ x + k + (1|g)", data.assign(x=data.x + 1))  # only the intercept differs
    assert ec.check(tmp_path / "fit.nc", other).verdict == "fail"
