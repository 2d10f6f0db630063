"""Derivatives through the operations that hold a graph of their own: loops, branches and wrapped functions."""

from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.ifelse import ifelse
from pytensor.scan.utils import until


def evaluate_rewritten(x: Any, at: Any, **graphs: Any) -> dict[str, Any]:
    # The Python back end cannot run a fused operation with many inputs.
    mode = pytensor.compile.mode.Mode("py", "fast_run").excluding("fusion")
    return dict(zip(graphs, pytensor.function([x], list(graphs.values()), mode=mode)(at)))


def build_recurrence(start: Any, rate: Any, inputs: Any) -> Any:
    (path, totals), _ = pytensor.scan(
        lambda increment, before, last, total, rate: (pt.tanh(rate * last * before + increment), total + rate * last),
        sequences=[inputs],
        outputs_info=[{"initial": start, "taps": [-2, -1]}, start[0]],
        non_sequences=[rate],
    )
    return pt.sum(path**2) + totals[-1]


def recurrence_gradient(at: Any) -> dict[str, Any]:
    """Evaluate the gradient of a recurrence in a scan."""
    x = pt.vector()
    return evaluate_rewritten(x, at, gradient=pytensor.grad(build_recurrence(x[:2], x[2], x[3:]), x))


def recurrence_curvature(at: Any) -> dict[str, Any]:
    """Evaluate two rows of the Hessian of a recurrence in a scan.

    The first gradient is of all the inputs, and only one part of it is used.
    """
    x = pt.vector()
    parts = [x[:2], x[2], x[3:]]
    by_start, by_rate, _ = pytensor.grad(build_recurrence(*parts), parts)
    return evaluate_rewritten(x, at, by_start=pytensor.grad(by_start[1], x), by_rate=pytensor.grad(by_rate, x))


def stopped_recurrence(at: Any, enough: float) -> dict[str, Any]:
    """Evaluate the gradient of a scan that stops when its state exceeds `enough`."""

    def step(increment: Any, last: Any) -> tuple[Any, Any]:
        new = 1.3 * last + increment**2
        return new, until(new > enough)

    x = pt.vector()
    path, _ = pytensor.scan(step, sequences=[x[1:]], outputs_info=[x[0]])
    return evaluate_rewritten(x, at, gradient=pytensor.grad(pt.sin(path).sum(), x))


def wrapped(at: Any) -> dict[str, Any]:
    """Evaluate the gradients of an OpFromGraph with two outputs.

    One output is computed from the other, and the cost uses both or one.
    """
    inner, x = pt.vector(), pt.vector()
    exponential = pt.exp(inner)
    first, second = OpFromGraph([inner], [exponential, pt.cumsum(exponential * inner)])(x)
    both, one = pt.sin(first).sum() + pt.cos(second).sum(), pt.cos(second).sum()
    return evaluate_rewritten(x, at, both=pytensor.grad(both, x), one=pytensor.grad(one, x))


def branched(at: Any) -> dict[str, Any]:
    """Evaluate the gradient of a cost that contains `ifelse`."""
    x = pt.vector()
    cost = sum(ifelse(x[k] > 0, pt.sin(x * x[k]), pt.exp(x / 3)).sum() for k in range(2))
    return evaluate_rewritten(x, at, gradient=pytensor.grad(cost, x))


def matrices(at: Any) -> dict[str, Any]:
    """Evaluate the Jacobian of a vector function, and the Hessian of its squared norm."""
    x = pt.vector()
    y = pt.cumsum(pt.tanh(x)) * x[::-1]
    return evaluate_rewritten(
        x, at, jacobian=pytensor.gradient.jacobian(y, x), hessian=pytensor.gradient.hessian(y @ y, x)
    )
