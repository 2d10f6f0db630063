"""Cross cases with samplers into fits, and choose the environment that they run in."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..cases.case import Case
from ..cases.criteria import Criteria
from ..derivation.case import convert_to_case, is_model
from ..errors import InputError, get_choice
from ..execution.libraries import resolve_case_model
from ..execution.setup import Fit, Sampler, expand_setups, get_default_samplers
from ..worker.protocol import get_library

if TYPE_CHECKING:
    from .resuming import Execution


def plan_fits(
    cases: Any,
    sampler: Sampler | Sequence[Sampler] | None,
    options: Mapping[str, Any] | None,
    alpha: float | None,
    tolerance: float | None,
    var: Mapping[str, str] | None = None,
    only: Sequence[str] | None = None,
    **settings: Any,
) -> tuple[list[Fit], Criteria]:
    """Return the fits to run and the criteria to judge them by.

    The arguments are those of `api.run`. None selects the suite's value, or else the default.
    """
    from .suite import load_suite

    samplers = [sampler] if isinstance(sampler, str) or callable(sampler) else list(sampler or ())
    settings = {key: value for key, value in settings.items() if value is not None}
    criteria_overrides = {
        key: value for key, value in (("alpha", alpha), ("tolerance", tolerance)) if value is not None
    }
    if isinstance(cases, str | Path) and not is_model(cases):
        suite = load_suite(cases, samplers, options, tolerance, **settings)
        selectable_names = {name: name for fit in suite.fits for name in (fit.case.name, fit.case.model)}
        selected_names = {get_choice("case", name, selectable_names) for name in only or selectable_names}
        selected_fits = [
            fit for fit in suite.fits if fit.case.name in selected_names or fit.case.model in selected_names
        ]
        fits = [replace(fit, var={**fit.var, **(var or {})}, in_suite=True) for fit in selected_fits]
        return fits, Criteria(**{**suite.criteria, **criteria_overrides})
    if only:
        raise InputError("--only chooses among the cases of a suite")
    criteria = Criteria(**criteria_overrides)
    case_list = [cases] if isinstance(cases, Case) or is_model(cases) else cases
    named_cases = _disambiguate_names([convert_to_case(case, criteria.tolerance) for case in case_list])
    fits = []
    for case in map(resolve_case_model, named_cases):
        default_samplers = get_default_samplers(settings.get("start"), get_library(case.pymc_model))
        setups = expand_setups(samplers or default_samplers, options or {}, **settings)
        fits += [Fit(case, setup, var=var or {}, has_default_sampler=not samplers) for setup in setups]
    return fits, criteria


def _disambiguate_names(cases: Sequence[Case]) -> list[Case]:
    """Return `cases`, with a number appended to each name that would otherwise be repeated."""
    if not cases:
        raise InputError("there are no cases to run")
    names = [(case.name, case.model) for case in cases]
    return [
        case.with_name(f"{case.name} {index + 1}") if names.count(names[index]) > 1 else case
        for index, case in enumerate(cases)
    ]


def bind_environment(
    fits: list[Fit], execution: "Execution", env: str | Path | None, python: str | None, as_of: str | date | None
) -> "tuple[list[Fit], Execution]":
    """Return `fits` and `execution` bound to `env`, or unchanged if `env` is None."""
    if env is None:
        if python or as_of:
            raise InputError(f"{'--env-python' if python else '--env-date'} needs --env, the requirements to install")
        return fits, execution
    from ..environments.specification import EnvironmentSpecification
    from .environment import select_environment

    return select_environment(
        fits, execution, EnvironmentSpecification(str(env), str(as_of) if as_of else None, python)
    )
