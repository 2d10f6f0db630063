"""Under a flat prior, collinear predictors leave a regression's posterior improper."""

import numpy as np

from ..distributions.scores import Array
from ..posterior import ImproperPosterior

# A column is collinear when its residual on the earlier ones is less than this fraction of its norm.
COLLINEARITY_TOLERANCE = 1e-12


def validate_full_rank(factor: Array, names: tuple[str, ...]) -> None:
    """Raise ImproperPosterior if the columns `names` are collinear. `factor` is the R of their QR decomposition."""
    is_dependent = np.abs(np.diag(factor)) <= COLLINEARITY_TOLERANCE * np.linalg.norm(factor, axis=0)
    if is_dependent.any():
        name = names[is_dependent.argmax()]
        raise ImproperPosterior(f"the columns are collinear: {name!r} is a combination of those before it")
