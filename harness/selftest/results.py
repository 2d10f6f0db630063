"""The stored results of the self-test."""

from pydantic import computed_field
from scipy import special

from ..judging.verdict import Verdict
from ..results.results import FORMAT, Record


class Rate(Record):
    """A count of runs, with its Clopper-Pearson interval."""

    count: int
    runs: int
    lower: float
    upper: float

    @classmethod
    def from_counts(cls, count: float, runs: float, tail: float = 0.025) -> Rate:
        count, runs = int(count), int(runs)
        lower = special.betaincinv(count, runs - count + 1, tail) if count else 0.0
        upper = special.betaincinv(count + 1, runs - count, 1 - tail) if count < runs else 1.0
        return cls(count=count, runs=runs, lower=lower, upper=upper)

    def __str__(self) -> str:
        return f"{self.percentage} ({round(100 * self.lower, 3):.3g} to {round(100 * self.upper, 3):.3g})"

    @property
    def percentage(self) -> str:
        return f"{100 * self.count / self.runs:.3g}%" if self.runs else "n/a"


class Control(Record):
    """`false_alarms` is by alpha; its intervals hold at 95% over all the controls together."""

    name: str
    promised: bool
    false_alarms: dict[str, Rate]
    ess: float | None = None
    passes: Rate | None = None
    peers: dict[str, Rate] = {}


class Power(Record):
    """By rule: the detection rate at each size, and the size detected 90% of the time with its 95% interval."""

    name: str
    runs: int
    sizes: list[float]
    curves: dict[str, list[float]]
    smallest: dict[str, tuple[float | None, float | None, float | None]]


class Fault(Record):
    """Of the clear failures, `first` and `listed` count those that named the expected cause, or none if it has none."""

    name: str
    case: str
    cause: str | None
    caught: Rate
    first: Rate
    listed: Rate


class SelfTest(Record):
    format: int = FORMAT
    seed: int
    command: str | None
    created: str
    controls: list[Control]
    passes_at_tolerance: dict[str, dict[str, Rate]]
    power: list[Power]
    faults: list[Fault]
    regression_power: dict[str, dict[str, Rate]]

    def compute_diagnosis_rate(self, in_catalogue: bool) -> Rate:
        rates = [fault.first for fault in self.faults if bool(fault.cause) == in_catalogue]
        return Rate.from_counts(sum(rate.count for rate in rates), sum(rate.runs for rate in rates))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def findings(self) -> list[str]:
        """Each documented error rate that these runs show to be exceeded."""
        violations = [
            f"{control.name}: false alarms are {rate} at alpha {alpha}"
            for control in self.controls
            for alpha, rate in control.false_alarms.items()
            if control.promised and rate.lower > float(alpha)
        ]
        violations += [
            f"{name}: passes {rate} of the time"
            for name, rates in self.passes_at_tolerance.items()
            for rate in rates.values()
            if Rate.from_counts(rate.count, rate.runs, 0.001).lower > 0.05
        ]
        violations += [f"{fault.name}: caught only {fault.caught}" for fault in self.faults if fault.caught.upper < 0.5]
        if (rate := self.compute_diagnosis_rate(in_catalogue=True)).upper < 0.9:
            violations.append(f"the first-named cause is right only {rate} of the time")
        return violations

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return "fail" if self.findings else "pass"
