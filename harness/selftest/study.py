"""Run the trials on all cores, and convert their rows to rates."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ..execution.pool import create_call_task, run_tasks
from ..runner.runner import Execution
from . import trials
from .catalogue import GRADED_FAULTS, INJECTED_FAULTS
from .peers import PEERS
from .results import Control, Fault, Power, Rate, SelfTest
from .sources import REGRESSIONS

Columns = dict[str, Array]
ORACLE = "knows the fault"
# A batch takes some seconds, so that the workers finish together.
BATCH_RUNS = 125
# A rate needs a denominator, however expensive its runs are.
MIN_RUN_COUNT = 2


@dataclass(frozen=True)
class Study:
    """`full_run_counts` holds the number of runs of each entry. The quick form divides them by `quick_divisor`."""

    trial: Callable[[int, int, np.random.Generator], trials.Rows]
    full_run_counts: Sequence[int]
    quick_divisor: int

    def count_runs(self, index: int, full: bool) -> int:
        run_count = self.full_run_counts[index]
        return run_count if full else max(run_count // self.quick_divisor, MIN_RUN_COUNT)


STUDIES = (
    Study(trials.run_control_trials, [source.runs for source in trials.ALL_CONTROLS], 80),
    Study(trials.run_sequential_trials, [1000] * len(trials.WHOLE_RUNS), 100),
    Study(trials.run_tolerance_trials, [250] * len(trials.AT_TOLERANCE), 50),
    Study(trials.run_power_trials, [250] * len(GRADED_FAULTS), 30),
    Study(trials.run_diagnosis_trials, [100] * len(INJECTED_FAULTS), 25),
    Study(trials.run_regression_trials, [min(100, source.runs * 2 // 5) for source in REGRESSIONS], 50),
)


class TrialBatch(NamedTuple):
    """Some runs of one entry of one study. Its seed follows from its indices, whichever worker runs it."""

    study: int
    entry: int
    start: int
    runs: int


def _run_batch(seed: int, batch: TrialBatch) -> tuple[TrialBatch, trials.Rows]:
    rng = np.random.default_rng([seed, batch.study, batch.entry, batch.start])
    return batch, STUDIES[batch.study].trial(batch.entry, batch.runs, rng)


def run_selftest(full: bool, execution: Execution) -> SelfTest:
    """Run every study, in its quick form or its `full` one."""
    heading = execution.create_metadata()
    batches = [
        TrialBatch(index, entry, start, min(BATCH_RUNS, study.count_runs(entry, full) - start))
        for index, study in enumerate(STUDIES)
        for entry in range(len(study.full_run_counts))
        for start in range(0, study.count_runs(entry, full), BATCH_RUNS)
    ]
    finished: dict[TrialBatch, trials.Rows] = {}
    tasks = [create_call_task(_run_batch, heading["seed"], batch) for batch in batches]
    with closing(run_tasks(tasks, execution.jobs, None)) as results:
        for batch, batch_rows in results:
            finished[batch] = batch_rows
            execution.progress(len(finished), len(batches))
    return summarise_batches(heading, finished)


def summarise_batches(heading: dict[str, Any], finished: Mapping[TrialBatch, trials.Rows]) -> SelfTest:
    """Compute the rates over all `finished` batches."""
    rows: list[list[trials.Rows]] = [[[] for _ in study.full_run_counts] for study in STUDIES]
    for batch in sorted(finished):
        rows[batch.study][batch.entry] += finished[batch]
    controls, sequential, at_tolerance, power, faults, regression = (
        list(map(_convert_to_columns, study)) for study in rows
    )
    return SelfTest(
        **heading,
        controls=_summarise_controls(controls, sequential),
        passes_at_tolerance={
            f"{source.name}: {fault.name}": _compute_rates(columns)
            for (source, fault), columns in zip(trials.AT_TOLERANCE, at_tolerance)
        },
        power=[_summarise_power(index, columns) for index, columns in enumerate(power)],
        faults=[_summarise_fault(index, columns) for index, columns in enumerate(faults)],
        regression_power={
            source.description: _compute_rates(columns) for source, columns in zip(REGRESSIONS, regression)
        },
    )


def _convert_to_columns(rows: trials.Rows) -> Columns:
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def _compute_rate(flags: Array, tail: float = 0.025) -> Rate:
    return Rate.from_counts(flags.sum(), len(flags), tail)


def _compute_rates(columns: Columns) -> dict[str, Rate]:
    return {key: _compute_rate(flags) for key, flags in columns.items()}


def _summarise_controls(single_fits: Sequence[Columns], sequential: Sequence[Columns]) -> list[Control]:
    tail = 0.05 / (len(trials.ALPHAS) * (len(single_fits) + len(sequential)))
    controls = [
        Control(
            name=source.description,
            promised=True,
            false_alarms={str(alpha): _compute_rate(columns[str(alpha)], tail) for alpha in trials.ALPHAS},
            ess=float(np.median(columns["ess"])),
            passes=_compute_rate(columns["pass"]),
            peers={rule: _compute_rate(columns[rule]) for rule in PEERS if rule in columns},
        )
        for source, columns in zip(trials.ALL_CONTROLS, single_fits)
    ]
    for sources, columns in zip(trials.WHOLE_RUNS, sequential):
        label = f"{len(sources)} fits" if len(sources) > 1 else f"{sources[0].name},"
        rates = {key: _compute_rate(flags, tail) for key, flags in columns.items()}
        controls.append(Control(name=f"a whole run: {label} with all rounds", promised=True, false_alarms=rates))
    return controls


def _summarise_power(index: int, columns: Columns) -> Power:
    sizes, null_statistics = trials.list_fault_sizes(index), columns["oracle"]

    def stack_sizes(rule: str) -> Array:
        return np.column_stack([columns[f"{rule} {size_index}"] for size_index in range(len(sizes))])

    # One-sided at alpha, knowing the oracle statistic's null distribution: normal, or exponential for a gap.
    alpha = trials.DEFAULT.alpha
    limit = (
        -special.ndtri(alpha) * np.sqrt((null_statistics**2).mean())
        if GRADED_FAULTS[index].oracle_statistic
        else -np.log(alpha) * null_statistics.mean()
    )
    detections = {rule: stack_sizes(rule) for rule in ("exactcheck", trials.REPORTED, *PEERS)}
    detections[ORACLE] = stack_sizes("oracle") > limit
    resamples = np.random.default_rng(0).integers(len(null_statistics), size=(200, len(null_statistics)))
    smallest = {}
    for rule, flags in detections.items():
        bootstrap = np.sort([_find_smallest_size(sizes, flags[rows].mean(axis=0)) for rows in resamples])
        estimates = _find_smallest_size(sizes, flags.mean(axis=0)), bootstrap[5], bootstrap[-6]
        estimate, lower, upper = (size if np.isfinite(size) else None for size in estimates)
        smallest[rule] = estimate, lower, upper
    curves = {rule: flags.mean(axis=0).tolist() for rule, flags in detections.items()}
    name = GRADED_FAULTS[index].name
    return Power(name=name, runs=len(null_statistics), sizes=sizes, curves=curves, smallest=smallest)


def _find_smallest_size(sizes: list[float], curve: Array) -> float:
    """Return the size at which `curve` first reaches 90%, interpolating in probits."""
    if not (curve >= 0.9).any():
        return np.inf
    index = int(np.argmax(curve >= 0.9))
    probits = special.ndtri(np.clip(curve[max(index - 1, 0) : index + 1], 0.002, 0.998))
    return float(np.interp(special.ndtri(0.9), probits, sizes[max(index - 1, 0) : index + 1]))


def _summarise_fault(index: int, columns: Columns) -> Fault:
    entry, is_clear = INJECTED_FAULTS[index], columns["clear"]
    rates = {key: _compute_rate(columns[key][is_clear]) for key in ("first", "listed")}
    return Fault(
        name=entry.name, case=entry.case.name, cause=entry.cause, caught=_compute_rate(columns["fail"]), **rates
    )
