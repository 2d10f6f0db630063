"""Poisson counts whose mean changes once: a discrete parameter beside two continuous ones."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.posteriors import change_point
from ..cases.case import Case
from ..cases.data import Data
from ..cases.family import Example, Family, Ranges, Simulator
from ..errors import InputError
from ..readers.data import DataFile
from . import counts
from .shared_mistakes import RATE_FOR_SCALE, create_mistake

# Each point of a mean's marginal sums over every index of the change, which takes seconds at this length.
MAX_LENGTH = 10_000


class CountSeries(Data):
    """`value` is a column of counts, in order."""

    observed = "y"

    @classmethod
    def from_value(cls, value: Any, **options: Any) -> Self:
        series = counts.validate_counts(value)
        if not 3 <= len(series) <= MAX_LENGTH:
            raise InputError(f"a change point needs from 3 to {MAX_LENGTH:,} counts, not {len(series):,}")
        return super().from_value(series, **options)

    @classmethod
    def from_file(cls, file: DataFile, **options: Any) -> Self:
        columns = file.read_column(options.get("column"))
        return replace(cls.from_value(*columns.values.values()), read_notes=columns.read_notes)

    @classmethod
    def from_statistics(cls, statistics: Any) -> Self:
        raise InputError("a change point needs the counts themselves, in order, not statistics")

    @property
    def summary(self) -> Array:
        return self.value

    def get_model_inputs(self) -> dict[str, Any]:
        return {"y": self.value.astype(np.int64)}


def _simulate_data(case: Case, ranges: Ranges, rng: np.random.Generator) -> tuple[Array, dict[str, float]]:
    change = int(rng.integers(1, case.size))
    early, late = rng.gamma(case.prior["shape"], 1 / case.prior["rate"], 2)
    series = counts.draw_poisson(np.where(np.arange(case.size) < change, early, late), rng)
    return series, {"change": change, "early": early, "late": late}


def _compute_coordinates(case: Case) -> dict[str, float]:
    first, second = np.array_split(case.data, 2)
    return {"first half's mean": float(first.mean()), "second half's mean": float(second.mean())}


FAMILIES = (
    Family(
        "change-point",
        change_point.compute_posterior,
        "exactcheck.models.change_point:model",
        priors=(("shape", "rate"),),
        positive=("shape", "rate"),
        data=CountSeries,
        examples={
            "coal": Example(
                "yearly explosions with ten or more deaths in British coal mines, 1851-1962",
                Path(__file__).with_name("data") / "coal.csv",
                {"shape": 3, "rate": 1.5},
                {"column": "explosions"},
            )
        },
        mistakes=(
            create_mistake(
                *RATE_FOR_SCALE,
                lambda case: change_point.compute_posterior(case.data, case.prior["shape"], 1 / case.prior["rate"]),
            ),
        ),
        simulator=Simulator(_simulate_data, coordinates=_compute_coordinates),
        about="A change point tests a compound step: a discrete parameter, and two continuous ones that depend on it.",
    ),
)
