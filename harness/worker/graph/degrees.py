"""An upper bound on the polynomial degree of a graph in some of its inputs.

Values at a few points cannot show the degree: the log density of a mixture is quadratic, to the last digit, everywhere
except near a distant component, and an odd function has no curvature at 0. The graph shows it everywhere.
"""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.graph.fg import FunctionGraph

from .graphs import get_operation_names
from .operations import SHAPE_OPERATIONS, get_inner_graph

# Operations by the name of their class, or of one that it derives from.
LINEAR_OPERATIONS = {
    *("Add", "Sub", "Neg", "Identity", "Second", "Sum", "CumOp"),
    *("DimShuffle", "Alloc", "AllocDiag", "ExtractDiag", "MakeVector", "Join", "Split", "JoinDims", "SplitDims"),
    *("Reshape", "SpecifyShape", "TypeCastingOp", "ViewOp", "Unbroadcast", "ScalarFromTensor", "TensorFromScalar"),
    *("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"),
    *("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"),
}
PRODUCT_OPERATIONS = {"Mul", "Dot", "Convolve1d", "StructuredDot"}
# These are linear in their other inputs while the input at this index is constant.
CONSTANT_INPUT_INDEX = {"TrueDiv": 1, "Switch": 0, "SolveBase": 0, "SolveTriangular": 0, "CholeskySolve": 0}


def compute_degrees(outputs: Sequence[Any], input_degrees: dict[Any, float]) -> list[float]:
    """Return each output's degree: 0 if it does not depend on `input_degrees`, and infinity if it is no polynomial.

    A check that only sets a log density to -inf does not change the degree. The caller must verify, on draws, that it
    cuts off no mass.
    """
    degrees = dict(input_degrees)
    for node in FunctionGraph(outputs=list(outputs), clone=False).toposort():
        degrees.update(zip(node.outputs, _propagate_degrees(node, [degrees.get(x, 0) for x in node.inputs])))
    return [degrees.get(output, 0) for output in outputs]


def _propagate_degrees(node: Any, degrees: list[float]) -> list[float]:
    names, max_degree = get_operation_names(node), max(degrees, default=0)
    degree: float
    if max_degree == 0 or names & set(SHAPE_OPERATIONS):
        degree = 0
    elif "CheckAndRaise" in names:
        degree = degrees[0]
    elif "Switch" in names and any(map(_is_minus_infinity, node.inputs[1:])):
        degree = max(degrees[1:])
    elif names & LINEAR_OPERATIONS or any(
        degrees[index] == 0 for name, index in CONSTANT_INPUT_INDEX.items() if name in names
    ):
        degree = max_degree
    elif names & PRODUCT_OPERATIONS:
        degree = sum(degrees)
    elif "Sqr" in names or ("Pow" in names and _equals_constant(node.inputs[1], 2)):
        degree = 2 * max_degree
    elif graph := get_inner_graph(getattr(node.op, "core_op", node.op)):
        return compute_degrees(graph.outputs, dict(zip(graph.inputs, degrees)))
    else:
        degree = inf
    return [degree] * len(node.outputs)


def _is_minus_infinity(variable: Any) -> bool:
    return _equals_constant(variable, -np.inf)


def _equals_constant(variable: Any, value: float) -> bool:
    return isinstance(variable, Constant) and bool(np.all(variable.data == value))
