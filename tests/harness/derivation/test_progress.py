"""What a user sees and can do during a long derivation."""

import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from exactcheck.harness.derivation import progress

SLOW_MODEL = """
import numpy as np
import pymc as pm

with pm.Model() as model:
    x = np.random.default_rng(0).normal(size=(100, 40))
    beta = pm.Normal("z", shape=40) * pm.HalfCauchy("local", 1, shape=40) * pm.HalfCauchy("overall", 0.1)
    pm.Bernoulli("y", logit_p=x @ beta, observed=x[:, 0] > 0)
"""


def test_show_progress_is_silent_at_first_and_then_gives_stage_error_and_time(capsys, monkeypatch):
    with progress.show_progress(300):
        progress.report_progress("integrating")
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0.05)
    output = ""
    with progress.show_progress(300):
        progress.report_progress("integrating", 0.031, 60.4)
        while not output:
            time.sleep(0.01)
            output = capsys.readouterr().err
    assert output.startswith("Reference: integrating; error 0.031 sd so far; about ")


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a derivation uses a second worker only on a second core")
def test_interrupt_during_concurrent_derivation_leaves_no_process(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_MODEL)
    command = [sys.executable, "-m", "exactcheck", "exact", "--pymc-model", "slow.py:model"]
    restore_interrupt = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    process = psutil.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=restore_interrupt)
    try:
        assert process.stderr.readline().startswith("Reference: ")
        while len(workers := process.children()) < 2:
            assert process.poll() is None
            time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    finally:
        if process.poll() is None:
            process.kill()
    assert process.returncode == 130
    assert not psutil.wait_procs(workers, timeout=5)[1]
