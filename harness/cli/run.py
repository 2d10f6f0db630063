"""The command run."""

from typing import TYPE_CHECKING

from .options import (
    CaseOptions,
    CriteriaOptions,
    EnvironmentOptions,
    ExecutionOptions,
    Json,
    ModelOptions,
    SamplingOptions,
    SuiteName,
)

if TYPE_CHECKING:
    from ..results.results import Run


def run(
    *,
    case_options: CaseOptions,
    suite: SuiteName = None,
    model_options: ModelOptions,
    sampling: SamplingOptions,
    criteria: CriteriaOptions,
    environment: EnvironmentOptions,
    execution: ExecutionOptions,
    as_json: Json = False,
) -> None:
    """Sample a case or a suite, and judge the draws. Without either, the notes suite."""
    if environment.env is None and not (model_options.stan_model or model_options.numpyro_model):
        execution.prestart_worker(sampling)
    from .. import api
    from .terminal import open_output_directory, print_and_exit, show_progress

    cases = case_options.select_case_or_suite(suite, "notes", model_options.load_model())
    with open_output_directory(execution, "run") as out, show_progress("fits") as update_progress:
        completed_run = api.run(
            cases,
            **sampling.settings,
            **criteria.settings,
            **vars(environment),
            **execution.build_settings(out, update_progress),
        )
    print_and_exit(completed_run, as_json, print_run, out / "report.html")


def print_run(completed_run: "Run") -> str:
    """Print a run's grid, rankings and findings, and return its headline."""
    from ..reporting import formatting, tables
    from .terminal import print_findings, print_line, print_table

    for sentence in dict.fromkeys(sentence for result in completed_run.results for sentence in result.read):
        print_line(sentence)
    print_table(*tables.build_text_grid(completed_run))
    for ranking in tables.rank_setups(completed_run):
        print_table(
            [f"{ranking[0].case} / {ranking[0].model}", *tables.RANKING_HEADINGS[1:]],
            tables.build_ranking_rows(ranking),
            2,
        )
    for result in completed_run.results:
        if result.findings or result.notes:
            print_findings(
                f"{result.title}: {formatting.format_verdict(result)}", dict.fromkeys(result.findings + result.notes)
            )
    return formatting.format_headline(completed_run)
