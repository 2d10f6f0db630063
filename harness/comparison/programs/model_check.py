"""Compare a program's model at shared points, find the variable that differs, and tell which side is wrong."""

from typing import Any

import numpy as np

from ....analytic.density_difference import compare_log_densities
from ...draws.record import Arrays
from ...worker.protocol import ModelValues
from ...worker.recording.records import ArrayStore, Event, Request
from ..density import MIN_DIFFERENCE, compare_model_values
from .checks import Check, Pair, describe_reference_test, find_value_differences, select_wrong_side

# A central difference is accurate to far less than this fraction of the gradient's size.
SLOPE_TOLERANCE = 1e-3
# A model without free variables is evaluated at one point, which has no coordinates.
_NO_COORDINATES = {"": np.zeros(1)}


def _select_group(arrays: Arrays, group: str) -> Arrays:
    return {path.partition("/")[2]: array for path, array in arrays.items() if path.startswith(f"{group}/")}


def _create_model_values(arrays: Arrays) -> ModelValues:
    unconstrained = _select_group(arrays, "unconstrained")
    is_single = any(array.dtype == np.float32 for array in arrays.values())
    return ModelValues(
        unconstrained=unconstrained or _NO_COORDINATES,
        logp=arrays.get("logp"),
        terms=_select_group(arrays, "term"),
        gradient=_select_group(arrays, "gradient"),
        deterministics=_select_group(arrays, "deterministic"),
        epsilon=float(np.finfo(np.float32 if is_single else float).eps),
    )


def _differs(old: Arrays, new: Arrays) -> bool:
    return compare_model_values(_create_model_values(old), _create_model_values(new)).verdict == "fail"


class ModelCheck(Check):
    """A second run adds each term of the density, and the values of the graph without rewrites."""

    kind = "model"

    def __init__(self, events: Pair, store: ArrayStore) -> None:
        super().__init__(events, store)
        self.notes: list[str] = []
        old, new = (store.load_arrays(event.arrays) for event in events)
        if events[0].error and events[1].error:
            self.set_verdict("skipped", summary=f"neither environment can evaluate the model: {events[1].error}")
        elif events[0].error or events[1].error:
            side, error = ("to", events[1].error) if events[1].error else ("from", events[0].error)
            self.set_verdict("inconclusive", summary=f"the --{side} environment cannot evaluate the model: {error}")
        elif not new:
            self.set_verdict("inconclusive", summary="the two environments' models have different free variables")
        elif find_value_differences(_select_group(old, "unconstrained"), _select_group(new, "unconstrained")):
            self.set_suspect(Request(), summary="a transform changed, so the model must be compared term by term")
        else:
            self._compare_values(old, new)
            if self.verdict == "fail":
                self.set_suspect(Request())

    def _compare_values(self, old: Arrays, new: Arrays) -> None:
        change = compare_model_values(_create_model_values(old), _create_model_values(new))
        summary, *details = change.findings or [f"The same at {change.points} points"]
        self.notes = change.notes if change.offset else []
        self.set_verdict(change.verdict, summary=summary[0].lower() + summary[1:].rstrip("."), details=details)

    def update(self, repeats: Pair) -> None:
        if not self.has_stable_inputs(repeats):
            return
        if errors := [event.error for event in repeats if event.error]:
            self.set_verdict("inconclusive", details=[f"A second evaluation raised {errors[0]}"])
            return
        old, new = (self.store.load_arrays(event.arrays) for event in repeats)
        for first, arrays in zip(self.events, (old, new)):
            if _differs(self.store.load_arrays(first.arrays), arrays):
                summary = "the model's values vary from run to run in one environment, so they cannot be compared"
                self.set_verdict("inconclusive", summary=summary, details=[])
                return
        self._compare_values(old, new)
        if self.verdict == "fail":
            self._locate_difference(old, new, repeats[1])
            self.fields |= _find_wrong_side((old, new), [self.store.load_arrays(event.reference) for event in repeats])

    def _locate_difference(self, old: Arrays, new: Arrays, event: Event) -> None:
        """Name the first variable whose value or term differs; or else whose term's gradient or own gradient does."""
        definition_order = {name: index for index, name in enumerate(event.variable_sites)}
        labels = {
            "deterministic": "the Deterministic {}",
            "term": "the log density of {}",
            "slope": "the gradient of the log density of {}",
            "gradient": "the gradient with respect to {}",
        }
        for groups in (("deterministic", "term"), ("slope",), ("gradient",)):
            paths = [path for path in old if path in new and path.partition("/")[0] in groups]
            paths = [path for path in paths if not _is_constant_offset(path, old[path], new[path])]
            differences = find_value_differences({path: old[path] for path in paths}, new)
            if differences:
                first = min(differences, key=lambda item: definition_order.get(item.path.partition("/")[2], 0))
                group, _, name = first.path.partition("/")
                points = [
                    difference
                    for before, after in zip(old[first.path], new[first.path])
                    for difference in find_value_differences({name: before}, {name: after})
                ]
                worst = max(points, key=lambda difference: difference.size or np.inf, default=first)
                summary = (
                    f"{labels[group].format(name)} differs at {len(points)} of {len(old[first.path])} shared points; "
                    f"at the worst, it {worst.description}"
                )
                details = [
                    self.fields["summary"][0].upper() + self.fields["summary"][1:] + ".",
                    *self.fields["details"],
                ]
                self.fields |= {"variable": name, "summary": summary, "details": details, "size": first.size}
                self.site = event.variable_sites.get(name, self.site)
                return


def _is_constant_offset(path: str, old: np.ndarray, new: np.ndarray) -> bool:
    return path.startswith("term/") and compare_log_densities(new, old).max_deviation <= MIN_DIFFERENCE / 10


def _find_wrong_side(sides: tuple[Arrays, Arrays], references: list[Arrays]) -> dict[str, Any]:
    gradients = [list(_select_group(arrays, "gradient").values()) for arrays in sides]
    if side := select_wrong_side([any(np.isnan(block).any() for block in blocks) for blocks in gradients]):
        return {"wrong_side": side, "evidence": f"in the --{side} environment the gradient of a finite density is NaN"}
    if not all(references):
        return {}
    fields = describe_reference_test(list(map(_differs, references, sides)))
    if "wrong_side" in fields or not all(gradients) or not all("numerical slope" in item for item in references):
        return fields
    is_wrong = []
    for blocks, reference in zip(gradients, references):
        gradient = np.concatenate([block.reshape(len(block), -1) for block in blocks], axis=1)
        errors = np.abs(gradient.sum(axis=1) - reference["numerical slope"])
        is_wrong.append(bool(np.median(errors) > SLOPE_TOLERANCE * np.median(np.abs(gradient).sum(axis=1))))
    if side := select_wrong_side(is_wrong):
        evidence = f"only in the --{side} environment does the gradient disagree with finite differences of the density"
        return {"wrong_side": side, "evidence": evidence}
    return fields
