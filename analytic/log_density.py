"""A model's unnormalised posterior log density, independent of the library that defines it.

A point is a vector of unconstrained values: the free variables, concatenated. Methods take points with any leading
axes, and keep those axes in their result.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import inf
from time import monotonic
from typing import Any

import numpy as np

from .distributions.scores import Array
from .integration.importance import UnreliableReference
from .variables import FreeVariable, NamedVariable

# One batch computes at most this many array elements, about a second's work, and holds this many values, 32 MB.
MAX_BATCH_COST, MAX_BATCH_VALUES = 10**9, 2**22


class DerivationTimeout(UnreliableReference):
    """The timeout of a `LogDensity` has expired, or would expire."""


@dataclass(eq=False)
class LogDensity(ABC):
    """The abstract methods suffice for importance sampling. The others, by default, report that there is no structure.

    Attributes
    ----------
    evaluation_cost
        The number of array elements that one evaluation computes, each about a nanosecond's work.
    has_proper_priors
        Whether the density is a normalised prior times a likelihood, so that its integral is the evidence.
    data_digest, graph_digest
        Hashes of the variables and observed values, and of the code that computes the density. The second is empty if
        that code is opaque.
    timeout
        Seconds from `restart_timer` until `check_deadline` raises.
    """

    free_variables: Sequence[FreeVariable]
    named_variables: Mapping[str, NamedVariable]
    initial_point: Array
    evaluation_cost: int
    has_proper_priors: bool = False
    observation_count: int = 0
    data_digest: str = ""
    graph_digest: bytes = b""
    timeout: float = inf

    def __post_init__(self) -> None:
        self.restart_timer()

    @abstractmethod
    def evaluate(self, points: Array) -> Array:
        """Return the log density, including the log Jacobians of the transforms."""

    @abstractmethod
    def compute_values(self, points: Array, names: Sequence[str]) -> Array:
        """Return the named variables `names`, flattened and concatenated along the last axis."""

    @abstractmethod
    def unconstrain(self, values: Mapping[str, Array]) -> Array:
        """Return the points at which the free variables have these (draw, ...) `values`, given by reported name."""

    def constrain(self, points: Array) -> Array:
        """Return the constrained values of the free variables, concatenated."""
        return self.compute_values(points, [variable.reported_name for variable in self.free_variables])

    def evaluate_unoptimized(self, points: Array) -> Array:
        """Return the log density without any rewrite that `evaluate` applies. It may be slow, and may overflow."""
        return self.evaluate(points)

    def has_gradient(self, variables: Sequence[FreeVariable] = ()) -> bool:
        """Return whether `compute_gradient` supports `variables`."""
        return False

    def compute_gradient(self, points: Array, variables: Sequence[FreeVariable] = ()) -> Array:
        """Return the gradient with respect to the concatenated `variables`; by default, to all coordinates."""
        raise NotImplementedError

    def compute_degree(self, variables: Sequence[FreeVariable], prior_only: bool = False) -> float:
        """Return an upper bound on the polynomial degree of the log density, or of the log prior, in `variables`."""
        return inf

    def compute_variable_degrees(self, variables: Sequence[FreeVariable]) -> dict[str, float]:
        """Return an upper bound on the polynomial degree of each named variable in `variables`."""
        return dict.fromkeys(self.named_variables, inf)

    def compute_log_responsibilities(self, points: Array) -> Array:
        """Return the log of each mixture component's fraction of the density, as (point, component)."""
        return np.empty((len(points), 0))

    def compute_terms(self, points: Array) -> Array:
        """Return the summands of the log density along the last axis, such as one for each observation."""
        return self.evaluate(points)[..., None]

    def sum_terms(self, points: Array, groups: Array) -> Array:
        """Return the sum of the terms in each group, along the last axis. `groups` has each term's group index."""
        terms = self.compute_terms(points)
        return np.stack([terms[..., groups == group].sum(axis=-1) for group in range(groups.max() + 1)], axis=-1)

    def find_dependencies(self, point: Array, moved_point: Array) -> list[Array]:
        """Return, for each coordinate, the terms that may change when it alone takes its value in `moved_point`."""
        return [np.arange(self.compute_terms(point[None]).shape[1])] * self.dimension

    def is_prior_positive(self, points: Array, variable: FreeVariable) -> Array:
        """Return whether each term of the prior of `variable` has a positive density, as (point, term)."""
        return np.isfinite(self.evaluate(points))[..., None]

    def compute_prior_locations(self, points: Array) -> Array:
        """Return a central value of each coordinate's prior given its ancestors, or 0 where that is constant."""
        return np.zeros_like(points)

    @cached_property
    def prior_points(self) -> Array:
        """Finite draws from the prior, as (draw, coordinate). There are none if it cannot be sampled."""
        return np.empty((0, self.dimension))

    @property
    def dimension(self) -> int:
        return len(self.initial_point)

    @property
    def is_discrete(self) -> Array:
        """Whether each coordinate is an integer."""
        return np.concatenate([np.full(variable.size, variable.is_discrete) for variable in self.free_variables])

    @property
    def is_transformed(self) -> Array:
        """Whether each coordinate has a transform. Most transforms are logarithms."""
        return np.concatenate([np.full(variable.size, bool(variable.transform)) for variable in self.free_variables])

    def get_variable_names(self, coordinates: Array) -> list[str]:
        """Return the reported names of the free variables that contain any of `coordinates`."""
        return [free.reported_name for free in self.free_variables if np.isin(free.coordinates, coordinates).any()]

    def restart_timer(self) -> None:
        self._deadline = monotonic() + self.timeout

    def __getstate__(self) -> dict[str, Any]:
        """Hold the deadline as the time left, since another machine has another clock."""
        return vars(self) | {"_deadline": self.remaining_seconds}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _deadline=monotonic() + state["_deadline"])

    @property
    def remaining_seconds(self) -> float:
        return self._deadline - monotonic()

    @contextmanager
    def limit_time(self, fraction: float) -> Iterator[None]:
        """Within the block, bring the deadline forward to this `fraction` of the remaining time."""
        deadline, self._deadline = self._deadline, monotonic() + fraction * self.remaining_seconds
        try:
            yield
        finally:
            self._deadline = deadline

    def map_concurrently[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], is_slow: bool = False
    ) -> Iterator[Result]:
        """Yield `function`, which evaluates this density, of each of `items` in order. It may run in other processes,
        so it must return whatever it changes. `is_slow` says that each call takes seconds."""
        return map(function, items)

    def check_deadline(self) -> None:
        if self.remaining_seconds <= 0:
            raise DerivationTimeout(f"it could not be computed within the limit of {self.timeout:g} seconds")

    def map_batches(self, function: Callable[[Array], Array], points: Array, output_size: int = 1) -> Array:
        """Apply `function`, which takes (point, coordinate), in batches of bounded time and memory."""
        rows = points.reshape(-1, self.dimension)
        if not len(rows):
            return self.map_batches(function, self.initial_point[None], output_size)[:0]
        max_count = MAX_BATCH_VALUES // max(self.dimension, output_size)
        batch_size = max(1, min(MAX_BATCH_COST // max(self.evaluation_cost, 1), max_count))
        results = []
        for start in range(0, len(rows), batch_size):
            self.check_deadline()
            results.append(function(rows[start : start + batch_size]))
        values = results[0] if len(results) == 1 else np.concatenate(results)
        return values.reshape(*points.shape[:-1], *values.shape[1:])
