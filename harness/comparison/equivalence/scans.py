"""Explain the difference along one coordinate by a Jacobian, or by two priors."""

from dataclasses import dataclass
from math import isclose

import numpy as np

from ....analytic.distributions.scores import Array
from .priors import Prior, fit_exactly, recognise_prior
from .results import CauseKind

# Two fitted parameters differ if they are further apart than this fraction.
PARAMETER_TOLERANCE = 1e-4
# By the power of a scale that one model has where the other has the scale itself.
POWER_CAUSES: dict[float, tuple[CauseKind, str]] = {
    2: ("variance_for_sd", "a variance in place of an sd"),
    0.5: ("variance_for_sd", "an sd in place of a variance"),
    -2: ("precision_for_sd", "a precision in place of an sd"),
    -0.5: ("precision_for_sd", "an sd in place of a precision"),
    -1: ("scale_for_rate", "a scale in place of a rate, or the reverse"),
}


@dataclass(frozen=True, eq=False)
class Scan:
    """The difference along one coordinate of a variable. The other arrays have a value for each of `differences`.

    `values` are those of `element`. `log_prior` is the log prior of the variable in the model `prior_side`, if either
    model reports it. `is_separable` says that the scan has the same shape wherever the other variables are.
    `is_conditional` says that the prior of `element` depends on other values.
    """

    element: str
    values: Array
    shared_values: Array
    differences: Array
    errors: Array
    drops: Array
    log_prior: Array | None
    prior_side: int
    is_separable: bool
    is_conditional: bool


def explain_difference(scan: Scan, subject: str, is_used: Array) -> tuple[CauseKind, str] | None:
    """Return the cause that fits the points `is_used` of `scan`, with a sentence about `subject`; or None."""
    values, differences, errors = scan.values[is_used], scan.differences[is_used], scan.errors[is_used]
    if scan.is_separable and (
        text := _explain_jacobian(scan.element, scan.shared_values[is_used], values, differences, errors)
    ):
        return "jacobian", text
    if scan.log_prior is None:
        if scan.is_separable and any(
            fit_exactly(columns, differences, errors) is not None for columns in ([values], [values**2])
        ):
            return "prior", f"The prior of {subject} has another location, scale or rate."
        return None
    known = scan.log_prior[is_used]
    log_priors = (known, known + differences) if scan.prior_side == 0 else (known - differences, known)
    first, second = (
        recognise_prior(values, log_prior, errors + 1e-7 * np.abs(log_prior - log_prior.max(initial=-np.inf)))
        for log_prior in log_priors
    )
    if not (first and second):
        return None
    opening = "Given the other values, the" if scan.is_conditional else "The"
    text = f"{opening} prior of {subject} is {first} in A, and {second} in B"
    changed = [
        name for name in first.parameters if first.family != second.family or not _are_close(first, second, name, 1)
    ]
    if first.family == second.family and not changed:
        return None
    if first.family == second.family and len(changed) == 1 and changed[0] in ("scale", "rate"):
        for power, (kind, description) in POWER_CAUSES.items():
            if _are_close(first, second, changed[0], power):
                return kind, f"{text}: {description}."
    # With other variables involved, a change in the likelihood would fit as well as another prior.
    return ("prior", f"{text}.") if scan.is_separable else None


def _are_close(first: Prior, second: Prior, name: str, power: float) -> bool:
    return isclose(first.parameters[name] ** power, second.parameters[name], rel_tol=PARAMETER_TOLERANCE)


def _explain_jacobian(element: str, shared: Array, values: Array, differences: Array, errors: Array) -> str | None:
    """Return a sentence if the difference is a multiple of one half of the log Jacobian of a log or a logit."""
    terms = {f"log({element})": np.log(values), f"log({element} (1 - {element}))": np.log(values * (1 - values))}
    if not np.array_equal(shared, values):  # the variable is itself the logarithm or the logit of a shared one
        terms |= {
            element: np.log(shared),
            f"log(p (1 - p)), for the probability p of {element}": np.log(shared * (1 - shared)),
        }
    for label, term in terms.items():
        if (coefficients := fit_exactly([term], differences, errors)) is not None:
            factor = round(2 * coefficients[0]) / 2
            if factor and abs(factor - coefficients[0]) < PARAMETER_TOLERANCE:
                multiple = "" if abs(factor) == 1 else f"{abs(factor):g} "
                return (
                    f"B's log density is A's {'plus' if factor > 0 else 'minus'} {multiple}{label}: a missing or extra "
                    "Jacobian, or a prior with another power of it."
                )
    return None
