"""Read draws from any supported file or object."""

import re
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ..draws.record import Draws
from ..errors import InputError, format_count, format_list
from .cells import DecimalMark
from .coda import filter_coda_chains, find_coda_index, is_pooled_index, read_coda
from .draw_arrays import read_datasets, read_mapping
from .draw_stores import read_hdf5, read_json, read_npz, read_zarr
from .draw_tables import detect_stan_file, open_draws_table, read_dataframe, read_table
from .pooling import pool_chains
from .selection import RequestedNames
from .table import FileTable

Reader = Callable[[Path, RequestedNames], Draws]

_STORE_READERS: dict[str, Reader] = {
    ".nc": read_hdf5,
    ".nc4": read_hdf5,
    ".netcdf": read_hdf5,
    ".h5": read_hdf5,
    ".hdf5": read_hdf5,
    ".json": read_json,
    ".npz": read_npz,
}


def read_draws(source: Any, requested: RequestedNames, decimal: DecimalMark | None) -> Draws:
    """Read the `requested` variables of `source`, or all of them if `requested` is None.

    `source` is InferenceData, a DataTree, a Dataset, a DataFrame, a dict of (chain, draw) arrays, or one or more paths.
    The chains of several files are pooled. `decimal` is the decimal mark of CSV files, or None to infer it.
    """
    if isinstance(source, str | PathLike):
        source = [source]
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | PathLike):
        return _read_paths([Path(path) for path in source], requested, decimal)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _add_shape_note(read_dataframe(source, requested), "a DataFrame")
    if hasattr(source, "posterior"):
        return _add_shape_note(read_datasets(source, requested), "the posterior group")
    if hasattr(source, "data_vars"):
        return _add_shape_note(read_datasets({"posterior": source}, requested), "a Dataset")
    if isinstance(source, Mapping):
        return _add_shape_note(read_mapping(source, requested), "arrays")
    raise InputError(
        f"draws must be InferenceData, a pandas DataFrame, a dict of arrays or a path, not {type(source).__name__}"
    )


def _read_paths(argument_paths: list[Path], requested: RequestedNames, decimal: DecimalMark | None) -> Draws:
    paths = [path for argument in argument_paths for path in _list_draws_files(argument)]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("a file is given twice, so its draws would count twice")
    exclusions = _find_pooled_coda_files(paths)
    paths = [path for path in paths if path not in exclusions]
    if index := find_coda_index(paths[0]):
        paths = _select_coda_chains(index, paths)
        parts = [read_coda(index, path, requested) for path in paths]
    else:
        stores = {path: reader for path in paths if (reader := _get_store_reader(path))}
        tables, exclusions = _open_draws_tables(
            [path for path in paths if path not in stores], argument_paths, requested, decimal
        )
        paths = [path for path in paths if path not in exclusions]
        parts = [
            stores[path](path, requested) if path in stores else read_table(tables[path], requested) for path in paths
        ]
    names = [path.name for path in paths]
    draws = pool_chains(parts, names)
    notes = [f"Left out {path.name}: it is {reason}." for path, reason in exclusions.items()]
    if len(names) == 1:
        label = source = names[0]
    else:
        label, source = (
            f"{len(names)} files pooled ({names[0]} to {names[-1]})",
            f"{len(names)} files ({format_list(names, 4)})",
        )
    return _add_shape_note(draws.with_source(notes=(*draws.source.notes, *notes), label=label), source)


def _is_zarr(path: Path) -> bool:
    return any((path / name).exists() for name in ("zarr.json", ".zgroup"))


def is_single_run(directory: Path) -> bool:
    """Return whether the files in `directory` are parts of one set of draws: a zarr store or CODA output."""
    return _is_zarr(directory) or any(map(find_coda_index, list_entries(directory)))


def list_entries(directory: Path) -> list[Path]:
    """Return the entries of `directory` that are not hidden, in natural order: chain2 before chain10."""
    visible_paths = (path for path in directory.iterdir() if not path.name.startswith("."))
    return sorted(visible_paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name))


def _list_draws_files(path: Path) -> list[Path]:
    if not path.is_dir() or _is_zarr(path):
        return [path]
    files = [file for file in list_entries(path) if file.is_file()]
    draws_files = [file for file in files if find_coda_index(file)] or [
        file for file in files if file.suffix.lower() == ".csv"
    ]
    if not draws_files:
        raise InputError(f"{path} is neither a zarr store nor a directory of CSV or CODA files")
    return draws_files


def _find_pooled_coda_files(paths: list[Path]) -> dict[Path, str]:
    """Return the files of JAGS among `paths` that are not chains, each with the reason for excluding it."""
    reason = "JAGS's file of monitors that are pooled over the chains, such as pD"
    pooled_files = {path: reason for path in paths if (index := find_coda_index(path)) and is_pooled_index(index)}
    if len(pooled_files) == len(paths):
        raise InputError(f"{paths[0]} is {reason}; give the index or the chains of the draws")
    return pooled_files


def _select_coda_chains(index: Path, paths: list[Path]) -> list[Path]:
    """Return the chain files among `paths`, or all the chain files of `index` if there are none."""
    if unrelated_paths := [path for path in paths if find_coda_index(path) != index]:
        raise InputError(f"{unrelated_paths[0]} is not of the same CODA output as {index}; name the one index to check")
    chains = filter_coda_chains(index, paths) or filter_coda_chains(index, list_entries(index.parent))
    if not chains:
        raise InputError(f"{index} is a CODA index, but no chain file such as CODAchain1.txt lies beside it")
    return chains


def _get_store_reader(path: Path) -> Reader | None:
    if path.suffix.lower() in (".pkl", ".pickle", ".joblib"):
        raise InputError(f"{path}: a pickle can run code, so it is never opened; save the draws as netCDF")
    if path.suffix.lower() == ".npy":
        raise InputError(f"{path} does not name its variables; save the draws with numpy.savez(file, name=array)")
    return read_zarr if path.is_dir() else _STORE_READERS.get(path.suffix.lower())


def _open_draws_tables(
    paths: list[Path], argument_paths: list[Path], requested: RequestedNames, decimal: DecimalMark | None
) -> tuple[dict[Path, FileTable], dict[Path, str]]:
    """Return the tables at `paths`, and the reason to exclude each that holds no draws, such as Stan's other output."""
    tables = {path: open_draws_table(path, requested, decimal) for path in paths}
    stan_files = {path: stan for path, table in tables.items() if (stan := detect_stan_file(table))}
    exclusions = {path: reason for path, stan in stan_files.items() if (reason := stan.get_exclusion_reason(paths))}
    if len(stan_files) > len(exclusions):
        for path in paths:
            is_profile = "thread_id" in tables[path].names
            if path not in stan_files and (is_profile or path not in argument_paths):
                exclusions[path] = "not a file of Stan's draws, as the others are"
    if exclusions and len(exclusions) == len(paths):
        raise InputError(f"{paths[0]} is {exclusions[paths[0]]}; give the file of draws")
    methods = {stan.method for path, stan in stan_files.items() if path not in exclusions}
    if len(methods) > 1:
        raise InputError(
            f"the files come from different methods of Stan ({format_list(sorted(methods))}); name those of one"
        )
    return tables, exclusions


def _add_shape_note(draws: Draws, source: str) -> Draws:
    if not draws.arrays:
        return draws
    # Predictions come first, and may have been thinned.
    chains, length = max(values.shape for values in draws.arrays.values())
    note = f"Read {format_count(chains, 'chain')} of {length:,} draws from {source}."
    return draws.with_source(notes=(note, *draws.source.notes))
