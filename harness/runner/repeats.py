"""Audit a fit's model, sample it repeatedly, and compute each sample's statistics, for `run` and `calibrate`."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..draws.record import Draws
from ..execution.remote import RemoteFit, SamplingResult
from ..execution.seeds import derive_fit_seed, derive_task_seed
from ..execution.setup import MAX_STORED_DRAWS, Fit
from ..judging.audit import Audit, skip_audit
from ..judging.drift import Drift, compute_drift
from ..judging.fit_statistics import FitStatistics, compute_statistics
from .auditing import audit_model

# A sampler may emit a different warning on every call; a report has room for this many.
MAX_WARNINGS = 20
# Beyond its first sample, a fit of many quantities stores at most 128 MB of draws.
MAX_STORED_VALUES = 16_000_000


@dataclass
class RepeatedFit:
    """The accumulated state of a fit's sampler calls. It stores at most about `MAX_STORED_DRAWS` draws.

    With `for_report`, the draws include predictions and sampler statistics. Without it, many more fits of this model
    are expected.
    """

    remote: RemoteFit
    draw_count: int
    seed: int
    for_report: bool = True

    audit: Audit = field(default_factory=lambda: skip_audit("the model could not be evaluated"))
    first_sample: SamplingResult | None = None
    stored_draws: list[Draws] = field(default_factory=list)
    drift: Drift | None = None
    gradient_count: int = 0
    sampling_seconds: float = 0.0
    routes: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)
    log_evidence: list[float] = field(default_factory=list)
    _first_statistics: FitStatistics | None = None

    def audit_model(self) -> None:
        self.audit = audit_model(self.remote)

    def sample_statistics(self, sample_index: int) -> FitStatistics:
        """Sample with the seed of `sample_index`, and return the draws' statistics. Sample 0 is cached."""
        if sample_index == 0 and self._first_statistics:
            return self._first_statistics
        fit = self.remote.fit
        seed = derive_fit_seed(self.seed, fit, sample_index)
        has_capacity = self._can_store(sample_index)
        # Setups in a sweep are ranked by speed, so they run fully compiled from the start.
        call_count = sample_index + 1 if self.for_report and not fit.setup.options else None
        sample = self.remote.sample(self.draw_count, seed, self.for_report and has_capacity, call_count)
        if not self.for_report:
            sample = replace(sample, draws=_remove_predictions(sample.draws, fit))
        expected_shape = self.stored_draws[0].shape if self.stored_draws else sample.requested_shape
        draws = sample.draws
        self._record_sample(replace(sample, draws=replace(draws, unscored={})), has_capacity, seed)
        statistics = compute_statistics(draws, fit.case.posterior, expected_shape, sample_index * draws.shape[0])
        self._first_statistics = self._first_statistics or statistics
        return statistics

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that the sampler reported. `route` lists the routes of all samples, in order."""
        assert self.first_sample
        route = {"route": ", then ".join(self.routes)} if self.routes else {}
        return self.first_sample.settings | route | dict(zip(("chains", "draws"), self.first_sample.draws.shape))

    def _can_store(self, sample_index: int) -> bool:
        if not self.stored_draws:
            return True
        draw_count = (sample_index + 1) * self.stored_draws[0].size
        return draw_count <= min(MAX_STORED_DRAWS, MAX_STORED_VALUES / len(self.stored_draws[0].arrays))

    def _record_sample(self, sample: SamplingResult, has_capacity: bool, seed: int) -> None:
        self.first_sample = self.first_sample or sample
        if has_capacity and sample.draws.shape == self.first_sample.draws.shape:
            self.stored_draws.append(sample.draws)
        self.gradient_count += sample.gradients or int(np.sum(sample.draws.stats.get("n_steps", 0)))
        self.sampling_seconds += sample.sampling_seconds
        if "route" in sample.settings:
            self.routes[sample.settings["route"]] = None
        if len(self.warnings) < MAX_WARNINGS:
            self.warnings |= dict.fromkeys(sample.warnings)
        self.log_evidence += sample.log_evidence
        if sample.starts and sample.draws.shape[0] == self.remote.fit.setup.chains:
            posterior = self.remote.fit.case.posterior
            ends = {name: posterior.get_values(name, sample.draws.arrays)[:, -1] for name in posterior.parameters}
            drift = compute_drift(sample.starts, ends, posterior, np.random.default_rng(derive_task_seed(seed, 0)))
            self.drift = self.drift + drift if self.drift else drift


def _remove_predictions(draws: Draws, fit: Fit) -> Draws:
    get_variable = fit.case.posterior.get_variable
    return replace(
        draws, arrays={name: values for name, values in draws.arrays.items() if get_variable(name).role != "prediction"}
    )
