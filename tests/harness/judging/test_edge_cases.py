"""Incorrect draws that the checks could miss, and correct draws that they could fail.

Seeds are fixed and were never chosen. Where correct draws must not fail, each check has a false-alarm rate of 0.001.
"""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import exactcheck as ec
from exactcheck.analytic.marginals import Normal
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.judging.fit_statistics import compute_statistics
from exactcheck.harness.judging.rounding import detect_roundings, resample_within_cells
from exactcheck.harness.judging.rounds import judge_in_rounds
from exactcheck.harness.selftest import catalogue, kernels, sources, synthetic, trials


def create_rng():
    return np.random.default_rng(0)


def get_verdicts(result):
    return {name: quantity.verdict for name, quantity in result.quantities.items()}


@pytest.mark.parametrize("entry", catalogue.MOMENT_PRESERVING_FAULTS, ids=lambda entry: entry.name)
def test_check_fails_faults_that_preserve_moments(entry):
    """Two of these move only the chains' means, as a slow component does, and fail once 16 chains rule that out."""
    needs_chains = entry.name.startswith(("a count too high", "chains offset"))
    source = replace(entry.source, chains=16) if needs_chains else entry.source
    result = ec.check(next(source.generate_fits(1, create_rng())), entry.case)
    assert result.verdict == "fail"
    assert result.findings


@pytest.mark.parametrize(
    "source",
    [s for s in (*sources.POORLY_MIXING_CONTROLS, *sources.REPRESENTATION_CONTROLS) if s.draws < 5000],
    ids=lambda s: s.description,
)
def test_decide_verdict_accepts_rounded_resampled_and_slow_controls(source):
    """A judge whose rate were exactly alpha would have 3 or more of 25 with probability 2e-6."""
    rows = trials.run_control_trials(trials.ALL_CONTROLS.index(source), 25, create_rng())
    assert sum(row["p"] < 0.001 for row in rows) < 3


@pytest.mark.parametrize("source", sources.POORLY_MIXING_CONTROLS, ids=lambda source: source.name)
def test_explain_inconclusive_reports_a_low_ess(source):
    result = ec.check(next(source.generate_fits(1, create_rng())), source.case)
    assert result.verdict == "inconclusive"
    assert "barely move" in result.findings[0]


@pytest.mark.parametrize("frozen", [slice(None), slice(300, 900)])
def test_find_stuck_chains_names_one_stuck_chain(frozen, exact_draws, rainfall):
    for values in exact_draws.values():
        values[1, frozen] = values[1, 0]
    assert "chain 1 (counting from 0) is stuck" in ec.check(exact_draws, rainfall).findings[0]


def test_check_reports_a_constant_parameter_as_stuck_not_rounded(exact_draws, rainfall):
    result = ec.check(exact_draws | {"sigma2": np.ones((4, 1000))}, rainfall)
    assert (result.verdict, result.causes) == ("fail", ["stuck chain"])


def test_check_tests_every_element_of_a_prediction(exact_draws, rainfall):
    predictions = np.stack(
        [rainfall.posterior.predict(exact_draws, generator)["y_new"] for generator in create_rng().spawn(3)], axis=-1
    )
    assert ec.check(exact_draws | {"y_new": predictions}, rainfall).verdict == "pass"
    wrong = ec.check(exact_draws | {"y_new": predictions + np.array([0, 0, 0.3])}, rainfall)
    assert [get_verdicts(wrong)[f"y_new[{k}]"] for k in range(3)] == ["pass", "pass", "fail"]
    assert "NaN" in ec.check(exact_draws | {"y_new": predictions * [1, np.nan, 1]}, rainfall).findings[0]


@pytest.mark.parametrize("name", ["y_new", "y.new"])
def test_check_notes_an_omitted_prediction_at_an_unknown_row(name):
    case, at = (ec.example("sat", "regression", at=rows) for rows in ([], [{"expend": 6, "frac": 20}]))
    draws = dict(case.posterior.draw((4, 1000), seed=1))
    draws[name] = draws.pop("y_new[mean]") + 10_000
    assert "is left out" in ec.check(draws, case).notes[0]
    assert get_verdicts(ec.check(draws, at))["y_new[row 1]"] == "fail"


def test_check_notes_an_omitted_prediction_of_another_length(exact_draws, rainfall):
    result = ec.check(exact_draws | {"y_new": exact_draws["y_new"][:, ::2]}, rainfall)
    assert ("y_new" in result.quantities, "y_new is left out" in result.notes[0]) == (False, True)


def test_check_compares_forms_in_posterior_sds():
    case = ec.Case("flat", ec.Stats(200_000, 0, 4))
    draws = dict(case.posterior.draw((4, 1000), seed=1))
    assert ec.check(draws | {"sigma": np.sqrt(draws["sigma2"])}, case).verdict == "pass"
    result = ec.check(draws | {"sigma": 1.001 * np.sqrt(draws["sigma2"])}, case)
    assert (get_verdicts(result)["sigma2"], get_verdicts(result)["sigma"]) == ("pass", "fail")
    assert result.quantities["sigma"].shift == pytest.approx(0.001 * 400_000**0.5, abs=0.07)


def test_check_fails_a_simplex_that_does_not_sum_to_one():
    case = ec.example("poll")
    draws = dict(case.posterior.draw((4, 1000), seed=1))
    last = list(draws)[-1]
    assert "theta violates its constraint" in ec.check(draws | {last: draws[last][::-1]}, case).findings[0]


def test_check_does_not_relate_quantities_by_name():
    marginals = {"mu": stats.norm(1, 2), "sigma": stats.gamma(50), "precision": stats.beta(3, 4)}
    case = ec.Case(ec.Family("unrelated", lambda: ec.Independent(marginals)))
    draws = dict(case.posterior.draw((4, 1000), seed=1))
    assert ec.check(draws, case).verdict == "pass"
    result = ec.check(draws | {"sigma": 1.3 * draws["sigma"]}, case)
    assert get_verdicts(result) == {"mu": "pass", "sigma": "fail", "precision": "pass"}


@pytest.mark.parametrize("coefficients", [8, 30, 200])
def test_check_names_one_wrongly_correlated_pair(coefficients):
    case = sources.create_regression_case(coefficients, condition=1)
    draws = dict(case.posterior.draw((4, 1000), seed=1))
    assert ec.check(draws, case).verdict == "pass"
    a, b = (case.posterior.marginal(name).to_score(draws[name]) for name in ("beta[x3]", "beta[x7]"))
    mixed = case.posterior.marginal("beta[x7]").from_score(0.3 * a + np.sqrt(0.91) * b)
    result = ec.check(draws | {"beta[x7]": mixed}, case)
    assert result.verdict == "fail"
    assert "beta[x3] and beta[x7] are wrongly correlated" in " ".join(result.findings)


def test_check_detects_a_wrong_direction_that_no_pair_shows():
    case = synthetic.create_case("many", ec.Independent({f"z[{k}]": Normal(0, 1) for k in range(100)}))
    z, direction = create_rng().standard_normal((100, 4, 1000)), create_rng().choice([-0.1, 0.1], 100)
    narrowed = z - 0.4 * direction[:, None, None] * np.tensordot(direction, z, axes=1)
    assert "one combination" in " ".join(ec.check(case.posterior.from_scores(narrowed), case).findings)


def test_check_does_not_pass_a_correlation_of_twice_the_tolerance():
    """At so small an alpha nothing fails, and only the bound stands between these draws and a pass."""
    case, z = synthetic.EIGHT_MEANS, create_rng().standard_normal((8, 4, 1000))
    assert ec.check(case.posterior.from_scores(z), case, alpha=1e-60).verdict == "pass"
    z[5] = 0.25 * z[2] + np.sqrt(1 - 0.25**2) * z[5]
    assert ec.check(case.posterior.from_scores(z), case, alpha=1e-60).verdict == "inconclusive"


@pytest.mark.parametrize(("decimals", "verdict"), [(3, "pass"), (1, "inconclusive")])
def test_check_allows_for_rounding(decimals, verdict, exact_draws, rainfall):
    result = ec.check({name: x.round(decimals) for name, x in exact_draws.items()}, rainfall)
    assert result.verdict == verdict
    assert ("rounding is too coarse" in " ".join(result.findings)) == (verdict == "inconclusive")
    assert ec.check({name: (x + 0.1).round(decimals) for name, x in exact_draws.items()}, rainfall).verdict == "fail"


@given(st.floats(-8, 8), st.floats(-6, 0), st.integers(3, 9))
def test_resample_within_cells_undoes_detected_rounding(log_centre, log_spread, digits):
    """False alarms: 1e-7 an example."""
    marginal = Normal(10**log_centre, 100 ** (log_centre + log_spread))
    exact = marginal.from_score(create_rng().standard_normal(1000))
    values = np.array([[float(f"{x:.{digits}g}") for x in exact]])
    if len(np.unique(values)) > 10:
        restored = resample_within_cells(values, detect_roundings({"x": values})["x"], marginal, create_rng())
        assert stats.kstest(marginal.to_score(restored[0]), "norm").pvalue > 1e-7
    assert not detect_roundings({"x": exact[None]})


def test_detect_roundings_needs_many_values_to_infer_significant_digits():
    hundredths = np.resize(np.arange(1, 10) / 100, 1000)
    few, many = (np.append(hundredths, [0.1] * count)[None] for count in (2, 50))
    assert [str(detect_roundings({"x": x})["x"]) for x in (few, many)] == [
        "to the nearest 0.01",
        "to 1 significant digits",
    ]


def test_find_outside_support_reports_invalid_counts():
    draws = synthetic.sample_exact(synthetic.COUNTS.posterior, (4, 1000), create_rng())
    assert ec.check(draws, synthetic.COUNTS).verdict == "pass"
    assert "not whole numbers" in ec.check(draws | {"k": draws["k"] + 0.25}, synthetic.COUNTS).findings[0]
    assert "outside its range" in ec.check(draws | {"on": 2 * draws["on"]}, synthetic.COUNTS).findings[0]


def test_check_includes_the_error_of_the_reference(rainfall):
    known = rainfall.posterior.from_scores(create_rng().standard_normal((2, 100_000)))
    draws = rainfall.posterior.from_scores(np.random.default_rng(1).standard_normal((2, 4, 1000)))
    precise, imprecise = (
        synthetic.create_case("by draws", ec.WeightedDraws(known, error=error)) for error in (None, 0.08)
    )
    assert [ec.check(draws, case).verdict for case in (precise, imprecise)] == ["pass", "inconclusive"]
    assert "reference's own error" in ec.check(draws, imprecise).findings[0]
    # A slow component could explain a shift of 0.14 sd in four chains, but not one of 0.24 sd.
    slightly_shifted = ec.check(draws | {"mu": draws["mu"] + 0.02}, precise)
    assert slightly_shifted.verdict == "inconclusive"
    assert re.search(r"mu is [\d.]+ too high", slightly_shifted.findings[0])
    shifted = draws | {"mu": draws["mu"] + 0.035}
    assert [ec.check(shifted, case).verdict for case in (precise, imprecise)] == ["fail", "inconclusive"]


def test_list_findings_names_a_missed_mode_and_an_unvisited_tail():
    modes, schools = ec.Case("far-modes"), ec.example("schools")
    (name,) = modes.posterior.parameters
    one_mode = modes.posterior.marginal(name).quantile(create_rng().uniform(0.5, 1, (4, 1000)))
    assert "the left mode has 0% of the draws" in ec.check({name: one_mode}, modes).findings[0]
    draws = schools.posterior.draw(8000, seed=1)
    above = {name: x[draws["tau"] > 0.6][:4000].reshape(4, -1) for name, x in draws.items()}
    assert ec.check(above, schools).findings[0] == "tau never goes below 0.6, where 12% of the posterior lies"


@pytest.mark.parametrize(("is_persistent", "verdict"), [(False, "pass"), (True, "fail")])
def test_judge_in_rounds_fails_a_small_fault_only_if_it_recurs(is_persistent, verdict, rainfall):
    generator = create_rng()

    def run_fit(number):
        scores = kernels.sample_ar1((2, 4, 1000), 0, generator)
        scores[1] += 0.1 * (is_persistent or number == 0)
        return compute_statistics(Draws(rainfall.posterior.from_scores(scores)), rainfall.posterior)

    outcome = judge_in_rounds(run_fit, 0.001, 0.1, rounds=6)
    assert (outcome.decision.verdict, outcome.statistics.fits) == (verdict, 9)


def test_judge_in_rounds_fails_a_large_fault_in_one_fit(exact_draws, rainfall):
    shifted = compute_statistics(Draws(exact_draws | {"mu": exact_draws["mu"] + 0.06}), rainfall.posterior)
    outcome = judge_in_rounds(lambda _: shifted, 0.001, 0.1, rounds=6)
    assert (outcome.decision.verdict, outcome.statistics.fits) == ("fail", 1)
