"""The import rules that keep analytic/ and models/ independent, and start-up fast."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Workers share only records with the parent: those of draws, and of variables.
SHARED = {"..draws", "...draws", "...analytic", "....analytic"}


def list_external_imports(directory):
    """Top-level packages imported by the files of a directory; a relative import that leaves it gives '..'."""
    imported = set()
    for path in (ROOT / directory).rglob("*.py"):
        depth = len(path.relative_to(ROOT / directory).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {(alias.name.split(".")[0], path) for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not 0 < node.level <= depth:
                imported.add(("." * node.level + (node.module or "").split(".")[0], path))
    return {(name, path) for name, path in imported if name not in sys.stdlib_module_names}


@pytest.mark.parametrize(
    ("directory", "allowed"),
    [
        ("analytic", {"numpy", "scipy"}),
        ("models", {"numpy", "pandas", "arviz", "pymc", "pytensor", "numpyro", "jax"}),
        (
            "harness/worker",
            {"numpy", "pymc", "pytensor", "xarray", "nutpie", "pyarrow", "cloudpickle", "scipy"}
            | {"cmdstanpy", "numpyro", "jax"}
            | SHARED,
        ),
    ],
)
def test_package_imports_only_allowed_packages(directory, allowed):
    assert {name for name, _ in list_external_imports(directory)} == allowed


def list_relative_imports(path):
    """The project's files that `path` imports anywhere, with the `__init__.py` of their packages."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            stems = [module, *(module / alias.name for alias in node.names)]
            yield from filter(Path.is_file, (Path(f"{stem}.py") for stem in stems))
    yield from filter(Path.is_file, (ROOT / parent / "__init__.py" for parent in path.relative_to(ROOT).parents))


def test_ruff_targets_python_3_10_for_all_that_workers_import():
    pending = [*(ROOT / "harness/worker").rglob("*.py"), *(ROOT / "models").rglob("*.py")]
    imported = {ROOT / "src/exactcheck/__init__.py"}
    while pending:
        if (path := pending.pop()) not in imported:
            imported.add(path)
            pending += list_relative_imports(path)
    targets = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["per-file-target-version"]
    covered = {path for pattern, version in targets.items() if version == "py310" for path in ROOT.glob(pattern)}
    assert ROOT / "analytic/variables.py" in imported
    assert imported - covered == set()


def test_only_workers_import_pymc():
    importers = {
        path.relative_to(ROOT).parts[1]
        for name, path in list_external_imports("harness")
        if name in ("pymc", "pytensor", "nutpie", "numpyro", "jax", "cmdstanpy")
    }
    assert importers == {"worker"}


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import exactcheck.harness.pytest_plugin", ["numpy", "pydantic"]),
        ("import exactcheck.harness.cli", ["numpy", "pydantic"]),
        (
            "import exactcheck as ec; c = ec.example('sat'); ec.check(c.posterior.draw((2, 99)), c)",
            ["pymc", "xarray", "pandas", "matplotlib", "scipy.stats"],
        ),
    ],
)
def test_fast_paths_do_not_import_slow_packages(code, absent):
    probe = f"{code}; import sys; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "[]"
