"""Draws are aligned to a model by dimension name and label, or by position if they have no labels.

Each element's draws are a constant that identifies it, so these tests are exact unless they state a false-alarm rate.
"""

import json
from datetime import date

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import exactcheck as ec
from exactcheck.analytic.variables import Axis, Variable
from exactcheck.harness.cases.matching import load_draws
from exactcheck.harness.derivation.quantities import select_elements
from exactcheck.harness.draws.layout import make_index
from exactcheck.harness.readers.draws import read_draws

SHAPE = (2, 12)
DATES = pd.date_range("2020-01-01", periods=3)


def make_variable(name, role="parameter", **coords):
    """A variable of a user's model. An integer in `coords` is the length of a dimension without labels."""
    axes = []
    for dim, labels in coords.items():
        coordinate = () if isinstance(labels, int) else tuple(map(str, labels))
        length = len(coordinate) or labels
        axes.append(Axis(dim, coordinate if len(set(coordinate)) == length else make_index(length), coordinate))
    return Variable(name, tuple(axes), role=role)


def make_case(*variables, unscored_variables=()):
    posterior = ec.Independent({name: stats.norm() for variable in variables for name in variable.elements})
    parameters = tuple(name for variable in variables if variable.role == "parameter" for name in variable.elements)
    subclass = type("Declared", (ec.Independent,), {"variables": variables, "parameters": parameters})
    posterior.__class__ = subclass
    posterior.unscored_variables = unscored_variables
    return ec.Case(ec.Family("declared", lambda: posterior))


def repeat_values(values):
    return np.broadcast_to(np.asarray(values, float), (*SHAPE, *np.shape(values)))


def make_dataset(values, dims, **coords):
    return xr.Dataset({"m": (("chain", "draw", *dims), repeat_values(values))}, coords)


def load_values(source, case):
    """The constant that each quantity of `case` receives, in the model's order."""
    draws = load_draws(source, case).arrays
    return [draws[name][0, 0] for variable in case.posterior.variables for name in variable.elements]


@given(st.permutations(range(3)), st.permutations(range(3)), st.permutations(["chain", "draw", "row", "column"]))
def test_load_draws_is_invariant_to_label_and_dimension_order(row_order, column_order, dim_order):
    coords = {"row": [2, 0, 1], "column": [1, 2, 0]}
    dataset = make_dataset(np.arange(9).reshape(3, 3), ["row", "column"], **coords)
    shuffled = dataset.isel(row=row_order, column=column_order).transpose(*dim_order)
    assert load_values(shuffled, make_case(make_variable("m", **coords))) == list(range(9))


@pytest.mark.parametrize(
    ("model_labels", "draw_labels", "expected"),
    [
        ([10, 20, 30], [30.0, 10.0, 20.0], [1, 2, 0]),
        ([1.0, 2.0, 3.0], [3, 1, 2], [1, 2, 0]),
        (["1", "1.0", "01"], ["01", "1", "1.0"], [1, 2, 0]),
        (DATES.values.astype("M8[s]"), DATES.values.astype("M8[ns]")[::-1], [2, 1, 0]),
        ([date(2020, 1, day) for day in (3, 1, 2)], DATES, [2, 0, 1]),
        (np.array([1, 2, 3], "m8[D]"), np.array([48, 24, 72], "m8[h]").astype("m8[ns]"), [1, 0, 2]),
        (["a", "b", "a"], ["a", "b", "a"], [0, 1, 2]),
        ([1, 2, 1], [1.0, 2.0, 1.0], [0, 1, 2]),
        (["x", "y", "z"], [0, 1, 2], [0, 1, 2]),
        (3, ["x", "y", "z"], [0, 1, 2]),
    ],
)
def test_load_draws_matches_coordinate_values_in_memory_and_in_netcdf(model_labels, draw_labels, expected, tmp_path):
    case, dataset = make_case(make_variable("m", k=model_labels)), make_dataset(range(3), ["k"], k=draw_labels)
    dataset.to_netcdf(tmp_path / "draws.nc", group="posterior", engine="h5netcdf")
    assert load_values(dataset, case) == load_values(tmp_path / "draws.nc", case) == expected


def test_load_draws_uses_positions_without_labels():
    case = make_case(make_variable("m", group=[3, 1, 2]))
    sources = [
        {"m": repeat_values([0, 1, 2])},
        make_dataset(range(3), ["group"]),
        make_dataset(range(3), ["m_dim_0"], m_dim_0=[0, 1, 2]),
        make_dataset(range(3), ["m_dim_0"], m_dim_0=[1, 2, 3]),
        pd.DataFrame({"m.2": [1.0] * 5, "m.1": 0.0, "m.3": 2.0}),
        pd.DataFrame({"m[1]": [0.0] * 5, "m[2]": 1.0, "m[3]": 2.0, ".chain": 1}),
    ]
    assert [load_values(source, case) for source in sources] == [[0, 1, 2]] * len(sources)


def test_load_draws_reads_element_names_as_labels():
    case = make_case(make_variable("m", group=[3, 1, 2]))
    values = {"m[1]": 1.0, "m[2]": 2.0, "m[3]": 0.0}
    assert load_values({name: repeat_values(value) for name, value in values.items()}, case) == [0, 1, 2]
    table = pd.DataFrame(values, range(5))
    assert load_values(table[["m[3]", "m[1]", "m[2]"]], case) == [0, 1, 2]
    with pytest.raises(ec.InputError, match="could be labels or positions"):
        load_draws(table, case)


def test_load_draws_transposes_named_dimensions_without_labels():
    dataset = make_dataset([[0, 2], [1, 3]], ["column", "row"])
    assert load_values(dataset, make_case(make_variable("m", row=2, column=2))) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("source", "supplied"),
    [
        (make_dataset(range(3), ["year"], year=[2021, 2022, 2023]), r"year of length 3 \(2021, 2022, 2023\)"),
        (make_dataset(range(3), ["year"], year=[1, 2, 3]), r"\(1, 2, 3\)"),
        (make_dataset(range(3), ["year"], year=[2020, 2021, 2021]), r"\(2020, 2021, 2021\)"),
        (make_dataset(range(4), ["year"], year=range(2020, 2024)), "year of length 4"),
        (make_dataset(range(2), ["year"], year=[2020, 2021]), "year of length 2"),
        (make_dataset(range(3), ["cohort"], cohort=[2020, 2021, 2022]), "cohort of length 3"),
        ({"m": repeat_values(np.ones((3, 2)))}, r"length 3 \(unlabelled\) by an axis of length 2"),
        (pd.DataFrame(1.0, range(5), ["m[2021]", "m[2022]", "m[2023]"]), r"\(2021, 2022, 2023\)"),
    ],
)
@pytest.mark.parametrize("role", ["parameter", "derived"])
def test_load_draws_reports_both_layouts_of_a_mismatch(source, supplied, role):
    case = make_case(make_variable("m", role, year=[2020, 2021, 2022]), make_variable("mu"))
    with pytest.raises(ec.InputError, match=rf"the model has year of length 3 \(2020, 2021, 2022\).*{supplied}"):
        load_draws(source, case)


def test_load_draws_rejects_repeated_labels_in_another_order():
    with pytest.raises(ec.InputError, match=r"same order.*\(a, b, a\).*\(a, a, b\)"):
        load_draws(make_dataset(range(3), ["k"], k=list("aab")), make_case(make_variable("m", k=list("aba"))))


def test_load_draws_selects_the_judged_elements_of_a_whole_array():
    matrix = make_variable("m", row=["b", "a"], column=["y", "x"])
    case = make_case(select_elements(matrix, ["m[b,x]", "m[a,y]"]), unscored_variables=(matrix,))
    dataset = make_dataset([[0, 1], [2, 3]], ["row", "column"], row=["b", "a"], column=["y", "x"])
    stored = make_dataset([1, 2], ["m_element"], m_element=["b,x", "a,y"])
    for source in (dataset.transpose(..., "column", "row").sortby("row"), {"m": dataset["m"].values}, stored):
        assert load_values(source, case) == [1, 2]
    assert {name: values[0, 0] for name, values in load_draws(dataset, case).unscored.items()} == {
        "m[b,y]": 0,
        "m[a,x]": 3,
    }


def test_load_draws_keeps_names_apart_that_differ_in_case():
    case = make_case(make_variable("sigma"), make_variable("Sigma", "derived"))
    assert load_values({"Sigma": repeat_values(2), "sigma": repeat_values(1)}, case) == [1, 2]
    assert list(load_draws({"sigma": repeat_values(1)}, case).arrays) == ["sigma"]
    with pytest.raises(ec.InputError, match="no variable called sigma"):
        load_draws({"Sigma": repeat_values(2)}, case)


def test_read_draws_aligns_pooled_files(tmp_path):
    dataset = make_dataset([[0, 1], [2, 3]], ["home", "away"], home=["a", "b"], away=["a", "b"])
    files = {
        "1.nc": dataset,
        "2.nc": dataset.transpose(..., "away", "home"),
        "3.nc": dataset.assign_coords(home=[5, 6]),
    }
    for name, contents in files.items():
        contents.to_netcdf(tmp_path / name, group="posterior", engine="h5netcdf")
    assert (read_draws([tmp_path / "1.nc", tmp_path / "2.nc"], None, None).arrays["m[a,b]"] == 1).all()
    with pytest.raises(ec.InputError, match=r"1.nc has home of length 2 \(a, b\).*3.nc has home of length 2 \(5, 6\)"):
        read_draws([tmp_path / "1.nc", tmp_path / "3.nc"], None, None)


@pytest.mark.parametrize("form", ["tree", "netcdf", "json"])
def test_load_draws_names_what_is_not_judged(form, tmp_path):
    groups = {
        "posterior": ["mu", "extra", "mu_log__"],
        "posterior_predictive": ["y"],
        "predictions": ["y"],
        "prior": ["mu"],
        "sample_stats": ["lp"],
        "warmup_posterior": ["mu"],
        "observed_data": ["y"],
    }
    values = (("chain", "draw"), repeat_values(1))
    source = xr.DataTree.from_dict({group: xr.Dataset(dict.fromkeys(names, values)) for group, names in groups.items()})
    if form == "netcdf":
        source.to_netcdf(source := tmp_path / "draws.nc", engine="h5netcdf")
    elif form == "json":
        document = {group: dict.fromkeys(names, values[1].tolist()) for group, names in groups.items()}
        (source := tmp_path / "draws.json").write_text(json.dumps(document | {"posterior_attrs": {"a": 1}}))
    variables_note, groups_note = load_draws(source, make_case(make_variable("mu"))).notes
    assert variables_note.endswith(": extra, y, predictions/y.")
    assert groups_note.endswith(": prior.")


def test_check_notes_unknown_columns_but_not_counters(exact_draws, rainfall):
    chain, draw = (index.ravel() for index in np.indices((4, 1000)))
    table = pd.DataFrame({name: values.ravel() for name, values in exact_draws.items()})
    table = table.assign(chain=chain, draw=draw, index=range(4000), lp=0.5, energy__=1.5)
    assert ec.check(table, rainfall).notes == []
    # A parameter called step must not order the rows.
    result = ec.check(table.drop(columns="draw").assign(step=table["mu"], **{"z[1]": 0.0, "z[2]": 1.0}), rainfall)
    assert result.notes[0].endswith(": step, z.")
    assert result.resolution == pytest.approx(ec.check(exact_draws, rainfall).resolution)


@pytest.mark.parametrize("names", [["a\u2215b"], ["a/b"], ["a/b", "a\u2215b"], ["b[0]", "b[1]"]])
def test_open_run_preserves_variable_names(names, tmp_path):
    from exactcheck.harness.results import netcdf

    case = make_case(*map(make_variable, names))
    draws = case.posterior.draw((2, 50), seed=0)
    result = ec.check(draws, case, out=tmp_path / "out")
    reopened = netcdf.load_netcdf(next((tmp_path / "out/draws").iterdir()), result)
    assert [variable.name for variable in reopened.variables] == names
    for name in names:
        np.testing.assert_array_equal(reopened.draws.arrays[name], draws[name])


def build_labelled_model():
    with pm.Model(coords={"group": [2, 0, 1], "day": DATES[:2], "arm": ["a", "a"]}) as model:
        pm.Normal("m", [[0, 3], [6, 9], [12, 15]], dims=("group", "day"))
        pm.Normal("b[0]", -5)
        pm.Normal("b[1]", [20, 30], dims="arm")
    return model


def sample_labelled_model(seed, first_day=DATES[0]):
    rng, shape = np.random.default_rng(seed), (4, 1000)
    variables = {
        "m": (("chain", "draw", "group", "day"), rng.normal([[0, 3], [6, 9], [12, 15]], size=(*shape, 3, 2))),
        "b[0]": (("chain", "draw"), rng.normal(-5, size=shape)),
        "b[1]": (("chain", "draw", "arm"), rng.normal([20, 30], size=(*shape, 2))),
        "unknown": (("chain", "draw"), rng.normal(size=shape)),
    }
    coords = {"group": [2.0, 0.0, 1.0], "day": pd.date_range(first_day, periods=2), "arm": ["a", "a"]}
    return xr.Dataset(variables, coords).sortby("group").transpose(..., "day", "group")


@pytest.mark.slow
def test_check_and_run_align_draws_to_a_pymc_model(tmp_path, monkeypatch):
    """False alarms: 0.003. Draws without their labels are the negative control."""
    monkeypatch.setenv("PYTENSOR_FLAGS", "mode=FAST_COMPILE")
    model, draws = build_labelled_model(), sample_labelled_model(0)
    assert ec.check(draws, model, out=tmp_path / "out").verdict == "pass"
    assert ec.check(next((tmp_path / "out/draws").iterdir()), model).verdict == "pass"
    assert ec.check(draws.drop_vars("group"), model).verdict == "fail"
    samplers = [lambda seed: sample_labelled_model(seed), lambda seed: sample_labelled_model(seed, DATES[1])]
    aligned, mismatched = (ec.run(model, sampler, seed=1, jobs=1).results[0] for sampler in samplers)
    assert (aligned.verdict, mismatched.verdict) == ("pass", "error")
    assert aligned.notes[0].endswith(": unknown.")
    assert "the labels differ" in mismatched.findings[0]


def sample_reversed_regression(X, y, seed):
    """Exact draws under the flat prior (Gelman et al., Bayesian Data Analysis, 14.2), with `beta` in reverse order."""
    rng, shape = np.random.default_rng(seed), (4, 1000)
    estimate, (squares,), *_ = np.linalg.lstsq(X, y)
    sigma2 = squares / rng.chisquare(len(y) - X.shape[1], shape)
    noise = rng.multivariate_normal(np.zeros(X.shape[1]), np.linalg.inv(X.T @ X), shape)
    variables = {
        "sigma2": (("chain", "draw"), sigma2),
        "log_sigma2": (("chain", "draw"), np.log(sigma2)),  # the model's free variable, which predictions need
        "beta": (("chain", "draw", "k"), estimate + np.sqrt(sigma2)[..., None] * noise),
    }
    return xr.Dataset(variables, {"k": ["Intercept", "expend", "frac"]}).isel(k=[2, 1, 0])


@pytest.mark.slow
def test_run_predicts_from_aligned_draws():
    """False alarms: 0.001."""
    result = ec.run(ec.example("sat", "regression"), sample_reversed_regression, seed=1, jobs=1).results[0]
    assert (result.verdict, result.quantities["y_new[mean]"].verdict) == ("pass", "pass")
