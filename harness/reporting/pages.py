"""Render a stored run: its figures, its failure scripts and its pages."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from ..results.files import write_file
from ..results.results import Result, Run
from ..results.run_directory import get_file_stem
from . import figures, marking
from .document import Picture, write_pages
from .marking_report import build_marking_document
from .run_report import build_run_document
from .svg import render_svg
from .tables import get_severity_key

# A page with the figures of this many fits is about 4 MB. In a larger run, only fits that do not pass get any.
MAX_ILLUSTRATED_FITS = 40


def render_run(directory: Path, run: Run, illustrated_keys: Collection[str] = ()) -> None:
    """Write the reports of `run` into `directory`, and the figures of all fits but those with `illustrated_keys`."""
    for result in _select_illustrated_results(run):
        if result.key not in illustrated_keys:
            _write_figures(directory, result, run.tolerance)
    write_reports(directory, run)


def write_figures_early(directory: Path, run: Run, result: Result) -> bool:
    """Write the figures of `result` if they will be shown whatever the rest of `run` gives. Return whether so."""
    if run.planned > MAX_ILLUSTRATED_FITS:
        return False
    _write_figures(directory, result, run.tolerance)
    return True


def write_reports(directory: Path, run: Run) -> None:
    """Write the scripts, the gradebook and the pages. The pages include the figures that `directory` holds."""
    for result in run.results:
        if result.script:
            write_file(directory / "scripts" / f"{get_file_stem(result)}.py", result.script)
    if run.each:
        write_file(directory / marking.GRADEBOOK, marking.render_gradebook(run))
    build_document = build_marking_document if run.each else build_run_document
    write_pages(directory, build_document(run, _read_pictures(directory, run)))


def _write_figures(directory: Path, result: Result, tolerance: float) -> None:
    if (stored_fit := result.load_fit()) is None:
        return
    with np.errstate(all="ignore"):
        for number, column in enumerate(figures.plan_columns(result, tolerance), 1):
            if charts := column.create_charts(stored_fit):
                write_file(directory / _get_figure_path(result, number), render_svg(charts))


def _read_pictures(directory: Path, run: Run) -> dict[str, list[Picture]]:
    """Return the figures that the report shows, by the key of their fit."""
    pictures: dict[str, list[Picture]] = {}
    for result in _select_illustrated_results(run):
        for number, column in enumerate(figures.plan_columns(result), 1):
            path = _get_figure_path(result, number)
            if (directory / path).is_file():
                picture = Picture(path, column.alt, (directory / path).read_bytes(), column.caption)
                pictures.setdefault(result.key, []).append(picture)
    return pictures


def _select_illustrated_results(run: Run) -> list[Result]:
    """Return the results that get figures, most severe first."""
    eligible_results = [
        result for result in run.results if run.planned <= MAX_ILLUSTRATED_FITS or result.verdict != "pass"
    ]
    return sorted(eligible_results, key=get_severity_key)[:MAX_ILLUSTRATED_FITS]


def _get_figure_path(result: Result, number: int) -> str:
    return f"figures/{get_file_stem(result)}-{number}.svg"
