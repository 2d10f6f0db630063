"""How a posterior was derived, and so how to tell whether a sampler's draws show mass that it lacks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.integration.laplace import evaluate_log_density
from ...analytic.integration.proposals import Proposal
from ...analytic.posterior import Mode, ReferenceKind
from ...analytic.posteriors.weighted import WeightedDraws
from ..errors import format_count
from .audit import AuditPoints
from .conditional import Conditional
from .estimates import JointSample
from .modes import describe_modes
from .search import Peak

# A draw is uncovered if it would have this fraction of the whole sample's weight, and this many times the mean weight.
UNCOVERED_FRACTION, MIN_UNCOVERED_RATIO = 0.003, 30.0
# MCMC has missed a region if this fraction of the tested draws, and this many, lie beyond its range of one coordinate.
MIN_OUTSIDE_FRACTION, MIN_OUTSIDE_COUNT = 0.005, 5


@dataclass(frozen=True, eq=False)
class Provenance(ABC):
    """`known_points` are the full points that the reference was made to cover. `log_evidence` is the log of the
    density's integral, if the method gives it."""

    kind: ClassVar[ReferenceKind]
    conditional: Conditional
    audit_points: AuditPoints
    known_points: Array
    log_evidence: float | None

    @property
    @abstractmethod
    def method(self) -> str:
        """The method, as a phrase."""

    @abstractmethod
    def find_uncovered(self, points: Array) -> Array:
        """Return whether, at each full point, the density is high and the reference has little mass."""

    def find_modes(self, posterior: WeightedDraws, sample: JointSample) -> tuple[Mode, ...]:
        return ()


@dataclass(frozen=True, eq=False)
class IntegrationProvenance(Provenance):
    """`point_count` outer points were drawn from `proposal`, which was fitted around `peaks`."""

    kind = "integrated"
    peaks: Sequence[Peak]
    proposal: Proposal
    point_count: int

    @property
    def method(self) -> str:
        count = len(self.conditional.outer)
        points = f"at {self.point_count:,} scrambled Sobol points"
        if not self.conditional.method:
            return f"importance sampling of {format_count(count, 'parameter')} {points}"
        if not count:
            return self.conditional.method
        return f"{self.conditional.method}, with importance sampling of {format_count(count, 'other')} {points}"

    def find_uncovered(self, points: Array) -> Array:
        is_uncovered = self.conditional.is_uncovered(points)
        if self.proposal.mixture:
            outer = points[:, self.conditional.outer]
            log_ratios = evaluate_log_density(self.conditional.approximate_marginal, outer) - self.proposal.logpdf(
                outer
            )
            max_ratio = max(MIN_UNCOVERED_RATIO, UNCOVERED_FRACTION * self.point_count)
            is_uncovered |= log_ratios - self.log_evidence > np.log(max_ratio)
        return is_uncovered

    def find_modes(self, posterior: WeightedDraws, sample: JointSample) -> tuple[Mode, ...]:
        outer_names = self.conditional.density.get_variable_names(self.conditional.outer)
        return describe_modes(posterior, sample, self.peaks, outer_names)


@dataclass(frozen=True, eq=False)
class McmcProvenance(Provenance):
    """The chains' `draw_count` draws lie within `bounds`, (2, coordinate), and mostly above `min_log_density`."""

    kind = "mcmc"
    chain_count: int
    draw_count: int
    bounds: Array
    min_log_density: float

    @property
    def method(self) -> str:
        return f"cross-checked MCMC: {self.draw_count:,} draws of {self.chain_count} chains, from two samplers"

    def find_uncovered(self, points: Array) -> Array:
        is_outside = (points < self.bounds[0]) | (points > self.bounds[1])
        is_outside &= (self.conditional.density.evaluate(points) > self.min_log_density)[:, None]
        is_missed = is_outside.sum(axis=0) >= max(MIN_OUTSIDE_COUNT, MIN_OUTSIDE_FRACTION * len(points))
        return is_outside[:, is_missed].any(axis=1)
