"""Probes of the probabilities of a discrete quantity's values.

The noise that makes a count's score normal also dilutes an error in a rare value, so these use the counts themselves.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import sqrt

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.marginals import Marginal
from ..draws.record import Arrays
from .probes import Kind, Probe, ProbeBatch

# A quantity's likeliest values get one probe each, up to this many, and its remaining values get one together.
MAX_EVENT_COUNT = 32
# A value that is rarer than this has no probe of its own: one fit of 4,000 draws expects it 4 times.
MIN_PROBABILITY = 0.001
# Below this, the probability of the other values is rounding error in the sum of the likeliest.
MIN_REMAINDER = 1e-9
# Quantiles this close together include every value of at least `MIN_PROBABILITY`.
CANDIDATE_LEVELS = np.arange(MIN_PROBABILITY / 4, 1, MIN_PROBABILITY / 2)


@dataclass(frozen=True)
class Event:
    """That `quantity` is one of `values` or, if `is_complement`, none of them. `probability` is at most about 1/2."""

    quantity: str
    values: tuple[float, ...]
    is_complement: bool
    probability: float

    @property
    def probe(self) -> Probe:
        if len(self.values) > 1:
            return Probe(Kind.EVENT, self.quantity, f"is none of its {len(self.values)} likeliest values")
        return Probe(Kind.EVENT, self.quantity, f"is {'not ' if self.is_complement else ''}{self.values[0]:.0f}")

    def compute_probe(self, draws: Array) -> Array:
        """Return the indicator of the event in each draw, standardised to mean 0 and variance 1."""
        matches = draws == self.values[0] if len(self.values) == 1 else np.isin(draws, self.values)
        indicator = (matches != self.is_complement).astype(np.float32)
        return (indicator - self.probability) / sqrt(self.probability * (1 - self.probability))


def list_events(marginals: Mapping[str, Marginal]) -> list[Event]:
    """Return the events to test for each discrete quantity in `marginals`."""
    return [
        event
        for name, marginal in marginals.items()
        if marginal.discrete
        for event in _list_quantity_events(name, marginal)
    ]


def compute_event_probes(events: list[Event], draws: Arrays) -> Iterator[ProbeBatch]:
    for event in events:
        yield ProbeBatch([event.probe], event.compute_probe(draws[event.quantity])[None])


def _list_quantity_events(name: str, marginal: Marginal) -> list[Event]:
    """Return an event for each of the likeliest values of `marginal`, and one for the remaining values."""
    minimum, maximum = marginal.quantile(CANDIDATE_LEVELS[[0, -1]])
    is_narrow = maximum - minimum < len(CANDIDATE_LEVELS)
    support_values = np.arange(minimum, maximum + 1) if is_narrow else np.unique(marginal.quantile(CANDIDATE_LEVELS))
    masses = marginal.pdf(support_values)
    likeliest = np.argsort(-masses, kind="stable")[: min(MAX_EVENT_COUNT, np.count_nonzero(masses >= MIN_PROBABILITY))]
    if not len(likeliest):
        return []
    values, masses = support_values[likeliest].tolist(), masses[likeliest].tolist()
    remainder = 1 - sum(masses)
    if len(values) == 1:
        return [Event(name, (values[0],), masses[0] > 0.5, max(min(masses[0], remainder), MIN_REMAINDER))]
    events = [Event(name, (value,), mass > 0.5, min(mass, 1 - mass)) for value, mass in zip(values, masses)]
    if remainder < MIN_REMAINDER:
        return events[1:] if len(events) == 2 else events  # either of two values determines the other
    return [*events, Event(name, tuple(values), True, remainder)] if remainder < 0.5 else events
