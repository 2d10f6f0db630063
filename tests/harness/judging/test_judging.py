"""Seeds are fixed and were never chosen. Each test says how often a correct judge would fail it."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import exactcheck as ec
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.families.normal.mistakes import MISTAKES
from exactcheck.harness.judging import series
from exactcheck.harness.judging.causes import MALFUNCTIONS
from exactcheck.harness.judging.decision import decide_verdict
from exactcheck.harness.judging.evidence import check_evidence
from exactcheck.harness.judging.fit_statistics import compute_statistics, pool_statistics
from exactcheck.harness.judging.rounds import judge_in_rounds
from exactcheck.harness.judging.verdict import combine_verdicts
from exactcheck.harness.selftest import catalogue, kernels, sources


def create_rng():
    return np.random.default_rng(0)


def count_failures(source, runs, alpha, dependence=None):
    judged = (
        compute_statistics(Draws(draws, dependence or source.dependence), source.case.posterior)
        for draws in source.generate_fits(runs, create_rng())
    )
    return sum(decide_verdict(statistics, alpha, 0.1).verdict == "fail" for statistics in judged)


@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
@pytest.mark.parametrize("shape", [(4, 2000), (2, 50_000)])
def test_estimate_long_run_variance_recovers_the_tau_of_ar1(rho, shape):
    """The mean of 40 estimates has a standard error under 4%. The estimator may err upwards, not downwards."""
    taus = series.estimate_long_run_variance(
        series.summarise_series(kernels.sample_ar1((40, *shape), rho, create_rng()))
    ).tau
    assert 0.9 < taus.mean() / ((1 + rho) / (1 - rho)) < 1.3


@pytest.mark.parametrize(
    "source", [s for s in sources.CONTROLS if s.kernel and s.draws < 5000], ids=lambda s: s.description
)
def test_decide_verdict_keeps_false_alarms_below_alpha(source):
    """A judge whose rate were exactly alpha would fail this with probability 1e-4."""
    assert count_failures(source, 150, alpha=0.02) <= stats.binom.isf(1e-4, 150, 0.02)


def test_decide_verdict_allows_for_coupled_chains():
    """The negative control of the last test: chains that move together, judged without saying so."""

    def sample_coupled(posterior, shape, rng):
        shared = np.repeat(rng.standard_normal((2, shape[0] // 16, shape[1])), 16, axis=1)
        return posterior.from_scores((shared + rng.standard_normal((2, *shape))) / np.sqrt(2))

    source, limit = (
        sources.FitSource("together", sample_coupled, chains=16, draws=250),
        stats.binom.isf(1e-4, 100, 0.02),
    )
    assert count_failures(source, 100, 0.02, "coupled") <= limit < count_failures(source, 100, 0.02, "chains")


def test_check_uses_the_variance_between_particle_runs(rainfall):
    scores = np.tile(create_rng().standard_normal((2, 8, 100)), 40)  # each ancestor has 40 scattered copies
    draws = rainfall.posterior.from_scores(scores)
    result = ec.check(draws, rainfall, particles=True)
    assert result.verdict != "fail"
    assert result.quantities["sigma2"].shift_error > 0.4 / np.sqrt(800)


@pytest.mark.parametrize("fault", catalogue.GRADED_FAULTS, ids=lambda fault: fault.name)
@pytest.mark.parametrize("factor", [3, 10])
def test_check_fails_injected_faults(fault, factor, exact_draws, rainfall):
    draws = fault.inject(rainfall.posterior.to_scores(exact_draws), min(factor * fault.typical_size, fault.max_size))
    result = ec.check(draws, rainfall)
    assert result.verdict == "fail"
    assert result.findings


def test_check_passes_exact_draws_with_a_result_for_each_quantity(exact_draws, rainfall):
    result = ec.check(exact_draws, rainfall)
    assert (result.verdict, result.findings) == ("pass", [])
    assert 0.02 < result.resolution < 0.1
    assert list(result.quantities) == ["mu", "sigma2", "sigma", "precision", "y_new"]


def test_check_fails_only_the_wrong_prediction(exact_draws, rainfall):
    result = ec.check(exact_draws | {"y_new": 2.386 + 1.65 * (exact_draws["y_new"] - 2.386)}, rainfall)
    assert {name for name, quantity in result.quantities.items() if quantity.verdict == "fail"} == {"y_new"}


def test_list_findings_states_the_size_of_a_shift(exact_draws, rainfall):
    finding = ec.check(exact_draws | {"sigma2": exact_draws["sigma2"] * 1.07}, rainfall).findings[0]
    # The median of 4,000 draws has a standard error of 0.55%, so this fails with probability 0.0003.
    assert finding.startswith("sigma2 is ")
    assert abs(float(finding.split()[2].rstrip("%")) - 7) < 2


@pytest.mark.parametrize("cause", [*MISTAKES, *MALFUNCTIONS], ids=lambda cause: cause.name)
def test_diagnose_failure_names_each_cause(cause):
    """A right cause is dropped when its fit test, at 0.01, raises a false alarm: so two tries of three."""
    case = catalogue.OFFSET if "float32" in cause.name else catalogue.STRONG_PRIOR
    scores = create_rng().standard_normal((3, 2, 4, 4000))
    assert sum(ec.check(catalogue.inject_cause(cause, case, z), case).causes[:1] == [cause.name] for z in scores) >= 2


def test_diagnose_failure_names_no_cause_when_none_fits(exact_draws, rainfall):
    result = ec.check(exact_draws | {"mu": exact_draws["mu"] + 0.06}, rainfall)
    assert (result.verdict, result.causes) == ("fail", [])


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda d: d | {"mu": np.where(np.arange(1000) == 7, np.nan, d["mu"])}, "NaN"),
        (lambda d: d | {"sigma2": d["sigma2"] - 0.35}, "negative"),
        (lambda d: d | {"sigma": d["sigma2"]}, "does not match"),
        (lambda d: {name: np.repeat(x[:, :1], 1000, axis=1) for name, x in d.items()}, "stuck"),
        (lambda d: d | {"mu": d["mu"] + 1e6}, "far from"),
        (lambda d: d | {"sigma2": d["sigma2"] * 1e-300}, "far from"),
        (lambda d: d | {"mu": (d["mu"] * 7).round() / 7}, "distinct values"),
    ],
)
def test_check_fails_gross_faults(corrupt, message, exact_draws, rainfall):
    result = ec.check(corrupt(exact_draws), rainfall)
    assert result.verdict == "fail"
    assert message in " ".join(result.findings)


@pytest.mark.parametrize(("shift", "verdict"), [(0.45, "inconclusive"), (0.6, "fail")])
def test_check_reports_one_shifted_chain(shift, verdict, exact_draws, rainfall):
    """A slow component with a tenth of the variance offsets a chain by 0.32 sd, so the smaller shift is not proved."""
    scores = rainfall.posterior.to_scores(exact_draws)
    scores[1, 2] += shift
    result = ec.check(rainfall.posterior.from_scores(scores), rainfall)
    assert result.verdict == verdict
    assert "chain 2" in " ".join(result.findings)


@pytest.mark.parametrize(("shift", "spread"), [(0.5, 1), (1.5, 1), (0, 1.5)])
def test_list_findings_names_no_chain_when_all_have_the_same_error(shift, spread, exact_draws, rainfall):
    result = ec.check(
        rainfall.posterior.from_scores(shift + spread * rainfall.posterior.to_scores(exact_draws)), rainfall
    )
    assert result.verdict == "fail"
    assert "in chain" not in " ".join(result.findings)


def test_check_fails_slow_chains_far_from_the_posterior(rainfall):
    scores = 3 + 0.3 * kernels.sample_ar1((2, 4, 1000), 0.998, create_rng())
    assert ec.check(rainfall.posterior.from_scores(scores), rainfall).verdict == "fail"


@pytest.mark.parametrize(
    ("n", "stuck", "chains", "is_defect"), [(2, 1, 4, False), (2, 20, 64, True), (3, 1, 4, True), (3, 1, 64, False)]
)
def test_find_stuck_chains_allows_a_rare_one_on_a_funnel(n, stuck, chains, is_defect):
    case, scores = sources.create_flat_case(n), create_rng().standard_normal((2, chains, 500))
    scores[:, :stuck] = scores[:, :stuck, :1]
    assert ("stuck chain" in ec.check(case.posterior.from_scores(scores), case).causes) == is_defect


def test_check_is_inconclusive_for_a_slow_sampler(rainfall):
    result = ec.check(next(sources.SLOW_WALK.generate_fits(1, create_rng())), rainfall)
    assert result.verdict == "inconclusive"
    assert result.draws_needed > 20_000


def test_judge_in_rounds_passes_a_slow_sampler_given_enough_rounds(rainfall):
    fits = list(sources.SLOW_WALK.generate_fits(128, create_rng()))

    def run_fit(number):
        return compute_statistics(Draws(fits[number]), rainfall.posterior)

    assert judge_in_rounds(run_fit, 0.001, 0.1, rounds=2).decision.verdict == "inconclusive"
    outcome = judge_in_rounds(run_fit, 0.001, 0.1, rounds=8)
    assert outcome.decision.verdict == "pass"
    assert outcome.decision.count == 4000 * 2 ** (outcome.rounds - 1)


def test_judge_in_rounds_detects_a_sampler_that_ignores_its_seed(rainfall):
    statistics = compute_statistics(Draws(next(sources.SLOW_WALK.generate_fits(1, create_rng()))), rainfall.posterior)
    assert [defect.kind for defect in judge_in_rounds(lambda _: statistics, 0.001, 0.1, 8).decision.defects] == [
        "duplicated"
    ]


@pytest.mark.parametrize(("variance", "verdict"), [(1, "pass"), (1.004, "fail")])
def test_judge_in_rounds_detects_a_slightly_high_variance(variance, verdict, rainfall):
    """False alarms: 0.001."""
    generator, scale = create_rng(), np.array([1, variance**0.5])[:, None, None]

    def run_fit(_):
        return compute_statistics(
            Draws(rainfall.posterior.from_scores(scale * generator.standard_normal((2, 4, 64_000)))), rainfall.posterior
        )

    assert judge_in_rounds(run_fit, 0.001, 0.001, rounds=9).decision.verdict == verdict


@given(st.integers(1, 4), st.integers(1, 300), st.integers(2, 4))
def test_pool_statistics_matches_the_statistics_of_all_chains(chains, length, fits):
    posterior = sources.RAINFALL.posterior
    draws = posterior.draw((chains * fits, length), seed=length)
    parts = [{name: x[k * chains : (k + 1) * chains] for name, x in draws.items()} for k in range(fits)]
    pooled, whole = (
        reduce(pool_statistics, (compute_statistics(Draws(part), posterior) for part in parts)),
        compute_statistics(Draws(draws), posterior),
    )
    for name, group in whole.groups.items():
        assert pooled.groups[name].sums.count == group.sums.count
        np.testing.assert_allclose(pooled.groups[name].sums.mean, group.sums.mean, atol=1e-6)
        np.testing.assert_allclose(pooled.groups[name].sums.variance, group.sums.variance, atol=1e-5)


@given(arrays(float, st.tuples(st.just(2), st.integers(1, 4), st.integers(1, 40))))
def test_check_gives_a_verdict_and_strict_json_for_any_values(values):
    result = ec.check({"mu": values[0], "sigma2": values[1]}, sources.RAINFALL)
    assert result.verdict in ("fail", "inconclusive")
    assert result.findings
    assert ec.Result.model_validate_json(result.model_dump_json()).verdict == result.verdict


@pytest.mark.parametrize("coefficients", [20, 200])
def test_check_fails_regression_faults_in_many_dimensions(coefficients):
    """False alarms: 0.001 each."""
    case = sources.create_regression_case(coefficients)
    posterior, draws = case.posterior, dict(case.posterior.draw((4, 1000), seed=0))
    centres = {name: posterior.marginal(name).mean for name in posterior.parameters[1:]}
    widened = {name: centre + 1.03 * (draws[name] - centre) for name, centre in centres.items()}
    shifted = {"beta[x7]": draws["beta[x7]"] + 0.2 * posterior.marginal("beta[x7]").sd}
    mean_field = {name: create_rng().permuted(draws[name], axis=k % 2) for k, name in enumerate(centres)}
    assert ec.check(draws, case).verdict != "fail"
    assert [ec.check(draws | fault, case).verdict for fault in (widened, shifted, mean_field)] == ["fail"] * 3


def test_check_evidence_rejects_only_a_wrong_value():
    estimates = [-35.86, -35.83, -35.85, -35.84]
    assert [check_evidence(estimates, exact, 1e-4)[0] for exact in (-35.844, -37)] == [False, True]


def test_combine_verdicts_returns_the_most_severe():
    assert [combine_verdicts(verdicts) for verdicts in (["skipped"], ["skipped", "pass"])] == ["inconclusive", "pass"]
    order = ["fail", "error", "inconclusive", "pass"]
    assert [combine_verdicts(order[k:][::-1]) for k in range(4)] == order
