"""The base class of the comparison of one event, and the comparisons of values and of outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from ...draws.record import Arrays
from ...errors import format_count
from ...judging.findings import find_error_type
from ...judging.verdict import Verdict
from ...reporting.formatting import format_distinguishable, format_two_digits
from ...worker.recording.records import PROGRAM_KEY, ArrayStore, Event, Request
from ..changes import ProgramCheck, format_location
from .runs import SIDES

Side = Literal["from", "to"]
Pair = tuple[Event, Event]
MAX_DETAILS = 6
VARIES_BETWEEN_RUNS = "exactcheck cannot hold it fixed; seed it through NumPy or `random`"


@dataclass(frozen=True)
class ValueTolerance:
    """Two values agree within `relative` of the larger, plus `scaled` of the array's largest, plus `absolute`.

    If `allows_rounding`, each may also be off by half a unit in its last decimal place.
    """

    relative: float
    scaled: float
    absolute: float
    allows_rounding: bool = False


# Another order of summation, or an ill-conditioned solve, loses several digits. A residual of zero keeps none.
DOUBLE_TOLERANCE = ValueTolerance(1e-5, 1e-10, 1e-10)
SINGLE_TOLERANCE = ValueTolerance(1e-3, 1e-5, 1e-6)
# An optimiser stops at about the square root of its function's tolerance, and rounding changes its path.
OPTIMUM_TOLERANCE = ValueTolerance(1e-3, 1e-3, 1e-3)
SUMMARY_TOLERANCE = ValueTolerance(1e-5, 1e-10, 1e-10, allows_rounding=True)
# A number with more decimal places than this was not rounded for display.
MAX_ROUNDED_PLACES = 8


@dataclass(frozen=True)
class ValueDifference:
    """`size` is the largest absolute change, or None if there is no such number."""

    path: str
    description: str
    size: float | None


def find_value_differences(old: Arrays, new: Arrays, tolerance: ValueTolerance | None = None) -> list[ValueDifference]:
    """Compare the arrays that both have. By default, the tolerance is that of the coarser dtype."""
    differences = (_compare_arrays(path, old[path], new[path], tolerance) for path in old if path in new)
    return [difference for difference in differences if difference]


def _compare_arrays(path: str, old: Any, new: Any, tolerance: ValueTolerance | None) -> ValueDifference | None:
    if old.shape != new.shape:
        return ValueDifference(path, f"changed shape from {old.shape} to {new.shape}", None)
    kinds = {old.dtype.kind, new.dtype.kind}
    if kinds.isdisjoint("fc"):
        is_different = old != new
    else:
        is_single = any(array.dtype.name in ("float16", "float32", "complex64") for array in (old, new))
        tolerance = tolerance or (SINGLE_TOLERANCE if is_single else DOUBLE_TOLERANCE)
        dtype = complex if "c" in kinds else float
        old, new = old.astype(dtype), new.astype(dtype)
        absolute = tolerance.absolute + tolerance.scaled * np.abs(old[np.isfinite(old)]).max(initial=0)
        if tolerance.allows_rounding and dtype is float:
            absolute = absolute + _estimate_rounding_error(old) + _estimate_rounding_error(new)
        is_different = ~np.isclose(new, old, tolerance.relative, absolute, equal_nan=True)
    if not np.any(is_different):
        return None
    distances = np.zeros(old.shape)
    if "U" not in kinds:
        with np.errstate(all="ignore"):
            distances = np.nan_to_num(np.abs(new * 1.0 - old * 1.0), nan=np.inf, posinf=np.inf)
    index = np.unravel_index(np.where(is_different, distances, -1).argmax(), old.shape)
    values = old[index].item(), new[index].item()
    texts = list(map(repr, values))
    if kinds <= set("fiu") and "f" in kinds:
        texts = format_distinguishable(*values) if np.isfinite(values).all() else [f"{x:.4g}" for x in values]
    description = "went from {} to {}".format(*texts)
    size = float(distances[index]) if 0 < distances[index] < np.inf else None
    if old.size > 1:
        count = f"{np.count_nonzero(is_different):,} of {format_count(old.size, 'element')}"
        extent = f", by up to {format_two_digits(size)}" if size else ""
        description = f"differs in {count}{extent}: [{', '.join(map(str, index))}] {description}"
    return ValueDifference(path, description, size)


def _estimate_rounding_error(values: np.ndarray) -> np.ndarray:
    """Return half a unit in each value's last decimal place. Trailing zeros, as in 1.00, count up to three digits."""
    errors = np.zeros(values.shape)
    for places in range(MAX_ROUNDED_PLACES, -1, -1):
        is_rounded = (np.round(values, places) == values) & ((places >= 2) | (np.abs(values) >= 10.0 ** (2 - places)))
        errors = np.where(is_rounded, 0.5 * 10.0**-places, errors)
    return errors


def format_variable(event: Event, path: str) -> str:
    """Return the name of the array at `path` of an event's value, such as `summary["mean"]`."""
    names = event.name.split(", ")
    if event.is_intermediate and event.name:
        return f"an intermediate value of {event.name}"
    if len(names) > 1 and path.isdigit() and int(path) < len(names):  # an unpacked sequence
        return names[int(path)]
    subscripts = "".join(f"[{key}]" if key.isdigit() else f"[{key!r}]" for key in path.split("/") if key)
    return (event.name or f"the result of {event.function}") + subscripts


def select_wrong_side(is_wrong: Sequence[bool | None]) -> Side | None:
    """Return the side that fails a test which the other passes. None marks a side where the test could not be made."""
    return "from" if list(is_wrong) == [True, False] else "to" if list(is_wrong) == [False, True] else None


class Check:
    """The comparison of the `events` that the first runs of both sides have for one key.

    While `request` is set, the next round of runs is asked for it, and its events are passed to `update`.
    `is_suspect` means that a difference was seen, and awaits confirmation. `fields` are those of the `ProgramCheck`.
    """

    kind: ClassVar[Literal["model", "draws", "value", "outcome"]]

    def __init__(self, events: Pair, store: ArrayStore) -> None:
        self.events, self.store = events, store
        self.key, self.site, self.scope, self.order = events[0].key, events[0].site, events[0].scope, events[0].order
        self.verdict: Verdict = "pass"
        self.request: Request | None = None
        self.is_suspect = False
        self.fields: dict[str, Any] = {"variable": events[0].name}

    def update(self, repeats: Pair) -> None:
        raise NotImplementedError

    def set_suspect(self, request: Request, **fields: Any) -> None:
        self.verdict, self.request, self.is_suspect = "inconclusive", request, True
        self.fields |= fields

    def set_verdict(self, verdict: Verdict, **fields: Any) -> None:
        self.verdict, self.request, self.is_suspect = verdict, None, False
        self.fields |= fields

    def has_stable_inputs(self, repeats: Pair) -> bool:
        """Return whether each side's call had the same data in both runs. If not, the check is inconclusive."""
        names = self.events[0].inputs.keys() & self.events[1].inputs.keys()
        if all(
            first.inputs[name] == repeat.inputs.get(name)
            for first, repeat in zip(self.events, repeats)
            for name in names
        ):
            return True
        summary = f"the data of the {self.kind} vary from run to run in one environment, and {VARIES_BETWEEN_RUNS}"
        self.set_verdict("inconclusive", summary=summary, details=[], size=None, resolution=None)
        return False

    def create_record(self) -> ProgramCheck:
        location: dict[str, Any] = self.site._asdict() | {"line": self.site.line or None, "test": self.scope or None}
        record = ProgramCheck(key=self.key, kind=self.kind, verdict=self.verdict, **location, **self.fields)
        event = self.events[0]
        origin = event.variable_sites.get(record.variable.partition(" in ")[0], event.graph_site)
        if self.verdict != "fail" or origin in (None, self.site):
            return record
        assert origin
        definition = f"defined at {format_location(origin.file, origin.cell, origin.line)}: {origin.source}"
        return record.model_copy(update={"summary": f"{record.summary} ({definition})"})


class ValueCheck(Check):
    """The arrays at `paths` differ if they are unequal between the sides, and each side reproduces its own."""

    kind = "value"

    def __init__(self, events: Pair, store: ArrayStore, paths: list[str], tolerance: ValueTolerance | None) -> None:
        super().__init__(events, store)
        self._tolerance = tolerance
        self._paths = [path for path in paths if events[0].arrays[path] != events[1].arrays[path]]
        self.is_identical = not self._paths
        self._differences = find_value_differences(
            self._load_arrays(events[0]), self._load_arrays(events[1]), tolerance
        )
        if self._differences:
            self.set_suspect(Request(needs_reference=events[0].kind == "result"), **self._describe_differences())

    def _load_arrays(self, event: Event) -> Arrays:
        return self.store.load_arrays({path: event.arrays[path] for path in self._paths if path in event.arrays})

    def _describe_differences(self) -> dict[str, Any]:
        names = [format_variable(self.events[0], difference.path) for difference in self._differences]
        sentences = [f"{name} {difference.description}" for name, difference in zip(names, self._differences)]
        details = sentences[1 : MAX_DETAILS + 1]
        return {"variable": names[0], "summary": sentences[0], "details": details, "size": self._differences[0].size}

    def update(self, repeats: Pair) -> None:
        varying_paths: set[str] = set()
        for first, repeat in zip(self.events, repeats):
            differences = find_value_differences(self._load_arrays(first), self._load_arrays(repeat), self._tolerance)
            varying_paths |= {difference.path for difference in differences} | (first.arrays.keys() - repeat.arrays)
        self._differences = [difference for difference in self._differences if difference.path not in varying_paths]
        if self._differences:
            self.set_verdict("fail", **self._describe_differences(), **self._compare_with_references(repeats))
        elif self.events[0].is_timed:
            self.set_verdict("pass", summary="its timings vary, and the rest is the same", details=[], size=None)
        else:
            summary = f"{self.fields['variable']} varies from run to run in one environment, and {VARIES_BETWEEN_RUNS}"
            self.set_verdict("inconclusive", summary=summary, details=[], size=None)

    def _compare_with_references(self, repeats: Pair) -> dict[str, Any]:
        if not all(event.reference for event in repeats):
            return {}
        is_wrong = []
        for event in repeats:
            reference = {path: array[0, 0] for path, array in self.store.load_arrays(event.reference).items()}
            is_wrong.append(bool(find_value_differences(reference, self._load_arrays(event))))
        return describe_reference_test(is_wrong)


def describe_reference_test(is_wrong: Sequence[bool]) -> dict[str, Any]:
    """Return `wrong_side` and `evidence`, given whether each side differs from its own graph without rewrites."""
    reference = "the same graph without rewrites, on PyTensor's Python back end"
    if side := select_wrong_side(is_wrong):
        return {"wrong_side": side, "evidence": f"only the --{side} environment disagrees with {reference}"}
    return {"evidence": f"each environment {'disagrees' if any(is_wrong) else 'agrees'} with {reference}"}


class OutcomeCheck(Check):
    """An exception or a crash on one side is a difference if it recurs. A timeout is not repeated."""

    kind = "outcome"

    def __init__(self, events: Pair, store: ArrayStore) -> None:
        super().__init__(events, store)
        self._failed_sides = [side for side, event in zip(SIDES, events) if event.error]
        if not self._failed_sides:
            return
        side = self._failed_sides[-1]
        event, subject = events[SIDES.index(side)], "the test" if self.scope else "the program"
        self.site, self.fields["traceback"] = event.site, event.traceback
        if len(self._failed_sides) == len(SIDES):
            details = [f"In the --from environment: {events[0].error}"] if events[0].error != event.error else []
            summary = f"{subject} fails in both environments: {event.error}"
            self.set_verdict("inconclusive" if self.scope else "error", summary=summary, details=details)
            return
        self.fields["summary"] = f"{subject} fails only in the --{side} environment: {event.error}"
        if side == "from" and find_error_type(event.error) == "ModuleNotFoundError":
            self.set_verdict("error")
        elif event.is_timeout:
            self._confirm_failure()
        else:
            self.set_suspect(Request())

    def _confirm_failure(self) -> None:
        side, other_side = self._failed_sides[0], next(side for side in SIDES if side not in self._failed_sides)
        action = "completes" if self.key == PROGRAM_KEY else "passes"
        self.set_verdict("fail", wrong_side=side, evidence=f"it {action} in the --{other_side} environment")

    def update(self, repeats: Pair) -> None:
        if [side for side, event in zip(SIDES, repeats) if event.error] == self._failed_sides:
            self._confirm_failure()
        else:
            self.set_verdict("inconclusive", summary=f"{self.fields['summary']}; a second run ended differently")
