"""A family that is loaded from a file is the one on disk, helpers included."""

import pytest

import exactcheck as ec

FAMILY = """
import exactcheck as ec
from scipy import stats
import constants

def posterior():
    return ec.Independent({"a": stats.norm(constants.CENTRE)})

def model():
    import pymc as pm
    with pm.Model() as pymc_model:
        pm.Normal("a", constants.CENTRE)
    return pymc_model

custom = ec.Family("custom", posterior, model)
"""


def test_family_file_reloads_an_edited_import_and_rejects_resuming(tmp_path):
    def create_case(centre):
        (tmp_path / "constants.py").write_text(f"CENTRE = {centre}")
        return ec.Case(f"{tmp_path}/family.py:custom")

    (tmp_path / "family.py").write_text(FAMILY)
    assert [create_case(centre).posterior.marginal("a").mean for centre in (1, 2)] == [1, 2]
    assert ec.run(create_case(3), lambda: None, jobs=1).results[0].audit.status == "agrees"

    def run_case(centre):
        return ec.run(create_case(centre), "exact", out=tmp_path / "out", resume=True, draws=20, rounds=1)

    first = run_case(1)
    with pytest.raises(ec.InputError, match="other cases, code"):
        run_case(2)
    assert run_case(1).created == first.created
