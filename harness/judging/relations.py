"""Per-draw invariants: the density is positive, constraints hold, and derived values match their parameters."""

from collections.abc import Mapping

import numpy as np

from ...analytic.distributions.censoring import find_censored
from ...analytic.distributions.scores import Array
from ...analytic.posterior import Posterior, RecomputedValues
from ..draws.record import Arrays
from ..errors import format_list
from .defects import MISMATCH_SDS, RELATIVE_MISMATCH
from .findings import Finding
from .rounding import Rounding, detect_roundings

# A violation must persist when the parameters move within their rounding. One that rounding caused vanishes in each
# trial with probability 1/2, so it survives this many once in 4e9.
MAX_TRIAL_COUNT = 32
# If this many draws are still in violation after this many trials, rounding is not the cause.
CERTAIN_DRAW_COUNT, CERTAIN_TRIAL_COUNT = 200, 10
# Unrounded values move by this many units in the last place, which covers a transform and its inverse.
ROUNDOFF_ULPS = 8
# A recomputed value may be off by this many times the largest change that a trial made in it.
TRIAL_MARGIN = 3
# A value whose spread is no more than roundoff is compared to this relative and absolute precision.
ROUNDOFF_SPREAD, CONSTANT_RTOL, CONSTANT_ATOL = 1e-14, 1e-6, 1e-13
# Truncation in place of rounding is excused up to this many sds.
MAX_TRUNCATION_SDS = 0.05
# A draw whose density has a log p-value below this is an outlier: 100 million exact draws have one once in 2e9 runs.
# Outliers are reported as such only up to this fraction of the draws.
MAX_OUTLIER_LOG_P, MAX_OUTLIER_FRACTION = -40.0, 0.01


def find_violations(draws: Arrays, unscored: Arrays, posterior: Posterior) -> list[Finding]:
    """Recompute every draw from its parameters, and compare the result with what was supplied.

    `draws` are finite (chain, draw) arrays by quantity. `unscored` are those of `posterior.unscored_variables`.
    """
    inputs = {name: posterior.get_values(name, draws).ravel() for name in posterior.parameters}
    supplied = {name: values.ravel() for name, values in (draws | unscored).items() if name not in posterior.forms}
    inputs |= {name: values for name, values in supplied.items() if posterior.get_variable(name).role == "parameter"}
    with np.errstate(all="ignore"):
        recomputed = posterior.recompute(inputs, supplied.keys())
        gaps = {name: _compute_excess_gap(supplied[name], values) for name, values in recomputed.values.items()}
        gaps = {name: gap for name, gap in gaps.items() if (gap > 0).any()}
        log_p_values = np.zeros(1) if recomputed.log_p_values is None else recomputed.log_p_values
        is_outlier = recomputed.is_possible & (log_p_values < MAX_OUTLIER_LOG_P)
        if not gaps and recomputed.is_possible.all() and not is_outlier.any():
            return []
        # A draw that has underflowed onto a bound has lost its original value.
        is_checked = ~np.any(
            [find_censored(posterior.marginal(name), inputs[name]) for name in posterior.parameters], 0
        )
        continuous = {name: values for name, values in (draws | unscored).items() if not _is_discrete(name, posterior)}
        roundings = detect_roundings({name: values for name, values in continuous.items() if np.isfinite(values).all()})
        gaps = {
            name: np.where(is_checked, gap - _get_rounding_allowance(name, supplied, roundings), 0)
            for name, gap in gaps.items()
        }
        steps = {
            name: np.zeros_like(values)
            if _is_discrete(name, posterior)
            else _get_input_step(name, draws, inputs, roundings, posterior)
            for name, values in inputs.items()
        }
        is_impossible = ~recomputed.is_possible & is_checked
        _discount_rounding(posterior, inputs, steps, recomputed, gaps, is_impossible)
    findings = _describe_violations(posterior, supplied, recomputed, gaps, is_impossible)
    # Rounding can move a draw off a narrow ridge, and the statistical tests describe a common fault better.
    is_outlier &= is_checked
    if roundings.keys().isdisjoint(inputs) and 0 < is_outlier.mean() <= MAX_OUTLIER_FRACTION:
        findings.append(_describe_outliers(posterior, inputs, is_outlier))
    return findings


def _describe_outliers(posterior: Posterior, inputs: Arrays, is_outlier: Array) -> Finding:
    row, count = is_outlier.argmax(), np.count_nonzero(is_outlier)
    name = max(posterior.parameters, key=lambda name: abs(posterior.marginal(name).to_score(inputs[name][row])))
    example = t"{name} = {inputs[name][row]:.6g}"
    message = t"{count:,} draw(s) lie where the model's density is too low to be chance, such as one with {example}"
    return Finding("support", message, name)


def _get_rounding_allowance(name: str, supplied: Arrays, roundings: Mapping[str, Rounding]) -> Array:
    """Return two rounding steps, which allow for truncation, or only the half step of correct rounding where the steps
    are coarse. Otherwise any indicator would pass as a rounded value."""
    step, values = _get_step(name, supplied, roundings), supplied[name]
    if name not in roundings or roundings[name].kind == "float32":
        return 2 * step
    return step / 2 + np.fmin(1.5 * step, MAX_TRUNCATION_SDS * values[np.isfinite(values)].std())


def _is_discrete(name: str, posterior: Posterior) -> bool:
    return posterior.get_variable(name).support == "integer"


def _compute_excess_gap(supplied: Array, expected: Array) -> Array:
    """Return each value's distance from `expected` minus the tolerance, or 0 where `expected` is not finite."""
    if np.array_equal(supplied, expected) or not (is_defined := np.isfinite(expected)).any():
        return np.zeros(len(supplied))
    sample = expected[is_defined][:: max(1, len(expected) // 256)]
    low, median, high = np.percentile(sample, [16, 50, 84])
    spread = (high - low) / 2 or float(sample.std())
    tolerance = MISMATCH_SDS * spread + RELATIVE_MISMATCH * np.abs(expected - median)
    if spread <= ROUNDOFF_SPREAD * max(abs(median), 1):
        tolerance += CONSTANT_RTOL * abs(median) + CONSTANT_ATOL
    gaps = np.nan_to_num(np.abs(supplied - expected), nan=np.inf, posinf=np.inf) - tolerance
    return np.where(is_defined, gaps, 0)


def _get_step(name: str, values: Arrays, roundings: Mapping[str, Rounding]) -> Array:
    roundoff = ROUNDOFF_ULPS * np.nan_to_num(np.spacing(np.abs(values[name])))
    return np.fmax(roundings[name].compute_step(values[name]), roundoff) if name in roundings else roundoff


def _get_input_step(
    name: str, draws: Arrays, inputs: Arrays, roundings: Mapping[str, Rounding], posterior: Posterior
) -> Array:
    """Return the rounding step of a parameter, which may be supplied in another form, such as an sd for a variance."""
    if name in draws or name not in posterior.parameters:
        return _get_step(name, inputs, roundings)
    source = next(form for form in posterior.get_form_powers(name) if form in draws)
    perturbed = draws[source] + _get_step(source, draws, roundings)
    return np.abs(posterior.get_values(name, {source: perturbed}).ravel() - inputs[name])


def _discount_rounding(
    posterior: Posterior,
    inputs: Arrays,
    steps: Arrays,
    recomputed: RecomputedValues,
    gaps: Arrays,
    is_impossible: Array,
) -> None:
    """Reduce `gaps` and clear `is_impossible`, in place, where moving the parameters by their `steps` explains them."""
    rng, initial_gaps = np.random.default_rng(0), {name: gap.copy() for name, gap in gaps.items()}
    for trial in range(MAX_TRIAL_COUNT):
        rows = np.flatnonzero(np.any([is_impossible, *(gap > 0 for gap in gaps.values())], axis=0))
        if not len(rows) or (trial >= CERTAIN_TRIAL_COUNT and len(rows) >= CERTAIN_DRAW_COUNT):
            return
        offsets = rng.choice([-1, 1], (len(inputs), len(rows))) * rng.uniform(0.5, 1, (len(inputs), len(rows)))
        if trial == 0:  # separates the elements of an ordered vector that rounding has tied
            offsets[:] = np.linspace(-0.5, 0.5, len(inputs))[:, None]
        perturbed = {
            name: values[rows] + offset * steps[name][rows] for (name, values), offset in zip(inputs.items(), offsets)
        }
        result = posterior.recompute(perturbed, gaps.keys())
        is_impossible[rows] &= ~result.is_possible
        for name, values in result.values.items():
            change = np.nan_to_num(np.abs(values - recomputed.values[name][rows]))
            gaps[name][rows] = np.minimum(gaps[name][rows], initial_gaps[name][rows] - TRIAL_MARGIN * change)


def _describe_violations(
    posterior: Posterior, supplied: Arrays, recomputed: RecomputedValues, gaps: Arrays, is_impossible: Array
) -> list[Finding]:
    """Report one defect for the density, and one for each variable, at its element with the most violations."""
    defects = []
    if count := np.count_nonzero(is_impossible):
        row = is_impossible.argmax()
        point = format_list(
            (f"{name} = {supplied[name][row]:.6g}" for name in posterior.parameters if name in supplied), 6
        )
        defects.append(Finding("support", t"{count:,} draw(s) lie where the model's density is 0, such as {point}"))
    counts = {name: np.count_nonzero(gap > 0) for name, gap in gaps.items()}
    worst_elements = {posterior.get_variable(name).name: name for name in sorted(counts, key=counts.__getitem__)}
    for variable_name, name in worst_elements.items():
        if not counts[name]:
            continue
        row = gaps[name].argmax()
        is_parameter = posterior.get_variable(name).role == "parameter"
        fault = (
            t"{variable_name} violates its constraint"
            if is_parameter
            else t"{name} does not follow from the parameters"
        )
        example = t"{name} is {supplied[name][row]:.8g} where it should be {recomputed.values[name][row]:.8g}"
        message = t"{fault} in {counts[name]:,} draw(s): for example, {example}"
        defects.append(Finding("support" if is_parameter else "inconsistent", message, name))
    return defects
