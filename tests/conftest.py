import json
import os
import site
import subprocess
import sys
import venv

import pytest
from hypothesis import settings

import exactcheck as ec

os.environ.setdefault("OMP_NUM_THREADS", "1")
# A test must not get a reference that another has derived, perhaps with a fault injected.
os.environ["EXACTCHECK_REFERENCE_CACHE_GB"] = "0"
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def _reject_constant(name):
    raise ValueError(f"{name} is not strict JSON")


class CommandResult(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout, parse_constant=_reject_constant)


@pytest.fixture(scope="session")
def cli(tmp_path_factory):
    """Run exactcheck in a temporary directory, with the arguments in one string followed by any paths."""
    default_directory = tmp_path_factory.mktemp("cwd")

    def run_command(arguments, *paths, cwd=default_directory):
        command = [sys.executable, "-m", "exactcheck", *arguments.split(), *map(str, paths)]
        process = subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=900, check=False)
        assert "Traceback" not in process.stderr, process.stderr
        return CommandResult(command, process.returncode, process.stdout, process.stderr)

    return run_command


@pytest.fixture(scope="session")
def rainfall():
    return ec.example("rainfall")


@pytest.fixture
def exact_draws(rainfall):
    """4 x 1000 exact draws. Judged at the default alpha, they fail with probability at most 0.001."""
    return dict(rainfall.posterior.draw((4, 1000), seed=1))


@pytest.fixture(scope="session")
def second_environment(tmp_path_factory):
    """A second environment with this one's packages."""
    venv.create(directory := tmp_path_factory.mktemp("second_environment"))
    (next(directory.rglob("site-packages")) / "shared.pth").write_text("\n".join(site.getsitepackages()))
    return directory
