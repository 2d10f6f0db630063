"""Are these MCMC draws from the right posterior? Check them against the exact one.

Names are imported on first use, so that the pytest plugin and the workers start fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .analytic.distributions.from_scipy import as_marginal as as_marginal
    from .analytic.posterior import Posterior as Posterior
    from .analytic.posteriors.independent import Independent as Independent
    from .analytic.posteriors.weighted import WeightedDraws as WeightedDraws
    from .analytic.stats import Design as Design
    from .analytic.stats import Stats as Stats
    from .harness.api import assert_equivalent as assert_equivalent
    from .harness.api import assert_exact as assert_exact
    from .harness.api import calibrate as calibrate
    from .harness.api import check as check
    from .harness.api import compare as compare
    from .harness.api import compare_models as compare_models
    from .harness.api import derive as derive
    from .harness.api import exact as exact
    from .harness.api import example as example
    from .harness.api import open_run as open_run
    from .harness.api import run as run
    from .harness.cases.case import Case as Case
    from .harness.cases.family import Family as Family
    from .harness.cases.family import Simulator as Simulator
    from .harness.cases.load import load_case as load_case
    from .harness.cases.registry import register as register
    from .harness.errors import InputError as InputError
    from .harness.errors import UnusableEnvironmentError as UnusableEnvironmentError
    from .harness.reporting.displayable import Result as Result
    from .harness.reporting.displayable import Run as Run

_NAMES_BY_MODULE = {
    "analytic.distributions.from_scipy": ("as_marginal",),
    "analytic.posteriors.independent": ("Independent",),
    "analytic.posteriors.weighted": ("WeightedDraws",),
    "analytic.posterior": ("Posterior",),
    "analytic.stats": ("Design", "Stats"),
    "harness.api": (
        *("assert_equivalent", "assert_exact", "calibrate", "check", "compare", "compare_models", "derive", "exact"),
        *("example", "open_run", "run"),
    ),
    "harness.cases.case": ("Case",),
    "harness.cases.family": ("Family", "Simulator"),
    "harness.cases.registry": ("register",),
    "harness.cases.load": ("load_case",),
    "harness.errors": ("InputError", "UnusableEnvironmentError"),
    "harness.reporting.displayable": ("Result", "Run"),
}
__all__ = sorted(name for names in _NAMES_BY_MODULE.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
