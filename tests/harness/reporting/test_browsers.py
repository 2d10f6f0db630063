"""Every kind of page, on a phone, on a laptop and on paper."""

import shutil
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

import exactcheck as ec

pytestmark = pytest.mark.slow

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1"
KINDS = ["lesson", "run", "many cases", "check", "class", "calibration", "comparison", "two sets of draws"]
KINDS += ["short lesson", "features", "selftest", "upgrade", "broken environment"]
RECORD_FOCUS = (
    "addEventListener('focusin', ({target}) => target.dataset.outline = getComputedStyle(target).outlineStyle)"
)
CHANGED_MODEL = """import sys
import pymc as pm
with pm.Model() as build:
    pm.Normal("y", pm.Normal("x"), 0.5 if "second_environment" in sys.prefix else 1, observed=1)
"""
# An A4 page between the margins, in pixels.
PRINTED_WIDTH = 703
# Tiny words at the top and the bottom of each figure, which the printed text then shows on one page or on two.
MARK_FIGURES = """[...document.querySelectorAll("figure, #explorer-plots")].map((figure, k) => {
  figure.style.position = "relative";
  for (const end of ["top", "bottom"]) {
    const style = `position: absolute; left: 0; ${end}: 0; font-size: 4px`;
    figure.insertAdjacentHTML("beforeend", `<i style="${style}">${end}${k}x</i>`);
  }
}).length"""


@pytest.fixture(scope="module")
def sampled_pages(cli, second_environment, tmp_path_factory):
    """Of the commands that need a real sampler or a second environment. Each but the self-test has a failure."""
    directory = tmp_path_factory.mktemp("sampled")
    (directory / "mine.py").write_text(CHANGED_MODEL)
    venv.create(directory / "empty")
    quick = "--sampler pymc --chains 2 --draws 400 --tune 200 --tolerance 0.5"
    commands = {
        "features": (["run --suite features --only CAR --only kernels"], 0),
        "selftest": (["selftest"], 0),
        "upgrade": (
            [f"upgrade --pymc-model mine.py:build {quick} --from", sys.executable, "--to", second_environment],
            1,
        ),
        "broken environment": (["upgrade --model flat --example sat --from empty --to", sys.executable], 4),
    }
    for kind, (arguments, status) in commands.items():
        assert cli(*arguments, "--seed", 1, "--out", kind, cwd=directory).returncode == status
    cli("lesson --model hierarchical-centred --example schools --seed 1 --out short", cwd=directory)
    return {kind: directory / kind / "report.html" for kind in commands} | {
        "short lesson": directory / "short/lesson.html"
    }


@pytest.fixture(scope="module")
def pages(cli, lesson, many_cases, matrix_report, sampled_pages, tmp_path_factory):
    directory = tmp_path_factory.mktemp("reports")
    for name in ("run", "calibration"):
        cli("report", shutil.copytree(FORMAT_1 / name, directory / name))
    case = ec.example("rainfall")
    for name, shift in (("right", 0), ("a student with a very long name, 山田", 0.1)):
        draws = case.posterior.draw(4000, seed=len(name))
        values = np.column_stack([draws["mu"] + shift, draws["sigma2"]])
        np.savetxt(directory / f"{name}.csv", values, delimiter=",", header="mu,sigma2", comments="")
    files = sorted(directory.glob("*.csv"))
    (directory / "empty.csv").touch()
    cli("check --each --model conjugate --example rainfall --out class empty.csv", *files, cwd=directory)
    cli("compare --out draws", *files, cwd=directory)
    for name, shift in (("before", 0), ("after", 0.1)):
        draws = case.posterior.draw((4, 1000), seed=len(name))
        ec.check({**draws, "mu": draws["mu"] + shift}, case, out=directory / name)
    cli("compare before after --out comparison", cwd=directory)
    paths = {kind: directory / kind / "report.html" for kind in ("run", "class", "calibration", "comparison")}
    paths |= {"many cases": many_cases[1] / "report.html", "two sets of draws": directory / "draws" / "report.html"}
    return paths | sampled_pages | {"lesson": lesson, "check": matrix_report[2]}


@pytest.fixture(params=["chromium", "firefox"])
def browser(request):
    return request.getfixturevalue(request.param)


def find_split_figures(chromium):
    count, sheets = chromium.evaluate(MARK_FIGURES), chromium.print_to_text()
    return [k for k in range(count) if not any(f"top{k}x" in sheet and f"bottom{k}x" in sheet for sheet in sheets)]


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("kind", KINDS)
def test_page_has_no_layout_or_accessibility_faults(browser, pages, kind, width):
    browser.open(pages[kind], width)
    assert browser.evaluate("innerWidth") == width
    assert browser.list_faults() == []


@pytest.mark.parametrize("kind", KINDS)
def test_page_prints_without_clipping_or_split_figures(chromium, pages, kind):
    chromium.open(pages[kind], PRINTED_WIDTH, media="print")
    assert chromium.list_faults() == []
    assert find_split_figures(chromium) == []


@pytest.mark.parametrize("kind", KINDS)
def test_page_is_legible_in_dark_scheme(chromium, pages, kind):
    chromium.open(pages[kind], 1280, scheme="dark")
    assert chromium.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 25, 30)"
    assert chromium.list_faults() == []


@pytest.mark.parametrize("kind", ["lesson", "run", "class", "calibration"])
def test_tab_key_reaches_every_control_with_visible_focus(chromium, pages, kind):
    chromium.open(pages[kind], 390)
    chromium.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
    chromium.evaluate(RECORD_FOCUS)
    controls = "[...document.querySelectorAll('a, input, summary')]"
    for _ in range(chromium.evaluate(f"{controls}.length + document.querySelectorAll('.scroll, .eq').length")):
        chromium.page.keyboard.press("Tab")
    assert chromium.evaluate(f"{controls}.filter((x) => x.dataset.outline != 'solid').map((x) => x.outerHTML)") == []


def test_lesson_prints_on_at_most_twenty_pages(chromium, lesson):
    chromium.open(lesson, PRINTED_WIDTH, media="print")
    assert len(chromium.print_to_text()) <= 20


def test_run_report_links_verdicts_to_fits_and_back(browser, pages):
    browser.open(pages["run"], 390)
    browser.evaluate("[...document.querySelectorAll('a.badge')].at(-1).click()")
    details = "document.querySelector(':target').closest('details')"
    assert browser.evaluate(f"[{details}.open, {details}.firstChild.textContent]") == [
        True,
        "midge / precision / nutpie pass",
    ]
    browser.evaluate("document.querySelector(':target .back a').click()")
    assert browser.evaluate("document.querySelector(':target').tagName") == "HEADER"


def test_lesson_sliders_update_the_curves(browser, lesson):
    browser.open(lesson, 1280)
    curves = "document.getElementById('explorer-plots').innerHTML"
    before = browser.evaluate(curves)
    slider = "document.getElementById('slider-weight')"
    browser.evaluate(f"({slider}.stepUp(), {slider}.dispatchEvent(new Event('input', {{bubbles: true}})))")
    assert browser.evaluate(curves) != before
    assert browser.evaluate("document.querySelector('nav a').getBoundingClientRect().right") < 300


@pytest.fixture
def bad_page(tmp_path):
    (tmp_path / "bad.html").write_text(
        f"<!doctype html><pre style='overflow: auto; font-size: 11px'>{'x' * 999}</pre><input type=range>"
        "<a href=#none>there</a><p style='height: 800px; color: #aaa'></p><figure style='height: 1500px'></figure>"
        "<figure style='height: 50px'></figure>"
    )
    return tmp_path / "bad.html"


def test_list_faults_detects_a_faulty_page(browser, bad_page):
    browser.open(bad_page, 390)
    kinds = [fault.partition(":")[0] for fault in browser.list_faults()]
    assert kinds == ["clipped", "small code", "a control with no name", "low contrast", "a link to nowhere"]


def test_find_split_figures_detects_a_tall_figure(chromium, bad_page):
    chromium.open(bad_page, PRINTED_WIDTH, media="print")
    assert find_split_figures(chromium) == [0]
