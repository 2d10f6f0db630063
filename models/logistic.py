"""Logistic regression under the flat prior or, given one, a normal prior."""

from collections.abc import Sequence

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorLike


def model(
    X: TensorLike,
    y: TensorLike,
    trials: TensorLike,
    names: Sequence[str],
    beta0: TensorLike | None = None,
    V0: TensorLike | None = None,
) -> pm.Model:
    with pm.Model(coords={"coefficient": names}) as logistic:
        if V0 is None:
            beta = pm.Flat("beta", dims="coefficient")
        else:
            beta = pm.MvNormal("beta", mu=beta0, chol=pt.linalg.cholesky(V0), dims="coefficient")
        pm.Binomial("y", n=trials, logit_p=pm.math.dot(X, beta), observed=y)
    return logistic
