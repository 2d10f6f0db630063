"""Each calibration that is expected to pass raises a false alarm with probability 0.001."""

import json
import shlex
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

import exactcheck as ec
from exactcheck.harness.calibration.journal import open_journal
from exactcheck.harness.cases.registry import BUILT_IN_MODULES


def read_journal(directory):
    with open_journal(directory) as journal:
        return list(journal.iter_rows()), journal.pooled


@pytest.mark.parametrize(
    "model", [name for name, module in BUILT_IN_MODULES.items() if module in ("normal", "regression")]
)
def test_calibrate_passes_exact_draws_with_nominal_coverage(model):
    """Coverage is allowed 4.5 standard errors: false alarms 1e-5 a quantity."""
    calibration = ec.calibrate(ec.example("sat", model), "exact", datasets=120, seed=1)
    assert (calibration.verdict, calibration.finished) == ("pass", 120)
    for levels in calibration.coverage.values():
        assert levels["50%"] == pytest.approx((0.5, 0.5), abs=4.5 * 0.5 / 120**0.5)


def create_biased_sampler(shift):
    """Return a sampler of the flat model whose mu is biased by `shift(sd of the data)` posterior sds."""

    def sampler(y, chains, draws, seed):
        posterior = ec.Case("flat", y).posterior
        scores = np.random.default_rng(seed).standard_normal((2, chains, draws))
        scores[1] += shift(y.std(ddof=1))
        return posterior.from_scores(scores)

    return sampler


def test_calibrate_detects_a_small_bias_by_pooling():
    calibration = ec.calibrate(ec.example("sat", "flat"), create_biased_sampler(lambda sd: 0.02), datasets=60, seed=1)
    assert (calibration.verdict, calibration.verdicts.get("fail")) == ("fail", None)


def test_calibrate_locates_a_rare_fault(tmp_path):
    case, ranges = ec.example("sat", "flat"), {"scale": (0.1, 10), "n": (50, 100)}
    calibration = ec.calibrate(
        case,
        create_biased_sampler(lambda sd: 0.15 * (sd > 9)),
        datasets=400,
        ranges=ranges,
        seed=1,
        out=tmp_path / "out",
    )
    assert (calibration.verdict, calibration.region.coordinate) == ("fail", "sd")
    assert 8 < calibration.region.low < 10
    assert calibration.worst.place["sd"] > 9
    assert ec.load_case("flat", data=tmp_path / "out/worst.csv").summary.mean == calibration.worst.place["mean"]


def test_worst_command_reproduces_the_worst_dataset(cli, tmp_path):
    process = cli(
        "calibrate --model conjugate --example midge --sampler exact --datasets 20 --seed 1 --json --out",
        tmp_path / "out",
    )
    repeated = cli("", *shlex.split(process.json["worst_command"])[1:], "--rounds=1", "--json")
    assert repeated.json["results"][0]["resolution"] == pytest.approx(process.json["worst"]["resolution"])
    assert cli("report --json", tmp_path / "out").json == process.json


def count_stored_datasets(directory):
    try:
        with closing(sqlite3.connect(f"file:{directory}/journal.sqlite?mode=ro", uri=True)) as database:
            return database.execute("select count(*) from dataset").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def start_calibration(arguments, directory):
    """Start a calibration, and return once it has stored a batch."""
    process = subprocess.Popen([sys.executable, "-m", "exactcheck", *arguments.split(), "--out", directory])
    while not count_stored_datasets(directory):
        assert process.poll() is None
        time.sleep(0.02)
    return process


def assert_same_journal(first, second, dataset_count):
    (rows, pooled), (other_rows, other_pooled) = read_journal(first), read_journal(second)
    assert rows == other_rows
    assert pooled.count == other_pooled.count == dataset_count * 4000
    np.testing.assert_allclose(
        *(statistics.groups["joint"].sums.mean for statistics in (pooled, other_pooled)), atol=1e-12
    )


def test_calibrate_resumes_after_a_kill_with_each_dataset_once(cli, tmp_path):
    arguments = "calibrate --model flat --sampler exact --datasets 400 --seed 1"
    process = start_calibration(arguments, tmp_path / "killed")
    process.kill()
    process.wait()
    assert 0 < count_stored_datasets(tmp_path / "killed") < 400
    assert cli(f"{arguments} --resume --out", tmp_path / "killed").returncode == 0
    cli(f"{arguments} --jobs 1 --out", tmp_path / "whole")
    assert_same_journal(tmp_path / "killed", tmp_path / "whole", 400)


@pytest.fixture
def cluster(tmp_path):
    def start_dask(*arguments):
        return subprocess.Popen(
            [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                "--host=127.0.0.1",
                "--no-dashboard",
                "--dashboard-address=127.0.0.1:0",
            ],
            cwd=tmp_path,
        )

    processes = [start_dask("scheduler", "--port=0", "--scheduler-file=scheduler.json")]
    try:
        while not (tmp_path / "scheduler.json").exists() or not (tmp_path / "scheduler.json").read_text().endswith("}"):
            assert processes[0].poll() is None
            time.sleep(0.1)
        address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
        processes += [start_dask("worker", address, "--nthreads=1", "--no-nanny") for _ in range(2)]
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_scheduler_matches_local_results_despite_a_killed_worker(cli, cluster, tmp_path):
    address, workers = cluster
    arguments = "calibrate --model conjugate --example rainfall --datasets 300 --seed 1"
    process = start_calibration(f"{arguments} --scheduler {address}", tmp_path / "cluster")
    assert psutil.Process(workers[0].pid).children()  # it was sampling
    workers[0].kill()
    assert count_stored_datasets(tmp_path / "cluster") < 300
    assert process.wait(300) == 0
    cli(f"{arguments} --out", tmp_path / "local")
    assert_same_journal(tmp_path / "cluster", tmp_path / "local", 300)

    arguments = "run --model flat --example sat --sampler nutpie --seed 1 --json"
    remote, local = (
        cli(arguments + extra_arguments).json["results"][0] for extra_arguments in (f" --scheduler {address}", "")
    )
    assert (remote["verdict"], remote["quantities"]) == (local["verdict"], local["quantities"])
