"""Draws held on disk as arrays: ArviZ's netCDF, zarr and JSON, emcee's HDF5, and npz."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ..draws.builder import DrawsBuilder
from ..draws.record import Draws, DrawsSource
from ..errors import InputError
from .draw_arrays import DRAW_GROUPS, NamedArray, read_datasets, read_groups, read_mapping
from .selection import MAX_VALUE_COUNT, RequestedNames, is_requested

# The keys of ArviZ's JSON that are not groups.
_JSON_METADATA = re.compile(r"coords|(pred_)?dims|(.*_)?attrs")
# emcee's name for its array of (step, walker, parameter).
_EMCEE_ARRAY = "chain"


def is_json_draws(path: Path) -> bool:
    """Return whether `path` is ArviZ's JSON or an object of arrays. A run's results.json is neither."""
    try:
        document = json.loads(path.read_bytes())
    except ValueError, RecursionError:
        return False
    if not isinstance(document, dict) or not document:
        return False
    return "posterior" in document or all(
        isinstance(value, list) and value and not isinstance(value[0], dict) for value in document.values()
    )


def read_hdf5(path: Path, requested: RequestedNames) -> Draws:
    """Read a netCDF file, or the HDF5 file of emcee."""
    import h5py

    with _convert_read_errors(path, "ArviZ netCDF"):
        if not h5py.is_hdf5(path):
            return _read_with_xarray(path, requested, engine="scipy")  # netCDF 3
        with h5py.File(path, "r") as file:
            if runs := [group for group in file.values() if "nwalkers" in group.attrs]:
                return _read_emcee(path, runs, requested)
        return _read_with_xarray(path, requested, engine="h5netcdf")


def read_zarr(path: Path, requested: RequestedNames) -> Draws:
    import zarr

    with _convert_read_errors(path, "ArviZ zarr"):
        for _, member in zarr.open_group(path, mode="r", use_consolidated=False).members(max_depth=None):
            if isinstance(member, zarr.Array) and "pickle" in repr(member.metadata).lower():
                raise InputError(f"{path} holds a pickle, which can run code; save the draws as netCDF")
        return _read_with_xarray(path, requested, engine="zarr", consolidated=False)


def read_npz(path: Path, requested: RequestedNames) -> Draws:
    with _convert_read_errors(path, "npz"), path.open("rb") as file:
        return read_mapping(np.load(file, allow_pickle=False), requested)


def read_json(path: Path, requested: RequestedNames) -> Draws:
    """Read the output of `InferenceData.to_json`, or one JSON object of (chain, draw) arrays."""

    def get_variables(group: Mapping[str, Any]) -> dict[str, NamedArray]:
        variables = {name: NamedArray((name,), np.array(labels)) for name, labels in document.get("coords", {}).items()}
        for name, nested in group.items():
            values = np.array(nested)
            with suppress(TypeError, ValueError):  # null becomes NaN, and text stays text
                values = values.astype(float)
            dims = document.get("dims", {}).get(name) or document.get("pred_dims", {}).get(name) or []
            extra_dims = [dim for dim in dims if dim not in ("chain", "draw")]
            extra_dims += [f"{name}_dim_{axis}" for axis in range(len(extra_dims), values.ndim - 2)]
            variables[name] = NamedArray(("chain", "draw", *extra_dims), values)
        return variables

    with _convert_read_errors(path, "ArviZ JSON"):
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict):
            raise TypeError("it is not one object")
        if not isinstance(document.get("posterior"), dict):
            return read_mapping(document, requested)
        groups = {name: group for name, group in document.items() if group and not _JSON_METADATA.fullmatch(name)}
        return read_groups(groups, get_variables, requested)


@contextmanager
def _convert_read_errors(path: Path, format_name: str) -> Iterator[None]:
    """Convert the errors of a library that reads `path` into an InputError."""
    path.stat()  # a missing file is reported as missing, not as damaged
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, RuntimeError, EOFError, TypeError, AttributeError, BadZipFile) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{path} is truncated, damaged or not in {format_name} format: {cause}") from None


def _read_with_xarray(path: Path, requested: RequestedNames, engine: str, **options: Any) -> Draws:
    import xarray

    if engine == "scipy":
        with xarray.open_dataset(path, engine=engine) as dataset:
            return read_datasets({"posterior": dataset}, requested)
    # Opened one by one, groups need not agree in length as those of a DataTree must.
    groups = xarray.open_groups(path, engine=engine, decode_times=False, **options)
    durations = xarray.coders.CFTimedeltaCoder(decode_via_units=False)  # a parameter in "days" is still a number
    try:
        root = groups["/"]
        tree = {name[1:]: group for name, group in groups.items() if name.count("/") == 1 and group is not root}
        tree = tree or {"posterior": root}
        # Times are decoded only in these groups, so that an invalid unit in another is not an error.
        for name in tree.keys() & {*DRAW_GROUPS, "sample_stats"}:
            tree[name] = xarray.decode_cf(_inherit_coordinates(tree[name], root), decode_timedelta=durations)
        return read_datasets(tree, requested)
    finally:
        for group in groups.values():
            group.close()


def _inherit_coordinates(group: Any, root: Any) -> Any:
    return group.assign_coords({dim: root[dim] for dim in group.dims if dim in root.coords and dim not in group.coords})


def _read_emcee(path: Path, runs: list[Any], requested: RequestedNames) -> Draws:
    """Read the second half of the steps, with walkers as coupled chains."""
    if len(runs) > 1:
        raise InputError(f"{path} holds several of emcee's runs; save the one to check in a file of its own")
    dataset, step_count = runs[0][_EMCEE_ARRAY], int(runs[0].attrs["iteration"])  # `dataset` may be longer
    if dataset.size > MAX_VALUE_COUNT:
        raise InputError(f"{path} has {dataset.size:,} values; the limit is {MAX_VALUE_COUNT:,}")
    values = dataset[step_count // 2 : step_count].swapaxes(0, 1)
    builder = DrawsBuilder()
    if is_requested(_EMCEE_ARRAY, requested):
        builder.add_array(_EMCEE_ARRAY, values)
    notes = (
        f"emcee does not mark its warm-up, so the first {step_count // 2:,} of {step_count:,} steps were dropped.",
    )
    names = [f"{_EMCEE_ARRAY}[{index}]" for index in range(values.shape[2])]
    return builder.build(dependence="coupled", source=DrawsSource(variable_names=names, notes=notes))
