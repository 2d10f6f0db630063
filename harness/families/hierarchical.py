"""Estimates with known standard errors, in a normal hierarchy. The two families differ only in their PyMC model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.posterior import Posterior
from ...analytic.posteriors import hierarchical
from ...analytic.posteriors.hierarchical import Estimates, Hierarchical
from ..cases.case import Case
from ..cases.data import Groups
from ..cases.family import Example, Family, Prior, Ranges, Simulator
from ..errors import InputError
from ..readers.data import DataFile
from ..readers.predictors import get_numeric_column
from ..readers.values import MAX_MAGNITUDE, validate_numbers
from . import counts
from .base import UnorderedData
from .shared_mistakes import DATA_TWICE, PosteriorBuilder, create_doubled_jacobian, create_mistake

# Judging compares every pair of groups, which takes seconds at this size.
MAX_GROUPS = 1_000
MISSING_COLUMNS_MESSAGE = (
    "a hierarchical model needs a table, with --column for the estimates and --se for their standard errors"
)


class GroupData(UnorderedData):
    """`value` is `Estimates`. It comes from a table's `column` and `se`, or from estimates with `se` as values."""

    options = ("column", "se")

    @classmethod
    def from_value(cls, value: Any, **options: Any) -> Self:
        if isinstance(value, Estimates):
            return cls._from_estimates(value.y, value.se, value.labels)
        column, se = options.get("column"), options.get("se")
        if se is None or (column is None and counts.is_column_name(se)):
            raise InputError(MISSING_COLUMNS_MESSAGE)
        y = validate_numbers(value, "the estimates") if column is None else get_numeric_column(value, column)
        labels = value.index if hasattr(value, "iloc") else range(len(y))
        return cls._from_estimates(y, get_numeric_column(value, se) if counts.is_column_name(se) else se, labels)

    @classmethod
    def from_file(cls, file: DataFile, **options: Any) -> Self:
        column, se = options.get("column"), options.get("se")
        if column is None or se is None:
            raise InputError(MISSING_COLUMNS_MESSAGE)
        if column == se:
            raise InputError(f"{column!r} is given for both the estimates and their standard errors")
        columns = file.read_columns([column, se] if counts.is_column_name(se) else [column])
        y, labels = columns.values[column], file.read_labels() or ()
        if len(set(labels)) < len(y):  # text that repeats describes the groups, but does not name them
            labels = counts.create_row_labels(len(y))
        errors = columns.values[se] if counts.is_column_name(se) else se
        return replace(cls._from_estimates(y, errors, labels), read_notes=columns.read_notes)

    @classmethod
    def from_statistics(cls, statistics: Any) -> Self:
        raise InputError(MISSING_COLUMNS_MESSAGE)

    @classmethod
    def _from_estimates(cls, estimates: Any, errors: Any, labels: Any) -> Self:
        y = validate_numbers(estimates, "the estimates")
        se = validate_numbers(np.full(len(y), errors) if np.ndim(errors) == 0 else errors, "the standard errors")
        groups = counts.validate_labels(labels, "group")
        if not len(y) == len(se) == len(groups):
            raise InputError(f"there are {len(y)} estimates, {len(se)} standard errors and {len(groups)} labels")
        if len(y) > MAX_GROUPS:
            raise InputError(f"there are {len(y):,} groups; the limit is {MAX_GROUPS:,}")
        if se.min() < 1 / MAX_MAGNITUDE:
            rule = "positive" if se.min() <= 0 else f"at least {1 / MAX_MAGNITUDE:g}"
            raise InputError(
                f"a standard error must be {rule}, but that of group {groups[se.argmin()]} is {se.min():g}"
            )
        return cls(Estimates(y, se, groups))

    @property
    def size(self) -> int:
        return len(self.value.y)

    def get_model_inputs(self) -> dict[str, Any]:
        return dict(vars(self.value))

    def compute_fingerprint(self) -> bytes:
        return repr(self.value.labels).encode() + self.value.y.tobytes() + self.value.se.tobytes()

    def to_groups(self) -> Groups:
        by_group = ("group",)
        labels = {"group": (by_group, list(self.value.labels))}
        return {
            "observed_data": {"y": (by_group, self.value.y), **labels},
            "constant_data": {"se": (by_group, self.value.se), **labels},
        }

    def to_table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        columns = {"group": np.array(self.value.labels), "estimate": self.value.y, "se": self.value.se}
        return columns, {"column": "estimate", "se": "se"}


def _validate_prior_scales(prior: Prior, data: Estimates) -> Prior:
    for key in ("mu_sd", "tau_scale"):
        if not 1 / MAX_MAGNITUDE <= prior[key] <= MAX_MAGNITUDE:
            raise InputError(f"{key} must lie between {1 / MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}, not {prior[key]:g}")
    return prior


class _DoubledJacobian(Hierarchical):
    def compute_log_prior(self, log_tau: Array) -> Array:
        return super().compute_log_prior(log_tau) + log_tau


class _PriorOnVariance(Hierarchical):
    def compute_log_prior(self, log_tau: Array) -> Array:
        return super().compute_log_prior(2 * log_tau)


def _exponentiate_se(power: float, factor: float = 1.0) -> PosteriorBuilder:
    return lambda case: Hierarchical(replace(case.data, se=factor * case.data.se**power), **case.prior)


def _exponentiate_mu_sd(power: float) -> PosteriorBuilder:
    return lambda case: Hierarchical(case.data, **{**case.prior, "mu_sd": case.prior["mu_sd"] ** power})


def _build_flat_on_tau(case: Case) -> Posterior | None:
    return Hierarchical(case.data, **{**case.prior, "tau_scale": MAX_MAGNITUDE}) if case.size > 2 else None


# Without its Jacobian, log tau has an improper posterior, so that mistake has nothing to be compared with.
MISTAKES = (
    create_doubled_jacobian("log tau", lambda case: _DoubledJacobian(case.data, **case.prior)),
    create_mistake(
        "prior on tau squared",
        "the half-Cauchy prior is on tau squared, where it should be on tau",
        lambda case: _PriorOnVariance(case.data, **case.prior),
    ),
    create_mistake("flat on tau", "the prior on tau is flat, where it should be half-Cauchy", _build_flat_on_tau),
    create_mistake("variance for se", "the squared standard errors are used as sds", _exponentiate_se(2)),
    create_mistake("se for variance", "the standard errors are used as variances", _exponentiate_se(0.5)),
    create_mistake(
        "se for precision",
        "the standard errors are used as precisions, which dnorm takes in JAGS",
        _exponentiate_se(-0.5),
    ),
    create_mistake("prior sd for variance", "the prior sd of mu is used as its variance", _exponentiate_mu_sd(0.5)),
    create_mistake("prior variance for sd", "the prior variance of mu is used as its sd", _exponentiate_mu_sd(2)),
    create_mistake(*DATA_TWICE, _exponentiate_se(1, factor=0.5**0.5)),
)


def _simulate_data(case: Case, ranges: Ranges, rng: np.random.Generator) -> tuple[Estimates, dict[str, float]]:
    """Draw new estimates from the prior, with the same standard errors."""
    tau = case.prior["tau_scale"] * abs(rng.standard_cauchy())
    mu = rng.normal(case.prior["mu0"], case.prior["mu_sd"])
    theta = rng.normal(mu, tau, case.size)
    truth = dict(zip(case.posterior.parameters, [tau, mu, *theta]))
    return replace(case.data, y=rng.normal(theta, case.data.se)), truth


def _compute_coordinates(case: Case) -> dict[str, float]:
    return {"mean": float(case.data.y.mean()), "sd": float(case.data.y.std())}


SCHOOLS = Estimates(
    y=np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    se=np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
    labels=tuple("ABCDEFGH"),
)

_NON_CENTRED = Family(
    "hierarchical",
    hierarchical.compute_posterior,
    "exactcheck.models.hierarchical:non_centred",
    priors=(("mu0", "mu_sd", "tau_scale"),),
    positive=("mu_sd", "tau_scale"),
    translate=_validate_prior_scales,
    data=GroupData,
    examples={
        "schools": Example(
            "the effect of coaching on SAT scores in eight schools", SCHOOLS, {"mu0": 0, "mu_sd": 5, "tau_scale": 5}
        )
    },
    mistakes=MISTAKES,
    simulator=Simulator(_simulate_data, coordinates=_compute_coordinates),
    about="The non-centred form samples (theta - mu) / tau, so where the data are weak a sampler meets no funnel.",
    symbolic=True,
)

FAMILIES = (
    _NON_CENTRED,
    replace(
        _NON_CENTRED,
        name="hierarchical-centred",
        pymc_model="exactcheck.models.hierarchical:centred",
        about="The centred form tests whether a sampler can follow theta into the funnel's neck, where tau is small.",
    ),
)
