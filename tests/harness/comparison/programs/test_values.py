"""Values, exceptions and files of programs that use only NumPy and a small library that changes."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from exactcheck.harness.comparison.programs.checks import SUMMARY_TOLERANCE, find_value_differences
from exactcheck.harness.comparison.programs.program import load_program
from exactcheck.harness.errors import InputError

SCALING = "def scale(x): return x * {}"


def test_command_reports_the_first_difference_and_keeps_the_users_files(project, cli):
    project.install_module("library", SCALING.format(2), SCALING.format(2.5))
    project.write_file("data.txt", "1 2 4")
    project.write_file("stored.txt", "precious")
    source = f"""
        import numpy as np, library
        def main():
            data = np.loadtxt("data.txt")
            scaled = library.scale(data)
            total = scaled.sum()
            np.savetxt("stored.txt", scaled)
            np.savetxt({str(project.directory / "stored.txt")!r}, scaled)
        main()
        __import__("os").system("echo lost > {project.directory}/stored.txt")
    """
    project.write_file("analysis.py", source)
    old, new = project.environments
    result = cli(f"upgrade --from {old} --to {new} --script analysis.py --json --out out", cwd=project.directory)
    assert (result.returncode, result.json["verdict"]) == (1, "fail")
    first = next(check for check in result.json["programs"][0]["checks"] if check["verdict"] == "fail")
    assert (first["file"], first["line"], first["variable"], first["size"]) == ("analysis.py", 4, "scaled", 2.0)
    assert result.json["findings"][0].startswith("analysis.py, line 4: scaled differs in 3 of 3 elements")
    assert Path("stored.txt").read_text() == "precious"
    assert "scaled = library.scale(data)" in Path("out/report.html").read_text()
    assert json.loads(Path("out/results.json").read_text())["verdict"] == "fail"


def test_unseeded_data_timings_and_uninitialised_memory_pass(project):
    change = project.compare("""
        import random, time, numpy as np
        start = time.perf_counter()
        data = np.random.default_rng().normal(size=5) + np.random.normal() + random.random()
        means = np.empty(50)
        for index in range(50):
            means[index] = np.random.choice(data)
        elapsed = time.perf_counter() - start
        report = {"elapsed": elapsed, "mean": means.mean()}
    """)
    assert change.verdict == "pass"
    assert {"data", "means"} <= {check.variable for check in change.checks}


def test_uncontrolled_randomness_is_inconclusive_and_hides_no_difference(project):
    project.install_module("library", SCALING.format(2), SCALING.format(3))
    change = project.compare("import os, library\nnoise = int.from_bytes(os.urandom(6))\nvalue = library.scale(2)\n")
    verdicts = {check.variable: check.verdict for check in change.checks if check.kind == "value"}
    assert verdicts == {"noise": "inconclusive", "value": "fail"}


def test_another_random_stream_is_not_a_regression(project):
    source = "def simulate(rng): return rng.normal(size=9){}"
    project.install_module("library", source.format(""), source.format("[::-1]"))
    change = project.compare("""
        import numpy as np, library
        rng = np.random.default_rng(1)
        data = library.simulate(rng)
        first = data[0]
    """)
    assert change.verdict == "inconclusive"
    assert "could not be kept the same" in change.problems[0].summary


def test_program_without_results_is_inconclusive(project):
    assert project.compare("count = 3\nprint('hello', count)\n").verdict == "inconclusive"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("raise ValueError('no longer supported')", "ValueError: no longer supported"),
        pytest.param("__import__('time').sleep(600)", "timed out after 10 s", marks=pytest.mark.slow),
        ("__import__('os').abort()", "killed by SIGABRT"),
    ],
)
def test_failure_on_one_side_has_its_line_and_traceback(project, body, expected):
    project.install_module("library", "def compute(): return 1.5", f"def compute(): {body}")
    timeout = 10 if "sleep" in body else None
    (check,) = project.compare("import library\n\nvalue = library.compute()\n", timeout=timeout).problems
    assert (check.verdict, check.line, check.wrong_side) == ("fail", 3, "to")
    assert expected in check.summary
    assert any("library.py" in line for line in check.traceback)


def test_computed_absolute_path_cannot_overwrite_the_original(project):
    project.write_file("stored.txt", "precious")
    parent, name = str(project.directory.parent), project.directory.name
    change = project.compare(f"import os\nopen(os.path.join({parent!r}, {name!r}, 'stored.txt'), 'w').close()\n")
    assert (change.verdict, Path("stored.txt").read_text()) == ("error", "precious")
    assert "PermissionError" in change.problems[0].summary


def test_write_through_a_link_or_to_a_parent_stays_in_the_copy(project):
    (outside := project.directory.parent / "outside.txt").write_text("precious")
    Path("link.txt").symlink_to(outside)
    change = project.compare("size = len(open('link.txt').read())\nopen('link.txt', 'w')\nopen('../new.txt', 'w')\n")
    assert (change.verdict, outside.read_text()) == ("pass", "precious")
    assert not outside.with_name("new.txt").exists()


def test_load_program_copies_less_or_refuses_at_the_limit(project):
    project.write_file("large.bin", "x" * 2_000_000)
    project.write_file("scripts/analysis.py", "print(1)")
    assert load_program("scripts/analysis.py", False).root == project.directory
    assert load_program("scripts/analysis.py", False, copy_limit_mb=1).root == project.directory / "scripts"
    project.write_file("analysis.py", "print(1)")
    with pytest.raises(InputError, match="more than 1 MB"):
        load_program("analysis.py", False, copy_limit_mb=1)


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("absent.py", None, "does not exist"),
        ("model.stan", "data {}", "takes a .py or .ipynb"),
        ("broken.py", "def f(:", "not valid Python"),
        ("broken.ipynb", "{]", "not a valid notebook"),
        ("list.ipynb", "[]", "not a valid notebook"),
    ],
)
def test_load_program_rejects_bad_input(tmp_path, name, source, message):
    if source:
        (tmp_path / name).write_text(source)
    with pytest.raises(InputError, match=message):
        load_program(str(tmp_path / name), False)


@pytest.mark.slow
def test_pytest_compares_values_and_outcomes_test_by_test(project):
    project.install_module("library", SCALING.format(2), SCALING.format(2.5))
    source = """
        import pytest, library
        def test_unaffected():
            value = abs(-2.5)
            assert value > 0
        @pytest.mark.parametrize("x", [0, 2])
        def test_loose(x):
            scaled = library.scale(x)
            assert scaled >= 0
        def test_strict():
            assert library.scale(1) == 2
    """
    project.write_file("tests/test_library.py", source)
    change = project.compare(name="tests", is_pytest=True)
    assert [(check.test.partition("::")[2], check.kind, check.line) for check in change.problems] == [
        ("test_loose[2]", "value", 7),
        ("test_strict", "outcome", 10),
    ]
    assert project.compare(name="tests/test_library.py::test_unaffected", is_pytest=True).verdict == "pass"


@given(arrays(float, 5, elements=st.floats(1e-3, 1e3)), st.integers(0, 4))
def test_find_value_differences_separates_rounding_from_change(values, index):
    assert not find_value_differences({"x": values}, {"x": np.nextafter(values, np.inf)})
    changed = values.copy()
    changed[index] *= 1.001
    (difference,) = find_value_differences({"x": values}, {"x": changed})
    assert difference.size == pytest.approx(0.001 * values[index])
    assert f"[{index}]" in difference.description


@pytest.mark.slow
def test_argument_that_a_release_overwrites_is_a_difference(project):
    project.install_module("library", "def total(x): return x.sum()", "def total(x): return x.cumsum(out=x)[-1]")
    change = project.compare("import numpy as np, library\ndata = np.arange(4.0)\nvalue = library.total(data)\n")
    assert [(check.verdict, check.variable) for check in change.problems] == [("fail", "data")]


@pytest.mark.slow
def test_result_that_a_release_drops_is_not_a_pass(project):
    project.install_module("library", "RESULT = dict(mean=1.5, sd=0.5)", "RESULT = dict(mean=1.5)")
    (check,) = project.compare("import library\nconversion = library.RESULT\n").problems
    assert (check.verdict, check.summary) == ("inconclusive", "only the --from environment has conversion['sd']")


@pytest.mark.parametrize("option", ["--sampler nutpie", "--suite notes", "--stan-model model.stan", "--rounds 1"])
@pytest.mark.slow
def test_command_rejects_options_that_do_not_apply(cli, option):
    result = cli(f"upgrade --from numpy --to numpy --script analysis.py {option}")
    assert (result.returncode, option.split()[0] in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "differs"), [(0.002, 0.00152, False), (1803.0, 1802.6, False), (1.0, 1.04, True), (0.25, 0.27, True)]
)
def test_summary_tolerance_allows_only_rounding(old, new, differs):
    assert bool(find_value_differences({"": np.array(old)}, {"": np.array(new)}, SUMMARY_TOLERANCE)) == differs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "verdict"),
    [
        ("for _ in pool.map(print, bounds): pass", "inconclusive"),
        ("pool.submit(print, bounds)", "inconclusive"),
        ("sizes = list(pool.map(abs, bounds))", "pass"),
    ],
)
def test_concurrent_work_passes_only_by_its_returned_values(project, statement, verdict):
    change = project.compare(f"""
        from concurrent.futures import ThreadPoolExecutor
        bounds = list(range(3))
        with ThreadPoolExecutor() as pool:
            {statement}
    """)
    assert change.verdict == verdict
