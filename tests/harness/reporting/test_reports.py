"""What a run's report says, and in what order."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import exactcheck as ec
from exactcheck.analytic.distributions.beta import Beta
from exactcheck.analytic.marginals import Normal, StudentT, gamma
from exactcheck.analytic.posteriors.gamma_poisson import NegativeBinomial
from exactcheck.harness.reporting import panels, tables
from exactcheck.harness.reporting.charts import truncate_middle
from exactcheck.harness.reporting.figures import plan_columns, select_plotted_quantities
from exactcheck.harness.reporting.pages import render_run, write_reports
from exactcheck.harness.reporting.scales import Scale
from exactcheck.harness.reporting.svg import render_svg
from exactcheck.harness.results.results import Reference

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1"
SHAPES = {
    "normal": Normal(3, 4),
    "narrow": Normal(1e9, 1e-6),
    "Cauchy": StudentT(1, 0, 1),
    "near zero": gamma(0.05, 1),
    "at both bounds": Beta(0.2, 0.2),
    "at the upper bound": Beta(30, 0.5),
    "counts": NegativeBinomial(5, 1),
    "large counts": NegativeBinomial(5, 1e-4),
    "nearly always zero": NegativeBinomial(1, 1e5),
}


def modify_results(run, changes):
    """The run with some fields of some results replaced, by position."""
    results = [result.model_copy(update=changes.get(k, {})) for k, result in enumerate(run.results)]
    return run.model_copy(update={"results": results})


def render_html(run, directory):
    write_reports(directory, run)
    return (directory / "report.html").read_text()


def test_run_report_omits_figures_for_many_passes(many_cases):
    run, out = many_cases
    page = (out / "report.html").read_text()
    assert (run.verdict, page.count("<img"), (out / "figures").exists()) == ("pass", 0, False)
    assert "flat: 45 pass" in page
    assert len(page) < 8_000 * len(run.results)


def test_build_grid_gives_speed_only_between_programs(many_cases):
    result = many_cases[0].results[0]
    rival = result.model_copy(update={"sampler": "stan"})
    grids = [tables.build_grid([result, rival.model_copy(update={"pymc_model": x})]) for x in (None, "a.stan")]
    assert ["ESS/s" in str(rows[0][-1]) for _, rows in grids] == [False, True]


def test_write_reports_puts_problems_first(many_cases, tmp_path):
    stuck = {"verdict": "inconclusive", "findings": ["the chains barely move"]}
    wrong = {"verdict": "fail", "findings": ["it is too high", "Likely cause: a slip."], "at_fault": "model"}
    page = render_html(modify_results(many_cases[0], {30: stuck, 44: wrong}), tmp_path)
    order = [
        "sample 44",
        "it is too high",
        "Likely cause",
        "sample 30",
        "barely move",
        "No sampler setting",
        "sample 0 ",
    ]
    assert [page.index(text) for text in order] == sorted(page.index(text) for text in order)
    assert not re.search("too few|needs? more draws", page)


def test_write_reports_shows_the_notes_and_reference_of_a_pass(many_cases, tmp_path):
    reference = Reference(method="importance sampling", error=0.0025)
    qualifications = {
        "notes": ["w was left out"],
        "read": ["Read column 'v'."],
        "about": "It tests x.",
        "reference": reference,
    }
    page = render_html(modify_results(many_cases[0], {7: qualifications}), tmp_path)
    assert "sample 7 / flat / exact: w was left out" in page[: page.index("<details")]
    for text in (page, (tmp_path / "report.md").read_text()):
        assert all(
            phrase in text for phrase in ("Read column", "It tests x.", "importance sampling", "0.0025 posterior sd")
        )


def test_write_reports_handles_skipped_fits_and_scripts(many_cases, tmp_path):
    without_draws = {"table": {}, "quantities": {}, "resolution": None, "draws": 0}
    skipped = {**without_draws, "verdict": "skipped", "notes": ["it needs JAX"]}
    broken = {**without_draws, "verdict": "fail", "findings": ["it is wrong"], "script": "print(1 < 2)"}
    run = modify_results(many_cases[0], {0: without_draws, 1: skipped, 2: broken})
    page = render_html(run, tmp_path)
    assert "1 of 45 fits was skipped." in page
    assert "<pre>print(1 &lt; 2)</pre>" in page
    assert run.results[0].key not in page
    assert [path.read_text() for path in (tmp_path / "scripts").iterdir()] == ["print(1 < 2)"]
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//skipped").get("message") == "it needs JAX"


def test_check_report_highlights_the_wrong_matrix_element(matrix_report):
    result, wrong, path = matrix_report
    page = path.read_text()
    assert result.verdict == "fail"
    assert f"<figcaption>{wrong}: fail</figcaption>" in page
    assert "It tests a matrix." in page
    assert "<i>" not in page
    figures = [ElementTree.parse(file) for file in sorted((path.parent / "figures").iterdir())]
    (shaded,) = [figure for figure in figures if "Location" in figure.getroot().itertext()]
    cells = [cell.get("fill") for cell in shaded.find(".//{*}svg")]
    assert [k for k, colour in enumerate(cells) if colour == "#D55E00"] == [11]
    assert "身長" in shaded.getroot().itertext()
    assert result.plot().axes


def test_select_plotted_quantities_puts_an_inconclusive_quantity_first(tmp_path):
    case = ec.example("longley", "regression")
    result = ec.check(case.posterior.draw((4, 1000), seed=1), case, out=tmp_path / "first")
    name = next(name for name in result.table if name not in select_plotted_quantities(result))
    inconclusive = result.quantities[name].model_copy(update={"verdict": "inconclusive"})
    assert (
        select_plotted_quantities(result.model_copy(update={"quantities": result.quantities | {name: inconclusive}}))[0]
        == name
    )


@pytest.mark.parametrize("factor", [1e3, 1e300])
def test_plan_columns_shows_extreme_draws_outside_the_band(factor, exact_draws, rainfall, tmp_path):
    result = ec.check(exact_draws | {"mu": factor * exact_draws["mu"]}, rainfall, out=tmp_path)
    density, ecdf, _ = plan_columns(result)[0].create_charts(result.load_fit())
    band, _, curve = ecdf.marks
    assert "100% are off this scale" in density.marks[-1].text
    assert np.abs(curve.y).max() > 0.9 > 0.1 > band.y.max()


def test_build_text_grid_states_the_unit():
    _, rows = tables.build_text_grid(ec.open_run(FORMAT_1 / "run"))
    assert [row[-1] for row in rows] == ["fail", "pass (errors under 0.22 sd)", "pass (errors under 0.22 sd)"]


def test_render_run_writes_valid_markdown_links(tmp_path):
    directory = shutil.copytree(FORMAT_1 / "run", tmp_path / "run", ignore=shutil.ignore_patterns("figures"))
    render_run(directory, ec.open_run(directory))
    text = (directory / "report.md").read_text()
    targets = re.findall(r"\]\(([^)]+)\)", text)
    assert len(targets) == 4 + 12
    assert all(
        f'id="{target[1:]}"' in text if target[0] == "#" else (directory / target).is_file() for target in targets
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_create_histogram_chart_matches_the_exact_density(shape):
    """The areas between 40,000 draws' histogram and the curve add up to about 0.03 by chance."""
    marginal = SHAPES[shape]
    values = marginal.from_score(np.random.default_rng(0).standard_normal((4, 10_000)))

    def compute_l1_distance(draws):
        bars, curve = panels.create_histogram_chart("x", marginal, draws).marks[:2]
        edges, densities = bars.x[::2], bars.y[1:-1:2]
        return np.abs(densities - np.interp((edges[1:] + edges[:-1]) / 2, curve.x, curve.y)) @ np.diff(edges)

    assert compute_l1_distance(values) < 0.06
    if shape != "nearly always zero":
        assert compute_l1_distance(np.sort(values, axis=None)[:20_000].reshape(4, -1)) > 0.5  # the lower half alone
    with np.errstate(all="ignore"):
        charts = [
            panels.create_histogram_chart("x", marginal, values),
            panels.create_ecdf_chart(marginal, values, 4e4),
            panels.create_trace_chart(marginal, values),
        ]
        assert b"nan" not in render_svg(charts)


@pytest.mark.parametrize("shape", [name for name in SHAPES if not SHAPES[name].discrete])
def test_scale_from_marginal_keeps_the_interquartile_range_visible(shape):
    scale = Scale.from_marginal(SHAPES[shape])
    assert np.ptp(scale.forward(SHAPES[shape].quantile([0.25, 0.75]))) > 0.08 * (scale.high - scale.low)


@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e9))
def test_create_axis_labels_ticks_with_their_positions(low, width):
    axis = Scale(low, low + width).create_axis()
    origin = float(axis.label.removeprefix("minus ").replace("−", "-") or 0)
    assert 2 <= len(axis.ticks) <= 5
    for position, text in axis.ticks.items():
        assert origin + float(text.replace("−", "-")) == pytest.approx(position, abs=0.01 * width, rel=0)


@given(st.text(), st.integers(5, 40))
def test_truncate_middle_keeps_both_ends(name, max_width):
    truncated = truncate_middle(name, max_width)
    assert len(truncated) <= max_width
    assert (truncated[:1], truncated[-1:]) == (name[:1], name[-1:])
