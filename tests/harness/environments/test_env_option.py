"""`--env`: workers run in another environment. A seeded fit that expects a pass has a false-alarm rate of 0.001."""

import shlex
import site
import sys
import venv
from importlib import metadata
from types import SimpleNamespace

import pytest

import exactcheck as ec
from exactcheck.harness.errors import InputWarning
from exactcheck.harness.runner import environment as selection
from exactcheck.harness.runner.planning import plan_fits

MODEL_SOURCE = """
import pymc as pm
from private_data import OBSERVATIONS

def build():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=OBSERVATIONS)
    return model
"""


def install_private_package(site_packages, version):
    (site_packages / "private_data.py").write_text("OBSERVATIONS = [1.0, 2.0, 5.0]\n")
    (metadata_directory := site_packages / "private_data.dist-info").mkdir(exist_ok=True)
    (metadata_directory / "METADATA").write_text(f"Name: private-data\nVersion: {version}\n")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A virtual environment with this one's packages, and one that only it has."""
    venv.create(directory := tmp_path_factory.mktemp("environment"))
    site_packages = next(directory.rglob("site-packages"))
    (site_packages / "shared.pth").write_text("\n".join(site.getsitepackages()))
    install_private_package(site_packages, "1.0")
    return SimpleNamespace(directory=directory, site_packages=site_packages)


@pytest.mark.slow
def test_run_derives_the_reference_in_the_environment(environment, tmp_path):
    (tmp_path / "mine.py").write_text(MODEL_SOURCE)
    address = f"{tmp_path}/mine.py:build"
    with pytest.raises(ec.InputError, match="No module named 'private_data'"):
        ec.exact(address)
    (result,) = ec.run(address, "pymc", env=environment.directory, seed=1, out=tmp_path / "out").results
    assert (result.verdict, result.audit.status) == ("pass", "agrees")
    assert result.table["mu"]["mean"].exact == pytest.approx(8 / 4, abs=0.01)  # the sum over n + 1


@pytest.mark.slow
def test_calibrate_samples_in_the_environment(environment, rainfall, tmp_path):
    (tmp_path / "sampler.py").write_text("def sample():\n    import sys\n    raise SystemError(sys.prefix)\n")
    calibration = ec.calibrate(rainfall, f"{tmp_path}/sampler.py:sample", datasets=1, env=environment.directory)
    assert str(environment.directory) in calibration.not_passed[0].finding
    calibration = ec.calibrate(rainfall, "exact", datasets=2, env=environment.directory, seed=1, out=tmp_path / "out")
    assert shlex.split(calibration.worst_command)[-2:] == ["--env", str(environment.directory)]


@pytest.mark.slow
def test_run_refuses_to_resume_in_a_changed_environment(environment, rainfall, tmp_path):
    def run(**options):
        return ec.run(rainfall, "exact", seed=1, out=tmp_path, resume=True, **options)

    created = run(env=environment.directory).created
    assert run(env=environment.directory).created == created
    install_private_package(environment.site_packages, "2.0")
    for options in ({"env": environment.directory}, {}):
        with pytest.raises(ec.InputError, match="another environment, or its packages have changed"):
            run(**options)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "calibrate"])
def test_env_without_pymc_exits_4_with_the_cause(cli, command, tmp_path):
    venv.create(tmp_path / "empty")
    process = cli(f"{command} --model flat --example sat --json --env ./empty", cwd=tmp_path)
    assert process.returncode == 4
    assert "cannot import PyMC" in process.json["error"] and "No module named" in process.json["error"]
    assert [path.name for path in tmp_path.iterdir()] == ["empty"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env_python": "3.12"}, "--env-python needs --env"),
        ({"env": "pymc", "env_python": 3.10}, "env_python must be a version string"),
        ({"env": "pymc", "env_date": "June"}, "env_date must be a date"),
        ({"env": ""}, "at least one requirement"),
        ({"env": sys.executable, "env_date": "2024-01-01"}, "existing interpreter"),
        ({"env": sys.executable, "scheduler": "unused"}, "cannot be used with --scheduler"),
        ({"env": sys.executable, "cases": ec.example("sat", pymc_model=SimpleNamespace(free_RVs=[]))}, "model object"),
    ],
)
def test_run_rejects_invalid_environment_arguments(options, message, rainfall):
    with pytest.raises(ec.InputError, match=message):
        ec.run(**{"cases": rainfall, "sampler": "exact"} | options)


def test_select_environment_rejects_a_function_for_another_python(rainfall, monkeypatch):
    monkeypatch.setattr(selection, "_query_versions", lambda *_: {"python": "3.10.13"})
    with pytest.raises(ec.InputError, match=r"cannot be sent .* Python 3\.10"):
        ec.run(rainfall, lambda: None, env=sys.executable)


@pytest.mark.parametrize("cases", [ec.example("sat"), "notes"], ids=["case", "suite"])
def test_remove_unavailable_defaults_keeps_named_samplers(cases):
    def list_samplers(sampler, versions):
        fits, _ = plan_fits(cases, sampler, None, None, None)
        return {fit.setup.name for fit in selection._remove_unavailable_defaults(fits, versions)}

    with pytest.warns(InputWarning, match="no nutpie"):
        assert list_samplers(None, {"numba": "1"}) == {"pymc"}
    assert list_samplers(None, {"numba": "1", "nutpie": "1"}) == {"pymc", "nutpie"}
    assert list_samplers("nutpie", {}) == {"nutpie"}


def test_disable_untested_shortcuts_sets_plain_for_other_releases(rainfall):
    fits, _ = plan_fits(rainfall, "pymc", None, None, None)
    host_versions = {package: metadata.version(package) for package in ("pymc", "pytensor", "nutpie")}
    assert not selection._disable_untested_shortcuts(fits, host_versions)[0].setup.plain
    assert selection._disable_untested_shortcuts(fits, host_versions | {"pymc": "5.8.0"})[0].setup.plain
