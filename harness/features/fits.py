"""Features as fits, so that a run, a comparison and a bisection treat them like any others."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

from ...analytic.posterior import Posterior
from ..cases.case import Case
from ..cases.criteria import Criteria
from ..cases.data import Data
from ..cases.family import Family
from ..errors import InputWarning
from ..execution.setup import Fit, Setup
from .cases import list_features
from .cases.feature import Feature
from .source import format_literal, list_requirements

# The requirements of each NUTS implementation besides PyMC, and of each compilation back end.
SAMPLER_REQUIREMENTS = {
    "default": (),
    "pymc": (),
    "nutpie": ("nutpie", "numba"),
    "numpyro": ("numpyro",),
    "blackjax": ("blackjax",),
}
BACKEND_REQUIREMENTS = {"c": "c++", "numba": "numba", "jax": "jax"}
# A second round compiles again, so the first gets more draws than a pass usually needs.
DRAW_COUNT_FACTOR = 1.25


class FeatureCase(Case):
    """The case of a feature. `posterior` is lazy: a suite has hundreds, and some references are not posteriors."""

    feature: Feature

    def __init__(self, feature: Feature) -> None:
        family = Family(feature.area, Posterior, f"exactcheck.models.features.{feature.function}")
        vars(self).update(feature=feature, family=family, name=feature.name)
        vars(self).update(dataset=Data(), prior={}, arguments={}, pymc_model=None)

    @cached_property
    def posterior(self) -> Posterior:
        reference = self.feature.exact()
        assert isinstance(reference, Posterior)
        return reference

    @property
    def digest(self) -> str:
        return sha256(format_literal(dict(self.feature.arguments)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class FeatureFit(Fit):
    case: FeatureCase

    def __post_init__(self) -> None:
        """Skip validation: the suite's models are built in."""

    def validate_size(self, criteria: Criteria) -> None:
        """Skip validation: a feature's model is small, and its reference need not be a posterior."""

    @property
    def feature(self) -> Feature:
        return self.case.feature

    @property
    def backend(self) -> str | None:
        return self.setup.options.get("backend")

    @property
    def requirements(self) -> list[str]:
        backend = [BACKEND_REQUIREMENTS[self.backend]] if self.backend else []
        return [*SAMPLER_REQUIREMENTS[self.setup.name], *backend, *list_requirements(self.feature)]

    def compute_shape(self, criteria: Criteria) -> tuple[int, int]:
        """Return the (chains, draws) to request."""
        chains, draws = self.setup.chains, self.setup.draws
        default_count = self.feature.draw_multiplier * round(DRAW_COUNT_FACTOR * criteria.required_draw_count)
        if self.feature.dependence == "independent":
            return 1, chains * draws if draws else default_count
        return chains, draws or default_count // chains

    def build_settings(self, criteria: Criteria, seed: int) -> dict[str, Any]:
        """Return the keyword arguments of the sampling call."""
        if not self.feature.is_sampled:
            return {}
        chains, draws = self.compute_shape(criteria)
        settings: dict[str, Any] = {"draws": draws, "random_seed": seed}
        if self.feature.dependence == "chains":
            settings |= {"chains": chains, "cores": 1, "progressbar": False, "compute_convergence_checks": False}
            if self.setup.tune is not None:
                settings["tune"] = self.setup.tune
            if self.setup.name != "default":
                settings["nuts_sampler"] = self.setup.name
        return settings


def create_feature_fits(setups: Sequence[Setup]) -> list[Fit]:
    """Return a fit for every feature under each supported setup, and warn about the other setups."""
    supported_setups = [setup for setup in setups if _is_supported(setup)]
    if len(supported_setups) < len(setups):
        samplers = ", ".join(SAMPLER_REQUIREMENTS)
        message = f"the features run only under {samplers}, with no option but backend; other setups leave them out"
        warnings.warn(message, InputWarning, stacklevel=1)
    cases = [FeatureCase(feature) for feature in list_features()]
    fits = [
        FeatureFit(case, variant)
        for setup in supported_setups
        for case in cases
        for variant in _expand_setup(case.feature, setup)
    ]
    return list({fit.key: fit for fit in fits}.values())


def _is_supported(setup: Setup) -> bool:
    return setup.name in SAMPLER_REQUIREMENTS and set(setup.options) <= {"backend"} and setup.start == "default"


def _expand_setup(feature: Feature, setup: Setup) -> list[Setup]:
    """Return the setups of `feature`. The default expands to each back end and NUTS if it is `on_all_backends`."""
    if feature.call != "posterior" and setup.name != "default":
        return [replace(setup, sampler="default")]
    if not feature.on_all_backends or setup.name != "default" or setup.options:
        return [setup]
    if feature.call != "posterior":
        return [replace(setup, options={"backend": backend}) for backend in BACKEND_REQUIREMENTS]
    c_setup = replace(setup, sampler="pymc", options={"backend": "c"})
    return [c_setup, replace(setup, sampler="nutpie"), replace(setup, sampler="numpyro")]  # on numba, and on JAX
