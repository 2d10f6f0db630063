"""Elementwise inversion of an increasing function."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .scores import Array

# The functions that are inverted return normal scores or standardised values, so the tolerance is absolute.
TOLERANCE = 1e-12


def solve_increasing(
    function: Callable[..., Array], target: ArrayLike, lower: ArrayLike, upper: ArrayLike, *args: Array
) -> Array:
    """Solve `function(x, *args) = target` elementwise, with `scipy.optimize.elementwise.find_root`.

    Parameters
    ----------
    function
        Elementwise and increasing in x. It is called on the unconverged elements only, so any array that varies by
        element must be passed in `args`.
    target
        The values to solve for. One outside the range of `function` on the bracket gives the nearer end.
    lower, upper
        The bracket of x.
    """
    from scipy.optimize.elementwise import find_root  # slow to import, and closed forms do not need it

    def compute_residual(x: Array, target: Array, *args: Array) -> Array:
        return function(x, *args) - target

    target, lower, upper = np.broadcast_arrays(target, lower, upper)
    target = np.clip(target, function(lower, *args), function(upper, *args))
    return find_root(compute_residual, (lower, upper), args=(target, *args), tolerances={"fatol": TOLERANCE}).x
