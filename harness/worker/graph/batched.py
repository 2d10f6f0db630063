"""Evaluate a PyTensor graph at many points at once, with NumPy and without compiling.

Every value carries the points along a trailing batch axis, of length 1 for a constant, so rows of points are
contiguous. An operation runs in one of three ways:

- by its batching rule;
- once for each point, if it has no rule, or if its rule raises because the operation is undefined at some point;
- in the dynamic region, if it is or follows an operation whose output shape depends on a varying value, such as
  `y[:k]` or `x[x > 0]`. Points are grouped by those values, which makes them constants within a group.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from math import prod
from typing import Any

import numpy as np

from .operations import (
    SHAPE_OPERATIONS,
    Operation,
    add_batch_axis,
    evaluate_point,
    flatten_graph,
    has_static_shape,
    select_points,
)
from .rule_context import LoopRule, Rule
from .rule_selection import select_rule

# The largest intermediate array of a batch has about this many values, so that it stays in the processor's cache.
CACHED_VALUE_COUNT = 2**16
# With fewer points than this NumPy's inner loops are too short.
MIN_BATCH_SIZE = 32
# An array of this many values is a long loop by itself, and several points of it would overflow the cache.
MAX_BATCHED_ARRAY_SIZE = 2**14
# A loop calls NumPy on one iteration's arrays, so its batch is limited only by memory: this many values, 32 MB.
LOOP_VALUE_COUNT = 2**22
# Planning for a group costs as much as tens of single points, so a value that is rare in a batch gets no plan.
MIN_GROUP_SIZE = 3
# Bounds the memory and planning time of a dynamic region: a mask of n elements has 2**n values.
MAX_GROUP_PLAN_COUNT = 512

# By slot: batched values, and masks of the points at which a value is undefined.
Values = dict[int, Any]
Failures = dict[int, np.ndarray]


class Program:
    """A graph as a function of arrays with a trailing batch axis.

    Parameters
    ----------
    examples
        A value for each of `inputs`, with a batch axis. Its first point fixes the shapes, and must be valid.
    sum_dynamic_outputs
        Replace an output whose shape may vary between points by its sum, as suits the terms of a log density.
        Otherwise, an output whose shape does vary raises ValueError.
    """

    def __init__(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        examples: Sequence[np.ndarray],
        sum_dynamic_outputs: bool = False,
    ) -> None:
        operations, constants, output_slots = flatten_graph(inputs, outputs)
        self._plan = _EvaluationPlan(
            operations, constants, dict(enumerate(examples)), output_slots, sum_dynamic_outputs
        )
        self.shapes = [self._plan.placeholders[slot].shape[:-1] for slot in self._plan.output_slots]
        loops = [step.rule for step in self._plan.steps if isinstance(step.rule, LoopRule)]
        self.cost = sum(value.size for value in self._plan.examples) + sum(step.cost for step in self._plan.steps)
        self.step_count = len(self._plan.steps) + sum(loop.step_count for loop in loops)
        self._has_loops = bool(loops)
        self._shared_steps: dict[frozenset[int], list[bool]] = {}

    def get_shared_cost(self, shared_indices: frozenset[int]) -> int:
        """Return the part of `cost` that depends only on the inputs at `shared_indices`."""
        return sum(step.cost for step in compress(self._plan.steps, self._find_shared_steps(shared_indices)))

    def get_batch_size(self, shared_indices: frozenset[int] = frozenset()) -> int:
        """Return the best number of points for a call in which the inputs at `shared_indices` have only one."""
        steps = zip(self._plan.steps, self._find_shared_steps(shared_indices))
        max_size = max([1, *(x.size for x in self._plan.examples), *(x.max_size for x, shared in steps if not shared)])
        if self._has_loops:
            return max(LOOP_VALUE_COUNT // max_size, 1)
        return max(CACHED_VALUE_COUNT // max_size, MIN_BATCH_SIZE) if max_size < MAX_BATCHED_ARRAY_SIZE else 1

    def _find_shared_steps(self, shared_indices: frozenset[int]) -> list[bool]:
        if shared_indices not in self._shared_steps:
            varying_slots, flags = set(self._plan.input_slots) - shared_indices, []
            for step in self._plan.steps:
                flags.append(varying_slots.isdisjoint(step.input_slots))
                varying_slots.update(() if flags[-1] else step.output_slots)
            self._shared_steps[shared_indices] = flags
        return self._shared_steps[shared_indices]

    @property
    def unbatched_operations(self) -> list[str]:
        """The names of the operations that have no batching rule, or are in the dynamic region."""
        return [operation.name for step in self._plan.steps if step.rule is None for operation in step.operations]

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Return the outputs. One is NaN at a point where an operation that it depends on raises.

        An input may have a batch axis of length 1, and then holds for all the points.
        """
        point_count = max(value.shape[-1] for value in inputs)
        values, failures = self._plan.run(dict(enumerate(inputs)))
        outputs = []
        for slot, shape in zip(self._plan.output_slots, self.shapes):
            output = values[slot]
            if output.shape != (*shape, point_count):
                output = np.broadcast_to(output, (*shape, point_count))
            outputs.append(np.where(failures[slot], np.nan, output) if slot in failures else output)
        return outputs


@dataclass
class _Step:
    """One operation, or the dynamic region. `shape_slots` hold the varying values that determine its shapes."""

    operations: list[Operation]
    input_slots: list[int]
    output_slots: list[int]
    rule: Rule | None = None
    shape_slots: list[int] = field(default_factory=list)
    group_plans: dict[bytes, "_EvaluationPlan | None"] = field(default_factory=dict)
    released_slots: list[int] = field(default_factory=list)
    array_sizes: list[int] = field(default_factory=list)

    @property
    def max_size(self) -> int:
        return max(self.array_sizes, default=1)

    @property
    def cost(self) -> int:
        """The number of array elements that it computes for each point."""
        return sum(self.array_sizes) + (self.rule.cost if isinstance(self.rule, LoopRule) else 0)


class _EvaluationPlan:
    """The steps that compute `output_slots` from the slots of `examples`, with constants folded."""

    def __init__(
        self,
        operations: Sequence[Operation],
        constants: Values,
        examples: Values,
        output_slots: Sequence[int],
        sum_dynamic_outputs: bool = False,
    ) -> None:
        self.constants = dict(constants)
        self.input_slots, self.output_slots = list(examples), list(output_slots)
        self.steps: list[_Step] = []
        # One valid point of each varying slot. It fixes the shape, and is the value where the slot is undefined.
        self.placeholders = {slot: value[..., :1].copy() for slot, value in examples.items()}
        self.examples = list(self.placeholders.values())
        region = _Step([], [], [])
        dynamic_variables: dict[int, Any] = {}
        with np.errstate(all="ignore"):
            for operation in operations:
                is_downstream = not dynamic_variables.keys().isdisjoint(operation.input_slots)
                shape_slots = [] if is_downstream else self._add_operation(operation)
                if is_downstream or shape_slots:
                    region.operations.append(operation)
                    region.shape_slots += shape_slots
                    dynamic_variables.update(zip(operation.output_slots, operation.node.outputs))
            for index, slot in enumerate(output_slots):
                if sum_dynamic_outputs and slot in dynamic_variables and not has_static_shape(dynamic_variables[slot]):
                    self.output_slots[index] = sum_slot = -1 - index  # the graph's own slots are non-negative
                    region.operations.append(Operation(dynamic_variables[slot].type().sum().owner, [slot], [sum_slot]))
            if region.operations:
                self._add_region(region)
        last_readers = {slot: step for step in self.steps for slot in step.input_slots if slot not in self.output_slots}
        for slot, step in last_readers.items():
            step.released_slots.append(slot)
        self.placeholders |= self.constants

    def run(self, inputs: Values) -> tuple[Values, Failures]:
        values = self.constants | inputs
        failures: Failures = {}
        with np.errstate(all="ignore"):
            for step in self.steps:
                if failures:
                    _propagate_failures(step, values, failures)
                if not (step.rule and _apply_rule(step.rule, step, values)):
                    self._run_unbatched(step, values, failures)
                for slot in step.released_slots:
                    del values[slot]
        return values, failures

    def _add_operation(self, operation: Operation) -> list[int]:
        """Constant-fold `operation` or append its step, and return an empty list.

        If it has no rule and its output shapes depend on varying slots, add nothing and return those slots.
        """
        varying = [slot not in self.constants for slot in operation.input_slots]
        inputs = [self._get_example(slot) for slot in operation.input_slots]
        if not any(varying) or operation.name in SHAPE_OPERATIONS:
            outputs = operation.perform([select_points(value, 0) for value in inputs])
            self.constants.update(zip(operation.output_slots, map(add_batch_axis, outputs)))
            return []
        step = _Step([operation], operation.input_slots, operation.output_slots)
        if selection := select_rule(operation, inputs, varying, Program):
            step.rule, outputs = selection
            self.placeholders.update(zip(step.output_slots, outputs))
            step.array_sizes = [output.size for output in outputs]
        elif shape_slots := operation.find_shape_dependencies(self.placeholders):
            return shape_slots
        else:
            self._evaluate_example(step)
        self.steps.append(step)
        return []

    def _add_region(self, region: _Step) -> None:
        written = {slot for operation in region.operations for slot in operation.output_slots}
        region.input_slots = sorted({slot for op in region.operations for slot in op.input_slots} - written)
        region.output_slots = sorted(written.intersection(self.output_slots))
        self._evaluate_example(region)
        self.steps.append(region)

    def _get_example(self, slot: int) -> Any:
        return self.constants[slot] if slot in self.constants else self.placeholders[slot]

    def _evaluate_example(self, step: _Step) -> None:
        """Record the outputs of `step` at the example point. Raise if they are undefined there."""
        values = {slot: select_points(self._get_example(slot), 0) for slot in step.input_slots}
        errors = evaluate_point(step.operations, values)
        for slot in step.output_slots:
            if slot in errors:
                raise errors[slot]
            self.placeholders[slot] = add_batch_axis(values[slot])
        step.array_sizes = [prod(getattr(values[slot], "shape", ())) for slot in values.keys() - step.input_slots]

    def _run_unbatched(self, step: _Step, values: Values, failures: Failures) -> None:
        arrays = [values[slot] for slot in step.input_slots if isinstance(values[slot], np.ndarray)]
        point_count = max((array.shape[-1] for array in arrays), default=1)
        outputs = {slot: np.repeat(self.placeholders[slot], point_count, axis=-1) for slot in step.output_slots}
        failed = {slot: np.zeros(point_count, bool) for slot in step.output_slots}

        def store_output(slot: int, points: Sequence[int], output: np.ndarray) -> None:
            if output.shape[:-1] != (expected_shape := outputs[slot].shape[:-1]):
                shapes = f"{expected_shape} at one point and {output.shape[:-1]} at another"
                raise ValueError(f"the shape of a variable depends on the parameters: it is {shapes}")
            outputs[slot][..., points] = output

        for key, points in _group_points([values[slot] for slot in step.shape_slots], point_count).items():
            if plan := self._get_group_plan(step, key, values, points):
                inputs = {slot: select_points(values[slot], np.array(points)) for slot in plan.input_slots}
                group_values, group_failures = plan.run(inputs)
                for slot in step.output_slots:
                    store_output(slot, points, group_values[slot])
                    failed[slot][points] = group_failures.get(slot, False)
                continue
            for point in points:
                point_values = {slot: select_points(values[slot], point) for slot in step.input_slots}
                errors = evaluate_point(step.operations, point_values)
                for slot in step.output_slots:
                    if slot in errors:
                        failed[slot][point] = True
                    else:
                        store_output(slot, [point], add_batch_axis(point_values[slot]))
        values.update(outputs)
        failures.update({slot: mask | failures.get(slot, False) for slot, mask in failed.items() if mask.any()})

    def _get_group_plan(self, step: _Step, key: bytes, values: Values, points: list[int]) -> "_EvaluationPlan | None":
        """Return the plan of the region with `shape_slots` fixed, or None if `points` must run one at a time."""
        has_capacity = len(step.group_plans) < MAX_GROUP_PLAN_COUNT
        if step.shape_slots and key not in step.group_plans and len(points) >= MIN_GROUP_SIZE and has_capacity:
            examples = {slot: add_batch_axis(select_points(values[slot], points[0])) for slot in step.input_slots}
            fixed = {slot: examples.pop(slot).copy() for slot in set(step.shape_slots)}
            fixed |= {slot: examples.pop(slot) for slot in step.input_slots if slot in self.constants}
            try:
                step.group_plans[key] = _EvaluationPlan(step.operations, fixed, examples, step.output_slots)
            except Exception:  # an operation raises at this point; single evaluation finds the outputs that it affects
                step.group_plans[key] = None
        return step.group_plans.get(key)


def _apply_rule(rule: Rule, step: _Step, values: Values) -> bool:
    """Store the outputs of `step` in `values`. Return False if `rule` raises."""
    try:
        outputs = rule(*[values[slot] for slot in step.input_slots])
    except (ValueError, IndexError, ArithmeticError):
        return False
    values.update(zip(step.output_slots, outputs if isinstance(outputs, list) else [outputs]))
    return True


def _propagate_failures(step: _Step, values: Values, failures: Failures) -> None:
    """Mark the slots that `step` writes as undefined wherever the slots that they depend on are."""
    for operation in step.operations:
        if not failures.keys().isdisjoint(operation.input_slots):
            inputs = [values.get(slot) for slot in operation.input_slots]
            mask = operation.propagate_failures(inputs, [failures.get(slot, False) for slot in operation.input_slots])
            failures.update(dict.fromkeys(operation.output_slots, mask))


def _group_points(arrays: Sequence[np.ndarray], point_count: int) -> dict[bytes, list[int]]:
    """Return the indices of the points, grouped by the bytes of their values in `arrays`."""
    groups: dict[bytes, list[int]] = {}
    for point in range(point_count):
        groups.setdefault(b"".join(select_points(array, point).tobytes() for array in arrays), []).append(point)
    return groups
