"""Verdicts on the shapes that samplers get wrong. Each pass that is expected has a false-alarm rate of 0.001."""

import numpy as np
import pytest

import exactcheck as ec


@pytest.mark.parametrize("tolerance", [0.1, 1])
def test_check_names_a_missed_mode(tolerance):
    result = ec.check(
        {"x": np.random.default_rng(0).normal(10, 1, (4, 1000))}, ec.Case("far-modes"), tolerance=tolerance
    )
    assert result.verdict == "fail"
    assert "the left mode has 0% of the draws, and 30% of the posterior" in " ".join(result.findings)


def test_check_names_a_truncated_funnel():
    case = ec.example("schools")
    draws = case.posterior.draw(6000, seed=1)
    truncated = {name: x[draws["tau"] > 0.6][:4000].reshape(4, -1) for name, x in draws.items()}
    result = ec.check(truncated, case)
    assert result.verdict == "fail"
    assert "tau never goes below 0.6, where 12% of the posterior lies" in " ".join(result.findings)


def test_check_uses_a_tiny_last_category_as_supplied():
    """A sixth of these draws are below 1e-16, where one minus the others is noise."""
    theta = np.random.default_rng(0).dirichlet([30.05, 5.05, 0.05], (4, 1000))
    assert ec.check({"theta": theta}, ec.Case("dirichlet-multinomial", [30, 5, 0], {"a": 0.05})).verdict == "pass"


@pytest.mark.parametrize(
    ("model", "data", "prior", "draw"),
    [
        (
            "gamma-poisson",
            [0, 0, 0],
            {"shape": 0.001, "rate": 0.001},
            lambda rng, size: rng.gamma(0.001, 1 / 3.001, size),
        ),
        ("beta-binomial", [1] * 9, {"a": 0.05, "b": 0.05}, lambda rng, size: rng.beta(9.05, 0.05, size)),
        (
            "dirichlet-multinomial",
            [4, 0, 7],
            {"a": 0.002},
            lambda rng, size: rng.dirichlet([4.002, 0.002, 7.002], size),
        ),
    ],
)
def test_check_does_not_fail_exact_draws_that_underflow(model, data, prior, draw):
    result = ec.check({"theta": draw(np.random.default_rng(0), (4, 1000))}, ec.Case(model, data, prior))
    if model == "dirichlet-multinomial":  # its conditional scores are ratios of values that have underflowed
        assert result.verdict == "inconclusive"
        assert "floating point" in result.findings[0]
    else:
        assert result.verdict == "pass"


def test_check_fails_draws_that_miss_the_mass_at_a_bound():
    case = ec.Case("gamma-poisson", [0, 0, 0], {"shape": 0.001, "rate": 0.001})
    assert ec.check({"theta": np.random.default_rng(0).gamma(1, 1 / 3, (4, 1000))}, case).verdict == "fail"


@pytest.mark.slow
def test_run_passes_nutpie_only_in_the_non_centred_form(tmp_path):
    run = ec.run("geometry", "nutpie", only=["schools"], seed=1, jobs=1, out=tmp_path / "run")
    assert [(result.model, result.verdict, result.audit.status) for result in run.results] == [
        ("hierarchical", "pass", "agrees"),
        ("hierarchical-centred", "fail", "agrees"),
    ]
    assert "neck" in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("example", ["bioassay", "placenta", "horsekicks", "poll", "coal"])
def test_run_passes_pymc_on_each_example(example):
    case = ec.example(example)
    (result,) = ec.run(case, "pymc", seed=1, jobs=1).results
    assert (result.verdict, result.audit.status) == ("pass", "agrees")
    assert set(result.quantities) == set(case.posterior.marginals)
