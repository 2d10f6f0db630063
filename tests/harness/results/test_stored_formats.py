"""Directories that released versions wrote, which must never be regenerated.

bd99c08 wrote format 1, e9eb254 format 2, and eae70be those of release 0.3.0.
"""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import exactcheck as ec
from exactcheck.harness.comparison.changes import Changes, DensityChange
from exactcheck.harness.comparison.reading import read_changes

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1"
FORMAT_2 = FORMAT_1.with_name("format2")
RELEASE_0_3 = FORMAT_1.with_name("release_0.3.0")
EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def regenerate_report(cli, name, tmp_path, fixtures_directory=FORMAT_1):
    """Copy the fixture `name` without its pages and figures, run `report` on it, and return (copy, process)."""
    copy = shutil.copytree(
        fixtures_directory / name, tmp_path / name, ignore=shutil.ignore_patterns("figures", "report.*")
    )
    return copy, cli("report --json", copy)


def test_open_run_loads_draws_and_data_of_format_1():
    run = ec.open_run(FORMAT_1 / "run")
    assert [(result.model, result.verdict) for result in run.results] == [
        ("regression", "pass"),
        ("precision", "pass"),
        ("flat", "fail"),
    ]
    regression, midge, failing_result = run.results
    assert list(regression.idata.posterior["coefficient"].values) == ["Intercept", "expend", "frac"]
    assert regression.idata.posterior_predictive["y_new"].shape == (2, 250, 2)
    assert regression.idata.constant_data["X"].shape == (50, 3)
    assert midge.idata.observed_data["y"].values.mean() == pytest.approx(1.804, abs=1e-3)
    assert (failing_result.at_fault, failing_result.causes) == ("model", ["doubled Jacobian"])
    assert all(result.plot().axes for result in run.results)


def test_report_regenerates_a_run_of_format_1(cli, tmp_path):
    copy, process = regenerate_report(cli, "run", tmp_path)
    stored = json.loads((FORMAT_1 / "run/results.json").read_text())
    assert process.returncode == 1
    for before, after in zip(stored["results"], process.json["results"], strict=True):
        assert {key: after[key] for key in ("verdict", "findings", "table", "resolution")}.items() <= before.items()
    assert (copy / "report.html").read_text().count("<img") == 12


def test_report_regenerates_a_calibration_of_format_1(cli, tmp_path):
    copy, process = regenerate_report(cli, "calibration", tmp_path)
    stored = json.loads((FORMAT_1 / "calibration/results.json").read_text())
    assert (process.returncode, process.json["finished"], process.json["coverage"]) == (0, 12, stored["coverage"])
    assert process.json["resolution"] == pytest.approx(stored["resolution"], rel=0.2)
    assert (copy / "report.html").read_text().count("<img") == 3


@pytest.mark.parametrize("name", ["run", "features", "calibration"])
def test_report_regenerates_a_directory_of_format_2(cli, name, tmp_path):
    copy, process = regenerate_report(cli, name, tmp_path, FORMAT_2)
    expected = json.loads((FORMAT_2 / name / "results.json").read_text())
    for result in expected.get("results", []):  # these were stored without a kind
        result["reference"]["kind"] = "closed_form"
    assert (process.returncode, process.json) == (0, expected)
    stored, regenerated = ({path.relative_to(root) for path in root.rglob("*")} for root in (FORMAT_2 / name, copy))
    assert stored <= regenerated


def test_open_run_loads_draws_and_data_of_format_2():
    regression, poll = ec.open_run(FORMAT_2 / "run").results
    assert list(regression.idata.posterior["coefficient"].values) == ["Intercept", "expend", "frac"]
    assert regression.idata.constant_data["X"].shape == (50, 3)
    assert poll.plot().axes


def select_stored_fields(document, stored):
    """`document` without the fields that were added after `stored` was written."""
    if isinstance(stored, dict) and isinstance(document, dict):
        return {key: select_stored_fields(value, stored[key]) for key, value in document.items() if key in stored}
    if isinstance(stored, list) and isinstance(document, list) and len(stored) == len(document):
        return list(map(select_stored_fields, document, stored))
    return document


def list_junit_outcomes(directory):
    test_cases = ElementTree.parse(directory / "junit.xml").iter("testcase")
    return [(case.get("classname"), case.get("name"), case.find("failure") is None) for case in test_cases]


@pytest.mark.parametrize("name", ["run", "own_model", "marking", "calibration", "comparison", "run_comparison"])
def test_report_regenerates_a_directory_of_release_0_3(cli, name, tmp_path):
    original = RELEASE_0_3 / name
    generated_files = shutil.ignore_patterns("figures", "report.*", "junit.xml", "grades.csv")
    copy = shutil.copytree(original, tmp_path / name, ignore=generated_files)
    process = cli("report --json", copy)
    stored = json.loads((original / "results.json").read_text())
    assert process.returncode == EXIT_STATUS[stored["verdict"]]
    assert select_stored_fields(process.json, stored) == stored
    stored_files, new_files = ({path.relative_to(root) for path in root.rglob("*")} for root in (original, copy))
    assert new_files == stored_files
    assert list_junit_outcomes(copy) == list_junit_outcomes(original)
    stored_page, new_page = ((root / "report.html").read_text() for root in (original, copy))
    assert new_page.count("<img") == stored_page.count("<img")


@pytest.mark.parametrize("name", ["run", "own_model", "marking"])
def test_open_run_gives_draws_and_plots_of_release_0_3(name):
    run = ec.open_run(RELEASE_0_3 / name)
    assert run.plot().axes
    results_with_draws = [result for result in run.results if result.draws_file]
    assert len(results_with_draws) == len(list((RELEASE_0_3 / name / "draws").iterdir()))
    for result in results_with_draws:
        stored_draws = xr.load_dataset(RELEASE_0_3 / name / result.draws_file, group="posterior", engine="h5netcdf")
        xr.testing.assert_equal(result.idata.posterior.to_dataset(), stored_draws)
        assert result.plot().axes


def test_read_changes_restores_infinite_differences(tmp_path):
    changes = Changes(density=DensityChange(verdict="fail", largest={"log density": np.inf, "gradient": 0.5}))
    (tmp_path / "results.json").write_text(changes.model_dump_json())
    assert read_changes(tmp_path) == changes
    (tmp_path / "results.json").write_text('{"sides": 3}')
    with pytest.raises(ec.InputError, match="not the results of a comparison: sides"):
        read_changes(tmp_path)


def test_save_netcdf_writes_a_file_that_arviz_opens(exact_draws, rainfall, tmp_path):
    import arviz

    diverging = np.zeros(exact_draws["mu"].shape, bool)
    diverging[0, 1] = True
    source = arviz.from_dict({"posterior": dict(exact_draws), "sample_stats": {"diverging": diverging}})
    tree = arviz.from_netcdf(tmp_path / ec.check(source, rainfall, out=tmp_path).draws_file)
    np.testing.assert_array_equal(tree.posterior["mu"], exact_draws["mu"], strict=True)
    np.testing.assert_array_equal(tree.sample_stats["diverging"], diverging, strict=True)
    assert set(arviz.summary(tree).index) == {"mu", "sigma2"}


def test_save_netcdf_preserves_names_with_slashes(tmp_path):
    marginals = {name: stats.norm() for name in ("mg/dl", "dose/kg[a/b]", "dose/kg[c]")}
    case = ec.Case(ec.Family("ratios", lambda: ec.Independent(marginals)))
    ec.check(dict(case.posterior.draw((4, 1000), seed=1)), case, out=tmp_path)
    assert list(ec.open_run(tmp_path).results[0].load_fit().draws.arrays) == list(marginals)
