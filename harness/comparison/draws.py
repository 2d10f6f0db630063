"""Compare two sets of draws of any model, and report what differs or what size of change is ruled out."""

from dataclasses import replace
from math import ceil, exp, log, sqrt

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ..cases.criteria import Criteria
from ..draws.record import Draws
from ..errors import InputError, format_count, format_list
from ..judging.decision import FALSE_PASS_RATE
from ..judging.two_sample.contrasts import Contrast, compute_contrasts
from ..judging.two_sample.screening import (
    describe_mismatches,
    drop_duplicate_chains,
    has_non_finite,
    is_constant,
    remove_rounding_error,
)
from ..judging.two_sample.spread import INFINITE_VARIANCE_FRACTION, SpreadChange, compute_spread_change
from ..reporting.formatting import format_distinguishable, format_rounded_up, format_two_digits
from .changes import DrawsChange, Interval, QuantityChange

# Two samplers that each pass against an exact posterior, at the default of 0.1 sd, may be twice that apart.
TOLERANCE = 0.2
MAX_FINDINGS = 8
MIN_CHAIN_LENGTH = 10
# Two constants agree to the six digits that Stan's files hold by default.
CONSTANT_RTOL = 1e-5
MIN_ESS = 20


def compare_draws(
    first: Draws,
    second: Draws,
    criteria: Criteria,
    false_pass_rate: float = FALSE_PASS_RATE,
    second_name: str = "the second set",
) -> DrawsChange:
    """Fail if any test is significant at `criteria.alpha`; pass if changes above `criteria.tolerance` are ruled out.

    A change is ruled out when a one-sided bound at level 1 - `false_pass_rate` excludes it, for the location and the
    spread of every quantity, on its ranks and in its own units. All must hold for a pass, so the bounds need no
    correction for their number (Berger 1982). The sentence on each difference calls `second` by `second_name`.
    """
    shared = [name for name in first.arrays if name in second.arrays]
    if not shared:
        first_names, second_names = (format_list(draw_set.arrays, 6) or "none" for draw_set in (first, second))
        raise InputError(
            "the two sets of draws have no variable in common: "
            f"the first has {first_names}; the second has {second_names}"
        )
    if min(first.shape[1], second.shape[1]) < MIN_CHAIN_LENGTH:
        shapes = " and ".join(
            f"{format_count(draw_set.shape[0], 'chain')} of {draw_set.shape[1]:,}" for draw_set in (first, second)
        )
        raise InputError(f"a comparison needs at least {MIN_CHAIN_LENGTH} draws in a chain, and these are {shapes}")
    originals, first, second = (first, second), drop_duplicate_chains(first), drop_duplicate_chains(second)
    duplicate_gaps = [
        f"The {ordinal} set's chains copy each other: only {distinct.shape[0]} of {original.shape[0]} are distinct."
        for ordinal, original, distinct in zip(("first", "second"), originals, (first, second))
        if distinct is not original
    ]
    first_arrays, second_arrays = {}, {}
    for name in shared:
        first_arrays[name], second_arrays[name] = remove_rounding_error(first.arrays[name], second.arrays[name])
    constant = {name for name in shared if is_constant(first_arrays[name]) and is_constant(second_arrays[name])}
    varying = [name for name in shared if name not in constant]
    varying_sets = [
        replace(draw_set, arrays={name: arrays[name] for name in varying})
        for draw_set, arrays in ((first, first_arrays), (second, second_arrays))
    ]
    tests = compute_contrasts(*varying_sets) if varying else []
    significant = sorted((test for test in tests if test.p < criteria.alpha), key=lambda test: test.p)
    spreads = {name: compute_spread_change(name, varying_sets[0], varying_sets[1], false_pass_rate) for name in varying}
    quantities = _compare_quantities(
        tests, significant, spreads, varying_sets[0], varying_sets[1], criteria.tolerance, false_pass_rate
    )

    differences = [
        f"{name} is constant in both sets, but "
        f"changed from {first_arrays[name].flat[0]:.8g} to {second_arrays[name].flat[0]:.8g}"
        for name in shared
        if name in constant
        and not np.isclose(first_arrays[name].flat[0], second_arrays[name].flat[0], CONSTANT_RTOL, 0, equal_nan=True)
    ]
    # Where only one set has NaN, that is reported instead of its effect on the ranks.
    non_finite_names = {name for name in shared if has_non_finite(first, name) != has_non_finite(second, name)}
    differences += _describe_differences(
        [test for test in significant if non_finite_names.isdisjoint(test.names)], quantities, second_name
    )
    differs = bool(differences or significant)
    resolution = max((quantity.resolution for quantity in quantities.values()), default=None)
    gaps, required_draws = describe_mismatches(first, second, shared) + duplicate_gaps, None
    if resolution is None:
        gaps.append("Every variable is constant in both sets, so there are no draws to compare.")
    elif resolution > criteria.tolerance and not differs:
        required_draws = _estimate_required_draws(quantities, spreads, min(first.size, second.size), criteria.tolerance)
        gaps.append(
            _describe_low_resolution(quantities, min(first.size, second.size), criteria.tolerance, required_draws)
        )
    findings = differences[:MAX_FINDINGS]
    if len(differences) > MAX_FINDINGS:
        findings.append(f"{format_count(len(differences) - MAX_FINDINGS, 'more difference')} of the same kinds")
    return DrawsChange(
        verdict="fail" if differs else "inconclusive" if gaps else "pass",
        alpha=criteria.alpha,
        tolerance=criteria.tolerance,
        resolution=resolution,
        findings=findings + gaps,
        notes=_describe_infinite_variances(spreads),
        draws=(first.size, second.size),
        draws_needed=required_draws,
        constants=len(constant),
        quantities=quantities,
    )


def _compare_quantities(
    tests: list[Contrast],
    significant: list[Contrast],
    spreads: dict[str, SpreadChange],
    first: Draws,
    second: Draws,
    tolerance: float,
    false_pass_rate: float,
) -> dict[str, QuantityChange]:
    """Return each quantity's estimated change, its upper bound at level 1 - `false_pass_rate`, and its verdict."""
    tests_by_key = {(test.kind, test.names): test for test in tests}
    differing = {test.names[0] for test in significant if len(test.names) == 1}
    quantities = {}
    for name in first.arrays:
        location, scale = tests_by_key["location", (name,)], tests_by_key["scale", (name,)]
        bound = max(
            abs(test.estimate) + special.stdtrit(test.dof, 1 - false_pass_rate) * test.error
            for test in (location, scale)
        )
        bound = max(bound, spreads[name].bound)
        quantities[name] = QuantityChange(
            verdict="fail" if name in differing else "pass" if bound <= tolerance else "inconclusive",
            resolution=bound,
            shift=location.estimate,
            shift_error=location.error,
            log_sd=scale.estimate,
            log_sd_error=scale.error,
            natural_log_sd=spreads[name].log_sd_ratio,
            ess=min(location.ess, scale.ess),
            before=_compute_interval(first.arrays[name]),
            after=_compute_interval(second.arrays[name]),
        )
    return quantities


def _describe_infinite_variances(spreads: dict[str, SpreadChange]) -> list[str]:
    names = [name for name, spread in spreads.items() if spread.has_infinite_variance]
    if not names:
        return []
    return [
        f"In both sets the tails of {format_list(names, 6)} are too heavy for a finite sd. "
        f"The bound on the spread is for the central {1 - 2 * INFINITE_VARIANCE_FRACTION:.0%}, "
        "and the tails were compared by their probabilities."
    ]


def _compute_interval(values: Array) -> Interval:
    ordered = np.sort(values, axis=None)
    lower, median, upper = (float(ordered[int(level * ordered.size)]) for level in (0.025, 0.5, 0.975))
    return Interval(lower=lower, median=median, upper=upper)


def _describe_differences(
    significant: list[Contrast], quantities: dict[str, QuantityChange], second_name: str
) -> list[str]:
    """Describe each differing quantity by its simplest significant contrast. Its others are redundant."""
    kinds_by_priority = ("location", "distance", "scale", "tail", "skew", "kurtosis", "correlation")
    sentences = []
    explained: set[str] = set()
    for test in sorted(significant, key=lambda test: kinds_by_priority.index(test.kind)):
        if explained.isdisjoint(test.names):
            sentences.append(_describe_contrast(test, quantities[test.names[0]], second_name))
        if len(test.names) == 1:
            explained.add(test.names[0])
    return sentences


def _describe_contrast(test: Contrast, quantity: QuantityChange, second_name: str) -> str:
    name, before, after = test.names[0], quantity.before, quantity.after
    if test.kind in ("location", "distance"):
        direction = "higher" if test.estimate > 0 else "lower"
        size = f"{abs(quantity.shift):.2f} ± {quantity.shift_error:.2f} sd "
        if quantity.is_far_apart:
            size = f"about {format_two_digits(abs(quantity.distance))} sd "
        medians = ": its median went from {} to {}".format(*format_distinguishable(before.median, after.median))
        return f"{name} is {size}{direction} in {second_name}{medians if before.median != after.median else ''}"
    if test.kind == "scale":
        direction = "more" if test.estimate > 0 else "less"
        ratio = f": its 95% interval is {after.sd / before.sd:.3g} times as wide" if before.sd else ""
        return f"{name} is {direction} spread out in {second_name}{ratio if before.sd != after.sd else ''}"
    if test.kind == "tail":
        direction = "more" if test.estimate > 0 else "fewer"
        size = f"the fraction changed by {test.estimate:+.2%} ± {test.error:.2%}"
        return f"{name} has {direction} draws far out in its tails in {second_name}: {size}{_describe_sd(quantity)}"
    if test.kind == "skew":
        return f"{name} is more skewed towards {'high' if test.estimate > 0 else 'low'} values in {second_name}"
    if test.kind == "kurtosis":
        return f"{name} has another shape in {second_name}, with {'heavier' if test.estimate > 0 else 'lighter'} tails"
    change = f"{test.estimate:+.2f} ± {test.error:.2f}"
    return f"the rank correlation of {name} and {test.names[1]} changed by {change}"


def _describe_sd(quantity: QuantityChange) -> str:
    ratio = format_two_digits(exp(quantity.natural_log_sd or 0))
    return "" if ratio == format_two_digits(1) else f", and its sd is {ratio} times as large"


def _estimate_required_draws(
    quantities: dict[str, QuantityChange], spreads: dict[str, SpreadChange], draw_count: int, tolerance: float
) -> int:
    """Estimate the draws at which the largest error, about sqrt(2 log count) se, plus 2 se is within `tolerance`."""
    error = max(max(quantity.shift_error, quantity.log_sd_error) for quantity in quantities.values())
    error = max(error, *(spread.error for spread in spreads.values()))
    growth_factor = ((2 + sqrt(2 * log(4 * len(quantities)))) * error / tolerance) ** 2
    return ceil(float(f"{draw_count * max(growth_factor, 2):.2g}"))


def _describe_low_resolution(
    quantities: dict[str, QuantityChange], draw_count: int, tolerance: float, required_draws: int
) -> str:
    """Explain why changes above `tolerance` are not ruled out, and what would rule them out."""
    name = max(quantities, key=lambda name: quantities[name].resolution)
    worst = quantities[name]
    if worst.ess < MIN_ESS < draw_count / 5:
        advice = f"Its chains barely mix: one set is worth only {worst.ess:.0f} independent draws."
    else:
        advice = f"About {required_draws:,} draws in each set would settle it."
    if abs(worst.natural_log_sd or 0) > tolerance > abs(worst.log_sd) and worst.ess >= MIN_ESS:
        sd_ratio = format_two_digits(exp(worst.natural_log_sd or 0))
        return (
            f"The sd of {name} is {sd_ratio} times as large in the second set, but "
            "that rests on too few extreme draws to tell from chance. Take more draws, or compare a transform of it "
            "that has lighter tails, such as its log."
        )
    size = format_rounded_up(worst.resolution)
    return f"{name} could have changed by up to {size} sd, and a pass allows {tolerance:g}. {advice}"
