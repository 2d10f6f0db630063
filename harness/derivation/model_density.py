"""The `LogDensity` of a user's model, in any library. Each method calls the one of the same name of its back end."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property, wraps
from time import monotonic
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.integration.importance import UnreliableReference
from ...analytic.log_density import LogDensity
from ...analytic.variables import FreeVariable
from ..errors import InputError
from ..execution.code import serialize_code
from ..execution.lanes import get_lane_workers, has_spare_lanes, map_in_lanes
from ..execution.process import SamplerError, WorkerEnvironment
from ..execution.workers import Workers, borrow_workers, generate_fit_id
from ..worker.back_ends import call_model_method
from ..worker.protocol import Code, MethodRequest, ModelSource, get_library
from ..worker.server.user_code import UsageError

if TYPE_CHECKING:
    from ..worker.model.factors import FactoredModel

# Prior draws serve as starts and probes. PyMC makes them one at a time, each in about 0.1 ms for each variable.
PRIOR_DRAW_COUNT = 256
# A worker takes about this long to import its library and to build a model.
LANE_START_SECONDS = 4.0


class _MethodProxy:
    """Turns `proxy.method(*arguments)` into `send("method", arguments)`."""

    def __init__(self, send: Callable[[str, tuple[Any, ...]], Any]) -> None:
        self._send = send

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: self._send(method, arguments)


def _if_supported[Method: Callable[..., Any]](method: Method) -> Method:
    """Decorate `method` so that, for a back end that lacks it, the default of `LogDensity` is called instead."""

    @wraps(method)
    def call_supported(density: "ModelDensity", *arguments: Any) -> Any:
        is_supported = method.__name__ in density._methods
        return (method if is_supported else getattr(LogDensity, method.__name__))(density, *arguments)

    return cast(Method, call_supported)


class ModelDensity(LogDensity):
    """`source` is a `ModelSource`, a PyMC or Bambi model, a function that returns one, or "FILE.py:NAME" of either.

    Calls that need a worker go to `workers` if they are given, and otherwise to any that are idle.
    """

    def __init__(
        self, source: Any, timeout: float, environment: WorkerEnvironment | None = None, workers: Workers | None = None
    ) -> None:
        self.environment, self.library = environment or WorkerEnvironment(), get_library(source)
        self.source, self.timeout, self._key, self._workers = source, timeout, generate_fit_id(), workers
        self._serial_seconds = 0.0
        self.restart_timer()
        try:
            self._methods = set(self._call_method("list_methods", ()))
        except SamplerError as error:
            raise InputError(" ".join([f"{source} cannot be built: {error}", *error.traceback[-1:]])) from None
        super().__init__(**vars(self._model.describe()), timeout=timeout)

    def evaluate(self, points: Array) -> Array:
        return self.map_batches(self._model.evaluate, points)

    def compute_values(self, points: Array, names: Sequence[str]) -> Array:
        output_size = sum(self.named_variables[name].size for name in names)
        return self.map_batches(lambda batch: self._model.compute_values(batch, list(names)), points, output_size)

    def unconstrain(self, values: Mapping[str, Array]) -> Array:
        return self._model.unconstrain(dict(values))

    @_if_supported
    def constrain(self, points: Array) -> Array:
        return self.map_batches(self._model.constrain, points)

    @_if_supported
    def evaluate_unoptimized(self, points: Array) -> Array:
        return self.map_batches(self._model.evaluate_unoptimized, points)

    def has_gradient(self, variables: Sequence[FreeVariable] = ()) -> bool:
        return self._model.has_gradient(self._get_names(variables))

    def compute_gradient(self, points: Array, variables: Sequence[FreeVariable] = ()) -> Array:
        return self.map_batches(lambda batch: self._model.compute_gradient(batch, self._get_names(variables)), points)

    def compute_degree(self, variables: Sequence[FreeVariable], prior_only: bool = False) -> float:
        return self._model.compute_degree(self._get_names(variables), prior_only)

    def compute_variable_degrees(self, variables: Sequence[FreeVariable]) -> dict[str, float]:
        return self._model.compute_variable_degrees(self._get_names(variables))

    @_if_supported
    def compute_log_responsibilities(self, points: Array) -> Array:
        return self.map_batches(self._model.compute_log_responsibilities, points)

    @_if_supported
    def compute_terms(self, points: Array) -> Array:
        return self.map_batches(self._model.compute_terms, points)

    @_if_supported
    def sum_terms(self, points: Array, groups: Array) -> Array:
        return self.map_batches(lambda batch: self._model.sum_terms(batch, groups), points)

    @_if_supported
    def find_dependencies(self, point: Array, moved_point: Array) -> list[Array]:
        return self._model.find_dependencies(point, moved_point)

    @_if_supported
    def is_prior_positive(self, points: Array, variable: FreeVariable) -> Array:
        return self.map_batches(lambda batch: self._model.is_prior_positive(batch, variable.name), points)

    @_if_supported
    def compute_prior_locations(self, points: Array) -> Array:
        return self.map_batches(self._model.compute_prior_locations, points)

    @cached_property
    def prior_points(self) -> Array:
        if "draw_prior_points" not in self._methods:
            return np.empty((0, self.dimension))
        points = self._model.draw_prior_points(PRIOR_DRAW_COUNT)
        return points[np.isfinite(points).all(axis=1)]

    def evaluate_without_jacobian(self, points: Array) -> Array:
        """Return the log density of the constrained values."""
        return self.map_batches(self._model.evaluate_without_jacobian, points)

    def compute_log_prior(self, points: Array, variable: FreeVariable) -> Array | None:
        """Return the log density of `variable` given its parents, without Jacobians; None if the library has none."""
        if "compute_log_prior" not in self._methods:
            return None
        return self.map_batches(lambda batch: self._model.compute_log_prior(batch, variable.name), points)

    def get_observations(self) -> dict[str, Array]:
        """Return the observed values by name. For Stan, these are all its inputs."""
        return self._model.get_observations()

    def count_truncations(self) -> int:
        """Return the number of distributions that are normalised over a truncated range."""
        return self._model.count_truncations()

    def map_concurrently[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], is_slow: bool = False
    ) -> Iterator[Result]:
        """Run the items here at first, and in lanes once that has taken as long as starting more workers does."""
        for index, item in enumerate(items):
            is_worthwhile = len(items) - index > 1 and (is_slow or self._serial_seconds > LANE_START_SECONDS)
            if is_worthwhile and not self._workers and has_spare_lanes() and self._is_reproducible:
                yield from map_in_lanes(function, items[index:])
                return
            start_time = monotonic()
            result = function(item)
            self._serial_seconds += (monotonic() - start_time) * (len(items) > 1)
            yield result

    @cached_property
    def _is_reproducible(self) -> bool:
        """Whether the workers of lanes build this very model. One that is held in memory may not survive pickling."""
        points = self.initial_point + np.where(self.is_discrete, 0, np.array([[0.1], [-0.3]]))
        expected = self.evaluate(points)
        try:
            actual = list(map_in_lanes(self.evaluate, [points, points]))
        except InputError, UnreliableReference:
            return False
        return np.allclose(actual, expected, rtol=1e-9, equal_nan=True)

    def _get_names(self, variables: Sequence[FreeVariable]) -> list[str]:
        return [variable.name for variable in variables or self.free_variables]

    @property
    def _model(self) -> "FactoredModel":
        """A proxy for the model, which may be in a worker. Its methods take only positional arguments."""
        return cast("FactoredModel", _MethodProxy(self._call_before_deadline))

    def _call_before_deadline(self, method: str, arguments: tuple[Any, ...]) -> Any:
        self.check_deadline()
        try:
            return self._call_method(method, arguments)
        except SamplerError as error:
            raise UnreliableReference(f"its log density cannot be evaluated: {error}") from None

    def _call_method(self, method: str, arguments: tuple[Any, ...]) -> Any:
        code = self.source.code if isinstance(self.source, ModelSource) else self.source
        pinned_workers = self._workers or get_lane_workers()
        if isinstance(code, str) or self.library != "pymc" or self.environment.python or get_lane_workers():
            request: MethodRequest[Any] = MethodRequest(self._serialized_source, self._key, method, arguments)
            with nullcontext(pinned_workers) if pinned_workers else borrow_workers() as workers:
                workers.begin_fit(self._key)
                return workers.call(self.environment, request, self.remaining_seconds)
        # The caller has imported PyMC already, and a worker would take seconds to do it again.
        try:
            return call_model_method(MethodRequest(self.source, self._key, method, arguments))
        except UsageError as error:
            raise InputError(str(error)) from None
        except Exception as error:
            if method == "list_methods":
                raise InputError.in_user_code("the model cannot be built", error) from error
            raise SamplerError(f"{type(error).__name__}: {error}") from error

    @cached_property
    def _serialized_source(self) -> Code:
        return serialize_code(self.source)
