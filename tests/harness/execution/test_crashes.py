"""Worker crashes, locked output directories and unusual environments give a clear message and lose no work."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import exactcheck as ec
from exactcheck.harness.execution.pool import create_call_task, run_tasks
from exactcheck.harness.execution.process import WorkerEnvironment, WorkerLostError
from exactcheck.harness.execution.workers import Workers
from exactcheck.harness.results.files import LOCK_FILE, lock_directory, lock_empty_directory
from exactcheck.harness.worker.protocol import CallRequest

CRASHING_SOURCE = """
import os, signal, time
def raise_unnamed_signal():
    os.kill(os.getpid(), signal.SIGRTMIN + 3)
def exit_with_live_child():
    if os.fork() == 0:
        time.sleep(600)
    os._exit(7)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="real-time signals")
@pytest.mark.parametrize(
    ("function", "message"), [("raise_unnamed_signal", "killed by signal"), ("exit_with_live_child", "status 7")]
)
def test_call_reports_cause_of_worker_exit(function, message, tmp_path):
    (tmp_path / "crashing.py").write_text(CRASHING_SOURCE)
    workers, request = Workers(), CallRequest(f"{tmp_path}/crashing.py:{function}")
    with pytest.raises(WorkerLostError, match=message):
        workers.call(WorkerEnvironment(), request, timeout=60)
    workers.close()


def test_run_tasks_calls_function_in_worker():
    tasks = [create_call_task(os.getpid), create_call_task(divmod, 7, 2)]
    pid, quotient = run_tasks(tasks, 1, None)
    assert (pid != os.getpid(), quotient) == (True, (3, 1))


def test_run_rejects_locked_output_directory(tmp_path, rainfall):
    out = tmp_path / "a/b"
    with lock_empty_directory(out), ThreadPoolExecutor(1) as executor:
        with lock_directory(out):
            pass
        with pytest.raises(ec.InputError, match="another exactcheck is writing"):
            executor.submit(ec.run, rainfall, "exact", out=out, resume=True).result()
    assert not list(tmp_path.iterdir())


def test_claim_ignores_partial_files(tmp_path):
    (tmp_path / "draws").mkdir()
    for name in (LOCK_FILE, "draws/.fit.nc.partial"):
        (tmp_path / name).touch()
    with lock_empty_directory(tmp_path):
        (tmp_path / "draws/fit.nc").touch()
    with pytest.raises(ec.InputError, match="not empty"), lock_empty_directory(tmp_path):
        pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "sampler", "options", "backend"),
    [
        ("", "pymc", {"backend": "c"}, "c"),
        ("", "metropolis", {"backend": "jax", "cores": 2}, "jax"),
        ("mode=JAX", "nutpie", {}, "jax"),
    ],
)
def test_run_records_backend_that_ran(flags, sampler, options, backend, rainfall, tmp_path, monkeypatch):
    (tmp_path / "rc").write_text("[global]\nmode = NUMBA\n")
    monkeypatch.setenv("PYTENSORRC", str(tmp_path / "rc"))
    monkeypatch.setenv("PYTENSOR_FLAGS", flags)
    run = ec.run(rainfall, sampler, options=options, draws=50, tune=50, chains=2, rounds=1, jobs=1, seed=1)
    (result,) = run.results
    assert result.verdict != "error", result
    assert result.settings["backend"] == backend


@pytest.mark.skipif(sys.platform == "win32", reason="resource limits")
@pytest.mark.slow
def test_run_reports_full_disk_and_resumes(cli, tmp_path):
    """A limit on the size of files fails a write as a full disk does."""
    import resource

    arguments = "run --model flat --example sat --sampler exact --seed 1 --out out"
    process = subprocess.run(
        [sys.executable, "-m", "exactcheck", *arguments.split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        **{"cwd": tmp_path, "capture_output": True, "text": True},
    )
    assert (process.returncode, "Traceback" in process.stderr) == (2, False)
    assert "out/draws/" in process.stderr.splitlines()[-1]
    assert cli(f"{arguments} --resume", cwd=tmp_path).returncode == 0


@pytest.mark.slow
def test_run_accepts_file_name_outside_locale(cli, tmp_path, monkeypatch):
    (tmp_path / "größe.csv").write_text("y\n1\n2\n4\n8\n")
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    arguments = "run --model flat --data größe.csv --sampler exact --seed 1"
    assert cli(arguments, cwd=tmp_path).returncode == 0
    assert cli(f"{arguments} --json", cwd=tmp_path).json["results"][0]["case"] == "größe"


def test_call_discards_reply_after_interrupt(request):
    # SIGINT itself is ignored where the tests were started in the background.
    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, previous_handler))
    with closing(Workers()) as workers:

        def call_function(function, argument):
            return workers.call(WorkerEnvironment(), CallRequest(function, (argument,)), 60)

        assert call_function("math:sqrt", 4) == 2
        threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGUSR1]).start()
        with pytest.raises(KeyboardInterrupt):
            call_function("time:sleep", 3)
        assert call_function("math:sqrt", 9) == 3
