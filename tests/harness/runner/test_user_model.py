"""`run --pymc-model`, end to end. A correct sampler fails the run with probability at most 0.001."""

import pytest
from scipy import stats

import exactcheck as ec

MODEL = """
import pymc as pm


def build_model():
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", alpha=2, beta=0.5), observed=[3, 7, 4])
    return model
"""
POSTERIOR = stats.gamma(2 + 14, scale=1 / (0.5 + 3))


def test_run_derives_the_reference_of_a_pymc_model_and_passes_it(cli, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    process = cli("run --pymc-model model.py:build_model --sampler pymc --seed 1 --out out --json", cwd=tmp_path)
    (result,) = process.json["results"]
    assert (process.returncode, result["verdict"], result["audit"]["status"]) == (0, "pass", "agrees")
    # A tenth of the default tolerance.
    assert result["table"]["rate"]["median"]["exact"] == pytest.approx(POSTERIOR.median(), abs=0.01 * POSTERIOR.std())
    assert ec.open_run(tmp_path / "out").results[0].idata.posterior["rate"].size == result["draws_kept"]
    assert "<img" in (tmp_path / "out/report.html").read_text()
