"""A whole run: divide alpha among the fits, distribute them to workers, and store each as it completes."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from ..cases.criteria import Criteria
from ..errors import InputError
from ..execution.setup import Fit
from ..execution.workers import Task, Workers
from ..features.fits import FeatureFit
from ..results.results import Result, Run
from ..results.run_directory import RESULTS_FILE, attach_draws_files, load_run, save_results, store_fit
from .fitting import run_fit
from .resuming import Execution as Execution
from .resuming import ResumableJob, open_job


def run_fits(fits: Sequence[Fit], criteria: Criteria, execution: Execution) -> Run:
    """Sample and judge `fits`, each at `criteria.alpha / len(fits)`, and return their results in the same order.

    With `execution.out`, each result is stored as it completes, and the report is rendered at the end, even after an
    interruption. With `execution.resume`, fits that are already stored are not repeated.
    """
    keys = [fit.key for fit in fits]
    if len(set(keys)) < len(fits):
        duplicate = next(fit for fit in fits if keys.count(fit.key) > 1)
        title = f"{duplicate.case.name} / {duplicate.case.model} / {duplicate.setup.name}"
        raise InputError(f"{title} occurs twice; give the fits distinct names")
    for fit in fits:
        fit.validate_size(criteria)
    with open_job(execution, fits, criteria) as job:
        return _run_pending_fits(fits, criteria, execution, job)


def _run_pending_fits(fits: Sequence[Fit], criteria: Criteria, execution: Execution, job: ResumableJob) -> Run:
    out, order = execution.out, {fit.key: index for index, fit in enumerate(fits)}
    if out and (out / RESULTS_FILE).is_file():
        run = load_run(out)
    else:
        run = Run(
            alpha=criteria.alpha, tolerance=criteria.tolerance, plan=job.digest, planned=len(fits), **job.metadata
        )
    completed_keys = {result.key for result in run.results}
    fit_criteria = replace(criteria, alpha=criteria.alpha / len(fits))
    tasks = _create_tasks(
        [fit for fit in fits if fit.key not in completed_keys], fit_criteria, run.seed or 0, execution.python
    )
    execution.progress(len(completed_keys), len(fits))
    if out:
        save_results(out, run)
    illustrated_keys: list[str] = []
    try:
        with closing(job.run_tasks(tasks, partial(_preload_output_modules, out))) as completed_batches:
            for batch in completed_batches:
                stored_results = [store_fit(out, result, run.planned) if out else result for result in batch]
                results = sorted([*run.results, *stored_results], key=lambda result: order[result.key])
                run = run.model_copy(update={"results": results})
                if out:
                    from ..reporting.pages import write_figures_early

                    save_results(out, run)
                    # While the workers sample, so that little is left to do after the last fit.
                    illustrated_keys += [
                        result.key for result in stored_results if write_figures_early(out, run, result)
                    ]
                execution.progress(len(results), len(fits))
    finally:
        if out and run.results:
            from ..reporting.pages import render_run

            render_run(out, run, illustrated_keys)
        elif out:
            (out / RESULTS_FILE).unlink()
    return attach_draws_files(out, run) if out else run


def _create_tasks(fits: list[Fit], criteria: Criteria, seed: int, python: str | None) -> list[Task[list[Result]]]:
    """Return tasks that each produce the results of one fit, or of one batch of features."""
    tasks = [
        Task(partial(_run_fit_task, fit, criteria, seed, python), fit.setup.name, _get_compilation_key(fit))
        for fit in fits
        if not isinstance(fit, FeatureFit)
    ]
    if feature_fits := [fit for fit in fits if isinstance(fit, FeatureFit)]:
        from ..features.batching import create_feature_tasks

        tasks += create_feature_tasks(feature_fits, criteria, seed, python)
    return tasks


def _run_fit_task(fit: Fit, criteria: Criteria, seed: int, python: str | None, workers: Workers) -> list[Result]:
    return [run_fit(fit, criteria, seed, python, workers)]


def _preload_output_modules(out: Path | None) -> None:
    """Import the modules that store and render a run. That takes seconds, while the first worker compiles."""
    for name in ("..reporting.pages", "..results.netcdf", "arviz_stats.base") if out else ():
        import_module(name, __package__)


def _get_compilation_key(fit: Fit) -> tuple[str, str]:
    """Return a key that is equal for fits that can reuse one compiled model."""
    shares_compilation = fit.case.pymc_model is None and not fit.setup.plain
    return fit.case.model, "" if shares_compilation else fit.key
