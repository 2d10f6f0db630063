"""Successes in independent trials, under a Beta prior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.posterior import Posterior
from ...analytic.posteriors import beta_binomial
from ...analytic.posteriors.beta_binomial import Trials
from ..cases.case import Case
from ..cases.data import Groups, PredictionInputs, apply_defaults, validate_row_count
from ..cases.family import Example, Family, Ranges, Simulator
from ..errors import InputError
from ..readers.data import DataFile
from ..readers.values import decode_binary_words
from . import counts
from .base import UnorderedData
from .normal.simulation import draw_sample_size
from .shared_mistakes import DATA_TWICE, PRIOR_IGNORED, create_doubled_jacobian, create_missing_jacobian, create_mistake


class TrialData(UnorderedData):
    """`value` is `Trials`. It comes from a column of 0/1 or yes/no, or of successes with their `trials`."""

    options = ("column", "trials")

    @classmethod
    def from_value(cls, value: Any, **options: Any) -> Self:
        if "column" in options or counts.is_column_name(options.get("trials")):
            raise InputError("a column can only be chosen from a data file; give the values themselves")
        if isinstance(value, Trials | Mapping):
            return cls.from_statistics(value if isinstance(value, Mapping) else vars(value))
        successes = counts.validate_counts(decode_binary_words(value), "the outcomes")
        trials = counts.validate_trials(successes, options.get("trials"), "the outcomes")
        return cls(Trials(int(trials.sum()), int(successes.sum())))

    @classmethod
    def from_file(cls, file: DataFile, **options: Any) -> Self:
        column, trials = options.get("column"), options.get("trials")
        if not counts.is_column_name(trials):
            columns = file.read_column(column)
            return replace(cls.from_value(*columns.values.values(), trials=trials), read_notes=columns.read_notes)
        if column is None:
            raise InputError("with a column of trials, name the column of successes with --column")
        columns = file.read_columns([column, str(trials)])
        data = cls.from_value(columns.values[column], trials=columns.values[str(trials)])
        return replace(data, read_notes=columns.read_notes)

    @classmethod
    def from_statistics(cls, statistics: Mapping[str, float]) -> Self:
        values = apply_defaults("statistic", statistics, {"n": None, "successes": None})
        n = counts.validate_count(values["n"], "n", 1)
        successes = counts.validate_count(values["successes"], "successes")
        if successes > n:
            raise InputError(f"there are more successes ({successes}) than trials (n = {n})")
        return cls(Trials(n, successes))

    @property
    def size(self) -> int:
        return self.value.n

    def get_model_inputs(self) -> dict[str, Any]:
        """List the successes first, since the order does not affect the posterior."""
        validate_row_count(self.size)
        return {"y": (np.arange(self.size) < self.value.successes).astype(np.int64)}

    def get_prediction_inputs(self) -> PredictionInputs:
        return PredictionInputs({"y": np.zeros(1, np.int64)})

    def compute_fingerprint(self) -> bytes:
        return repr(self.value).encode()

    def to_groups(self) -> Groups:
        return {"constant_data": {name: ((), value) for name, value in vars(self.value).items()}}

    def to_table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return self.get_model_inputs(), {"column": "y"}


def _shift_posterior(case: Case, a_shift: float, b_shift: float) -> Posterior | None:
    """Add `a_shift` and `b_shift` to the posterior's parameters. Return None if that makes it improper."""
    a, b = case.prior["a"] + case.summary.successes + a_shift, case.prior["b"] + case.summary.failures + b_shift
    return beta_binomial.compute_posterior(Trials(0, 0), a, b) if min(a, b) > 0 else None


MISTAKES = (
    create_missing_jacobian("logit theta", lambda case: _shift_posterior(case, -1, -1)),
    create_doubled_jacobian("logit theta", lambda case: _shift_posterior(case, 1, 1)),
    create_mistake(*PRIOR_IGNORED, lambda case: beta_binomial.compute_posterior(case.summary, 1, 1)),
    create_mistake(*DATA_TWICE, lambda case: _shift_posterior(case, case.summary.successes, case.summary.failures)),
    create_mistake(
        "trials for failures",
        "the number of trials is used where the number of failures belongs",
        lambda case: _shift_posterior(case, 0, case.summary.successes),
    ),
    create_mistake(
        "outcomes reversed",
        "successes and failures are swapped",
        lambda case: beta_binomial.compute_posterior(Trials(case.size, case.summary.failures), **case.prior),
    ),
    create_mistake(
        "prior reversed",
        "the Beta prior's a and b are swapped",
        lambda case: beta_binomial.compute_posterior(case.summary, case.prior["b"], case.prior["a"]),
    ),
)


def _simulate_data(case: Case, ranges: Ranges, rng: np.random.Generator) -> tuple[Trials, dict[str, float]]:
    n, theta = draw_sample_size(case, ranges, rng), rng.beta(case.prior["a"], case.prior["b"])
    return Trials(n, int(rng.binomial(n, theta))), {"theta": theta}


def _compute_coordinates(case: Case) -> dict[str, float]:
    return {"n": case.size, "share": case.summary.successes / case.size}


FAMILIES = (
    Family(
        "beta-binomial",
        beta_binomial.compute_posterior,
        "exactcheck.models.beta_binomial:model",
        priors=(("a", "b"),),
        positive=("a", "b"),
        data=TrialData,
        examples={
            "placenta": Example("437 girls in 980 births with placenta previa", Trials(980, 437), {"a": 1, "b": 1})
        },
        mistakes=MISTAKES,
        simulator=Simulator(
            _simulate_data, counts.validate_size_range, _compute_coordinates, {"n": 30, "successes": 15}
        ),
        symbolic=True,
    ),
)
