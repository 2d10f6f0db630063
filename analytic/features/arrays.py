"""Arrays as the scalar quantities that a posterior is made of."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..distributions.scores import Array
from ..variables import get_element_names

# A quantity whose variance given others is less than this fraction of its variance is a function of them.
DEPENDENCE_TOLERANCE = 1e-9


def split_quantities(variables: Mapping[str, ArrayLike], leading_axis_count: int = 0) -> dict[str, Array]:
    """Split arrays into elements such as `x[0,2]`, each of which keeps the first `leading_axis_count` axes."""
    quantities: dict[str, Array] = {}
    for name, array in variables.items():
        values = np.asarray(array)
        names = get_element_names(name, [range(size) for size in values.shape[leading_axis_count:]])
        quantities |= dict(zip(names, np.moveaxis(values.reshape(*values.shape[:leading_axis_count], -1), -1, 0)))
    return quantities


def find_independent_rows(covariance: Array) -> list[int]:
    """Return the indices of the quantities that are not linear functions of earlier ones."""
    residual, indices = covariance.copy(), []
    for k in range(len(residual)):
        if residual[k, k] > DEPENDENCE_TOLERANCE * covariance[k, k]:
            indices.append(k)
            residual -= np.outer(residual[k], residual[k]) / residual[k, k]
    return indices
