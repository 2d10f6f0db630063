"""The command check."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import InputError
from .assignments import parse_variable_names
from .options import (
    CaseOptions,
    Coupled,
    CriteriaOptions,
    Json,
    ModelOptions,
    Out,
    Var,
    format_command_line,
    get_model_flag,
)
from .run import print_run

if TYPE_CHECKING:
    from ..results.results import Run

DrawPaths = Annotated[
    list[Path], Argument(help="ArviZ's netCDF, zarr or JSON; CSV; Stan's or JAGS's files, or their directory; npz.")
]
PerFile = Annotated[
    bool, Option("--each", help="Judge each file by itself, as in grading a class. Otherwise they are pooled.")
]
Grades = Annotated[Path | None, Option(metavar="FILE.csv", help="With --each: write a row for each file here.")]


def check(
    draws: DrawPaths,
    *,
    case_options: CaseOptions,
    model_options: ModelOptions,
    per_file: PerFile = False,
    grades: Grades = None,
    var: Var = None,
    coupled_chains: Coupled = False,
    particles: Annotated[bool, Option("--particles", help="Each chain is one run of SMC.")] = False,
    criteria: CriteriaOptions,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Judge draws that were made elsewhere."""
    from ..api import get_dependence
    from ..cases.criteria import Criteria
    from ..cases.matching import load_draws
    from ..derivation.case import convert_to_case, get_refusal_reason
    from ..reporting.marking import render_gradebook
    from ..results.files import write_file
    from ..runner.checking import check_draws, check_files, check_without_reference
    from .terminal import print_and_exit, show_progress

    if grades and not per_file:
        raise InputError("--grades needs --each")
    if grades and grades.exists():
        raise InputError(f"{grades} exists already, and may hold someone's work; choose another name for --grades")
    model = model_options.load_model()
    if model and case_options.model:
        raise InputError(f"check compares draws with one posterior: give either --model or {get_model_flag(model)}")
    run_criteria, dependence = Criteria(**criteria.settings), get_dependence(coupled_chains, particles)
    case = convert_to_case(case_options.load_case(model), run_criteria.tolerance)
    report_path = out and out / "report.html"
    if get_refusal_reason(case):
        labels = [path.name for path in draws] if per_file else ["draws"]
        print_and_exit(
            check_without_reference(case, run_criteria, labels, out, format_command_line()),
            as_json,
            print_run,
            report_path,
        )
    if not per_file:
        pooled_draws = load_draws(draws, case, parse_variable_names(var), case_options.decimal).with_dependence(
            dependence
        )
        print_and_exit(
            check_draws(pooled_draws, case, run_criteria, out, format_command_line()), as_json, print_run, report_path
        )
    # Without a report, the files are judged too quickly to need a progress bar.
    with show_progress("files") if out else nullcontext() as update_progress:
        run = check_files(
            draws,
            case,
            run_criteria,
            dependence,
            var=parse_variable_names(var),
            decimal=case_options.decimal,
            out=out,
            command=format_command_line(),
            progress=update_progress,
        )
    if grades:
        write_file(grades, render_gradebook(run))
    print_and_exit(run, as_json, print_grades, report_path)


def print_grades(run: "Run") -> str:
    """Print the table and feedback of `check --each`, and return its headline."""
    from ..reporting import marking
    from .terminal import print_findings, print_line, print_table

    # Notes that apply to every file, such as the data that were read.
    for sentence in run.results[0].read:
        if all(sentence in result.read for result in run.results):
            print_line(sentence)
    print_table(marking.HEADINGS, marking.build_rows(run))
    for result in run.results:
        if result.verdict != "pass" or result.notes:
            print_findings(f"{result.sampler}: {result.verdict}", marking.list_feedback(result))
    print_line(marking.format_guarantee(run))
    return marking.format_headline(run)
