"""Real workers. Each run that is expected to pass raises a false alarm with probability 0.001."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import exactcheck as ec
from exactcheck.harness.execution.remote import RemoteFit
from exactcheck.harness.execution.setup import SAMPLERS, Fit, Setup
from exactcheck.harness.execution.workers import borrow_workers

KERNELS = """
import os, time
import numpy as np

def walk(logp, initial, draws, tune, rng, step=0.3):
    chains = []
    for x in initial:
        path, current_logp = [], logp(x)
        for _ in range(tune + draws):
            proposal = x + step * rng.standard_normal(len(x))
            if np.log(rng.random()) < (proposal_logp := logp(proposal)) - current_logp:
                x, current_logp = proposal, proposal_logp
            path.append(x)
        chains.append(path[tune:])
    return chains

def walk_without_discarding(logp, initial, draws, rng):
    return walk(logp, initial, draws + 500, 0, rng)

def crash(model):
    os.abort()

def hang(model):
    time.sleep(600)

def raise_error(model):
    print("noise on standard output")
    raise RuntimeError("no luck")
"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    path = tmp_path_factory.mktemp("user") / "kernels.py"
    path.write_text(KERNELS)
    return path


def sample_fit(case, setup, is_first_fit):
    with borrow_workers() as workers:
        return RemoteFit(Fit(case, setup), workers).sample(
            200, seed=7, for_storage=True, fit_count=1 if is_first_fit else None
        )


@pytest.mark.parametrize(("sampler", "is_first_fit"), [("pymc", True), ("nutpie", True), ("nutpie", False)])
def test_sample_with_shortcuts_matches_plain_call(sampler, is_first_fit, rainfall):
    """With little warm-up for rounding to grow in, the same seed gives the same draws.

    Another case goes first, to show that nothing of it remains in the compiled model.
    """
    settings = {"options": {"target_accept": 0.7, "max_treedepth": 4}, "tune": 10, "chains": 2}
    sample_fit(ec.example("sat"), Setup(sampler, **settings), is_first_fit)
    fast, plain = (
        sample_fit(rainfall, Setup(sampler, **settings, plain=plain), is_first_fit) for plain in (False, True)
    )
    assert plain.settings["route"] == "pm.sample" != fast.settings["route"]
    assert ("bypassing compile_pymc_model" in fast.settings["route"]) == (sampler == "nutpie" and is_first_fit)
    assert fast.settings | {"route": ""} == plain.settings | {"route": ""}
    assert fast.draws.stats.keys() == plain.draws.stats.keys()
    np.testing.assert_allclose(fast.draws.arrays["mu"][:, :10], plain.draws.arrays["mu"][:, :10], rtol=1e-4)
    assert fast.draws.stats["tree_depth"].max() <= 4


def test_sample_with_shortcuts_has_nutpie_default_tune(rainfall):
    fast, plain = (sample_fit(rainfall, Setup("nutpie", chains=1, plain=plain), True) for plain in (False, True))
    assert fast.settings["tune"] == plain.settings["tune"]


def test_run_judges_log_density_kernel(kernels, rainfall):
    correct, broken = ec.run(rainfall, [f"{kernels}:walk", f"{kernels}:walk_without_discarding"], seed=1).results
    assert (correct.verdict, correct.rounds > 1) == ("pass", True)
    assert correct.idata.posterior["mu"].size == correct.draws
    assert (broken.verdict, broken.at_fault, broken.causes) == ("fail", "sampler", ["warm-up kept"])


def test_run_sweeps_options_of_local_function(rainfall):
    exact = rainfall.posterior

    def sample_shifted(chains, draws, seed, by):
        arrays = exact.draw((chains, draws), seed)
        return {"theta": arrays["mu"] + by, "sigma2": arrays["sigma2"]}

    run = ec.run(rainfall, sample_shifted, options={"by": [0.05, 0]}, var={"mu": "theta"}, seed=1)
    assert [result.verdict for result in run.results] == ["fail", "pass"]
    with pytest.raises(ec.InputError, match="would ignore bye"):
        ec.run(rainfall, sample_shifted, options={"by": 0, "bye": 1})


def test_sample_treats_integer_option_as_float(rainfall):
    from_integer, from_float = (
        sample_fit(rainfall, Setup("slice", {"width": w}, tune=50, chains=1), True) for w in (2, 2.0)
    )
    np.testing.assert_array_equal(from_integer.draws.arrays["mu"], from_float.draws.arrays["mu"])


def test_run_attributes_failure_to_wrong_model():
    case = ec.example("rainfall", "flat", pymc_model="exactcheck.models.mistakes:flat_on_sigma2")
    (result,) = ec.run(case, "pymc", seed=1).results
    assert (result.verdict, result.at_fault) == ("fail", "model")
    assert "too high" in result.findings[0]


def test_run_reuses_user_model_across_rounds():
    case = ec.example("rainfall", "flat", pymc_model="exactcheck.models.idioms:jeffreys")
    (result,) = ec.run(case, "pymc", draws=50, tune=200, rounds=2, seed=1).results
    assert (result.verdict, result.draws, "y_new" in result.quantities) == ("inconclusive", 400, True)


def test_run_skips_predictions_of_centred_data(rainfall):
    def build_centred(y):
        import pymc as pm

        with pm.Model() as model:
            sigma2 = pm.InverseGamma("sigma2", 2, 1.5)
            theta = pm.Normal("theta", 2.5, (sigma2 / 5) ** 0.5)
            pm.Normal("centred", theta - y.mean(), sigma2**0.5, observed=y - y.mean())
        return model

    (result,) = ec.run(ec.example("rainfall", pymc_model=build_centred), "pymc", var={"mu": "theta"}, seed=1).results
    assert (result.verdict, result.audit.status, "y_new" in result.quantities) == ("pass", "agrees", False)


def test_run_continues_after_crash_and_timeout(kernels, rainfall):
    ec.run(rainfall, f"{kernels}:raise_error", jobs=1)  # a warm worker, so that the time-out is the sampler's alone
    samplers = [f"{kernels}:{name}" for name in ("raise_error", "hang")]
    results = (
        ec.run(rainfall, samplers, timeout=3, jobs=1).results
        + ec.run(rainfall, [f"{kernels}:crash", "exact"], jobs=1, seed=1).results
    )
    assert [result.verdict for result in results] == ["error", "error", "error", "pass"]
    for result, cause in zip(results, ("RuntimeError: no luck", "timed out", "SIGABRT")):
        assert cause in result.findings[0]


def test_run_error_exits_4_with_valid_json(cli, kernels):
    process = cli(f"run --model flat --example sat --json --sampler {kernels}:raise_error")
    assert (process.returncode, process.json["verdict"]) == (4, "error")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_run_interrupt_stores_finished_fits_and_kills_workers(signal_number, cli, tmp_path):
    (tmp_path / "gate.py").write_text(
        "import os, time\ndef wait():\n    open('waiting', 'w')\n"
        "    while not os.path.exists('go'): time.sleep(0.1)\n    raise RuntimeError('let through')"
    )
    arguments = "run --model flat --example sat --sampler exact --sampler gate.py:wait --out out"
    parent = subprocess.Popen(
        [sys.executable, "-m", "exactcheck", *arguments.split()],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def read_results():
        return json.loads((tmp_path / "out/results.json").read_text())["results"]

    while not ((tmp_path / "waiting").exists() and read_results()):
        assert parent.poll() is None
        time.sleep(0.1)
    workers, stored = psutil.Process(parent.pid).children(recursive=True), read_results()
    os.kill(parent.pid, signal_number)
    assert parent.wait(60) != 0
    _, alive = psutil.wait_procs(workers, timeout=3)
    assert workers
    assert not [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE]

    (tmp_path / "go").touch()
    assert cli(f"{arguments} --resume --draws 5", cwd=tmp_path).returncode == 2
    resumed = cli(f"{arguments} --resume --json", cwd=tmp_path).json["results"]
    assert resumed[0] == stored[0]
    assert "let through" in resumed[1]["findings"][0]


@pytest.mark.slow
def test_run_gives_expected_verdict_for_every_sampler(rainfall):
    names = [name for name in SAMPLERS if name != "stan"]  # it takes no PyMC model
    verdicts = {result.sampler: result.verdict for result in ec.run(rainfall, names, seed=1).results}
    assert verdicts == {name: "fail" if "advi" in name else "pass" for name in names}


@pytest.mark.slow
def test_run_fails_known_bad_setups():
    offset, far = ec.Case("flat", ec.Stats(30, 1e9, 0.01)), ec.example("rainfall", prior={"mu0": 1000})
    assert [ec.run(offset, "nutpie", tune=tune, seed=1).verdict for tune in (200, 2000)] == ["fail", "pass"]
    assert ec.run(far, "smc", seed=1).verdict == "fail"
    (single,) = ec.run(ec.Case("flat", ec.Stats(30, 1e6, 0.01)), "slice", options={"dtype": "float32"}, seed=1).results
    assert (single.causes, single.settings["dtype"]) == (["float32 resolution"], "float32")


@pytest.mark.slow
def test_run_judges_other_families_with_real_samplers():
    cases = [ec.example("anorexia", model) for model in ("known-variance", "known-mean")]
    correlated = ec.load_case("regression", design={"coefficients": 20, "condition": 10})
    assert ec.run([*cases, correlated], "nutpie", seed=1).verdict == "pass"
    assert ec.run(correlated, "advi", seed=1).verdict == "fail"


@pytest.mark.parametrize("name", ["metropolis", "slice"])
def test_create_step_matches_step_method_without_variables(name):
    """That is a compound of one step for each variable. Given `vars=None`, PyMC would make a single step."""
    import pymc as pm
    import pytensor

    from exactcheck.harness.worker.samplers.built_in import create_step

    with pytensor.config.change_flags(mode="FAST_COMPILE"), pm.Model() as model:
        pm.Normal("x", pm.Normal("mu"))
        actual = create_step(SAMPLERS[name].method, model, {})
        expected = getattr(pm, SAMPLERS[name].method)()
    assert [step.vars for step in actual.methods] == [step.vars for step in expected.methods]
