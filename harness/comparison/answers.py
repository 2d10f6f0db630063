"""Test whether a fit's answer moved between two runs, and in which direction, from the stored results alone.

An answer is the location and the spread of each quantity, relative to the exact ones. Near the exact posterior they are
the mean and log sd of the normal scores. Far from it, scores are compressed and eventually clipped, so the median and
the width of the 95% interval are used instead. Each is compared by Welch's test, under Bonferroni's correction.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import exp, hypot, inf, log, sqrt
from statistics import stdev
from typing import Literal

from scipy import special

from ..execution.setup import VARIATIONAL
from ..judging.two_sample.contrasts import compute_welch_dof
from ..reporting.formatting import format_distinguishable, format_two_digits
from ..results.results import Quantity, Result
from .changes import Interval, Move

Aspect = Literal["location", "spread"]

# Scores are used while their absolute mean plus two sds is within the first. They are clipped just beyond the second.
MAX_SCORE_EXTENT, CLIPPED_SCORE = 6.0, 30.0
# Below UNMIXED_ESS, a fit's chains disagree and its spread varies greatly between seeds. Above MIXED_ESS, they agree.
UNMIXED_ESS, MIXED_ESS = 20, 100
# A standard error has one degree of freedom per DRAWS_PER_DOF effective draws, and at least those of its chains.
DRAWS_PER_DOF, MIN_DOF = 30, 3
# A sampler that is wrong may be wrong by an amount that depends on how each chain adapted.
WRONG_SAMPLER_ERROR_FACTOR = 1.5
# The standard error of a normal sample's median, over that of its mean.
MEDIAN_INEFFICIENCY = 1.25
# Scores compress a tail, so their log sd changes by up to about this much for each sd that the location moves.
LOG_SD_PER_SHIFT = 0.05
# A variational fit is one end point of a noisy optimiser, and its draws cannot show that noise. Between seeds, PyMC's
# ADVI differs by about 0.06 of its own sd in location and by 2% in spread; these margins are about ten times that.
VARIATIONAL_MARGINS = {"location": 0.5, "spread": 0.25}
# A single stuck chain gives no estimate of where else it might stop, so its margin is this multiple of its error.
SINGLE_CHAIN_MARGIN = 5.0
STUCK_LOG_SD = log(0.1)


@dataclass(frozen=True)
class _AspectEstimate:
    """A location or log spread, 0 if exact. `margin` allows for variation between seeds that `error` excludes."""

    value: float
    error: float
    dof: float
    margin: float = 0.0


@dataclass(frozen=True)
class _Intervals:
    exact: Interval
    sampled: Interval


@dataclass(frozen=True)
class _ComparedFit:
    result: Result
    min_ess: float


def find_moves(old: Result, new: Result, alpha: float, replicates: Sequence[Result] = ()) -> list[Move]:
    """Return every move beyond Monte Carlo error. Noise alone produces one with probability at most `alpha`.

    `replicates` are the old fit under other seeds. If they vary by more than their standard errors, their sd is the
    error of both runs. A move is `towards` the exact value if it ends nearer on the same side, or less than half as far
    on the other.
    """
    names = [name for name, quantity in new.quantities.items() if name in old.quantities and not quantity.same_as]
    old_fit, new_fit, *replicate_fits = (
        _ComparedFit(result, _compute_min_ess(result)) for result in (old, new, *replicates)
    )
    return [
        move
        for name in names
        for move in _find_quantity_moves(name, old_fit, new_fit, alpha / (2 * len(names)), replicate_fits)
    ]


def is_erratic(result: Result) -> bool:
    """Whether the fit's answer varies between seeds by much more than a correct sampler's."""
    return result.verdict != "pass" and (result.sampler in VARIATIONAL or _compute_min_ess(result) < UNMIXED_ESS)


def mixes_slowly(result: Result) -> bool:
    return _compute_min_ess(result) < MIXED_ESS


def is_clipped(result: Result) -> bool:
    return any(abs(quantity.shift) >= CLIPPED_SCORE for quantity in result.quantities.values())


def has_lost_mixing(old: Result, new: Result) -> bool:
    """Whether chains that had mixed no longer do, and extend much further from the exact posterior.

    The standard errors of unmixed chains are too large for a test of location to detect this.
    """
    if (
        not (old.quantities and new.quantities)
        or _compute_min_ess(old) < MIXED_ESS
        or _compute_min_ess(new) >= UNMIXED_ESS
    ):
        return False
    before, after = (max(map(_compute_score_extent, result.quantities.values())) for result in (old, new))
    return after > max(MAX_SCORE_EXTENT, 2 * before)


def list_clipped_quantities(old: Result, new: Result) -> list[str]:
    """List the quantities whose scores are clipped in both runs and that have no stored quantiles."""
    return [
        name
        for name in old.quantities
        if name in new.quantities
        and min(_compute_score_extent(old.quantities[name]), _compute_score_extent(new.quantities[name]))
        > CLIPPED_SCORE
        and not (_get_intervals(old, name) and _get_intervals(new, name))
    ]


def _find_quantity_moves(
    name: str, old: _ComparedFit, new: _ComparedFit, alpha: float, replicates: Sequence[_ComparedFit]
) -> Iterator[Move]:
    """Yield the significant moves of the location and the spread of the quantity `name`, each tested at `alpha`."""
    old_quantity, new_quantity = old.result.quantities[name], new.result.quantities[name]
    before, after = _get_intervals(old.result, name), _get_intervals(new.result, name)
    extent = max(_compute_score_extent(old_quantity), _compute_score_extent(new_quantity))
    by_quantiles = bool(before and after) and extent > MAX_SCORE_EXTENT
    aspects: list[Aspect] = ["location"]
    if min(old.min_ess, new.min_ess) >= UNMIXED_ESS and (by_quantiles or extent <= 2 * MAX_SCORE_EXTENT):
        aspects.append("spread")
    for aspect in aspects:
        first, second = (_estimate_aspect(fit, name, aspect, by_quantiles) for fit in (old, new))
        if not (first and second):
            continue
        replicate_estimates = [
            _estimate_aspect(fit, name, aspect, by_quantiles) for fit in replicates if name in fit.result.quantities
        ]
        values = [estimate.value for estimate in (first, *replicate_estimates) if estimate]
        # By chance, the sd of five replicates exceeds twice the standard error about one time in a thousand.
        if len(values) > 2 and (between_seed_sd := stdev(values)) > 2 * first.error:
            first, second = (
                _AspectEstimate(estimate.value, max(between_seed_sd, estimate.error), (len(values) - 1) / 2)
                for estimate in (first, second)
            )
        threshold = _compute_threshold(first, second, alpha)
        if aspect == "spread" and not by_quantiles:
            threshold += LOG_SD_PER_SHIFT * abs(new_quantity.shift - old_quantity.shift)
        change = second.value - first.value
        if abs(change) <= threshold:
            continue
        if aspect == "spread" and by_quantiles and before and after and _is_rescaling(before, after, change, threshold):
            continue
        if first.value * second.value > 0:
            towards = abs(second.value) < abs(first.value)
        elif aspect == "location":
            towards = abs(new_quantity.shift) < abs(old_quantity.shift) / 2
        else:
            towards = abs(second.value) < abs(first.value) / 2
        text = _describe_location_move(name, first, second, before, after)
        if aspect == "spread":
            text = (
                f"the spread of {name} went from {exp(first.value):.3g} to {exp(second.value):.3g} times the reference"
            )
        yield Move(quantity=name, aspect=aspect, towards=towards, text=text)


def _compute_threshold(first: _AspectEstimate, second: _AspectEstimate, alpha: float) -> float:
    """Return the smallest significant difference in Welch's test at `alpha`, plus a margin."""
    dof = compute_welch_dof(first.error**2, first.dof, second.error**2, second.dof)
    critical_difference = -float(special.stdtrit(dof, alpha / 2)) * hypot(first.error, second.error)
    # The smaller margin, because a margin grows with the error, and would hide a large move.
    return critical_difference + min((margin for margin in (first.margin, second.margin) if margin), default=0.0)


def _get_intervals(result: Result, name: str) -> _Intervals | None:
    """Return the exact and sampled intervals of `name`, if stored. Format 1 has them only in its table."""
    quantity, keys = result.quantities[name], ("lower", "median", "upper")
    exact, sampled = quantity.exact, quantity.drawn
    if not sampled and (row := result.table.get(name)):
        exact, sampled = tuple(row[key].exact for key in keys), tuple(row[key].drawn for key in keys)
    if not (exact and sampled) or None in (*exact, *sampled) or exact[0] == exact[2]:
        return None
    return _Intervals(*(Interval.model_validate(dict(zip(keys, points))) for points in (exact, sampled)))


def _estimate_aspect(fit: _ComparedFit, name: str, aspect: Aspect, by_quantiles: bool) -> _AspectEstimate | None:
    """Estimate the location or log spread of `name`, from its stored quantiles or else from its normal scores."""
    result = fit.result
    quantity, intervals = result.quantities[name], _get_intervals(result, name)
    ess = fit.min_ess if _compute_score_extent(quantity) > MAX_SCORE_EXTENT else quantity.ess
    if not by_quantiles:
        sd = exp(quantity.log_sd)
        is_location = aspect == "location"
        value, error = (
            (quantity.shift, quantity.shift_error) if is_location else (quantity.log_sd, quantity.log_sd_error)
        )
    elif intervals is None:
        return None
    else:
        exact, sampled = intervals.exact, intervals.sampled
        ess *= (result.draws_kept or result.draws) / result.draws
        sd = max(sampled.sd / exact.sd, 1e-6)
        # A count's quantiles move in whole steps.
        step = 1 / exact.sd if all(x.is_integer() for x in (exact.lower, exact.median, exact.upper)) else 0.0
        if aspect == "location":
            value, error = (
                (sampled.median - exact.median) / exact.sd,
                MEDIAN_INEFFICIENCY * max(sd, 1) / sqrt(ess) + step,
            )
        else:
            value, error = log(sd), MEDIAN_INEFFICIENCY / sqrt(ess) + step / sd / 4
    error_factor = 1.0 if result.verdict == "pass" else WRONG_SAMPLER_ERROR_FACTOR
    estimate = _AspectEstimate(value, error_factor * error, _compute_dof(result, ess))
    if result.sampler in VARIATIONAL:
        return replace(estimate, margin=VARIATIONAL_MARGINS[aspect] * (max(sd, 1) if aspect == "location" else 1))
    if (
        _count_independent_chains(result) == 1
        and result.dependence != "independent"
        and (ess < UNMIXED_ESS or log(sd) < STUCK_LOG_SD)
    ):
        return replace(estimate, margin=SINGLE_CHAIN_MARGIN * max(abs(value), 1))
    return estimate


def _compute_score_extent(quantity: Quantity) -> float:
    return abs(quantity.shift) + 2 * exp(quantity.log_sd)


def _count_independent_chains(result: Result) -> int:
    """Count the mutually independent chains, over all rounds."""
    chain_length = result.settings.get("draws")
    chain_count = result.draws // chain_length if chain_length else MIN_DOF + 1
    return max(
        chain_count // result.settings.get("chains", chain_count) if result.dependence == "coupled" else chain_count, 1
    )


def _compute_dof(result: Result, ess: float) -> float:
    between_chains = max(_count_independent_chains(result) - 1, MIN_DOF)
    return between_chains if result.dependence == "particles" else max(between_chains, ess / DRAWS_PER_DOF)


def _compute_min_ess(result: Result) -> float:
    """Return the smallest ESS. Clipped scores appear independent, so ArviZ's rank ESS replaces theirs."""
    if result.dependence == "independent":
        return result.draws
    ess_values = [quantity.ess for quantity in result.quantities.values() if abs(quantity.shift) < CLIPPED_SCORE]
    if is_clipped(result):
        rank_ess = result.diagnostics.ess_bulk if result.diagnostics else None
        ess_values.append(
            rank_ess * result.draws / (result.draws_kept or result.draws)
            if rank_ess
            else _count_independent_chains(result)
        )
    return min(ess_values, default=inf)


def _is_rescaling(before: _Intervals, after: _Intervals, change: float, threshold: float) -> bool:
    """Whether a positive quantity's width changed in proportion to its median, which counts as one move and not two."""
    if min(before.exact.lower, before.sampled.lower, after.sampled.lower) <= 0:
        return False
    return abs(change - log(after.sampled.median / before.sampled.median)) <= threshold


def _describe_location_move(
    name: str, first: _AspectEstimate, second: _AspectEstimate, before: _Intervals | None, after: _Intervals | None
) -> str:
    if not (before and after) or before.sampled.median == after.sampled.median:
        return f"the error in {name} went from {first.value:+.2f} to {second.value:+.2f} posterior sd"
    distance = format_two_digits(abs(after.sampled.median - before.sampled.median) / before.exact.sd)
    old, new, exact = format_distinguishable(before.sampled.median, after.sampled.median, before.exact.median)
    return f"{name} moved by {distance} posterior sd: its median went from {old} to {new}, and should be {exact}"
