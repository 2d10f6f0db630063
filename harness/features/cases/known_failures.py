"""Known faults of PyMC and PyTensor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from packaging.version import InvalidVersion, Version


@dataclass(frozen=True)
class KnownFailure:
    """`features` may fail, under `setup` only if it is given.

    `passes_from` is the first release of PyMC in which they were seen to pass again, or None while the fault is open.
    From that release on, a failure is a regression.
    """

    features: tuple[str, ...]
    description: str
    passes_from: str | None = None
    setup: str | None = None

    def covers_release(self, pymc_version: str) -> bool:
        try:
            return self.passes_from is None or Version(pymc_version) < Version(self.passes_from)
        except InvalidVersion:
            return False


KNOWN_FAILURES = (
    KnownFailure(
        ("CategoricalGibbsMetropolis, proportional, alone", "CategoricalGibbsMetropolis, proportional, with NUTS"),
        "the acceptance ratio of proposal='proportional' uses a probability that has been rescaled",
    ),
    KnownFailure(
        ("Categorical with a batch",),
        "on JAX, PyTensor draws a Categorical with the log odds of p in place of its log",
        setup="default backend=jax",
    ),
    KnownFailure(("CAR",), "CAR's draws have the square of the right covariance matrix"),
    KnownFailure(("Wald with a shift",), "where only alpha is a vector, all of Wald's elements share one draw"),
    KnownFailure(("MarginalKron with noise",), "MarginalKron's pred_noise adds sigma to the variance, not its square"),
    KnownFailure(("rewrites of inverse functions",), "PyTensor rewrites arccosh(cosh(x)) to x, also where x < 0"),
    KnownFailure(
        ("HSGPPeriodic", "HSGPPeriodic with data"),
        "HSGPPeriodic uses variances as sds (pymc#8167)",
        passes_from="6.5.1",
    ),
    KnownFailure(
        ("posterior predictive that names a Deterministic",),
        "naming a Deterministic draws the latents below it again (pymc#7183)",
        passes_from="6.0.1",
    ),
    KnownFailure(
        ("Wald, density", "Wald by mu and phi, density", "Wald by mu and lam and alpha, density"),
        "Wald's logcdf is wrong",
        passes_from="6.5.1",
    ),
    KnownFailure(
        ("DiscreteUniform, density",), "DiscreteUniform's logcdf is -inf at its lower bound", passes_from="6.5.1"
    ),
    KnownFailure(
        ("the gradient of a scan that stops early",),
        "the gradient of a scan with `until` is shifted by a step (pytensor#2217)",
        passes_from="6.5.1",
    ),
    KnownFailure(
        ("second derivatives of a scan",),
        "the gradient of a scan's gradient counts overwritten taps (pytensor#1975)",
        passes_from="6.0.1",
    ),
    KnownFailure(
        ("rewrites of roots of squares",),
        "PyTensor rewrites sqrt(x**2) to NaN where x < 0 (pytensor#1922)",
        passes_from="6.0.1",
    ),
)


def find_known_failure(result: Any, versions: Mapping[str, str]) -> KnownFailure | None:
    """Return the entry that explains why `result` failed. A result with another verdict has none."""
    for failure in KNOWN_FAILURES if result.verdict == "fail" else ():
        is_same_fit = result.case in failure.features and failure.setup in (None, result.setup)
        if is_same_fit and failure.covers_release(versions.get("pymc", "")):
            return failure
    return None
