"""Numbers that the long lesson quotes and that need a simulation or a count."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from math import sqrt

import numpy as np

from .material import Material


@dataclass(frozen=True)
class SimulatedProbability:
    simulated: float
    error: float
    exact: float


@dataclass(frozen=True)
class QuotedNumbers:
    material: Material
    rng: np.random.Generator
    # Enough for a probability to be right to three decimals.
    simulation_count: int = 100_000

    @cached_property
    def first_group_lower(self) -> SimulatedProbability:
        """The probability that the first group's mean is below the second's."""
        first, second = (
            case.posterior.draw(self.simulation_count, self.rng)["mu"] for case in self.material.groups.values()
        )
        fraction, (first_mean, second_mean) = float(np.mean(first < second)), self.material.group_means.values()
        standard_error = sqrt(fraction * (1 - fraction) / self.simulation_count)
        return SimulatedProbability(fraction, standard_error, first_mean.probability_below(second_mean))

    @cached_property
    def sat_means(self) -> list[float]:
        """The simulated posterior means of mu, sigma2 and the precision in the SAT exercise."""
        draws = self.material.sat["mild"].posterior.draw(self.simulation_count, self.rng)
        return [draws["mu"].mean(), draws["sigma2"].mean(), (1 / draws["sigma2"]).mean()]

    @staticmethod
    def format_sum(terms: Sequence[float]) -> tuple[str, list[str]]:
        """Format a total and its non-negative `terms`, rounded at its fifth digit so that they add up as printed."""
        unit = Decimal(1).scaleb(Decimal(sum(terms)).adjusted() - 4)
        rounded_terms = [Decimal(term).quantize(unit) for term in terms]
        style = "f" if -10 < unit.adjusted() < 8 else "g"
        return format(sum(rounded_terms), style), [format(term, style) for term in rounded_terms]

    def count_in_interval(self, name: str) -> int:
        """Count the observations that lie in the 95% interval of the quantity `name`."""
        case = self.material.raw_data_case
        (low, high), y = case.posterior.marginal(name).interval(), np.asarray(case.data)
        return int(np.count_nonzero((low <= y) & (y <= high)))
