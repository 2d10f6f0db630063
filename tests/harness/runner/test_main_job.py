"""A bare `exactcheck run`, end to end. A correct sampler fails the run with probability 0.001."""

import shutil
from pathlib import Path

import arviz as az
import pytest

import exactcheck as ec


@pytest.fixture(scope="module")
def main_job(cli, tmp_path_factory):
    working_directory = tmp_path_factory.mktemp("home")
    (working_directory / "models.py").write_text("raise SystemExit('the wrong models')")
    process = cli("run --seed 1 --json", cwd=working_directory)
    (output_directory,) = (working_directory / "reports").iterdir()
    return process, output_directory


def test_run_passes_all_18_default_fits(main_job):
    process, _ = main_job
    results = process.json["results"]
    assert (process.returncode, [result["verdict"] for result in results]) == (0, ["pass"] * 18)
    assert {result["audit"]["status"] for result in results} == {"agrees"}
    assert {result["quantities"]["y_new"]["verdict"] for result in results} <= {"pass", "inconclusive"}
    assert {result["settings"]["sampler"] for result in results} == {"pymc", "nutpie"}


def test_run_writes_files_that_arviz_opens(main_job):
    process, output_directory = main_job
    for result in process.json["results"]:
        idata = az.from_netcdf(output_directory / result["draws_file"])
        assert az.summary(idata, var_names="mu")["r_hat"].astype(float).item() < 1.05
        assert (
            idata.sample_stats["diverging"].shape
            == idata.posterior_predictive["y_new"].shape
            == idata.posterior["mu"].shape
        )
        # Points synthesised from statistics are never stored as data.
        assert ("y" in idata.observed_data) == (result["case"] != "rainfall")


def test_report_regenerates_a_moved_run(main_job, cli, tmp_path):
    copy = shutil.copytree(main_job[1], tmp_path / "moved")
    stored_result = ec.open_run(copy).results[0]
    assert ec.check(stored_result.idata, ec.example("rainfall", "flat")).quantities["mu"].shift == pytest.approx(
        stored_result.quantities["mu"].shift
    )
    shutil.rmtree(copy / "figures")
    (copy / "report.html").unlink()
    assert cli("report", copy).returncode == 0
    page = (copy / "report.html").read_text()
    assert (page.count("<img"), "<h1>All 18 fits match the exact posterior.</h1>" in page) == (72, True)
    assert "exactcheck run --seed 1" in (copy / "report.md").read_text()


def test_open_run_reads_the_committed_example():
    run = ec.open_run(Path(__file__).parents[3] / "reports" / "example")
    assert [result.verdict for result in run.results] == ["pass", "pass", "fail", "fail"]
    assert ec.compare(run, run).verdict == "pass"
