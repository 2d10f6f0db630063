"""Families that users write. Runs that are expected to pass have a false-alarm rate of 0.001."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import exactcheck as ec

MARKOV = """
import exactcheck as ec
import numpy as np
from scipy import stats

def count_transitions(states):
    states = np.asarray(states, int)
    return np.bincount(2 * states[:-1] + states[1:], minlength=4).reshape(2, 2)

def posterior(states, a):
    counts = count_transitions(states)
    return ec.Independent({f"up[{k}]": stats.beta(a + row[1], a + row[0]) for k, row in enumerate(counts)})

def model(states, a):
    import pymc as pm
    with pm.Model() as markov_model:
        counts = count_transitions(states)
        pm.Binomial("ups", counts.sum(axis=1), pm.Beta("up", a, a, shape=2), observed=counts[:, 1])
    return markov_model

markov = ec.Family("markov", posterior, model)
"""


@pytest.fixture
def markov(tmp_path):
    (tmp_path / "markov.py").write_text(MARKOV)
    return f"{tmp_path}/markov.py:markov"


def test_family_of_the_first_release_runs():
    namespace = runpy.run_path(str(Path(__file__).parents[1] / "fixtures" / "documented_family.py"))
    assert namespace["result"].quantities["lam"].verdict == "pass"


def test_case_depends_on_the_order_of_data(markov):
    persistent, alternating = (ec.Case(markov, states, {"a": 2}) for states in ([0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 0, 1]))
    assert [case.posterior.marginal("up[0]").mean for case in (persistent, alternating)] == pytest.approx(
        [3 / 7, 5 / 7]
    )
    with pytest.raises(ec.InputError, match="other data"):
        ec.compare(*(ec.run(case, "exact", seed=1) for case in (persistent, alternating)))


def test_report_does_not_need_the_family_file(markov, cli, tmp_path):
    (tmp_path / "states.csv").write_text("state\n" + "\n".join("0010111011000111"))
    process = cli(
        f"run --model {markov} --data states.csv --prior a=2 --sampler pymc --seed 1 --out o --json", cwd=tmp_path
    )
    assert (process.json["verdict"], process.json["results"][0]["audit"]["status"]) == ("pass", "agrees")
    figures = sorted(path.name for path in (tmp_path / "o/figures").iterdir())
    (tmp_path / "markov.py").unlink()
    shutil.rmtree(tmp_path / "o/figures")
    assert cli("report o", cwd=tmp_path).returncode == 0
    assert sorted(path.name for path in (tmp_path / "o/figures").iterdir()) == figures != []


def test_check_accepts_table_data_and_matrix_variables(tmp_path):
    def posterior(table):
        counts = pd.crosstab(table["sex"], table["arm"]).stack()
        return ec.Independent({f"rate[{sex},{arm}]": stats.gamma(1 + count) for (sex, arm), count in counts.items()})

    table = pd.DataFrame({"sex": list("ffmmmfm"), "arm": list("abcabcc")})
    case = ec.Case(ec.Family("cells", posterior), table)
    by_cell = case.posterior.draw((4, 1000), seed=1)
    matrix = np.stack(list(by_cell.values()), axis=-1).reshape(4, 1000, 2, 3)
    assert ec.check({"rate": matrix}, case, out=tmp_path).verdict == "pass"
    stored = ec.open_run(tmp_path).results[0].idata
    np.testing.assert_array_equal(stored.posterior["rate"].sel(rate_dim_0="m", rate_dim_1="c"), by_cell["rate[m,c]"])
    with pytest.raises(ec.InputError, match="do not match"):
        ec.check({"rate": matrix.swapaxes(2, 3)}, case)
    with pytest.raises(ec.InputError, match="no PyMC model"):
        ec.run(case, "pymc")


@pytest.mark.parametrize(
    ("posterior", "prior", "cause"),
    [
        (lambda scale: ec.Independent({"a": stats.expon(scale=scale)}), {}, "missing a required argument: 'scale'"),
        (lambda scale: ec.Independent({"a": stats.expon(scale=scale)}), {"scale": -1}, "no finite median"),
        (lambda: stats.norm(), {}, "must give a Posterior"),
        (lambda: {}["oops"], {}, r"KeyError: 'oops' \(in .*test_user_families.py, line"),
    ],
)
def test_case_rejects_invalid_family_with_cause(posterior, prior, cause):
    with pytest.raises(ec.InputError, match=cause):
        ec.Case(ec.Family("mine", posterior), prior=prior)


def test_load_netcdf_names_a_missing_group(tmp_path):
    directory = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format1/run", tmp_path / "run")
    result = ec.open_run(directory).results[1]
    tree = xr.load_datatree(directory / result.draws_file, engine="h5netcdf")
    tree.drop_nodes("observed_data").to_netcdf(directory / result.draws_file, engine="h5netcdf")
    with pytest.raises(ec.InputError, match="has no 'observed_data'"):
        result.plot()


@pytest.mark.parametrize(("excess_count", "verdict"), [(2, "pass"), (200, "fail")])
def test_check_allows_rare_counts_beyond_the_reference(excess_count, verdict):
    """False alarms: 0.001."""
    rng = np.random.default_rng(1)
    reference = rng.poisson(1.3, 60_000)
    case = ec.Case(ec.Family("counts", lambda: ec.WeightedDraws({"k": reference})))
    draws = rng.poisson(1.3, (4, 2000))
    draws.flat[rng.choice(draws.size, excess_count, replace=False)] = reference.max() + 1
    result = ec.check({"k": draws}, case)
    assert (result.verdict, any("outside its range" in text for text in result.findings)) == (verdict, excess_count > 2)
