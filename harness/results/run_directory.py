"""Read and write a run directory: results.json, and a file of draws for each fit."""

from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from ..errors import InputError
from ..families import format1
from .files import make_slug, write_file
from .results import FORMAT, Result, Run
from .stored_fit import StoredFit
from .summary_statistics import add_summary_statistics

RESULTS_FILE = "results.json"
# Up to 128 MB of a run's draws stay in memory after they are stored, so that its figures need not read them back.
MAX_CACHED_VALUES = 16_000_000


def get_file_stem(result: Result) -> str:
    return f"{make_slug(result.title)}-{make_slug(result.key)}".lstrip("-")


def store_fit(directory: Path, result: Result, fit_count: int) -> Result:
    """Write the draws of `result` into `directory`, and return it with its summary statistics and `draws_file`.

    The returned result reads its draws from that file, unless they are within `MAX_CACHED_VALUES / fit_count`.
    """
    from . import netcdf

    if (stored_fit := result.load_fit()) is None:
        return result
    draws_file = f"draws/{get_file_stem(result)}.nc"
    result = add_summary_statistics(result, stored_fit).model_copy(update={"draws_file": draws_file})
    with np.errstate(over="ignore"):  # the scores of extreme draws overflow single precision
        netcdf.save_netcdf(directory / draws_file, stored_fit, result.table)
    value_count = sum(values.size for values in stored_fit.draws.arrays.values())
    if value_count * fit_count <= MAX_CACHED_VALUES:
        return result.attach_fit_loader(lambda: stored_fit)
    return _attach_draws_file(directory, result)


def attach_draws_files(directory: Path, run: Run) -> Run:
    """Return a copy of `run` that holds no draws in memory: each result reads its file in `directory` on demand."""
    return run.model_copy(update={"results": [_attach_draws_file(directory, result) for result in run.results]})


def _attach_draws_file(directory: Path, result: Result) -> Result:
    return result.attach_fit_loader(partial(load_stored_fit, directory.resolve(), result.attach_fit_loader(None)))


def load_stored_fit(directory: Path, result: Result) -> StoredFit | None:
    """Read the draws file of `result`, or return None if `directory` does not contain it."""
    from . import netcdf

    path = (directory / (result.draws_file or "")).resolve()
    return netcdf.load_netcdf(path, result) if path.is_file() and path.is_relative_to(directory.resolve()) else None


def save_results(directory: Path, results: BaseModel) -> None:
    write_file(directory / RESULTS_FILE, results.model_dump_json(indent=1))


def get_results_file(path: Path | str) -> Path:
    return Path(path) / RESULTS_FILE if Path(path).is_dir() else Path(path)


def read_results(path: Path | str) -> Run:
    """Read the results of a run from `path`, which is its directory or its results.json."""
    file = get_results_file(path)
    if not file.is_file():
        raise InputError(f"{path} is not a run directory: there is no {RESULTS_FILE}")
    try:
        run = Run.model_validate_json(file.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise InputError(
            f"{file} is not the results of a run in format {FORMAT}: {describe_first_error(error)}"
        ) from None
    validate_format(file, run.format)
    return run if run.format > 1 else run.model_copy(update={"results": list(map(_convert_format_1, run.results))})


def validate_format(file: Path, format_version: int) -> None:
    """Raise InputError if `file` was written in a format that this release does not know."""
    if format_version > FORMAT:
        raise InputError(f"{file} is in format {format_version}, from a later exactcheck")


def load_run(path: Path | str) -> Run:
    """Return the run stored at `path`, a directory or its results.json. Draws are read on demand."""
    return attach_draws_files(get_results_file(path).parent, read_results(path))


def describe_first_error(error: ValidationError) -> str:
    first_error = error.errors()[0]
    return f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}".lstrip(": ")


def _convert_format_1(result: Result) -> Result:
    """Add `same_as` to the quantities of `result`, since format 1 did not store it."""
    same_as = {name: other for name, other in format1.FORMS.items() if other in result.quantities}
    quantities = {
        name: quantity.model_copy(update={"same_as": same_as.get(name)}) for name, quantity in result.quantities.items()
    }
    return result.model_copy(update={"quantities": quantities})
