"""The kind of a reference is stored, and no output calls an MCMC reference exact."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import exactcheck as ec
from exactcheck.analytic.posteriors.weighted import WeightedDraws
from exactcheck.harness.cases.criteria import Criteria
from exactcheck.harness.cli.check import print_grades
from exactcheck.harness.cli.run import print_run
from exactcheck.harness.results.results import Reference
from exactcheck.harness.runner.checking import check_files

FIXTURES = Path(__file__).parents[1] / "fixtures"
EXACT_WORD = re.compile(r".{0,40}\bexact\b.{0,40}", re.IGNORECASE)


def create_case(kind):
    rng = np.random.default_rng(0)
    posterior = WeightedDraws({"a": rng.normal(size=40_000), "b": rng.normal(size=40_000)})
    posterior.kind = kind
    return ec.Case(ec.Family("pair", lambda: posterior))


def create_draws(shift=0.0, draw_count=1000):
    a, b = np.random.default_rng(1).normal(size=(2, 4, draw_count))
    return {"a": a + shift, "b": b}


def read_pages(directory):
    """Return the visible text of each page and figure, by file name."""
    paths = [path for path in directory.rglob("*") if path.suffix in (".html", ".md", ".xml", ".svg", ".csv")]
    return {path.name: re.sub(r"(?s)<style>.*?</style>", "", path.read_text()) for path in paths}


@pytest.mark.parametrize(
    ("shift", "draw_count", "verdict"), [(0, 1000, "pass"), (1, 1000, "fail"), (0, 50, "inconclusive")]
)
def test_check_labels_mcmc_reference_in_every_output(shift, draw_count, verdict, tmp_path, capsys):
    result = ec.check(create_draws(shift, draw_count), create_case("mcmc"), out=tmp_path)
    run, pages = ec.open_run(tmp_path), read_pages(tmp_path)
    headline = print_run(run)
    texts = {name: pages[name] for name in ("report.html", "report.md", "junit.xml")}
    texts |= {"terminal": capsys.readouterr().out + headline, "repr": repr(result), "run": run._repr_html_()}
    texts["notebook"] = result._repr_html_()
    assert (result.verdict, result.reference.kind, run.results[0].reference.kind) == (verdict, "mcmc", "mcmc")
    assert [name for name, text in texts.items() if "cross-checked MCMC" not in text] == []
    assert EXACT_WORD.findall("\n".join([*pages.values(), *texts.values()])) == []
    assert sum("MCMC reference" in text for name, text in pages.items() if name.endswith(".svg")) == 2


def test_check_calls_integrated_reference_exact(tmp_path):
    ec.check(create_draws(), create_case("integrated"), out=tmp_path)
    text = "\n".join(read_pages(tmp_path).values())
    assert EXACT_WORD.search(text)
    assert "MCMC" not in text
    assert json.loads((tmp_path / "results.json").read_text())["results"][0]["reference"]["kind"] == "integrated"


def test_marking_labels_mcmc_reference(tmp_path, capsys):
    paths = [tmp_path / "right.npz", tmp_path / "wrong.npz"]
    for shift, path in enumerate(paths):
        np.savez(path, **create_draws(shift))
    print_grades(check_files(paths, create_case("mcmc"), Criteria(), "chains", out=tmp_path / "out"))
    pages = read_pages(tmp_path / "out") | {"terminal": capsys.readouterr().out}
    assert all("cross-checked MCMC" in pages[name] for name in ("report.html", "grades.csv", "terminal"))
    assert EXACT_WORD.findall("\n".join(pages.values())) == []


def test_comparison_labels_mcmc_reference(cli, tmp_path):
    for name, shift in (("before", 0), ("after", 1)):
        ec.check(create_draws(shift), create_case("mcmc"), out=tmp_path / name)
    assert cli("compare before after --out comparison", cwd=tmp_path).returncode == 1
    pages = read_pages(tmp_path / "comparison")
    assert all("cross-checked MCMC" in pages[name] for name in ("report.html", "report.md"))
    assert EXACT_WORD.findall("\n".join(pages.values())) == []


def test_posterior_display_labels_mcmc_reference():
    posterior = ec.exact(create_case("mcmc"))
    assert "cross-checked MCMC" in posterior._repr_html_()
    assert not EXACT_WORD.search(posterior._repr_html_())
    assert {
        axes.get_title(axes_location) for axes in posterior.plot().axes for axes_location in ("left", "center")
    } == {
        "",
        "MCMC reference density",
    }


@pytest.mark.parametrize(
    ("model", "example", "kind"),
    [
        ("conjugate", "rainfall", "closed_form"),
        ("regression", "sat", "closed_form"),
        ("semi-conjugate", "midge", "integrated"),
        ("change-point", "coal", "integrated"),
        (None, "schools", "integrated"),
        (None, "bioassay", "integrated"),
    ],
)
def test_built_in_kind_matches_kind_inferred_for_old_results(model, example, kind):
    posterior = ec.example(example, model).posterior
    assert posterior.kind == Reference.model_validate({"method": posterior.method}).kind == kind


@pytest.mark.parametrize(
    ("directory", "kind"), [("format1/run", "closed_form"), ("release_0.3.0/own_model", "integrated")]
)
def test_open_run_infers_kind(directory, kind):
    assert {result.reference.kind for result in ec.open_run(FIXTURES / directory).results} == {kind}
