"""What must hold in every draw. Correct draws are judged at the default alpha of 0.001."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import exactcheck as ec
from exactcheck.harness.cases.matching import load_draws
from exactcheck.harness.judging.relations import find_violations

SHAPE = (4, 1000)


@pytest.fixture(scope="module")
def case():
    with pm.Model() as model:
        top = pm.Gamma("top", 3, 1)
        inner = pm.Uniform("inner", 0, top)
        pm.ZeroSumNormal("contrast", shape=3)
        pm.Dirichlet("share", [4, 5, 6])
        pm.Deterministic("reflected", 3 - 2 * pm.Normal("x"))
        pm.Deterministic("excess", pt.maximum(inner - 1, 0))
        pm.Deterministic("constant", pt.as_tensor(2 / 3))
    return ec.derive(model)


def create_draws(seed=0):
    rng = np.random.default_rng(seed)
    top, x, contrast = rng.gamma(3, size=SHAPE), rng.normal(size=SHAPE), rng.normal(size=(*SHAPE, 3))
    inner = top * rng.random(SHAPE)
    return {
        "top": top,
        "inner": inner,
        "contrast": contrast - contrast.mean(axis=-1, keepdims=True),
        "share": rng.dirichlet([4, 5, 6], SHAPE),
        "x": x,
        "reflected": 3 - 2 * x,
        "excess": np.maximum(inner - 1, 0),
        "constant": np.full(SHAPE, 2 / 3),
    }


def list_violations(draws, case):
    trace = load_draws(draws, case)
    return [str(defect) for defect in find_violations(trace.arrays, trace.unscored, case.posterior)]


def change_one_draw(values, new_value):
    changed = values.copy()
    changed[2, 517] = new_value
    return changed


def test_check_passes_consistent_draws_and_names_the_unscored(case):
    result = ec.check(create_draws(), case)
    assert result.verdict != "fail"
    assert any("draw by draw" in note and "excess" in note for note in result.notes)


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("reflected", lambda d: 3 + 2 * d["x"], "reflected does not follow from the parameters"),
        ("excess", lambda d: change_one_draw(d["excess"], 9.5), "excess does not follow from the parameters in 1 draw"),
        ("constant", lambda d: np.full(SHAPE, 0.7), "constant is 0.7 where it should be 0.66666667"),
        ("contrast", lambda d: change_one_draw(d["contrast"], [0.5, 0.2, -0.6]), "contrast violates its constraint"),
        ("share", lambda d: change_one_draw(d["share"], [0.3, 0.3, 0.39]), "share violates its constraint"),
        (
            "top",
            lambda d: change_one_draw(d["top"], 0.99 * d["inner"][2, 517]),
            "1 draw(s) lie where the model's density",
        ),
    ],
)
def test_check_fails_one_broken_relation(case, name, corrupt, message):
    draws = create_draws()
    result = ec.check(draws | {name: corrupt(draws)}, case)
    assert result.verdict == "fail" and message in " ".join(result.findings)


@settings(max_examples=8)
@given(st.integers(0, 2**32 - 1), st.sampled_from([2, 3, 6, "float32"]))
def test_find_violations_excuses_rounding_only(case, seed, precision):
    def round_values(values):
        return values.astype(np.float32) if precision == "float32" else values.round(precision)

    draws = {name: round_values(values) for name, values in create_draws(seed).items()}
    assert list_violations(draws, case) == []
    assert len(list_violations(draws | {"reflected": round_values(draws["reflected"] + 0.5)}, case)) == 1


def test_find_violations_accepts_a_vector_without_its_last_element(case):
    draws = create_draws()
    trace = load_draws(draws, case)
    parameters = {name: trace.arrays[name] for name in case.posterior.parameters}
    assert "share[2]" not in parameters and find_violations(parameters, {}, case.posterior) == []


def test_check_fails_a_single_impossible_count():
    with pm.Model() as model:
        pm.Binomial("k", pm.DiscreteUniform("n", 1, 6), 0.4)
    rng = np.random.default_rng(1)
    n = rng.integers(1, 7, SHAPE)
    k = rng.binomial(n, 0.4)
    assert ec.check({"n": n, "k": k}, model).verdict != "fail"
    assert ec.check({"n": change_one_draw(n, 2), "k": change_one_draw(k, 3)}, model).verdict == "fail"


def test_check_does_not_mistake_indicator_for_rounding():
    with pm.Model() as model:
        pm.Deterministic("excess", pt.maximum(pm.Normal("u", 0, 0.3), 0))
    u = np.random.default_rng(2).normal(0, 0.3, SHAPE)
    assert ec.check({"u": u, "excess": np.maximum(u, 0).round(1)}, model).verdict == "pass"
    assert ec.check({"u": u, "excess": 1.0 * (u > 0)}, model).verdict == "fail"


@pytest.mark.parametrize(("degrees_of_freedom", "verdict"), [(200, "fail"), (1, "pass")])
def test_check_fails_outlier_only_under_light_tails(degrees_of_freedom, verdict):
    with pm.Model() as model:
        pm.StudentT("x", degrees_of_freedom)
    x = np.random.default_rng(3).standard_t(degrees_of_freedom, SHAPE)
    assert ec.check({"x": change_one_draw(x, 300)}, model).verdict == verdict


def test_check_rejects_empty_vector_draws(case):
    with pytest.raises(ec.InputError, match="no draws"):
        ec.check({name: values[:, :0] for name, values in create_draws().items()}, case)
