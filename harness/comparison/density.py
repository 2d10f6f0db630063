"""Compare what one model computes at the same points in two environments. The only noise is rounding error."""

import numpy as np

from ...analytic.density_difference import compare_log_densities
from ...analytic.distributions.scores import Array
from ..draws.record import Arrays
from ..errors import format_list
from ..reporting.formatting import format_two_digits
from ..worker.protocol import ModelValues
from .changes import DensityChange

# A difference counts above this fraction of the value's sd over the posterior; for the log density, above this value.
# No feasible run of a sampler could show less, and ill-conditioned linear algebra may round nearly as much.
MIN_DIFFERENCE = 1e-4
# Sums and solves lose more than the last bit: this many units in the last place are attributed to rounding.
ROUNDING_UNITS = 200
MAX_LISTED_NAMES = 4


def compare_model_values(old: ModelValues, new: ModelValues) -> DensityChange:
    """Fail if the log density differs by more than a constant, or its gradient or a Deterministic differs at all.

    If a variable's transform changed, its Jacobian and the gradient must change with it. They are then left to the
    comparison of the draws.
    """
    epsilon = max(old.epsilon, new.epsilon)
    differences, limitations, notes, maxima, constant = [], [], [], {}, 0.0
    # A value that should be zero has the rounding error of its inputs, whose magnitude is assumed to be this.
    input_magnitude = max(_get_magnitude(values) for values in old.unconstrained.values())
    retransformed = list(_find_differences(old.unconstrained, new.unconstrained, epsilon, input_magnitude))
    if retransformed:
        notes.append(
            f"The transform of {format_list(retransformed, MAX_LISTED_NAMES)} changed, so the gradients and "
            "that variable's own term of the log density cannot be compared. The draws still are."
        )
    if old.logp is None or new.logp is None:
        limitations.append("The log density is random, so its values could not be compared.")
    else:
        before, after = old.logp, new.logp
        term_names = [name for name in old.terms if name in new.terms and name not in retransformed]
        if retransformed:
            before, after = (sum((x.terms[name] for name in term_names), np.zeros(len(before))) for x in (old, new))
        difference = compare_log_densities(after, before)
        offset, deviation = difference.offset, difference.max_deviation
        tolerance = MIN_DIFFERENCE + ROUNDING_UNITS * epsilon * _get_magnitude(before)
        maxima["log density, apart from a constant"] = deviation
        if deviation > tolerance:
            differences.append(_describe_density_change(old, new, deviation, tolerance, term_names))
        elif abs(offset) > tolerance:
            constant = offset
            notes.append(
                f"The log density changed by a constant, {offset:+.4g}. That leaves the posterior as it was, but "
                "changes marginal likelihoods and perhaps log likelihoods."
            )
    if old.gradient and not new.gradient:
        differences.append("The gradient can no longer be computed.")
    elif old.gradient and not retransformed:
        gradients = _find_differences(
            old.gradient, new.gradient, epsilon, input_magnitude=0, relative_error=np.sqrt(epsilon)
        )
        differences += _describe_differences("The gradient with respect to {} differs{}.", gradients)
        maxima["gradient, in its own sds"] = _measure_max_difference(old.gradient, new.gradient)
    elif not old.gradient:
        notes.append("The model has no gradient to compare.")
    changed_values = _find_differences(old.deterministics, new.deterministics, epsilon, input_magnitude)
    differences += _describe_differences("The Deterministic {} differs{}.", changed_values)
    if old.deterministics:
        maxima["Deterministics, in their own sds"] = _measure_max_difference(old.deterministics, new.deterministics)
    if names := old.deterministics.keys() ^ new.deterministics.keys():
        limitations.append(f"Only one environment's model has {format_list(sorted(names), MAX_LISTED_NAMES)}.")
    return DensityChange(
        verdict="fail" if differences else "inconclusive" if limitations else "pass",
        points=len(next(iter(old.unconstrained.values()))),
        findings=differences + limitations,
        notes=notes,
        offset=constant,
        largest=maxima,
    )


def _get_magnitude(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)].astype(float)).max(initial=0))


def _compute_distances(before: Array, after: Array) -> Array:
    """Return |after - before|: 0 where both are the same infinity or both NaN, and infinite where only one is."""
    before, after = before.astype(float), after.astype(float)
    with np.errstate(invalid="ignore"):
        distances = np.nan_to_num(np.abs(after - before), nan=np.inf, posinf=np.inf)
    return np.where((before == after) | (np.isnan(before) & np.isnan(after)), 0.0, distances)


def _describe_density_change(
    old: ModelValues, new: ModelValues, deviation: float, tolerance: float, term_names: list[str]
) -> str:
    deviations = {name: compare_log_densities(new.terms[name], old.terms[name]).max_deviation for name in term_names}
    changed_terms = [name for name in term_names if deviations[name] > tolerance / len(term_names)]
    extent = "in where it is finite"
    if np.isfinite(deviation):
        extent = f"by up to {format_two_digits(deviation)}, beyond any constant"
    message = f"The log density differs {extent}, so the posterior itself has changed."
    if changed_terms:
        message += f" The difference lies in the term of {format_list(changed_terms, MAX_LISTED_NAMES)}."
    return message


def _compute_sds(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0).astype(float).std(axis=0)


def _find_differences(
    old: Arrays, new: Arrays, epsilon: float, input_magnitude: float, relative_error: float = 0.0
) -> dict[str, float]:
    """Return the variables that differ beyond rounding, each with its largest difference in sds over the points."""
    differences = {}
    for name in (name for name in old if name in new):
        before, after = old[name], new[name]
        if before.shape != after.shape:
            differences[name] = np.inf
            continue
        distances, sds = _compute_distances(before, after), _compute_sds(before)
        rounding_error = ROUNDING_UNITS * epsilon * max(_get_magnitude(before), min(input_magnitude, 1))
        is_significant = distances > max(MIN_DIFFERENCE, 10 * relative_error) * sds + rounding_error
        if is_significant.any():
            with np.errstate(divide="ignore", invalid="ignore"):
                differences[name] = float((distances / sds)[is_significant].max())
    return differences


def _measure_max_difference(old: Arrays, new: Arrays) -> float:
    """Return the largest difference, in each variable's largest sd, so that a constant element is no zero divisor."""
    common_names = [name for name in old if name in new and old[name].shape == new[name].shape and old[name].size]
    maxima = [(_compute_distances(old[name], new[name]).max(), _compute_sds(old[name]).max()) for name in common_names]
    ratios = [distance / sd for distance, sd in maxima if sd > np.sqrt(np.finfo(float).eps) * distance]
    return float(max(ratios, default=0.0))


def _describe_differences(template: str, differences: dict[str, float]) -> list[str]:
    def format_size(sds: float) -> str:
        return f", by up to {format_two_digits(sds)} times its sd over the posterior" if np.isfinite(sds) else ""

    sentences = [template.format(name, format_size(sds)) for name, sds in list(differences.items())[:MAX_LISTED_NAMES]]
    if len(differences) > MAX_LISTED_NAMES:
        sentences.append(template.format(f"each of {len(differences) - MAX_LISTED_NAMES} more variables", ""))
    return sentences
