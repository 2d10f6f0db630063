"""Serialise xarray datasets as a netCDF-4 file with h5py.

xarray's own writer takes ten times as long and imports dask, which was a fifth of the CPU time of the default run.
netCDF-4 is HDF5 in which each dimension is a dimension scale, attached to the arrays that use it.
"""

from collections.abc import Mapping
from io import BytesIO

import h5py
import numpy as np
import xarray as xr

# The netCDF library's name for the scale of a dimension without coordinates. Its length follows, in ten characters.
UNLABELLED_SCALE_NAME = "This is a netCDF dimension but not a netCDF variable."


def serialize_groups(groups: Mapping[str, xr.Dataset]) -> bytes:
    """Return the file's content. It is built in memory, because HDF5 crashes the process on a full disk."""
    with h5py.File(buffer := BytesIO(), "w", track_order=True) as file:
        for name, dataset in groups.items():
            _write_dataset(file.create_group(name, track_order=True), dataset)
    return buffer.getvalue()


def _write_dataset(group: h5py.Group, dataset: xr.Dataset) -> None:
    group.attrs.update(dataset.attrs)
    scales = {}
    for dimension, length in dataset.sizes.items():
        if dimension in dataset.variables:
            scales[dimension] = _write_array(group, str(dimension), dataset.variables[dimension].values)
            scales[dimension].make_scale(str(dimension))
        else:
            scales[dimension] = group.create_dataset(str(dimension), (length,), "f4")
            scales[dimension].make_scale(f"{UNLABELLED_SCALE_NAME}{length:10}")
    for name, variable in dataset.variables.items():
        if name not in scales:
            array = _write_array(group, str(name), variable.values)
            for axis, dimension in zip(array.dims, variable.dims):
                axis.attach_scale(scales[dimension])


def _write_array(group: h5py.Group, name: str, values: np.ndarray) -> h5py.Dataset:
    if values.dtype.kind in "OUT":
        return group.create_dataset(name, data=values.astype(object), dtype=h5py.string_dtype())
    if values.dtype != bool:
        return group.create_dataset(name, data=values)
    array = group.create_dataset(name, data=values.astype(np.int8))
    array.attrs["dtype"] = "bool"  # netCDF has no such type, and this is how xarray records it
    return array
