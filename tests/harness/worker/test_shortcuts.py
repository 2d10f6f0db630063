"""A shortcut is named in the route, and without shortcuts the libraries run as released."""

import ast
import sys
from contextlib import closing
from importlib import metadata
from pathlib import Path

import pytest

import exactcheck as ec
import exactcheck.harness.worker
from exactcheck.harness.execution.process import WorkerEnvironment
from exactcheck.harness.execution.remote import RemoteFit
from exactcheck.harness.execution.setup import Fit, Setup
from exactcheck.harness.execution.workers import Workers
from exactcheck.harness.worker.protocol import CallRequest

# Installed in a worker before it samples. It records the shortcuts that are called, and finds patches that persist.
PROBE = """
import sys

def start_tracing(log_path):
    def trace_call(frame, event, argument):
        if event == "call" and frame.f_code.co_filename.endswith("shortcuts.py"):
            with open(log_path, "a") as log:
                print(frame.f_code.co_name, file=log)

    sys.settrace(trace_call)

def list_patches():
    import types
    patches = []
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in ("pymc", "pytensor", "nutpie"):
            for key, value in list(vars(module).items()):
                for member in (value, *(vars(value).values() if isinstance(value, type) else ())):
                    member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
                    origin = member if isinstance(member, types.FunctionType) else type(member)
                    if str(origin.__module__).startswith("exactcheck"):
                        patches.append(f"{name}.{key}")
    return patches
"""
SHORTCUT_WORDS = {
    "override_gradient": "compiled once",
    "unwrap_function": "PyTensor's wrapper",
    "import_nutpie_without_arviz": "ArviZ's import deferred",
}
# What docs/samplers.md discloses: one shortcut, the audit's access to what samplers call, and the recorder's.
PRIVATE_ATTRIBUTES = {
    "shortcuts.py": {"_pytensor_function"},
    "sampler_densities.py": {"_logp_dlogp_func", "_initialize_kernel", "_make_logp_func", "_shared_data"},
    "compat.py": {"_nutpie_meets_min_version"},
    "arrays.py": {"_straces"},
    "programs.py": {"_run_exitfuncs"},
}


@pytest.mark.parametrize(
    ("sampler", "expected_shortcuts", "expected_patches"),
    [
        ("pymc", {"override_gradient", "unwrap_function"}, []),
        ("nutpie", {"import_nutpie_without_arviz", "unwrap_function"}, ["nutpie.sample.arviz"]),
    ],
)
def test_route_names_shortcuts_and_plain_removes_them(
    sampler, expected_shortcuts, expected_patches, rainfall, tmp_path
):
    (probe := tmp_path / "probe.py").write_text(PROBE)
    log = tmp_path / "calls.log"
    with closing(Workers()) as workers:

        def call_probe(function, *arguments):
            return workers.call(WorkerEnvironment(), CallRequest(f"{probe}:{function}", arguments), timeout=600)

        def run_fit(plain):
            log.write_text("")
            fit = Fit(rainfall, Setup(sampler, tune=5, chains=1, plain=plain))
            route = RemoteFit(fit, workers).sample(5, seed=1, for_storage=False, fit_count=1).settings["route"]
            return route, set(log.read_text().split())

        call_probe("start_tracing", str(log))
        route, calls = run_fit(plain=False)
        assert calls & SHORTCUT_WORDS.keys() == expected_shortcuts
        assert all(SHORTCUT_WORDS[name] in route for name in expected_shortcuts)
        assert call_probe("list_patches") == expected_patches
        assert run_fit(plain=True) == ("pm.sample", {"restore_arviz"})
        assert call_probe("list_patches") == []


@pytest.mark.slow
def test_upgrade_uses_no_shortcut(cli, second_environment, tmp_path):
    arguments = "upgrade --model flat --example sat --sampler pymc --draws 20 --tune 20 --rounds 1 --jobs 1 --seed 1"
    cli(arguments, "--from", sys.executable, "--to", second_environment, "--out", tmp_path)
    routes = [ec.open_run(tmp_path / name).results[0].settings["route"] for name in ("from", "to")]
    assert routes == ["pm.sample", "pm.sample"]


@pytest.mark.slow
def test_env_uses_shortcuts_only_with_host_releases(rainfall, second_environment, monkeypatch):
    def get_route():
        return (
            ec.run(rainfall, "pymc", env=second_environment, draws=20, tune=20, rounds=1, jobs=1)
            .results[0]
            .settings["route"]
        )

    assert "compiled once" in get_route()
    get_version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda package: "0.1" if package == "pymc" else get_version(package))
    assert get_route() == "pm.sample"


def find_private_attributes(source):
    """Return the private attributes that `source` accesses on anything but `self`, directly or by a string."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                pass
            case ast.Attribute(attr=name) | ast.Call(ast.Name(id="getattr"), [_, ast.Constant(str(name)), *_]):
                names.add(name)
    documented_by_python = {"_replace", "_asdict", "_fields", "_getframe", "_exit"}
    return {name for name in names - documented_by_python if name.startswith("_") and not name.startswith("__")}


def test_worker_accesses_only_disclosed_private_attributes():
    paths = Path(exactcheck.harness.worker.__file__).parent.rglob("*.py")
    accesses = {path.name: names for path in paths if (names := find_private_attributes(path.read_text()))}
    assert accesses == PRIVATE_ATTRIBUTES
