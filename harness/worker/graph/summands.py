"""The sums inside a log density: its additive terms, and the components of its mixtures."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.fg import FunctionGraph

from .graphs import get_operation_names


def split_terms(term: Any) -> list[Any]:
    """Return tensors whose elements add up to the sum of `term`. A Potential is often a sum over independent groups."""
    node = term.owner
    names = get_operation_names(node) if node else set()
    if "Sum" in names:
        return split_terms(node.inputs[0])
    if not names or term.ndim:
        return [term]
    if "Add" in names:
        return [part for operand in node.inputs for part in split_terms(operand)]
    if "Neg" in names:
        return [-part for part in split_terms(node.inputs[0])]
    if "Sub" in names:
        return [*split_terms(node.inputs[0]), *(-part for part in split_terms(node.inputs[1]))]
    if "Dot" in names:
        return [node.inputs[0] * node.inputs[1]]
    factors = [operand for operand in node.inputs if not isinstance(operand, Constant)]
    if "Mul" in names and len(factors) == 1:
        constants = [operand for operand in node.inputs if operand is not factors[0]]
        return [pt.mul(part, *constants) for part in split_terms(factors[0])]
    return [term]


def find_mixtures(terms: Sequence[Any]) -> Iterator[Any]:
    """Yield the exponents of each logarithm of a sum of exponentials, with the components along the first axis."""
    for node in FunctionGraph(outputs=list(terms), clone=False).toposort():
        names = get_operation_names(node)
        if "LogAddExp" in names:
            yield pt.stack(pt.broadcast_arrays(*node.inputs))
        elif "LogSumExp" in names:
            yield from _move_summed_axis_first(node.inputs[0], node.op.axis)
        elif "Log" in names and (total := node.inputs[0].owner):
            exponents = [_remove_exponential(operand) for operand in total.inputs]
            if any(exponent is None for exponent in exponents):
                continue
            if "Add" in get_operation_names(total):
                yield pt.stack(pt.broadcast_arrays(*exponents))
            elif "Sum" in get_operation_names(total):
                yield from _move_summed_axis_first(exponents[0], total.op.axis)


def _move_summed_axis_first(exponents: Any, axes: Sequence[int] | None) -> Iterator[Any]:
    axes = range(exponents.ndim) if axes is None else axes
    if len(axes) == 1:
        yield pt.moveaxis(exponents, axes[0], 0)


def _remove_exponential(summand: Any) -> Any:
    """Return the logarithm of exp(x) or of a multiple of it, without underflow, or None for any other `summand`."""
    names = get_operation_names(summand.owner) if summand.owner else set()
    if "Exp" in names:
        return summand.owner.inputs[0]
    if not names & {"Mul", "TrueDiv"}:
        return None
    operands = summand.owner.inputs
    exponents = [_remove_exponential(operand) for operand in operands]
    if all(exponent is None for exponent in exponents):
        return None
    logs = [pt.log(operand) if exponent is None else exponent for operand, exponent in zip(operands, exponents)]
    return reduce(pt.add if "Mul" in names else pt.sub, logs)
