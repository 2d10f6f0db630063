"""The features suite: small uses of PyMC, each with an exact reference that is computed without PyMC."""

from functools import cache
from importlib import import_module

from .feature import Feature

# The modules here that each define an AREA.
AREA_MODULES = (
    "transforms",
    "regressions",
    "predictions",
    "gaussian_processes",
    "steps",
    "distributions",
    "compounds",
    "multivariate",
    "time_series",
    "kernels",
    "densities",
    "algebra",
    "compositions",
    "derivatives",
)


@cache
def list_features() -> tuple[Feature, ...]:
    """Return all features. The slowest areas come first, so that parallel jobs finish together."""
    return tuple(feature for area in AREA_MODULES for feature in import_module(f".{area}", __name__).AREA.features)
