"""A setup is a sampler with its settings; a fit is a setup on a case."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import product
from pathlib import Path
from typing import Any

from ..cases.case import Case
from ..cases.criteria import Criteria
from ..draws.record import Dependence
from ..errors import InputError, create_unknown_name_error, format_list
from ..validation import MAX_ROUNDS
from ..worker.foreign.installation import describe_missing_library
from ..worker.protocol import Library, ModelSource, SamplerSettings, get_library
from ..worker.samplers.catalogue import OPTIONS, PYTENSOR_OPTIONS, SAMPLERS, VARIATIONAL, describe_discrete_limitation
from .code import serialize_object
from .process import WorkerEnvironment

# The draws of one fit are in memory in both the worker and the parent: 800 MB in each.
MAX_FIT_VALUES = 100_000_000
# Draws stored for each fit's file and figures. Further rounds contribute only to the statistics.
MAX_STORED_DRAWS = 128_000
# pm.sample's default draws, and its largest default number of chains.
DEFAULT_DRAWS, DEFAULT_CHAINS = 1000, 4
# From exact starts the chains, not their length, set the error of a slow kernel: 0.026 sd in the first round.
# A kernel that mixes well forgets its start in far fewer draws than these, and one that does not is given more.
# Two rounds take fewer steps than ten ordinary fits.
EXACT_START_DRAWS, EXACT_START_CHAINS = 25, 1500
DEFAULT_SAMPLERS = ("pymc", "nutpie")
LIBRARY_NAMES: dict[Library, str] = {"pymc": "PyMC", "stan": "Stan", "numpyro": "NumPyro"}

Sampler = str | Callable[..., Any]


@dataclass(frozen=True)
class Setup:
    """`draws`, `tune` and `rounds` default to what suits the tolerance and the sampler.

    With `plain`, every fit goes through the call that a user would make, with no shortcut.
    With `start="exact"`, each chain begins at an exact draw.
    """

    sampler: Sampler
    options: Mapping[str, Any] = field(default_factory=dict)
    draws: int | None = None
    tune: int | None = None
    chains: int = DEFAULT_CHAINS
    rounds: int | None = None
    timeout: float = 600.0
    coupled_chains: bool = False
    plain: bool = False
    start: str = "default"

    def __post_init__(self) -> None:
        if self.is_built_in:
            self._validate_built_in()
        elif isinstance(self.sampler, str):
            validate_address(self.sampler, "sampler", SAMPLERS)
        for key, value in self.options.items():
            if (self.is_built_in or key in PYTENSOR_OPTIONS) and not OPTIONS[key].accepts(value):
                raise InputError.for_argument(key, OPTIONS[key].description, value)
        if self.start == "exact":
            self._validate_exact_start()

    def _validate_exact_start(self) -> None:
        if self.coupled_chains:
            raise InputError("start=exact takes its error bars from independent chains, so they cannot be coupled")
        if self.chains < 2:
            raise InputError("start=exact compares many chains; leave chains out, or give some hundreds")
        if not self.is_built_in:
            return
        if limitation := SAMPLERS[self.name].exact_start_limitation:
            capable_samplers = format_list(
                name for name, sampler in SAMPLERS.items() if not sampler.exact_start_limitation
            )
            raise InputError(f"{self.name} cannot start from exact draws: {limitation}. These can: {capable_samplers}")
        for key in ("init", "cores"):
            if key in self.options:
                raise InputError(f"with start=exact, {self.name} would ignore {key}")
        if "target_accept" in self.options and not self.tune:
            raise InputError("with start=exact there is no warm-up, so target_accept would be ignored; give tune too")

    def _validate_built_in(self) -> None:
        accepted_options = SAMPLERS[self.name].options
        for key in self.options:
            if key not in OPTIONS:
                raise create_unknown_name_error("option", key, accepted_options)
            if key not in accepted_options:
                raise InputError(
                    f"{self.name} would ignore {key}; it takes: {format_list(accepted_options) or 'no options'}"
                )
        if self.tune is not None and SAMPLERS[self.name].dependence != "chains" and self.name != "exact":
            raise InputError(f"{self.name} would ignore tune: it has no warm-up")
        if self.name == "nutpie" and self.options.get("backend") == "c":
            raise InputError("nutpie would ignore backend=c; it runs on numba or jax")

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.sampler, str) and self.sampler in SAMPLERS

    @property
    def name(self) -> str:
        return get_code_name(self.sampler)

    @property
    def distinguishing_options(self) -> dict[str, Any]:
        """The options that distinguish this setup from others of the same sampler."""
        return {**self.options, "start": "exact"} if self.start == "exact" else dict(self.options)

    @property
    def dependence(self) -> Dependence:
        if self.start == "exact":
            return "stationary"
        if self.is_built_in and SAMPLERS[self.name].dependence != "chains":
            return SAMPLERS[self.name].dependence
        return "coupled" if self.coupled_chains else "chains"

    def get_environment(self, python: str | None) -> WorkerEnvironment:
        """Return the worker environment that has the interpreter `python` and this setup's PyTensor options."""
        return WorkerEnvironment(python, self.options.get("dtype"), self.options.get("backend"))

    def serialize_sampler(self) -> str | bytes:
        return self.name if self.is_built_in else serialize_object(self.sampler)

    def create_settings(self, draws: int, seed: int, threads: int) -> SamplerSettings:
        """Return the settings of one call of the sampler, with no shortcuts."""
        options = {key: value for key, value in self.options.items() if key not in PYTENSOR_OPTIONS}
        tune = (self.tune or 0) if self.start == "exact" else self.tune
        return SamplerSettings(draws, tune, self.chains, seed, options, threads, self.options.get("backend"))

    def choose_draw_count(self, criteria: Criteria) -> int:
        """Return the draws per chain. A small tolerance gets long chains, so that warm-up takes little of the time."""
        if self.start == "exact":
            return self.draws or EXACT_START_DRAWS
        total_draws = min(criteria.required_draw_count, MAX_STORED_DRAWS)
        return self.draws or max(DEFAULT_DRAWS, total_draws // max(self.chains, DEFAULT_CHAINS))

    def choose_round_count(self, criteria: Criteria) -> int:
        """Return the maximum number of rounds of sampling."""
        if self.name in VARIATIONAL:
            return 1  # each fit is another approximation, and their mixture is none of them
        # A slow chain from an exact start is worth one draw.
        draws = self.chains if self.start == "exact" else self.chains * self.choose_draw_count(criteria)
        return self.rounds or min(criteria.get_default_rounds(draws), MAX_ROUNDS)


@dataclass(frozen=True)
class Fit:
    """`expected` lists the verdicts of a known failure. `var` maps quantities to a user's model's names.

    A fit `in_suite` was not requested by name, so it is skipped if its sampler does not support its case.
    `has_default_sampler` is true if neither the caller nor the suite named any sampler. `packages` are those of
    the environment that it runs in, or None for this one.
    """

    case: Case
    setup: Setup
    expected: tuple[str, ...] = ()
    var: Mapping[str, str] = field(default_factory=dict)
    in_suite: bool = False
    has_default_sampler: bool = False
    packages: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.case.pymc_model is None and self.case.family.pymc_model is None and self.setup.sampler != "exact":
            raise InputError(f"the {self.case.model} family has no PyMC model, so its draws can only be checked")
        if isinstance(self.case.pymc_model, str):
            validate_address(self.case.pymc_model, "PyMC model", ())
        validate_library(self.setup, self.library)

    @property
    def library(self) -> Library:
        return get_library(self.case.pymc_model)

    def validate_size(self, criteria: Criteria) -> None:
        """Raise InputError if one call of the sampler under `criteria` would exceed `MAX_FIT_VALUES`.

        This computes the posterior if it is derived, so call it before fits are distributed among threads.
        """
        chains, draws = self.setup.chains, self.setup.choose_draw_count(criteria)
        parameter_count = len(self.case.posterior.parameters)
        if (value_count := chains * draws * parameter_count) > MAX_FIT_VALUES:
            origin = "" if self.setup.draws else f", the default at tolerance {criteria.tolerance:g},"
            max_draws = MAX_FIT_VALUES // (chains * parameter_count)
            advice = f"give --draws {max_draws} or fewer, and rounds supply the rest" if max_draws else "lower --chains"
            raise InputError(
                f"{chains:,} chains of {draws:,} draws{origin} of {parameter_count:,} parameters are {value_count:,} "
                f"values, and the limit for one fit is {MAX_FIT_VALUES:,}; {advice}"
            )

    @property
    def incompatibility(self) -> str | None:
        """Why the sampler does not support the case, or the library is not installed; otherwise None."""
        if problem := describe_missing_library(self.library, packages=self.packages):
            return problem
        if not self.setup.is_built_in or SAMPLERS[self.setup.name].discrete != "never":
            return None
        variables = self.case.posterior.variables
        discrete = [
            variable.name for variable in variables if variable.role == "parameter" and variable.support == "integer"
        ]
        return describe_discrete_limitation(self.setup.name, discrete[0]) if discrete else None

    @property
    def key(self) -> str:
        """An identifier of the fit that is stable across runs."""
        parts = (self.case.name, self.case.model, self.setup.name, sorted(self.setup.distinguishing_options.items()))
        return sha256(repr(parts).encode()).hexdigest()[:8]


def supports_library(setup: Setup, library: Library) -> bool:
    if library == "pymc":
        return setup.sampler != "stan"
    return not setup.is_built_in or setup.sampler in (library, "default", "exact")


def validate_library(setup: Setup, library: Library) -> None:
    """Raise InputError unless `setup` can sample a model of `library`."""
    if not supports_library(setup, library):
        advice = (
            "give a Stan program with --stan-model" if library == "pymc" else f"give --sampler {library}, or a function"
        )
        raise InputError(f"{setup.name} cannot sample a {LIBRARY_NAMES[library]} model; {advice}")
    if library == "pymc":
        return
    unsupported = [key for key in PYTENSOR_OPTIONS if key in setup.options] + ["start=exact"] * (setup.start == "exact")
    if library == "numpyro" and setup.is_built_in and "cores" in setup.options:
        unsupported.append("cores")
    if unsupported:
        raise InputError(f"{unsupported[0]} does not apply to a {LIBRARY_NAMES[library]} model")


def get_default_samplers(start: str | None, library: Library = "pymc") -> tuple[str, ...]:
    if library != "pymc":
        return (library,)
    return tuple(name for name in DEFAULT_SAMPLERS if start != "exact" or not SAMPLERS[name].exact_start_limitation)


def get_code_name(code: Any) -> str:
    """Return the name of a sampler or model without its directory, so that runs compare across machines."""
    if isinstance(code, ModelSource):
        return (
            os.fsencode(Path(code.code).name).decode(errors="replace")
            if code.library == "stan"
            else get_code_name(code.code)
        )
    if isinstance(code, str):
        file, colon, function = code.rpartition(":")
        return os.fsencode(Path(file).name).decode(errors="replace") + colon + function
    return getattr(code, "__name__", type(code).__name__)


def to_json_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert options or settings for JSON: a NumPy value to a list or scalar, and any other object to its name."""
    from pydantic_core import to_jsonable_python

    def convert_value(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else get_code_name(value)

    return to_jsonable_python(dict(values), fallback=convert_value, bytes_mode="hex")


def validate_address(address: str, kind: str, built_in: Iterable[str]) -> None:
    """Raise InputError unless `address` is FILE.py:NAME of an existing file, or MODULE:NAME."""
    location, _, function = address.rpartition(":")
    file = location if function.isidentifier() and location else address
    if file.lower().endswith(".ipynb"):
        raise InputError(
            f"{file} is a notebook, and the {kind} must be in a Python file: move it to one and give FILE.py:NAME, "
            "or pass the object itself to exactcheck.run in the notebook"
        )
    if address.endswith(".py"):
        raise InputError(f"{address} does not say which object is the {kind}; give {address}:NAME")
    is_module = all(part.isidentifier() for part in file.split(".")) and not Path(file).is_file()
    if not (file.endswith(".py") or is_module) and (location or Path(file).is_file()):
        raise InputError(f"{file} is not a Python file or module; give the {kind} as FILE.py:NAME")
    if not (location and function.isidentifier()):
        raise create_unknown_name_error(kind, address, [*built_in, "FILE.py:FUNCTION"])
    if location.endswith(".py") and not Path(location).is_file():
        raise InputError(f"the {kind}'s file {location} does not exist")


def _remove_duplicates(values: Sequence[Any]) -> list[Any]:
    """Keep the first of equal scalars or of identical objects. The values need not be hashable."""
    unique: dict[Any, Any] = {}
    for value in values:
        unique.setdefault(value if isinstance(value, str | int | float) else (id(value),), value)
    return list(unique.values())


def expand_setups(samplers: Sequence[Sampler], options: Mapping[str, Any], **settings: Any) -> list[Setup]:
    """Return a setup for each sampler and each combination of `options`, in which a list of values is a sweep."""
    values = [_remove_duplicates(value) if isinstance(value, list) else [value] for value in options.values()]
    if not all(values) or not samplers:
        raise InputError("a list of samplers or of an option's values is empty")
    if settings.get("start") == "exact":
        settings = {"chains": EXACT_START_CHAINS, **settings}
    samplers = [
        sampler.lower() if isinstance(sampler, str) and sampler.lower() in SAMPLERS else sampler for sampler in samplers
    ]
    return [
        Setup(sampler, dict(zip(options, combination)), **settings)
        for sampler in _remove_duplicates(samplers)
        for combination in product(*values)
    ]
