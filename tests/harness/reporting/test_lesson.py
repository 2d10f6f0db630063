"""The lesson's words and numbers, and its page in Chromium."""

import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import exactcheck as ec
from exactcheck.harness.lesson.gibbs import check_gibbs
from exactcheck.harness.lesson.lesson import write_lesson
from exactcheck.harness.lesson.quoted_numbers import QuotedNumbers
from exactcheck.harness.runner.runner import Execution

TERMS = ["MCMC", "sampler", "PyMC", "Monte Carlo standard error", "Metropolis", "warm-up", "trace", "mixing", "ESS"]
TERMS += ["NUTS", "divergence", "R-hat", "CDF", "ECDF", "log density", "gradient", "evidence", "round\\b"]
# For each plot, whether the median of the posterior, which is its curve's middle point, lies on it.
ARE_MEDIANS_PLOTTED = """[...document.querySelectorAll("#explorer-plots svg svg")].map((plot) => {
  const x = Number(plot.lastElementChild.getAttribute("d").slice(1).split(" ")[44]);
  return 0 < x && x < plot.width.baseVal.value;
})"""


def extract_prose(path):
    """The page without its headings, styles, images and code."""
    page = path.read_text()
    return re.sub(r"<(style|script|nav|title|pre|h[123])\b.*?</\1>|<img[^>]*>", "", page, flags=re.DOTALL)


def list_undefined_terms(page, terms):
    first_uses = {term: re.search(rf"(<dfn>)?\b{term}", page) for term in terms}
    return [term for term, match in first_uses.items() if not (match and match[1])]


def test_lesson_defines_each_term_before_using_it(lesson):
    long_lesson_terms = [
        "Jacobian",
        "conjugate",
        "precision",
        "degrees of freedom",
        "Gibbs",
        "hierarchical",
        "funnel",
        "centred",
        "quadrature",
    ]
    assert list_undefined_terms(extract_prose(lesson), TERMS + long_lesson_terms) == []
    assert list_undefined_terms("ESS, or <dfn>ESS</dfn>", ["ESS", "NUTS"]) == ["ESS", "NUTS"]


def test_lesson_uses_the_given_data(lesson):
    page = lesson.read_text()
    assert len(page.encode()) < 3e6
    assert page.count("<img") == len(list((lesson.parent / "figures").iterdir())) == 35
    assert "2.533" in page  # their mean
    assert "The model is at fault" in page


def test_lesson_quotes_correct_numbers(lesson):
    """By hand, 1 / (1/1000 + 72/64) is 0.888. The others were found by 30-digit quadrature."""
    text = extract_prose(lesson)
    assert "from 0.888 to 0.887" in text
    assert "to 0.971, which is 9.3% larger" in text
    assert "posterior mean of 2.726, and this one gives 2.758" in text


@given(st.lists(st.floats(1e-3, 1e3), min_size=3, max_size=3), st.integers(-20, 20))
def test_format_sum_adds_up_as_printed(terms, exponent):
    total, parts = QuotedNumbers.format_sum([term * 10.0**exponent for term in terms])
    assert Decimal(total) == sum(map(Decimal, parts))
    assert float(total) == pytest.approx(sum(terms) * 10.0**exponent, rel=2e-4, abs=0)


def test_lesson_quotes_no_smallest_ess_above_its_tables(lesson):
    section = extract_prose(lesson).partition("Eight schools each")[2]
    smallest = re.findall(r"smallest ESS of any parameter is ([\d,]*\d)", section)
    tabulated = re.findall(r'data-heading="ESS">([\d,]+)', section)
    assert len(smallest) == len(tabulated) == 2
    assert smallest[0] == tabulated[0]  # tau is the centred form's slowest parameter
    assert int(smallest[1].replace(",", "")) <= int(tabulated[1].replace(",", ""))


def test_explorer_keeps_posterior_on_plot_and_follows_back_button(lesson, chromium):
    chromium.open(lesson, 1280)
    page = chromium.page
    # 30 observations against a far and confident prior put sigma2 near 13, beyond the initial axis.
    for name, value in (("prior mean", "8"), ("prior weight", "6"), ("observations", "3")):
        page.get_by_role("slider", name=name).fill(value)
    assert chromium.evaluate(ARE_MEDIANS_PLOTTED).count(True) == 2
    caption = page.inner_text("#explorer-caption")
    page.goto(next((lesson.parent / "figures").iterdir()).as_uri())
    page.go_back()
    page.wait_for_function(
        "caption => document.getElementById('explorer-caption').innerText == caption", arg=caption, timeout=20_000
    )
    assert page.get_by_role("slider", name="observations").input_value() == "3"


def test_lesson_prints_collapsed_solution(lesson, chromium):
    solution = "document.querySelector('details ol').checkVisibility()"
    chromium.open(lesson, 700)
    assert not chromium.evaluate(solution)
    chromium.open(lesson, 700, media="print")
    assert chromium.evaluate(solution)


def test_sample_gibbs_matches_the_exact_posterior():
    """It fails with probability 0.001. The same draws do not fit the conjugate prior."""
    prior = {"mu0": 4, "tau0_sq": 0.5, "nu0": 3, "sigma0_sq": 0.5}
    result = check_gibbs(ec.Case("semi-conjugate", [1.5, 2.1, 4.0, 0.3], prior), np.random.default_rng(1))
    assert result.verdict == "pass"
    conjugate = ec.Case("conjugate", [1.5, 2.1, 4.0, 0.3], {"mu0": 4, "kappa0": 1, "nu0": 3, "sigma0_sq": 0.5})
    assert ec.check(result.load_fit().draws.arrays, conjugate).verdict == "fail"


def test_lesson_works_at_phone_width(lesson, chromium):
    chromium.open(lesson, 390)
    page = chromium.page
    above, below = (part.bounding_box() for part in page.locator("mfrac").first.locator("> *").all())
    assert above["y"] + above["height"] <= below["y"]  # a fraction is really set as one

    assert "40% of the weight" in page.inner_text("#explorer-caption")
    before = page.inner_html("#explorer-plots")
    page.get_by_role("slider", name="observations n").press("End")
    assert "has 1% of the weight" in page.inner_text("#explorer-caption")
    assert page.inner_html("#explorer-plots") != before
    assert 0 < page.get_by_role("link", name="Contents").bounding_box()["y"] < 720
    assert chromium.list_faults() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "example", "sentence"),
    [
        ("beta-binomial", "placenta", "Beta(1, 1) becomes Beta(438, 544)"),
        ("gamma-poisson", "horsekicks", "Gamma(2, 4) becomes Gamma(124, 204)"),
        ("dirichlet-multinomial", "poll", "counts as 3 earlier observations"),
        ("semi-conjugate", "midge", "Gibbs sampling"),
        ("logistic", "bioassay", "-0.86"),
        ("hierarchical-centred", "schools", "run from -3 to 28"),
    ],
)
def test_write_lesson_has_a_page_for_each_family(model, example, sentence, tmp_path, chromium):
    page, *figures = write_lesson(ec.example(example, model), Execution(1, out=tmp_path))
    assert sentence in extract_prose(page)
    assert list_undefined_terms(extract_prose(page), TERMS) == []
    assert page.read_text().count("<img") == len(figures) < 12
    chromium.open(page, 390)
    assert chromium.list_faults() == []


@pytest.mark.slow
def test_write_lesson_adds_a_regression_to_the_long_lesson(tmp_path):
    page, *_ = write_lesson(ec.example("sat", "regression"), Execution(1, out=tmp_path))
    assert "Your model: regression" in page.read_text()
