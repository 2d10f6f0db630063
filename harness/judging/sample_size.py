"""Predict how many draws correct chains need for a pass, from the standard errors of the draws so far."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from .checks import Check
from .probes import PAIR_KINDS, Kind

# The tolerance bounds these for each quantity, in their own units.
PER_QUANTITY_KINDS = (Kind.LOCATION, Kind.SCALE, Kind.EVENT)
# The subject of all other bounds.
DEPENDENCE = "dependence"
# A correlation r changes the sd of the pair's sum and difference by r / 2, which is what the tolerance bounds.
DEPENDENCE_AS_SPREAD = 0.5
# The predicted draws pass with this probability, if the autocorrelation is as estimated.
TARGET_PASS_PROBABILITY = 0.99
# Once a Monte Carlo error is this fraction of the reference's, no number of draws lowers their sum by more than 11%.
MIN_USEFUL_ERROR_RATIO = 0.5
# With this many standard errors to spare, a bound holds even among millions, and with a fixed error added.
CERTAIN_MARGIN = 8
# The multiples of the present draws that are tried, in steps of 9%. With fewer than twice as many, an estimate that
# is off by chance would stay so.
GROWTH_FACTORS = 2 ** np.arange(1, 40, 1 / 8)


def get_tolerance_unit(check: Check) -> float:
    """Return the factor that converts the estimate of `check` to units of the tolerance, or 0 if it is not bounded."""
    if check.kind in PER_QUANTITY_KINDS:
        return 1.0
    return DEPENDENCE_AS_SPREAD if check.kind in (*PAIR_KINDS, Kind.DIRECTION) else 0.0


def get_bound_subject(check: Check) -> str:
    return check.subject if check.kind in PER_QUANTITY_KINDS else DEPENDENCE


def is_at_error_floor(check: Check, tolerance: float, false_pass_rate: float) -> bool:
    """Return whether more draws cannot bring the bound of `check` within `tolerance`, because of its fixed error."""
    min_bound = get_tolerance_unit(check) * check.fixed_error * -special.ndtri(false_pass_rate)
    return bool(min_bound > tolerance or check.sampling_error <= MIN_USEFUL_ERROR_RATIO * check.fixed_error)


@dataclass(frozen=True, eq=False)
class PassForecast:
    """The probability that correct draws pass, as their number grows.

    Each estimate is taken as normal about 0 with its standard error, and all as independent. Dependence between them
    only raises the probability that all bounds hold (Sidak 1967, "Rectangular confidence regions for the means of
    multivariate normal distributions").

    Attributes
    ----------
    sampling_errors, fixed_errors
        The two parts of each bounded check's standard error, in units of the tolerance.
    multiplicities
        The number of probes that each check stands for.
    quantile
        The number of standard errors that a bound adds to its estimate.
    """

    sampling_errors: Array
    fixed_errors: Array
    multiplicities: Array
    quantile: float

    @classmethod
    def from_checks(cls, checks: Sequence[Check], tolerance: float, false_pass_rate: float) -> PassForecast:
        units = np.array([get_tolerance_unit(check) for check in checks]) / tolerance
        sampling, fixed, multiplicities = np.array(
            [(x.sampling_error, x.fixed_error, x.multiplicity) for x in checks]
        ).T
        return cls(units * sampling, units * fixed, multiplicities, -float(special.ndtri(false_pass_rate)))

    def compute_probability(self, growth_factor: float = inf) -> float:
        """Return the probability of a pass with `growth_factor` times the present number of draws."""
        errors = np.sqrt(self.sampling_errors**2 / growth_factor + self.fixed_errors**2)
        with np.errstate(divide="ignore"):
            margins = np.maximum(1 / errors - self.quantile, 0)
            return float(np.exp(self.multiplicities @ np.log1p(-2 * special.ndtr(-margins))))

    def find_growth_factor(self) -> float:
        """Return the first of `GROWTH_FACTORS` that reaches `TARGET_PASS_PROBABILITY`, or beyond which none helps."""

        def is_sufficient(growth_factor: float) -> bool:
            errors = self.sampling_errors / np.sqrt(growth_factor)
            floors = np.maximum(MIN_USEFUL_ERROR_RATIO * self.fixed_errors, 1 / (self.quantile + CERTAIN_MARGIN))
            return bool((errors <= floors).all()) or self.compute_probability(growth_factor) >= TARGET_PASS_PROBABILITY

        return float(GROWTH_FACTORS[bisect_left(GROWTH_FACTORS[:-1], True, key=is_sufficient)])
