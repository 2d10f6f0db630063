"""The values that a model's discrete variables can take."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from .. import compat
from .flat import FlatModel

# Represents an infinite bound. Floating point holds every integer up to here, and so does a `range`'s length.
UNBOUNDED = 2**53

# The lowest and highest value of each distribution, from its parameters in PyMC's order.
_BOUND_FUNCTIONS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "bernoulli": lambda p: (0, 1),
    "categorical": lambda p: (0, p.shape[-1] - 1),
    "discrete_uniform": lambda lower, upper: (lower, upper),
    "binomial": lambda n, p: (0, n),
    "beta_binomial": lambda n, a, b: (0, n),
    "hypergeometric": lambda good, bad, n: (pt.maximum(0, n - bad), pt.minimum(good, n)),
    "poisson": lambda mean: (0, UNBOUNDED),
    "negative_binomial": lambda n, p: (0, UNBOUNDED),
    "geometric": lambda p: (1, UNBOUNDED),
}


def find_discrete_supports(flat: FlatModel) -> list[range | None]:
    """Return, for each entry of the flat vector, a range that holds all its values, or None if it is continuous."""
    supports: list[range | None] = [None] * flat.dimension
    model = flat.model
    for value in model.discrete_value_vars:
        rv, span = model.values_to_rvs[value], flat.slices[value.name]
        lower, upper = (np.broadcast_to(bound, flat.shapes[value.name]).ravel() for bound in _compute_bounds(model, rv))
        supports[span] = [range(int(low), int(high) + 1) for low, high in zip(lower, upper)]
    return supports


def _compute_bounds(model: Any, rv: Any) -> list[Any]:
    """Return the lower and upper bound of `rv`. One that depends on another variable counts as infinite."""
    default_bounds = (-UNBOUNDED, UNBOUNDED)
    get_bounds = _BOUND_FUNCTIONS.get(getattr(rv.owner.op, "name", None) or "")
    if get_bounds is None:
        return list(default_bounds)
    bounds = []
    for bound, fallback in zip(get_bounds(*compat.get_distribution_parameters(rv)), default_bounds):
        # This optimisation removes the dependence of a shape on the random values.
        function = pytensor.function([], pt.as_tensor(bound), mode=compat.INTERPRETED.including("ShapeOpt"))
        is_random = any(x.implicit and hasattr(x.value, "bit_generator") for x in function.maker.inputs)
        bounds.append(fallback if is_random else function())
    return bounds
