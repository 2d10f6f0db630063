"""What each family of counts, trials and groups reads, and what it rejects."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import exactcheck as ec
from exactcheck.analytic.posterior import ImproperPosterior
from exactcheck.analytic.posteriors.logistic_kernel import Kernel, Outcomes

BETA = {"a": 2, "b": 3}
GAMMA = {"shape": 2, "rate": 0.5}
GROUPS = {"mu0": 0, "mu_sd": 5, "tau_scale": 5}
X_OPTIONS = {"response": "y", "predictors": ["x"]}


@pytest.fixture
def load_csv(tmp_path):
    def from_text(model, text, **options):
        (path := tmp_path / "data.csv").write_text(text)
        return ec.load_case(model, data=path, **options)

    return from_text


def get_mean(case, name):
    return case.posterior.marginal(name).mean


def test_trial_data_is_equal_across_input_formats(load_csv):
    cases = [
        load_csv("beta-binomial", "cured\n1\n0\n0\n1\n1\n1\n0\n1\n", prior=BETA),
        load_csv("beta-binomial", "ward,cured,of\na,2,3\nb,3,5\n", prior=BETA, column="cured", trials="of"),
        load_csv("beta-binomial", "cured\n2\n3\n", prior=BETA, trials="4"),
        ec.load_case("beta-binomial", stats={"n": 8, "successes": 5}, prior=BETA),
        ec.Case("beta-binomial", np.arange(8) < 5, BETA),
    ]
    assert [get_mean(case, "theta") for case in cases] == pytest.approx([7 / 13] * 5)
    assert len({case.digest for case in cases}) == 1


@given(st.lists(st.integers(0, 50), min_size=1, max_size=30))
def test_count_data_agrees_with_its_statistics(counts):
    from_values = ec.Case("gamma-poisson", counts, GAMMA)
    from_statistics = ec.load_case("gamma-poisson", stats={"n": len(counts), "total": sum(counts)}, prior=GAMMA)
    assert (
        get_mean(from_values, "theta")
        == get_mean(from_statistics, "theta")
        == pytest.approx((2 + sum(counts)) / (0.5 + len(counts)))
    )
    # The evidence is that of the counts which the PyMC model observes.
    observed = ec.Case("gamma-poisson", from_statistics.get_model_inputs()["y"], GAMMA)
    assert observed.digest == from_values.digest
    assert observed.posterior.log_evidence == pytest.approx(from_statistics.posterior.log_evidence)


def test_category_data_keeps_its_labels(load_csv):
    counts, prior = {"yes, surely": 7, "no": 0, "unsure": 2}, {"a": 0.5}
    for case in (
        load_csv("dirichlet-multinomial", 'answer,votes\n"yes, surely",7\nno,0\nunsure,2\n', prior=prior),
        ec.load_case("dirichlet-multinomial", stats=counts, prior=prior),
        ec.Case("dirichlet-multinomial", pd.Series(counts), prior),
    ):
        assert [get_mean(case, f"theta[{label}]") for label in counts] == pytest.approx(
            [7.5 / 10.5, 0.5 / 10.5, 2.5 / 10.5]
        )


def test_group_data_uses_only_unique_text_as_labels(load_csv):
    options = {"prior": GROUPS, "column": "effect", "se": "se"}
    labelled = load_csv("hierarchical", "trial,effect,se\nOslo,3,1.5\nLima,-1,2\nPune,8,4.5\n", **options)
    numbered = load_csv("hierarchical", "arm,effect,se\nlow,3,1.5\nlow,-1,2\nhigh,8,4.5\n", **options)
    frame = pd.DataFrame({"effect": [3, -1, 8], "se": [1.5, 2, 4.5]}, index=["Oslo", "Lima", "Pune"])
    assert get_mean(labelled, "theta[Lima]") == get_mean(numbered, "theta[2]")
    assert ec.Case("hierarchical", frame, **options).digest == labelled.digest


def test_logistic_data_is_equivalent_when_pooled(load_csv):
    pooled = load_csv("logistic", "x,y,n\n-1,1,3\n0.5,1,2\n2,3,4\n", trials="n", **X_OPTIONS)
    single = ec.Case(
        "logistic", {"x": np.repeat([-1, 0.5, 2], [3, 2, 4]), "y": [1, 0, 0, 1, 0, 1, 1, 1, 0]}, **X_OPTIONS
    )
    assert get_mean(pooled, "beta[x]") == pytest.approx(get_mean(single, "beta[x]"), rel=1e-9)


@pytest.mark.parametrize(
    ("model", "text", "options", "cause"),
    [
        ("logistic", "x,y\n1,0\n2,0\n3,1\n4.5,1\n", X_OPTIONS, "separated: a threshold on x"),
        ("logistic", "x,y\n1,0\n2,0\n2,1\n4.5,1\n", X_OPTIONS, "separated"),
        ("logistic", "x,y\n1,1\n2,1\n4.5,1\n", X_OPTIONS, "every outcome is a success"),
        ("logistic", "x,y\n2,1\n2,0\n2,1\n", X_OPTIONS, "too few rows"),
        ("logistic", "x,y\n1,0\n2,2\n4.5,1\n", X_OPTIONS, "must be 0 or 1, but row 2 holds 2; .* --trials"),
        ("logistic", "x,y\n1,0\n2,0.5\n4.5,1\n", X_OPTIONS, "whole numbers"),
        (
            "logistic",
            "x,y,n\n1,1,4\n2,6,5\n",
            {**X_OPTIONS, "trials": "n"},
            r"row 2 has more successes \(6\) than trials \(5\)",
        ),
        ("logistic", "x,y,n\n1,1,4\n2,0,-5\n", {**X_OPTIONS, "trials": "n"}, "trials must not be negative"),
        ("beta-binomial", "y\n0\n3\n1\n", {"prior": BETA}, "must be 0 or 1"),
        ("beta-binomial", "y\n0\n3\n1\n", {"prior": BETA, "trials": "2"}, "more successes"),
        ("gamma-poisson", "y\n4\n-3\n7\n", {"prior": GAMMA}, "must not be negative, but row 2 holds -3"),
        ("gamma-poisson", "y\n4\n2.5\n7\n", {"prior": GAMMA}, "whole numbers, not fractional, but row 2 holds 2.5"),
        ("dirichlet-multinomial", "k,y\na,4\nb,-3\n", {"prior": {"a": 1}}, "negative"),
        ("dirichlet-multinomial", "k,y\na,0.4\nb,0.6\n", {"prior": {"a": 1}}, "whole numbers"),
        ("dirichlet-multinomial", "k,y\na,4\nb,9\na,2\n", {"prior": {"a": 1}}, "'a' is there more than once"),
        ("dirichlet-multinomial", "k,y\na,4\nb,9\n", {"prior": {"a": [1, 2, 3]}}, "one number or 2"),
        (
            "hierarchical",
            "g,y,s\na,4,1\nb,9,0\n",
            {"prior": GROUPS, "column": "y", "se": "s"},
            "positive, .* group b is 0",
        ),
        ("hierarchical", "g,y,s\na,4,-1\nb,9,2\n", {"prior": GROUPS, "column": "y", "se": "s"}, "must be positive"),
        ("hierarchical", "g,y,s\na,4,1\nb,9,2\n", {"prior": GROUPS, "column": "y"}, "--se"),
        ("funnel", "y\n1\n2\n", {}, "takes no data"),
    ],
)
def test_load_case_rejects_an_invalid_file(load_csv, model, text, options, cause):
    with pytest.raises(ec.InputError, match=cause):
        load_csv(model, text, **options)


@pytest.mark.parametrize(
    ("model", "stats", "prior", "cause"),
    [
        ("beta-binomial", {"n": 5, "successes": 6}, BETA, r"more successes \(6\) than trials"),
        ("beta-binomial", {"n": 5, "successes": -1}, BETA, "must not be negative"),
        ("beta-binomial", {"n": 5.5, "successes": 1}, BETA, "whole number"),
        ("gamma-poisson", {"n": 5, "total": 2.5}, GAMMA, "whole number"),
        ("gamma-poisson", {"n": 0, "total": 2}, GAMMA, "n must lie between 1"),
    ],
)
def test_load_case_rejects_invalid_statistics(model, stats, prior, cause):
    with pytest.raises(ec.InputError, match=cause):
        ec.load_case(model, stats=stats, prior=prior)


def test_separation_error_names_only_the_separating_predictors():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    table = {"a": a, "noise": noise, "b": 1e6 * b, "y": a + b > 0.3}
    with pytest.raises(ec.InputError, match="a combination of a, b has"):
        ec.Case("logistic", table, response="y", predictors=["a", "noise", "b"])


def test_separation_error_names_a_level_without_successes():
    table = {"ward": list("aaaabbbbccc"), "y": [0, 1, 1, 0, 1, 0, 0, 1, 0, 0, 0]}
    with pytest.raises(ec.InputError, match=r"separated: a threshold on ward\[c\]"):
        ec.Case("logistic", table, response="y", predictors=["ward"])


@given(st.lists(st.tuples(st.integers(-4, 4), st.booleans()), min_size=2, max_size=9), st.sampled_from([0, 2000]))
def test_find_mode_rejects_exactly_the_separated_data(rows, offset):
    x, y = np.array(rows, dtype=float).T
    kernel = Kernel(Outcomes(np.column_stack([np.ones(len(x)), x + offset]), y, np.ones(len(x)), ("one", "x")))
    low, high = x[y == 0], x[y == 1]
    if len(low) and len(high) and low.max() > high.min() and high.max() > low.min():
        assert np.isfinite(kernel.find_mode().mode).all()
    else:
        with pytest.raises(ImproperPosterior):
            kernel.find_mode()


def test_cli_exits_2_on_invalid_statistics(cli):
    process = cli("exact --model beta-binomial --stats n=5,successes=6 --prior a=1,b=1 --json")
    assert (process.returncode, process.json) == (2, {"error": "there are more successes (6) than trials (n = 5)"})
