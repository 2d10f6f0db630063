"""A graph of a model's value variables, as a function of points: rows of their concatenated values."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from math import log
from time import thread_time
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from ..graph.batched import Program

# A call of NumPy takes as long as this many array elements do.
CALL_COST = 800
# Opaque operations are timed at this many points, and count if a point takes this long.
TIMED_POINT_COUNT, MIN_TIMED_SECONDS = 4, 5e-4
# A graph is compiled once the interpreter has spent this many array operations on it: about as long as compiling takes.
COMPILATION_COST = 8 * 10**8
# Both implementations are timed, and compared, on this many array operations, a twentieth of a second's work.
TRIAL_COST = 10**7
# They may differ by this fraction of a point's largest output, or of 1. That is far above rounding error.
MAX_RELATIVE_DIFFERENCE = 1e-8
# After that, they are compared at one point whenever the compiled function has done this many times that point's work.
AUDIT_COST_RATIO = 50


class PointLayout:
    """The value `variables`, with an initial value that gives the shape and dtype of each."""

    def __init__(self, variables: Sequence[Any], initial_values: Sequence[np.ndarray]) -> None:
        self.variables, self.initial_values = list(variables), list(initial_values)
        self.offsets = np.cumsum([0, *(value.size for value in initial_values)])
        self.initial_point = np.concatenate([value.ravel() for value in initial_values]).astype(float)

    def split_points(self, points: np.ndarray) -> list[np.ndarray]:
        """Return an array for each variable, with a trailing batch axis."""
        blocks = np.split(np.ascontiguousarray(points.T), self.offsets[1:-1])
        arrays = []
        for block, value in zip(blocks, self.initial_values):
            rounded = block if value.dtype.kind == "f" else np.rint(block)
            arrays.append(rounded.reshape(*value.shape, len(points)).astype(value.dtype, copy=False))
        return arrays


class PointFunction:
    """Interprets `outputs`. With `sum_dynamic_outputs`, one whose shape varies between points is summed."""

    def __init__(self, layout: PointLayout, outputs: list[Any], sum_dynamic_outputs: bool = False) -> None:
        self.layout = layout
        noise = np.random.default_rng(0).uniform(-0.1, 0.1, (2, len(layout.initial_point)))
        examples = layout.split_points(layout.initial_point + noise)
        self.program = Program(layout.variables, outputs, examples, sum_dynamic_outputs)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return the concatenated outputs, as (point, element)."""
        batches = self.run_batches(points)
        return np.hstack([np.vstack([flatten_elements(x) for x in outputs], dtype=float) for outputs in batches]).T

    def estimate_cost(self) -> int:
        """Return the array operations for one point. Where an operation has no rule, it may run any code, so it is
        timed. The nanoseconds are rounded to a power of 4, which rarely changes between runs."""
        if not self.program.unbatched_operations:
            return self.program.cost
        seconds = _time_call(self, np.tile(self.layout.initial_point, (TIMED_POINT_COUNT, 1)))[1] / TIMED_POINT_COUNT
        return max(self.program.cost, 4 ** int(log(1e9 * seconds, 4)) if seconds > MIN_TIMED_SECONDS else 0)

    def run_batches(self, points: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Yield the outputs for consecutive batches of `points`, with a trailing batch axis."""
        shared_indices, run_starts = self.find_runs(points)
        batch_size = self.program.get_batch_size(shared_indices)
        for run in np.split(points, run_starts):
            for start in range(0, len(run), batch_size):
                inputs = self.layout.split_points(run[start : start + batch_size])
                yield self.program(*[x[..., :1] if index in shared_indices else x for index, x in enumerate(inputs)])

    def find_runs(self, points: np.ndarray) -> tuple[frozenset[int], np.ndarray]:
        """Return the indices of the variables that are equal within runs of `points`, and where the later runs start.

        What depends only on those, such as the Cholesky factor of a GP, is then computed once for each run. There are
        none unless that saves more than half of the work.
        """
        no_runs = frozenset[int](), np.zeros(0, dtype=int)
        if len(points) < 2 or self.program.cost * len(points) < CALL_COST * self.program.step_count * 2:
            return no_runs
        changes = np.logical_or.reduceat(points[1:] != points[:-1], self.layout.offsets[:-1], axis=1)
        is_shared = changes.sum(axis=0) < (len(points) - 1) / 2
        if is_shared.all() or not is_shared.any():
            return no_runs
        shared_indices = frozenset(np.flatnonzero(is_shared).tolist())
        run_starts = 1 + np.flatnonzero(changes[:, is_shared].any(axis=1))
        shared_cost, run_count = self.program.get_shared_cost(shared_indices), len(run_starts) + 1
        saving = shared_cost * (len(points) - run_count) - CALL_COST * self.program.step_count * run_count
        return (shared_indices, run_starts) if saving > self.program.cost * len(points) / 2 else no_runs


class CompilingFunction:
    """Interprets `function` at first, and compiles it with Numba once that has cost as much as compiling would.

    `build_source` returns the same outputs without the interpreter's rewrites, on which PyTensor's own can take
    minutes. Each call then uses the faster implementation for its number of points. The compiled one is dropped if it
    ever disagrees with the interpreter. With `is_summed`, the result is the sum of all the elements.
    """

    def __init__(self, function: PointFunction, build_source: Callable[[], list[Any]], is_summed: bool = False) -> None:
        self._build_source = build_source
        self._function, self._is_summed = function, is_summed
        self._call_cost = CALL_COST * function.program.step_count
        self._cost_until_compilation = COMPILATION_COST if find_spec("numba") else np.inf
        self._cost_since_audit = 0.0
        self._compiled: Callable[[np.ndarray], np.ndarray] | None = None
        self._max_compiled_count = 0.0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return the result as (point, element)."""
        if self._function.find_runs(points)[0]:
            return self._interpret(points)
        self._cost_until_compilation -= self._estimate_cost(len(points))
        if self._cost_until_compilation < 0:
            self._cost_until_compilation = np.inf
            with suppress(Exception):  # the interpreter remains, whatever the compiler raises
                self._compile(points)
        if len(points) > self._max_compiled_count:
            return self._interpret(points)
        try:
            results = self._run_compiled(points)
        except Exception:  # an operation is undefined at one point; the interpreter isolates it
            return self._interpret(points)
        self._cost_since_audit += self._function.program.cost * len(points)
        if self._cost_since_audit > AUDIT_COST_RATIO * self._estimate_cost(1):
            self._cost_since_audit = 0
            index = _select_smallest_results(results, 1)
            if not _is_close(results[index], self._interpret(points[index])):
                self._max_compiled_count = 0
                return self._interpret(points)
        return results

    def _estimate_cost(self, point_count: int) -> int:
        program = self._function.program
        return program.cost * point_count + self._call_cost * -(-point_count // program.get_batch_size())

    def _interpret(self, points: np.ndarray) -> np.ndarray:
        if not self._is_summed:
            return self._function(points)
        batches = self._function.run_batches(points)
        return np.concatenate([sum(flatten_elements(x).sum(axis=0) for x in outputs) for outputs in batches])[:, None]

    def _run_compiled(self, points: np.ndarray) -> np.ndarray:
        assert self._compiled
        return np.array([self._compiled(point) for point in np.array(points, dtype=float, order="C")])

    def _compile(self, points: np.ndarray) -> None:
        """Compile, and if the result is right, find up to how many points it is faster than the interpreter."""
        layout = self._function.layout
        point = pt.tensor("point", dtype="float64", shape=layout.initial_point.shape)
        replacements = {}
        for variable, value, start in zip(layout.variables, layout.initial_values, layout.offsets.tolist()):
            block = point[start : start + value.size].reshape(value.shape)
            replacements[variable] = (block if value.dtype.kind == "f" else pt.round(block)).astype(variable.dtype)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = pt.concatenate([output.ravel() for output in self._build_source()]).astype("float64")
            result = graph_replace(result, replacements, strict=False)
            compiled = pytensor.function([point], result, mode="NUMBA", on_unused_input="ignore")
            compiled.trust_input, self._compiled = True, compiled
            self._run_compiled(points[:1])
        trial_count = int(np.clip(TRIAL_COST // self._function.program.cost, 4, 1024))
        trial_points = np.resize(points[:: max(1, len(points) // trial_count)], (trial_count, points.shape[1]))
        expected, batch_seconds = _time_call(self._interpret, trial_points)
        call_seconds = _time_call(self._interpret, trial_points[:1])[1]
        indices = _select_smallest_results(expected, trial_count // 4)
        actual, compiled_seconds = _time_call(self._run_compiled, trial_points[indices])
        if _is_close(actual, expected[indices]):
            loss_per_point = compiled_seconds / len(actual) - (batch_seconds - call_seconds) / (trial_count - 1)
            self._max_compiled_count = call_seconds / loss_per_point if loss_per_point > 0 else np.inf


def _time_call(function: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> tuple[np.ndarray, float]:
    start_time = thread_time()
    return function(points), thread_time() - start_time


def _select_smallest_results(results: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` smallest results. Far from the posterior, rounding errors may grow."""
    return np.argsort(np.abs(results).max(axis=1, initial=0))[:count]


def _is_close(actual: np.ndarray, expected: np.ndarray) -> bool:
    """Compare (point, element) results, at the points where `expected` has no overflow and no undefined element."""
    magnitudes = np.abs(expected).max(axis=1, initial=1)
    with np.errstate(invalid="ignore"):
        is_equal = np.abs(actual - expected).max(axis=1, initial=0) <= MAX_RELATIVE_DIFFERENCE * magnitudes
    is_impossible = (expected == -np.inf).all(axis=1) & np.isfinite(actual).all(axis=1)
    return bool((is_equal | ~(magnitudes < 1 / MAX_RELATIVE_DIFFERENCE)).all() and not is_impossible.any())


def flatten_elements(batch: np.ndarray) -> np.ndarray:
    return batch.reshape(-1, batch.shape[-1])
