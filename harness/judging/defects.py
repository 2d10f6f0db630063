"""Defects that need no standard error, because no correct sampler produces them."""

from hashlib import blake2b

import numpy as np

from ...analytic.distributions.discrete import EmpiricalCategorical
from ...analytic.distributions.scores import Array
from ...analytic.marginals import Marginal
from ...analytic.posterior import Posterior
from ..draws.record import Arrays
from .findings import Finding
from .rounding import Rounding

# Two representations of one value may differ by this many posterior sds, which is below any tolerance in common use,
MISMATCH_SDS = 1e-3
# and by this fraction of their distance from the median, for single-precision arithmetic in a heavy tail.
RELATIVE_MISMATCH = 1e-5
# With fewer distinct values than this, the steps between them are visible in any figure.
MIN_DISTINCT_VALUES = 16
# Chains with one seed have coalesced by their last draws. This many cannot agree by chance if more than 5 are distinct.
FINGERPRINT_DRAWS = 24
# A reference of thousands of draws misses values of probability 1e-3 or less. A correct chain may stay at such a value.
MAX_UNSEEN_FRACTION, MAX_UNSEEN_DRAWS = 0.01, 30


def find_non_finite(draws: Arrays) -> list[Finding]:
    """Report each quantity that has a NaN or an infinity."""
    return [
        Finding("support", t"{np.count_nonzero(~np.isfinite(values)):,} draw(s) of {name} are NaN or infinite", name)
        for name, values in draws.items()
        if not (np.isfinite(values.min()) and np.isfinite(values.max()))
    ]


def find_outside_support(draws: Arrays, posterior: Posterior) -> list[Finding]:
    """Report each quantity with a value outside its closed bounds, or with a count that is not an integer."""
    defects = []
    for name, values in draws.items():
        marginal = posterior.marginal(name)
        lower, upper = marginal.bounds
        if marginal.discrete and (count := np.count_nonzero(values != np.rint(values))):
            defects.append(Finding("support", t"{count:,} draw(s) of {name} are not whole numbers", name))
        elif marginal.support != "real" and (count := np.count_nonzero((values < lower) | (values > upper))):
            max_unseen_count = max(MAX_UNSEEN_FRACTION * values.size, MAX_UNSEEN_DRAWS)
            if isinstance(marginal, EmpiricalCategorical) and count <= max_unseen_count:
                continue
            violation = "negative" if (lower, upper) == (0, np.inf) else f"outside its range, {lower:g} to {upper:g}"
            defects.append(Finding("support", t"{count:,} draw(s) of {name} are {violation}", name))
    return defects


def find_wrong_shape(shape: tuple[int, int], requested: tuple[int, int] | None) -> list[Finding]:
    """Report a (chains, draws) `shape` that differs from the `requested` one, if there is one."""
    if requested is None or shape == requested:
        return []
    message = t"the sampler returned {shape[0]} chain(s) of {shape[1]:,} draws, not {requested[0]} of {requested[1]:,}"
    return [Finding("extra draws" if shape[1] > requested[1] else "count", message)]


def find_inconsistent_form(
    name: str, source: str, draws: Arrays, posterior: Posterior, roundings: dict[str, Rounding]
) -> Finding | None:
    """Report the form `name` if in any draw it disagrees with the form `source` by more than their rounding."""
    power = posterior.get_form_powers(source)[name]
    # Two steps, not a half: single-precision arithmetic rounds more than once, and some programs truncate.
    tolerance, source_tolerance = (
        2 * roundings[form].compute_step(draws[form]) if form in roundings else 0.0 for form in (name, source)
    )
    with np.errstate(all="ignore"):
        limits = [np.maximum(draws[source] + sign * source_tolerance, 0) ** power for sign in (-1, 1)]
    gaps = np.maximum(np.minimum(*limits) - draws[name], draws[name] - np.maximum(*limits)) - tolerance
    size = _describe_mismatch(gaps, draws[name], posterior.marginal(name))
    if size is None:
        return None
    return Finding("inconsistent", t"{name} does not match {source}: draw by draw, they differ by {size}", name)


def _describe_mismatch(gaps: Array, values: Array, marginal: Marginal) -> str | None:
    low, median, high = marginal.from_score([-1, 0, 1])
    sd = max((high - low) / 2, 1e-12)
    is_mismatch = gaps > MISMATCH_SDS * sd + RELATIVE_MISMATCH * np.abs(values - median)
    return f"about {np.median(gaps[is_mismatch]) / sd:.2g} posterior sd" if is_mismatch.any() else None


def find_coarse_values(name: str, values: Array, marginal: Marginal, rounding: Rounding | None) -> list[Finding]:
    """Report a continuous quantity that keeps returning to a few values, unless decimal rounding explains it."""
    head = values[:8, :1000]
    if len(set(head[0, : 4 * MIN_DISTINCT_VALUES].tolist())) >= MIN_DISTINCT_VALUES:
        return []
    distinct_count = len(np.unique(head))
    is_decimal = rounding is not None and rounding.kind != "float32"
    if is_decimal or distinct_count >= min(MIN_DISTINCT_VALUES, np.count_nonzero(np.diff(head)) / 4):
        return []
    quantiles = marginal.from_score(np.linspace(-2, 2, 2 * MIN_DISTINCT_VALUES))
    if np.array_equal(quantiles, np.rint(quantiles)):  # counts whose marginal is not marked as discrete
        return []
    is_adjacent = rounding is not None and np.diff(np.unique(head)).min() <= 2 * rounding.compute_step(head).max()
    return [
        Finding("float32" if is_adjacent else "coarse", t"{name} takes only {distinct_count} distinct values", name)
    ]


def compute_fingerprints(values: Array, marginal: Marginal) -> list[bytes]:
    """Hash the last draws of each moving chain. Chains with one seed have equal hashes, even from different starts."""
    with np.errstate(all="ignore"):
        last_scores = np.round(marginal.to_score(values[:, -FINGERPRINT_DRAWS:]), 3)
    return [
        blake2b(scores.tobytes(), digest_size=8).digest() for scores in last_scores if len(set(scores.tolist())) > 5
    ]


def find_duplicated_chains(fingerprints: tuple[bytes, ...]) -> list[Finding]:
    """Report chains whose `fingerprints` are equal."""
    duplicate_count = len(fingerprints) - len(set(fingerprints))
    message = t"{duplicate_count} of {len(fingerprints)} chains duplicate another: they share their random numbers"
    return [Finding("duplicated", message)] if duplicate_count else []
