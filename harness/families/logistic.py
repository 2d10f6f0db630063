"""Logistic regression, under the flat prior or a normal one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.integration.importance import UnreliableReference
from ...analytic.posterior import Posterior
from ...analytic.posteriors import logistic
from ...analytic.posteriors.logistic_kernel import Outcomes
from ...analytic.stats import Design
from ..cases.case import Case
from ..cases.data import Groups
from ..cases.family import Example, Family, Ranges, Simulator
from ..errors import InputError
from ..readers.predictors import get_numeric_column
from . import counts
from .regression import PredictorData, RegressionData, expand_coefficient_prior
from .shared_mistakes import (
    DATA_TWICE,
    PRIOR_IGNORED,
    PRIOR_SD_FOR_VARIANCE,
    PRIOR_VARIANCE_FOR_SD,
    PosteriorBuilder,
    create_mistake,
)

# Importance sampling loses efficiency with each coefficient, and evaluates every row at 37,000 points or more.
MAX_COEFFICIENTS = 50
MAX_ROWS = 100_000
# Generated data have this many rows for each coefficient, which makes separation very unlikely.
ROWS_PER_COEFFICIENT = 25


class LogisticData(PredictorData):
    """`value` is `Outcomes`."""

    options = ("response", "predictors", "intercept", "trials")

    @classmethod
    def from_value(cls, value: Any, **options: Any) -> Self:
        if isinstance(value, Outcomes):
            return cls._from_regression(RegressionData.from_value(Design(value.X, value.y, value.names)), value.trials)
        trials = options.pop("trials", None)
        linear = RegressionData.from_value(value, **options)
        return cls._from_regression(
            linear, get_numeric_column(value, trials) if counts.is_column_name(trials) else trials
        )

    @classmethod
    def from_statistics(cls, statistics: Any) -> Self:
        return cls.from_value(None)

    @classmethod
    def from_design(cls, design: Mapping[str, float]) -> Self:
        """Generate a linear regression's X, with outcomes whose logits have an sd of about 1."""
        column_count = design.get("coefficients")
        defaults = {"rows": ROWS_PER_COEFFICIENT * column_count} if isinstance(column_count, int | float) else {}
        linear = RegressionData.from_design({**defaults, **design}).value
        rng = np.random.default_rng(int(design.get("seed", 1)) + 1)
        logits = linear.X @ rng.standard_normal(len(linear.names))
        y = rng.binomial(1, special.expit(logits / np.sqrt(np.mean(logits**2))))
        return cls.from_value(Outcomes(linear.X, y, np.ones(len(y)), linear.names))

    @classmethod
    def _from_regression(cls, linear: RegressionData, trials: Any) -> Self:
        design = linear.value
        if len(design.names) > MAX_COEFFICIENTS or design.n > MAX_ROWS:
            raise InputError(
                f"a logistic regression may have {MAX_COEFFICIENTS} coefficients and {MAX_ROWS:,} rows, "
                f"not {len(design.names):,} and {design.n:,}; rows with the same predictors can be pooled with --trials"
            )
        y = counts.validate_counts(design.y, "the responses")
        trials = counts.validate_trials(y, trials, "the responses")
        return cls(Outcomes(design.X, y, trials, design.names), linear.coefficient_aliases)

    def get_model_inputs(self) -> dict[str, Any]:
        data = self.value
        return {"X": data.X, "y": data.y.astype(np.int64), "trials": data.trials.astype(np.int64), "names": data.names}

    def compute_fingerprint(self) -> bytes:
        # Single precision hides the last bits, in which generated data differ between machines.
        return self.value.X.astype(np.float32).tobytes() + self.value.y.tobytes() + self.value.trials.tobytes()

    def to_groups(self) -> Groups:
        return {
            "observed_data": {"y": (("observation",), self.value.y)},
            "constant_data": {
                "X": (("observation", "coefficient"), self.value.X),
                "trials": (("observation",), self.value.trials),
                "coefficient": (("coefficient",), list(self.value.names)),
            },
        }

    def to_table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        predictors = {f"x{k + 1}": column for k, column in enumerate(self.value.X.T)}
        options = {"response": "y", "trials": "trials", "predictors": list(predictors), "intercept": False}
        return {"y": self.value.y, "trials": self.value.trials, **predictors}, options


def _compute_posterior(data: Outcomes, beta0: Array | None = None, V0: Array | None = None) -> Posterior:
    try:
        return logistic.compute_posterior(data, beta0, V0)
    except UnreliableReference as error:
        raise InputError(f"this logistic posterior cannot be computed: {error}") from None


def _exponentiate_prior_covariance(power: float) -> PosteriorBuilder:
    def build_posterior(case: Case) -> Posterior | None:
        if not case.prior:
            return None
        variances, axes = np.linalg.eigh(case.arguments["V0"])
        return logistic.compute_posterior(case.data, case.arguments["beta0"], axes * variances**power @ axes.T)

    return build_posterior


MISTAKES = (
    create_mistake(
        "outcomes reversed",
        "successes and failures are swapped, or the logit has the wrong sign",
        lambda case: logistic.compute_posterior(replace(case.data, y=case.data.trials - case.data.y), **case.arguments),
    ),
    create_mistake(
        *DATA_TWICE,
        lambda case: logistic.compute_posterior(
            replace(case.data, y=2 * case.data.y, trials=2 * case.data.trials), **case.arguments
        ),
    ),
    create_mistake(*PRIOR_IGNORED, lambda case: logistic.compute_posterior(case.data) if case.prior else None),
    create_mistake(*PRIOR_SD_FOR_VARIANCE, _exponentiate_prior_covariance(0.5)),
    create_mistake(*PRIOR_VARIANCE_FOR_SD, _exponentiate_prior_covariance(2)),
    create_mistake(
        "prior variance for precision",
        "the prior's variance is used as its precision",
        _exponentiate_prior_covariance(-1),
    ),
)


def _validate_ranges(case: Case, ranges: Ranges) -> Ranges:
    if not case.prior:
        raise InputError("data for a logistic regression are drawn from its prior, so give one, with beta0 and V0")
    if ranges:
        raise InputError("data for a logistic regression are drawn from its prior, so it takes no --range")
    return {}


def _simulate_data(case: Case, ranges: Ranges, rng: np.random.Generator) -> tuple[Outcomes, dict[str, float]]:
    """Draw new outcomes from the prior, for the same predictors and trials."""
    beta = rng.multivariate_normal(case.arguments["beta0"], case.arguments["V0"], method="cholesky")
    y = rng.binomial(case.data.trials.astype(np.int64), special.expit(case.data.X @ beta))
    return replace(case.data, y=y), dict(zip(case.posterior.parameters, beta))


def _compute_coordinates(case: Case) -> dict[str, float]:
    return {"share of successes": float(case.data.y.sum() / case.data.trials.sum())}


FAMILIES = (
    Family(
        "logistic",
        _compute_posterior,
        "exactcheck.models.logistic:model",
        priors=((), ("beta0", "V0")),
        arrays=("beta0", "V0"),
        translate=expand_coefficient_prior,
        data=LogisticData,
        examples={
            "bioassay": Example(
                "deaths among five animals at each of four doses",
                {"log_dose": [-0.86, -0.30, -0.05, 0.73], "animals": [5, 5, 5, 5], "deaths": [0, 1, 3, 5]},
                options={"response": "deaths", "predictors": ("log_dose",), "trials": "animals"},
            )
        },
        mistakes=MISTAKES,
        simulator=Simulator(_simulate_data, _validate_ranges, _compute_coordinates),
        symbolic=True,
    ),
)
