"""The command report."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from .check import print_grades
from .equivalence import print_comparison
from .options import Json
from .run import print_run
from .upgrading import print_changes


def report(
    run_dir: Annotated[
        Path, Argument(help="A directory that run, check, calibrate, compare, compare-models or upgrade wrote.")
    ],
    as_json: Json = False,
) -> None:
    """Write a stored run's or comparison's figures and reports again."""
    from ..calibration.calibrate import report_calibration
    from ..calibration.journal import JOURNAL_FILE, open_journal
    from ..comparison import pages
    from ..comparison.equivalence.pages import build_document
    from ..comparison.equivalence.results import read_model_comparison
    from ..comparison.reading import read_changes
    from ..reporting.document import write_pages
    from ..reporting.pages import render_run
    from ..results.files import lock_directory
    from ..results.run_directory import load_run
    from .studies import print_calibration
    from .terminal import print_and_exit

    directory = run_dir if run_dir.is_dir() else run_dir.parent
    if (directory / JOURNAL_FILE).is_file():
        with lock_directory(directory), open_journal(directory) as journal:
            calibration = report_calibration(directory, journal)
        print_and_exit(calibration, as_json, print_calibration, directory / "report.html")
    if comparison := read_model_comparison(run_dir):
        with lock_directory(directory):
            write_pages(directory, build_document(comparison))
        print_and_exit(comparison, as_json, print_comparison, directory / "report.html")
    if changes := read_changes(run_dir):
        with lock_directory(directory):
            write_pages(directory, pages.build_comparison_document(changes))
        print_and_exit(changes, as_json, print_changes, directory / "report.html")
    run = load_run(run_dir)
    with lock_directory(directory):
        render_run(directory, run)
    print_and_exit(run, as_json, print_grades if run.each else print_run, directory / "report.html")
