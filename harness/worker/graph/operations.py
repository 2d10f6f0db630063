"""A graph as a flat list of operations, and their evaluation at a single point by PyTensor's own implementation."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.fg import FunctionGraph

SHAPE_OPERATIONS = ("Shape", "Shape_i")


@dataclass(frozen=True, eq=False)
class Operation:
    """A PyTensor node, with the indices of the slots that hold its inputs and outputs.

    A rule need not compute an output that `is_output_used` marks as unused.
    """

    node: Any
    input_slots: list[int]
    output_slots: list[int]
    is_output_used: Sequence[bool] = ()

    @property
    def name(self) -> str:
        return type(self.node.op).__name__

    @cached_property
    def perform(self) -> Callable[[Sequence[Any]], list[Any]]:
        """PyTensor's Python implementation: input values to output values, without a batch axis."""
        node = _detach_node(self.node)
        storage: dict[Any, list[Any]] = {variable: [None] for variable in (*node.inputs, *node.outputs)}
        computed = {variable: [variable in node.inputs] for variable in storage}
        thunk = node.op.make_thunk(node, storage, computed, [], impl="py")

        def perform(inputs: Sequence[Any]) -> list[Any]:
            for variable, value in zip(node.inputs, inputs):
                is_scalar = isinstance(value, np.ndarray) and not _is_tensor(variable)
                storage[variable][0] = value[()] if is_scalar else value
            for variable in node.outputs:
                storage[variable][0] = None
            thunk()
            return [storage[variable][0] for variable in node.outputs]

        return perform

    def propagate_failures(self, inputs: Sequence[Any], input_failures: Sequence[Any]) -> Any:
        """Return where the outputs are undefined, given a boolean (or a mask of points) for each input."""
        if self.name != "IfElse" or inputs[0] is None:
            return reduce(np.logical_or, input_failures, False)
        # IfElse is lazy: PyTensor never evaluates the branch that the condition does not select.
        condition_failed, *branch_failures = input_failures
        output_count = len(self.output_slots)
        true_failed = reduce(np.logical_or, branch_failures[:output_count])
        false_failed = reduce(np.logical_or, branch_failures[output_count:])
        return condition_failed | np.where(inputs[0], true_failed, false_failed)

    def find_shape_dependencies(self, varying_slots: Collection[int]) -> list[int]:
        """Return the slots in `varying_slots` on whose values the output shapes may depend."""
        node = _detach_node(self.node)
        slots_by_variable = {
            variable: slot for variable, slot in zip(node.inputs, self.input_slots) if slot in varying_slots
        }
        if all(map(has_static_shape, self.node.outputs)):
            return []
        shapes = [tuple(pt.lscalar() for _ in range(x.type.ndim)) if _is_tensor(x) else None for x in node.inputs]
        try:
            graph_argument = [None] if "fgraph" in inspect.signature(node.op.infer_shape).parameters else []
            output_shapes = node.op.infer_shape(*graph_argument, node, shapes)
            pending = [pt.as_tensor_variable(length) for shape in output_shapes for length in shape]
        except Exception:  # `infer_shape` is optional, and raises an error of its choice where it cannot answer
            return list(slots_by_variable.values())
        visited = set()
        while pending:
            variable = pending.pop()
            parent = variable.owner
            is_input_shape = parent and type(parent.op).__name__ in SHAPE_OPERATIONS and parent.inputs[0] in node.inputs
            if parent and variable not in visited and not is_input_shape:
                pending += parent.inputs
            visited.add(variable)
        return [slot for variable, slot in slots_by_variable.items() if variable in visited]


def flatten_graph(inputs: Sequence[Any], outputs: Sequence[Any]) -> tuple[list[Operation], dict[int, Any], list[int]]:
    """Return the operations in topological order, the constants by slot, and the slots of `outputs`.

    `inputs` occupy the first slots. An `OpFromGraph` is replaced by the operations of its inner graph.
    """
    operations: list[Operation] = []
    constants: dict[int, Any] = {}
    slot_count = len(inputs)

    def allocate_slots(count: int) -> list[int]:
        nonlocal slot_count
        slot_count += count
        return list(range(slot_count - count, slot_count))

    def append_graph(graph: Any, input_slots: Sequence[int]) -> list[int]:
        slots = dict(zip(graph.inputs, input_slots))

        def get_slot(variable: Any) -> int:
            if variable not in slots and isinstance(variable, Constant):
                (slots[variable],) = allocate_slots(1)
                constants[slots[variable]] = add_batch_axis(variable.data)
            return slots[variable]

        for node in graph.toposort():
            node_inputs = [get_slot(variable) for variable in node.inputs]
            if (wrapped_graph := get_inner_graph(node.op)) is not None:
                node_outputs = append_graph(wrapped_graph, node_inputs)
            else:
                node_outputs = allocate_slots(len(node.outputs))
                is_output_used = [bool(graph.clients[variable]) for variable in node.outputs]
                operations.append(Operation(node, node_inputs, node_outputs, is_output_used))
            slots.update(zip(node.outputs, node_outputs))
        return [get_slot(variable) for variable in graph.outputs]

    output_slots = append_graph(FunctionGraph(list(inputs), list(outputs), clone=True), range(len(inputs)))
    return operations, constants, output_slots


def get_inner_graph(op: Any) -> Any:
    """Return the graph that `op` wraps if it is an `OpFromGraph`, and otherwise None."""
    if all(base.__name__ != "OpFromGraph" for base in type(op).__mro__):
        return None
    return get_loop_graph(op)


def get_loop_graph(op: Any) -> Any:
    """Return the body of a `Scan`, or of another operation with an inner graph."""
    return op.fgraph.unfreeze() if hasattr(op.fgraph, "unfreeze") else op.fgraph


def evaluate_point(operations: Sequence[Operation], values: dict[int, Any]) -> dict[int, Exception]:
    """Add the outputs of `operations` to `values`, and return the exception of each slot that is undefined."""
    errors: dict[int, Exception] = {}
    for operation in operations:
        inputs = [values.get(slot) for slot in operation.input_slots]
        if errors and operation.propagate_failures(inputs, [slot in errors for slot in operation.input_slots]):
            cause = next(errors[slot] for slot in operation.input_slots if slot in errors)
            errors.update(dict.fromkeys(operation.output_slots, cause))
            continue
        try:
            values.update(zip(operation.output_slots, operation.perform(inputs)))
        except MemoryError:
            raise
        except Exception as error:  # an assertion, or a user's operation, may raise any type
            errors.update(dict.fromkeys(operation.output_slots, error))
    return errors


def has_static_shape(variable: Any) -> bool:
    """Return whether the type of `variable` fixes its shape. A slice or a sparse matrix has no such type."""
    if _is_tensor(variable):
        return None not in variable.type.shape and not hasattr(variable.type, "format")
    return hasattr(variable.type, "dtype")


def add_batch_axis(value: Any) -> Any:
    """Append an axis of length 1. Slices, None and sparse matrices are returned unchanged."""
    return np.asarray(value)[..., None] if isinstance(value, np.ndarray | np.generic | int | float) else value


def select_points(value: Any, indices: Any) -> Any:
    """Index the batch axis of `value`. A value with a single point is broadcast."""
    if not isinstance(value, np.ndarray):
        return value
    return value[..., indices if value.shape[-1] > 1 else indices * 0]


def _is_tensor(variable: Any) -> bool:
    return isinstance(variable.type, pt.TensorType)


def _detach_node(node: Any) -> Any:
    """Copy `node` with a distinct new variable for each input."""
    return node.clone_with_new_inputs([variable.type() for variable in node.inputs], strict=False)
