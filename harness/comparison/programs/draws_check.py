"""Compare the draws of one sampling call: extend them until the verdict is decided, and tell which side is wrong.

The first runs can pass or raise a suspicion. Only fresh draws, with other seeds on each side, can fail.
"""

from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
from scipy import special

from ...cases.criteria import Criteria
from ...draws.record import Arrays
from ...errors import format_list
from ...judging.decision import FALSE_PASS_RATE
from ...judging.rounds import get_round_fraction
from ...reporting.formatting import format_rounded_up
from ...worker.recording.arrays import LABELS_PREFIX
from ...worker.recording.records import ArrayStore, Event, Request
from ..changes import DrawsChange
from .checks import (
    MAX_DETAILS,
    Check,
    Pair,
    ValueTolerance,
    describe_reference_test,
    find_value_differences,
    format_variable,
    select_wrong_side,
)
from .defects import find_defect
from .samples import SampleChange, compare_samples

# A difference at this level, in the first runs, is worth a second round.
SUSPICION_ALPHA = 0.01
# A failure needs this many chains on each side. Two sides' chains, stuck in two equal modes, then separate by chance
# once in 30,000 comparisons.
MIN_CHAIN_COUNT = 8
# About the effective sample size that rules out 0.2 sd among many quantities.
MIN_DRAW_COUNT = 4000
# Forward draws are cheap, and this many show a change of 0.05 sd.
MIN_FORWARD_DRAW_COUNT = 16000
# The estimate of the draws that are needed is noisy, and another round costs more than this margin does.
DRAW_COUNT_MARGIN = 1.5
# Equal draws show equal distributions only if they are continuous, or at least this many.
MIN_IDENTICAL_COUNT = 100
# Draws from one seed that differ by less than this have the same noise, and differ by rounding.
IDENTICAL_TOLERANCE = ValueTolerance(1e-7, 1e-10, 0)
# The level at which a score identity shows that one side is wrong; the other must not be rejected even at 10 times it.
SCORE_ALPHA = 0.002


class DrawsCheck(Check):
    """`criteria.alpha` is this call's part, for all of `max_rounds` rounds."""

    kind = "draws"

    def __init__(self, events: Pair, store: ArrayStore, criteria: Criteria, max_rounds: int) -> None:
        super().__init__(events, store)
        self._criteria, self._max_rounds, self._round_number = criteria, max_rounds, 1
        self._dependence, self._function = events[0].dependence, events[0].function
        self._first = self._load_draws(events)
        self.notes: list[str] = []
        sizes = [array.shape[0] * array.shape[1] for array in self._first[0].values()]
        self._first_count = max(sizes, default=0)
        # A variational fit has no draws, only parameters.
        compared = self._first if events[0].draws else [store.load_arrays(event.arrays) for event in events]
        self.is_identical = bool(compared[0]) and not find_value_differences(
            compared[0], compared[1], IDENTICAL_TOLERANCE
        )
        if shape_change := self._describe_shape_change(self._first):
            self.set_suspect(Request(), **shape_change)
        elif self.is_identical and any(map(_is_informative, compared[0].values())):
            self.set_verdict("pass", summary="the draws are identical", resolution=0.0)
        elif events[0].draws and not self._first[0]:
            self.set_verdict("inconclusive", summary=f"the two calls of {self._function} have no variable in common")
        else:
            self._judge_draws(self._first, replace(criteria, alpha=max(criteria.alpha, SUSPICION_ALPHA)))

    def _load_draws(self, events: Pair) -> tuple[Arrays, Arrays]:
        paths = [path for path in events[0].draws if path in events[1].draws and is_public(path)]
        old, new = (self.store.load_arrays({path: event.draws[path] for path in paths}) for event in events)
        paths = [path for path in paths if old[path].size or new[path].size]
        return {path: old[path] for path in paths}, {path: new[path] for path in paths}

    def _format_name(self, path: str) -> str:
        group, separator, name = path.partition("/")
        if not separator:
            return path if path and not path.isdigit() else format_variable(self.events[0], path)
        is_shadowed = any(other.partition("/")[2] == name for other in self._first[0] if other != path)
        return f"{name} in {group}" if is_shadowed else name

    def _describe_shape_change(self, samples: tuple[Arrays, Arrays]) -> dict[str, Any]:
        """Describe the first variable whose shape changed. The default number of chains is the sampler's choice."""
        for path, old in samples[0].items():
            if old.shape[1:] != (new := samples[1][path]).shape[1:]:
                name = self._format_name(path)
                summary = (
                    f"the (chain, draw, ...) shape of {name} from {self._function} went from {old.shape} to {new.shape}"
                )
                return {"variable": name, "summary": summary}
        return {}

    def update(self, repeats: Pair) -> None:
        self._round_number += 1
        samples = self._load_draws(repeats)
        if self.verdict == "fail":  # this round is only for the reference
            self.set_verdict("fail", **self._find_wrong_side(repeats, samples))
        elif not self.has_stable_inputs(repeats):
            return
        elif self.request and not self.request.draw_count:
            self.set_verdict("fail" if self._describe_shape_change(samples) else "inconclusive")
        elif not samples[0] or any(old.shape[2:] != samples[1][path].shape[2:] for path, old in samples[0].items()):
            self.set_verdict("inconclusive", summary=f"the shapes of the draws of {self._function} vary between calls")
        elif not self._find_deterministic_change(samples):
            request = self.request
            self._judge_draws(samples, replace(self._criteria, alpha=self._criteria.alpha / (self._max_rounds - 1)))
            if self.verdict == "fail" and request and "wrong_side" not in self.fields:
                self.fields |= self._find_wrong_side(repeats, samples)
                if not request.needs_reference and self._dependence != "particles":
                    self.request = request._replace(needs_reference=True)

    def _find_deterministic_change(self, samples: tuple[Arrays, Arrays]) -> bool:
        """Fail if a variable that another seed leaves unchanged, such as a Deterministic of the posterior, differs."""
        if not self.events[0].is_conditional:
            return False
        paths = [path for path in samples[0] if path in self._first[0]]
        for first, sample in zip(self._first, samples):
            repeated = {path: sample[path][: len(first[path])] for path in paths}
            paths = [path for path in paths if np.array_equal(first[path], repeated[path], equal_nan=True)]
        paths = [path for path in paths if _is_informative(self._first[0][path])]
        if differences := find_value_differences({path: self._first[0][path] for path in paths}, self._first[1]):
            name, difference = self._format_name(differences[0].path), differences[0]
            summary = f"given the same posterior draws, {name} from {self._function} {difference.description}"
            self.set_verdict("fail", variable=name, summary=summary, size=difference.size, details=[], resolution=None)
        return bool(differences)

    def _compare_samples(self, samples: tuple[Arrays, Arrays], criteria: Criteria) -> SampleChange | None:
        names = {path: self._format_name(path) for path in samples[0]}
        false_pass_rate = FALSE_PASS_RATE * get_round_fraction(self._round_number, self._max_rounds)
        return compare_samples(samples, names, self._dependence, criteria, false_pass_rate) if names else None

    def _judge_draws(self, samples: tuple[Arrays, Arrays], criteria: Criteria) -> None:
        result = self._compare_samples(samples, criteria)
        shapes = [array.shape for sample in samples for array in sample.values()]
        chain_count = min((shape[0] for shape in shapes), default=0)
        draw_count = min((shape[0] * shape[1] for shape in shapes), default=0)
        if result is None:
            self._request_draws(draw_count, chain_count, MIN_DRAW_COUNT)
            self.fields["summary"] = f"{self._function} gave too few draws to compare"
            return
        if result.pooled_paths:
            names = format_list(map(self._format_name, result.pooled_paths), 4)
            self.notes = [
                f"The elements of {names} are too many to draw repeatedly, so their leading axes were pooled."
            ]
        resolution = max((change.resolution or 0.0 for change in result.changes), default=0.0)
        failure = self._describe_defect(samples) or self._describe_failure(result)
        can_fail = self._round_number > 1 and (self._dependence == "independent" or chain_count >= MIN_CHAIN_COUNT)
        # The judge leaves a set of constants inconclusive, but here they have been drawn repeatedly.
        undecided = [change for change in result.changes if change.verdict != "pass" and change.resolution is not None]
        self.fields = {"variable": self.events[0].name, "resolution": resolution}
        if failure and can_fail:
            self.set_verdict("fail", **failure)
        elif failure or (self._round_number == 1 and self._has_shared_noise(samples)):
            self._request_draws(draw_count, chain_count, 2 * draw_count, is_suspect=True)
            self.fields |= failure | {"summary": f"unconfirmed: {failure.get('summary', 'the draws differ slightly')}"}
        elif undecided:
            required_count = max(change.draws_needed or 2 * draw_count for change in undecided)
            self._request_draws(draw_count, chain_count, ceil(DRAW_COUNT_MARGIN * required_count))
            summary = f"the draws of {self._function} show no difference, but are not enough for a pass"
            self.fields |= {"summary": summary, "details": [text for change in undecided for text in change.findings]}
        else:
            summary = f"{draw_count:,} draws on each side rule out changes above {format_rounded_up(resolution)} sd"
            self.set_verdict("pass", summary=summary if resolution else "the draws are constant and equal")

    def _request_draws(self, draw_count: int, chain_count: int, required_count: int, is_suspect: bool = False) -> None:
        """Ask for more draws, unless the budget, which doubles with each allowed round, is used up."""
        max_count = max(self._first_count, MIN_DRAW_COUNT // 2) * 2**self._max_rounds
        is_forward = self._dependence == "independent" and not self.events[0].is_conditional
        count = min(max(required_count, MIN_FORWARD_DRAW_COUNT if is_forward else MIN_DRAW_COUNT), max_count)
        if self._dependence == "particles":
            chain_count = max(MIN_CHAIN_COUNT, 2 * chain_count)
        elif self._dependence == "chains":
            # A slow or multimodal posterior gains more from further chains than from longer ones.
            needs_chains = is_suspect or count == max_count
            chain_count = max(chain_count, MIN_CHAIN_COUNT if needs_chains else 2)
        else:
            chain_count = 1
        is_exhausted = self.request is not None and self.request.draw_count >= count and not is_suspect
        self.verdict, self.is_suspect = "inconclusive", is_suspect
        self.request = None if is_exhausted else Request(count, chain_count, needs_reference=is_suspect)

    def _has_shared_noise(self, samples: tuple[Arrays, Arrays]) -> bool:
        """Return whether some predictions differ, but by much less than independent noise would make them."""
        if not self.events[0].is_conditional:
            return False
        with np.errstate(all="ignore"):
            return any(
                np.std(samples[1][item.path] * 1.0 - samples[0][item.path])
                < 0.1 * samples[0][item.path].std(axis=1).mean()
                for item in find_value_differences(*samples)
                if samples[0][item.path].shape == samples[1][item.path].shape
            )

    def _describe_defect(self, samples: tuple[Arrays, Arrays]) -> dict[str, Any]:
        defect = find_defect(samples, is_mcmc=self._dependence == "chains")
        if defect is None:
            return {}
        name = self._format_name(defect.path)
        return {
            "variable": name,
            "summary": f"the draws of {name} from {self._function} {defect.description}",
            "wrong_side": defect.side,
            "evidence": f"only the --{defect.side} environment has this defect",
        }

    def _describe_failure(self, result: SampleChange) -> dict[str, Any]:
        failures = [change for change in result.changes if change.verdict == "fail"]
        if not failures:
            return {}
        sizes = {name: size for change in failures for name, size in _measure_changes(change).items()}
        largest = max(sizes, key=sizes.__getitem__, default=None)
        paths = dict.fromkeys(result.paths[name] for name in sizes) or dict.fromkeys(result.paths.values())
        names = format_list(map(self._format_name, paths), 4)
        first, *details = [text for change in failures for text in change.findings] or ["their NaN values differ"]
        return {
            "variable": self._format_name(result.paths[largest] if largest else next(iter(paths))),
            "summary": f"the draws of {names} from {self._function} differ: {first.rstrip('.')}",
            "details": details[:MAX_DETAILS],
            "size": sizes[largest] if largest else None,
        }

    def _find_wrong_side(self, repeats: Pair, samples: tuple[Arrays, Arrays]) -> dict[str, Any]:
        fields = self._compare_with_references(repeats, samples)
        if "wrong_side" in fields or not all(event.scores for event in repeats):
            return fields
        p_values = [_test_score_identities(self.store.load_arrays(event.scores)) for event in repeats]
        is_wrong = [True if p < SCORE_ALPHA else False if p > 10 * SCORE_ALPHA else None for p in p_values]
        if side := select_wrong_side(is_wrong):
            evidence = f"only the --{side} environment's draws violate the score identities of the model's density"
            return {"wrong_side": side, "evidence": evidence}
        return fields or {"evidence": "the score identities of the model's density do not tell the two sets apart"}

    def _compare_with_references(self, repeats: Pair, samples: tuple[Arrays, Arrays]) -> dict[str, Any]:
        if not all(event.reference for event in repeats):
            return {}
        references = [self.store.load_arrays(event.reference) for event in repeats]
        results = []
        for sample, reference in zip(samples, references):
            paths = [
                path for path in sample if path in reference and reference[path].shape[2:] == sample[path].shape[2:]
            ]
            pair = {path: reference[path] for path in paths}, {path: sample[path] for path in paths}
            results.append(self._compare_samples(pair, self._criteria))
        if None in results:
            return {}
        return describe_reference_test([bool(result and self._describe_failure(result)) for result in results])


def is_public(path: str) -> bool:
    return not path.endswith("__")  # a transformed variable


def is_label(path: str) -> bool:
    return path.rpartition("/")[2].startswith(LABELS_PREFIX)


def _is_informative(array: np.ndarray) -> bool:
    return array.size >= MIN_IDENTICAL_COUNT or (array.dtype.kind == "f" and bool((array != np.rint(array)).any()))


def _measure_changes(change: DrawsChange) -> dict[str, float]:
    """Return the size in sds of the change in location or spread of each quantity that differs."""
    return {
        name: abs(item.distance) if item.is_far_apart else max(abs(item.shift), abs(item.log_sd))
        for name, item in change.quantities.items()
        if item.verdict == "fail"
    }


def _test_score_identities(chain_means: Arrays) -> float:
    """Return Bonferroni's p-value, by Student's test, that every column of the chains' means has expectation 0."""
    means = np.concatenate(list(chain_means.values()), axis=1)
    with np.errstate(all="ignore"):
        statistics = np.nan_to_num(np.abs(means.mean(axis=0)) / means.std(axis=0, ddof=1) * np.sqrt(len(means)))
    return float(2 * special.stdtr(len(means) - 1, -statistics.max()) * means.shape[1])


def list_data_paths(event: Event) -> list[str]:
    """Return the paths of what a sampling call returns besides draws and sampler statistics: data and labels."""
    return [path for path in event.arrays if path.partition("/")[0].endswith("_data") or is_label(path)]
