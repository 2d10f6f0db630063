"""Environments, built from tiny packages in an index on disk."""

import json
import os
import shlex
import site
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

import exactcheck as ec
from exactcheck.harness.comparison.bisect import list_releases_between
from exactcheck.harness.environments.cache import InstalledPackage, find_unmet_requirement, prepare_environment
from exactcheck.harness.environments.index import load_index_configuration
from exactcheck.harness.environments.specification import EnvironmentSpecification
from exactcheck.harness.environments.uv import run_uv

# A build back end that needs nothing from any index. It also makes the index's wheels.
BACKEND = """
from pathlib import Path
from zipfile import ZipFile

def write_wheel(directory, name, version, code, suffix="py"):
    info, file = f"{name}-{version}.dist-info", f"{name}-{version}-py3-none-any.whl"
    with ZipFile(Path(directory, file), "w") as archive:
        archive.writestr(f"{name}.{suffix}", code)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        archive.writestr(f"{info}/RECORD", f"{name}.{suffix},sha256={code.encode().hex()},{len(code)}\\n")
    return file

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    return write_wheel(wheel_directory, "local", "1.0", Path("local.py").read_text())
"""
RELEASES = {"kettle": ["1.0", "1.1", "1.2", "1.3rc1", "2.0"], "spoon": ["0.5"]}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    directory, backend = tmp_path_factory.mktemp("simple"), {}
    exec(BACKEND, backend)
    for name, versions in RELEASES.items():
        (directory / name).mkdir()
        files = [
            backend["write_wheel"](directory / name, name, version, f"VALUE = {version!r}") for version in versions
        ]
        (directory / name / "index.html").write_text("".join(f'<a href="{file}">{file}</a>' for file in files))
    # This wheel adds the host's packages, including PyMC, to an environment.
    backend["write_wheel"](directory, "host_packages", "1.0", "\n".join(site.getsitepackages()), "pth")
    return directory


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working directory, with none of this machine's settings and no network."""
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    (directory := tmp_path / "my project").mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("EXACTCHECK_CACHE", str(tmp_path / "o'brien's cache"))
    # Looking for other interpreters is slow, and no test here needs one.
    monkeypatch.setattr(
        "exactcheck.harness.environments.cache.find_interpreters", lambda version: {"3": sys.executable}
    )
    return directory


@pytest.fixture
def indexed_project(project, index, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.as_uri())
    return project


def install_and_freeze(text, **options):
    environment = prepare_environment(EnvironmentSpecification(text, **options))
    assert environment.problem is None
    return environment.freeze


def read_module_value(environment, module):
    code = f"import {module}; print({module}.VALUE)"
    return subprocess.check_output([environment.python, "-I", "-c", code], text=True).strip()


@pytest.mark.parametrize(
    ("location", "text"),
    [
        ("PIP_INDEX_URL", "{url}"),
        ("PIP_EXTRA_INDEX_URL", "{url}"),
        ("PIP_FIND_LINKS", "/no/such/directory {url}/kettle"),
        ("UV_INDEX_URL", "{url}"),
        ("pip.conf", "[global]\nindex_url = {url}"),
        ("uv.toml", 'index-url = "{relative}"'),
        ("../config/uv/uv.toml", '[pip]\nindex-url = "{url}"'),
        ("../pyproject.toml", '[[tool.uv.index]]\nname = "ours"\nurl = "{url}"\ndefault = true'),
    ],
)
def test_run_uv_uses_the_configured_index(project, index, monkeypatch, location, text):
    text = text.format(url=index.as_uri(), relative=os.path.relpath(index, project))
    if location.isupper():
        monkeypatch.setenv(location, text)
    else:
        Path(location).parent.mkdir(parents=True, exist_ok=True)
        Path(location).write_text(text)
    if location == "pip.conf":
        monkeypatch.setenv("PIP_CONFIG_FILE", location)
    assert run_uv("pip", "compile", "-", "--python", sys.executable, stdin="kettle<1.2").stdout.endswith(
        "kettle==1.1\n"
    )


PIP_OPTIONS_SCRIPT = """
import json
from pip._internal.commands import create_command
options, _ = create_command("install").parse_args([])
print(json.dumps([options.index_url, options.no_index, options.trusted_hosts]))
"""


@pytest.mark.parametrize(
    ("variables", "explicit_config"),
    [
        ({}, None),
        ({"PIP_NO_INDEX": "y"}, "[global]\ntimeout = 5"),
        ({"PIP_NO_INDEX": "T", "PIP_CONFIG_FILE": "missing.conf"}, None),
        ({"PIP_NO_INDEX": "n"}, "[install]\n--no-index = yes\nindex_url = file:///explicit"),
        ({"PIP_INDEX_URL": ""}, "[global]\nno-index = t\ntrusted_host ="),
    ],
)
def test_load_index_configuration_agrees_with_pip(project, monkeypatch, variables, explicit_config):
    pytest.importorskip("pip")
    for variable, directory, config in [
        ("XDG_CONFIG_DIRS", "system", "[global]\ntrusted-host = system.invalid\n[install]\nindex-url = file:///system"),
        ("XDG_CONFIG_HOME", "user", "[global]\ntrusted-host = user.invalid\n[install]\nindex-url = file:///user"),
    ]:
        (project / directory / "pip").mkdir(parents=True)
        (project / directory / "pip/pip.conf").write_text(config)
        monkeypatch.setenv(variable, str(project / directory))
    monkeypatch.setenv("HOME", str(project))
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.delenv("PIP_CONFIG_FILE")
    if explicit_config:
        Path("explicit.conf").write_text(explicit_config)
        monkeypatch.setenv("PIP_CONFIG_FILE", "explicit.conf")
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    expected = json.loads(subprocess.check_output([sys.executable, "-c", PIP_OPTIONS_SCRIPT]))
    settings = load_index_configuration().settings
    assert [settings["index-url"], settings.get("no-index", False), settings.get("allow-insecure-host", [])] == expected


def test_load_index_configuration_rejects_invalid_boolean(project, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "maybe")
    with pytest.raises(ec.InputError, match="no-index is 'maybe'"):
        load_index_configuration()


def test_load_index_configuration_uses_the_workspace_root(project):
    root = '[tool.uv]\nindex-url = "file:///root"\nworkspace = { members = ["my *"] }'
    (project.parent / "pyproject.toml").write_text(root)
    (project / "pyproject.toml").write_text('[tool.uv]\nindex-url = "file:///member"')
    assert load_index_configuration().settings["index-url"] == "file:///root"


def test_prepare_environment_ignores_overrides_constraints_and_dates(project, index, monkeypatch):
    (project / "pyproject.toml").write_text(
        f'[project]\nname = "p"\nversion = "1"\n[tool.uv]\nindex-url = "{index.as_uri()}"\n'
        'override-dependencies = ["kettle==2.0"]\nconstraint-dependencies = ["spoon<0.1"]\n'
        'exclude-newer = "2001-01-01"\nresolution = "lowest"\n[tool.uv.pip]\ngenerate-hashes = true\n'
    )
    (project.parent / "overrides.txt").write_text("kettle==2.0")
    monkeypatch.setenv("UV_OVERRIDE", "../overrides.txt")
    monkeypatch.setenv("UV_EXCLUDE_NEWER", "2001-01-01")
    assert install_and_freeze("kettle<2 spoon") == ["kettle==1.2", "spoon==0.5"]
    assert list_releases_between("kettle", "2.0", "1.0", {sys.executable}) == ["1.2", "1.1"]


def test_prepare_environment_caches_by_index(indexed_project, index, monkeypatch):
    assert install_and_freeze("kettle") == ["kettle==2.0"]
    monkeypatch.setenv("UV_DEFAULT_INDEX", (indexed_project / "empty").as_uri())
    assert "will not install" in prepare_environment(EnvironmentSpecification("kettle")).problem


def test_prepare_environment_overrides_one_pin_of_a_requirements_file(project, index):
    Path("pins.txt").write_text(f"--index-url {index.as_uri()}\nkettle==1.0")
    assert list_releases_between("kettle", "1.0", "2.0", {sys.executable}, EnvironmentSpecification("pins.txt")) == [
        "1.1",
        "1.2",
    ]
    assert install_and_freeze("pins.txt", override="kettle==1.2") == ["kettle==1.2"]
    assert "has no spoon" in prepare_environment(EnvironmentSpecification("pins.txt", override="spoon==0.5")).problem


def test_prepare_environment_rereads_included_files(indexed_project):
    Path("outer.txt").write_text("-r inner.txt")
    for pins, expected in [("kettle==1.0\nspoon", ["kettle==1.0", "spoon==0.5"]), ("kettle==1.0", ["kettle==1.0"])]:
        Path("inner.txt").write_text(pins)
        assert install_and_freeze("outer.txt") == expected
    Path("inner.txt").write_text("kettle>1")
    assert install_and_freeze("outer.txt") == ["kettle==2.0"]


def test_prepare_environment_rebuilds_an_edited_checkout(indexed_project):
    (checkout := indexed_project / "checkout").mkdir()
    (checkout / "backend.py").write_text(BACKEND)
    (checkout / "pyproject.toml").write_text(
        '[project]\nname = "local"\nversion = "1.0"\n'
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    Path("pins.txt").write_text("./checkout")
    (checkout / "local.py").write_text("VALUE = 1")
    first = prepare_environment(EnvironmentSpecification("pins.txt"))
    (compiled := Path(first.python).parents[1] / "pytensor-cache/module").touch()
    assert (
        read_module_value(first, "local"),
        prepare_environment(EnvironmentSpecification("pins.txt")),
        compiled.exists(),
    ) == (
        "1",
        first,
        True,
    )
    (checkout / "local.py").write_text("VALUE = 25")
    assert (
        read_module_value(prepare_environment(EnvironmentSpecification("pins.txt")), "local"),
        compiled.exists(),
    ) == (
        "25",
        False,
    )


def test_prepare_environment_reuses_the_cache_until_it_is_modified(indexed_project):
    environment = prepare_environment(EnvironmentSpecification("kettle<1.2"))
    digest_file = Path(environment.python).parents[1] / "receipt"
    modification_time = digest_file.stat().st_mtime_ns
    assert (prepare_environment(EnvironmentSpecification("kettle<1.2")), digest_file.stat().st_mtime_ns) == (
        environment,
        modification_time,
    )
    run_uv("pip", "install", "--python", environment.python, "kettle==1.0")
    assert install_and_freeze("kettle<1.2") == ["kettle==1.1"]


def test_prepare_environment_accepts_a_url_or_a_path(indexed_project, index):
    wheel = index / "kettle/kettle-1.1-py3-none-any.whl"
    assert ZipFile(wheel).read("kettle.py") == b"VALUE = '1.1'"
    environment = prepare_environment(EnvironmentSpecification(f"kettle @ {wheel.as_uri()} spoon"))
    assert (environment.freeze, read_module_value(environment, "kettle")) == (["kettle==1.1", "spoon==0.5"], "1.1")
    assert EnvironmentSpecification(f"kettle @ {shlex.quote(str(wheel))}").build_install_arguments() == [
        f"kettle @ {wheel.as_uri()}"
    ]


SAMPLER = """
import kettle

def draw(y, rng):
    sigma2 = ((y - y.mean()) ** 2).sum() / rng.chisquare(len(y) - 1, (4, 1000))
    error = 1 if kettle.VALUE in ("1.0", "1.1") else 51
    return {"mu": y.mean() + (error + rng.standard_normal((4, 1000))) * (sigma2 / len(y)) ** 0.5, "sigma2": sigma2}
"""


@pytest.mark.slow
def test_upgrade_bisects_a_moved_answer_to_its_release(indexed_project, index, cli, monkeypatch):
    monkeypatch.setenv("UV_FIND_LINKS", str(index))
    monkeypatch.setenv("PYTENSOR_FLAGS", "mode=FAST_COMPILE")
    Path("mine.py").write_text(SAMPLER)
    options = "--model flat --example sat --sampler mine.py:draw --bisect --seed 1 --json"
    process = cli(
        f"upgrade {options} --from",
        "kettle==1.0 host_packages",
        "--to",
        "kettle==2.0 host_packages",
        cwd=indexed_project,
    )
    (change,), (bisection,) = process.json["results"], process.json["bisections"]
    assert (process.returncode, change["before"], change["outcome"]) == (1, "fail", "moved")
    assert (bisection["last_unchanged"], bisection["first"]) == ("1.1", "1.2")


@pytest.mark.slow
def test_upgrade_bisects_a_scripts_difference_to_its_release(indexed_project, index, cli, monkeypatch):
    monkeypatch.setenv("UV_FIND_LINKS", str(index))
    Path("analysis.py").write_text("import kettle\nprice = 3.5 if float(kettle.VALUE) < 1.15 else 4.0\n")
    environments = "--from", "kettle==1.0 host_packages", "--to", "kettle==2.0 host_packages"
    process = cli("upgrade --script analysis.py --bisect --json", *environments, cwd=indexed_project)
    (bisection,) = process.json["bisections"]
    assert (process.returncode, bisection["title"]) == (1, "analysis.py, line 2")
    assert (bisection["last_unchanged"], bisection["first"]) == ("1.1", "1.2")


def test_find_unmet_requirement_names_the_wrong_version():
    packages = [InstalledPackage("Kettle", "2.0", direct=False, editable=False, files_digest="")]
    assert "has kettle 2.0, which does not meet kettle<2" in find_unmet_requirement(
        EnvironmentSpecification("kettle<2"), packages
    )
    assert find_unmet_requirement(EnvironmentSpecification("kettle<2", override="kettle==2.0"), packages) is None


def test_build_install_arguments_splits_requirements(tmp_path):
    (pins := tmp_path / "pins.txt").write_text("pymc")
    assert EnvironmentSpecification(f"pymc == 6.5.1 numba>=0.64 {pins} $(reboot)").build_install_arguments() == [
        *("pymc==6.5.1", "numba>=0.64", "--requirements", str(pins), "$(reboot)")
    ]
    assert EnvironmentSpecification(sys.executable).interpreter == sys.executable


def test_build_install_arguments_distinguishes_checkouts_from_releases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("pymc", "my pymc"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "pyproject.toml").touch()
    assert EnvironmentSpecification("my pymc").build_install_arguments() == [str(tmp_path / "my pymc")]
    assert EnvironmentSpecification("./pymc[dev] nutpie").build_install_arguments() == [
        f"{tmp_path / 'pymc'}[dev]",
        "nutpie",
    ]
    with pytest.raises(ec.InputError, match="ambiguous"):
        EnvironmentSpecification("pymc nutpie")
