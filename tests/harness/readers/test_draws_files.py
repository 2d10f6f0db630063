"""Draws from external samplers. Each real sampler is judged at alpha 0.001, with a wrong case as a control."""

import json
import shutil
from pathlib import Path

import emcee
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import exactcheck as ec
from exactcheck.harness.readers.draws import read_draws

STAN = sorted((Path(__file__).parents[1] / "fixtures").glob("cmdstan_*.csv"))
PROGRAMS = Path(__file__).parents[1] / "fixtures" / "programs" / "draws"
WRONG_CASE = ec.example("rainfall", prior={"mu0": 4})


def build_tree(draws):
    variables = {name: (("draw", "chain"), values.T) for name, values in draws.items()}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})


def build_frame(draws, chain="chain", draw="draw"):
    chains, steps = np.indices(draws["mu"].shape) + 1
    return pd.DataFrame({chain: chains.ravel(), draw: steps.ravel()} | {name: x.ravel() for name, x in draws.items()})


WRITERS = {
    "a.nc": lambda d, path: build_tree(d).to_netcdf(path, engine="h5netcdf"),
    "v2.zarr": lambda d, path: build_tree(d).to_zarr(path, zarr_format=2),
    "v3.zarr": lambda d, path: build_tree(d).to_zarr(path, zarr_format=3, consolidated=False),
    "flat.nc": lambda d, path: build_tree(d)["posterior"].to_dataset().to_netcdf(path, engine="h5netcdf"),
    "classic.nc": lambda d, path: build_tree(d)["posterior"].to_dataset().to_netcdf(path, engine="scipy"),
    "a.json": lambda d, path: path.write_text(json.dumps({name: x.tolist() for name, x in d.items()})),
    "a.npz": lambda d, path: np.savez(path, **d),
    "a.csv": lambda d, path: build_frame(d).to_csv(path, index=False),
    "interleaved.csv": lambda d, path: build_frame(d).sort_values(["draw", "chain"]).to_csv(path, sep=";", decimal=","),
    "posterior.csv": lambda d, path: (
        build_frame(d, ".chain", ".iteration").assign(**{".draw": range(4000)}).to_csv(path)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_read_draws_is_equal_for_every_format(name, exact_draws, tmp_path):
    WRITERS[name](exact_draws, tmp_path / name)
    loaded = read_draws(tmp_path / name, None, None).arrays
    assert loaded.keys() == exact_draws.keys()
    for quantity, values in exact_draws.items():
        np.testing.assert_array_equal(loaded[quantity], values)


@pytest.mark.parametrize("name", ["a.nc", "a.npz", "a.csv", "a.json"])
def test_check_rejects_truncated_file(name, exact_draws, rainfall, tmp_path):
    WRITERS[name](exact_draws, path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:50_001])
    with pytest.raises(ec.InputError, match="truncated"):
        ec.check(path, rainfall)


def test_check_accepts_any_form_and_mapped_names(exact_draws, rainfall):
    expected = ec.check(exact_draws, rainfall).resolution
    for draws, var in [
        ({"MU": exact_draws["mu"], "sigma": exact_draws["sigma2"] ** 0.5}, None),
        (
            {"theta": exact_draws["mu"][..., None], "tau": 1 / exact_draws["sigma2"]},
            {"mu": "theta", "precision": "tau"},
        ),
        ({"mu": exact_draws["mu"], "sigma": exact_draws["sigma2"]}, {"sigma2": "sigma"}),
        ({"x": np.stack([exact_draws["sigma2"], exact_draws["mu"]], axis=-1)}, {"sigma2": "x[0]", "mu": "x[1]"}),
    ]:
        assert ec.check(draws, rainfall, var=var).resolution == pytest.approx(expected)


def test_check_matches_coefficients_by_label_or_position():
    case = ec.example("sat", "regression")
    draws = case.posterior.draw((4, 1000), seed=0)
    beta = np.stack([draws[name] for name in case.posterior.parameters[1:]], axis=-1)
    shuffled = xr.Dataset(
        {"sigma2": (("chain", "draw"), draws["sigma2"]), "beta": (("chain", "draw", "k"), beta[..., ::-1])},
        {"k": ["frac", "expend", "Intercept"]},
    )
    verdicts = [
        ec.check(source, case).verdict
        for source in (shuffled, {"sigma2": draws["sigma2"], "beta": beta}, shuffled.drop_vars("k"))
    ]
    assert verdicts == ["pass", "pass", "fail"]


@pytest.mark.parametrize(
    ("draws", "cause"),
    [
        ({"theta": np.ones((2, 9)), "sigma2": np.ones((2, 9))}, "no variable called mu; their variables are 'theta'"),
        ({"mu": [[1, 2], [3]], "sigma2": [[1, 2], [3]]}, "ragged"),
        ({"mu": np.ones((2, 9)), "sigma2": np.ones((2, 8))}, "ragged"),
        ({"mu": np.ones((2, 0)), "sigma2": np.ones((2, 0))}, "no draws"),
        ("draws.pkl", "never opened"),
    ],
)
def test_check_rejects_invalid_draws_with_cause(draws, cause, rainfall):
    with pytest.raises(ec.InputError, match=cause):
        ec.check(draws, rainfall)


def test_check_rejects_pickled_arrays(tmp_path, rainfall):
    np.savez(tmp_path / "a.npz", mu=np.array([{}], dtype=object), sigma2=np.ones(1))
    with pytest.raises(ec.InputError, match="pickle"):
        ec.check(tmp_path / "a.npz", rainfall)


def test_check_reads_cmdstan_csv(rainfall, tmp_path):
    result = ec.check(STAN, rainfall, tolerance=0.2)
    assert (result.verdict, result.settings) == ("pass", {"chains": 2, "draws": 600})  # its saved warm-up is dropped
    assert "y_new" in result.quantities
    assert ec.check(STAN, WRONG_CASE).verdict == "fail"
    (tmp_path / "cut.csv").write_text("".join(STAN[0].read_text().splitlines(keepends=True)[:500]))
    with pytest.raises(ec.InputError, match="truncated"):
        ec.check(tmp_path / "cut.csv", rainfall)


def read_arrays(source, *requested):
    return read_draws(source, set(requested) or None, None).arrays


def test_read_draws_drops_warmup_as_rstan_does():
    loaded = read_draws(PROGRAMS / "rstan", {"aux"}, None)
    r_draws = read_arrays(PROGRAMS / "rstanarm_draws_df.csv")["sigma"]
    np.testing.assert_allclose(loaded.arrays["aux"], r_draws, rtol=1e-5)
    assert loaded.source.notes[:3] == (
        "Read 2 chains of 5 draws from 2 files (fit_1.csv, fit_2.csv).",
        "Dropped 7 warm-up draws from each chain.",
        "Left out diagnostic_1.csv: it is Stan's diagnostic file, whose values are unconstrained.",
    )
    assert "2 files pooled" in loaded.source.label
    unsaved = read_arrays(PROGRAMS / "rstan_unsaved.csv")["aux"]
    np.testing.assert_allclose(unsaved, read_arrays(PROGRAMS / "rstanarm_frame.csv")["sigma"], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("cmdstan", (2, 6)), ("pathfinder", (1, 8)), ("cmdstan_fixed.csv", (1, 5)), ("cmdstan_advi.csv", (1, 5))],
)
def test_read_draws_has_requested_shape_for_each_cmdstan_method(name, shape):
    for source in (PROGRAMS / name, sorted((PROGRAMS / name).glob("*.csv")) or PROGRAMS / name):
        draws = read_arrays(source)
        assert draws["sigma"].shape == shape
        assert (draws["sigma"] > 0).all()
        assert (draws["Z[2,3]"] == 23).all() and (draws["Z[1,2]"] == 12).all()


def test_read_draws_drops_mean_row_of_rstan_vb():
    assert read_arrays(PROGRAMS / "rstan_vb.csv")["aux"].shape == (1, 6)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["cmdstan/diagnostic_1.csv"], "diagnostic file"),
        (["cmdstan_optimum.csv"], "optimiser"),
        (["cmdstan_advi.csv", "cmdstan_fixed.csv"], "different methods"),
        (["cmdstan", "cmdstan/fit_1.csv"], "given twice"),
    ],
)
def test_read_draws_rejects_other_stan_output(names, cause):
    with pytest.raises(ec.InputError, match=cause):
        read_arrays([PROGRAMS / name for name in names])


@pytest.mark.parametrize(
    "name", ["jags", "jags/CODAindex.txt", "coda_unquoted.csv", "coda_syntactic.csv", "coda_table.txt"]
)
def test_read_draws_matches_r_coda(name):
    coda_frame = pd.read_csv(PROGRAMS / "coda_matrix.csv").drop(columns=["CHAIN", "ITER"])
    draws = read_arrays(PROGRAMS / name, "mu", "sigma2", "z")
    assert {name: x.ravel().tolist() for name, x in draws.items()} == coda_frame.to_dict("list")
    assert draws["Z[2,3]"] == pytest.approx(np.full((2, 6), 23), abs=0.1)


def test_read_draws_rejects_coda_chain_that_contradicts_index(tmp_path):
    shutil.copytree(PROGRAMS / "jags", tmp_path, dirs_exist_ok=True)
    (tmp_path / "CODAchain2.txt").write_text("2001  170.1\n")
    assert read_arrays(tmp_path / "CODAchain1.txt")["mu"].shape == (1, 6)
    with pytest.raises(ec.InputError, match="truncated"):
        read_arrays(tmp_path)


@pytest.mark.parametrize(
    ("index", "chain"), [("codaIndex.txt", "coda{}.txt"), ("CODAindex.txt", "codachain{}.txt"), ("a.ind", "a{}.out")]
)
def test_read_draws_finds_coda_chains_under_each_naming(index, chain, tmp_path):
    (tmp_path / index).write_text("mu\t1\t2\ntau\t3\t4\n")
    for number in (1, 2):
        (tmp_path / chain.format(number)).write_text(f"11\t{number}\n12\t0\n11\t7\n12\t8\n")
    for source in (tmp_path, tmp_path / index, sorted(tmp_path.iterdir())):
        assert read_arrays(source)["mu"].tolist() == [[1, 0], [2, 0]]
    assert {name: x.tolist() for name, x in read_arrays(tmp_path / chain.format(2)).items()} == {
        "mu": [[2, 0]],
        "tau": [[7, 8]],
    }


def test_read_draws_leaves_out_the_pooled_monitors_of_jags(tmp_path):
    shutil.copytree(PROGRAMS / "jags", tmp_path, dirs_exist_ok=True)
    (tmp_path / "CODAindex0.txt").write_text("pD 1 2\n")
    (tmp_path / "CODAchain0.txt").write_text("2001  1.9\n2002  2.2\n")
    for source in (tmp_path, tmp_path / "CODAindex.txt", sorted(tmp_path.glob("CODAchain*"))):
        np.testing.assert_array_equal(read_arrays(source)["mu"], read_arrays(PROGRAMS / "jags")["mu"])
    assert "Left out CODAchain0.txt" in " ".join(read_draws(tmp_path, None, None).source.notes)
    with pytest.raises(ec.InputError, match="pooled over the chains"):
        read_arrays(tmp_path / "CODAchain0.txt")


def test_read_draws_converts_dotted_name_only_with_siblings():
    frame = pd.DataFrame(1.0, range(3), ["sigma", "sigma.2", "b.1", "b.2", "c.1.", "y.new"])
    assert list(read_arrays(frame)) == ["sigma", "sigma.2", "b[1]", "b[2]", "c[1]", "y.new"]
    assert list(read_arrays(frame, "sigma")) == ["sigma"]
    assert list(read_arrays(frame, "sigma2", "y_new", "b.2")) == ["sigma.2", "b.2", "y.new"]


@pytest.mark.parametrize(
    "names",
    [
        ["b_Intercept", "b_X", "b_x", "b_groupb", "b_masskg"],
        ["(Intercept)", "X", "x", "groupb", "`mass, kg`"],
        ["Intercept", "X", "x", "group[b]", "mass, kg"],
    ],
    ids=["brms", "rstanarm", "Bambi"],
)
def test_check_matches_coefficient_aliases(names, tmp_path):
    rng, predictors = np.random.default_rng(0), ["X", "x", "group", "mass, kg"]
    table = pd.DataFrame(rng.normal(size=(40, 4)), columns=["y", "X", "x", "mass, kg"]).assign(group=["a", "b"] * 20)
    table.to_csv(tmp_path / "data.csv")
    case = ec.load_case("regression", data=tmp_path / "data.csv", response="y", predictors=predictors)
    draws = pd.DataFrame(case.posterior.draw(4000, seed=0))[list(case.posterior.parameters)]
    draws.columns = ["sigma2", *names]
    if "b_Intercept" in names:
        draws["Intercept"] = draws["b_Intercept"] + 1  # as that of the centred predictors
    draws.to_csv(tmp_path / "draws.csv")
    assert ec.check(tmp_path / "draws.csv", case).verdict == "pass"
    assert ec.check(draws.rename(columns={names[1]: names[2], names[2]: names[1]}), case).verdict == "fail"


def test_read_draws_reads_arviz_json():
    loaded = read_draws(PROGRAMS / "arviz.json", None, None)
    assert loaded.arrays["beta[Intercept]"].tolist() == [[1, 3, 5], [7, 9, 11]]
    assert loaded.arrays["Z[1,0]"].tolist() == [[2, 6, 10], [14, 18, 22]]
    assert loaded.stats["diverging"].sum() == 2


def test_read_draws_reads_dataframe(exact_draws, rainfall):
    shuffled = build_frame(exact_draws, "chain__", "iter__").sample(frac=1, random_state=0).sort_values("chain__")
    for table in (shuffled, build_tree(exact_draws)["posterior"].to_dataset().to_dataframe()):
        np.testing.assert_array_equal(read_arrays(table)["mu"], exact_draws["mu"])
    assert ec.check(shuffled, rainfall).resolution == pytest.approx(ec.check(exact_draws, rainfall).resolution)
    with pytest.raises(ec.InputError, match="weighted"):
        read_arrays(shuffled.assign(**{".log_weight": 0.0}))


@pytest.mark.parametrize("encoding", ["scaled", "root", "bytes"])
@pytest.mark.parametrize("suffix", ["nc", "zarr"])
@pytest.mark.filterwarnings("ignore:.*([Zz]arr|FillValue)")
def test_read_draws_decodes_cf_encodings(encoding, suffix, tmp_path):
    values = np.arange(12.0).reshape(2, 3, 2) / 4 + 100
    labels = {"k": np.array(["slope", "base"], dtype="S" if encoding == "bytes" else "U")}
    posterior = xr.Dataset({"beta": (("chain", "draw", "k"), values)}, {} if encoding == "root" else labels)
    if encoding == "scaled":
        posterior["beta"].encoding = {"dtype": "int16", "scale_factor": 0.25, "add_offset": 100, "_FillValue": -9}
    stored = xr.DataTree.from_dict(
        {"/": xr.Dataset(coords=labels if encoding == "root" else {}), "posterior": posterior}
    )
    path = tmp_path / f"a.{suffix}"
    stored.to_netcdf(path, engine="h5netcdf") if suffix == "nc" else stored.to_zarr(path)
    for source in (path, stored):
        np.testing.assert_array_equal(read_arrays(source)["beta[base]"], values[..., 1])


def test_read_draws_ignores_an_invalid_date_in_a_group_of_data(exact_draws, tmp_path):
    stored = build_tree(exact_draws)
    stored["constant_data"] = xr.Dataset({"day": ("row", [1, 2], {"units": "days since treatment"})})
    stored.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    np.testing.assert_array_equal(read_arrays(tmp_path / "draws.nc")["mu"], exact_draws["mu"])


def test_read_draws_rejects_transposed_arrays():
    values = np.random.default_rng(0).normal(size=(1000, 100))
    for shape in ((1000, 4), (1000, 1), (200, 8)):
        with pytest.raises(ec.InputError, match=r"looks like \(draw, chain\).*must be \(chain, draw\)"):
            read_arrays({"mu": values[: shape[0], : shape[1]]})
    for many_chains in (values[:256], values[:256] > 1.5, values[:256] + np.arange(100)):
        assert read_arrays({"mu": many_chains})["mu"].shape == (256, 100)
    assert read_arrays(build_tree({"mu": values[:, :4]}))["mu"].shape == (1000, 4)


def test_read_draws_matches_emcee_get_chain(tmp_path):
    backend = emcee.backends.HDFBackend(tmp_path / "run.h5")
    sampler = emcee.EnsembleSampler(6, 2, lambda x: -(x @ x), backend=backend)
    sampler.run_mcmc(np.random.default_rng(0).normal(size=(6, 2)), 10)
    backend.grow(7, None)  # as a run that was stopped early leaves it
    loaded = read_draws(tmp_path / "run.h5", {"chain"}, None)
    np.testing.assert_array_equal(loaded.arrays["chain[1]"], sampler.get_chain(discard=5)[..., 1].T)
    assert loaded.dependence == "coupled" and "first 5 of 10 steps were dropped" in loaded.source.notes[1]


def compute_log_posterior(mu, log_sigma2, exp=np.exp):
    return -17.5 * log_sigma2 - (3 + 29 * 0.5692 + 30 * (2.367 - mu) ** 2 + 5 * (mu - 2.5) ** 2) / (2 * exp(log_sigma2))


def test_check_judges_emcee_as_coupled_chains(rainfall):
    sampler = emcee.EnsembleSampler(32, 2, lambda x: compute_log_posterior(*x.T), vectorize=True)
    start = emcee.State(
        np.random.default_rng(0).normal([2, 0], 0.1, (32, 2)), random_state=np.random.RandomState(0).get_state()
    )
    sampler.run_mcmc(start, 4500)
    mu, log_sigma2 = sampler.get_chain(discard=500).T
    draws = {"mu": mu, "sigma2": np.exp(log_sigma2)}
    assert [ec.check(draws, case, coupled_chains=True).verdict for case in (rainfall, WRONG_CASE)] == ["pass", "fail"]
    with pytest.raises(ec.InputError, match="transpose"):
        ec.check({name: values.T for name, values in draws.items()}, rainfall)


@pytest.mark.slow
def test_check_judges_numpyro_draws(rainfall):
    import jax
    from numpyro.infer import MCMC, NUTS

    kernel = NUTS(potential_fn=lambda x: -compute_log_posterior(*x, exp=jax.numpy.exp))
    mcmc = MCMC(kernel, num_warmup=500, num_samples=8000, progress_bar=False)
    mcmc.run(jax.random.key(0), init_params=jax.numpy.array([2.0, 0.0]))
    mu, log_sigma2 = np.asarray(mcmc.get_samples()).T
    assert [ec.check({"mu": mu, "sigma2": np.exp(log_sigma2)}, case).verdict for case in (rainfall, WRONG_CASE)] == [
        "pass",
        "fail",
    ]
