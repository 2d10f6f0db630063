"""The requests that a worker handles, and their responses. `execution.workers.Workers.call` sends them.

Both processes import this module, so it needs only NumPy. To add an operation, subclass `Request` with the type of
the response, and write a handler that takes the request and returns that type.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np

from ...analytic.variables import FreeVariable, NamedVariable
from ..draws.record import Draws

Response = TypeVar("Response")
NamedArrays = dict[str, np.ndarray]
Library = Literal["pymc", "stan", "numpyro"]
# A report has room for this many warnings, of a few lines each.
MAX_WARNING_COUNT, MAX_WARNING_LENGTH = 20, 300


@dataclass(frozen=True)
class ModelSource:
    """A Stan program, a NumPyro model, or a PyMC function that takes data.

    `code` is the path of the program, or a function, its address or its pickle. `data` is a JSON object.
    `serialize_code` fills in the directories of the parent's cache and of its Python environment.
    """

    library: Library
    code: Any
    data: str = field(default="{}", repr=False)
    cache_directory: str = ""
    host_prefix: str = ""

    def __str__(self) -> str:
        return self.code if isinstance(self.code, str) else getattr(self.code, "__name__", "the model")


# An address such as FILE.py:NAME, a pickle, or either with its data, from `execution.code.serialize_code`.
Code = str | bytes | ModelSource


def get_library(model: Any) -> Library:
    """Return the library of a model that has passed through `execution.libraries.resolve_model`."""
    return model.library if isinstance(model, ModelSource) else "pymc"


class Request(Generic[Response]):
    """`handler` is the address MODULE:FUNCTION, within this package, of the function that computes the response."""

    handler: ClassVar[str]


@dataclass(frozen=True)
class CallRequest(Request[Response]):
    """Call the function at the address `function`. The worker does not import PyMC for this."""

    handler = "server.user_code:call_function"
    function: str
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class LibraryRequest(Request[Library]):
    """Import the model at `code`, and get the library that it is written for."""

    handler = "model.foreign_models:report_library"
    code: Code


@dataclass(frozen=True)
class VersionsRequest(Request[dict[str, str]]):
    """Import PyMC, and get the versions of Python and of the sampling libraries."""

    handler = "compat:report_versions"


@dataclass(frozen=True)
class ModelSpec:
    """How to build a model.

    `code` is the model, or a function that takes the data `inputs` and the prior's values. `prior` has those in the
    family's parameterisation, and `user_prior` as the user wrote them. A `reusable` model holds its data and prior in
    shared variables, so that it is compiled once for many cases. Responses cover only `variable_names`.
    """

    code: Code
    inputs: Mapping[str, Any] = field(default_factory=dict)
    prior: Mapping[str, Any] = field(default_factory=dict)
    user_prior: Mapping[str, Any] = field(default_factory=dict)
    reusable: bool = False
    variable_names: Sequence[str] = ()

    def is_requested(self, name: str) -> bool:
        """Return whether `name` belongs to one of `variable_names`, ignoring case and indices."""
        return name.partition("[")[0].casefold() in {
            other.partition("[")[0].casefold() for other in self.variable_names
        }


class DispatchedByLibrary:
    """A request whose `model`, unless it is PyMC's, goes to the handler of the same name in `foreign.handlers`."""

    handler: ClassVar[str]
    model: ModelSpec

    def __post_init__(self) -> None:
        if get_library(self.model.code) != "pymc":
            object.__setattr__(self, "handler", f"foreign.handlers:{self.handler.partition(':')[2]}")


@dataclass(frozen=True)
class SamplerSettings:
    """The arguments of one call of a sampler.

    `threads` is how many nutpie may use. `use_shortcuts` allows what is in `samplers/shortcuts.py`. `fit_count` is the
    number of fits of this model so far, this one included; None means that there will be many, or that it is large.
    """

    draws: int
    tune: int | None
    chains: int
    seed: int
    options: dict[str, Any]
    threads: int
    backend: str | None
    use_shortcuts: bool = False
    fit_count: int | None = None


@dataclass(frozen=True)
class PredictionSpec:
    """Draw the prediction `name` from the model rebuilt with `inputs`, with one row for each of `labels`.

    Without `inputs`, the first element of the data `observed_name` is drawn again.
    """

    name: str
    observed_name: str
    inputs: Mapping[str, Any] | None = None
    labels: Sequence[str] | None = None


@dataclass(frozen=True)
class SampleResponse:
    """The output of one call of a sampler.

    `draws` has the requested variables, and notes on missing predictions. `settings` are those that applied in fact.
    `gradient_count` counts a user's calls of `grad`. A user's function that did not receive the number of chains, or
    of draws, may return any number.
    """

    draws: Draws
    gradient_count: int
    received_chain_count: bool
    received_draw_count: bool
    sampling_seconds: float
    compile_seconds: float
    settings: dict[str, Any]
    versions: dict[str, str]
    warnings: list[str]
    log_evidence: list[float]


def shorten_warnings(texts: Sequence[str]) -> list[str]:
    """Return the first few distinct `texts`, each on one line, for `SampleResponse.warnings`."""
    return list(dict.fromkeys(" ".join(text.split())[:MAX_WARNING_LENGTH] for text in texts))[:MAX_WARNING_COUNT]


@dataclass(frozen=True)
class SampleRequest(Request[SampleResponse], DispatchedByLibrary):
    """Run `sampler`, a built-in sampler's name or a user's function, and return the named `statistics` too.

    `starts` maps positions in the `LayoutResponse` to exact draws: one for each chain, and one more for a warm-up.
    """

    handler = "samplers.sample:sample_model"
    model: ModelSpec
    sampler: str | bytes
    settings: SamplerSettings
    prediction: PredictionSpec | None = None
    statistics: Sequence[str] = ()
    starts: dict[int, np.ndarray] | None = None


@dataclass(frozen=True)
class LayoutResponse:
    """`positions` has each element's index in the concatenated requested variables, as a (1, 1) array of draws.

    `dimension` counts the model's free values.
    """

    positions: Draws
    dimension: int


@dataclass(frozen=True)
class LayoutRequest(Request[LayoutResponse], DispatchedByLibrary):
    """Locate each element of the requested variables."""

    handler = "model.quantities:describe_layout"
    model: ModelSpec


@dataclass(frozen=True)
class TargetCoordinate:
    """The element at `position` in the `LayoutResponse`, unconstrained from (`lower`, `upper`), times `factor`."""

    position: int
    lower: float
    upper: float
    factor: float
    discrete: bool


@dataclass(frozen=True)
class TargetsResponse:
    """One row for each target, with the fields of `judging.audit.ModelEvaluation`."""

    free: np.ndarray
    parameters: np.ndarray
    logp: np.ndarray
    gradient: np.ndarray
    log_jacobian: np.ndarray
    epsilon: float


@dataclass(frozen=True)
class TargetsRequest(Request[TargetsResponse], DispatchedByLibrary):
    """Solve for the free values at which `coordinates` equal each row of `targets`, and evaluate the model there."""

    handler = "model.quantities:evaluate_at_targets"
    model: ModelSpec
    coordinates: list[TargetCoordinate]
    targets: np.ndarray


@dataclass(frozen=True)
class DensityIncrements:
    """The change in log density across a step from each point: by the gradient, and by two central differences."""

    by_gradient: np.ndarray
    by_difference: np.ndarray
    by_half_difference: np.ndarray


@dataclass(frozen=True)
class FunctionEvaluation:
    """One of a sampler's compiled functions at each point. `changes` has an entry for each continuous variable."""

    name: str
    log_density: np.ndarray
    changes: dict[str, DensityIncrements]


@dataclass(frozen=True)
class SelfAuditResponse:
    """At each point: the log density of the graph `as_written`, and the free variables' `constrained` values.

    `epsilon` is the machine epsilon of the model's dtype.
    """

    as_written: np.ndarray
    constrained: np.ndarray
    functions: list[FunctionEvaluation]
    epsilon: float


@dataclass(frozen=True)
class SelfAuditRequest(Request[SelfAuditResponse | None], DispatchedByLibrary):
    """Evaluate the functions that `sampler` calls at the unconstrained `points`, with finite-difference `steps`.

    The response is None if the model has another dimension than `points`.
    """

    handler = "model.self_audit:evaluate_sampler_densities"
    model: ModelSpec
    sampler: str | bytes
    backend: str | None
    exact_start: bool
    points: np.ndarray
    steps: np.ndarray


@dataclass(frozen=True)
class VariablesResponse:
    """The shape of each free variable, the size of each Deterministic, and the environment's versions."""

    free_shapes: dict[str, list[int]]
    deterministic_sizes: dict[str, int]
    versions: dict[str, str]


@dataclass(frozen=True)
class VariablesRequest(Request[VariablesResponse], DispatchedByLibrary):
    """List the variables of a model."""

    handler = "model.values:describe_model"
    model: ModelSpec


@dataclass(frozen=True, eq=False)
class ModelValues:
    """What a model computes in one environment. Every array has a row for each point; a random output is absent."""

    unconstrained: NamedArrays
    logp: np.ndarray | None
    terms: NamedArrays
    gradient: NamedArrays
    deterministics: NamedArrays
    epsilon: float


@dataclass(frozen=True)
class ValuesRequest(Request[ModelValues], DispatchedByLibrary):
    """Evaluate a model at `points`: each free variable's constrained values, with a row for each point."""

    handler = "model.values:evaluate_model"
    model: ModelSpec
    points: NamedArrays


@dataclass(frozen=True)
class ModelDescription:
    """The fields of a `LogDensity` that come from the model."""

    free_variables: list[FreeVariable]
    named_variables: dict[str, NamedVariable]
    initial_point: np.ndarray
    evaluation_cost: int
    has_proper_priors: bool
    observation_count: int
    data_digest: str
    graph_digest: bytes


@dataclass(frozen=True)
class MethodRequest(Request[Response]):
    """Call `method` of the back end that is cached under `key`, building it from `source` if there is none.

    `ModelDensity` creates these through a proxy that has the type of PyMC's back end, so that mypy checks each call.
    """

    handler = "back_ends:call_model_method"
    source: Any
    key: str
    method: str
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class RequirementsResponse:
    """The requirements that the environment lacks, and its versions."""

    missing: list[str]
    versions: dict[str, str]


@dataclass(frozen=True)
class RequirementsRequest(Request[RequirementsResponse]):
    """Test for `requirements`. Each is "c++", a dotted name, or NAME:PARAMETER."""

    handler = "features:find_missing_requirements"
    requirements: list[str]


@dataclass(frozen=True)
class FeatureSpec:
    """A `function` in `models.features` and its `arguments`. A log density is evaluated at `point`."""

    function: str
    arguments: Mapping[str, Any]
    point: Any = None


@dataclass(frozen=True)
class FeatureOutput:
    """One feature's `arrays` by name, or why it is `unsupported`, or its `error`."""

    arrays: Mapping[str, Any] = field(default_factory=dict)
    unsupported: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class FeaturesResponse:
    """An output for each feature, and the dtype and back end that computed them."""

    outputs: list[FeatureOutput]
    numeric_settings: dict[str, str]


@dataclass(frozen=True)
class FeaturesRequest(Request[FeaturesResponse]):
    """Run `features`, in one model if their kind of `call` allows it. `settings` are the keywords of that call."""

    handler = "features:run_features"
    features: list[FeatureSpec]
    call: str
    settings: dict[str, Any]
