"""The schema of results.json and of the output of `--json`. docs/run-folder.md describes it."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, computed_field, field_serializer, model_validator

from ...analytic.posterior import Posterior, ReferenceKind
from ..draws.record import Dependence
from ..judging.audit import Audit, AuditStatus
from ..judging.findings import Finding, FindingKind, find_error_type
from ..judging.reference_terms import ReferenceTerms, get_reference_terms
from ..judging.verdict import Verdict, combine_verdicts
from .stored_fit import StoredFit

FORMAT = 2
# The quantiles in `Quantity.exact` and `Quantity.drawn`.
QUANTILE_LEVELS = (0.025, 0.5, 0.975)
# The `method` of a model that has no reference.
NO_METHOD = "none"
# Up to release 0.3.0 no `kind` was stored. These were the methods of closed forms, and all others integrated.
CLOSED_FORM_METHODS = ("closed form", "a table of the closed form", "NumPy and SciPy")


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Record(BaseModel):
    # JSON has no NaN or infinity: they are written as null.
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="null")


class Quantity(Record):
    """The result for one quantity. `shift` and `log_sd` are the mean and log sd of its normal score.

    A form of another quantity, such as an sd of a variance, is `same_as` that one. In a fit that does not pass, `exact`
    and `drawn` hold the quantiles at `QUANTILE_LEVELS`, which are informative even if scores are clipped.
    """

    verdict: Verdict
    resolution: float | None
    shift: float
    shift_error: float
    log_sd: float
    log_sd_error: float
    ess: float
    same_as: str | None = None
    exact: tuple[float | None, ...] | None = None
    drawn: tuple[float | None, ...] | None = None


class Comparison(Record):
    """One statistic, exact and from the draws. `errors` is their distance in Monte Carlo standard errors."""

    exact: float | None
    drawn: float | None
    errors: float | None


class Diagnostics(Record):
    rhat: float | None = None
    ess_bulk: float | None = None
    ess_tail: float | None = None
    divergences: int | None = None
    bfmi: float | None = None


class Efficiency(Record):
    """Sampling cost over all rounds. `ess` is the smallest of any score, and `log_ess_error` the se of its log."""

    ess: float
    log_ess_error: float
    gradients: int | None = None
    sampling_seconds: float | None = None
    compile_seconds: float | None = None


class ModelAudit(Record):
    status: AuditStatus = "not audited"
    detail: str = ""

    @classmethod
    def from_audit(cls, audit: Audit) -> "ModelAudit":
        return cls(status=audit.status, detail=audit.detail)


class Reference(Record):
    """How the reference was computed, and its standard error in posterior sds. `kind` is None if there is none."""

    kind: ReferenceKind | None = "closed_form"
    method: str = "closed form"
    error: float = 0.0

    @classmethod
    def from_posterior(cls, posterior: Posterior) -> Self:
        kind = None if posterior.method == NO_METHOD else posterior.kind
        return cls(kind=kind, method=posterior.method, error=posterior.error)

    @model_validator(mode="before")
    @classmethod
    def _infer_missing_kind(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or "kind" in fields or "method" not in fields:
            return fields
        if fields["method"] == NO_METHOD:
            return fields | {"kind": None}
        return fields | {"kind": "closed_form" if fields["method"] in CLOSED_FORM_METHODS else "integrated"}

    @property
    def terms(self) -> ReferenceTerms:
        return get_reference_terms(self.kind)


class RequestFields(Record):
    """The fields that identify the case and the sampler. `read` has notes on what was read from files."""

    case: str
    model: str
    sampler: str
    key: str = "draws"
    options: dict[str, Any] = {}
    pymc_model: str | None = None
    n: int
    prior: dict[str, Any] = {}
    about: str = ""
    read: list[str] = []
    reference: Reference = Reference()
    case_digest: str
    order_digest: str | None = None
    expected: list[str] = []

    @property
    def setup(self) -> str:
        return " ".join([self.sampler, *(f"{key}={value}" for key, value in self.options.items())])

    @property
    def title(self) -> str:
        return f"{self.case} / {self.model} / {self.setup}"

    def has_same_case(self, other: RequestFields) -> bool:
        """Return whether `other` has the same data and prior. Format 1 did not record the order of the data."""
        orders = {self.order_digest, other.order_digest}
        return self.case_digest == other.case_digest and len(orders - {None}) <= 1


class FindingLabel(Record):
    """The stored part of a `Finding` beside its sentence."""

    kind: str
    subject: str = ""

    @classmethod
    def from_sentence(cls, sentence: str) -> FindingLabel:
        """Recover the kinds that reports and comparisons use, for results that were stored without labels."""
        if sentence.startswith("Likely cause"):
            return cls(kind="likely cause")
        error_type = find_error_type(sentence)
        return cls(kind="error" if error_type else "unknown", subject=error_type)


class VerdictFields(Record):
    """The verdict, and the reasons for it. `notes` include whatever was supplied and left out.

    `script` is a stand-alone Python program that shows a feature's failure.
    """

    verdict: Verdict
    resolution: float | None = None
    findings: list[str] = []
    finding_labels: list[FindingLabel] = Field([], exclude_if=lambda labels: not labels)
    notes: list[str] = []
    at_fault: Literal["model", "sampler"] | None = None
    causes: list[str] = []
    # From exact starts: what the verdict says of the kernel, and how many sds the chains moved in each parameter.
    kernel: Literal["wrong", "right", "right but slow"] | None = None
    moved: dict[str, float] = {}
    audit: ModelAudit = ModelAudit()
    draws_needed: int | None = None
    script: str | None = None
    quantities: dict[str, Quantity] = {}

    def prepend_findings(self, *findings: Finding) -> Self:
        """Return a copy that lists `findings` first, as sentences with their labels."""
        sentences = [*map(str, findings), *self.findings]
        labels = [FindingLabel(kind=finding.kind, subject=finding.subject) for finding in findings]
        return self.model_copy(update={"findings": sentences, "finding_labels": labels + self._get_labels()})

    def select_findings(self, kind: FindingKind) -> list[str]:
        """Return the sentences of the findings of this `kind`."""
        return [sentence for sentence, label in zip(self.findings, self._get_labels()) if label.kind == kind]

    @property
    def finding_subjects(self) -> list[str]:
        """The distinct subjects of the findings, in their order."""
        return list(dict.fromkeys(label.subject for label in self.finding_labels))

    @property
    def error_type(self) -> str:
        """The class of the exception that ended the fit, "timed out" or "crashed"; empty if none is known."""
        return next((label.subject for label in self._get_labels() if label.kind == "error" and label.subject), "")

    def _get_labels(self) -> list[FindingLabel]:
        return self.finding_labels or list(map(FindingLabel.from_sentence, self.findings))


class SamplingFields(Record):
    """The settings that applied, the number of draws, and their cost."""

    dependence: Dependence = "chains"
    draws: int = 0
    rounds: int = 0
    draws_kept: int = 0
    draws_file: str | None = None
    draws_digest: str | None = None
    efficiency: Efficiency | None = None
    settings: dict[str, Any] = {}
    versions: dict[str, str] = {}
    warnings: list[str] = []


class SummaryFields(Record):
    """Statistics that do not affect the verdict. They are computed only when a report is written."""

    table: dict[str, dict[str, Comparison]] = {}
    diagnostics: Diagnostics | None = None


class Result(SummaryFields, SamplingFields, VerdictFields, RequestFields):
    """The result of one fit. pydantic lists the fields of the last base class first."""

    _fit_loader: Callable[[], StoredFit | None] | None = PrivateAttr(default=None)

    def attach_fit_loader(self, loader: Callable[[], StoredFit | None] | None) -> Self:
        """Return a copy whose `load_fit` calls `loader`. None detaches the draws."""
        result = self.model_copy()
        result._fit_loader = loader
        return result

    def load_fit(self) -> StoredFit | None:
        """Return the draws and the exact marginals, from memory or from disk, or None if there are none."""
        return self._fit_loader() if self._fit_loader else None

    @field_serializer("sampler", "findings", "notes", "read", "warnings")
    def _replace_surrogates(self, text: str | list[str]) -> Any:
        """Replace the undecodable bytes of file names in `text`, which JSON cannot represent."""
        if isinstance(text, str):
            return text.encode(errors="surrogateescape").decode(errors="replace")
        return [self._replace_surrogates(item) for item in text]

    @property
    def outcome(self) -> Verdict:
        """The verdict that counts for the run: an `expected` verdict passes, and an unexpected pass fails."""
        if not self.expected:
            return self.verdict
        if self.verdict in self.expected:
            return "pass"
        return "fail" if self.verdict == "pass" else self.verdict

    @property
    def is_expected_failure(self) -> bool:
        return self.outcome == "pass" and self.verdict != "pass"


class Run(Record):
    """The results of a run. `planned` counts the requested fits; an interrupted run has fewer results.

    With `each`, every result is a file that was judged separately, so `alpha` applies per file and not to the run.
    """

    format: int = FORMAT
    alpha: float
    tolerance: float
    seed: int | None = None
    command: str | None = None
    created: str
    plan: str = ""
    planned: int
    each: bool = False
    results: list[Result] = []

    @property
    def reference_terms(self) -> ReferenceTerms:
        """The terms for text that covers all the results."""
        return get_reference_terms(*(result.reference.kind for result in self.results))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        outcomes = [result.outcome for result in self.results]
        return combine_verdicts(outcomes if len(outcomes) >= self.planned else [*outcomes, "inconclusive"])
