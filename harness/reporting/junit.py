"""JUnit XML, for CI systems."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from ..judging.verdict import Verdict
from .formatting import replace_control_characters

# An inconclusive result exits non-zero, so it is reported as a failure.
ELEMENT_BY_VERDICT = {"fail": "failure", "inconclusive": "failure", "error": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class JUnitCase:
    """`messages` explain an outcome other than a pass. `remark` is shown with any outcome."""

    group: str
    name: str
    outcome: Verdict
    messages: Sequence[str]
    remark: str = ""


def render_junit(name: str, cases: Sequence[JUnitCase]) -> bytes:
    """Return the XML of one test suite called `name`."""
    element_names = [ELEMENT_BY_VERDICT.get(case.outcome) for case in cases]
    counts = {"tests": len(cases), "failures": element_names.count("failure"), "errors": element_names.count("error")}
    counts["skipped"] = element_names.count("skipped")
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {"name": name} | {key: str(count) for key, count in counts.items()}
    )
    for case, element_name in zip(cases, element_names):
        element = ElementTree.SubElement(
            suite,
            "testcase",
            classname=replace_control_characters(case.group),
            name=replace_control_characters(case.name),
        )
        if element_name:
            lines = [replace_control_characters(message) for message in case.messages] or [case.outcome]
            ElementTree.SubElement(element, element_name, type=case.outcome, message=lines[0]).text = "\n".join(lines)
        if case.remark:
            ElementTree.SubElement(element, "system-out").text = replace_control_characters(case.remark)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
