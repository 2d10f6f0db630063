"""References on disk: reused while the model is unchanged, and never after a change."""

import io
import json
import zlib

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as array_strategies

import exactcheck as ec
from exactcheck.harness.derivation import cache, derive, storage
from exactcheck.harness.worker.graph.digest import compute_graph_digest


def build_model(counts=(1, 4), cutoff=np.inf):
    with pm.Model() as model:
        rate = pm.Gamma("rate", 3, 2)
        pm.Poisson("y", rate * np.ones(len(counts)), observed=counts)
        pm.Potential("gap", pt.switch((rate > cutoff) & (rate < 2.5), -1.0, 0.0))
    return model


@pytest.fixture
def derivations(tmp_path, monkeypatch):
    """The list of derivations that have run, with a cache on disk and none in memory."""
    monkeypatch.setenv("EXACTCHECK_CACHE", str(tmp_path))
    monkeypatch.delenv(cache.LIMIT_VARIABLE)
    monkeypatch.setattr(cache, "_posterior_cache", {})
    calls, original = [], derive.derive_posterior
    monkeypatch.setattr(derive, "derive_posterior", lambda *arguments: calls.append(1) or original(*arguments))
    return calls


def derive_in_new_session(model):
    cache._posterior_cache.clear()
    return ec.exact(model)


def test_stored_reference_judges_draws_without_derivation(derivations):
    first, second = derive_in_new_session(build_model()), derive_in_new_session(build_model())
    assert len(derivations) == 1 and first is not second
    assert (second.method, second.error, second.kind) == (first.method, first.error, "integrated")
    draws = np.random.default_rng(0).gamma(8, 1 / 4, (4, 1000))  # these fail with probability 0.001
    assert ec.check({"rate": draws}, build_model()).verdict == "pass"
    assert ec.check({"rate": 1.2 * draws}, build_model()).verdict == "fail"
    assert len(derivations) == 1


def test_changed_model_damaged_file_and_size_limit_cause_derivation(derivations, tmp_path, monkeypatch):
    derive_in_new_session(build_model())
    (path,) = (tmp_path / "references").iterdir()
    content = bytearray(path.read_bytes())
    content[100] ^= 1
    path.write_bytes(content)
    assert derive_in_new_session(build_model()).marginal("rate").mean == pytest.approx(2, rel=0.01)
    monkeypatch.setenv(cache.LIMIT_VARIABLE, str(1.5e-9 * len(content)))
    assert derive_in_new_session(build_model((9, 9))).marginal("rate").mean == pytest.approx(21 / 4, rel=0.01)
    assert not path.exists()
    derive_in_new_session(build_model((9, 9), cutoff=2.499))  # no probe of the density would find this change
    assert len(derivations) == 4


def test_invalid_cache_limit_is_an_input_error(monkeypatch):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "lots")
    with pytest.raises(ec.InputError, match="must be a number of gigabytes"):
        ec.exact(build_model())


def test_graph_digest_distinguishes_connections_constants_and_loop_bodies():
    x, y = pt.dvector("x"), pt.dvector("y")

    def build_graphs():
        loops = [pytensor.scan(function, sequences=[x], return_updates=False) for function in (pt.exp, pt.sin)]
        return [(x - y) * x, (x - y) * y, x[1:], x[2:], x + np.ones((1, 2)), x + np.ones((2, 1)), *loops]

    digests = [compute_graph_digest([graph]) for graph in build_graphs()]
    assert len(set(digests)) == len(digests) and all(digests)
    assert digests == [compute_graph_digest([graph]) for graph in build_graphs()]
    assert compute_graph_digest([pytensor.wrap_py([pt.dvector], [pt.dvector])(np.sin)(x)]) == b""


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
ARRAYS = array_strategies.arrays(
    st.sampled_from([float, np.int32, bool]), array_strategies.array_shapes(min_dims=0, min_side=0)
)


@given(
    st.recursive(LEAVES | ARRAYS, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.text(), x), max_leaves=6)
)
def test_storage_round_trips_nested_values(tmp_path_factory, value):
    storage.write_object([value], stream := io.BytesIO())
    (path := tmp_path_factory.getbasetemp() / "stored").write_bytes(stream.getvalue())
    np.testing.assert_equal(storage.read_object(path, None), [value])


@pytest.mark.parametrize(("module", "name"), [("pathlib", "Path"), ("exactcheck.harness.derivation.cache", "Path")])
def test_read_object_rejects_foreign_class(tmp_path, module, name):
    tree = json.dumps(["object", module, name, ["dict", []]]).encode()
    (tmp_path / "file").write_bytes(tree + storage.FOOTER.pack(len(tree), zlib.crc32(tree)))
    with pytest.raises(ValueError, match="not a class of the derivation"):
        storage.read_object(tmp_path / "file", None)
