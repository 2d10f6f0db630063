"""The commands compare and upgrade."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

from typer import Argument, Option

from ..errors import InputError
from .options import (
    ENVIRONMENT_HELP,
    AsOf,
    CaseOptions,
    Coupled,
    CriteriaOptions,
    ExecutionOptions,
    Json,
    ModelOptions,
    Out,
    Python,
    SamplingOptions,
    SuiteName,
    format_command_line,
)

if TYPE_CHECKING:
    from ..comparison.changes import Changes
    from ..comparison.programs.program import Program
    from ..environments.specification import EnvironmentSpecification

StoredPath = Annotated[
    Path, Argument(help="A run directory or its results.json; or draws, in any format that check reads.")
]
FailOnSlower = Annotated[bool, Option("--fail-on-slower", help="Count a fall in ESS per second as a regression.")]


def compare(
    before: StoredPath,
    after: StoredPath,
    fail_on_slower: FailOnSlower = False,
    tolerance: Annotated[
        float | None, Option(help="Draws: the change that a pass rules out, in posterior sds. [default: 0.2]")
    ] = None,
    alpha: Annotated[
        float | None, Option(help="Draws: the most that two sets from one distribution fail. [default: 0.001]")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Draws: only this variable. May be repeated.")
    ] = None,
    coupled_chains: Coupled = False,
    particles: Annotated[bool, Option("--particles", help="Draws: each chain is one run of SMC.")] = False,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Say what got worse from one stored run to another, or whether two sets of draws of any model differ."""
    from .. import api
    from ..comparison.stored import DrawsOptions, compare_stored
    from ..results.files import lock_empty_directory

    options = DrawsOptions(alpha, tolerance, tuple(only or ()), api.get_dependence(coupled_chains, particles))
    with lock_empty_directory(out):
        _report_and_exit(compare_stored(before, after, fail_on_slower, options), format_command_line(), out, as_json)


def upgrade(
    *,
    old: Annotated[str, Option("--from", help=ENVIRONMENT_HELP)],
    new: Annotated[str, Option("--to", help=ENVIRONMENT_HELP)],
    script: Annotated[
        list[str] | None, Option(metavar="FILE", help="Compare what this .py or .ipynb computes. May be repeated.")
    ] = None,
    pytest: Annotated[
        list[str] | None, Option(metavar="PATH", help="Compare what these tests compute. May be repeated.")
    ] = None,
    copy_limit: Annotated[
        float | None, Option(metavar="MB", help="The most to copy for each run of a program. [default: 500]")
    ] = None,
    from_date: AsOf = None,
    to_date: AsOf = None,
    from_python: Python = None,
    to_python: Python = None,
    bisect: Annotated[bool, Option("--bisect", help="Find the first release that brings each change.")] = False,
    package: Annotated[
        str | None, Option(help="The package to bisect. By default, the first whose pin differs.")
    ] = None,
    fail_on_slower: FailOnSlower = False,
    case_options: CaseOptions,
    suite: SuiteName = None,
    model_options: ModelOptions,
    sampling: SamplingOptions,
    criteria: CriteriaOptions,
    execution: ExecutionOptions,
    as_json: Json = False,
) -> None:
    """Run your programs, or the same fits, in two environments, and say what changed."""
    from .. import api
    from ..comparison import bisect as bisecting
    from ..comparison import upgrade as upgrading
    from ..comparison.stored import DrawsOptions
    from ..comparison.user_model import plan_model_comparison
    from ..derivation.case import get_refusal_reason
    from ..environments.specification import EnvironmentSpecification
    from ..runner.resuming import Execution, open_job
    from .terminal import open_output_directory, show_progress

    if execution.scheduler:
        raise InputError("upgrade builds its environments on this machine, so it cannot use --scheduler")
    specifications = (
        EnvironmentSpecification(old, from_date, from_python),
        EnvironmentSpecification(new, to_date, to_python),
    )
    bisected_package = bisecting.select_package(*specifications, package) if bisect or package else None
    if script or pytest:
        excluded = {"suite": suite, "fail_on_slower": fail_on_slower, **vars(case_options), **vars(model_options)}
        _validate_program_options(excluded, sampling, execution)
        programs = _load_programs(script or [], pytest or [], copy_limit)
        _upgrade_programs(programs, specifications, bisected_package, sampling, criteria, execution, as_json)
    if copy_limit is not None:
        raise InputError("--copy-limit applies only to --script and --pytest")
    pymc_model = model_options.load_model()
    settings, model, notes = sampling.settings, None, []
    if case_options.is_set or pymc_model:
        settings["sampler"] = settings["sampler"] or ["default"]
    if pymc_model and not (case_options.is_set or suite):
        model = plan_model_comparison(pymc_model, settings, DrawsOptions(criteria.alpha, criteria.tolerance).criteria)
    try:
        fits, run_criteria = api.plan_fits(
            case_options.select_case_or_suite(suite, "upgrade", pymc_model), **settings, **vars(criteria)
        )
        if model and (reason := get_refusal_reason(fits[0].case)):
            raise InputError(reason)
        for fit in fits:
            fit.validate_size(run_criteria)
    except InputError as error:
        if model is None:
            raise
        fits, run_criteria = [], model.criteria
        notes.append(f"Neither side was judged against an exact posterior, only against the other: {error}")
    with open_output_directory(execution, "upgrade") as out:
        job_execution = Execution(**vars(replace(execution, out=out)), command=format_command_line())
        with (
            open_job(job_execution, fits, run_criteria, specifications) as job,
            show_progress("fits") as update_progress,
        ):
            command = job.metadata["command"]
            run_execution = replace(job_execution, seed=job.metadata["seed"], command=command, progress=update_progress)
            print_status = partial(print, file=sys.stderr)
            is_bare = not (suite or case_options.is_set or pymc_model or sampling.only or fail_on_slower)
            plan = upgrading.UpgradePlan(
                fits, run_criteria, run_execution, print_status, model, fail_on_slower, omit_passing_features=is_bare
            )
            changes = upgrading.compare_environments(*specifications, plan, out)
            if bisected_package and not any(environment.problem for environment in changes.sides.values()):
                changes = bisecting.bisect_changes(bisected_package, *specifications, plan, changes, out)
        changes = changes.model_copy(update={"notes": [*notes, *changes.notes]})
        _report_and_exit(changes, command, out, as_json)


def _validate_program_options(excluded: dict[str, Any], sampling: SamplingOptions, execution: ExecutionOptions) -> None:
    """Raise InputError for an option that chooses a model or a sampler, which a program does for itself."""
    fields = excluded | vars(replace(sampling, rounds=None, timeout=None)) | {"resume": execution.resume}
    options = {f"--{name.replace('_', '-')}": value for name, value in fields.items()}
    if names := [name for name, value in options.items() if value is not None and value is not False]:
        raise InputError(f"{names[0]} does not apply to --script or --pytest, which run the program as it is")
    if sampling.rounds == 1:
        raise InputError("--rounds must be at least 2 for a program: a difference is confirmed by a second run")


def _load_programs(scripts: list[str], test_paths: list[str], copy_limit: float | None) -> "list[Program]":
    from ..comparison.programs.program import DEFAULT_COPY_LIMIT_MB, load_program

    if copy_limit is not None and not copy_limit > 0:
        raise InputError(f"--copy-limit must be a positive number of megabytes, not {copy_limit:g}")
    names = dict.fromkeys([*((name, False) for name in scripts), *((name, True) for name in test_paths)])
    return [load_program(name, is_pytest, copy_limit or DEFAULT_COPY_LIMIT_MB) for name, is_pytest in names]


def _upgrade_programs(
    programs: "list[Program]",
    specifications: "Sequence[EnvironmentSpecification]",
    bisected_package: str | None,
    sampling: SamplingOptions,
    criteria: CriteriaOptions,
    execution: ExecutionOptions,
    as_json: bool,
) -> NoReturn:
    from ..comparison.programs.compare import DEFAULT_ROUNDS, ProgramsPlan
    from ..comparison.programs.upgrade import compare_programs
    from ..comparison.stored import DrawsOptions
    from ..execution.pool import count_available_cores
    from ..runner.resuming import Execution
    from .terminal import open_output_directory

    metadata = Execution(execution.seed, command=format_command_line()).create_metadata()
    plan = ProgramsPlan(
        programs,
        DrawsOptions(criteria.alpha, criteria.tolerance).criteria,
        metadata["seed"],
        partial(print, file=sys.stderr),
        sampling.rounds or DEFAULT_ROUNDS,
        sampling.timeout,
        is_concurrent=(execution.jobs or count_available_cores()) > 1,
    )
    with open_output_directory(execution, "upgrade", resumable=False) as out:
        changes = compare_programs(specifications, plan, out, bisected_package)
        _report_and_exit(changes, metadata["command"], out, as_json)


def _report_and_exit(changes: "Changes", command: str, out: Path | None, as_json: bool) -> NoReturn:
    from ..comparison import pages
    from ..reporting.document import write_document
    from .terminal import print_and_exit

    changes = changes.model_copy(update={"command": command})
    if out:
        write_document(out, pages.build_comparison_document(changes), changes)
    print_and_exit(changes, as_json, print_changes, out and out / "report.html")


def print_changes(changes: "Changes") -> str:
    """Print a comparison's sections, and return its headline."""
    from ..comparison import pages
    from ..comparison.summary import format_headline
    from .terminal import print_line, print_sections

    print_line(pages.describe_sources(changes))
    print_line("")
    return print_sections(pages.build_summary_sections(changes), format_headline(changes))
