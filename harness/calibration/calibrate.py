"""Simulate, sample and judge data sets in batches, and store each batch as it completes."""

import csv
import json
import shlex
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from ..cases.case import Case
from ..cases.criteria import Criteria
from ..cases.family import Ranges
from ..cases.registry import BUILT_IN_MODULES
from ..errors import InputError
from ..execution.process import SamplerError
from ..execution.remote import RemoteFit
from ..execution.seeds import derive_task_seed
from ..execution.setup import Fit, to_json_values
from ..execution.workers import Task, Workers, generate_fit_id
from ..judging.decision import decide_verdict
from ..judging.diagnosis import diagnose_failure
from ..judging.fit_statistics import FitStatistics, pool_statistics
from ..results.files import write_file
from ..results.results import ModelAudit
from ..runner.repeats import RepeatedFit
from ..runner.resuming import Execution, ResumableJob, open_job
from .evidence import get_coordinates, judge_calibration, judge_dataset, select_poolable_statistics
from .journal import Journal, open_journal
from .results import Calibration, CalibrationPlan, DatasetResult
from .summary import CalibrationSummary, summarise_datasets

# A batch is one transaction of about a second: ten fits of a compiled sampler, or two of one in Python.
COMPILED_BATCH_SIZE, PYTHON_BATCH_SIZE = 10, 2
# A small calibration is still split into enough batches to keep eight jobs busy.
MIN_BATCH_COUNT = 16


@dataclass(frozen=True)
class CalibrationBatch:
    """The results of one task. `pooled` sums their statistics, and only data set 0 has an `audit`."""

    rows: list[DatasetResult]
    pooled: FitStatistics | None
    audit: ModelAudit | None
    versions: dict[str, str]


def calibrate_fit(
    fit: Fit, dataset_count: int, ranges: Ranges, criteria: Criteria, execution: Execution
) -> Calibration:
    """Run the setup of `fit` on simulated data sets, and judge the results together.

    Parameters
    ----------
    fit
        The setup to check. Its case's family simulates the data.
    dataset_count
        The number of data sets.
    ranges
        The (low, high) range of each simulation key that overrides the simulator's default.
    criteria
        `alpha` bounds the false alarm rate of the whole calibration.
    execution
        With `out`, the journal and the report are written there.
    """
    if fit.setup.rounds:
        raise InputError("calibrate would ignore rounds: it fits each data set once")
    if fit.setup.start == "exact":
        raise InputError("calibrate tests a whole setup, warm-up included, so it cannot take start=exact; use run")
    if fit.case.family.simulator is None:
        raise InputError(f"the {fit.case.model} model has no way to simulate data, so it cannot be calibrated")
    fit.validate_size(criteria)
    ranges = fit.case.family.simulator.ranges(fit.case, ranges)
    fit = replace(fit, setup=replace(fit.setup, draws=fit.setup.choose_draw_count(criteria)))
    plan_fields: dict[str, Any] = {
        "case": fit.case.name,
        "model": fit.case.model,
        "sampler": fit.setup.name,
        "options": to_json_values(fit.setup.options),
    }
    settings = {name: value for name in ("chains", "draws", "tune") if (value := getattr(fit.setup, name)) is not None}
    model_address = fit.case.pymc_model if isinstance(fit.case.pymc_model, str) else None
    plan_fields |= {"prior": fit.case.prior, "pymc_model": model_address, "settings": settings}
    with open_job(execution, [fit], criteria, dataset_count, ranges) as job, open_journal(execution.out) as journal:
        plan = CalibrationPlan(
            **plan_fields,
            datasets=dataset_count,
            ranges=dict(ranges),
            digest=job.digest,
            **vars(criteria),
            **job.metadata,
        )
        journal.set_value("plan", plan.model_dump_json())
        _run_pending_datasets(fit, plan, journal, execution, job)
        summary = summarise_datasets(journal.iter_rows())
        if execution.out and summary.worst:
            command = _save_worst_dataset(
                execution.out, fit, plan, summary.worst.index, execution.environment_arguments
            )
            journal.set_value("worst_command", command)
            return _write_report(execution.out, plan, summary, journal)
        return _build_calibration(plan, summary, journal)


def report_calibration(directory: Path, journal: Journal) -> Calibration:
    """Judge the data sets in `journal` again, and rewrite the report in `directory`."""
    if journal.plan is None:
        raise InputError(f"{directory} holds no calibration")
    return _write_report(directory, journal.plan, summarise_datasets(journal.iter_rows()), journal)


def _build_calibration(plan: CalibrationPlan, summary: CalibrationSummary, journal: Journal) -> Calibration:
    stored_fields = {
        "worst_command": journal.get_value("worst_command") or None,
        "versions": json.loads(journal.get_value("versions") or "{}"),
    }
    return judge_calibration(plan, summary, journal.pooled, journal.audit).model_copy(update=stored_fields)


def _write_report(directory: Path, plan: CalibrationPlan, summary: CalibrationSummary, journal: Journal) -> Calibration:
    from ..reporting.document import write_document
    from .pages import build_document

    calibration = _build_calibration(plan, summary, journal)
    write_document(directory, build_document(calibration, summary), calibration)
    return calibration


def _run_pending_datasets(
    fit: Fit, plan: CalibrationPlan, journal: Journal, execution: Execution, job: ResumableJob
) -> None:
    """Run the data sets that `journal` lacks, and add each batch to it."""
    pending_indices = sorted(set(range(plan.datasets)) - {row.index for row in journal.iter_rows()})
    max_batch_size = COMPILED_BATCH_SIZE if fit.setup.name in ("nutpie", "exact") else PYTHON_BATCH_SIZE
    batch_size = max(1, min(max_batch_size, plan.datasets // MIN_BATCH_COUNT))
    batches = [pending_indices[start : start + batch_size] for start in range(0, len(pending_indices), batch_size)]
    fit_id = generate_fit_id()  # shared, so that a worker imports the user's code once
    tasks = [
        Task(partial(_run_batch, fit, plan, batch, execution.python), "calibration", fit.key, fit_id)
        for batch in batches
    ]
    completed_count = plan.datasets - len(pending_indices)
    execution.progress(completed_count, plan.datasets)
    with closing(job.run_tasks(tasks)) as completed_batches:
        for batch in completed_batches:
            if batch.audit:
                journal.set_value("audit", batch.audit.model_dump_json())
            if batch.versions:
                journal.set_value("versions", json.dumps(batch.versions))
            journal.add_batch(batch.rows, batch.pooled)
            completed_count += len(batch.rows)
            execution.progress(completed_count, plan.datasets)


def _simulate_dataset(fit: Fit, plan: CalibrationPlan, index: int) -> tuple[Fit, dict[str, float], int]:
    """Return the fit of data set `index`, its true parameters, and the seed with which `run` repeats it."""
    template_case, rng = fit.case, np.random.default_rng(derive_task_seed(plan.seed, index, 0))
    assert template_case.family.simulator
    data, truth = template_case.family.simulator.simulate(template_case, plan.ranges, rng)
    try:
        case = Case(
            template_case.family, data, template_case.prior, name="simulated", pymc_model=template_case.pymc_model
        )
    except InputError as error:
        raise InputError(f"a simulated data set is unusable ({error}); give narrower ranges or priors") from None
    return replace(fit, case=case), dict(truth), derive_task_seed(plan.seed, index, 1)


def _run_batch(
    template: Fit, plan: CalibrationPlan, indices: list[int], python: str | None, workers: Workers
) -> CalibrationBatch:
    rows: list[DatasetResult] = []
    versions: dict[str, str] = {}
    poolable_statistics, audit = [], None
    for index in indices:
        fit, truth, seed = _simulate_dataset(template, plan, index)
        repeated_fit = RepeatedFit(RemoteFit(fit, workers, python), fit.setup.draws or 0, seed, for_report=False)
        try:
            if index == 0:
                repeated_fit.audit_model()
                audit = ModelAudit.from_audit(repeated_fit.audit)
            statistics = repeated_fit.sample_statistics(0)
        except SamplerError as error:
            finding = "; ".join([str(error), *error.traceback])
            rows.append(DatasetResult(index=index, place=get_coordinates(fit.case), verdict="error", finding=finding))
            continue
        row = judge_dataset(index, fit.case, truth, repeated_fit.stored_draws[0].arrays, statistics, plan)
        # A diagnosis costs more than a fit, so only the first failure of a batch gets one.
        if (row.verdict == "fail" or repeated_fit.audit.status == "differs") and all(
            previous.cause is None for previous in rows
        ):
            row = row.model_copy(update={"cause": _diagnose_failure(repeated_fit, statistics, plan)})
        rows.append(row)
        versions = repeated_fit.first_sample.versions if repeated_fit.first_sample else versions
        poolable_statistics += [select_poolable_statistics(statistics)] if statistics.groups else []
    return CalibrationBatch(
        rows, reduce(pool_statistics, poolable_statistics) if poolable_statistics else None, audit, versions
    )


def _diagnose_failure(repeated_fit: RepeatedFit, statistics: FitStatistics, plan: CalibrationPlan) -> str:
    """Return the known mistake that best explains one data set's failure, or "" if none does."""
    fit, decision = repeated_fit.remote.fit, decide_verdict(statistics, plan.alpha, plan.tolerance)
    if repeated_fit.audit.status == "not audited":
        with suppress(SamplerError):
            repeated_fit.audit_model()
    mistakes, draws = fit.case.iter_wrong_posteriors(), repeated_fit.stored_draws[0].arrays
    causes = diagnose_failure(fit.case.posterior, mistakes, draws, decision, fit.setup.dependence, repeated_fit.audit)
    return causes[0].text if causes else ""


def _save_worst_dataset(
    directory: Path, template: Fit, plan: CalibrationPlan, index: int, extra_arguments: tuple[str, ...]
) -> str:
    """Write data set `index` as worst.csv and its suite as worst.toml, and return the command that runs it.

    If the sampler, the model or the family has no address, there is no suite and the command is "".
    """
    fit, _, seed = _simulate_dataset(template, plan, index)
    case, setup = fit.case, fit.setup
    columns, options = case.dataset.to_table()
    entry: dict[str, object] = {"name": case.name, "model": case.model, "data": "worst.csv", **options}
    rows = zip(*(np.atleast_1d(column).tolist() for column in columns.values()))
    csv.writer(text := StringIO(), lineterminator="\n").writerows([list(columns), *rows])
    write_file(directory / "worst.csv", text.getvalue())
    if callable(setup.sampler) or not isinstance(case.pymc_model, str | None) or case.model not in BUILT_IN_MODULES:
        return ""

    def make_absolute(address: str | None) -> str | None:
        return str(Path(address).absolute()) if address and ".py:" in address else address

    entry |= {"samplers": [make_absolute(setup.sampler)], "pymc_model": make_absolute(case.pymc_model)}
    entry |= {name: getattr(setup, name) for name in ("draws", "tune", "chains", "timeout", "coupled_chains")}
    for table, values in (("prior", case.prior), ("set", plan.options), ("var", fit.var)):
        entry[table] = {key: value for key, value in values.items() if value is not None} or None
    entry = {key: value for key, value in entry.items() if value is not None}
    write_file(directory / "worst.toml", tomli_w.dumps({"tolerance": plan.tolerance, "case": [entry]}))
    return shlex.join(
        ["exactcheck", "run", "--suite", str(directory / "worst.toml"), "--seed", str(seed), *extra_arguments]
    )
