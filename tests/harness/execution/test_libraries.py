"""Detecting a model's library, and reading its data. None of this imports the libraries."""

import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import exactcheck as ec
from exactcheck.harness.execution.code import compute_fingerprint
from exactcheck.harness.execution.libraries import resolve_model, select_model
from exactcheck.harness.readers.model_data import read_model_data
from exactcheck.harness.runner.planning import plan_fits
from exactcheck.harness.worker.model_data import parse_model_data
from exactcheck.harness.worker.protocol import get_library


@pytest.fixture(autouse=True)
def write_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.stan").write_text('#include "part.stan"')
    (tmp_path / "part.stan").write_text("parameters { real x; }")
    (tmp_path / "parts.py").write_text("from numpyro import sample")
    (tmp_path / "b.py").write_text("import parts")
    (tmp_path / "c.py").write_text("import pymc")
    (tmp_path / "list.json").write_text("[1]")


@pytest.mark.parametrize(("model", "library"), [("a.stan", "stan"), ("b.py:f", "numpyro"), ("c.py:f", "pymc")])
def test_library_is_detected_and_chooses_the_default_sampler(model, library):
    assert get_library(resolve_model(model)) == library
    assert plan_fits(model, None, None, None, None)[0][0].setup.name == library


@given(arrays.arrays(st.sampled_from([np.float64, np.int64]), arrays.array_shapes(max_dims=3, max_side=3)))
def test_model_data_round_trip(values):
    restored = parse_model_data(read_model_data({"x": values}))["x"]
    np.testing.assert_array_equal(restored, values, strict=True)


def test_parse_model_data_reads_stan_spelling_of_infinity():
    data = parse_model_data(json.dumps({"upper": "Inf", "x": [1, "-inf"], "names": ["a", "inf"]}))
    assert (data["upper"], data["x"].tolist(), data["names"].tolist()) == (np.inf, [1, -np.inf], ["a", "inf"])


def test_fingerprint_covers_includes_and_data(tmp_path):
    fingerprints = [compute_fingerprint(resolve_model("a.stan", {"N": count})) for count in (1, 1, 2)]
    (tmp_path / "part.stan").write_text("parameters { real z; }")
    assert len({*fingerprints, compute_fingerprint(resolve_model("a.stan", {"N": 1}))}) == 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: select_model("c.py:f", "a.stan", None, None), "compare-models"),
        (lambda: select_model(None, None, None, "list.json"), "--model-data needs"),
        (lambda: select_model("a.stan", None, None, None), "give it with --stan-model"),
        (lambda: select_model(None, "absent.stan", None, None), "absent.stan does not exist"),
        (lambda: ec.exact("a.stan", data="list.json"), "one JSON object"),
        (lambda: ec.exact("a.stan", data="c.py"), "c.py is not JSON"),
        (lambda: ec.exact("a.stan", data={"x": object()}), "x has the type object"),
        (lambda: ec.exact(ec.example("sat"), data={}), "holds its data already"),
        (lambda: ec.run("a.stan", "nutpie"), "nutpie cannot sample a Stan model"),
        (lambda: ec.run("c.py:f", "stan"), "stan cannot sample a PyMC model"),
        (lambda: ec.run("b.py:f", options={"dtype": "float32"}), "dtype does not apply"),
    ],
)
def test_bad_input_names_the_cause(call, cause):
    with pytest.raises(ec.InputError, match=cause):
        call()


def test_missing_cmdstan_is_an_error_alone_and_a_skip_in_a_suite(tmp_path, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(ec.InputError, match=r"CmdStan was not found.*make cmdstan"):
        ec.exact("a.stan")
    run = ec.run("languages", "stan", jobs=1)
    assert [result.verdict for result in run.results] == ["skipped"] * 3
    assert "make cmdstan" in run.results[0].notes[0]
    assert run.verdict != "pass"
