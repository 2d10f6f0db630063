"""The command line. Each command imports what it needs when it runs, so `--help` and `exact` start fast."""

import atexit
import gc
import json
import os
import signal
import sys
import traceback
import warnings

import typer

from ..errors import InputError, InputWarning, UnusableEnvironmentError
from ..judging.verdict import VERDICTS
from . import check, equivalence, exact, report, run, studies, upgrading
from .options import flatten_option_groups

EXIT_BAD_INPUT, EXIT_ERROR = 2, VERDICTS["error"].exit_status

app = typer.Typer(
    help="Are these MCMC draws from the right posterior? Check them against the exact one.",
    epilog="Exit status: 0 pass, 1 fail, 2 bad input, 3 inconclusive, 4 a crash, timeout or unusable environment.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    exact.exact,
    check.check,
    report.report,
    upgrading.compare,
    equivalence.compare_models,
    upgrading.upgrade,
    studies.calibrate,
    studies.selftest,
    studies.lesson,
):
    app.command()(flatten_option_groups(command))


def main() -> None:
    """Run the command in `sys.argv`, and convert exceptions to exit statuses."""
    gc.set_threshold(200_000, 10, 10)  # importing the scientific stack creates few reference cycles
    atexit.register(gc.freeze)  # skip the garbage collection at exit
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores are for the workers
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):  # a name that the locale cannot encode must not end the command
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    show_warning = warnings.showwarning
    warnings.showwarning = lambda message, category, *rest: (
        print(f"note: {message}", file=sys.stderr)
        if category is InputWarning
        else show_warning(message, category, *rest)
    )
    try:
        app()
    except InputError as error:
        _exit_with_error(str(error), EXIT_BAD_INPUT)
    except UnusableEnvironmentError as error:
        _exit_with_error(str(error), EXIT_ERROR)
    except OSError as error:
        _exit_with_error(f"{error.filename}: {error.strerror}" if error.filename else str(error), EXIT_BAD_INPUT)
    except Exception as error:  # Python's default status, 1, means a failing verdict
        traceback.print_exc()
        _exit_with_error(f"exactcheck itself failed: {error!r}", EXIT_ERROR)


def _exit_with_error(message: str, status: int) -> None:
    from ..reporting.formatting import replace_control_characters

    print(f"error: {replace_control_characters(message)}", file=sys.stderr)
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
    sys.exit(status)
