"""`check --each`. Each correct file fails with probability at most 0.001, and the wrong ones are the controls."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import exactcheck as ec
from exactcheck.harness.cases.criteria import Criteria
from exactcheck.harness.families.normal.mistakes import MISTAKES
from exactcheck.harness.reporting import marking
from exactcheck.harness.results import run_directory
from exactcheck.harness.runner.checking import check_files

MISTAKE_NAME = "variance as rnorm's sd"
DATA = ec.Stats(12, 3.1, 2.4)
PRIOR = {"mu0": 1.5, "kappa0": 2, "nu0": 5, "sigma0_sq": 1.7}
CASE = ec.Case("conjugate", DATA, PRIOR)


def sample_conjugate(order, to_sd, shape, seed=0):
    """Conjugate draws as a student writes them."""
    rng, kappa, nu = np.random.default_rng(seed), 2 + 12, 5 + 12
    centre, squares = (2 * 1.5 + 12 * 3.1) / kappa, 5 * 1.7 + 11 * 2.4 + 2 * 12 / kappa * (3.1 - 1.5) ** 2
    chains, length = shape
    mu, sigma2, samples = np.full(chains, 3.1), np.full(chains, 2.4), []
    for _ in range(length + 20):
        if order == "mu first":
            mu = rng.normal(centre, to_sd(sigma2 / kappa))
        if order == "direct":
            sigma2 = squares / rng.chisquare(nu, chains)
        else:
            sigma2 = (squares + kappa * (mu - centre) ** 2) / rng.chisquare(nu + 1, chains)
        if order != "mu first":
            mu = rng.normal(centre, to_sd(sigma2 / kappa))
        samples.append((mu, sigma2))
    return dict(zip(("mu", "sigma2"), np.array(samples[20:]).transpose(1, 2, 0)))


@pytest.mark.parametrize(("index", "order"), [(0, "direct"), (1, "mu last"), (2, "mu first")])
def test_build_posterior_matches_each_form_of_the_variance_mistake(index, order):
    """Two Kolmogorov-Smirnov tests at 0.0001 on independent chains."""
    wrong_posterior = [mistake for mistake in MISTAKES if mistake.name == MISTAKE_NAME][index].build_posterior(CASE)
    scores = wrong_posterior.to_scores(sample_conjugate(order, lambda variance: variance, (20_000, 1)))
    assert min(stats.kstest(row.ravel(), "norm").pvalue for row in scores) > 1e-4
    assert (
        stats.kstest(wrong_posterior.to_scores(sample_conjugate(order, np.sqrt, (20_000, 1)))[1].ravel(), "norm").pvalue
        < 1e-9
    )
    subset = scores[:, :50]
    assert wrong_posterior.to_scores(wrong_posterior.from_scores(subset)) == pytest.approx(subset, abs=1e-6)


def save_csv(path, draws):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame({name: values.ravel() for name, values in draws.items()}).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def submissions(tmp_path_factory):
    directory = tmp_path_factory.mktemp("class")
    correct_draws = sample_conjugate("mu first", np.sqrt, (1, 5000))
    save_csv(directory / "s1.csv", correct_draws)
    (directory / "s2.csv").write_bytes(bytes(range(256)))
    save_csv(directory / "s3.csv", sample_conjugate("mu first", lambda variance: variance, (1, 5000)))
    save_csv(directory / "s10.csv", {name: values[:, :200] for name, values in correct_draws.items()})
    save_csv(directory / "=1+1.csv", {"V1": correct_draws["mu"], "V2": correct_draws["sigma2"]})
    return directory


def test_check_files_judges_each_file_independently(submissions):
    run = check_files([submissions], CASE, Criteria(), "chains")
    assert [(result.sampler, result.verdict) for result in run.results] == [
        ("=1+1.csv", "error"),
        ("s1.csv", "pass"),
        ("s2.csv", "error"),
        ("s3.csv", "fail"),
        ("s10.csv", "inconclusive"),
    ]
    assert run.results[1].resolution == ec.check(submissions / "s1.csv", CASE).resolution
    assert run.results[3].causes == [MISTAKE_NAME]
    assert "square root" in " ".join(marking.list_feedback(run.results[3]))
    assert "columns headed sigma2, mu" in " ".join(marking.list_feedback(run.results[0]))


def test_render_gradebook_escapes_file_names(tmp_path):
    names = ["=cmd().csv", "@a.csv", "007", "1e5", "3-4", 'Zoë, "Z".csv']
    run = check_files([tmp_path / name for name in names], CASE, Criteria(), "chains")
    rows = list(csv.DictReader(io.StringIO(marking.render_gradebook(run).removeprefix("\ufeff"))))
    assert [row["file"] for row in rows] == [*(f"'{name}" for name in names[:-1]), names[-1]]
    assert rows[0]["feedback"] == "'=cmd().csv: No such file or directory"


def test_check_files_labels_duplicate_names_by_path(tmp_path):
    draws = sample_conjugate("direct", np.sqrt, (1, 50))
    paths = [save_csv(tmp_path / student / "draws.csv", draws) for student in ("ann", "bob")]
    names = [result.sampler for result in check_files(paths, CASE, Criteria(), "chains").results]
    assert names == [path.as_posix() for path in paths]
    assert [result.sampler for result in check_files([tmp_path], CASE, Criteria(), "chains").results] == [
        "ann/",
        "bob/",
    ]


def test_check_reports_pooled_files(submissions):
    result = ec.check([submissions / "s1.csv", submissions / "s3.csv"], CASE)
    assert result.sampler == "2 files pooled (s1.csv to s3.csv)"
    assert result.read == ["Read 2 chains of 5,000 draws from 2 files (s1.csv, s3.csv)."]


@pytest.mark.slow
def test_check_each_writes_the_gradebook_and_report(submissions, cli, tmp_path):
    case = "--model conjugate --stats n=12,mean=3.1,variance=2.4 --prior mu0=1.5,kappa0=2,nu0=5,sigma0_sq=1.7"
    process = cli(f"check --each {case} --grades book.csv --out marked", submissions, cwd=tmp_path)
    assert process.returncode == 1
    assert "5 files: 1 passed, 1 failed, 1 inconclusive, 2 not readable." in process.stdout
    gradebook = (tmp_path / "book.csv").read_bytes()
    assert (tmp_path / "marked" / marking.GRADEBOOK).read_bytes() == gradebook
    page = (tmp_path / "marked" / "report.md").read_text()
    assert "Each file is judged by itself" in page
    assert sum(line.startswith("|") and ".csv" in line for line in page.splitlines()) >= 5
    assert cli(f"check --each {case} --grades book.csv", submissions, cwd=tmp_path).returncode == 2


@pytest.mark.parametrize("max_cached_values", [0, 10**6])
def test_check_renders_figures_from_cached_and_from_stored_draws(max_cached_values, monkeypatch, tmp_path):
    monkeypatch.setattr(run_directory, "MAX_CACHED_VALUES", max_cached_values)
    result = ec.check(CASE.posterior.draw((2, 500), seed=1), CASE, out=tmp_path)
    assert isinstance(result, ec.Result) and "<table" in result._repr_html_()
    assert (tmp_path / "report.html").read_text().count("<img") == len(list((tmp_path / "figures").iterdir())) > 0
    assert result.idata.posterior["mu"].shape == (2, 500)
    (tmp_path / result.draws_file).unlink()
    assert result.load_fit() is None
