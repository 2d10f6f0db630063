"""A hash of what a graph computes, which is the same in every process."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.graph.fg import FunctionGraph
from scipy import sparse

from .graphs import freeze_shared_variables
from .loop_rules import build_derivative_graph
from .operations import get_loop_graph

# The operations of these packages are determined by their names and properties, except for those that wrap a function.
KNOWN_PACKAGES, WRAPPER_OPERATIONS = ("pytensor", "pymc"), ("FromFunctionOp", "JAXOp")


def compute_graph_digest(outputs: list[Any]) -> bytes:
    """Hash the operations, their connections and the constants. Return b"" if an operation runs the user's own code."""
    digest = sha256()
    try:
        for part in _describe_graph(FunctionGraph(outputs=freeze_shared_variables(outputs), clone=False)):
            digest.update(part if isinstance(part, bytes) else repr(part).encode())
    except NotImplementedError:
        return b""
    return digest.digest()


def _describe_graph(graph: Any) -> Iterator[Any]:
    indices = {variable: index for index, variable in enumerate(graph.inputs)}
    yield [(variable.name, str(variable.type)) for variable in graph.inputs]
    for node in graph.toposort():
        yield from _describe_operation(node.op)
        yield from _describe_variables(node.inputs, indices)
        indices.update({variable: index for index, variable in enumerate(node.outputs, len(indices))})
    yield from _describe_variables(graph.outputs, indices)


def _describe_variables(variables: Sequence[Any], indices: dict[Any, int]) -> Iterator[Any]:
    """Yield the index of each variable that is computed, and the value of each constant."""
    for variable in variables:
        value: Any = variable.data if isinstance(variable, Constant) else indices[variable]
        arrays = (*value.tocoo().coords, value.tocoo().data) if sparse.issparse(value) else (value,)
        for array in arrays:
            yield from (array.dtype.str, array.shape, array.tobytes()) if isinstance(array, np.ndarray) else (array,)


def _describe_operation(op: Any) -> Iterator[Any]:
    name = type(op).__name__
    if hasattr(op, "fgraph"):
        yield name, str(getattr(op, "info", ""))
        yield from _describe_graph(get_loop_graph(op))
    elif name == "DifferentialEquation":
        inputs, derivative = build_derivative_graph(op)
        yield op.t0, op.times
        yield from _describe_graph(FunctionGraph(inputs, [derivative]))
    elif type(op).__module__.partition(".")[0] not in KNOWN_PACKAGES or name in WRAPPER_OPERATIONS:
        raise NotImplementedError(name)
    else:
        yield str(op), [str(getattr(op, attribute)) for attribute in getattr(op, "__props__", ())]
        for inner in filter(None, (getattr(op, "core_op", None), getattr(op, "scalar_op", None))):
            yield from _describe_operation(inner)
