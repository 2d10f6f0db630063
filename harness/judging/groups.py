"""Probes that were averaged over the same draws, as sums that pool across fits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ...analytic.distributions.scores import Array
from ..draws.record import Dependence
from . import series
from .probes import Kind, Probe, ProbeBatch
from .series import Sums


class ScoreSummary(NamedTuple):
    """The range of one score, and the limits on its precision.

    `max_ess` is the largest ESS that its rate of change allows, and `rounding` its mean squared error from rounding.
    """

    lowest: float
    highest: float
    max_ess: float = np.inf
    rounding: float = 0.0


@dataclass(frozen=True, eq=False)
class Group:
    """Probes and their sums. `errors` is the standard error that the reference and rounding add to each probe's mean.

    A group of events has no `scores`, and has each event's exact probability in `probabilities`.
    """

    probes: tuple[Probe, ...]
    sums: Sums
    errors: Array
    scores: Mapping[str, ScoreSummary] = field(default_factory=dict)
    probabilities: Array | None = None

    def find_rows(self, *kinds: Kind) -> Array:
        return np.array([row for row, probe in enumerate(self.probes) if probe.kind in kinds], dtype=np.intp)


def pool_groups(first: Group, second: Group) -> Group:
    """Pool two fits' groups. Their shapes differ only if a fit has a defect, which already decides the verdict."""
    if first.probes != second.probes or first.sums.covariance.shape != second.sums.covariance.shape:
        return first
    scores = {
        name: ScoreSummary(min(a.lowest, b.lowest), max(a.highest, b.highest), a.max_ess + b.max_ess, a.rounding)
        for (name, a), b in zip(first.scores.items(), second.scores.values())
    }
    errors = np.maximum(first.errors, second.errors)
    return replace(first, sums=series.pool_sums(first.sums, second.sums), errors=errors, scores=scores)


@dataclass(frozen=True, eq=False)
class Blocks:
    """Probes summed over blocks of draws: `sums` is (probe, chain, block), and `squares` (probe, chain)."""

    probes: tuple[Probe, ...]
    sums: Array
    squares: Array
    length: int
    block: int

    @classmethod
    def from_batches(cls, batches: Iterable[ProbeBatch], block: int) -> Blocks:
        """Sum each batch over blocks of `block` draws before the next is computed, which bounds memory."""
        probes: list[Probe] = []
        sums, squares = [], []
        for batch in batches:
            probes += batch.probes
            sums.append(series.sum_blocks(batch.values, block))
            squares.append(np.vecdot(batch.values, batch.values))
        length = batch.values.shape[-1]
        return cls(tuple(probes), np.concatenate(sums), np.concatenate(squares, dtype=float), length, block)

    @classmethod
    def concatenate(cls, chunks: list[Blocks]) -> Blocks:
        """Join consecutive chunks of the same chains."""
        sums = np.concatenate([chunk.sums for chunk in chunks], axis=2)
        squares, length = np.sum([chunk.squares for chunk in chunks], axis=0), sum(chunk.length for chunk in chunks)
        return replace(chunks[0], sums=sums, squares=squares, length=length)

    def summarise(self, dependence: Dependence) -> Sums:
        trends = [row for row, probe in enumerate(self.probes) if probe.kind is Kind.DRIFT]
        squares = self.squares.sum(axis=1)
        return series.summarise_blocks(self.sums, squares, self.length, self.block, dependence == "coupled", trends)
