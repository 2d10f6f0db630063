"""Comparing two runs, and running two environments."""

import re
import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import exactcheck as ec
from exactcheck.harness.api import plan_fits
from exactcheck.harness.comparison import pages
from exactcheck.harness.comparison.bisect import search_releases
from exactcheck.harness.comparison.changes import EnvironmentRecord
from exactcheck.harness.comparison.compare import compare_runs
from exactcheck.harness.comparison.fits import Replicates
from exactcheck.harness.comparison.upgrade import UpgradePlan, compare_with_replicates, omit_passing_features
from exactcheck.harness.reporting.document import write_document
from exactcheck.harness.results.results import Run
from exactcheck.harness.runner.resuming import Execution

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1/run/results.json"
# Far out, the first has scores that are compressed, and the second scores that are clipped.
HEAVY_TAILED = ec.Case("flat", ec.Stats(n=12, mean=40.0, variance=9.0))
LIGHT_TAILED = ec.Case("flat", ec.Stats(n=5000, mean=1e9, variance=9.0))


@pytest.fixture(scope="module")
def baseline(rainfall):
    return ec.run(rainfall, "exact", seed=1)


def modify_run(run, efficiency=None, **changes):
    (result,) = run.results
    changes["efficiency"] = result.efficiency.model_copy(update={"sampling_seconds": 2.0} | (efficiency or {}))
    return make_run(result.model_copy(update=changes))


def make_run(*results, **options):
    metadata = {"alpha": 0.001, "tolerance": 0.1, "created": "2026-03-01T09:30:00+00:00", "planned": len(results)}
    return Run(results=results, **metadata | options)


def check_perturbed_draws(case, seed, shift=0.0, scale=1.0, stuck=0.0, chains=4):
    """Judge exact draws with mu shifted and scaled. `stuck` is the sd of a random offset of each chain."""
    draws = {name: case.posterior.draw((chains, 1000), seed=seed)[name] for name in ("mu", "sigma2")}
    mu = case.posterior.marginal("mu")
    chain_offsets = stuck * np.random.default_rng(seed).standard_normal((chains, 1))
    draws["mu"] = mu.mean + scale * (draws["mu"] - mu.mean) + (shift + chain_offsets) * mu.sd
    result = ec.check(draws, case)
    return make_run(result.model_copy(update={"settings": {"chains": chains, "draws": 1000}}))


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("pass", "fail", "fail"),
        ("pass", "inconclusive", "fail"),
        ("pass", "error", "fail"),
        ("inconclusive", "fail", "fail"),
        ("fail", "error", "fail"),
        ("fail", "fail", "pass"),
        ("error", "error", "pass"),
        ("fail", "pass", "pass"),
        ("pass", "skipped", "fail"),
        ("skipped", "fail", "fail"),
        ("skipped", "pass", "pass"),
    ],
)
def test_compare_classifies_verdict_changes(baseline, before, after, verdict):
    assert ec.compare(modify_run(baseline, verdict=before), modify_run(baseline, verdict=after)).verdict == verdict


def test_compare_accepts_either_expected_verdict(baseline):
    def get_verdict(expected):
        return ec.compare(modify_run(baseline), modify_run(baseline, verdict="fail", expected=expected)).verdict

    assert (get_verdict(["pass", "fail"]), get_verdict(["fail"])) == ("pass", "fail")


@pytest.mark.parametrize("case", [HEAVY_TAILED, LIGHT_TAILED])
@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        ({"shift": 1}, {"shift": 51}, "moved"),
        ({"shift": 1000}, {"shift": 1050}, "moved"),
        ({"shift": 25}, {"shift": -25}, "moved"),
        ({"shift": 0.5}, {"shift": 0.9}, "moved"),
        ({"scale": 1.5}, {"scale": 2.2}, "moved"),
        ({"shift": 100}, {"shift": 100, "scale": 0.2}, "moved"),
        ({"scale": 0.05, "stuck": 1}, {"scale": 0.05, "stuck": 1, "shift": 50}, "moved"),
        ({"shift": 0.5}, {"stuck": 1000}, "moved"),
        ({"shift": 100}, {"shift": 50}, "better"),
        ({"shift": 50}, {"shift": -1}, "better"),
        ({"scale": 0.3}, {"scale": 0.7}, "better"),
        ({"shift": 100}, {"shift": 100}, "known failure"),
    ],
)
def test_compare_allows_moves_only_towards_the_exact_answer(case, before, after, outcome):
    """False alarms: 0.001 for each pair."""
    changes = ec.compare(check_perturbed_draws(case, 1, **before), check_perturbed_draws(case, 2, **after))
    (change,) = changes.results
    assert (change.before != "pass", change.after, change.outcome) == (True, "fail", outcome)
    assert changes.verdict == ("fail" if outcome == "moved" else "pass")


def test_compare_describes_a_move_in_natural_units():
    """The exact posterior of mu is t with 11 degrees of freedom, centre 40 and sd 0.957."""
    (finding,) = ec.compare(
        check_perturbed_draws(HEAVY_TAILED, 1, shift=20), check_perturbed_draws(HEAVY_TAILED, 2, shift=70)
    ).findings
    assert re.search(
        r"mu moved by (49|50) posterior sd: its median went from 59\.\d+ to 10[67].*should be 40$", finding
    )


@pytest.mark.parametrize(
    "wrong",
    [{"shift": 0.4}, {"shift": 300}, {"scale": 30}, {"scale": 0.02, "stuck": 2}, {"stuck": 1e4}],
    ids=str,
)
def test_compare_passes_a_failing_fit_under_other_seeds(wrong):
    """False alarms: 0.001 for each of 10 pairs. The test above is the negative control."""
    runs = [check_perturbed_draws(LIGHT_TAILED, seed, **wrong) for seed in range(5)]
    assert {ec.compare(*pair).verdict for pair in permutations(runs, 2)} == {"pass"}


def test_compare_allows_a_margin_for_a_single_stuck_chain_and_a_variational_fit():
    def get_verdict(first, second, sampler="draws", **options):
        runs = [
            check_perturbed_draws(HEAVY_TAILED, seed, shift, **options) for seed, shift in enumerate((first, second))
        ]
        return ec.compare(*(make_run(run.results[0].model_copy(update={"sampler": sampler})) for run in runs)).verdict

    single_chain = {"scale": 0.01, "chains": 1}
    assert [get_verdict(0.5, 2, **single_chain), get_verdict(0.5, 50, **single_chain)] == ["pass", "fail"]
    assert [get_verdict(0.4, 0.8, "advi"), get_verdict(0.4, 0.8), get_verdict(0.4, 3, "advi")] == [
        "pass",
        "fail",
        "fail",
    ]


def test_compare_detects_a_move_from_a_format_1_baseline():
    old = ec.open_run(FORMAT_1)
    wrong = old.results[2]
    mu = wrong.quantities["mu"].model_copy(update={"shift": 9.0})
    moved = wrong.model_copy(update={"quantities": wrong.quantities | {"mu": mu}, "table": {}})
    assert ec.compare(FORMAT_1, old).verdict == "pass"
    assert "the error in mu went from" in ec.compare(FORMAT_1, make_run(*old.results[:2], moved)).findings[0]


def test_compare_passes_only_if_every_fit_was_compared(baseline):
    (good,) = baseline.results
    other = good.model_copy(update={"key": "other", "case": "other"})
    failing = other.model_copy(update={"verdict": "fail", "findings": ["mu is far off"]})
    crashed = good.model_copy(update={"verdict": "error", "quantities": {}, "findings": ["ImportError: no jax"]})
    fewer = good.model_copy(update={"quantities": {"mu": good.quantities["mu"]}})

    def get_outcome(before, after, **options):
        changes = ec.compare(make_run(*before), make_run(*after, **options))
        return changes.verdict, pages.format_headline(changes)

    assert get_outcome([good], [good, failing]) == ("fail", "1 new fit fails. The one fit compared is no worse.")
    assert get_outcome([good], [good, other]) == (
        "inconclusive",
        "1 new fit has no baseline. The one fit compared is no worse.",
    )
    assert get_outcome([good, other], [good])[1].startswith("1 fit is missing from the second run.")
    assert get_outcome([good], [good], planned=3) == ("inconclusive", "The comparison is incomplete.")
    assert get_outcome([good], [fewer]) == ("inconclusive", "1 fit could not be compared.")
    assert get_outcome([crashed], [crashed])[0] == "inconclusive"
    assert get_outcome([crashed], [good.model_copy(update={"verdict": "fail"})])[0] == "inconclusive"
    assert get_outcome([crashed, other], [crashed, other])[0] == "pass"
    first_section = pages.build_summary_sections(ec.compare(make_run(good), make_run(good, failing)))[0]
    assert "mu is far off" in first_section.bullets


def test_compare_runs_exempts_only_failures_that_the_first_environment_replicates(baseline):
    good, bad = (modify_run(baseline, verdict=verdict).results[0] for verdict in ("pass", "fail"))

    def get_verdict(before, after):
        return compare_runs(make_run(good), make_run(bad), replicates={good.key: Replicates(before, after)}).verdict

    assert get_verdict([good] * 5, []) == "fail"
    assert get_verdict([bad, bad, bad, good, good], [bad, good, bad, good, bad]) == "pass"
    assert get_verdict([bad, good, good, good, good], [bad] * 5) == "fail"  # Fisher's p is 7/924


def test_compare_with_replicates_allows_for_variation_between_seeds():
    """All chains of a run share an offset, which no error bar within the run can show."""
    exact = HEAVY_TAILED.posterior.draw((4, 500), seed=0)
    mu, sigma2 = exact["mu"], exact["sigma2"]

    def get_verdicts(*offsets):
        def sample_with_random_offset(seed, offset=offsets[0]):
            return {"mu": mu + 3 + offset + 0.5 * np.random.default_rng(seed).standard_normal(), "sigma2": sigma2}

        fits, criteria = plan_fits(HEAVY_TAILED, sample_with_random_offset, None, None, None, rounds=1)
        plan = UpgradePlan(fits, criteria, Execution(seed=0), announce=lambda text: None)
        first = ec.run(HEAVY_TAILED, sample_with_random_offset, seed=1, rounds=1).results[0]
        quantity = first.quantities["mu"]
        shifted_fields = {
            "drawn": tuple(x + offsets[1] for x in quantity.drawn),
            "shift": quantity.shift + min(offsets[1], 8),
        }
        second = first.model_copy(
            update={"quantities": first.quantities | {"mu": quantity.model_copy(update=shifted_fields)}}
        )
        pair = [make_run(first), make_run(second)]
        return compare_runs(*pair).verdict, compare_with_replicates(
            pair, [EnvironmentRecord(asked="here")] * 2, plan
        ).verdict

    assert get_verdicts(0, 0.7) == ("fail", "pass")
    assert get_verdicts(0, 50) == ("fail", "fail")


def test_compare_fails_on_lower_ess_only_beyond_noise(baseline):
    def get_verdict(**efficiency):
        return ec.compare(modify_run(baseline), modify_run(baseline, efficiency)).verdict

    assert [get_verdict(ess=3000), get_verdict(ess=500), get_verdict(ess=500, log_ess_error=1)] == [
        "pass",
        "fail",
        "pass",
    ]


def test_compare_fails_on_slower_time_only_with_fail_on_slower(baseline):
    runs = modify_run(baseline), modify_run(baseline, {"sampling_seconds": 40})
    assert "ESS per second fell" in ec.compare(*runs).results[0].flags[0]
    assert [ec.compare(*runs, fail_on_slower=enabled).verdict for enabled in (False, True)] == ["pass", "fail"]


def test_compare_distinguishes_changed_draws_from_a_changed_answer(baseline, rainfall):
    """False alarms: 0.001."""
    (same,), (reseeded,) = (ec.compare(baseline, ec.run(rainfall, "exact", seed=seed)).results for seed in (1, 2))
    assert (same.draws_changed, reseeded.draws_changed, reseeded.answer_changed) == (False, True, False)
    moved = {
        name: quantity.model_copy(update={"shift": 0.3}) for name, quantity in baseline.results[0].quantities.items()
    }
    assert ec.compare(baseline, modify_run(baseline, quantities=moved)).results[0].answer_changed


def test_compare_rejects_runs_with_different_priors(baseline):
    with pytest.raises(ec.InputError, match="another prior"):
        ec.compare(baseline, ec.run(ec.example("rainfall", prior={"mu0": 3}), "exact"))


def test_compare_reads_results_files_without_draws(cli, baseline, tmp_path):
    (tmp_path / "a.json").write_text(make_run(*baseline.results).model_dump_json())
    (tmp_path / "b.json").write_text(modify_run(baseline, verdict="fail", warnings=["<new>"]).model_dump_json())
    process = cli("compare a.json b.json --out out --json", cwd=tmp_path)
    assert (process.returncode, process.json["results"][0]["new_warnings"]) == (1, ["<new>"])
    report = (tmp_path / "out/report.md").read_text()
    assert "1 of 1 fit got worse" in report
    assert "Before: a.json, dated 2026-03-01 at 09:30 UTC. After: b.json, dated 2026-03-01" in report
    assert "What to do next" in report


def test_build_summary_sections_groups_fits_by_outcome(baseline, tmp_path):
    fits = [baseline.results[0].model_copy(update={"key": str(k), "case": f"case {k}"}) for k in range(100)]
    crash = {"verdict": "error", "findings": ["ImportError: <b>no jax</b>"], "quantities": {}}
    after = [fit.model_copy(update=crash) for fit in fits[:30]] + fits[48:]
    changes = ec.compare(make_run(*fits), make_run(*after))
    assert pages.format_headline(changes) == "30 of 82 fits got worse. 18 fits are missing from the second run."
    crashes, missing, *_ = pages.build_summary_sections(changes)
    assert (crashes.title, len(crashes.bullets), len(missing.bullets)) == ("Now crashing or hanging: 30 fits", 1, 1)
    write_document(tmp_path, pages.build_comparison_document(changes), changes)
    assert "&lt;b&gt;no jax" in (tmp_path / "report.html").read_text()


def test_omit_passing_features_keeps_other_fits_and_each_fits_alpha(baseline, rainfall):
    features, criteria = plan_fits("features", None, None, None, None, only=["kernels"])
    fits = [*plan_fits(rainfall, "exact", None, None, None)[0], *features[:3]]
    verdicts = ["pass", "pass", "fail", "skipped"]
    results = [baseline.results[0].model_copy(update={"key": f.key, "verdict": v}) for f, v in zip(fits, verdicts)]
    plan, run = omit_passing_features(UpgradePlan(fits, criteria, Execution(), print), make_run(*results))
    expected_keys = [fits[index].key for index in (0, 2, 3)]
    assert [fit.key for fit in plan.fits] == [result.key for result in run.results] == expected_keys
    assert plan.criteria.alpha / 3 == pytest.approx(criteria.alpha / 4)


@given(st.integers(2, 30), st.data())
def test_search_releases_brackets_the_change_and_skips_broken_releases(count, data):
    releases, first = [str(k) for k in range(count)], data.draw(st.integers(1, count - 1))
    broken = data.draw(st.sets(st.sampled_from(releases))) - {releases[0], releases[-1]}
    bisection = search_releases(
        releases, "old", lambda release: None if release in broken else "old" if int(release) < first else "new"
    )
    working = [int(release) for release in releases if release not in broken]
    assert int(bisection["first"]) == min(k for k in working if k >= first)
    assert int(bisection["last_unchanged"]) == max(k for k in working if k < first)


@pytest.mark.slow
def test_upgrade_exits_4_without_pymc(cli, tmp_path):
    import venv

    venv.create(tmp_path / "empty")
    process = cli("upgrade --model flat --example sat --json --from", tmp_path / "empty", "--to", sys.executable)
    assert process.returncode == 4
    problem = process.json["sides"]["from"]["problem"]
    assert "exited with status 1" in problem and "No module named" in problem


@pytest.mark.slow
def test_upgrade_exits_4_if_requirements_do_not_resolve(cli):
    process = cli(
        "upgrade --model flat --example sat --json --to-python 3.12 --from",
        sys.executable,
        "--to",
        "pymc==6.5.1 pytensor<2",
    )
    assert (process.returncode, "will not install" in process.json["sides"]["to"]["problem"]) == (4, True)


@pytest.mark.slow
def test_upgrade_detects_a_regression_from_pymc_5_to_6(cli, tmp_path):
    """Under PyMC 6 the default sampler fails on these data with most seeds, not all: so three copies."""
    case = '[[case]]\nname = "offset {}"\nmodel = "flat"\nstats = {{ n = 30, mean = 1e9, variance = 0.01 }}\n'
    (tmp_path / "suite.toml").write_text('samplers = ["default"]\n' + "".join(map(case.format, "abc")))
    environment_options = "--from", "pymc==5.28.5", "--to", "pymc==6.5.1 nutpie==0.16.11 numba>=0.64"
    process = cli("upgrade --suite suite.toml --seed 1 --json --out out", *environment_options, cwd=tmp_path)
    assert process.returncode == 1
    assert process.json["versions"]["pymc"] == ["5.28.5", "6.5.1"]
    changes = process.json["results"]
    assert {change["before"] for change in changes} == {"pass"}
    assert (changes[0]["settings"]["sampler"], changes[0]["settings"]["tune"]) == (["pymc", "nutpie"], [1000, 400])
