"""Repeat a setup with new seeds until its verdict is decided, under one alpha for all rounds."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count
from math import ceil
from time import monotonic

from .checks import Check
from .decision import FALSE_PASS_RATE, MIN_PASS_CHAIN_ESS, Decision, decide_verdict, run_checks
from .fit_statistics import FitStatistics, pool_statistics
from .probes import TAIL_KINDS, Kind
from .slow_components import is_beyond_slow_components

# Student's t on this many chains' means is nearly as powerful as a known variance, and their skew has averaged out.
CONFIRMING_CHAINS = 32
# A single chain or an ensemble would need 32 fits for that, and gets this many.
MAX_CONFIRMING_FITS = 8
# The rejections with the smallest p-values are the ones that are tested again.
MAX_RETESTED_CHECKS = 3
# With a time limit, this many rounds may follow the regular ones, and they share this fraction of each error rate.
MAX_EXTRA_ROUNDS, EXTRA_ROUNDS_FRACTION = 5, 0.1
# Extra rounds are run only while the draws that fit in the time limit would pass with this probability.
MIN_EXTRA_PASS_PROBABILITY = 0.25
# A test of one chain assumes that it has mixed. Its fault is confirmed by the average over all the fresh chains.
POOLED_KINDS = {Kind.CHAIN_LOCATION: Kind.LOCATION, Kind.CHAIN_SCALE: Kind.SCALE}


@dataclass(frozen=True)
class SequentialResult:
    """The last round's decision, on the pooled `statistics` of all fits."""

    decision: Decision
    statistics: FitStatistics
    rounds: int


def judge_in_rounds(
    run_fit: Callable[[int], FitStatistics],
    alpha: float,
    tolerance: float,
    rounds: int,
    confirm: bool = True,
    time_limit: float | None = None,
) -> SequentialResult:
    """Judge one fit, and then twice as many in each round while the verdict is inconclusive.

    Within one fit, a weak and very slow component of a correct chain resembles a small shift. A fault whose lower
    bound is within the tolerance, or that such a component could explain, must therefore recur in new chains, by
    Student's test on their means, which is valid at any mixing rate. That may take one round more than `rounds`.

    Parameters
    ----------
    run_fit
        `run_fit(index)` runs the fit with this index.
    alpha, tolerance
        As for `decide_verdict`. The first round, which decides most setups, has half of each error rate.
    rounds
        The maximum number of rounds, apart from that confirmation.
    confirm
        False where a small fault needs no confirming, since the fit fails anyway.
    time_limit
        If given, up to `MAX_EXTRA_ROUNDS` more rounds are run, while they can be expected to reach a pass within this
        many seconds from the start. The number of rounds then depends on the machine's speed.
    """
    start_time, extra_rounds = monotonic(), 0 if time_limit is None else MAX_EXTRA_ROUNDS
    pooled: FitStatistics = run_fit(0)
    pending: Sequence[Check] = ()
    next_fit_count, was_last_round = 1, False
    confirm = confirm and pooled.dependence in ("chains", "coupled")
    for round_number in count(1):
        fraction = get_round_fraction(round_number, rounds, extra_rounds)
        confirmed: tuple[Check, ...] = ()
        if round_number > 1:
            fit_count = max(next_fit_count, _count_confirming_fits(pooled)) if pending else next_fit_count
            new_fits = reduce(pool_statistics, map(run_fit, range(pooled.fits, pooled.fits + fit_count)))
            # The pending rejections were already charged to alpha, so an extra round does not lower this level.
            confirmed = _confirm_rejections(pending, new_fits, alpha * get_round_fraction(round_number, rounds))
            # Pooling never dilutes a single chain's rejection, so it is dropped once it has been retested.
            pooled = pool_statistics(replace(pooled, chain_checks=()) if pending else pooled, new_fits)
        decision = decide_verdict(pooled, alpha * fraction, tolerance, FALSE_PASS_RATE * fraction)
        if confirmed:
            decision = replace(decision, verdict="fail", rejections=decision.rejections or confirmed, draws_needed=None)
            break
        is_small = not decision.defects and all(check.lower_bound <= tolerance for check in decision.rejections)
        needs_confirmation = confirm and (is_small or decision.verdict != "fail")
        pending = decision.rejections[:MAX_RETESTED_CHECKS] if needs_confirmation else ()
        next_fit_count, is_last_round = pooled.fits, round_number >= rounds
        if time_limit is not None and rounds <= round_number < rounds + extra_rounds:
            remaining_doublings = rounds + extra_rounds - round_number
            max_fit_count = int(pooled.fits * min(time_limit / (monotonic() - start_time), 2**remaining_doublings))
            next_fit_count = min(pooled.fits, max_fit_count - pooled.fits)
            is_last_round = next_fit_count < 1 or not _can_pass(decision, max_fit_count / pooled.fits)
        if pending and is_last_round and was_last_round:
            decision = replace(decision, verdict="inconclusive", draws_needed=2 * decision.count)
            break
        # Where the reference's own error is all that is left, there is no `draws_needed`.
        if not pending and (decision.draws_needed is None or is_last_round):
            break
        was_last_round = is_last_round
    return SequentialResult(decision, pooled, round_number)


def get_round_fraction(round_number: int, rounds: int, extra_rounds: int = 0) -> float:
    """Return this round's fraction of each error rate: half for round 1, and equal parts of the rest for the others.

    If there may be `extra_rounds`, `EXTRA_ROUNDS_FRACTION` is set aside for them.
    """
    if extra_rounds and round_number > rounds:
        return EXTRA_ROUNDS_FRACTION / extra_rounds
    later_fraction = 0.5 - EXTRA_ROUNDS_FRACTION if extra_rounds else 0.5
    return 0.5 + later_fraction if rounds == 1 else 0.5 if round_number == 1 else later_fraction / (rounds - 1)


def _can_pass(decision: Decision, growth_factor: float) -> bool:
    """Return whether `growth_factor` times the draws of `decision`, in more chains of the same length, may pass."""
    if decision.forecast is None or decision.at_error_floor or decision.has_low_ess(MIN_PASS_CHAIN_ESS):
        return False
    return decision.forecast.compute_probability(growth_factor) >= MIN_EXTRA_PASS_PROBABILITY


def _count_confirming_fits(pooled: FitStatistics) -> int:
    chains_per_fit = 1 if pooled.dependence == "coupled" else pooled.groups["joint"].sums.chains / pooled.fits
    return min(ceil(CONFIRMING_CHAINS / chains_per_fit), MAX_CONFIRMING_FITS)


def _confirm_rejections(pending: Sequence[Check], new_fits: FitStatistics, alpha: float) -> tuple[Check, ...]:
    """Return the checks that match `pending` ones, and reject in `new_fits` alone with the same sign."""
    keys = set(map(_get_fault_key, pending))
    checks = list(run_checks(new_fits, whole_chains=True)) if pending and new_fits.groups else []
    pooled = (check for check in checks if check.kind not in POOLED_KINDS)
    rejections = [check for check in pooled if _get_fault_key(check) in keys and check.p * len(keys) < alpha]
    # Chains with a slow component disagree however many there are.
    return tuple(
        check
        for check in rejections
        if check.kind is not Kind.CHAINS_DISAGREE or is_beyond_slow_components([check], checks, new_fits.spectra, alpha)
    )


def _get_fault_key(check: Check) -> Hashable:
    sign = None if check.kind in TAIL_KINDS else check.estimate > 0
    other = "" if check.kind in POOLED_KINDS else check.other
    return POOLED_KINDS.get(check.kind, check.kind), check.marginal, check.subject, other, sign
