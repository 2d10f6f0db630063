"""The commands calibrate, selftest and lesson."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..cases.registry import get_family
from ..errors import InputError
from .assignments import parse_unique_assignments
from .options import (
    CaseOptions,
    CriteriaOptions,
    EnvironmentOptions,
    ExecutionOptions,
    Jobs,
    Json,
    Out,
    PymcModel,
    SamplingOptions,
    Seed,
    format_command_line,
)

if TYPE_CHECKING:
    from ..calibration.results import Calibration


def calibrate(
    *,
    case_options: CaseOptions,
    datasets: Annotated[int, Option(help="How many data sets to simulate.")] = 200,
    ranges: Annotated[
        list[str] | None, Option("--range", metavar="n=5:200,...", help="Ranges of n, location and scale.")
    ] = None,
    pymc_model: PymcModel = None,
    sampling: SamplingOptions,
    criteria: CriteriaOptions,
    environment: EnvironmentOptions,
    execution: ExecutionOptions,
    as_json: Json = False,
) -> None:
    """Check one setup, by default nutpie, on many simulated data sets."""
    from .. import api
    from .terminal import open_output_directory, print_and_exit, show_progress

    if case_options.model and not case_options.has_data:
        simulator = get_family(case_options.model).simulator
        if simulator and simulator.statistics:
            case_options = replace(
                case_options, stats=",".join(f"{key}={value}" for key, value in simulator.statistics.items())
            )
    case, settings = case_options.load_case(pymc_model), sampling.settings | vars(environment)
    settings["sampler"] = settings["sampler"] or "nutpie"
    parsed_ranges = {key: _parse_range(key, text) for key, text in parse_unique_assignments("--range", ranges).items()}
    with open_output_directory(execution, "calibrate") as out, show_progress("data sets") as update_progress:
        calibration = api.calibrate(
            case,
            datasets=datasets,
            ranges=parsed_ranges,
            **settings,
            **criteria.settings,
            **execution.build_settings(out, update_progress),
        )
    print_and_exit(calibration, as_json, print_calibration, out / "report.html")


def _parse_range(key: str, text: str) -> tuple[float, float]:
    low, _, high = text.partition(":")
    try:
        return float(low), float(high or low)
    except ValueError:
        raise InputError(f"--range takes {key}=LOW:HIGH, not {text!r}") from None


def print_calibration(calibration: "Calibration") -> str:
    """Print a calibration's findings, and return its headline."""
    from ..calibration.pages import describe_worst_dataset, format_headline, list_findings
    from .terminal import print_findings

    if calibration.findings:
        print_findings("Findings", list_findings(calibration))
        print_findings(
            "The worst data set", filter(None, [describe_worst_dataset(calibration), calibration.worst_command])
        )
    return format_headline(calibration)


def selftest(
    full: Annotated[bool, Option("--full", help="Up to 2,500 runs of each control, where the default is 30.")] = False,
    seed: Seed = None,
    jobs: Jobs = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Measure the verdict's false alarms, power and diagnosis, on faults of known size."""
    from ..reporting.document import write_document
    from ..runner.runner import Execution
    from ..selftest import pages, study
    from .terminal import open_output_directory, print_and_exit, print_sections, show_progress

    with (
        open_output_directory(ExecutionOptions(out=out), "selftest", resumable=False) as directory,
        show_progress("batches") as update_progress,
    ):
        results = study.run_selftest(
            full, Execution(seed, jobs, command=format_command_line("--jobs"), progress=update_progress)
        )
        write_document(directory, pages.create_document(results), results)
    print_and_exit(
        results,
        as_json,
        lambda _: print_sections(pages.create_tables(results), pages.format_headline(results)),
        directory / "report.html",
    )


def lesson(*, case_options: CaseOptions, seed: Seed = None, out: Out = None, as_json: Json = False) -> None:
    """Write a lesson on MCMC beside the exact answer: one offline page, and figures for slides.

    Normal data get the full lesson, and any other --model a short page of its own.
    """
    from ..lesson.lesson import write_lesson
    from ..lesson.material import select_model
    from ..runner.runner import Execution
    from .terminal import open_output_directory, print_line

    if case_options.model is None:
        case_options = (
            replace(case_options, model=select_model(str(case_options.prior or ""), case_options.example))
            if case_options.is_set
            else case_options
        )
    elif not case_options.has_data:
        case_options = replace(case_options, example=next(iter(get_family(case_options.model).examples), None))
    case = case_options.load_case() if case_options.is_set else None
    with open_output_directory(ExecutionOptions(out=out), "lesson", resumable=False) as directory:
        paths = write_lesson(case, Execution(seed, out=directory, command=format_command_line()))
    if as_json:
        print(json.dumps({"lesson": str(paths[0]), "figures": list(map(str, paths[1:]))}, indent=1))
    else:
        print_line(f"Lesson: {paths[0]}, with {len(paths) - 1} figures in {directory / 'figures'}")
