"""The generator of random models, its truth, and a seeded sample of its models against `ec.exact`."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

from generated.comparison import compare_posterior
from generated.generator import generate_model
from generated.grammar import Block, Model, NormalBlock, RandomVariable, evaluate_expression, make_call
from generated.marginals import LEVELS
from generated.source import build_pymc_model, render_model
from generated.truth import MAX_ERROR, compute_truth
from generated_models import evaluate_seed

NORMAL = RandomVariable("x", "Normal", (0.0, 1.0))
UNIFORM = RandomVariable("x", "Uniform", (0.0, 1.0))
CAUCHY = RandomVariable("x", "Cauchy", (0.0, 1.0))
CONSTRAINT = make_call("switch", make_call("above", "x", 0.7), 0.0, -np.inf)
# Name: (block, quantity, its distribution).
CLOSED_FORMS = {
    "cauchy": (Block(root=CAUCHY), "x", stats.cauchy()),
    "log_divergent_variance": (Block(root=RandomVariable("x", "StudentT", (0.0, 1.0, 2.0))), "x", stats.t(2)),
    "slowly_convergent_mean": (Block(root=RandomVariable("x", "Pareto", (1.0, 1.0, 1.5))), "x", stats.pareto(1.5)),
    "singular_density": (Block(root=RandomVariable("x", "Beta", (0.0, 1.0, 0.5, 0.5))), "x", stats.beta(0.5, 0.5)),
    "jump": (Block(root=NORMAL, potentials={"p": CONSTRAINT}), "x", stats.truncnorm(0.7, np.inf)),
    "square": (Block(root=NORMAL, deterministics={"d": make_call("square", "x")}), "d", stats.chi2(1)),
    "reciprocal": (
        Block(root=RandomVariable("x", "Gamma", (0.0, 1.0, 2.0)), deterministics={"d": make_call("reciprocal", "x")}),
        "d",
        stats.invgamma(2),
    ),
    "dependent_support": (
        Block(root=UNIFORM, leaf=RandomVariable("w", "Uniform", ("x", 1.0))),
        "w",
        stats.triang(0.5, 0, 2),
    ),
    "observed_support": (
        Block(
            root=RandomVariable("x", "Pareto", (1.0, 1.0, 2.0)),
            observations=[RandomVariable("y", "Uniform", (0.0, "x"), np.array([1.0, 3.0]))],
        ),
        "x",
        stats.pareto(4, scale=3),
    ),
    "heavy_leaf": (Block(root=CAUCHY, leaf=RandomVariable("w", "Cauchy", ("x", 1.0))), "w", stats.cauchy(0, 2)),
    "scale_mixture": (
        Block(
            root=RandomVariable("x", "InverseGamma", (0.0, 3.0, 3.0)),
            leaf=RandomVariable("w", "Exponential", (0.0, "x")),
        ),
        "w",
        stats.lomax(3, scale=3),
    ),
    "hierarchy": (
        Block(
            root=NORMAL,
            leaf=RandomVariable("w", "Normal", ("x", 1.0), size=2),
            observations=[RandomVariable("y", "Normal", ("w", 1.0), np.array([[1.0, 3.0]]))],
        ),
        "w[1]",
        stats.norm(2, 0.625**0.5),  # x | y ~ N(1, 1/2) and w[1] | x, y ~ N((x + 3) / 2, 1/2).
    ),
    "dependent_discrete_support": (
        Block(
            [
                RandomVariable("k", "Binomial", (4, 0.5), state_count=5),
                RandomVariable("m", "Binomial", ("k", 0.6), state_count=5),
            ]
        ),
        "m",
        stats.binom(4, 0.3),
    ),
    "indicator": (
        Block(
            root=UNIFORM,
            leaf=RandomVariable("w", "Uniform", (0.0, 4.0)),
            deterministics={"d": make_call("above", "w", "x")},
        ),
        "d",
        stats.bernoulli(7 / 8),
    ),
    "conjugate": (
        NormalBlock("beta", 1.0, np.ones((1, 2)), 1.0, np.array([3.0]), np.ones(2)),
        "beta_contrast",
        stats.norm(2, (2 / 3) ** 0.5),
    ),
}


def make_posterior(mean, sd, quantile):
    marginal = SimpleNamespace(mean=mean, sd=sd, quantile=quantile)
    return SimpleNamespace(error=0.001, marginals=["x"], marginal=lambda name: marginal)


def list_failures(posterior, block):
    return {score.statistic for score in compare_posterior(posterior, compute_truth(Model([block]))).failures}


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_compute_truth_matches_closed_form(name):
    block, quantity, expected = CLOSED_FORMS[name]
    truth = compute_truth(Model([block]))
    marginal = truth.marginals[quantity]
    scale = expected.std() if np.isfinite(expected.std()) else np.diff(expected.ppf(stats.norm.cdf([-1, 1])))[0] / 2
    assert truth.error <= MAX_ERROR
    for actual, moment in (marginal.mean, expected.mean()), (marginal.sd, expected.std()), (marginal.scale, scale):
        assert actual == (pytest.approx(moment, abs=MAX_ERROR * scale) if np.isfinite(moment) else None)
    assert marginal.quantiles == pytest.approx(expected.ppf(LEVELS), abs=MAX_ERROR * scale)
    assert [marginal.cdf(x) for x in marginal.quantiles] == pytest.approx(expected.cdf(marginal.quantiles), abs=2e-4)


def test_compute_truth_resolves_narrow_separated_component():
    prior = RandomVariable("x", "NormalMixture", (0.0, 1.0, [0.9, 0.1], [0.0, 12.0], [1.0, 0.01]))
    marginal = compute_truth(Model([Block(root=prior)])).marginals["x"]
    assert marginal.mean == pytest.approx(1.2, abs=1e-5)
    assert marginal.quantiles[2] == pytest.approx(stats.norm(12, 0.01).ppf(0.75), abs=1e-5)


def test_compute_truth_reports_error_of_coarse_grid():
    assert compute_truth(Model([CLOSED_FORMS["heavy_leaf"][0]]), cell_counts=(8, 12)).error > MAX_ERROR


@pytest.mark.parametrize(("shift", "expected"), [(0.009, set()), (0.011, {"mean", "2.5%", "50.0%", "97.5%"})])
def test_compare_posterior_flags_shift_beyond_limit(shift, expected):
    assert list_failures(make_posterior(shift, 1.0, stats.norm(shift).ppf), Block(root=NORMAL)) == expected


def test_compare_posterior_flags_stated_infinite_moment_and_nan():
    assert list_failures(make_posterior(0.0, None, stats.cauchy.ppf), Block(root=CAUCHY)) == {"mean"}
    assert list_failures(make_posterior(0.0, np.nan, stats.norm.ppf), Block(root=NORMAL)) == {"sd"}


def test_compare_posterior_counts_unstated_moment_separately():
    comparison = compare_posterior(
        make_posterior(0.0, None, stats.norm.ppf), compute_truth(Model([Block(root=NORMAL)]))
    )
    assert (comparison.failures, comparison.unstated_moments) == ([], ["x.sd"])


@pytest.mark.parametrize(("median", "gap_count", "failure_count"), [(3.0, 1, 0), (7.0, 0, 1)])
def test_compare_posterior_scores_gap_by_cdf(median, gap_count, failure_count):
    prior = RandomVariable("x", "NormalMixture", (0.0, 1.0, [0.5, 0.5], [-8.0, 8.0], [1.0, 1.0]))
    quantiles = dict(zip(LEVELS, [stats.norm(-8).ppf(0.05), median, stats.norm(8).ppf(0.95)]))
    comparison = compare_posterior(
        make_posterior(0.0, 65**0.5, quantiles.get), compute_truth(Model([Block(root=prior)]))
    )
    assert (comparison.gap_count, len(comparison.failures)) == (gap_count, failure_count)


@pytest.mark.parametrize(("median", "expected"), [(0, set()), (1, set()), (2, {"50.0%"})])
def test_compare_posterior_scores_discrete_quantile_by_cdf(median, expected):
    prior = RandomVariable("x", "Categorical", ([0.5, 0.25, 0.25],), state_count=3)
    assert list_failures(make_posterior(None, None, dict(zip(LEVELS, [0, median, 2])).get), Block([prior])) == expected


def test_generate_model_is_reproducible_and_varied():
    sources = [render_model(generate_model(seed)) for seed in range(50)]
    assert sources == [render_model(generate_model(seed)) for seed in range(50)]
    assert len(set(sources)) == 50


@pytest.mark.parametrize("seed", range(8))
def test_build_pymc_model_matches_numpy_back_end(seed):
    model = generate_model(seed)
    pymc_model = remove_value_transforms(build_pymc_model(model))
    outputs = [pymc_model.logp(), *pymc_model.replace_rvs_by_values(pymc_model.deterministics)]
    function = pymc_model.compile_fn(
        outputs, inputs=pymc_model.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    rng = np.random.default_rng(seed)
    finite_count = 0
    for _ in range(20_000):
        values, deterministics = {}, {}
        for block in model.blocks:
            if isinstance(block, NormalBlock):
                values[block.name] = rng.normal(size=len(block.contrast))
                continue
            deterministics |= block.deterministics
            for variable in block.variables:
                is_discrete = variable.support == "integer"
                values[variable.name] = (
                    rng.integers(variable.state_count)
                    if is_discrete
                    else rng.normal(1, 2) + rng.normal(0, 0.3, variable.size)
                )
        with np.errstate(all="ignore"):
            expected = sum(block.logpdf(values) for block in model.blocks)
            if not np.isfinite(expected):
                continue
            log_density, *derived = function({name: np.asarray(value) for name, value in values.items()})
        assert log_density == pytest.approx(expected, rel=1e-6, abs=1e-6)  # PyTensor may fold constants in float32.
        for variable, actual in zip(pymc_model.deterministics, derived):
            if variable.name in deterministics:
                assert actual == pytest.approx(evaluate_expression(deterministics[variable.name], values))
        finite_count += 1
        if finite_count == 5:
            break
    assert finite_count > 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_exact_matches_truth_on_generated_model(seed):
    """If the stated errors are honest and normal, the false-alarm rate is below 6e-7 for each statistic."""
    outcome = evaluate_seed(seed)
    if outcome.status == "skipped":
        pytest.skip(outcome.detail)
    assert outcome.status in ("right", "improper refused"), str(outcome)
