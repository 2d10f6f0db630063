"""The client of the worker that runs features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..cases.criteria import Criteria
from ..execution.process import SamplerError
from ..execution.seeds import derive_fit_seed
from ..execution.workers import Workers
from ..worker.protocol import FeatureOutput, FeatureSpec, FeaturesRequest, Request, RequirementsRequest
from .fits import FeatureFit


class UnsupportedFeatureError(SamplerError):
    """The release under test reports that it does not implement the feature."""


@dataclass(frozen=True)
class FeatureOutcome:
    """One feature's `output`, with the keywords of its call, and the dtype and back end that computed it."""

    settings: Mapping[str, Any]
    numeric_settings: Mapping[str, str]
    output: FeatureOutput

    def get_arrays(self) -> Mapping[str, Any]:
        """Return the output's arrays, or raise the exception that the worker reported in their place."""
        if self.output.unsupported is not None:
            raise UnsupportedFeatureError(self.output.unsupported)
        if self.output.error is not None:
            raise SamplerError(self.output.error)
        return self.output.arrays


@dataclass
class FeatureClient:
    """The fits of one request share a setup and a kind of call. `find_missing_requirements` sets `versions`."""

    criteria: Criteria
    seed: int
    python: str | None
    workers: Workers
    versions: dict[str, str] = field(default_factory=dict)

    def find_missing_requirements(self, fits: Sequence[FeatureFit]) -> set[str]:
        """Return the requirements of `fits` that the worker's environment lacks."""
        response = self._call(
            fits[0], RequirementsRequest(sorted({requirement for fit in fits for requirement in fit.requirements}))
        )
        self.versions = response.versions
        return set(response.missing)

    def build_settings(self, fit: FeatureFit, sample_index: int) -> dict[str, Any]:
        return fit.build_settings(self.criteria, derive_fit_seed(self.seed, fit, sample_index))

    def run_features(self, fits: Sequence[FeatureFit], sample_index: int) -> list[FeatureOutcome]:
        """Run `fits` in one request, in one model if their call allows it, with the seed of `sample_index`."""
        features, settings = [fit.feature for fit in fits], self.build_settings(fits[0], sample_index)
        specs = [FeatureSpec(feature.function, dict(feature.arguments), feature.point) for feature in features]
        response = self._call(fits[0], FeaturesRequest(specs, features[0].call, settings))
        return [FeatureOutcome(settings, response.numeric_settings, output) for output in response.outputs]

    def _call[T](self, fit: FeatureFit, request: Request[T]) -> T:
        return self.workers.call(fit.setup.get_environment(self.python), request, fit.setup.timeout)
