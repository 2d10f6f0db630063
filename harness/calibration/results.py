"""The stored records of a calibration."""

from typing import Any

from ..judging.verdict import Verdict
from ..results.results import FORMAT, ModelAudit, Record


class DatasetResult(Record):
    """The result for one data set, whose coordinates in data space are `place`.

    `ranks` holds, by quantity, the true value's rank among the draws and in the exact posterior. `cause` is the known
    mistake that best explains a failure: "" if none does, and None if no diagnosis ran.
    """

    index: int
    place: dict[str, float]
    verdict: Verdict
    p: float = 1.0
    resolution: float | None = None
    finding: str = ""
    ranks: dict[str, tuple[float, float]] = {}
    cause: str | None = None


class Region(Record):
    """The range of one coordinate of data space in which the evidence of a fault is strongest."""

    coordinate: str
    low: float
    high: float
    inside: int
    suspect_inside: int
    suspect_outside: int


class CalibrationPlan(Record):
    """The requested calibration. Format 1 did not record `prior`, `pymc_model` or `settings`."""

    case: str
    model: str
    sampler: str
    options: dict[str, Any]
    datasets: int
    ranges: dict[str, tuple[float, float]]
    alpha: float
    tolerance: float
    digest: str
    seed: int
    command: str | None
    created: str
    prior: dict[str, Any] = {}
    pymc_model: str | None = None
    settings: dict[str, Any] = {}


class Calibration(Record):
    """The verdict on a setup over many data sets.

    `coverage` is by quantity and level: the fraction of true values inside the sampled and the exact interval.
    `not_passed` holds the first data sets of each other verdict, and `cause` the known mistake most often named.
    """

    format: int = FORMAT
    verdict: Verdict
    plan: CalibrationPlan
    finished: int
    verdicts: dict[str, int]
    resolution: float | None
    findings: list[str]
    audit: ModelAudit
    region: Region | None
    coverage: dict[str, dict[str, tuple[float, float]]]
    worst: DatasetResult | None
    worst_command: str | None = None
    not_passed: list[DatasetResult] = []
    cause: str = ""
    versions: dict[str, str] = {}
