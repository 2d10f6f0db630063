import numpy as np
import pytest

from exactcheck.harness.draws.record import Draws, concatenate_chains


@pytest.mark.parametrize(
    ("declared", "requested", "expected"),
    [("chains", "coupled", "coupled"), ("coupled", "chains", "coupled"), ("coupled", "particles", "particles")],
)
def test_with_dependence_overrides_unless_it_is_the_default(declared, requested, expected):
    assert Draws({}, declared).with_dependence(requested).dependence == expected


def test_concatenate_chains_keeps_common_arrays_and_first_metadata():
    zeros, ones = np.zeros((1, 2)), np.ones((2, 2))
    first = Draws({"mu": zeros, "y_new": zeros}, "particles", stats={"lp": zeros}, notes=("A note.",))
    pooled = concatenate_chains([first, Draws({"mu": ones}, "particles", stats={"lp": ones})])
    assert list(pooled.arrays) == ["mu"]
    assert pooled.arrays["mu"].tolist() == pooled.stats["lp"].tolist() == [[0, 0], [1, 1], [1, 1]]
    assert (pooled.dependence, pooled.notes) == ("particles", ("A note.",))
