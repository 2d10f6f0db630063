"""The stored records of a comparison of runs, environments or sets of draws. `--json` prints `Changes`."""

from typing import Any, Literal

from pydantic import computed_field

from ..environments.record import EnvironmentRecord
from ..judging.verdict import Verdict, combine_verdicts
from ..reporting.formatting import format_rounded_up
from ..results.results import FORMAT, Record

# The width of a normal distribution's central 95%, in sds.
NORMAL_WIDTH = 3.92

# The outcome of comparing a fit, worst first. The first five are regressions, and the next three leave it uncompared.
Outcome = Literal[
    "crashes", "worse verdict", "new failure", "moved", "slower",
    "missing", "new", "not compared",
    "known failure", "better", "skipped", "same",
]  # fmt: skip


class Ratio(Record):
    """The ratio `after` / `before`, with a 95% interval. `beyond_noise` is corrected for multiple comparisons."""

    before: float
    after: float
    ratio: float
    lower: float
    upper: float
    beyond_noise: bool


class Interval(Record):
    """The 2.5%, 50% and 97.5% quantiles."""

    lower: float
    median: float
    upper: float

    @property
    def sd(self) -> float:
        """The sd of a normal distribution with this interval's width. It is finite even for heavy tails."""
        return (self.upper - self.lower) / NORMAL_WIDTH


class Move(Record):
    """A location or a spread that changed beyond Monte Carlo error. `towards` is towards the exact posterior's."""

    quantity: str
    aspect: Literal["location", "spread"]
    towards: bool
    text: str


class Change(Record):
    """The comparison of one fit. `before` or `after` is None if that run lacks the fit.

    `regressions` fail the comparison, `gaps` say what could not be compared and make it inconclusive, and `flags`
    are only shown. `findings` are the fit's own in the second run, and `findings_before` in the first. The answer
    of an `erratic` fit changes much from seed to seed, so only a large move shows.
    """

    case: str
    model: str
    sampler: str
    key: str
    before: Verdict | None
    after: Verdict | None
    outcome: Outcome
    regressions: list[str] = []
    gaps: list[str] = []
    flags: list[str] = []
    findings: list[str] = []
    findings_before: list[str] = []
    script: str | None = None
    moves: list[Move] = []
    erratic: bool = False
    draws_changed: bool | None = None
    answer_changed: bool | None = None
    settings: dict[str, tuple[Any, Any]] = {}
    new_warnings: list[str] = []
    ratios: dict[str, Ratio] = {}

    @property
    def title(self) -> str:
        return f"{self.case} / {self.model} / {self.sampler}"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return "fail" if self.regressions else "inconclusive" if self.gaps else "pass"


class QuantityChange(Record):
    """`shift` and `log_sd` are the changes in the mean and log sd of the quantity's rank scores.

    `natural_log_sd` is the change in the log sd of the draws themselves. Release 0.3.0 did not store it.
    """

    verdict: Verdict
    resolution: float
    shift: float
    shift_error: float
    log_sd: float
    log_sd_error: float
    natural_log_sd: float | None = None
    ess: float
    before: Interval
    after: Interval

    @property
    def distance(self) -> float:
        """The difference of the medians, in the first set's sds; 0 if that set's interval has no width."""
        return (self.after.median - self.before.median) / self.before.sd if self.before.sd else 0.0

    @property
    def is_far_apart(self) -> bool:
        """Whether the sets overlap so little that ranks understate the distance between them."""
        return abs(self.shift) > 1 and abs(self.distance) > 1


class DrawsChange(Record):
    """A comparison of draws that rules out changes above `resolution` sds. `quantities` excludes the `constants`."""

    sampler: str | None = None
    verdict: Verdict
    alpha: float
    tolerance: float
    resolution: float | None = None
    findings: list[str] = []
    notes: list[str] = []
    draws: tuple[int, int] = (0, 0)
    draws_needed: int | None = None
    constants: int = 0
    quantities: dict[str, QuantityChange] = {}
    settings: dict[str, tuple[Any, Any]] = {}


class DensityChange(Record):
    """A model at the same points in two environments. `largest` holds the largest difference of each kind.

    `offset` is the constant by which the log density changed, if it did.
    """

    verdict: Verdict
    points: int = 0
    findings: list[str] = []
    notes: list[str] = []
    offset: float = 0.0
    largest: dict[str, float] = {}


def format_location(file: str, cell: int | None, line: int | None) -> str:
    return file + (f", cell {cell}" if cell else "") + (f", line {line}" if line else "")


class ProgramCheck(Record):
    """The comparison of one thing that a program computes, at the `line` of a `file` or of a notebook's `cell`.

    Parameters
    ----------
    kind
        A "model" at shared points, the "draws" of a sampling call, a "value", or the "outcome" of a program or test.
    test
        The node id of the pytest test in which it ran.
    variable, summary, details
        What differs or could not be compared, in what way, and further sentences.
    size
        The largest change: of a value or a model, absolute; of draws, in sds.
    resolution
        For draws, the size in sds above which changes are ruled out. It is 0 if the draws are identical.
    wrong_side, evidence
        The environment whose result is wrong, if that can be told, and the reason.
    """

    key: str
    kind: Literal["model", "draws", "value", "outcome"]
    verdict: Verdict
    file: str
    cell: int | None = None
    line: int | None = None
    source: str = ""
    test: str | None = None
    variable: str = ""
    summary: str = ""
    details: list[str] = []
    size: float | None = None
    resolution: float | None = None
    wrong_side: Literal["from", "to"] | None = None
    evidence: str = ""
    traceback: list[str] = []

    @property
    def location(self) -> str:
        return format_location(self.file, self.cell, self.line) + (f" ({self.test})" if self.test else "")

    @property
    def attribution(self) -> str:
        effects = {
            "from": "The upgrade fixed it: ",
            "to": "The upgrade broke it: ",
            None: "Which is right is unknown: ",
        }
        return f"{effects[self.wrong_side]}{self.evidence}." if self.evidence else ""

    def __str__(self) -> str:
        sentences = [f"{self.location}: {self.summary}.", self.attribution]
        return "\n".join([" ".join(filter(None, sentences)), *self.traceback])


class ProgramChange(Record):
    """One script, notebook or pytest path. `checks` are in the order of execution; `runs` counts those of each side."""

    name: str
    alpha: float
    tolerance: float
    runs: int
    checks: list[ProgramCheck]
    notes: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return combine_verdicts(check.verdict for check in self.checks)

    @property
    def problems(self) -> list[ProgramCheck]:
        """The checks that decide a verdict other than pass. The first of a failure is the first difference."""
        return [check for check in self.checks if check.verdict == self.verdict != "pass"]


class ComparedSource(Record):
    """One of the two runs or sets of draws that were compared. `contents` describes it."""

    name: str
    created: str | None = None
    contents: str = ""
    command: str | None = None


class Bisection(Record):
    """`first` is the first release that shows the change; releases in `skipped` would not install or run."""

    title: str
    package: str
    last_unchanged: str
    first: str
    tried: dict[str, str]
    skipped: list[str]


class Changes(Record):
    """`results` has the fits of two runs; `draws` and `density` compare a model without its exact posterior.

    `programs` has the user's scripts, notebooks and tests. `gaps` say what is missing from the comparison as a whole.
    """

    format: int = FORMAT
    sources: list[ComparedSource] = []
    results: list[Change] = []
    draws: list[DrawsChange] = []
    density: DensityChange | None = None
    programs: list[ProgramChange] = []
    gaps: list[str] = []
    versions: dict[str, tuple[str | None, str | None]] = {}
    compile_seconds: Ratio | None = None
    notes: list[str] = []
    sides: dict[str, EnvironmentRecord] = {}
    bisections: list[Bisection] = []
    command: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        verdicts = [change.verdict for change in self.results] + [change.verdict for change in self.draws]
        verdicts += [program.verdict for program in self.programs]
        if self.density:
            verdicts.append(self.density.verdict)
        if self.gaps:
            verdicts.append("inconclusive")
        if any(environment.problem for environment in self.sides.values()):
            verdicts.append("error")
        return combine_verdicts(verdicts)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def findings(self) -> list[str]:
        """Every reason for which the comparison does not pass."""
        findings = [environment.problem for environment in self.sides.values() if environment.problem]
        findings += [str(check) for program in self.programs for check in program.problems]
        findings += self.density.findings if self.density else []
        findings += [text for change in self.draws for text in change.findings]
        findings += [f"{change.title}: {text}" for change in self.results for text in change.regressions + change.gaps]
        return findings + self.gaps

    @computed_field  # type: ignore[prop-decorator]
    @property
    def resolution(self) -> float | None:
        """The size in sds above which changes between sets of draws are ruled out, if any were compared."""
        resolutions = [change.resolution for change in self.draws]
        resolutions += [check.resolution for program in self.programs for check in program.checks]
        return max((resolution for resolution in resolutions if resolution is not None), default=None)

    def __repr__(self) -> str:
        lines = [f"<comparison: {self.verdict}>", *self.findings]
        if self.resolution and self.verdict != "fail":
            lines.append(f"changes above {format_rounded_up(self.resolution)} sd are ruled out")
        return "\n  ".join(lines)

    __str__ = __repr__
