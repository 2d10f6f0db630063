"""A calibration's rows, reduced to a few numbers each, so that a million of them fit in memory."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...analytic.distributions.scores import Array
from .results import DatasetResult

# A report lists this many data sets of each verdict, which is about a screenful.
MAX_LISTED_DATASETS = 20


@dataclass(frozen=True, eq=False)
class CalibrationSummary:
    """`p_values`, `is_error` and the arrays of `coordinates` have an entry for every data set.

    `not_passed` holds up to `MAX_LISTED_DATASETS` of each verdict but a pass, and `causes` counts the diagnoses.
    """

    p_values: Array
    is_error: Array
    coordinates: dict[str, Array]
    ranks: dict[str, Array]
    verdicts: Counter[str]
    first_by_verdict: dict[str, DatasetResult]
    worst: DatasetResult | None
    not_passed: list[DatasetResult]
    causes: Counter[str]

    @property
    def size(self) -> int:
        return len(self.p_values)


def summarise_datasets(rows: Iterable[DatasetResult]) -> CalibrationSummary:
    """Reduce `rows` in one pass."""
    p_values, is_error, worst = array("d"), array("b"), None
    coordinates: defaultdict[str, array] = defaultdict(partial(array, "d"))
    ranks: defaultdict[str, array] = defaultdict(partial(array, "d"))
    verdicts: Counter[str] = Counter()
    first_by_verdict: dict[str, DatasetResult] = {}
    not_passed: list[DatasetResult] = []
    causes: Counter[str] = Counter()
    for row in rows:
        p_values.append(row.p)
        is_error.append(row.verdict == "error")
        for name, value in row.place.items():
            coordinates[name].append(value)
        for name, pair in row.ranks.items():
            ranks[name].extend(pair)
        verdicts[row.verdict] += 1
        first_by_verdict.setdefault(row.verdict, row)
        if row.verdict != "pass" and verdicts[row.verdict] <= MAX_LISTED_DATASETS:
            not_passed.append(row)
        if row.cause is not None:
            causes[row.cause] += 1
        worst = max(worst or row, row, key=_get_severity)
    return CalibrationSummary(
        np.asarray(p_values),
        np.asarray(is_error, bool),
        {name: np.asarray(values) for name, values in coordinates.items()},
        {name: np.reshape(pairs, (-1, 2)) for name, pairs in ranks.items()},
        verdicts,
        first_by_verdict,
        worst,
        sorted(not_passed, key=_get_severity, reverse=True),
        causes,
    )


def _get_severity(row: DatasetResult) -> tuple[bool, float, float]:
    return row.verdict in ("fail", "error"), -row.p, row.resolution or 0
