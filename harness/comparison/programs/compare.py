"""Compare one program in two environments: match the events of the first runs, and repeat until they are decided."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ...cases.criteria import Criteria
from ...errors import format_count, format_list
from ...results.files import make_slug, write_file
from ...worker.recording.records import PROGRAM_KEY, ArrayStore, Event, Request
from ..changes import ProgramChange, ProgramCheck
from .checks import (
    OPTIMUM_TOLERANCE,
    SUMMARY_TOLERANCE,
    Check,
    OutcomeCheck,
    Pair,
    ValueCheck,
    ValueTolerance,
    format_variable,
)
from .draws_check import DrawsCheck, is_label, is_public, list_data_paths
from .model_check import ModelCheck
from .program import Program
from .runs import SIDES, Events, ProgramRunner

# The first run of each side, and up to three that confirm a difference or take more draws.
DEFAULT_ROUNDS = 4
# A loop may draw from another distribution each time. Only this many calls at one line are extended.
MAX_EXTENSIONS_PER_SITE = 40
MAX_LISTED_NAMES = 6
_EXCLUSIVE_EVENTS = {
    "draws": "calls {function} here",
    "model": "builds this model",
    "outcome": "runs this",
    "variable": "gives {name} a numeric value",
}


@dataclass(frozen=True)
class ProgramsPlan:
    """`criteria.alpha` is for all `programs` together. `timeout` is for one run, or None for the default."""

    programs: Sequence[Program]
    criteria: Criteria
    seed: int
    announce: Callable[[str], None]
    rounds: int = DEFAULT_ROUNDS
    timeout: float | None = None
    is_concurrent: bool = True


def compare_program(
    program: Program, pythons: Sequence[str], plan: ProgramsPlan, output_directory: Path | None = None
) -> ProgramChange:
    """Compare `program` under the two `pythons`. What their first runs print is saved in `output_directory`."""
    criteria = replace(plan.criteria, alpha=plan.criteria.alpha / len(plan.programs))
    with TemporaryDirectory(prefix="exactcheck-", ignore_cleanup_errors=True) as directory:
        runner = ProgramRunner(program, pythons, Path(directory), plan.seed, plan.timeout, plan.is_concurrent)
        plan.announce(f"Running {program.name} in both environments")
        old, new = runner.run_round({})
        _add_passing_outcomes(old, new)
        for side in SIDES if output_directory else ():
            file_name = f"{plan.programs.index(program) + 1}-{make_slug(program.path.name)}.txt"
            write_file(Path(output_directory or "", side, file_name), runner.read_output(side))
        checks = _create_checks(old, new, runner.store, criteria, plan.rounds)
        while runner.round_count < plan.rounds and (pending := _select_pending_checks(checks)):
            plan.announce(f"Repeating {program.name}, to decide {format_count(len(pending), 'comparison')}")
            _update_checks(pending, runner)
    _attribute_to_simulated_data(checks)
    records = [check.create_record() for check in checks if check.verdict != "skipped"]
    if all(check.kind == "outcome" and check.verdict == "pass" for check in records):
        summary = "the program recorded no model, draws or numeric result, so there was nothing to compare"
        records.append(
            ProgramCheck(key="", kind="outcome", verdict="inconclusive", file=str(program.path), summary=summary)
        )
    return ProgramChange(
        name=program.name,
        **vars(criteria),
        runs=runner.round_count,
        checks=records + _list_unmatched_events(old, new),
        notes=_collect_notes(checks),
    )


def _add_passing_outcomes(old: Events, new: Events) -> None:
    """Give each error in the collection of tests its counterpart: a module that is collected records no outcome."""
    for events, other in ((old, new), (new, old)):
        for key, event in list(events.items()):
            if event.kind == "outcome" and not event.scope and key != PROGRAM_KEY:
                other.setdefault(key, replace(event, error="", traceback=[]))


def _create_checks(old: Events, new: Events, store: ArrayStore, criteria: Criteria, rounds: int) -> list[Check]:
    pairs = sorted(((old[key], new[key]) for key in old if key in new), key=lambda pair: pair[0].order)
    sampling_count = sum(_has_draws(pair) and not pair[0].is_duplicate for pair in pairs)
    call_criteria = replace(criteria, alpha=criteria.alpha / max(sampling_count, 1))
    sampling_sites = {(pair[0].scope, pair[0].site) for pair in pairs if _has_draws(pair)}
    checks: list[Check] = []
    inherited_tolerances: dict[str, ValueTolerance] = {}
    for pair in pairs:
        event, paths = pair[0], [path for path in pair[0].arrays if path in pair[1].arrays]
        if event.kind == "outcome":
            checks.append(OutcomeCheck(pair, store))
        elif event.kind == "model":
            checks.append(ModelCheck(pair, store))
        elif _has_draws(pair):
            if data_paths := [path for path in list_data_paths(event) if path in paths]:
                checks += filter(lambda check: check.is_suspect, [ValueCheck(pair, store, data_paths, None)])
            checks += [] if event.is_duplicate else [DrawsCheck(pair, store, call_criteria, rounds)]
        elif event.kind == "variable" and event.is_duplicate and pair[1].is_duplicate:
            continue
        elif paths and event.inputs.get("arguments") == pair[1].inputs.get("arguments"):
            tolerance = OPTIMUM_TOLERANCE if event.is_optimum else SUMMARY_TOLERANCE if event.is_rounded else None
            check = ValueCheck(pair, store, paths, tolerance or inherited_tolerances.get(event.scope))
            # The value of a sampling call is the baseline's on both sides, so its equality shows nothing.
            checks += [check] if check.is_suspect or (event.scope, event.site) not in sampling_sites else []
            if tolerance and event.kind == "variable" and not check.is_identical:
                inherited_tolerances[event.scope] = tolerance  # later values may be computed from this one
    _limit_extensions(checks)
    return checks


def _has_draws(pair: Pair) -> bool:
    return "draws" in (pair[0].kind, pair[1].kind)


def _limit_extensions(checks: list[Check]) -> None:
    counts: Counter[object] = Counter()
    for check in checks:
        if isinstance(check, DrawsCheck) and check.request:
            counts[check.scope, check.site] += 1
            if counts[check.scope, check.site] > MAX_EXTENSIONS_PER_SITE:
                summary = f"only the first {MAX_EXTENSIONS_PER_SITE} calls at this line were repeated"
                check.set_verdict("pass" if check.is_identical else "inconclusive", summary=summary)


def _select_pending_checks(checks: list[Check]) -> list[Check]:
    """Return the checks for which another round is worth its time.

    After a difference, only suspected ones are pursued. A sampler's draws wait for the verdict on its model.
    """
    pending, failed_scopes, blocked_sites = [], set(), set()
    for check in checks:
        is_blocked = check.kind == "draws" and (check.scope, check.site) in blocked_sites
        is_needed = check.is_suspect or check.verdict == "fail" or check.scope not in failed_scopes
        if check.request is not None and is_needed and not is_blocked:
            pending.append(check)
        if check.verdict == "fail":
            failed_scopes.add(check.scope)
        if check.kind == "model" and (check.is_suspect or check.verdict == "fail"):
            blocked_sites.add((check.scope, check.events[0].site))
    return pending


def _update_checks(checks: list[Check], runner: ProgramRunner) -> None:
    requests: dict[str, Request] = {}
    for check in checks:
        requests[check.key] = max(requests.get(check.key, Request()), check.request or Request())
    old, new = runner.run_round(requests)
    _add_passing_outcomes(old, new)
    for check in checks:
        if check.key in old and check.key in new:
            check.update((old[check.key], new[check.key]))
        elif check.verdict == "fail":
            check.set_verdict("fail")
        else:
            outcomes = [events.get(key) for events in (old, new) for key in (check.scope, PROGRAM_KEY)]
            cause = next((f": {event.error}" for event in outcomes if event and event.error), "")
            check.set_verdict("inconclusive", details=[f"A second run did not reach this line{cause}"])


def _attribute_to_simulated_data(checks: list[Check]) -> None:
    """If a scope's first difference is in random numbers, make it and the differences that follow inconclusive.

    A release may draw other numbers from the same seed and the same distribution.
    """
    first_failures: dict[str, Check] = {}
    for check in (check for check in checks if check.verdict == "fail" and check.kind != "outcome"):
        first = first_failures.setdefault(check.scope, check)
        if first.kind == "value" and first.events[0].is_simulated:
            cause = "the random numbers of this line could not be kept the same in both environments"
            cause = cause if check is first else f"this may follow from the random numbers of line {first.site.line}"
            check.set_verdict(
                "inconclusive", summary=f"{check.fields['summary']}; {cause}", evidence="", wrong_side=None
            )


def _list_exclusive_events(old: Events, new: Events) -> list[tuple[str, Event]]:
    """Return the events that only one side has, with that side, unless an exception on either side explains them."""
    failed_scopes = {e.scope for events in (old, new) for e in events.values() if e.kind == "outcome" and e.error}
    return [
        (side, event)
        for side, events, other in zip(SIDES, (old, new), (new, old))
        for key, event in events.items()
        if key not in other and failed_scopes.isdisjoint([event.scope, ""])
    ]


def _list_unmatched_events(old: Events, new: Events) -> list[ProgramCheck]:
    """Return an inconclusive record for each line whose work one side lacks, or that was not recorded."""
    gaps = []
    for side, event in _list_exclusive_events(old, new):
        if event.kind in _EXCLUSIVE_EVENTS and (event.kind != "variable" or side == "from"):
            subject = _EXCLUSIVE_EVENTS[event.kind].format(**vars(event))
            gaps.append((event, f"only the --{side} environment {subject}"))
    for key, event in old.items():
        paths = event.draws if event.kind == "draws" else event.arrays if event.kind == "variable" else {}
        if key in new and (missing := [path for path in paths if path not in new[key].arrays | new[key].draws]):
            names = [format_variable(event, path) for path in missing if is_public(path) and not is_label(path)]
            summary = f"only the --from environment has {format_list(names, MAX_LISTED_NAMES)}"
            gaps += [(event, summary)] if names else []
    value_sites = {(event.scope, event.site) for event in old.values() if event.kind == "variable"}
    gaps += [
        (event, "this line runs code in another thread or process, where nothing is recorded")
        for event in old.values()
        if event.kind == "concurrency" and (event.scope, event.site) not in value_sites
    ]
    records: dict[object, ProgramCheck] = {}
    for event, summary in gaps:
        kind = "value" if event.kind in ("variable", "concurrency") else event.kind
        fields = {"key": event.key, "test": event.scope or None, "variable": event.name, **event.site._asdict()}
        record = ProgramCheck.model_validate(fields | {"kind": kind, "verdict": "inconclusive", "summary": summary})
        records.setdefault((event.scope, event.site), record)
    return list(records.values())


def _collect_notes(checks: list[Check]) -> list[str]:
    notes = [note for check in checks if isinstance(check, DrawsCheck | ModelCheck) for note in check.notes]
    notes += [
        f"Line {check.site.line} of {check.site.file}: {check.fields['summary']}."
        for check in checks
        if check.verdict == "skipped"
    ]
    return list(dict.fromkeys(notes))
