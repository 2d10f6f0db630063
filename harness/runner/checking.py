"""Judge draws that were made elsewhere. No sampler runs, and PyMC is never imported."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ..cases.case import Case
from ..cases.criteria import Criteria
from ..cases.matching import load_draws, split_unscored
from ..derivation.case import get_refusal_reason
from ..draws.record import Dependence, Draws
from ..errors import InputError, format_list
from ..judging.audit import skip_audit
from ..judging.decision import decide_verdict
from ..judging.findings import create_error_finding
from ..judging.fit_statistics import compute_statistics
from ..readers import bulk
from ..readers.cells import DecimalMark
from ..readers.draws import is_single_run, list_entries
from ..results.conclusion import build_result, create_base_result, create_no_reference_result
from ..results.files import lock_empty_directory
from ..results.results import Result, Run, get_timestamp
from ..results.run_directory import attach_draws_files, save_results, store_fit


def check_draws(
    draws: Draws, case: Case, criteria: Criteria, out: Path | None = None, command: str | None = None
) -> Run:
    """Return a run with one result, for all chains of `draws` together. With `out`, store and render it there."""
    run = Run(**vars(criteria), command=command, created=get_timestamp(), planned=1)
    with lock_empty_directory(out):
        result = _judge_draws(draws, case, criteria, draws.source.label)
        return _save_and_render(out, run, [store_fit(out, result, run.planned) if out else result])


def check_without_reference(
    case: Case, criteria: Criteria, names: Sequence[str], out: Path | None = None, command: str | None = None
) -> Run:
    """Return a run with an inconclusive result for each of `names`, for a `case` that has no reference."""
    base_results = [
        create_base_result(case, name, "error", key=f"draws-{number}") for number, name in enumerate(names, 1)
    ]
    with lock_empty_directory(out):
        results = [
            create_no_reference_result(base_result, get_refusal_reason(case) or "") for base_result in base_results
        ]
        run = Run(**vars(criteria), command=command, created=get_timestamp(), planned=len(names))
        return _save_and_render(out, run, results)


def check_files(
    paths: Sequence[Path],
    case: Case,
    criteria: Criteria,
    dependence: Dependence,
    *,
    var: Mapping[str, str] | None = None,
    decimal: DecimalMark | None = None,
    out: Path | None = None,
    command: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Run:
    """Return a run with a result for each path, judged at the full `criteria.alpha`. An unreadable one is an `error`.

    A directory among `paths` is one set of draws. If it is the only path and is not a single run, its entries are
    checked. `var` and `decimal` are passed to `load_draws`.
    """
    if len(paths) == 1 and paths[0].is_dir() and not is_single_run(paths[0]):
        paths = list_entries(paths[0])
    if not paths:
        raise InputError("there are no files to check")
    labels = _label_paths(paths)
    bulk.preload_arrow(paths)
    run = Run(**vars(criteria), command=command, created=get_timestamp(), planned=len(labels), each=True)
    results: list[Result] = []
    with lock_empty_directory(out):
        for path, name in labels.items():
            try:
                draws = load_draws(path, case, var, decimal).with_dependence(dependence)
                result = _judge_draws(draws, case, criteria, name)
            except Exception as error:  # an error in one file must not stop the others
                result = _create_read_error_result(case, name, error)
            result = result.model_copy(update={"key": f"file-{len(results) + 1}"})
            results.append(store_fit(out, result, run.planned) if out else result)
            if progress:
                progress(len(results), len(labels))
        return _save_and_render(out, run, results)


def _label_paths(paths: Sequence[Path]) -> dict[Path, str]:
    """Label each path by its name, or all by their full paths if names repeat. A directory's label ends in a slash."""
    distinct_paths = list(dict.fromkeys(paths))
    has_duplicate_names = max(Counter(path.name for path in distinct_paths).values()) > 1
    names = {path: path.as_posix() if has_duplicate_names else path.name for path in distinct_paths}
    return {path: f"{name}/" if path.is_dir() else name for path, name in names.items()}


def _judge_draws(draws: Draws, case: Case, criteria: Criteria, name: str) -> Result:
    if repaired_case := case.repair_reference(draws.arrays):
        case, draws = repaired_case, split_unscored(draws, repaired_case.posterior)
    decision = decide_verdict(compute_statistics(draws, case.posterior), criteria.alpha, criteria.tolerance)
    base_result = create_base_result(
        case, name, "error", rounds=1, settings=dict(zip(("chains", "draws"), draws.shape))
    )
    audit = skip_audit("only draws were given")
    return build_result(base_result, case, draws, decision, audit, criteria.tolerance)


def _create_read_error_result(case: Case, name: str, error: Exception) -> Result:
    if isinstance(error, OSError):
        messages = [f"{name}: {error.strerror or error}"]
    elif isinstance(error, InputError):
        columns = format_list(case.posterior.parameters, 6)
        messages = [str(error), f"A CSV file needs a row for each draw, and columns headed {columns}."]
    else:
        messages = [f"exactcheck itself failed on this file: {error!r}"]
    return create_base_result(case, name, "error").prepend_findings(*map(create_error_finding, messages))


def _save_and_render(out: Path | None, run: Run, results: list[Result]) -> Run:
    run = run.model_copy(update={"results": results})
    if out is None:
        return run
    from ..reporting.pages import render_run

    save_results(out, run)
    render_run(out, run)
    return attach_draws_files(out, run)
