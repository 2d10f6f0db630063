"""Wrappers for the APIs that differ between PyMC's releases. Each is detected by introspection, not by version."""

import inspect
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
import pytensor


def evaluate_graph(graph: Any) -> Any:
    """Evaluate `graph` without compiling it, which would cost more than one evaluation."""
    return pytensor.function([], graph, mode="FAST_COMPILE")()


def create_data(name: str, value: Any, **options: Any) -> Any:
    """Create data that `pm.set_data` can change."""
    if "mutable" in inspect.signature(pm.Data).parameters:
        options["mutable"] = True
    return pm.Data(name, value, **options)


def add_coord(name: str, values: Any = None, length: int | None = None) -> None:
    """Add a dimension whose length can change."""
    model = pm.modelcontext(None)
    options = {"mutable": True} if "mutable" in inspect.signature(model.add_coord).parameters else {}
    model.add_coord(name, values, length=length, **options)


def get_ordered_transform(kind: str = "univariate") -> Any:
    """Return the transform that orders the last axis of a univariate or a multivariate distribution."""
    transforms = pm.distributions.transforms
    return getattr(transforms, f"{kind}_ordered", None) or transforms.ordered


def get_transform_keyword(transform: Any) -> dict[str, Any]:
    """Return the keyword argument that replaces a distribution's default transform with `transform`."""
    has_default = "default_transform" in inspect.signature(pm.Model.register_rv).parameters
    return {"default_transform" if has_default else "transform": transform}


def extract_correlations(lkj: Any) -> Any:
    """Return the upper-triangle correlations from draws of LKJCorr: a vector, a matrix, or its Cholesky factor."""
    values = np.asarray(lkj)
    if values.ndim == 3:
        return values
    if not np.triu(values, 1).any():
        values = values @ values.swapaxes(-1, -2)
    rows, columns = np.triu_indices(values.shape[-1], 1)
    return values[..., rows, columns]


def create_inference_data(**draws: Any) -> Any:
    """Wrap `draws` as the result of `pm.sample`."""
    if "posterior" in inspect.signature(az.from_dict).parameters:
        return az.from_dict(posterior=draws)
    return az.from_dict({"posterior": draws})
