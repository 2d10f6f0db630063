"""What a rule factory may know about the operation that it batches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .operations import Operation, select_points

# Maps inputs to outputs, all with a trailing batch axis. It raises if the operation is undefined at any point.
Rule = Callable[..., Any]


@dataclass(frozen=True)
class LoopRule:
    """A rule that iterates. It computes about `cost` array elements for each point, in `step_count` calls of NumPy."""

    run: Rule
    cost: int
    step_count: int

    def __call__(self, *inputs: Any) -> Any:
        return self.run(*inputs)


@dataclass(frozen=True)
class RuleContext:
    """`inputs` are example values with a batch axis. `output_shape` is that of the first output, without one.

    `create_program` takes the inputs, outputs and examples of a loop's body, and returns its `Program`.
    """

    operation: Operation
    inputs: list[Any]
    varying: list[bool]
    output_shape: tuple[int, ...]
    create_program: Callable[..., Any]

    @property
    def node(self) -> Any:
        return self.operation.node

    @property
    def op(self) -> Any:
        """The operation, or the one that a `Blockwise` repeats over leading axes."""
        return getattr(self.node.op, "core_op", self.node.op)

    @property
    def output_dtype(self) -> str:
        return self.node.outputs[0].dtype

    def get_constant(self, index: int) -> Any:
        """Return input `index` without its batch axis. Raise NotImplementedError if it varies between points."""
        if self.varying[index]:
            raise NotImplementedError(f"input {index} of {self.node.op} varies between points")
        return select_points(self.inputs[index], 0)

    def require_constant_inputs(self, first_index: int) -> None:
        """Raise NotImplementedError if an input from `first_index` onward varies between points."""
        for index in range(first_index, len(self.inputs)):
            self.get_constant(index)

    def get_axes(self) -> tuple[int, ...]:
        """Return the axes of the first input that the operation acts on, as non-negative integers.

        On a batched array, a negative axis or None would address the batch axis.
        """
        ndim = self.node.inputs[0].ndim
        axis = self.op.axis if hasattr(self.op, "axis") else self.get_constant(1)
        return tuple(range(ndim)) if axis is None else tuple(int(index) % ndim for index in np.atleast_1d(axis))


RuleFactory = Callable[[RuleContext], Rule]


def broadcast_batches(arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Broadcast the batch axes of `arrays` to one length."""
    point_count = max(array.shape[-1] for array in arrays)
    return [np.broadcast_to(array, (*array.shape[:-1], point_count)) for array in arrays]
