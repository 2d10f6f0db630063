"""Sampling calls. A stand-in for nutpie gives draws of a known distribution without compiling.

Each comparison of equal distributions fails with probability at most 0.001.
"""

import pytest

SAMPLER = """
    import numpy as np
    def sample(model, draws=500, chains=2, seed=None):
        rng = np.random.default_rng([seed, {stream}])
        x = rng.normal(size=(chains, draws, 3))
        {change}
        return dict(effect=x, total=x[..., 0] + x[..., 2])
"""
SCRIPT = """
    import nutpie
    trace = nutpie.sample(None, draws={draws})
    mean = trace["effect"].mean()
"""


def compare_samplers(project, new_change, old_change="pass", draws=500, new_stream=2):
    sources = SAMPLER.format(stream=1, change=old_change), SAMPLER.format(stream=new_stream, change=new_change)
    project.install_module("nutpie", *sources)
    return project.compare(SCRIPT.format(draws=draws))


def test_identical_draws_pass_in_one_run(project):
    change = compare_samplers(project, "pass", new_stream=1)
    assert (change.verdict, change.runs) == ("pass", 1)


def test_short_run_is_extended_and_derived_values_are_compared(project):
    change = compare_samplers(project, "pass", draws=5)
    draws_check = next(check for check in change.checks if check.kind == "draws")
    assert (change.verdict, change.runs > 1, 0 < draws_check.resolution <= 0.2) == ("pass", True, True)
    assert "mean" in {check.variable for check in change.checks}


def test_shift_that_a_short_run_cannot_show_fails_at_its_call(project):
    (check,) = compare_samplers(project, "x[..., 1] += 0.3", draws=20).problems
    assert (check.verdict, check.line, check.variable) == ("fail", 2, "effect")
    assert check.size == pytest.approx(0.3, abs=0.1)  # over four standard errors


@pytest.mark.slow
def test_chains_in_different_modes_do_not_fail(project):
    modes = "x += rng.choice([-20, 20], size=(chains, 1, 1))"
    assert compare_samplers(project, modes, modes).verdict == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("x = np.concatenate([x, x + 1], axis=1)", "went from (2, 500, 3) to (2, 1000, 3)"),
        ("x[:, ::20] = np.nan", "NaN"),
        ("x[1:] = x[0]", "copy each other"),
        ("x = np.repeat(x, 25, axis=1)[:, :draws]", "times more slowly"),
    ],
)
def test_defective_draws_fail(project, change, expected):
    check = compare_samplers(project, change).problems[0]
    assert (check.verdict, check.line, expected in check.summary) == ("fail", 2, True)
