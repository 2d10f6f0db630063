"""Comparing two sets of draws, and a model's values, with no exact posterior."""

import re
import sys

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import exactcheck as ec
from exactcheck.harness.cases.criteria import Criteria
from exactcheck.harness.comparison import upgrade as upgrading
from exactcheck.harness.comparison.changes import Changes, EnvironmentRecord
from exactcheck.harness.comparison.density import ModelValues, compare_model_values
from exactcheck.harness.comparison.user_model import compare_model, plan_model_comparison
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.environments.specification import EnvironmentSpecification
from exactcheck.harness.judging.two_sample.contrasts import compute_contrasts, compute_rank_scores
from exactcheck.harness.runner.resuming import Execution

SHAPE = (4, 1000)


def draw_chains(seed, *shape, rho=0.3):
    """Stationary AR(1) chains of standard normals, as (chain, draw, ...)."""
    noise = np.random.default_rng(seed).standard_normal(SHAPE + shape)
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


def draw_model_variables(seed):
    z = draw_chains(seed, 9)
    weights = np.exp(z[..., 6:9])
    return {
        "offset": 1e9 + 0.01 * z[..., 0],
        "cauchy": stats.cauchy.ppf(stats.norm.cdf(z[..., 1])),
        "count": stats.poisson.ppf(stats.norm.cdf(z[..., 2]), 3).astype(int),
        "rare": z[..., 3] > 2.5,
        "matrix": z[..., 4:6, None] * z[..., None, 4:6],
        "total": (weights / weights.sum(axis=-1, keepdims=True)).sum(axis=-1),  # 1, but for rounding
    }


def test_compare_passes_equal_distributions_and_states_the_resolution():
    """False alarms: 0.001."""
    changes = ec.compare(draw_model_variables(1), draw_model_variables(2))
    assert (changes.verdict, changes.draws[0].constants) == ("pass", 1)
    # Each mean has a variance of (1 + 0.3) / (1 - 0.3) / 4000.
    assert changes.draws[0].quantities["offset"].shift_error == pytest.approx(np.sqrt(2 * 1.3 / 0.7 / 4000), rel=0.15)
    stated = float(re.search(r"changes above (\S+) sd are ruled out", repr(changes))[1])
    assert changes.resolution <= stated <= 1.1 * changes.resolution


@pytest.mark.parametrize(
    ("name", "change", "finding"),
    [
        ("offset", lambda x: x + 0.003, "offset is 0."),
        ("offset", lambda x: x - 0.5, "sd lower in the second set: its median went from 1000000000"),
        ("cauchy", lambda x: x * 1.5, "cauchy is more spread out"),
        ("count", lambda x: x + 1, "its median went from 3 to 4"),
        ("rare", lambda x: draw_chains(9) > 1.5, "rare is 0."),
        ("matrix", lambda x: x + np.array([[0, 0], [0.5, 0]]), "matrix[1,0] is"),
        ("total", lambda x: x * 1.001, "changed from 1 to 1.001"),
        ("cauchy", lambda x: np.where(x > 1, np.nan, x), "Only the second set has NaN"),
    ],
)
def test_compare_fails_and_names_the_change(name, change, finding):
    after = draw_model_variables(2)
    changes = ec.compare(draw_model_variables(1), after | {name: change(after[name])})
    assert changes.verdict == "fail"
    assert finding in changes.findings[0].replace(", ", ",")


def test_compare_detects_one_changed_correlation_among_200_variables():
    before, after = draw_chains(1, 200), draw_chains(2, 200)
    assert ec.compare({"x": before}, {"x": after}, tolerance=0.3).verdict == "pass"
    after[..., 170] = 0.6 * after[..., 3] + 0.8 * after[..., 170]
    (finding,) = ec.compare({"x": before}, {"x": after}).findings
    assert "correlation of x[3] and x[170] changed by +0.5" in finding


def test_compare_controls_false_alarms_under_strong_autocorrelation():
    """Of 60 runs at alpha 0.1, more than 14 fail with probability 0.001. A plain t test is the negative control."""
    pairs = [[{"x": draw_chains((k, set_index), rho=0.95)} for set_index in (0, 1)] for k in range(60)]
    verdicts = [ec.compare(*pair, alpha=0.1).verdict for pair in pairs]
    assert verdicts.count("fail") <= 14
    assert "pass" not in verdicts
    assert sum(stats.ttest_ind(a["x"].ravel(), b["x"].ravel()).pvalue < 0.1 for a, b in pairs) > 30


def test_compute_contrasts_caps_the_kurtosis_ess_at_the_location_ess():
    """The ranks' kurtosis of an AR(1) chain decorrelates four times as fast as its location, unless its tails stick."""
    slow, fast = (Draws({"x": draw_chains(seed, rho=rho)}) for seed, rho in ((1, 0.95), (2, 0)))
    sizes = {test.kind: test.ess for test in compute_contrasts(slow, fast)}
    assert sizes["kurtosis"] <= sizes["location"] == pytest.approx(4000 * 0.05 / 1.95, rel=0.5)


def test_compare_never_passes_stuck_chains():
    stuck = 0.01 * draw_chains(2) + np.array([[-1.0], [-0.3], [0.4], [1.2]])
    near, far = (ec.compare({"x": draw_chains(1)}, {"x": stuck + shift}) for shift in (0, 50))
    assert (near.verdict != "pass", far.verdict) == (True, "fail")


def test_compare_is_inconclusive_about_an_unmatched_variable():
    before, after = {"x": draw_chains(1), "y": draw_chains(2), "y_log__": draw_chains(2)}, {"x": draw_chains(3)}
    changes = ec.compare(before, after)
    assert (changes.verdict, changes.findings) == (
        "inconclusive",
        ["Only the first set has y, which could not be compared."],
    )
    assert ec.compare(before, after, only="x").verdict == "pass"


def test_compare_is_inconclusive_about_outliers_and_duplicate_chains():
    with_outliers = draw_chains(2)
    with_outliers[:, ::250] += 1e6
    for after, finding in (
        (with_outliers, "very far from the rest, in x"),
        (draw_chains(2)[[0, 1, 1, 3]], "3 of 4 are distinct"),
    ):
        changes = ec.compare({"x": draw_chains(1)}, {"x": after})
        assert (changes.verdict, finding in changes.findings[0]) == ("inconclusive", True)


def test_compare_ignores_rounding_error():
    def make_draws(seed, step):
        z = draw_chains(seed, 3)
        centred = z - z.mean(axis=-1, keepdims=True)
        zero = centred.sum(axis=-1) if seed == 1 else np.zeros(SHAPE)
        return {"zero": zero, "tenths": step((z[..., 0] > 0) + 2), "x": z[..., 1].astype(np.float32 if seed else float)}

    assert ec.compare(make_draws(1, lambda k: k * 0.1), make_draws(0, lambda k: k / 10)).verdict == "pass"
    assert ec.compare({"tiny": 1e-18 * draw_chains(1)}, {"tiny": 2e-18 * draw_chains(2)}).verdict == "fail"


@pytest.mark.parametrize(
    ("after", "options", "message"),
    [
        ({"y": draw_chains(1)}, {}, "no variable in common"),
        ({"x": draw_chains(1)[:, :5]}, {}, "at least 10 draws"),
        ({"x": draw_chains(1)}, {"only": "z"}, "unknown variable"),
        ({"x": draw_chains(1)}, {"fail_on_slower": True}, "needs two runs"),
        ("nowhere.nc", {}, "does not exist"),
    ],
)
def test_compare_rejects_invalid_input(after, options, message):
    with pytest.raises(ec.InputError, match=message):
        ec.compare({"x": draw_chains(2)}, after, **options)


@given(st.lists(st.integers(-3, 3) | st.floats(-1e300, 1e300), min_size=1, max_size=30))
def test_compute_rank_scores_agrees_with_scipy(values):
    expected = stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))
    assert compute_rank_scores(np.array(values, float)) == pytest.approx(expected)


def test_compare_aligns_files_by_label(cli, tmp_path):
    for name, seed, labels in (("a", 1, ["north", "south"]), ("b", 2, ["south", "north"])):
        values = draw_chains(seed, 2) + [10 * (label == "north") for label in labels]
        posterior = xr.Dataset({"effect": (("chain", "draw", "site"), values)}, {"site": labels})
        posterior.to_netcdf(tmp_path / f"{name}.nc", group="posterior", engine="h5netcdf")
    process = cli("compare a.nc b.nc --out out", cwd=tmp_path)
    assert (process.returncode, "are ruled out" in process.stdout) == (0, True)
    assert "effect[north]" in (tmp_path / "out/report.html").read_text()


X = np.random.default_rng(0).standard_normal((64, 3))


def make_model_values(prior=None, x=X, **changes):
    terms = {"x": -(X**2).sum(axis=1) / 2 if prior is None else prior, "y": np.full(64, -1e6)}
    fields = {"unconstrained": {"x": x}, "terms": terms, "gradient": {"x": -X}, "deterministics": {"twice": 2 * X}}
    return ModelValues(logp=sum(terms.values()), epsilon=2.0**-52, **fields | changes)


@pytest.mark.parametrize(
    ("new", "verdict", "expected_text"),
    [
        (make_model_values(deterministics={"twice": 2 * X * (1 + 1e-13)}), "pass", ""),
        (make_model_values(prior=5 - (X**2).sum(axis=1) / 2), "pass", "changed by a constant, +5"),
        (make_model_values(prior=-(X**2).sum(axis=1) / 2.002), "fail", "lies in the term of x."),
        (
            make_model_values(prior=np.where(X[:, 0] > 1, -np.inf, -(X**2).sum(axis=1) / 2)),
            "fail",
            "where it is finite",
        ),
        (make_model_values(gradient={"x": -1.01 * X}), "fail", "gradient with respect to x"),
        (make_model_values(gradient={}), "fail", "no longer"),
        (make_model_values(deterministics={"twice": 2 * X[:, ::-1]}), "fail", "Deterministic twice"),
        (make_model_values(deterministics={}), "inconclusive", "Only one"),
        (make_model_values(x=np.sinh(X), prior=X[:, 0], gradient={"x": X}), "pass", "transform of x changed"),
    ],
)
def test_compare_model_values_classifies_changes(new, verdict, expected_text):
    change = compare_model_values(make_model_values(), new)
    assert change.verdict == verdict
    assert expected_text in " ".join(change.findings + change.notes)


MODEL = """
import sys
import numpy as np
import pymc as pm

def build():
    with pm.Model(coords={{"part": ["a", "b", "c"]}}) as model:
        bound = pm.Gamma("bound", 8, 2)
        inside = pm.Uniform("inside", 0, bound)
        weights = pm.Dirichlet("weights", np.array([3.0, 4.0, 5.0]), dims="part")
        pm.Poisson("count", 3e7)
        pm.Deterministic("total", weights.sum())
        pm.Normal("y", inside, {sd}, observed=[0.5, 1.5])
    return model

def draw(rng):
    bound = rng.gamma(8, 0.5, (4, 1000))
    weights = rng.dirichlet([3, 4, 5], (4, 1000))
    return dict(bound=bound, inside=rng.uniform(0, bound), weights=weights, count=rng.poisson(3e7, (4, 1000)))
"""


def test_compare_model_passes_identical_environments(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTENSOR_FLAGS", "mode=FAST_COMPILE")
    (file := tmp_path / "mine.py").write_text(MODEL.format(sd=1))
    model = plan_model_comparison(f"{file}:build", {"sampler": [f"{file}:draw"]}, Criteria(tolerance=0.2))
    changes = compare_model(model, [None, None], seed=1)
    assert (changes.verdict, changes.density.points, len(changes.draws[0].quantities)) == ("pass", 64, 6)
    assert list(changes.density.largest.values()) == [0, 0, 0]


@pytest.fixture
def run_upgrade(cli, second_environment, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTENSOR_FLAGS", "mode=FAST_COMPILE")

    def run(source, options=""):
        (tmp_path / "mine.py").write_text(source)
        command = f"upgrade --pymc-model mine.py:build {options} --jobs 1 --seed 1 --json --from"
        return cli(command, sys.executable, "--to", second_environment, cwd=tmp_path)

    return run


@pytest.mark.slow
def test_upgrade_detects_a_small_change_in_the_log_density(run_upgrade):
    """No reference can be derived for this model, whose count has too many values to sum."""
    process = run_upgrade(
        MODEL.format(sd="1.02 if 'second_environment' in sys.prefix else 1"), "--sampler mine.py:draw"
    )
    assert (process.returncode, process.json["draws"][0]["verdict"], process.json["results"]) == (1, "pass", [])
    assert process.json["findings"][0].endswith("lies in the term of y.")


@pytest.mark.slow
def test_upgrade_rejects_a_model_with_unseeded_data(run_upgrade):
    process = run_upgrade(MODEL.format(sd="np.random.default_rng().uniform(1, 9)"), "--sampler mine.py:draw")
    assert (process.returncode, "seed its simulated data" in process.stderr) == (2, True)


@pytest.mark.slow
def test_upgrade_passes_an_unchanged_model(run_upgrade):
    """False alarms: 0.003."""
    source = "import pymc as pm\nwith pm.Model() as build:\n    pm.Normal('y', pm.Normal('x'), 1, observed=1)"
    process = run_upgrade(source, "--sampler pymc --chains 2 --draws 400 --tune 200 --tolerance 0.5")
    parts = process.json["results"][0], process.json["draws"][0], process.json["density"]
    assert (process.returncode, [part["verdict"] for part in parts]) == (0, ["pass"] * 3)


def test_compare_environments_reports_versions_when_the_model_fails_to_load(monkeypatch, tmp_path):
    environment = EnvironmentRecord(asked="here", python=sys.executable)
    from_runs = Changes(versions={"pymc": ("5.28.5", "6.5.1")})
    monkeypatch.setattr(upgrading, "prepare_environment", lambda specification: environment)
    monkeypatch.setattr(upgrading.UpgradePlan, "run", lambda self, environment, directory: (environment, "a run"))
    monkeypatch.setattr(upgrading, "compare_with_replicates", lambda *_: from_runs)
    (file := tmp_path / "mine.py").write_text("def build():\n    raise RuntimeError('no model')")
    model = plan_model_comparison(f"{file}:build", {"sampler": ["pymc"]}, Criteria())
    plan = upgrading.UpgradePlan(["a fit"], Criteria(), Execution(1), lambda text: None, model, False)
    changes = upgrading.compare_environments(
        EnvironmentSpecification("here"), EnvironmentSpecification("there"), plan, tmp_path
    )
    assert "no model" in " ".join(changes.density.findings)
    assert changes.versions == from_runs.versions
