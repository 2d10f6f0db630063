"""Counts by category, under a Dirichlet prior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.posterior import Posterior
from ...analytic.posteriors import dirichlet_multinomial
from ...analytic.posteriors.dirichlet_multinomial import Categories, Dirichlet
from ..cases.case import Case
from ..cases.data import Groups, reject_column_option
from ..cases.family import Example, Family, Prior, Ranges, Simulator
from ..errors import InputError
from ..readers.data import DataFile
from ..readers.labels import validate_letter_case
from . import counts
from .base import UnorderedData
from .normal.simulation import draw_sample_size
from .shared_mistakes import DATA_TWICE, PRIOR_IGNORED, create_doubled_jacobian, create_missing_jacobian, create_mistake

# Judging compares every pair of categories, which takes seconds at this size.
MAX_CATEGORIES = 1_000


class CategoryData(UnorderedData):
    """`value` is `Categories`. It comes from a dict or a Series of counts by label, or from a plain column."""

    @classmethod
    def from_value(cls, value: Any, **options: Any) -> Self:
        reject_column_option(options)
        if isinstance(value, Categories):
            return cls._from_counts(value.counts, value.labels)
        if isinstance(value, Mapping):
            return cls._from_counts(list(value.values()), list(value))
        column = counts.validate_counts(value)
        return cls._from_counts(column, value.index if hasattr(value, "iloc") else range(len(column)))

    @classmethod
    def from_file(cls, file: DataFile, **options: Any) -> Self:
        columns = file.read_column(options.get("column"))
        (column,) = columns.values.values()
        labels = file.read_labels() or counts.create_row_labels(len(column))
        validate_letter_case(labels, f"{file.path}: the categories")
        return replace(cls._from_counts(column, labels), read_notes=columns.read_notes)

    @classmethod
    def from_statistics(cls, statistics: Mapping[str, float]) -> Self:
        return cls.from_value(statistics)

    @classmethod
    def _from_counts(cls, values: Any, labels: Any) -> Self:
        column = counts.validate_counts(values)
        if not 2 <= len(column) <= MAX_CATEGORIES:
            raise InputError(
                f"there must be from 2 to {MAX_CATEGORIES:,} categories, each with one row that holds its count, "
                f"not {len(column):,}"
            )
        return cls(Categories(column, counts.validate_labels(labels, "category")))

    @property
    def size(self) -> int:
        return int(self.value.counts.sum())

    def get_model_inputs(self) -> dict[str, Any]:
        return {"y": self.value.counts.astype(np.int64), "labels": self.value.labels}

    def compute_fingerprint(self) -> bytes:
        return repr((self.value.labels, self.value.counts.tolist())).encode()

    def to_groups(self) -> Groups:
        by_category = ("category",)
        return {
            "observed_data": {"y": (by_category, self.value.counts), "category": (by_category, list(self.value.labels))}
        }

    def to_table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return {"category": np.array(self.value.labels), "count": self.value.counts}, {"column": "count"}


def _validate_concentration(prior: Prior, data: Categories) -> Prior:
    if np.shape(prior["a"]) not in ((), data.counts.shape):
        raise InputError(f"a must be one number or {len(data.labels)}, one for each category")
    return {"a": prior["a"] if np.ndim(prior["a"]) == 0 else np.array(prior["a"])}


def _shift_posterior(case: Case, alpha_shift: Array | float) -> Posterior | None:
    alpha = case.arguments["a"] + case.summary.counts + alpha_shift
    return Dirichlet(alpha, case.summary.labels) if alpha.min() > 0 else None


MISTAKES = (
    create_missing_jacobian("the map from the simplex", lambda case: _shift_posterior(case, -1)),
    create_doubled_jacobian("the map from the simplex", lambda case: _shift_posterior(case, 1)),
    create_mistake(*PRIOR_IGNORED, lambda case: dirichlet_multinomial.compute_posterior(case.summary, 1)),
    create_mistake(*DATA_TWICE, lambda case: _shift_posterior(case, case.summary.counts)),
)


def _simulate_data(case: Case, ranges: Ranges, rng: np.random.Generator) -> tuple[Categories, dict[str, float]]:
    theta = rng.dirichlet(np.broadcast_to(case.arguments["a"], case.data.counts.shape))
    new_counts = rng.multinomial(draw_sample_size(case, ranges, rng), theta)
    return Categories(new_counts, case.data.labels), dict(zip(case.posterior.marginals, theta))


def _compute_coordinates(case: Case) -> dict[str, float]:
    return {
        "n": case.size,
        "smallest count": float(case.data.counts.min()),
        "largest count": float(case.data.counts.max()),
    }


FAMILIES = (
    Family(
        "dirichlet-multinomial",
        dirichlet_multinomial.compute_posterior,
        "exactcheck.models.dirichlet_multinomial:model",
        priors=(("a",),),
        positive=("a",),
        arrays=("a",),
        translate=_validate_concentration,
        data=CategoryData,
        examples={
            "poll": Example(
                "a poll of 1,447 adults before the US presidential election of 1988",
                {"Bush": 727, "Dukakis": 583, "other": 137},
                {"a": 1},
            )
        },
        mistakes=MISTAKES,
        simulator=Simulator(_simulate_data, counts.validate_size_range, _compute_coordinates),
        symbolic=True,
    ),
)
