"""Findings agree with the table beside them, name a hierarchy's scale first, and number chains across fits."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import exactcheck as ec
from exactcheck.analytic.marginals import Normal, StudentT, gamma
from exactcheck.analytic.posteriors.independent import Independent
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.judging.fit_statistics import compute_statistics
from exactcheck.harness.reporting.formatting import format_comparison
from exactcheck.harness.results.summary_statistics import add_summary_statistics

MARGINALS = {"normal": Normal(50, 4), "skewed": gamma(2, 3), "heavy": StudentT(2, 0, 1)}


def check(draws, posterior):
    result = ec.check(draws, ec.Case(ec.Family("test", lambda: posterior)))
    return add_summary_statistics(result, result.load_fit())


@settings(max_examples=25)
@given(st.sampled_from(list(MARGINALS)), st.sampled_from([(0.5, 1), (-0.6, 1), (3, 1), (0, 1.6), (0, 0.6), (1, 2)]))
def test_findings_quote_table(name, error):
    (shift, spread), posterior = error, Independent({"x": MARGINALS[name]})
    result = check(
        posterior.from_scores(shift + spread * np.random.default_rng(0).normal(size=(1, 4, 1000))), posterior
    )
    row = result.table["x"]
    statistic = "median" if shift else "upper" if name == "heavy" else "sd"
    expected, observed = format_comparison(row, statistic)
    (finding,) = result.select_findings("location" if shift else "scale")
    assert f"{observed} in the draws, and should be" in finding
    assert finding.endswith(expected)
    if (percentage := re.search(r"([\d.]+)% too", finding)) and statistic != "upper":
        assert float(percentage[1]) == pytest.approx(
            100 * abs(row[statistic].drawn / row[statistic].exact - 1), rel=0.05
        )


def test_scale_is_named_before_values_with_smaller_p_values():
    posterior = Independent({**{f"theta[{index}]": Normal(0, 1) for index in range(8)}, "tau": gamma(2, 3)})
    scores = np.random.default_rng(0).normal(size=(9, 4, 1000))
    scores[:8] *= 1.6
    assert check(posterior.from_scores(scores), posterior).finding_subjects[0].startswith("theta")
    scores[8] += 0.2
    result = check(posterior.from_scores(scores), posterior)
    assert (result.verdict, result.finding_subjects[0]) == ("fail", "tau")


def test_stuck_chain_is_numbered_across_fits_and_names_scale():
    posterior = ec.example("schools").posterior
    draws = {name: values.copy() for name, values in posterior.draw((4, 1000), seed=0).items()}
    for values in draws.values():
        values[3] = values[3, 0]
    statistics = compute_statistics(Draws(draws, "chains"), posterior, first_chain=68)
    assert str(statistics.defects[0]).startswith("chain 71 (counting from 0) is stuck: tau stays at")
