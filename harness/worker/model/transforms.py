"""The forward transform of a PyMC model, from constrained values to the unconstrained ones that a sampler uses."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph

from .. import compat
from ..graph.batched import Program
from ..graph.graphs import freeze_shared_variables, get_plain_tensor


def unconstrain_variables(model: Any, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Transform the free variables in `values`. Arrays are (draw, ...), and keyed by the name of the random variable.

    A variable is omitted if its transform depends on one that is not in `values`, as a bound may.
    """
    inputs = {rv: rv.type() for rv in model.free_RVs if rv.name in values}
    graphs, replacements = {}, dict(inputs)
    for rv in inputs:
        transform = model.rvs_to_transforms.get(rv)
        graph = transform.forward(rv, *rv.owner.inputs) if transform else rv
        ancestors = set(compat.list_ancestors([graph], blockers=model.basic_RVs))
        replacements |= {parent: model.rvs_to_values[parent] for parent in model.observed_RVs if parent in ancestors}
        if all(parent in inputs for parent in model.free_RVs if parent in ancestors):
            graphs[rv.name] = graph
    if not graphs:
        return {}
    outputs = freeze_shared_variables(clone_replace(list(graphs.values()), replacements))
    if any(get_plain_tensor(rv) is not rv for rv in inputs):  # operations of `pymc.dims` cannot run until lowered
        outputs = rewrite_graph(outputs, include=("lower_xtensor",))
    batches = [np.moveaxis(values[rv.name], 0, -1).astype(rv.dtype) for rv in inputs]
    program = Program(list(inputs.values()), outputs, batches)
    return {name: np.moveaxis(output, -1, 0) for name, output in zip(graphs, program(*batches))}


def build_location_graphs(model: Any) -> list[Any]:
    """Return, for each free variable, the transformed support point of its prior as a function of the value variables.

    It is 0 for a variable that is discrete, has no free ancestor, or whose distribution defines no support point.
    """
    graphs = []
    for rv in model.free_RVs:
        graph = pt.zeros_like(get_plain_tensor(model.rvs_to_values[rv]), dtype="float64")
        ancestors = set(compat.list_ancestors(rv.owner.inputs, blockers=model.basic_RVs))
        if "float" in rv.dtype and get_plain_tensor(rv) is rv and not ancestors.isdisjoint(model.free_RVs):
            with suppress(NotImplementedError):
                location, transform = compat.support_point(rv), model.rvs_to_transforms.get(rv)
                location = transform.forward(location, *rv.owner.inputs) if transform else location
                if rv not in compat.list_ancestors([location], blockers=model.basic_RVs):
                    (location,) = model.replace_rvs_by_values([location])
                    graph = graph + freeze_shared_variables([location])[0]
        graphs.append(graph)
    return graphs
