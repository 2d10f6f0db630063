"""Whether Stan and NumPyro are installed, and how to install them. The parent imports this too."""

import os
import sys
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path

from ..protocol import Library

CMDSTAN_ADVICE = (
    "Install it with `make cmdstan` in exactcheck's checkout, or with `micromamba create -p DIR -c conda-forge "
    "cmdstan` and then set CMDSTAN=DIR/bin/cmdstan"
)
# By library: the package that it needs, and the extra that installs it.
REQUIREMENTS = {"stan": ("cmdstanpy", "stan"), "numpyro": ("numpyro", "jax")}


def find_cmdstan(host_prefix: str = sys.prefix) -> Path | None:
    """Return the CmdStan of this conda environment, or else that of $CMDSTAN, `make cmdstan` or `install_cmdstan`."""
    candidates = [Path(sys.prefix, "bin", "cmdstan")]
    if configured := os.environ.get("CMDSTAN"):
        candidates.append(Path(configured))
    else:
        releases = Path.home().glob(".cmdstan/cmdstan-*")
        candidates += [Path(host_prefix, "cmdstan", "bin", "cmdstan"), Path(host_prefix, "bin", "cmdstan")]
        candidates += sorted(releases, key=lambda path: [part.zfill(4) for part in path.name.split(".")], reverse=True)
    return next((home.resolve() for home in candidates if (home / "bin" / "stanc").is_file()), None)


def describe_missing_library(
    library: Library, host_prefix: str = sys.prefix, packages: Collection[str] | None = None
) -> str | None:
    """Return what `library` lacks and how to install it, or None. `packages` are by default this environment's."""
    problems = []
    if library in REQUIREMENTS:
        package, extra = REQUIREMENTS[library]
        if not (find_spec(package) if packages is None else package in packages):
            problems.append(f"{package} is not installed. Install it with `pip install 'exactcheck[{extra}]'`")
    if library == "stan" and find_cmdstan(host_prefix) is None:
        location = f" at CMDSTAN={os.environ['CMDSTAN']}" if os.environ.get("CMDSTAN") else ""
        problems.append(f"CmdStan was not found{location}. {CMDSTAN_ADVICE}")
    return ". ".join(problems) or None
