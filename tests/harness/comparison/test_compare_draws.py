"""What `compare` reads from two sets of draws, and what its pass rules out on the natural scale."""

import json

import emcee
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import exactcheck as ec
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.judging.two_sample.spread import compute_spread_change, has_infinite_variance

SHAPE = (4, 1000)


def draw_normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(SHAPE + shape)


def draw_mixture(seed, fraction, mean=0, sd=1):
    """Standard normal draws, of which exactly `fraction` come from another normal component."""
    rng, size = np.random.default_rng(seed), np.prod(SHAPE)
    values = rng.standard_normal(size)
    indices = rng.choice(size, round(fraction * size), replace=False)
    values[indices] = mean + sd * values[indices]
    return {"x": values.reshape(SHAPE)}


def make_tree(**groups):
    """Each group is a dict of (chain, draw) arrays."""
    return xr.DataTree.from_dict(
        {
            group: xr.Dataset({name: (("chain", "draw"), values) for name, values in arrays.items()})
            for group, arrays in groups.items()
        }
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"fraction": 0}, {"fraction": 0.01, "mean": 30}),
        ({"fraction": 0.01, "mean": -30}, {"fraction": 0.01, "mean": 30}),
        ({"fraction": 0.05, "mean": 20}, {"fraction": 0.05, "mean": 40}),
    ],
)
def test_compare_fails_when_a_tail_moves(before, after):
    changes = ec.compare(draw_mixture(1, **before), draw_mixture(2, **after))
    assert changes.verdict == "fail"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"fraction": 0.05, "sd": 30}, {"fraction": 0.05, "sd": 60}),
        ({"fraction": 0.01, "sd": 30}, {"fraction": 0.01, "sd": 90}),
        ({"fraction": 0}, {"fraction": 0.001, "mean": 60}),
        ({"fraction": 0.002, "mean": -40}, {"fraction": 0.002, "mean": 40}),
    ],
)
def test_compare_does_not_pass_when_the_sd_or_a_tail_changes(before, after):
    first, second = draw_mixture(1, **before), draw_mixture(2, **after)
    changes = ec.compare(first, second)
    assert changes.verdict != "pass"
    assert changes.resolution > 0.2
    expected = np.log(second["x"].std() / first["x"].std())
    assert changes.draws[0].quantities["x"].natural_log_sd == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "distribution",
    [stats.expon(), stats.lognorm(0.5), stats.t(8), stats.beta(0.3, 0.3), stats.poisson(0.02), stats.cauchy()],
    ids=lambda distribution: distribution.dist.name,
)
def test_compare_passes_two_samples_of_one_distribution(distribution):
    """False alarms: 0.001 each. Only the Cauchy distribution has no sd."""
    changes = ec.compare(*({"x": distribution.rvs(SHAPE, random_state=seed)} for seed in (1, 2)))
    assert changes.verdict == "pass"
    assert ("too heavy for a finite sd" in " ".join(changes.notes)) == (distribution.dist.name == "cauchy")


def test_compare_controls_false_alarms_with_heavy_tails_and_unequal_sizes():
    """Of 60 runs at alpha 0.1, more than 14 fail with probability 0.001. An F test is the negative control."""
    rng = np.random.default_rng(0)
    pairs = [(rng.standard_cauchy((2, 100)), rng.standard_cauchy((4, 1000))) for _ in range(60)]
    assert sum(ec.compare({"x": a}, {"x": b}, alpha=0.1).verdict == "fail" for a, b in pairs) <= 14
    levels = np.array([stats.f.cdf(a.var() / b.var(), a.size - 1, b.size - 1) for a, b in pairs])
    assert (np.abs(levels - 0.5) > 0.45).sum() > 30


def test_compare_does_not_fail_a_slow_chain_that_has_yet_to_see_a_rare_event():
    """Chains that change state every 100 draws miss an event of probability 0.01 two times in three."""
    rare = {"event": draw_normal(1) > 2.33, "x": draw_normal(2)}
    never = np.zeros(SHAPE)
    slow, fast = draw_normal(3)[:, ::100].repeat(100, axis=1), draw_normal(3)
    assert ec.compare({"event": never, "x": slow}, rare).verdict == "inconclusive"
    assert ec.compare({"event": never, "x": fast}, rare).verdict == "fail"


def test_has_infinite_variance_distinguishes_a_power_law_from_a_mixture():
    levels = (np.arange(4000) + 0.5) / 4000
    assert [has_infinite_variance(stats.t.ppf(levels, dof)) for dof in (1, 1.5, 3, 30)] == [True, True, False, False]
    for fraction in (0.002, 0.01, 0.03, 0.08, 0.2):
        assert not has_infinite_variance(draw_mixture(1, fraction, sd=1000)["x"].ravel())


@given(st.floats(-200, 200), st.floats(-1, 1))
def test_compute_spread_change_is_scale_invariant(log10_scale, log_ratio):
    values = draw_normal(1) * 10**log10_scale
    change = compute_spread_change("x", Draws({"x": values}), Draws({"x": values * np.exp(log_ratio)}), 0.05)
    assert change.log_sd_ratio == pytest.approx(log_ratio, abs=1e-6)
    assert abs(log_ratio) <= change.bound + 1e-6


def test_compute_spread_change_error_matches_the_normal_theory():
    """The log sd of n normal draws has variance 1 / (2 n). Winsorising lowers it a little."""
    change = compute_spread_change("x", *(Draws({"x": draw_normal(seed)}) for seed in (1, 2)), 0.05)
    assert change.error == pytest.approx(np.sqrt(1 / 4000), rel=0.15)


@pytest.mark.parametrize("name", ["depth", "energy", "step", "index", "lp", "draw", "step_size"])
@pytest.mark.parametrize("as_file", [False, True])
def test_compare_reads_a_parameter_named_like_a_sampler_statistic(name, as_file, tmp_path):
    sources = []
    for seed, shift in ((1, 0), (2, 5)):
        values = draw_normal(seed, 2)[0]
        sources.append(pd.DataFrame({"mu": values[:, 0], name: values[:, 1] + shift}))
        if as_file:
            sources[-1].to_csv(tmp_path / f"{seed}.csv", index=False)
            sources[-1] = tmp_path / f"{seed}.csv"
    changes = ec.compare(*sources)
    assert (changes.verdict, changes.findings[0].split()[0]) == ("fail", name)
    assert list(changes.draws[0].quantities) == ["mu", name]


def test_compare_distinguishes_counters_from_discrete_parameters():
    def make_table(seed, start):
        chain, step = (index.ravel() for index in np.indices(SHAPE))
        statistics = {"diverging": False, "tree_depth": seed, "lp__": float(seed)}
        index = np.random.default_rng(seed).poisson(30, chain.size)
        return pd.DataFrame({"chain": chain, "step": start + 2 * step, "index": index, **statistics})

    changes = ec.compare(make_table(1, 0), make_table(2, 5000))
    assert (changes.verdict, list(changes.draws[0].quantities)) == ("pass", ["index"])


def test_compare_reads_a_name_in_every_group():
    def make_draws(seed, shift, groups=("posterior_predictive", "predictions")):
        values = draw_normal(seed, 3)
        predictions = {"posterior_predictive": {"y": values[..., 1]}, "predictions": {"y": values[..., 2] + shift}}
        return make_tree(posterior={"mu": values[..., 0]}, prior={}, **{name: predictions[name] for name in groups})

    before = make_draws(1, 9)
    assert ec.compare(before, make_draws(2, 10)).findings[0].startswith("predictions/y is 0.")
    assert ec.compare(before, make_draws(2, 10), only="y").verdict == "fail"
    same = ec.compare(before, make_draws(2, 9))
    assert (same.verdict, same.notes[-1]) == ("pass", "Groups of the second set that were not compared: prior.")
    partial = ec.compare(before, make_draws(2, 9, ["predictions"]))
    assert partial.findings == ["Only the first set has y, which could not be compared."]


@pytest.mark.parametrize("form", ["dict", "tree", "frame", "csv", "json"])
def test_compare_is_inconclusive_about_text(form, tmp_path):
    def make_source(seed):
        arrays = {"x": draw_normal(seed), "state": np.where(draw_normal(seed + 2) > 0, "on", "off")}
        frame = pd.DataFrame({name: values.ravel() for name, values in arrays.items()})
        if form in ("dict", "tree", "frame"):
            return {"dict": arrays, "tree": make_tree(posterior=arrays), "frame": frame}[form]
        text = frame.to_csv() if form == "csv" else json.dumps({name: x.tolist() for name, x in arrays.items()})
        (path := tmp_path / f"{seed}.{form}").write_text(text)
        return path

    sources = make_source(1), make_source(2)
    changes = ec.compare(*sources)
    assert (changes.verdict, "state does not hold real numbers" in changes.findings[0]) == ("inconclusive", True)
    assert ec.compare(*sources, only="x").verdict == "pass"


def test_compare_aligns_labels_and_dimensions():
    def make_dataset(seed):
        values = draw_normal(seed, 2, 2) + np.array([[0, 5], [10, 15]])
        return xr.Dataset({"m": (("chain", "draw", "home", "away"), values)}, {"home": [1, 0], "away": [1, 0]})

    before, after = make_dataset(1), make_dataset(2)
    reordered = after.sortby("home").transpose(..., "away", "home").assign_coords(away=[1.0, 0.0])
    for pair in ((before, reordered), ({"m": after["m"].values}, before)):
        changes = ec.compare(*pair)
        assert changes.verdict == "pass"
        assert sorted(round(change.before.median) for change in changes.draws[0].quantities.values()) == [0, 5, 10, 15]
    with pytest.raises(ec.InputError, match=r"first set has home of length 2 \(1, 0\).*home of length 2 \(1, 2\)"):
        ec.compare(before, after.assign_coords(home=[1, 2]))


def write_emcee_file(path, walkers):
    """`walkers` is (walker, step). emcee's own backend lays out the file."""
    backend = emcee.backends.HDFBackend(path)
    backend.reset(len(walkers), 1)
    backend.grow(walkers.shape[1], None)
    with backend.open("a") as file:
        file["mcmc/chain"][...] = walkers.T[..., None]
        file["mcmc"].attrs["iteration"] = walkers.shape[1]
    return path


def test_compare_honours_the_coupling_of_emcee_files(tmp_path):
    """The 16 walkers share most of their noise, so the mean is no more precise than that of one walker."""
    rng = np.random.default_rng(0)
    runs = [np.sqrt(0.9) * rng.standard_normal(2000) + np.sqrt(0.1) * rng.standard_normal((16, 2000)) for _ in range(2)]
    files = [write_emcee_file(tmp_path / f"{number}.h5", walkers) for number, walkers in enumerate(runs)]
    expected_error = np.sqrt(2 * (0.9 + 0.1 / 16) / 1000)
    assert ec.compare(*files).draws[0].quantities["chain[0]"].shift_error == pytest.approx(expected_error, rel=0.25)
    as_independent = ec.compare(*({"x": walkers[:, 1000:]} for walkers in runs))
    assert as_independent.draws[0].quantities["x"].shift_error < expected_error / 2


def test_compare_matches_atoms_across_precisions():
    first, second = np.maximum(np.random.default_rng(0).normal(size=(2, 4, 1000)), 0.3)
    assert ec.compare({"x": first}, {"x": second.astype(np.float32)}).verdict == "pass"
    assert ec.compare({"x": first}, {"x": second.astype(np.float32) + 0.5}).verdict == "fail"
