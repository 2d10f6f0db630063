import pytest
from scipy import stats

from exactcheck.harness.selftest.results import Control, Rate, SelfTest


def test_rate_has_a_clopper_pearson_interval():
    rate = Rate.from_counts(7, 1000)
    assert (rate.lower, rate.upper) == pytest.approx(tuple(stats.binomtest(7, 1000).proportion_ci()))


@pytest.mark.parametrize(("alarms", "verdict"), [(12, "pass"), (40, "fail")])
def test_selftest_fails_with_too_many_false_alarms(alarms, verdict):
    control = Control(name="control", promised=True, false_alarms={"0.001": Rate.from_counts(alarms, 10_000)})
    empty_fields = {"passes_at_tolerance": {}, "power": [], "faults": [], "regression_power": {}}
    assert SelfTest(seed=0, command=None, created="", controls=[control], **empty_fields).verdict == verdict


@pytest.mark.slow
def test_selftest_passes_in_its_quick_form(cli):
    """Its bounds are simultaneous: a judge that only just kept its promises would fail at most 7% of the time."""
    process = cli("selftest --seed 1 --json")
    assert (process.returncode, process.json["findings"]) == (0, [])
    assert len(process.json["faults"]) >= 20
