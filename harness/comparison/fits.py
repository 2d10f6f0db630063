"""Classify the change in one fit between two runs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import comb
from typing import Any

from ..errors import format_list
from ..judging.verdict import VERDICTS, Verdict
from ..results.results import Result
from . import answers, efficiency
from .changes import Change, Move, Outcome, Ratio

# A verdict that is worse in the second environment's replicates, by Fisher's exact test at this level, is a regression.
REPLICATES_ALPHA = 0.05
PAST_TENSE = dict(zip(VERDICTS, ("passed", "was inconclusive", "failed", "ended in an error", "was skipped")))
PRESENT_TENSE = dict(zip(VERDICTS, ("passes", "is inconclusive", "fails", "ends in an error", "is skipped")))
MAX_LISTED_MOVES = 4


@dataclass(frozen=True)
class Replicates:
    """One fit under other seeds, in the first and in the second environment."""

    before: Sequence[Result] = ()
    after: Sequence[Result] = ()


def compare_fit(
    old: Result | None, new: Result | None, alpha: float, fail_on_slower: bool, replicates: Replicates
) -> Change:
    """Compare one fit. `old` or `new` is None if that run lacks it, and `alpha` is this fit's false-alarm rate."""
    if new is None:
        assert old
        return Change(**_collect_common_fields(old, old, None), outcome="missing", gaps=["the second run lacks it"])
    if new.verdict == "skipped" and (old is None or old.verdict == "skipped"):
        return Change(**_collect_common_fields(new, old, new), outcome="skipped")
    if old is None or old.verdict == "skipped":
        return _compare_without_baseline(old, new)

    is_worse = VERDICTS[new.verdict].rank > VERDICTS[old.verdict].rank
    is_fixed = new.verdict == "pass" and old.verdict != "pass"
    both_expected = old.verdict != new.verdict and {old.verdict, new.verdict} <= set(new.expected)
    exemption = _find_exemption(old, new, replicates, both_expected) if is_worse else None
    moves = [] if both_expected else answers.find_moves(old, new, alpha, replicates.before)
    ratios = efficiency.compute_ratios(old, new, alpha)
    # The speed of a sampler that was wrong already is of no interest.
    slowdowns, flags = _classify_slowdowns({} if old.verdict == "fail" or exemption else ratios, fail_on_slower)
    regressions = [] if is_fixed else _describe_adverse_moves(moves)
    if not is_fixed and (not is_worse or (exemption and old.verdict != "pass")):
        regressions += _find_other_regressions(old, new, replicates)
    gaps = [] if is_fixed or is_worse else _find_gaps(old, new)

    outcome: Outcome
    if is_worse and not exemption:
        outcome = "crashes" if new.verdict == "error" else "worse verdict"
        regressions = [
            f"it {PAST_TENSE[old.verdict]}, and now {PRESENT_TENSE[new.verdict]}"
        ]  # its own findings say how
    elif regressions:
        outcome = "moved"
    elif slowdowns:
        outcome = "slower"
    elif gaps:
        outcome = "not compared"
    elif is_fixed or (moves and old.verdict != "pass"):
        outcome = "better"
    else:
        outcome = "same" if new.verdict == "pass" else "known failure"
    old_warnings = set(map(_normalize_warning, old.warnings))
    has_answers = old.quantities.keys() & new.quantities.keys()
    return Change(
        **_collect_common_fields(new, old, new),
        outcome=outcome,
        regressions=regressions + slowdowns,
        gaps=gaps,
        flags=[exemption, *flags] if exemption else flags,
        moves=moves,
        erratic=bool(exemption) or answers.is_erratic(old) or answers.is_erratic(new),
        draws_changed=old.draws_digest != new.draws_digest if old.draws and new.draws else None,
        answer_changed=(bool(moves) or {old.verdict, new.verdict} == {"pass", "fail"}) if has_answers else None,
        settings=diff_mappings(old.settings, new.settings),
        new_warnings=[text for text in new.warnings if _normalize_warning(text) not in old_warnings],
        ratios=ratios,
    )


def diff_mappings(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return (old, new) for each key whose value differs. An empty mapping, as after a crash, gives no differences."""
    if not (old and new):
        return {}
    return {key: (old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)}


def count_at_least_as_bad(results: Sequence[Result], verdict: Verdict) -> int:
    return sum(VERDICTS[result.verdict].rank >= VERDICTS[verdict].rank for result in results)


def _collect_common_fields(result: Result, old: Result | None, new: Result | None) -> dict[str, Any]:
    def get_findings(run_result: Result | None) -> list[str]:
        if run_result is None:
            return []
        return run_result.notes if run_result.verdict == "skipped" else run_result.findings

    return {
        "case": result.case,
        "model": result.model,
        "sampler": result.setup,
        "key": result.key,
        "before": old.verdict if old else None,
        "after": new.verdict if new else None,
        "findings_before": get_findings(old),
        "findings": get_findings(new),
        "script": new.script if new else None,
    }


def _compare_without_baseline(old: Result | None, new: Result) -> Change:
    fields, history = _collect_common_fields(new, old, new), "it was skipped before" if old else "it is new"
    if new.verdict in ("fail", "error") and new.verdict not in new.expected:
        return Change(**fields, outcome="new failure", regressions=[f"{history}, and {PRESENT_TENSE[new.verdict]}"])
    if old and new.verdict == "pass":
        return Change(**fields, outcome="better")
    return Change(**fields, outcome="new", gaps=[f"{history}, and {PRESENT_TENSE[new.verdict]}"])


def _find_exemption(old: Result, new: Result, replicates: Replicates, both_expected: bool) -> str | None:
    """Return why a worse verdict is not a regression, if it is expected or also occurs by chance in the first run."""
    if both_expected:
        return f"it {PAST_TENSE[old.verdict]} and now {PRESENT_TENSE[new.verdict]}, but its suite expects either"
    if (
        (old.verdict, new.verdict) == ("inconclusive", "fail")
        and answers.mixes_slowly(old)
        and answers.mixes_slowly(new)
    ):
        return "it was inconclusive and now fails, but chains that mix so slowly give either verdict"
    old_results, new_results = [old, *replicates.before], [new, *replicates.after]
    old_bad_count, new_bad_count = (
        count_at_least_as_bad(old_results, new.verdict),
        count_at_least_as_bad(new_results, new.verdict),
    )
    bad_count = old_bad_count + new_bad_count
    tail_table_count = sum(
        comb(len(new_results), k) * comb(len(old_results), bad_count - k) for k in range(new_bad_count, bad_count + 1)
    )
    fisher_p_value = tail_table_count / comb(len(old_results) + len(new_results), bad_count)
    if not old_bad_count or fisher_p_value < REPLICATES_ALPHA:
        return None
    return (
        f"its verdict depends on the seed: it {PRESENT_TENSE[new.verdict]} under {old_bad_count} of {len(old_results)} "
        f"seeds in the first environment, and {new_bad_count} of {len(new_results)} in the second"
    )


def _describe_adverse_moves(moves: Sequence[Move]) -> list[str]:
    texts = [move.text for move in moves if not move.towards]
    if len(texts) > MAX_LISTED_MOVES + 1:
        return [*texts[:MAX_LISTED_MOVES], f"{len(texts) - MAX_LISTED_MOVES} more locations or spreads moved"]
    return texts


def _find_other_regressions(old: Result, new: Result, replicates: Replicates) -> list[str]:
    """List the regressions that appear neither in the verdict nor as a move."""
    regressions = []
    if old.quantities and not new.quantities and new.verdict != "error":
        regressions.append("its draws can no longer be judged at all")
    if (old.audit.status, new.audit.status) == ("agrees", "differs"):
        regressions.append("its model's log density was right, and now is not")
    if all(answers.has_lost_mixing(result, new) for result in (old, *replicates.before)):
        regressions.append("its chains agreed with each other; now they do not, and they reach much further out")
    return regressions


def _classify_slowdowns(ratios: Mapping[str, Ratio], fail_on_slower: bool) -> tuple[list[str], list[str]]:
    """Describe the significant slowdowns, as those that are regressions and those that are only flagged."""
    regressions: list[str] = []
    flags: list[str] = []
    for name, ratio in ratios.items():
        if ratio.beyond_noise and ratio.ratio < 1:
            fails = (name == "ESS per draw" and ratio.ratio <= 0.5) or (name == "ESS per second" and fail_on_slower)
            (regressions if fails else flags).append(f"{name} fell to {100 * ratio.ratio:.2g}% of what it was")
    return regressions, flags


def _find_gaps(old: Result, new: Result) -> list[str]:
    """List what prevents a complete comparison of the two fits."""
    if not old.quantities and (new.quantities or old.verdict != new.verdict):
        return [f"it {PRESENT_TENSE[new.verdict]}, and the first run has no answer to compare with"]
    if not old.quantities and old.verdict == "inconclusive":
        return ["neither run could judge it"]
    if old.verdict == new.verdict == "error" and old.error_type != new.error_type:
        return ["it ends in a different error from before"]
    gaps = []
    if new.quantities and (missing_names := [name for name in old.quantities if name not in new.quantities]):
        gaps.append(f"the second run has no draws of {format_list(missing_names, 4)}")
    if clipped_names := answers.list_clipped_quantities(old, new):
        gaps.append(f"the stored results do not say how far out these are: {format_list(clipped_names, 4)}")
    return gaps


def _normalize_warning(warning: str) -> str:
    """Remove the paths, counts and plurals that differ between runs."""
    return re.sub(r"\S*[/\\]\S*|\d+|\b(was|were|is|are)\b|s\b", "", warning)
