"""Axes on which a distribution is legible, whether it is bounded, discrete or heavy-tailed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, copysign, floor, inf, log10

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.marginals import Marginal, to_constrained, to_unconstrained
from .charts import ChartAxis

# An axis runs between these normal scores, and so leaves out one draw in a thousand.
AXIS_SCORE_LIMIT = 3.3
QUARTILE_SCORE = 0.674
# Where the middle half of a distribution would fill less of a linear axis than this, an arcsinh axis is used.
# For a normal it fills 0.20, for an exponential 0.14, and for a Student t with 3 degrees of freedom 0.06.
MIN_IQR_FRACTION = 0.08
# A positive quantity that spans more than this ratio gets a log axis, which shows what happens near zero.
LOG_AXIS_RATIO = 30
# Where the density is level near a bound, the quartile is 500 times as far from it as the axis's end.
# Ten times that means a spike at the bound, which a logit axis spreads out.
LOGIT_AXIS_RATIO = 5000
# Tick labels longer than this would collide, so they are given as differences from a round value.
MAX_TICK_LENGTH = 7


@dataclass(frozen=True)
class Scale:
    """An axis transform: `forward` maps values to positions, and `inverse` back. `low` and `high` are positions."""

    low: float
    high: float
    kind: str = "linear"
    forward: Callable[[Array], Array] = np.asarray
    inverse: Callable[[Array], Array] = np.asarray
    discrete: bool = False

    @classmethod
    def from_marginal(cls, marginal: Marginal) -> Scale:
        """Choose a scale that shows `marginal` between the normal scores ±`AXIS_SCORE_LIMIT`."""
        quantiles = marginal.from_score([-AXIS_SCORE_LIMIT, -QUARTILE_SCORE, 0, QUARTILE_SCORE, AXIS_SCORE_LIMIT])
        if marginal.discrete:
            return cls(quantiles[0] - 0.5, quantiles[-1] + 0.5, discrete=True)
        return cls.from_quantiles(quantiles, marginal.bounds)

    @classmethod
    def from_quantiles(cls, quantiles: Array, bounds: tuple[float, float] = (-inf, inf)) -> Scale:
        """Choose a linear, log, logit or arcsinh scale for a distribution on `bounds`.

        `quantiles` holds the lowest value to show, the three quartiles, and the highest value.
        """
        low, first_quartile, median, third_quartile, high = quantiles = np.clip(quantiles, -1e300, 1e300)
        (lower, upper), is_heavy_tailed = bounds, 0 < third_quartile - first_quartile < MIN_IQR_FRACTION * (high - low)
        if bounds == (0, inf) and high > LOG_AXIS_RATIO * low:
            return cls(np.log(max(low, 1e-300)), np.log(high), "log", np.log, np.exp)
        has_spike_at_bound = first_quartile - lower > LOGIT_AXIS_RATIO * (
            low - lower
        ) or upper - third_quartile > LOGIT_AXIS_RATIO * (upper - high)
        if has_spike_at_bound and np.isfinite(bounds).all():
            logit = partial(to_unconstrained, bounds=bounds)
            positions = np.clip(logit(quantiles), -700, 30)  # as near to either bound as floating point can tell
            return cls(positions[0], positions[-1], "logit", logit, partial(to_constrained, bounds=bounds))
        if is_heavy_tailed:
            half_iqr = (third_quartile - first_quartile) / 2
            positions = np.arcsinh((quantiles - median) / half_iqr)
            return cls(
                positions[0],
                positions[-1],
                "arcsinh",
                lambda x: np.arcsinh((x - median) / half_iqr),
                lambda u: median + half_iqr * np.sinh(u),
            )
        return cls(low, high) if low < high else cls(low - 0.5, high + 0.5)

    def extend_to(self, positions: Array) -> Scale:
        """Return a scale that also includes the finite `positions`."""
        finite = positions[np.isfinite(positions)]
        margin = 0.5 if self.discrete else 0
        low, high = finite.min(initial=inf) - margin, finite.max(initial=-inf) + margin
        return replace(self, low=min(self.low, low), high=max(self.high, high))

    def add_padding(self) -> Scale:
        """Return a slightly wider scale, so that marks at its ends are not clipped."""
        margin = 0.04 * (self.high - self.low)
        return replace(self, low=self.low - margin, high=self.high + margin)

    def compute_bin_edges(self, max_count: int) -> Array:
        """Return the edges of up to `max_count` equal bins. Each bin of a discrete scale holds as many integers."""
        if not self.discrete:
            return np.linspace(self.low, self.high, max_count)
        width, start = ceil((self.high - self.low) / max_count), floor(self.low + 0.5) - 0.5
        return np.arange(start, self.high + width, width)

    def create_axis(self, label: str = "") -> ChartAxis:
        """Return an axis with round ticks. Its label also names a non-linear scale, or an offset of the ticks."""
        values = self._choose_tick_values()
        tick_labels, qualifier = _format_ticks(values), "" if self.kind == "linear" else f"{self.kind} scale"
        if max(map(len, tick_labels), default=0) > MAX_TICK_LENGTH and np.ptp(values) < 0.1 * np.abs(values).max():
            origin = values[0]
            qualifier = f"minus {tick_labels[0]}"
            tick_labels = [f"{value - origin:.3g}" for value in values]
        ticks = {float(self.forward(value)): text.replace("-", "−") for value, text in zip(values, tick_labels)}
        visible_ticks = {position: text for position, text in ticks.items() if self.low <= position <= self.high}
        return ChartAxis(self.low, self.high, ", ".join(filter(None, [label, qualifier])), visible_ticks)

    def _choose_tick_values(self) -> Array:
        span = self.high - self.low
        if self.kind == "linear":
            # The smallest step of 1, 2 or 5 times a power of ten that gives at most five ticks.
            power = 10.0 ** floor(log10(span / 5))
            steps = [max(multiple * power, 1) if self.discrete else multiple * power for multiple in (1, 2, 5, 10)]
            ticks = (step * np.arange(ceil(self.low / step), floor(self.high / step) + 1) for step in steps)
            return next(candidate for candidate in ticks if len(candidate) <= 5)
        with np.errstate(over="ignore"):
            positions = self.low + span * np.array([0.1, 0.37, 0.63, 0.9])
            return np.array([self._find_round_value(position, 0.05 * span) for position in positions])

    def _find_round_value(self, position: float, tolerance: float) -> float:
        """Return the roundest value whose position is within `tolerance` of `position`."""
        value = float(self.inverse(np.asarray(position)))
        power_of_ten = copysign(10.0 ** round(log10(abs(value))), value) if value else 0.0
        rounded_values = [0.0, power_of_ten, *(float(f"{value:.{digits}g}") for digits in range(1, 17))]
        with np.errstate(divide="ignore"):
            return next((x for x in rounded_values if abs(self.forward(np.asarray(x)) - position) <= tolerance), value)


def _format_ticks(values: Array) -> list[str]:
    """Format all `values` positionally, or all with an exponent if that is shorter. 14 digits hide rounding error."""
    positional = [np.format_float_positional(value + 0.0, 14, fractional=False, trim="-") for value in values]
    scientific = [np.format_float_scientific(value, 13, trim="-", exp_digits=1) if value else "0" for value in values]
    longest_positional, longest_scientific = (max(map(len, texts), default=0) for texts in (positional, scientific))
    if longest_positional <= max(longest_scientific, 6):
        return positional
    return [text.replace("+", "").removesuffix("e0") for text in scientific]
