"""What a sampler returns, and its conversion to a labelled dataset."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from ...draws.alignment import align_elements
from ...draws.builder import DrawsBuilder, move_chain_and_draw_first
from ...draws.statistics import STATISTIC_NAMES
from .. import compat


@dataclass
class SamplerOutput:
    """`posterior` is a dataset; `idata` is what the sampler returned, if it made one.

    The other fields are those of `protocol.SampleResponse`.
    """

    posterior: Any
    stats: dict[str, Any] = field(default_factory=dict)
    seconds: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    idata: Any = None
    log_evidence: list[float] = field(default_factory=list)
    gradient_count: int = 0
    received_chain_count: bool = True
    received_draw_count: bool = True


def convert_idata(idata: Any) -> SamplerOutput:
    posterior, stats = compat.get_group(idata, "posterior"), compat.get_group(idata, "sample_stats")
    attributes = {**getattr(idata, "attrs", {}), **getattr(stats, "attrs", {}), **posterior.attrs}
    settings = {"sampler": attributes.get("inference_library"), "tune": attributes.get("tuning_steps")}
    statistics = {name: stats[name].values for name in getattr(stats, "data_vars", ()) if name in STATISTIC_NAMES}
    return SamplerOutput(posterior, statistics, attributes.get("sampling_time"), settings, idata)


def build_dataset(model: Any, arrays: dict[str, Any]) -> Any:
    """Return a dataset of (chain, draw, ...) arrays, with the model's names for any further dimensions."""
    variables: dict[str, Any] = {}
    coords: dict[str, Any] = {}
    for name, values in arrays.items():
        model_dims = [*model.named_vars_to_dims.get(name, ()), *[None] * values.ndim][: values.ndim - 2]
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(model_dims)]
        variables[name] = (("chain", "draw", *dims), values)
        coords |= {dim: list(model.coords[dim]) for dim in dims if model.coords.get(dim) is not None}
    chains, draws = next(iter(arrays.values())).shape[:2]
    return xr.Dataset(variables, {"chain": np.arange(chains), "draw": np.arange(draws), **coords})


def convert_mapping(model: Any, arrays: Mapping[str, Any]) -> Any:
    """Return a dataset in which DataArrays keep their own dimensions and labels, and other arrays get the model's."""
    labelled = {name: array for name, array in arrays.items() if {"chain", "draw"} <= set(getattr(array, "dims", ()))}
    plain_arrays = {
        name: np.atleast_2d(np.asarray(array, float)) for name, array in arrays.items() if name not in labelled
    }
    if not labelled:
        return build_dataset(model, plain_arrays)
    unlabelled = {
        name: (("chain", "draw", *(f"{name}_dim_{axis}" for axis in range(values.ndim - 2))), values)
        for name, values in plain_arrays.items()
    }
    return xr.merge([array.rename(name) for name, array in labelled.items()], join="exact").assign(unlabelled)


def align_to_model(output: SamplerOutput, model: Any) -> SamplerOutput:
    """Put the free variables in the model's order of dimensions and labels, since PyMC reads draws by position."""
    arrays, is_reordered = {}, False
    for name in (variable.name for variable in model.free_RVs):
        supplied, expected = DrawsBuilder(), DrawsBuilder()
        supplied.add_labelled_array(name, output.posterior[name])
        values = move_chain_and_draw_first(output.posterior[name].values, output.posterior[name].dims)
        dims = model.named_vars_to_dims.get(name) or ()
        if dims and all(model.coords.get(dim) is not None for dim in dims):
            shape = [len(model.coords[dim]) for dim in dims]
            expected.add_array(name, np.empty((1, 1, *shape)), dims, model.coords)
            sources = align_elements(supplied.layouts[name], expected.layouts[name], require_same_names=False)
            is_reordered |= tuple(sources.values()) != supplied.layouts[name].elements
            values = np.stack([supplied.arrays[source] for source in sources.values()], axis=-1)
            values = values.reshape(*values.shape[:2], *shape)
        arrays[name] = values
    return replace(output, posterior=build_dataset(model, arrays), idata=None) if is_reordered else output
