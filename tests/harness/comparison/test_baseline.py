"""A results.json that an earlier release wrote is a baseline for a run of today."""

from pathlib import Path

import pytest

import exactcheck as ec

BASELINE = Path(__file__).parents[1] / "fixtures/format1/run/results.json"


@pytest.mark.parametrize(
    ("pymc_model", "expected_outcome"),
    [(None, "same"), ("exactcheck.models.mistakes:scale_as_rate", "worse verdict")],
    ids=["correct model", "wrong model"],
)
def test_compare_matches_a_format_1_baseline_with_a_fresh_run(pymc_model, expected_outcome):
    """The settings are the baseline's, with another seed. The wrong model is the negative control.

    False alarms: 0.001 each for the verdict, a move and the efficiency.
    """
    case = ec.example("midge", "precision", pymc_model=pymc_model)
    fresh_run = ec.run(case, "nutpie", chains=2, draws=250, tolerance=0.5, seed=2, jobs=1)
    regression, midge, wrong_prior = ec.compare(BASELINE, fresh_run).results
    assert (midge.before, midge.draws_changed, midge.outcome) == ("pass", True, expected_outcome)
    assert (regression.outcome, wrong_prior.outcome) == ("missing", "missing")
