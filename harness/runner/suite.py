"""Suite files: cases by samplers, in TOML. docs/suites.md describes the format."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from ..cases.criteria import Criteria
from ..cases.load import load_case
from ..derivation.case import DerivedCase
from ..errors import InputError, create_unknown_name_error
from ..execution.libraries import select_model
from ..execution.setup import Fit, Sampler, expand_setups, get_default_samplers, supports_library
from ..features.fits import create_feature_fits
from ..judging.verdict import Verdict
from ..readers.cells import DecimalMark
from ..results.run_directory import describe_first_error
from ..validation import validate_values
from ..worker.protocol import get_library
from ..worker.samplers.catalogue import SAMPLERS

SUITES_DIRECTORY = Path(__file__).with_name("suites")
MODEL_KEYS = {"pymc_model", "stan_model", "numpyro_model", "model_data"}
Expected = Verdict | list[Verdict]


class _SamplingSettings(BaseModel):
    """The settings that a case may define, or inherit from the top level of the file."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    samplers: list[str] | None = None
    set: dict[str, Any] = {}
    draws: int | None = None
    tune: int | None = None
    chains: int | None = None
    rounds: int | None = None
    timeout: float | None = None
    coupled_chains: bool | None = None
    start: str | None = None


class _SuiteCase(_SamplingSettings):
    model: str | list[str] = []
    name: str | None = None
    example: str | None = None
    data: str | list[Any] | dict[str, Any] | None = None
    stats: dict[str, float] | None = None
    design: dict[str, float] | None = None
    column: str | None = None
    decimal: DecimalMark | None = None
    sheet: str | None = None
    response: str | None = None
    predictors: list[str] = []
    intercept: bool | None = None
    at: list[dict[str, Any]] = []
    trials: str | int | None = None
    se: str | float | list[float] | None = None
    prior: dict[str, Any] = {}
    pymc_model: str | None = None
    stan_model: str | None = None
    numpyro_model: str | None = None
    model_data: str | None = None
    var: dict[str, str] = {}
    expect: Expected | dict[str, Expected] = []


class _SuiteFile(_SamplingSettings):
    alpha: float | None = None
    tolerance: float | None = None
    include: list[str] = []
    case: list[_SuiteCase] = []


@dataclass(frozen=True)
class Suite:
    fits: list[Fit]
    criteria: dict[str, float]


def list_built_in_suites() -> list[str]:
    return sorted(path.stem for path in SUITES_DIRECTORY.glob("*.toml"))


def load_suite(
    source: str | Path,
    samplers: Sequence[Sampler] = (),
    options: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    **settings: Any,
) -> Suite:
    """Return the fits and criteria of `source`, a built-in suite's name or a TOML file.

    `samplers`, `options`, `tolerance` and `settings` override the values in the file.
    """
    path = SUITES_DIRECTORY / f"{source}.toml" if source in list_built_in_suites() else Path(source)
    if not path.is_file():
        raise create_unknown_name_error("suite", str(source), [*list_built_in_suites(), "FILE.toml"])
    file = _parse_suite_file(path)
    entries = [(entry, file) for entry in file.case]
    for name in reversed(file.include):
        if name not in list_built_in_suites():
            raise create_unknown_name_error("suite to include", name, list_built_in_suites())
        included = _parse_suite_file(SUITES_DIRECTORY / f"{name}.toml")
        defaults = included.model_copy(
            update=file.model_dump(include=set(_SamplingSettings.model_fields), exclude_unset=True)
        )
        entries[:0] = [(entry, defaults) for entry in included.case]
    if not entries:
        raise InputError(f"{path} has no [[case]]")
    try:
        criteria = validate_values(file.model_dump(include={"alpha", "tolerance"}, exclude_none=True))
    except InputError as error:
        raise InputError(f"suite {source}: {error}") from None
    fits, tolerance = [], tolerance or file.tolerance or Criteria.tolerance
    for number, (entry, defaults) in enumerate(entries, 1):
        try:
            fits += _create_fits(entry, defaults, path.parent, samplers, options or {}, settings, tolerance)
        except InputError as error:
            raise InputError(f"suite {source}, case {entry.name or entry.example or number}: {error}") from None
    if not fits:
        raise InputError(f"suite {source} has no fits for these samplers and options")
    return Suite(fits, criteria)


def _parse_suite_file(path: Path) -> _SuiteFile:
    try:
        return _SuiteFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    except ValidationError as error:
        for problem in error.errors():
            if problem["type"] == "extra_forbidden":
                keys = (_SuiteCase if len(problem["loc"]) > 1 else _SuiteFile).model_fields
                raise InputError(
                    f"{path}: {create_unknown_name_error('suite key', str(problem['loc'][-1]), keys)}"
                ) from None
        raise InputError(f"{path}: {describe_first_error(error)}") from None


def _create_fits(
    entry: _SuiteCase,
    defaults: _SuiteFile,
    directory: Path,
    samplers: Sequence[Sampler],
    options: Mapping[str, Any],
    settings: Mapping[str, Any],
    tolerance: float,
) -> list[Fit]:
    """Return the fits of one [[case]] `entry`. Relative paths are resolved against `directory`."""

    def resolve_address(address: str) -> str:
        return str(directory / address) if ".py:" in address else address

    sampling_keys = set(_SamplingSettings.model_fields)
    merged = defaults.model_dump(include=sampling_keys, exclude_none=True) | entry.model_dump(
        include=sampling_keys, exclude_none=True
    )
    merged = validate_values(merged)
    user_model = select_model(
        entry.pymc_model and resolve_address(entry.pymc_model),
        entry.stan_model and os.path.normpath(directory / entry.stan_model),
        entry.numpyro_model and resolve_address(entry.numpyro_model),
        entry.model_data and directory / entry.model_data,
    )
    default_samplers = get_default_samplers({**merged, **settings}.get("start"), get_library(user_model))
    has_default_sampler = not samplers and "samplers" not in merged
    file_samplers = [resolve_address(sampler) for sampler in merged.pop("samplers", default_samplers)]
    del merged["set"]
    setups = expand_setups(
        samplers or file_samplers, {**defaults.set, **entry.set, **options}, **{**merged, **settings}
    )
    if entry.model == "features":
        return create_feature_fits(setups)

    case_arguments = entry.model_dump(exclude=sampling_keys | MODEL_KEYS | {"model", "var", "expect"})
    if isinstance(entry.data, str):
        case_arguments["data"] = directory / entry.data
    expect = (
        entry.expect
        if isinstance(entry.expect, dict)
        else dict.fromkeys((setup.name for setup in setups), entry.expect)
    )
    if not samplers and (unknown_samplers := set(expect) - {*SAMPLERS, *(setup.name for setup in setups)}):
        raise create_unknown_name_error("sampler in expect", min(unknown_samplers), {setup.name for setup in setups})
    cases = [
        load_case(resolve_address(model), pymc_model=user_model, **case_arguments) for model in _as_list(entry.model)
    ]
    if not cases:
        if not user_model or entry.model_fields_set - sampling_keys - MODEL_KEYS - {"name", "var", "expect"}:
            raise InputError("give model; only a pymc_model that holds its own data and prior needs none")
        cases = [DerivedCase(user_model, entry.name, tolerance)]
    return [
        Fit(
            case, setup, tuple(_as_list(expect.get(setup.name, []))), entry.var, has_default_sampler=has_default_sampler
        )
        for case in cases
        for setup in setups
        # `--sampler` selects the cases of the libraries that it can sample.
        if not samplers or supports_library(setup, get_library(user_model))
    ]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
