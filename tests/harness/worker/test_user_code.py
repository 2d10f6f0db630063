"""Every fit runs the user's code as it is on disk, whatever ran before it.

A correct sampler here fails with probability 0.001. A wrong one is off by a posterior sd or more, and always fails.
"""

import copy
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import exactcheck as ec
from exactcheck.harness.errors import InputWarning
from exactcheck.harness.execution import code
from exactcheck.harness.execution.pool import create_call_task, run_tasks

CASE = ec.Case("flat", [3.1, 4.7, 2.2, 5.9, 4.4, 3.8, 6.1, 2.9, 4.0, 5.2])
# The flat prior's posterior, with the mean moved by SHIFT.
HELPER = """
import numpy as np
SHIFT = {shift}

def one_chain(y, draws, seed):
    rng = np.random.default_rng(seed)
    sigma2 = y.var() * len(y) / rng.chisquare(len(y) - 1, draws)
    return rng.normal(y.mean() + SHIFT, np.sqrt(sigma2 / len(y))), sigma2

def draw(y, chains, draws, seed):
    return dict(zip(["mu", "sigma2"], np.swapaxes([one_chain(y, draws, [seed, k]) for k in range(chains)], 0, 1)))
"""
CALLER = "import steps\ndef {name}(y, chains, draws, seed):\n    return steps.draw(y, chains, draws, seed)\n"


def write_source(path, text):
    """Use a fixed modification time, as for two edits within a second, which Python's bytecode cache would miss."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    os.utime(path, (1e9, 1e9))
    return path


def run_verdicts(*samplers, case=CASE, **settings):
    return [result.verdict for result in ec.run(case, samplers, jobs=1, seed=1, **settings).results]


def test_run_isolates_modules_of_same_name(tmp_path):
    for directory, shift in (("right", 0), ("wrong", 1)):
        write_source(tmp_path / directory / "steps.py", HELPER.format(shift=shift))
        write_source(tmp_path / directory / "main.py", CALLER.format(name=directory))
    assert run_verdicts(f"{tmp_path}/right/main.py:right", f"{tmp_path}/wrong/main.py:wrong") == ["pass", "fail"]


def test_run_isolates_model_and_sampler_modules(tmp_path):
    write_source(tmp_path / "sampler/steps.py", HELPER.format(shift=0))
    late = "def late(y, chains, draws, seed):\n    import steps\n    return steps.draw(y, chains, draws, seed)\n"
    sampler = write_source(tmp_path / "sampler/main.py", late)
    write_source(tmp_path / "model/steps.py", "from exactcheck.models.idioms import jeffreys")
    model = write_source(tmp_path / "model/main.py", "from steps import jeffreys")
    assert run_verdicts(f"{sampler}:late", case=ec.Case("flat", CASE.data, pymc_model=f"{model}:jeffreys")) == ["pass"]


@pytest.mark.parametrize("named_by", ["file", "module", "function"])
def test_run_reloads_edited_module(named_by, tmp_path, monkeypatch):
    def function(y, chains, draws, seed):
        import steps

        return steps.draw(y, chains, draws, seed)

    monkeypatch.syspath_prepend(tmp_path)
    file = write_source(tmp_path / "mine.py", CALLER.format(name="draw"))
    sampler = {"file": f"{file}:draw", "module": "mine:draw", "function": function}[named_by]
    for shift, verdict in ((0, "pass"), (1, "fail")):
        write_source(tmp_path / "steps.py", HELPER.format(shift=shift))
        subprocess.run([sys.executable, "-m", "compileall", "-q", tmp_path], check=True)
        assert run_verdicts(sampler) == [verdict]


def test_run_rebuilds_model_that_reads_file(tmp_path):
    text = "from exactcheck.models.idioms import jeffreys\ndef m(y): return jeffreys(y + float(open({!r}).read()))"
    model = write_source(tmp_path / "model.py", text.format(str(tmp_path / "offset")))
    helper = write_source(tmp_path / "steps.py", HELPER.format(shift=0))
    for offset, status in (("0", "agrees"), ("1", "differs")):
        write_source(tmp_path / "offset", offset)
        run = ec.run(ec.Case("flat", CASE.data, pymc_model=f"{model}:m"), f"{helper}:draw", jobs=1, seed=1)
        assert run.results[0].audit.status == status


def test_run_gives_sampler_new_model_to_mutate():
    def mutate_model(model):
        import pymc as pm

        pm.Potential("tilt", model["mu"])
        raise RuntimeError("mutated")

    for _ in range(2):
        assert "mutated" in ec.run(CASE, mutate_model, jobs=1, plain=True).results[0].findings[0]


def test_run_accepts_file_that_shadows_library(tmp_path):
    text = HELPER.format(shift=0) + "import fractions\nassert fractions.Fraction(1, 2) < 1\n"
    assert run_verdicts(f"{write_source(tmp_path / 'fractions.py', text)}:draw") == ["pass"]


@pytest.mark.parametrize(("file", "method"), [("pooled.py", "fork"), ("pooled.py", "spawn"), ("v1.2.py", "fork")])
def test_run_lets_file_send_functions_to_pool(file, method, tmp_path):
    text = f"""
def pooled(y, chains, draws, seed):
    import multiprocessing
    with multiprocessing.get_context("{method}").Pool(1) as pool:
        results = pool.starmap(one_chain, [(y, draws, [seed, k]) for k in range(chains)])
    return dict(zip(["mu", "sigma2"], np.swapaxes(results, 0, 1)))
"""
    assert run_verdicts(f"{write_source(tmp_path / file, HELPER.format(shift=0) + text)}:pooled") == ["pass"]


def test_run_lets_local_function_use_pool():
    exact = CASE.posterior

    def pooled(chains, draws, seed):
        import multiprocessing

        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(lambda: dict(exact.draw((chains, draws), seed)))

    def failing():
        import multiprocessing

        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(lambda: 1 / 0)

    correct, broken = ec.run(CASE, [pooled, failing], jobs=1, seed=1).results
    assert correct.verdict == "pass"
    assert broken.findings[-1].endswith("in <lambda>: pool.apply(lambda: 1 / 0)")


@pytest.mark.parametrize(
    ("returned", "cause"), [(None, "returned None"), ([[1.0], []], "ragged"), ({"other": [[1.0, 2.0]]}, "other")]
)
def test_run_continues_after_invalid_return_value(returned, cause):
    broken, correct = ec.run(CASE, [lambda: returned, "exact"], jobs=1, seed=1).results
    assert (broken.verdict, correct.verdict) == ("error", "pass")
    assert cause in broken.findings[0]


@pytest.mark.slow
def test_run_resume_rejects_changed_code(tmp_path):
    """The helper is found through a path that is computed, so only the worker can know of it."""
    helper = write_source(tmp_path / "lib/steps.py", HELPER.format(shift=0))
    text = f"import sys\nsys.path.append({str(helper.parent)!r})\n" + CALLER.format(name="draw") + "again = draw\n"
    main, unused = write_source(tmp_path / "main.py", text), write_source(tmp_path / "unused.py", "")

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    samplers, settings = [f"{main}:draw", f"{main}:again"], {"out": tmp_path / "out", "draws": 20, "rounds": 1}
    with pytest.raises(KeyboardInterrupt):
        run_verdicts(*samplers, progress=interrupt, **settings)
    for file in (main, helper):
        original_source = file.read_text()
        write_source(file, original_source + "# edited")
        with pytest.raises(ec.InputError, match=f"{file.name} changed"):
            run_verdicts(*samplers, resume=True, **settings)
        write_source(file, original_source)
    write_source(unused, "# edited")
    assert len(run_verdicts(*samplers, resume=True, **settings)) == 2


def test_find_sources_follows_imports_statically(tmp_path):
    files = {"main.py": "import numpy\ndef f():\n    from kit import a", "kit/__init__.py": "", "kit/b.py": "1 +"}
    files |= {"kit/a.py": "from . import b\nfrom .c import name", "kit/c.py": "import main"}
    for name, text in {**files, "kit/unused.py": ""}.items():
        write_source(tmp_path / name, text)
    assert set(code.find_sources(f"{tmp_path}/main.py:f")) == {str((tmp_path / name).resolve()) for name in files}


def test_compute_fingerprint_depends_only_on_code():
    script = """
from exactcheck.harness.execution.code import compute_fingerprint
class Step:
    size = {size}
def kernel(x): return x in {{"a", "b", "c", "d"}} and kernel(Step.size * {factor})
print(compute_fingerprint(kernel))
"""

    def run_fingerprint(hash_seed, size=1, factor=2):
        command = [sys.executable, "-c", "\n" * hash_seed + script.format(size=size, factor=factor)]
        return subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": str(hash_seed)})

    baseline = run_fingerprint(1)
    assert baseline == run_fingerprint(2)
    assert baseline not in (run_fingerprint(1, size=3), run_fingerprint(1, factor=3))


def test_run_warns_of_edit_during_run(tmp_path):
    helper = write_source(tmp_path / "steps.py", HELPER.format(shift=0))
    editing = f"""
def first(y, chains, draws, seed):
    open({str(helper)!r}, "w").write({HELPER.format(shift=1)!r})
    return steps.draw(y, chains, draws, seed)
"""
    main = write_source(tmp_path / "main.py", CALLER.format(name="second") + editing)
    with pytest.warns(InputWarning, match="steps.py changed during"):
        run = ec.run(CASE, [f"{main}:first", f"{main}:second"], jobs=1, seed=1)
    assert sorted(result.verdict for result in run.results) == ["fail", "pass"]


@pytest.mark.slow
def test_run_restarts_worker_after_library_patch(tmp_path):
    text = "import pymc\npymc.NUTS.astep = lambda self, point: 1 / 0\ndef patched(model): return pymc.sample(nuts_sampler='pymc', cores=1)"  # noqa: E501
    assert run_verdicts(f"{write_source(tmp_path / 'patch.py', text)}:patched") == ["error"]
    assert run_verdicts("pymc") == ["pass"]


@pytest.mark.slow
def test_run_reloads_reinstalled_package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    for shift, verdict in ((0, "pass"), (1.5, "fail")):
        write_source(tmp_path / "site-packages/installed.py", HELPER.format(shift=shift))
        assert run_verdicts("installed:draw") == [verdict]


def test_call_round_trips_any_data():
    class Survey:
        answers = 3

    payload = {
        "table": pd.DataFrame({"who": ["a", "größe"], "count": [1, 2], "day": pd.to_datetime(["2020-01-01"] * 2)}),
        "text": np.array([["a", "bc"]]),
        "ragged": np.array([[1], [2, 3], None], object),
        "masked": np.ma.masked_invalid([1.0, np.nan]),
        "columns": np.arange(6.0).reshape(2, 3).T[::2],
        "empty": np.zeros((0, 2)),
    }
    (received,) = run_tasks([create_call_task(copy.copy, payload | {"instance": Survey()})], 1, None)
    assert received.pop("instance").answers == 3
    pd.testing.assert_frame_equal(received.pop("table"), payload["table"])
    for name, array in received.items():
        assert (array.tolist(), array.dtype, array.shape) == (
            payload[name].tolist(),
            payload[name].dtype,
            payload[name].shape,
        )


def test_run_reports_traceback_in_user_files(tmp_path):
    write_source(
        tmp_path / "steps.py", "import numpy\ndef draw(*arguments):\n    return numpy.linalg.cholesky([[-1]])\n"
    )
    main = write_source(tmp_path / "main.py", CALLER.format(name="draw"))
    broken = write_source(tmp_path / "broken.py", "\ndef draw(:\n")

    def local():
        return {}["missing"]

    run = ec.run(CASE, [f"{main}:draw", f"{broken}:draw", local], jobs=1)
    in_helper, in_syntax, in_memory = (result.findings for result in run.results)
    assert "LinAlgError" in in_helper[0]
    assert in_helper[1].endswith('main.py", line 3, in draw: return steps.draw(y, chains, draws, seed)')
    assert in_helper[2].endswith('steps.py", line 3, in draw: return numpy.linalg.cholesky([[-1]])')
    assert 'broken.py", line 2' in in_syntax[-1]
    assert "test_user_code.py" in in_memory[1]
    assert in_memory[1].endswith('return {}["missing"]')


def test_calibrate_resume_rejects_changed_module(tmp_path):
    helper, main = (
        write_source(tmp_path / "steps.py", HELPER.format(shift=0)),
        write_source(tmp_path / "m.py", CALLER.format(name="f")),
    )

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ec.calibrate(CASE, f"{main}:f", datasets=2, out=tmp_path / "out", progress=interrupt)
    write_source(helper, HELPER.format(shift=1))
    with pytest.raises(ec.InputError, match=r"steps\.py changed"):
        ec.calibrate(CASE, f"{main}:f", datasets=2, out=tmp_path / "out", resume=True)
