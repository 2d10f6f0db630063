"""The verdicts, with their order and their exit statuses."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

# A fit is "skipped" when its environment lacks a requirement. That is neither an error nor a pass.
Verdict = Literal["pass", "fail", "inconclusive", "error", "skipped"]


class VerdictProperties(NamedTuple):
    """How one verdict compares with the others.

    Attributes
    ----------
    rank
        Among results of the same fit or case, a lower rank is better: a fit that no longer runs has regressed.
    severity
        Among the results of one run, the highest severity is listed first and decides the run's verdict.
    exit_status
        Of a command with this verdict. Skipped fits alone make a run inconclusive.
    """

    rank: int
    severity: int
    exit_status: int


# In order of rank.
VERDICTS: dict[Verdict, VerdictProperties] = {
    "pass": VerdictProperties(rank=0, severity=0, exit_status=0),
    "inconclusive": VerdictProperties(rank=1, severity=2, exit_status=3),
    "fail": VerdictProperties(rank=2, severity=4, exit_status=1),
    "error": VerdictProperties(rank=3, severity=3, exit_status=4),
    "skipped": VerdictProperties(rank=4, severity=1, exit_status=3),
}


def combine_verdicts(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the most severe of `verdicts` other than "skipped", or "inconclusive" if there is none."""
    judged_verdicts = (verdict for verdict in verdicts if verdict != "skipped")
    return max(judged_verdicts, key=lambda verdict: VERDICTS[verdict].severity, default="inconclusive")
