"""Keep derived posteriors in memory and on disk, so that an unchanged model is not derived again."""

import os
from contextlib import suppress
from functools import cache
from hashlib import sha256
from math import sqrt
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.integration.importance import UnreliableReference
from ...analytic.log_density import LogDensity
from ...analytic.posterior import Posterior
from ..cases.criteria import Criteria
from ..errors import InputError
from ..execution.code import get_cache_directory
from .storage import read_object, write_object

if TYPE_CHECKING:
    from .posterior import DerivedPosterior

# No smaller error is targeted, since the quantile tables' interpolation error is nearly as large.
MIN_TARGET_ERROR = 3e-4
# A posterior holds up to 700 MB of draws. Two suffice for a notebook that alternates between two models.
POSTERIOR_CACHE_SIZE = 2
# The files hold five of the largest references, or hundreds of usual ones. The least recently used are deleted.
LIMIT_VARIABLE, DEFAULT_LIMIT_GIGABYTES = "EXACTCHECK_REFERENCE_CACHE_GB", 4.0
# A change to any file in these directories, relative to the package, may change a reference.
METHOD_DIRECTORIES = ("analytic", "harness/derivation", "harness/worker")

_posterior_cache: "dict[str, DerivedPosterior]" = {}


def get_posterior(density: LogDensity, tolerance: float, known_points: Array | None = None) -> Posterior:
    """Return the cached posterior, or derive it. With `known_points`, always derive it again to cover them."""
    density.restart_timer()
    tolerance = min(tolerance, Criteria.tolerance)
    settings = repr((tolerance, float(density.timeout), density.data_digest)).encode()
    key = sha256(_compute_method_digest() + density.graph_digest + compute_fingerprint(density) + settings).hexdigest()
    # Without a digest of the graph, a change to the model between the fingerprint's points would go unnoticed.
    path = get_cache_directory() / "references" / key if density.graph_digest and _get_limit_bytes() else None
    posterior = _posterior_cache.pop(key, None)
    if posterior is None and path and known_points is None:
        posterior = _load_posterior(path, density)
    if posterior is None or known_points is not None:
        posterior = _derive_posterior(density, tolerance, known_points)
        if path:
            _save_posterior(posterior, path)
    if len(_posterior_cache) >= POSTERIOR_CACHE_SIZE:
        del _posterior_cache[next(iter(_posterior_cache))]
    _posterior_cache[key] = posterior
    posterior.set_density(density)
    return posterior


def compute_fingerprint(density: LogDensity) -> bytes:
    """Hash the variables of `density`, and its terms and values at points of many magnitudes."""
    jitter = np.random.default_rng(0).standard_normal((8, density.dimension)) * np.geomspace(0.01, 1e5, 8)[:, None]
    points = density.initial_point + np.where(density.is_discrete, 0, jitter)
    digest = sha256(repr((density.free_variables, density.named_variables)).encode())
    digest.update(density.compute_terms(points).tobytes())
    digest.update(density.compute_values(points, list(density.named_variables)).tobytes())
    return digest.digest()


def _derive_posterior(density: LogDensity, tolerance: float, known_points: Array | None) -> "DerivedPosterior":
    from .derive import derive_posterior

    def get_target_error(default_error: float) -> float:
        return max(min(default_error * sqrt(tolerance / Criteria.tolerance), tolerance / 10), MIN_TARGET_ERROR)

    posterior = derive_posterior(density, get_target_error, known_points)
    if known_points is not None and posterior.is_uncovered(known_points):
        raise UnreliableReference("given the other parameters, a latent one has a second mode or a long tail")
    return posterior


@cache
def _compute_method_digest() -> bytes:
    digest, package = sha256(), Path(__file__).parents[2]
    for path in sorted(path for directory in METHOD_DIRECTORIES for path in (package / directory).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


def _get_limit_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GIGABYTES)
    with suppress(ValueError):
        if float(text) >= 0:
            return 1e9 * float(text)
    raise InputError(f"{LIMIT_VARIABLE} must be a number of gigabytes, or 0 for no cache, not {text!r}")


def _load_posterior(path: Path, density: LogDensity) -> "DerivedPosterior | None":
    """Return the posterior in `path`, unless it is missing or damaged, or `density` differs at its typical points."""
    from .audit import measure_discrepancy

    try:
        posterior: DerivedPosterior = read_object(path, density)
    except OSError, ValueError:
        return None
    with suppress(OSError):
        path.touch()
    expected = posterior.audit_points
    return None if measure_discrepancy(density.evaluate(expected.points), expected.log_density) else posterior


def _save_posterior(posterior: "DerivedPosterior", path: Path) -> None:
    """Write `path` atomically, and delete the oldest files beyond the limit. A full or read-only disk is no error."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete_on_close=False) as file:
            write_object(posterior, file)
            file.close()
            Path(file.name).replace(path)
        free_bytes = _get_limit_bytes()
        for entry in sorted(path.parent.iterdir(), key=lambda entry: -entry.stat().st_mtime):
            if (free_bytes := free_bytes - entry.stat().st_size) < 0:
                entry.unlink()
