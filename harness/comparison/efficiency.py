"""Test whether a fit became less efficient, beyond the noise from adaptation and machine load."""

from collections.abc import Sequence
from math import exp, hypot, log

from scipy import special

from ..reporting.tables import compute_ess_rates
from ..results.results import Result
from .changes import Ratio

# Between-run standard deviations of log ESS and log time, which no standard error within a run includes:
# adaptation converges differently, and other processes compete for the cores.
ESS_NOISE, TIME_NOISE = 0.15, 0.35
# Shorter times than these, in seconds, are mostly start-up, and a change in them is negligible.
MIN_SAMPLING_SECONDS, MIN_COMPILE_SECONDS = 0.3, 5.0
METRIC_NAMES = ("ESS per draw", "ESS per gradient", "ESS per second", "compile seconds")


def compute_ratios(old: Result, new: Result, alpha: float) -> dict[str, Ratio]:
    """Return the ratios `new` / `old` by `METRIC_NAMES`. Each is beyond noise by chance with probability `alpha`."""
    before, after = old.efficiency, new.efficiency
    if not (before and after):
        return {}
    error = hypot(before.log_ess_error, after.log_ess_error, ESS_NOISE)
    (old_second, old_gradient), (new_second, new_gradient) = compute_ess_rates(old), compute_ess_rates(new)
    long_enough = max(before.sampling_seconds or 0, after.sampling_seconds or 0) > MIN_SAMPLING_SECONDS
    ratios = (
        _compute_ratio(before.ess / old.draws, after.ess / new.draws, error, alpha),
        _compute_ratio(old_gradient, new_gradient, hypot(error, ESS_NOISE), alpha),
        _compute_ratio(old_second, new_second, hypot(error, TIME_NOISE), alpha, is_material=long_enough),
        # A worker's first fit includes its start-up time, so only the run's total is flagged.
        _compute_ratio(before.compile_seconds, after.compile_seconds, 3 * TIME_NOISE, alpha, is_material=False),
    )
    return {name: ratio for name, ratio in zip(METRIC_NAMES, ratios) if ratio}


def compare_compile_time(old: Sequence[Result], new: Sequence[Result], alpha: float) -> Ratio | None:
    """Return the ratio of the two runs' total compile times, or None if either has none."""
    before, after = (sum(fit.efficiency.compile_seconds or 0 for fit in run if fit.efficiency) for run in (old, new))
    return _compute_ratio(before, after, TIME_NOISE, alpha, is_material=abs(after - before) > MIN_COMPILE_SECONDS)


def _compute_ratio(
    before: float | None, after: float | None, log_error: float, alpha: float, is_material: bool = True
) -> Ratio | None:
    if not (before and after):
        return None
    ratio, interval_factor = after / before, exp(1.96 * log_error)
    is_significant = is_material and abs(log(ratio)) > -special.ndtri(alpha / 2) * log_error
    return Ratio(
        before=before,
        after=after,
        ratio=ratio,
        lower=ratio / interval_factor,
        upper=ratio * interval_factor,
        beyond_noise=bool(is_significant),
    )
