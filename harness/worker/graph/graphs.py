"""Prepare a model's graphs to be evaluated without compiling."""

from typing import Any

import numpy as np
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import EquilibriumGraphRewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor.rewriting.math import local_mul_specialize, log1p_neg_sigmoid


def get_plain_tensor(variable: Any) -> Any:
    """Return `variable` without the named axes that `pymc.dims` gives a tensor."""
    return variable.values if type(variable.type).__name__ == "XTensorType" else variable


def get_operation_names(node: Any) -> set[str]:
    """Return the class names of a node's operation, of the one that it applies elementwise or blockwise, and of their
    bases. Operations are identified by name because their modules differ between releases."""
    core = getattr(node.op, "core_op", node.op)
    names = {base.__name__ for op in (core, getattr(core, "scalar_op", None)) for base in type(op).__mro__}
    return names & {"Sum"} if "CAReduce" in names else names  # a reduction is not applied elementwise


def freeze_shared_variables(outputs: list[Any]) -> list[Any]:
    """Return the graph with `pm.Data` and the lengths of dims as constants."""
    outputs = [get_plain_tensor(output) for output in outputs]
    inputs = FunctionGraph(outputs=outputs, clone=False).inputs
    shared = [variable for variable in inputs if hasattr(variable, "get_value")]
    if any(isinstance(variable.get_value(borrow=True), np.random.Generator) for variable in shared):
        raise NotImplementedError("it draws random numbers, as a minibatch or a simulator does")
    return clone_replace(outputs, {variable: variable.type.make_constant(variable.get_value()) for variable in shared})


def stabilize_graph(outputs: list[Any]) -> list[Any]:
    """Apply only the rewrites for numerical stability, such as log(1 + x) to log1p(x). A sampler applies many more."""
    graph = FunctionGraph(outputs=outputs, copy_inputs=False)
    rewrite_graph(graph, include=("canonicalize", "stabilize"), exclude=("local_remove_check_parameter",))
    # Canonical form writes log1p(-sigmoid(x)) with a product by -1, which "stabilize" does not match. Otherwise the
    # density of a logit-transformed variable is lost above x = 37.
    EquilibriumGraphRewriter([local_mul_specialize, log1p_neg_sigmoid], max_use_ratio=10).rewrite(graph)
    return list(graph.outputs)
