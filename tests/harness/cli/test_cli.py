import json
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

RAINFALL = "--model conjugate --example rainfall"
STATS = "--stats n=30,mean=2.367,variance=0.5692"


def test_exact_prints_the_closed_form(cli):
    document = cli("exact --model flat --stats n=3,mean=2,variance=0.5 --level 0.9 --json").json
    assert document["log_evidence"] is None
    assert document["quantities"]["sigma2"]["mean"] is None
    assert document["quantities"]["mu"] == pytest.approx(
        {
            "mean": 2,
            "sd": None,
            "median": 2,
            "lower": 2 - 2.919986 * (0.5 / 3) ** 0.5,
            "upper": 2 + 2.919986 * (0.5 / 3) ** 0.5,
        }
    )


def test_prior_overrides_an_example_by_key(cli):
    by_rate = cli("exact --model precision --example rainfall --prior shape=3,rate=8 --json").json
    explicit = cli(f"exact --model conjugate {STATS} --prior mu0=2.5,kappa0=5,nu0=6,sigma0_sq={8 / 3} --json").json
    assert by_rate["log_evidence"] == pytest.approx(explicit["log_evidence"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --model flat --stats n=1,mean=2,variance=0", "n = 1"),
        ("run --model flat --stats n=9,mean=2,variance=0", "constant"),
        ("run --model flat --stats n=9,mean=nan,variance=1", "finite"),
        ("run --model flat --stats n=1e9,mean=0,variance=1", "limit"),
        (f"run {RAINFALL} --prior kappa0=0", "kappa0 must be positive"),
        (f"run {RAINFALL} --prior sigma0_sq=0,75", "decimals with a point"),
        (f"run {RAINFALL} --prior kapa0=2", "did you mean 'kappa0'"),
        (f"run --model conjugate {STATS}", "also needs mu0"),
        ("run --model normal --example sat", "unknown model"),
        ("run --sampler nuts", "unknown sampler"),
        ("run --sampler slice --set target_accept=0.9", "slice would ignore target_accept"),
        ("run --set target_acept=0.9", "did you mean 'target_accept'"),
        ("run --suite note", "unknown suite"),
        ("run --alpha 2", "alpha"),
        ("run --draws 0", "draws"),
        ("selftest --jobs 0", "jobs must be an integer of at least 1, not 0"),
        ("exact --pymc-model mine.py:model --data y.csv", "--data cannot be used with --pymc-model alone"),
        ("run --pymc-model analysis.ipynb:model", "analysis.ipynb is a notebook"),
        ("exact --model flat --data absent.csv", "absent.csv"),
        (f"check absent.nc {RAINFALL}", "absent.nc"),
        ("report absent", "not a run directory"),
        ("upgrade --from pymc --to=--index-url=x", "is an option"),
    ],
)
def test_main_exits_2_on_bad_input_and_writes_nothing(cli, arguments, cause, tmp_path):
    process = cli(f"{arguments} --json", cwd=tmp_path)
    assert process.returncode == 2
    assert cause in process.stderr
    assert cause in process.json["error"]
    assert not list(tmp_path.iterdir())


def test_check_exits_with_the_verdict_status(cli, exact_draws, tmp_path):
    files = {
        0: exact_draws,
        1: exact_draws | {"mu": exact_draws["mu"] + 0.1},
        3: {name: values[:, :50] for name, values in exact_draws.items()},
    }
    for status, draws in files.items():
        np.savez(tmp_path / "draws.npz", **draws)
        process = cli(f"check draws.npz {RAINFALL} --json", cwd=tmp_path)
        assert (process.returncode, process.json["format"]) == (status, 2)
        assert {"case", "model", "sampler", "verdict", "resolution", "findings", "draws_file"} <= set(
            process.json["results"][0]
        )
    assert [path.name for path in tmp_path.iterdir()] == ["draws.npz"]


def test_out_rejects_a_nonempty_directory(cli, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for arguments in ("run --sampler exact", "run --sampler exact --resume", "selftest", "lesson"):
        process = cli(f"{arguments} --out", tmp_path)
        assert (process.returncode, "not empty" in process.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_run_applies_the_expected_verdicts_of_a_suite(cli, tmp_path):
    (tmp_path / "y.csv").write_text("y\n1\n2\n4\n8\n")
    case = '[[case]]\nmodel = "flat"\ndata = "y.csv"\nsamplers = ["exact"]\n'
    for lines, status in [
        ('draws = 20\nrounds = 1\nexpect = "inconclusive"', 0),
        ('expect = { exact = "fail" }', 1),
        ("drawz = 5", 2),
    ]:
        (tmp_path / "suite.toml").write_text(case + lines)
        process = cli("run --suite", tmp_path / "suite.toml")
        assert process.returncode == status
    assert "unknown suite key 'drawz'" in process.stderr


def test_report_distinguishes_an_expected_failure_from_a_pass(cli, tmp_path):
    case = 'model = "flat"\nexample = "sat"\nsamplers = ["exact"]\ndraws = 20\nrounds = 1\nexpect = "inconclusive"'
    (tmp_path / "suite.toml").write_text(f"[[case]]\n{case}")
    assert cli("run --suite suite.toml --seed 1 --out out", cwd=tmp_path).returncode == 0
    report = (tmp_path / "out/report.md").read_text()
    assert "still no pass" in report and "Nothing needs fixing" not in report


def test_reports_escape_user_text(cli, tmp_path):
    name, column = "../<script>*x*|$a_^$[b](c)[/red]", "<b>$\\bad{$"
    rows = np.random.default_rng(0).normal(size=(20, 2))
    np.savetxt(tmp_path / "d.csv", rows, delimiter=",", header=f"y,{column}", comments="")
    lines = [f"name = {json.dumps(name)}", f"predictors = [{json.dumps(column)}]", 'response = "y"']
    (tmp_path / "s.toml").write_text('[[case]]\nmodel = "regression"\ndata = "d.csv"\n' + "\n".join(lines))
    process = cli("run --suite s.toml --sampler exact --seed 1 --out out", cwd=tmp_path)
    out = tmp_path / "out"
    assert (process.returncode, name in process.stdout) == (0, True)
    for page in (
        (out / "report.html").read_text(),
        MarkdownIt("commonmark").enable("table").render((out / "report.md").read_text()),
    ):
        assert "<script>" not in page
        assert "../&lt;script&gt;*x*|$a_^$[b](c)[/red]" in page
        assert "beta[&lt;b&gt;$\\bad{$]" in page
    assert ElementTree.parse(out / "junit.xml").find(".//testcase").get("classname") == f"{name}.regression"
    assert len(list((out / "draws").iterdir())) == 1
    assert cli("report out", cwd=tmp_path).returncode == 0


def test_fixture_asserts_on_draws_and_samplers(exactcheck, exact_draws, rainfall):
    assert exactcheck.assert_exact(exact_draws, rainfall).verdict == "pass"
    assert exactcheck.assert_passes(rainfall, "exact", seed=1).verdict == "pass"
    with pytest.raises(AssertionError, match=r"mu is .* too high"):
        exactcheck.assert_exact(exact_draws | {"mu": exact_draws["mu"] + 0.1}, rainfall)
    with pytest.raises(AssertionError, match="inconclusive"):
        exactcheck.assert_passes(rainfall, "exact", draws=10, rounds=1, seed=1)
