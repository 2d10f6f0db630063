"""How PyTensor's operations act on arrays that carry many points along a trailing batch axis.

Each factory makes the rule of one node. Operations are identified by class name, because their modules differ between
releases. A factory raises on a form that it does not cover, which includes every form whose output shape can vary.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import linalg, special

from .index_rules import make_subtensor_rule, make_update_rule
from .loop_rules import make_differential_equation_rule, make_scan_rule
from .rule_context import Rule, RuleContext, RuleFactory, broadcast_batches

# Up to this order, substitution across all the points at once is faster than a LAPACK call for each.
MAX_CHOLESKY_ORDER = 64
# Up to this axis length, einsum over the batch axis is faster than a BLAS call for each point.
MAX_EINSUM_LENGTH = 4


def get_rule_factories(node: Any) -> list[RuleFactory]:
    """Return the factories that may batch `node`, in order of preference."""
    names = [base.__name__ for base in type(node.op).__mro__]
    if "Blockwise" in names:
        names = [name for base in type(node.op.core_op).__mro__ if (name := base.__name__) in BLOCKWISE_OPERATIONS]
    return [factory for name in names for factory in RULE_FACTORIES.get(name, ())]


def _compute_switch(condition: np.ndarray, if_true: np.ndarray, if_false: np.ndarray) -> np.ndarray:
    """Return `np.where(condition, if_true, if_false)`, or a view of one branch if `condition` is uniform.

    Most switches guard a domain, and select one branch for all elements.
    """
    shape = np.broadcast_shapes(condition.shape, if_true.shape, if_false.shape)
    if condition.all():
        return np.broadcast_to(if_true, shape)
    return np.where(condition, if_true, if_false) if condition.any() else np.broadcast_to(if_false, shape)


def _compute_softplus(x: np.ndarray) -> np.ndarray:
    tail = np.abs(x)
    np.log1p(np.exp(np.negative(tail, out=tail), out=tail), out=tail)
    return np.add(tail, np.maximum(x, 0), out=tail)


# PyTensor calls Python once for each element of these, or has a slower implementation.
ELEMENTWISE_FUNCTIONS: dict[str, Rule] = {
    "Switch": _compute_switch,
    "Softplus": _compute_softplus,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "Second": lambda like, value: np.broadcast_arrays(like, value)[1],
    "Identity": lambda x: x,
    "Cast": lambda x: x,
    "Clip": lambda x, lower, upper: np.where(x < lower, lower, np.where(x > upper, upper, x)),
    "Reciprocal": lambda x: 1 / x,
    "Pow": lambda x, power: np.square(x) if power.size == 1 and power.item() == 2 else x**power,
    "Psi": special.psi,
    "Erfcx": special.erfcx,
}
VARIADIC_UFUNCS = {"Add": np.add, "Mul": np.multiply}


def make_elementwise_rule(context: RuleContext) -> Rule:
    scalar_op, dtype = context.op.scalar_op, context.output_dtype
    name = type(scalar_op).__name__
    if name in VARIADIC_UFUNCS and len(context.inputs) == 2:
        return partial(VARIADIC_UFUNCS[name], dtype=dtype)
    if name in VARIADIC_UFUNCS:
        # Combining the smallest terms first minimises the size of the intermediate arrays.
        return lambda *terms: reduce(partial(VARIADIC_UFUNCS[name], dtype=dtype), sorted(terms, key=np.size))
    function = ELEMENTWISE_FUNCTIONS.get(name) or getattr(np, scalar_op.nfunc_spec[0])
    if dtype.startswith("float") and all(variable.dtype[0] in "biu" for variable in context.node.inputs):
        # NumPy would compute on small integers in float16.
        return lambda *inputs: function(*[x.astype(dtype) for x in inputs]).astype(dtype, copy=False)
    return lambda *inputs: function(*inputs).astype(dtype, copy=False)


def make_native_elementwise_rule(context: RuleContext) -> Rule:
    """Return a rule that passes the batched arrays to `Elemwise.perform`, which has no axis argument."""
    return lambda *inputs: context.operation.perform(inputs)


def make_reduction_rule(context: RuleContext) -> Rule:
    return partial(context.op.ufunc.reduce, axis=context.get_axes(), dtype=context.output_dtype)


def make_softmax_rule(function: Callable[..., np.ndarray], context: RuleContext) -> Rule:
    return partial(function, axis=context.get_axes())


def make_single_axis_rule(function: Callable[..., np.ndarray], context: RuleContext) -> Rule:
    """Return a rule that applies `function`, such as `np.sort`, along the operation's only axis."""
    (axis,) = context.get_axes()
    options = {"kind": context.op.kind} if hasattr(context.op, "kind") else {}
    return lambda x, *_: function(x, axis=axis, **options).astype(context.output_dtype, copy=False)


def make_cumulative_rule(context: RuleContext) -> Rule:
    return make_single_axis_rule(np.cumsum if context.op.mode == "add" else np.cumprod, context)


def make_dimshuffle_rule(context: RuleContext) -> Rule:
    order = [*context.op.shuffle, *context.op.drop, context.node.inputs[0].ndim]
    return lambda x: x.transpose(order).reshape(*context.output_shape, x.shape[-1])


def make_reshape_rule(context: RuleContext) -> Rule:
    context.require_constant_inputs(first_index=1)
    return lambda x, *_: x.reshape(*context.output_shape, x.shape[-1])


def make_alloc_rule(context: RuleContext) -> Rule:
    context.require_constant_inputs(first_index=1)
    return lambda x, *_: np.broadcast_to(x, (*context.output_shape, x.shape[-1]))


def make_assertion_rule(_context: RuleContext) -> Rule:
    def check_conditions(x: np.ndarray, *conditions: np.ndarray) -> np.ndarray:
        if not all(condition.all() for condition in conditions):
            raise ValueError("a condition is false")
        return broadcast_batches([x, *conditions])[0]

    return check_conditions


def make_vector_rule(context: RuleContext) -> Rule:
    """Return the rule of `MakeVector`, which stacks scalars into a vector."""
    return lambda *scalars: np.stack(np.broadcast_arrays(*scalars)).astype(context.output_dtype)


def make_rearrangement_rule(context: RuleContext) -> Rule:
    """Return the rule of an operation that only moves elements, such as `Join` or `Split`.

    Applying the operation to the flat indices of its inputs gives the source of each output element.
    """
    is_join = context.operation.name == "Join"
    is_data = [variable.ndim > 0 if is_join else index == 0 for index, variable in enumerate(context.node.inputs)]
    numbered_inputs, element_count = [], 0
    for index, value in enumerate(context.inputs):
        if is_data[index]:
            size = value[..., 0].size
            numbered_inputs.append(element_count + np.arange(size, dtype=value.dtype).reshape(value.shape[:-1]))
            element_count += size
        else:
            numbered_inputs.append(context.get_constant(index))
    sources = [output.astype(np.intp) for output in context.operation.perform(numbered_inputs)]

    def gather_elements(*inputs: Any) -> list[np.ndarray]:
        data = [value.reshape(-1, value.shape[-1]) for value, selected in zip(inputs, is_data) if selected]
        elements = np.concatenate(broadcast_batches(data))
        return [elements[source] for source in sources]

    return gather_elements


def make_diagonal_rule(context: RuleContext) -> Rule:
    """Return the rule of `AllocDiag`, which builds a diagonal matrix from a vector."""
    return lambda x: np.where(np.eye(context.output_shape[-1], dtype=bool)[..., None], x[..., None, :, :], 0)


def make_dot_rule(context: RuleContext) -> Rule:
    shape = context.output_shape
    left_ndim, right_ndim = (variable.ndim for variable in context.node.inputs)
    if not context.varying[0] and right_ndim <= 2:
        matrix = np.ascontiguousarray(context.get_constant(0), dtype=context.output_dtype)
        return lambda _, b: (matrix @ b.reshape(len(b), -1)).reshape(*shape, -1)
    if not context.varying[1] and right_ndim <= 2:
        matrix = np.ascontiguousarray(context.get_constant(1).T, dtype=context.output_dtype)
        return lambda a, _: (matrix @ a).reshape(*shape, -1)

    def multiply_matrices(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a, b = (a[None] if left_ndim == 1 else a), (b[:, None] if right_ndim == 1 else b)
        if a.ndim == b.ndim == 3 and a.shape[-1] == 1:  # one matrix for all the points
            return (a[..., 0] @ b.reshape(len(b), -1)).reshape(*shape, -1)
        if a.ndim == b.ndim == 3 and b.shape[-1] == 1:
            return (b[..., 0].T @ a).reshape(*shape, -1)
        if min(a.shape[-3], a.shape[-2], b.shape[-2]) <= MAX_EINSUM_LENGTH:
            return np.einsum("...ijp,...jkp->...ikp", a, b).reshape(*shape, -1)
        a, b = (np.ascontiguousarray(np.moveaxis(array, -1, 0)) for array in (a, b))
        return np.moveaxis(a @ b, 0, -1).reshape(*shape, -1)

    return multiply_matrices


def make_cholesky_rule(context: RuleContext) -> Rule:
    """Return the rule of a lower Cholesky factor.

    As in PyTensor, the factor is all NaN unless the matrix is positive definite.
    """
    if context.output_shape[-1] > MAX_CHOLESKY_ORDER or not context.op.lower:
        raise NotImplementedError(f"an upper factor, or an order above {MAX_CHOLESKY_ORDER}")

    def compute_cholesky(a: np.ndarray) -> np.ndarray:
        root = np.zeros_like(a)
        for j in range(a.shape[-2]):
            column = a[..., j:, j, :] - np.einsum("...ikp,...kp->...ip", root[..., j:, :j, :], root[..., j, :j, :])
            root[..., j:, j, :] = column / np.sqrt(column[..., :1, :])
        is_definite = root[..., -1:, -1:, :] > 0  # NaN from any earlier pivot reaches the last one
        return root if is_definite.all() else np.where(is_definite, root, np.nan)

    return compute_cholesky


def make_triangular_solve_rule(context: RuleContext) -> Rule:
    """Return the rule of `SolveTriangular`, which uses forward or back substitution, one row at a time."""
    op, order = context.op, context.inputs[0].shape[-2]
    if op.unit_diagonal or getattr(op, "trans", 0):
        raise NotImplementedError("unit_diagonal or trans")

    def solve_triangular(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        b = b[..., None, :] if op.b_ndim == 1 else b
        if a.ndim == b.ndim == 3 and a.shape[-1] == 1:  # one matrix for all the points
            x = linalg.solve_triangular(a[..., 0], b.reshape(order, -1), lower=op.lower, check_finite=False)
            return x.reshape(*context.output_shape, -1)
        x = np.zeros((*np.broadcast_shapes(a.shape[:-3], b.shape[:-3]), *b.shape[-3:-1], max(a.shape[-1], b.shape[-1])))
        for i in range(order) if op.lower else reversed(range(order)):
            solved = slice(0, i) if op.lower else slice(i + 1, order)
            partial_sum = np.einsum("...jp,...jkp->...kp", a[..., i, solved, :], x[..., solved, :, :])
            x[..., i, :, :] = (b[..., i, :, :] - partial_sum) / a[..., i, i, None, :]
        return x.reshape(*context.output_shape, -1)

    return solve_triangular


RESHAPING_OPERATIONS = (
    *("Reshape", "SpecifyShape", "ViewOp", "Unbroadcast", "JoinDims", "SplitDims"),
    *("ScalarFromTensor", "TensorFromScalar", "DeepCopyOp", "TypeCastingOp"),
)
RULE_FACTORIES: dict[str, list[RuleFactory]] = {
    "Elemwise": [make_elementwise_rule, make_native_elementwise_rule],
    "CAReduce": [make_reduction_rule],
    "DimShuffle": [make_dimshuffle_rule],
    "Alloc": [make_alloc_rule],
    "CheckAndRaise": [make_assertion_rule],
    "MakeVector": [make_vector_rule],
    "Dot": [make_dot_rule],
    "Cholesky": [make_cholesky_rule],
    "SolveTriangular": [make_triangular_solve_rule],
    "AllocDiag": [make_diagonal_rule],
    "Scan": [make_scan_rule],
    "DifferentialEquation": [make_differential_equation_rule],
    "CumOp": [make_cumulative_rule],
    "Softmax": [partial(make_softmax_rule, special.softmax)],
    "LogSoftmax": [partial(make_softmax_rule, special.log_softmax)],
    "SortOp": [partial(make_single_axis_rule, np.sort)],
    "ArgSortOp": [partial(make_single_axis_rule, np.argsort)],
    "Argmax": [partial(make_single_axis_rule, np.argmax)],
    **{name: [make_reshape_rule] for name in RESHAPING_OPERATIONS},
    **{name: [make_subtensor_rule] for name in ("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")},
    **{name: [make_update_rule] for name in ("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1")},
    **{name: [make_rearrangement_rule] for name in ("Join", "Split", "ExtractDiag")},
}
# The rules of these operations also hold when a `Blockwise` repeats them over leading axes.
BLOCKWISE_OPERATIONS = ("AllocDiag", "Dot", "Cholesky", "SolveTriangular")
