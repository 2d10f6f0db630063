"""State an error in a quantity's own units, by the statistics that its row of the report's table has."""

from dataclasses import dataclass
from functools import cached_property
from string.templatelib import Template

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.marginals import Marginal
from .number_format import format_statistic_pair, format_two_digits

QUANTILE_LEVELS = {"median": 0.5, "2.5% point": 0.025, "97.5% point": 0.975}
TAIL_STATISTICS = ("2.5% point", "97.5% point")
# The median or the sd describes an error if it shows this fraction of it. Otherwise the error is in one tail.
MIN_SHOWN_FRACTION = 0.5
# If the central 68% of a positive quantity spans a larger ratio than this, a shift is not given in percent.
MAX_PERCENTAGE_RANGE = 1000
# Beyond this ratio, "12 times" reads better than "1,100%".
MAX_PERCENTAGE_RATIO = 10
# A sample's sd has a finite variance only where the moments of this order exist.
MIN_SD_TAIL_INDEX = 4


def has_moderate_range(marginal: Marginal) -> bool:
    """Return whether a shift of this quantity is readable as a percentage."""
    lower, upper = marginal.from_score([-1, 1])
    return bool(marginal.positive and upper < MAX_PERCENTAGE_RANGE * lower)


@dataclass(frozen=True, eq=False)
class SampledQuantity:
    """The draws `values` of the quantity `name`, beside its `marginal`."""

    name: str
    marginal: Marginal
    values: Array

    @cached_property
    def _quantiles(self) -> dict[str, tuple[float, float]]:
        """The expected and the observed value of each of `QUANTILE_LEVELS`."""
        return {
            statistic: (float(self.marginal.quantile(level)), float(np.quantile(self.values, level)))
            for statistic, level in QUANTILE_LEVELS.items()
        }

    @property
    def _interval_widths(self) -> tuple[float, float]:
        expected, observed = np.subtract(self._quantiles["97.5% point"], self._quantiles["2.5% point"]).tolist()
        return expected, observed

    def describe_gross_shift(self) -> Template:
        return t"{self.name} is far from its posterior: {self._compare('median', *self._quantiles['median'])}"

    def describe_shift(self, shift: float) -> Template | None:
        """Describe a `shift` of the normal scores, or return None if no statistic of the table moves that way."""
        name, marginal = self.name, self.marginal
        if marginal.discrete and marginal.mean is not None:  # its quantiles move in whole steps
            statistic, expected, observed = "mean", marginal.mean, float(self.values.mean())
        else:
            statistic = self._select_shifted_quantile(shift)
            expected, observed = self._quantiles[statistic]
        if not (observed - expected) * shift > 0:
            return None
        comparison, direction = self._compare(statistic, expected, observed), "high" if shift > 0 else "low"
        if statistic not in ("mean", "median"):
            return self._describe_tail(statistic)
        if has_moderate_range(marginal) and observed > 0:
            return t"{name} is {_describe_ratio(observed / expected, 'high', 'low')}: {comparison}"
        distance = abs(observed - expected)
        in_sds = f" ({format_two_digits(distance / marginal.sd)} posterior sd)" if marginal.sd else ""
        return t"{name} is {format_two_digits(distance)} too {direction}{in_sds}: {comparison}"

    def describe_spread(self, log_sd: float) -> Template:
        """Describe an error `log_sd` of the normal scores, by the sd or else the 95% interval.

        A skewed quantity's spread depends on its long tail and on its location, and may hide that error. The tail that
        is furthest off is then described.
        """
        expected_sd, (expected_width, observed_width) = self.marginal.sd, self._interval_widths
        if expected_sd and self.marginal.tail_index > MIN_SD_TAIL_INDEX:
            observed_sd = float(self.values.std())
            ratio, comparison = observed_sd / expected_sd, self._compare("sd", expected_sd, observed_sd)
        else:
            lower, upper = (self._format_pair(*self._quantiles[key]) for key in TAIL_STATISTICS)
            ratio = observed_width / expected_width if expected_width else 1.0
            comparison = (
                t"its 95% interval is {lower[1]} to {upper[1]} in the draws, and should be {lower[0]} to {upper[0]}"
            )
        if not np.log(ratio) / log_sd >= MIN_SHOWN_FRACTION:
            return self._describe_tail(max(TAIL_STATISTICS, key=lambda key: abs(self._compute_score_shift(key))))
        return t"the spread of {self.name} is {_describe_ratio(ratio, 'wide', 'narrow')}: {comparison}"

    def _describe_tail(self, statistic: str) -> Template:
        expected, observed = self._quantiles[statistic]
        if observed == expected:  # as a count's may be
            return t"{self.name} has the wrong distribution, though its {statistic} is right"
        direction = "high" if observed > expected else "low"
        return t"{self.name} is too {direction} in one tail: {self._compare(statistic, expected, observed)}"

    def _compute_score_shift(self, statistic: str) -> float:
        observed = self._quantiles[statistic][1]
        return float(self.marginal.to_score(observed) - special.ndtri(QUANTILE_LEVELS[statistic]))

    def _select_shifted_quantile(self, shift: float) -> str:
        """Return the median if it shows `shift`, and otherwise the quantile whose normal score shows most of it."""
        fractions = {statistic: self._compute_score_shift(statistic) / shift for statistic in QUANTILE_LEVELS}
        return "median" if fractions["median"] >= MIN_SHOWN_FRACTION else max(fractions, key=fractions.__getitem__)

    def _format_pair(self, expected: float, observed: float) -> tuple[str, str]:
        return format_statistic_pair(expected, observed, self._interval_widths[0])

    def _compare(self, statistic: str, expected: float, observed: float) -> Template:
        expected_text, observed_text = self._format_pair(expected, observed)
        return t"its {statistic} is {observed_text} in the draws, and should be {expected_text}"


def _describe_ratio(ratio: float, excess_word: str, deficit_word: str) -> str:
    if ratio > MAX_PERCENTAGE_RATIO:
        return f"{format_two_digits(ratio)} times too {excess_word}"
    if 0 < ratio < 1 / MAX_PERCENTAGE_RATIO:
        return f"{format_two_digits(1 / ratio)} times too {deficit_word}"
    return f"{format_two_digits(100 * abs(ratio - 1))}% too {excess_word if ratio > 1 else deficit_word}"
