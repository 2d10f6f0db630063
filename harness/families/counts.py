"""Validation and simulation that the families of counts, trials and groups share."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...analytic.distributions.scores import Array
from ..cases.case import Case
from ..cases.data import MAX_SAMPLE_SIZE
from ..cases.family import Ranges
from ..errors import InputError, create_unknown_name_error
from ..readers.values import MAX_ROWS, is_numeral, validate_numbers


def validate_counts(data: Any, description: str = "the counts") -> Array:
    """Return `data` as a column of non-negative integers, or raise InputError about `description`."""
    counts = validate_numbers(data, description)
    _reject_rows(counts < 0, counts, f"{description} must not be negative")
    _reject_rows(counts != np.rint(counts), counts, f"{description} must be whole numbers, not fractional")
    if counts.sum() > MAX_SAMPLE_SIZE:
        raise InputError(f"{description} add up to {counts.sum():.3g}; the limit is {MAX_SAMPLE_SIZE:g}")
    return counts


def validate_count(value: Any, name: str, minimum: int = 0) -> int:
    """Return the statistic `name` as an integer of at least `minimum`, or raise InputError."""
    (count,) = validate_numbers([value], f"the statistics ({name})")
    if count < 0:
        raise InputError(f"{name} is a count, so it must not be negative, but it is {count:g}")
    if not count.is_integer():
        raise InputError(f"{name} is a count, so it must be a whole number, not fractional, but it is {count}")
    if not minimum <= count <= MAX_SAMPLE_SIZE:
        raise InputError(f"{name} must lie between {minimum} and {MAX_SAMPLE_SIZE:g}, not {count:g}")
    return int(count)


def validate_trials(successes: Array, trials: Any, description: str) -> Array:
    """Return the number of trials in each row. `trials` is a column, one number for all rows, or None for 1."""
    if trials is None:
        advice = "if they count successes, give the number of trials, or the column that holds it, with --trials"
        _reject_rows(successes > 1, successes, f"{description} must be 0 or 1", f"; {advice}")
        return np.ones(len(successes))
    totals = validate_counts(np.full(len(successes), trials) if np.ndim(trials) == 0 else trials, "the trials")
    if len(totals) != len(successes):
        raise InputError(f"there are {len(successes)} counts of successes, but {len(totals)} of trials")
    if (excess_rows := np.flatnonzero(successes > totals)).size:
        row = excess_rows[0]
        raise InputError(f"row {row + 1} has more successes ({successes[row]:g}) than trials ({totals[row]:g})")
    if not totals.any():
        raise InputError("there are no trials: every row has 0")
    return totals


def is_column_name(option: Any) -> bool:
    """Whether the value of `--trials` or `--se` is the name of a column, and not one number for all the rows."""
    return isinstance(option, str) and not is_numeral(option)


def validate_labels(labels: Iterable[Any], description: str) -> tuple[str, ...]:
    texts = tuple(str(label).strip() for label in labels)
    if repeated := [label for label, occurrences in Counter(texts).items() if occurrences > 1]:
        raise InputError(
            f"the {description} {repeated[0]!r} is there more than once; each needs one row, with its own label"
        )
    return texts


def create_row_labels(row_count: int) -> tuple[str, ...]:
    """Number the rows of a file that has no labels, from 1."""
    return tuple(str(row + 1) for row in range(row_count))


def validate_size_range(case: Case, ranges: Ranges) -> Ranges:
    """Accept a range for n only, since the parameters are drawn from the prior."""
    for key, (low, high) in ranges.items():
        if key != "n":
            raise create_unknown_name_error("range", key, ["n"])
        if not 1 <= low <= high <= MAX_ROWS:
            raise InputError(f"the range of n must rise from at least 1 to at most {MAX_ROWS:,}, not {low}:{high}")
    return dict(ranges)


def draw_poisson(means: Array, rng: np.random.Generator) -> Array:
    if means.sum() > MAX_SAMPLE_SIZE / 2:
        raise InputError(
            f"the prior leads to counts near {means.max():.3g}, too large to simulate; give a narrower one"
        )
    return rng.poisson(means)


def _reject_rows(is_invalid: Array, values: Array, rule: str, advice: str = "") -> None:
    if is_invalid.any():
        raise InputError(f"{rule}, but row {is_invalid.argmax() + 1} holds {values[is_invalid.argmax()]:.15g}{advice}")
