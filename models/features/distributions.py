"""Any distribution by its name."""

from typing import Any

import numpy as np
import pymc as pm

from .compat import evaluate_graph


def each_parameter_in_turn(distribution: str, vectors: dict[str, Any]) -> None:
    """Add one variable of `distribution` for each of `vectors`, and one with scalar parameters and a shape.

    Each of the former has one parameter as a vector, and the first values of the others.
    """
    constructor = getattr(pm, distribution)
    scalars = {name: values[0] for name, values in vectors.items()}
    for name, values in vectors.items():
        constructor(f"by_{name}", **{**scalars, name: values})
    constructor("by_shape", **scalars, shape=2)


def one_variable(distribution: str, parameters: dict[str, Any]) -> None:
    """Add the variable x of `distribution` with `parameters`."""
    getattr(pm, distribution)("x", **parameters)


def densities(distribution: str, vectors: dict[str, Any], values: Any, levels: Any, bounds: Any) -> dict[str, Any]:
    """Evaluate the log density and log CDF of `distribution`; with `bounds`, also its quantiles and bounded forms.

    In each result, rows are the `values` or `levels`, and columns are the parameters. An unsupported one is None.
    """

    def create_distribution() -> Any:
        return getattr(pm, distribution).dist(**vectors)

    value_column = np.reshape(values, (-1, 1))
    functions = {
        "logp": lambda: pm.logp(create_distribution(), value_column),
        "logcdf": lambda: pm.logcdf(create_distribution(), value_column),
    }
    if bounds:
        functions["icdf"] = lambda: pm.icdf(create_distribution(), np.reshape(levels, (-1, 1)))
        functions["truncated logp"] = lambda: pm.logp(pm.Truncated.dist(create_distribution(), *bounds), value_column)
        functions["censored logp"] = lambda: pm.logp(pm.Censored.dist(create_distribution(), *bounds), value_column)
    results = {}
    for name, function in functions.items():
        try:
            results[name] = evaluate_graph(function())
        except NotImplementedError:
            results[name] = None
        except TypeError as error:
            if "expects a scalar value" not in str(error):
                raise
            results[name] = None
    return results
