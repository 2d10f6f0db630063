"""Groups of options that several commands share."""

import inspect
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from ..cases.registry import BUILT_IN_MODULES
from ..errors import InputError
from ..validation import validate_values
from ..worker.samplers import catalogue
from .assignments import (
    parse_assignments,
    parse_list,
    parse_numeric_assignments,
    parse_scalar,
    parse_unique_assignments,
    parse_variable_names,
)

if TYPE_CHECKING:
    from ..cases.case import Case

MODEL_HELP = f"{', '.join(BUILT_IN_MODULES)}, or a family of your own as FILE.py:NAME."
SAMPLER_HELP = f"{', '.join(catalogue.SAMPLERS)}, or FILE.py:FUNCTION. May be repeated."

Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The directory to write; it must be new or empty.")]
SuiteName = Annotated[
    str | None,
    Option(help="notes, hard, idioms, regression, mistakes, geometry, features, languages, upgrade, or FILE.toml."),
]
Var = Annotated[list[str] | None, Option(metavar="mu=theta", help="Another name for a quantity. May be repeated.")]
Coupled = Annotated[bool, Option("--coupled-chains", help="The chains interact, as an ensemble's walkers do.")]
PymcModel = Annotated[
    str | None,
    Option(
        metavar="FILE.py:NAME",
        help="Your PyMC or Bambi model. Without --model its posterior is derived, except by calibrate.",
    ),
]
ModelData = Annotated[
    Path | None,
    Option(metavar="FILE.json", help="Stan's data, or the keyword arguments of a PyMC or NumPyro function."),
]
Seed = Annotated[int | None, Option(help="By default a fresh one, which the report records.")]
Jobs = Annotated[int | None, Option(help="Worker processes. By default one a core, up to 8.")]
ENVIRONMENT_HELP = "Requirements, a requirements file, a source checkout, a virtual environment or an interpreter."
AsOf = Annotated[str | None, Option(metavar="YYYY-MM-DD", help="Use only packages released by this date.")]
Python = Annotated[str | None, Option(metavar="3.12", help="By default, one that the requirements allow.")]


@dataclass(frozen=True)
class ModelOptions:
    pymc_model: PymcModel = None
    stan_model: Annotated[str | None, Option(metavar="FILE.stan", help="Your Stan program, as --pymc-model.")] = None
    numpyro_model: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="Your NumPyro model function, as --pymc-model.")
    ] = None
    model_data: ModelData = None

    def load_model(self) -> Any:
        """Return the model in a form that `resolve_model` takes, or None if no option names one."""
        if self == ModelOptions(self.pymc_model) and not str(self.pymc_model).endswith(".stan"):
            return self.pymc_model
        from ..execution.libraries import select_model

        return select_model(**vars(self))


@dataclass(frozen=True)
class CaseOptions:
    model: Annotated[str | None, Option(help=MODEL_HELP)] = None
    example: Annotated[str | None, Option(help="A built-in data set, such as rainfall, sat or schools.")] = None
    data: Annotated[Path | None, Option(metavar="FILE", help="CSV, TSV, xlsx, or a column of numbers.")] = None
    column: Annotated[str | None, Option(help="The column of --data to use.")] = None
    stats: Annotated[str | None, Option(metavar="n=,mean=,variance=", help="Variance with divisor n - 1.")] = None
    prior: Annotated[list[str] | None, Option(metavar="KEY=VALUE,...", help="Overrides an example's.")] = None
    response: Annotated[str | None, Option(help="Regression: the response column.")] = None
    predictors: Annotated[str | None, Option(metavar="A,B", help="Regression: the predictor columns.")] = None
    no_intercept: Annotated[bool, Option("--no-intercept", help="Regression: leave the intercept out.")] = False
    at: Annotated[list[str] | None, Option(metavar="A=1,B=2", help="Regression: a row to predict at.")] = None
    trials: Annotated[
        str | None, Option(help="Logistic and beta-binomial: the column of trials, or one number for all rows.")
    ] = None
    se: Annotated[str | None, Option(metavar="COLUMN", help="Hierarchical: the column of standard errors.")] = None
    design: Annotated[str | None, Option(metavar="coefficients=,condition=", help="A generated regression.")] = None
    decimal: Annotated[Literal["point", "comma"] | None, Option(help="The decimal mark of numbers like 1,234.")] = None
    sheet: Annotated[str | None, Option(help="The worksheet, where several have data.")] = None

    @property
    def is_set(self) -> bool:
        """Whether any option of this group is on the command line."""
        return self != CaseOptions()

    @property
    def has_data(self) -> bool:
        return bool(self.example or self.data or self.stats or self.design)

    def load_case(self, pymc_model: Any = None) -> "Case":
        """Return the case that the options describe, or the derived case of `pymc_model` if there are none."""
        from ..cases.load import load_case

        if pymc_model and not self.is_set:
            from ..derivation.case import DerivedCase

            return DerivedCase(pymc_model)
        if self.model is None and pymc_model:
            flags = [f"--{name.replace('_', '-')}" for name, value in vars(self).items() if value not in (None, False)]
            raise InputError(
                f"{' and '.join(flags)} cannot be used with {get_model_flag(pymc_model)} alone: its posterior is "
                f"derived from the data and priors that {pymc_model} defines. Load the data in that file, give them "
                "with --model-data, or name a family with --model"
            )
        if self.model is None:
            raise InputError(
                f"give --model: {MODEL_HELP} Or give your own model alone, as --pymc-model FILE.py:NAME, "
                "--stan-model FILE.stan or --numpyro-model FILE.py:NAME"
            )
        return load_case(
            self.model,
            example=self.example,
            data=self.data,
            column=self.column,
            stats=None if self.stats is None else parse_numeric_assignments("--stats", [self.stats]),
            design=None if self.design is None else parse_numeric_assignments("--design", [self.design]),
            prior=parse_numeric_assignments("--prior", self.prior),
            response=self.response,
            predictors=parse_list(self.predictors),
            intercept=False if self.no_intercept else None,
            trials=self.trials,
            se=self.se,
            at=[parse_unique_assignments("--at", [row]) for row in self.at or ()],
            decimal=self.decimal,
            sheet=self.sheet,
            pymc_model=pymc_model,
        )

    def select_case_or_suite(self, suite: str | None, default: str, pymc_model: Any) -> "Case | str":
        """Return the case if any option describes one, and otherwise `suite` or the `default` suite."""
        if suite and (self.is_set or pymc_model):
            raise InputError("give either a case or --suite, not both")
        return self.load_case(pymc_model) if self.is_set or pymc_model else suite or default


@dataclass(frozen=True)
class CriteriaOptions:
    tolerance: Annotated[
        float | None, Option(help="The error that a pass rules out, in posterior sds. [default: 0.1]")
    ] = None
    alpha: Annotated[float | None, Option(help="The most that a correct sampler fails. [default: 0.001]")] = None

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class SamplingOptions:
    sampler: Annotated[list[str] | None, Option(help=SAMPLER_HELP)] = None
    set: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A sampler's option; KEY=A,B sweeps.")] = None
    draws: Annotated[int | None, Option(help="Draws a chain. [default: 1000]")] = None
    tune: Annotated[int | None, Option(help="Warm-up draws a chain. [default: the sampler's own]")] = None
    chains: Annotated[int | None, Option(help="[default: 4]")] = None
    start: Annotated[
        Literal["default", "exact"] | None,
        Option(help="exact: many short chains begin at exact draws, which tells a wrong kernel from a slow one."),
    ] = None
    rounds: Annotated[
        int | None, Option(help="Each round doubles the draws. [default: 6, and up to 5 more within 10 minutes]")
    ] = None
    timeout: Annotated[float | None, Option(help="Seconds for one call of the sampler. [default: 600]")] = None
    coupled_chains: Coupled = False
    var: Var = None
    only: Annotated[list[str] | None, Option(metavar="NAME", help="Only this case or model. May be repeated.")] = None
    plain: Annotated[bool, Option("--plain", help="Go through pm.sample for every fit; compile nothing once.")] = False

    @property
    def settings(self) -> dict[str, Any]:
        """The options as keyword arguments of `exactcheck.run`."""
        options = {
            key: [parse_scalar(text) for text in values] for key, values in parse_assignments("--set", self.set).items()
        }
        parsed = {
            "options": options,
            "var": parse_variable_names(self.var),
            "coupled_chains": self.coupled_chains or None,
            "plain": self.plain or None,
        }
        return {key: value for key, value in vars(self).items() if key != "set"} | parsed


@dataclass(frozen=True)
class EnvironmentOptions:
    env: Annotated[str | None, Option(metavar="ENVIRONMENT", help=f"Where to sample. {ENVIRONMENT_HELP}")] = None
    env_python: Python = None
    env_date: AsOf = None


@dataclass(frozen=True)
class ExecutionOptions:
    seed: Seed = None
    jobs: Jobs = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A dask.distributed scheduler.")] = None
    out: Out = None
    resume: Annotated[bool, Option("--resume", help="Continue the interrupted work in --out.")] = False

    def prestart_worker(self, sampling: SamplingOptions) -> None:
        """Start a default worker before the command's slow imports, if `sampling` is certain to need one."""
        from ..execution.workers import borrow_workers

        if not (self.scheduler or sampling.set or sampling.sampler == ["exact"]):
            with borrow_workers() as workers:
                workers.prestart_worker()

    def build_settings(self, directory: Path, progress: Callable[[int, int], None]) -> dict[str, Any]:
        """Return the options as keyword arguments of `exactcheck.run`, with `directory` as `out`."""
        return vars(self) | {"out": directory, "command": format_command_line(), "progress": progress}


def get_model_flag(model: Any) -> str:
    """Return the option that names `model`, a result of `ModelOptions.load_model`."""
    return f"--{getattr(model, 'library', 'pymc')}-model"


def flatten_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that Typer sees each field of its dataclass parameters as an option."""
    parameters = inspect.signature(command).parameters
    groups = {
        name: parameter.annotation for name, parameter in parameters.items() if is_dataclass(parameter.annotation)
    }

    @wraps(command)
    def call_with_groups(**values: Any) -> None:
        # Typer has checked the types. Text options are validated after they are parsed.
        validate_values({name: value for name, value in values.items() if isinstance(value, int | float)})
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in inspect.signature(group).parameters})  # type: ignore[operator,arg-type]
        command(**values)

    flat_parameters = [
        field.replace(kind=field.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for field in (inspect.signature(groups[name]).parameters.values() if name in groups else [parameter])  # type: ignore[arg-type]
    ]
    call_with_groups.__signature__ = inspect.Signature(flat_parameters)  # type: ignore[attr-defined]
    call_with_groups.__annotations__ = {field.name: field.annotation for field in flat_parameters}
    return call_with_groups


def format_command_line(*excluded_options: str) -> str:
    """Return this process's command line, without --out, --resume, --json and `excluded_options`."""
    omitted_options, retained_arguments = ("--out", *excluded_options), ["exactcheck"]
    arguments = iter(sys.argv[1:])
    for argument in arguments:
        if argument in omitted_options:
            next(arguments, None)
        elif argument.partition("=")[0] not in (*omitted_options, "--resume", "--json"):
            retained_arguments.append(argument)
    return os.fsencode(shlex.join(retained_arguments)).decode(errors="replace")  # JSON cannot hold undecoded bytes
