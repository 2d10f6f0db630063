"""The record of one reason for a verdict. Code branches on its kind; the sentence is rendered only for output."""

import re
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Literal

from .probes import Kind

# Faults that need no standard error. Any one of them fails a fit.
DefectKind = Literal[
    "support", "inconsistent", "extra draws", "count", "stuck", "coarse", "float32", "duplicated", "evidence", "drift"
]
InconclusiveKind = Literal["unconfirmed", "low ess", "rounding", "reference", "too few draws", "settled", "unsettled"]
AttributionKind = Literal["at fault", "kernel", "likely cause", "alternative cause", "possible cause", "shared model"]
# A rejected check gives its own `Kind`.
FindingKind = (
    Kind
    | DefectKind
    | InconclusiveKind
    | AttributionKind
    | Literal["mode", "funnel", "value", "error", "omitted", "advice"]
)

# The rest of an error message changes with every release of a library.
_ERROR_TYPE = re.compile(r"\w*(?:Error|Exception)\b|timed out|crashed")


@dataclass(frozen=True, eq=False)
class Finding:
    """One reason for a verdict. `str` renders it as a sentence.

    Attributes
    ----------
    message
        The sentence as a template string, whose `values` are not yet formatted. A value may be another template.
    subject
        The quantity, mode or cause that it concerns; for an error, the error's type; otherwise empty.
    """

    kind: FindingKind
    message: Template
    subject: str = ""

    def __str__(self) -> str:
        return _render_template(self.message)


def create_error_finding(text: str) -> Finding:
    """Return the finding for an error message, or for one line of its traceback."""
    return Finding("error", t"{text}", find_error_type(text))


def create_fault_finding(component: str, detail: str) -> Finding:
    """Return the finding that attributes a failure to `component`: "model" or "sampler"."""
    return Finding("at fault", t"The {component} is at fault. {detail}", component)


def find_error_type(text: str) -> str:
    """Return the first exception class, "timed out" or "crashed" that a library's or a worker's message names."""
    match = _ERROR_TYPE.search(text)
    return match[0] if match else ""


def _render_template(template: Template) -> str:
    parts = []
    for part in template:
        if isinstance(part, str):
            parts.append(part)
        elif isinstance(part.value, Template):
            parts.append(_render_template(part.value))
        else:
            parts.append(format(convert(part.value, part.conversion), part.format_spec))
    return "".join(parts)
