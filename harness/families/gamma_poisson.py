"""Poisson counts, under a Gamma prior on their mean."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from math import lgamma
from typing import Any, Self

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.posterior import Posterior
from ...analytic.posteriors import gamma_poisson
from ...analytic.posteriors.gamma_poisson import Counts
from ..cases.case import Case
from ..cases.data import Groups, PredictionInputs, apply_defaults, reject_column_option, validate_row_count
from ..cases.family import Example, Family, Ranges, Simulator
from ..readers.data import DataFile
from . import counts
from .base import UnorderedData
from .normal.simulation import draw_sample_size
from .shared_mistakes import (
    DATA_TWICE,
    PRIOR_IGNORED,
    RATE_FOR_SCALE,
    create_doubled_jacobian,
    create_missing_jacobian,
    create_mistake,
)


class CountData(UnorderedData):
    """`value` is a column of counts, or their `Counts`.

    From the statistics alone, the PyMC model observes n counts that divide the total as evenly as possible.
    """

    @classmethod
    def from_value(cls, value: Any, **options: Any) -> Self:
        reject_column_option(options)
        return cls.from_statistics(value) if isinstance(value, Mapping) else cls(counts.validate_counts(value))

    @classmethod
    def from_file(cls, file: DataFile, **options: Any) -> Self:
        columns = file.read_column(options.get("column"))
        return replace(cls.from_value(*columns.values.values()), read_notes=columns.read_notes)

    @classmethod
    def from_statistics(cls, statistics: Mapping[str, float]) -> Self:
        values = apply_defaults("statistic", statistics, {"n": None, "total": None})
        n, total = counts.validate_count(values["n"], "n", 1), counts.validate_count(values["total"], "total")
        quotient, remainder = divmod(total, n)
        return cls(Counts(n, total, (n - remainder) * lgamma(quotient + 1) + remainder * lgamma(quotient + 2)))

    @cached_property
    def summary(self) -> Counts:
        return self.value if isinstance(self.value, Counts) else Counts.from_values(self.value)

    @property
    def size(self) -> int:
        return self.summary.n

    def get_model_inputs(self) -> dict[str, Any]:
        if not isinstance(self.value, Counts):
            return {"y": self.value.astype(np.int64)}
        validate_row_count(self.size)
        quotient, remainder = divmod(self.value.total, self.size)
        return {"y": quotient + (np.arange(self.size) < remainder).astype(np.int64)}

    def get_prediction_inputs(self) -> PredictionInputs:
        return PredictionInputs({"y": np.zeros(1, np.int64)})

    def compute_fingerprint(self) -> bytes:
        return repr((self.summary.n, self.summary.total)).encode()

    def to_groups(self) -> Groups:
        if isinstance(self.value, Counts):
            return {"constant_data": {"n": ((), self.value.n), "total": ((), self.value.total)}}
        return {"observed_data": {"y": (("observation",), self.value)}}

    def to_table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return self.get_model_inputs(), {"column": "y"}


def _build_gamma(shape: float, rate: float) -> Posterior | None:
    return gamma_poisson.compute_posterior(Counts(0, 0, 0.0), shape, rate) if shape > 0 else None


def _shift_posterior(case: Case, shape_shift: float, rate_shift: float) -> Posterior | None:
    """Add `shape_shift` and `rate_shift` to the posterior's parameters. Return None if that makes it improper."""
    shape, rate = case.prior["shape"] + case.summary.total, case.prior["rate"] + case.size
    return _build_gamma(shape + shape_shift, rate + rate_shift)


MISTAKES = (
    create_missing_jacobian("log theta", lambda case: _shift_posterior(case, -1, 0)),
    create_doubled_jacobian("log theta", lambda case: _shift_posterior(case, 1, 0)),
    create_mistake(*PRIOR_IGNORED, lambda case: _build_gamma(case.summary.total + 1, case.size)),
    create_mistake(*DATA_TWICE, lambda case: _shift_posterior(case, case.summary.total, case.size)),
    create_mistake(
        *RATE_FOR_SCALE,
        lambda case: gamma_poisson.compute_posterior(case.summary, case.prior["shape"], 1 / case.prior["rate"]),
    ),
    create_mistake(
        "posterior's rate for scale",
        "the posterior's rate was passed to a Gamma generator that takes a scale, as NumPy's and SciPy's do",
        lambda case: _build_gamma(case.prior["shape"] + case.summary.total, 1 / (case.prior["rate"] + case.size)),
        in_model=False,
    ),
)


def _simulate_data(case: Case, ranges: Ranges, rng: np.random.Generator) -> tuple[Array, dict[str, float]]:
    theta = rng.gamma(case.prior["shape"], 1 / case.prior["rate"])
    return counts.draw_poisson(np.full(draw_sample_size(case, ranges, rng), theta), rng), {"theta": theta}


def _compute_coordinates(case: Case) -> dict[str, float]:
    return {"n": case.size, "mean": case.summary.total / case.size}


FAMILIES = (
    Family(
        "gamma-poisson",
        gamma_poisson.compute_posterior,
        "exactcheck.models.gamma_poisson:model",
        priors=(("shape", "rate"),),
        positive=("shape", "rate"),
        data=CountData,
        examples={
            "horsekicks": Example(
                "yearly deaths by horse kick in ten Prussian army corps, 1875-1894",
                np.repeat([0, 1, 2, 3, 4], [109, 65, 22, 3, 1]),
                {"shape": 2, "rate": 4},
            )
        },
        mistakes=MISTAKES,
        simulator=Simulator(_simulate_data, counts.validate_size_range, _compute_coordinates, {"n": 30, "total": 30}),
        symbolic=True,
    ),
)
