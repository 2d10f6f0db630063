"""Imports follow the order of the layers, and the core is independent of any model."""

import ast
import graphlib
from pathlib import Path

import pytest

HARNESS = Path(__file__).parents[1] / "harness"
LAYERS = [
    *("errors", "validation", "draws", "worker", "readers", "cases", "families", "execution", "derivation", "judging"),
    *("results", "environments", "reporting", "features", "runner", "calibration", "comparison", "selftest", "lesson"),
    *("api", "pytest_plugin", "cli"),
]
NORMAL_NAMES = {"mu", "sigma2", "sigma", "precision", "beta", "y", "X", "n", "y_new"}
# The self-test injects its faults into normal posteriors, as the lesson teaches from them.
MODEL_SPECIFIC_PACKAGES = ("families", "features", "lesson", "selftest")
YES_NO_MODULES = ("readers.cells", "readers.table_detection", "environments.index")
# Where these letters mean something else.
HOMONYMS = {
    "cases.registry": {"precision"},  # the name of a model
    **{module: {"y", "n"} for module in YES_NO_MODULES},
    "readers.summaries": {"n"},  # the label of a count row
    "readers.predictors": {"X"},  # R's prefix for a name that starts with a digit
    **{module: {"n"} for module in ("results.conclusion", "reporting.run_report", "cli.exact")},  # the JSON field
}


def get_module_name(path):
    return tuple(part for part in path.relative_to(HARNESS).with_suffix("").parts if part != "__init__")


MODULES = {get_module_name(path): path for path in HARNESS.rglob("*.py") if get_module_name(path)}


def list_imports(module):
    """Yield the harness's modules that `module` imports anywhere, even inside a function or for types alone."""
    package = MODULES[module].relative_to(HARNESS).parent.parts
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and 0 < node.level <= len(package) + 1:
            base = (*package[: len(package) + 1 - node.level], *filter(None, (node.module or "").split(".")))
            yield from ((*base, alias.name) if (*base, alias.name) in MODULES else base for alias in node.names)


IMPORTS = {module: set(list_imports(module)) for module in MODULES}


def test_imports_follow_layer_order():
    violations = [(a, b) for a in IMPORTS for b in IMPORTS[a] if LAYERS.index(b[0]) > LAYERS.index(a[0])]
    assert violations == []


def test_imports_have_no_cycle():
    graphlib.TopologicalSorter(IMPORTS).prepare()
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(IMPORTS | {("errors",): {("api",)}}).prepare()


def test_judging_imports_only_draws_and_errors():
    assert {b[0] for a in IMPORTS if a[0] == "judging" for b in IMPORTS[a]} == {"errors", "draws", "judging"}


def find_normal_names(source):
    """Return the strings and attributes by which code would select a part of the normal model, or of its data."""
    nodes = list(ast.walk(ast.parse(source)))
    strings = {
        node.value.partition("[")[0] for node in nodes if isinstance(node, ast.Constant) and type(node.value) is str
    }
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)} - {"y"}  # a chart's other coordinate
    return (strings | attributes) & NORMAL_NAMES


def test_core_has_no_normal_model_names():
    assert find_normal_names('draws["beta[x]"] + data.X') == {"beta", "X"}
    names_by_module = {
        ".".join(module): names
        for module, path in MODULES.items()
        if module[0] not in MODEL_SPECIFIC_PACKAGES and (names := find_normal_names(path.read_text()))
    }
    assert {module: names for module, names in names_by_module.items() if names - HOMONYMS.get(module, set())} == {}
