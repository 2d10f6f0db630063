"""The versions of the software that a worker runs."""

import platform
from functools import cache
from importlib import metadata

PACKAGES = (
    *("pymc", "pytensor", "nutpie", "numpyro", "blackjax", "jax", "cmdstanpy"),
    *("numba", "numpy", "scipy", "arviz", "xarray"),
)


@cache
def get_versions() -> dict[str, str]:
    """Return the versions of Python and of the installed `PACKAGES`."""
    versions = {"python": platform.python_version()}
    for name in PACKAGES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions
