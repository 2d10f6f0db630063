"""What the Stan and NumPyro back ends share. `LogDensity` documents the public methods.

Neither library has a graph to inspect, so transforms and degrees are inferred from values. Derivation uses those only
to shape its proposal, and weights each point by the full density.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from math import inf
from typing import Any

import numpy as np

from ....analytic.variables import FreeVariable, NamedVariable
from ..protocol import ModelDescription, SamplerSettings
from ..server.user_code import UsageError

# Stan and NumPyro start chains within the first radius. A model with undeclared bounds may need the others.
START_RADII, STARTS_PER_RADIUS = (2.0, 10.0, 100.0), 128
# A bounding transform is within 1e-8 of its bound at this coordinate, and has not yet been rounded to it.
SATURATION = 20.0
# Degrees are probed over each of these distances, so that a kink or a bound is likely to lie within one of them.
PROBE_DISTANCES = (0.1, 1.0, 10.0, 1000.0)
# A finite difference is zero if it is below this fraction of the values' magnitude: 5,000 units in the last place.
RELATIVE_ROUNDING = 1e-12
# A compiled density costs about this many nanoseconds for each parameter and each number in its data.
COST_PER_VALUE = 20
# The warm-up of CmdStan, and of PyMC's own samplers. NumPyro has no default.
DEFAULT_TUNE = 1000


@dataclass
class ForeignDraws:
    """(chain, draw, ...) `values` by variable, and the sampler's (chain, draw) `statistics`.

    The other fields are those of `protocol.SampleResponse`.
    """

    values: dict[str, np.ndarray]
    statistics: dict[str, np.ndarray]
    seconds: float
    settings: dict[str, Any]
    gradient_count: int = 0
    received_chain_count: bool = True
    received_draw_count: bool = True


class ForeignModel(ABC):
    """A subclass sets these attributes when it is constructed. `points` is always (point, coordinate).

    Attributes
    ----------
    coordinate_counts
        The number of unconstrained coordinates of each free variable, in the order of a point.
    named_variables
        The free variables and the deterministic derived ones.
    data
        The data, as the keyword arguments of a function.
    code_digest
        A hash of the program and of its data.
    native_model
        What a user's sampler receives as `model`.
    """

    coordinate_counts: dict[str, int]
    named_variables: dict[str, NamedVariable]
    data: dict[str, Any]
    code_digest: bytes
    native_model: Any
    has_proper_priors = False

    @abstractmethod
    def evaluate(self, points: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def evaluate_without_jacobian(self, points: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def compute_full_gradient(self, points: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def compute_values(self, points: np.ndarray, names: Sequence[str]) -> np.ndarray: ...

    @abstractmethod
    def unconstrain(self, values: Mapping[str, np.ndarray]) -> np.ndarray: ...

    @abstractmethod
    def get_observations(self) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def count_truncations(self) -> int: ...

    @abstractmethod
    def sample(self, settings: SamplerSettings, names: Sequence[str]) -> ForeignDraws:
        """Run the library's own NUTS, and return the variables `names`."""

    def explain_rejection(self) -> str:
        """Return a clause on why the log density was last not finite, or an empty string."""
        return ""

    def get_versions(self) -> dict[str, str]:
        """Return the versions of any software that is not a Python package."""
        return {}

    def count_observations(self) -> int:
        return sum(values.size for values in self.get_observations().values())

    def describe(self) -> ModelDescription:
        digest = sha256(repr(self.coordinate_counts).encode())
        for values in self.get_observations().values():
            digest.update(values.astype(float).tobytes())
        value_count = self.dimension + sum(values.size for values in self.get_observations().values())
        return ModelDescription(
            free_variables=self.free_variables,
            named_variables=self.named_variables,
            initial_point=self.initial_point,
            evaluation_cost=COST_PER_VALUE * value_count,
            has_proper_priors=self.has_proper_priors,
            observation_count=self.count_observations(),
            data_digest=digest.hexdigest(),
            graph_digest=self.code_digest,
        )

    @property
    def dimension(self) -> int:
        return sum(self.coordinate_counts.values())

    @cached_property
    def slices(self) -> dict[str, slice]:
        """The coordinates of each free variable."""
        ends = np.cumsum(list(self.coordinate_counts.values())).tolist()
        return {name: slice(end - count, end) for (name, count), end in zip(self.coordinate_counts.items(), ends)}

    @cached_property
    def is_discrete(self) -> np.ndarray:
        flags = [not self.named_variables[name].dtype.startswith("float") for name in self.coordinate_counts]
        return np.repeat(flags, list(self.coordinate_counts.values()))

    @cached_property
    def initial_point(self) -> np.ndarray:
        """The origin, or else the first random point at which the log density is finite."""
        if np.isfinite(self.evaluate(origin := np.zeros((1, self.dimension)))).all():
            return origin[0]
        reason, rng = self.explain_rejection(), np.random.default_rng(0)
        for radius in START_RADII:
            points = rng.uniform(-radius, radius, (STARTS_PER_RADIUS, self.dimension))
            points = np.where(self.is_discrete, np.abs(np.trunc(points)), points)
            if (is_finite := np.isfinite(self.evaluate(points))).any():
                return points[is_finite.argmax()]
        count = len(START_RADII) * STARTS_PER_RADIUS
        raise UsageError(f"the log density is not finite at any of {count} random points{reason}")

    @cached_property
    def free_variables(self) -> list[FreeVariable]:
        variables = []
        for name, count in self.coordinate_counts.items():
            dtype, offset = self.named_variables[name].dtype, self.slices[name].start
            transform = None if self.is_discrete[offset] else self._classify_transform(name)
            variables.append(FreeVariable(name, count, dtype, transform, name, offset))
        return variables

    def _classify_transform(self, name: str) -> str | None:
        """Return the `FreeVariable.transform` of `name`, from its values at a few points."""
        points, span = np.tile(self.initial_point, (6, 1)), self.slices[name]
        points[:, span] = np.array([0.3, 0.3, -SATURATION, -2 * SATURATION, SATURATION, 2 * SATURATION])[:, None]
        points[1, span.start] += 1
        free_names = list(self.coordinate_counts)
        offset = sum(self.named_variables[other].size for other in free_names[: free_names.index(name)])
        values = self.compute_values(points, free_names)[:, offset : offset + self.named_variables[name].size]
        centre, moved, low, lowest, high, highest = values
        if len(centre) != self.coordinate_counts[name]:
            return "simplex" if len(centre) > 1 and (centre > 0).all() and np.isclose(centre.sum(), 1) else "other"
        if (centre[1:] != moved[1:]).any():
            return "ordered" if (np.diff(centre) > 0).all() else "other"
        if np.array_equal(values, points[:, span]):
            return None
        with np.errstate(invalid="ignore"):
            is_bounded = [
                np.abs(far - near) < 1e-6 * np.abs(near - centre) for near, far in ((low, lowest), (high, highest))
            ]
        if is_bounded[0].all() and not is_bounded[1].any() and (np.abs(lowest) < 1e-15).all():
            return "log"
        return "interval" if np.any(is_bounded) else "other"

    def has_gradient(self, names: Sequence[str]) -> bool:
        return not any(self.is_discrete[self.slices[name]].any() for name in names)

    def compute_gradient(self, points: np.ndarray, names: Sequence[str]) -> np.ndarray:
        gradient = self.compute_full_gradient(points)
        return np.hstack([gradient[:, self.slices[name]] for name in names])

    def compute_degree(self, names: Sequence[str], prior_only: bool) -> float:
        # The log prior lacks the Jacobians, so it gives the degree only of variables that have no transform.
        if prior_only and any(variable.transform for variable in self.free_variables if variable.name in names):
            return inf
        return float(self._measure_degrees(self.evaluate_prior if prior_only else self.evaluate, names).max())

    def evaluate_prior(self, points: np.ndarray) -> np.ndarray:
        """Return the log prior, or the whole log density if the library does not separate the two."""
        return self.evaluate(points)

    def compute_variable_degrees(self, names: Sequence[str]) -> dict[str, float]:
        degrees = self._measure_degrees(lambda points: self.compute_values(points, list(self.named_variables)), names)
        ends = np.cumsum([variable.size for variable in self.named_variables.values()])
        return {name: float(x.max(initial=0)) for name, x in zip(self.named_variables, np.split(degrees, ends[:-1]))}

    def _measure_degrees(self, function: Callable[[np.ndarray], np.ndarray], names: Sequence[str]) -> np.ndarray:
        """Return the degree of each output of `function` along random lines in `names`: 0, 1, 2 or infinite."""
        rng, distances = np.random.default_rng(0), np.repeat(PROBE_DISTANCES, 4)
        is_moved = np.zeros(self.dimension, bool)
        for name in names:
            is_moved[self.slices[name]] = True
        jitter, directions = rng.standard_normal((2, len(distances), self.dimension))
        centres = self.initial_point + np.where(self.is_discrete, 0, jitter)
        steps = np.array([-1.5, -0.5, 0.5, 1.5])[:, None, None] * distances[:, None] * directions * is_moved
        values = function((centres + steps).reshape(-1, self.dimension)).reshape(4, len(distances), -1)
        degrees = np.full(values.shape[-1], inf)
        with np.errstate(invalid="ignore", over="ignore"):
            tolerance = np.where(np.isfinite(values), RELATIVE_ROUNDING * np.abs(values), np.nan).max(axis=0)
            for degree in (2, 1, 0):
                degrees[(np.abs(np.diff(values, degree + 1, axis=0)) <= tolerance).all(axis=(0, 1))] = degree
        return degrees

    def split_values(self, table: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Split the last axis of `table`, which concatenates the variables `names`, into an array for each."""
        ends = np.cumsum([self.named_variables[name].size for name in names])
        return {
            name: block.reshape((*table.shape[:-1], *self.named_variables[name].shape))
            for name, block in zip(names, np.split(table, ends[:-1], axis=-1))
        }


def create_named_variable(name: str, shape: Sequence[int], dtype: str) -> NamedVariable:
    return NamedVariable(name, tuple(shape), [None] * len(shape), [None] * len(shape), dtype)
