"""Terminal output, exit statuses and the output directory of the commands."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..errors import InputError
from ..judging.verdict import VERDICTS
from ..reporting.formatting import replace_control_characters
from ..results.files import create_report_directory, lock_directory, lock_empty_directory
from .options import ExecutionOptions

COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow", "error": "magenta"}


def _create_console() -> Console:
    # Redirected output has no width limit, and a truncated number would mislead.
    return Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 1000)


def print_line(text: str, style: str = "") -> None:
    _create_console().print(Text(replace_control_characters(text), style), soft_wrap=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 99) -> None:
    """Print a table whose first `text_columns` columns are left-aligned. Cells that hold a verdict are coloured."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(
            Text(replace_control_characters(heading)),
            justify="left" if index < text_columns else "right",
            overflow="fold",
        )
    for row in rows:
        table.add_row(
            *(Text(replace_control_characters(cell), COLOURS.get(cell.partition(" ")[0], "")) for cell in row)
        )
    _create_console().print(table)


def print_findings(title: str, lines: Iterable[str]) -> None:
    print_line(title, "bold")
    for line in lines:
        print_line(f"  - {line}")
    print_line("")


def print_sections(sections: Iterable[Any], headline: str) -> str:
    """Print the text and tables of report `sections`, and return `headline`."""
    for section in sections:
        print_findings(section.title, filter(None, [section.text, *section.bullets]))
        if section.rows:
            print_table(section.headings, section.rows, section.text_columns)
    return headline


def print_and_exit(
    document: Any, as_json: bool, print_details: Callable[[Any], str], report_path: Path | None
) -> NoReturn:
    """Print `document`, and exit with the status of its verdict. `print_details` returns the headline."""
    if as_json:
        sys.stdout.buffer.write(document.model_dump_json(indent=1).encode() + b"\n")
    else:
        print_line(f"{document.verdict.upper()}. {print_details(document)}", f"bold {COLOURS[document.verdict]}")
    if report_path:
        print(f"Report: {replace_control_characters(report_path)}", file=sys.stderr if as_json else sys.stdout)
    sys.exit(VERDICTS[document.verdict].exit_status)


@contextmanager
def show_progress(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a progress callback: it draws a bar on a terminal, and otherwise prints a line for each 10%."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (SpinnerColumn(), BarColumn(), MofNCompleteColumn(), unit, TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as bar:
        task, printed_decile = bar.add_task(unit, total=None), 0

        def update_progress(completed_count: int, total_count: int) -> None:
            nonlocal printed_decile
            bar.update(task, completed=completed_count, total=total_count)
            if console.is_terminal or total_count <= 1:
                return
            if completed_count and (decile := 10 * completed_count // total_count) != printed_decile:
                printed_decile = decile
                print(f"{completed_count}/{total_count} {unit}", file=sys.stderr)

        yield update_progress


@contextmanager
def open_output_directory(execution: ExecutionOptions, command_name: str, resumable: bool = True) -> Iterator[Path]:
    """Lock and yield `--out`, or a new directory under reports/, which is removed if it stays empty."""
    out = execution.out
    if execution.resume and out is None:
        raise InputError("--resume needs --out, the directory of the work to resume")
    directory = out or create_report_directory(command_name)
    try:
        with lock_directory(directory) if resumable else lock_empty_directory(directory):
            yield directory
    except KeyboardInterrupt, OSError:
        if resumable and any(directory.glob("*.json")):
            print(f"Interrupted. Completed work is stored; continue with --out {directory} --resume", file=sys.stderr)
        raise
    finally:
        if out is None:
            with suppress(OSError):
                directory.rmdir()
                directory.parent.rmdir()
