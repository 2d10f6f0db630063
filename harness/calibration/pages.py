"""A calibration's report."""

from ..cases.registry import BUILT_IN_MODULES
from ..families.simulation_text import describe_simulation
from ..reporting import advice, formatting
from ..reporting.document import Document, Section
from ..reporting.junit import JUnitCase
from . import figures
from .regions import SUSPECT_P_VALUE
from .results import Calibration, CalibrationPlan, DatasetResult
from .summary import CalibrationSummary


def format_headline(calibration: Calibration) -> str:
    """Return the verdict as a sentence. It names the sampler only if the model passed its audit."""
    datasets, plan = formatting.format_count(calibration.finished, "data set"), calibration.plan
    if calibration.audit.status == "differs":
        return f"The PyMC model is wrong: its posterior is not that of the {plan.model} model, whatever samples it."
    return {
        "pass": f"{plan.sampler} matches the exact posterior across {datasets}.",
        "fail": f"Across {datasets}, the draws from {plan.sampler} do not match the exact posterior.",
        "error": f"{plan.sampler} crashed or timed out on some of {datasets}.",
        "inconclusive": f"Across {datasets}, {plan.sampler} is shown neither right nor wrong.",
    }[calibration.verdict]


def list_findings(calibration: Calibration) -> list[str]:
    """Return the calibration's findings, followed by the likely cause if there is one."""
    return [*calibration.findings, f"Likely cause: {calibration.cause}."] if calibration.cause else calibration.findings


def describe_worst_dataset(calibration: Calibration) -> str:
    if (worst := calibration.worst) is None:
        return ""
    outcome = "; ".join(filter(None, [worst.verdict, worst.finding]))
    return f"Data set {worst.index} ({_format_coordinates(worst)}): {outcome}."


def build_document(calibration: Calibration, summary: CalibrationSummary) -> Document:
    """Return the report of `calibration`, with figures from `summary`."""
    plan = calibration.plan
    datasets = formatting.format_count(calibration.finished, "data set")
    introduction = (
        f"{datasets} for the {plan.model} model were simulated and sampled, "
        "and each fit was checked against its own exact posterior. "
        f"{_describe_simulation(plan)} "
        f"A correct sampler fails at most 1 such calibration in {1 / plan.alpha:,.0f}."
    )
    sections = [
        _build_findings_section(calibration),
        Section("What to do next", bullets=[_get_advice(calibration)]),
        _build_not_passed_section(calibration),
        Section(
            "The worst data set",
            "Worst means a failure or an error if there is one, and then the smallest p-value: the strongest evidence "
            "of a fault. Some data set is the worst even when all are right.",
            bullets=[describe_worst_dataset(calibration)] if calibration.worst else [],
            code=calibration.worst_command or "",
        ),
        Section(
            "Where in data space",
            f"Each dot is a data set. Red ones look wrong on their own (p below {SUSPECT_P_VALUE:g}), "
            "and pink ones ended in an error.",
            pictures=figures.plot_dataset_maps(summary),
        ),
        Section(
            "Ranks",
            "The classic check of simulation-based calibration: the fraction of draws below the true value. "
            "The black line is that fraction in the exact posterior of the same data sets, so what the bars have in "
            "common with it is simulation noise. If ranks are uniform, 99% of bars end in the grey band.",
            pictures=figures.plot_rank_histograms(summary),
        ),
        _build_coverage_section(calibration),
        _build_settings_section(calibration),
    ]
    # A calibration in which every fit crashed has no ranks, and one on a single size of data has no map.
    nonempty_sections = [section for section in sections if section.tone or section.has_content]
    junit_cases = [JUnitCase(f"calibrate.{plan.model}", plan.sampler, calibration.verdict, list_findings(calibration))]
    return Document(
        "calibrate", calibration.verdict, format_headline(calibration), introduction, nonempty_sections, junit_cases
    )


def _describe_simulation(plan: CalibrationPlan) -> str:
    if plan.model in BUILT_IN_MODULES:
        return describe_simulation(plan.ranges)
    return "The family's own simulator made the true parameters and the data."


def _format_coordinates(row: DatasetResult) -> str:
    return ", ".join(f"{key} = {value:.4g}" for key, value in row.place.items())


def _build_findings_section(calibration: Calibration) -> Section:
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in calibration.verdicts.items())
    text = f"One by one: {counts}."
    if calibration.verdict == "pass":
        bound = formatting.format_bound(calibration.resolution)
        text += f" Pooled, the draws rule out an average error above {bound} posterior sd."
    if calibration.audit.status != "differs":  # otherwise it is a finding
        text += f" {calibration.audit.detail}"
    return Section(
        "Findings", text.strip(), list_findings(calibration), tone=calibration.verdict, badge=calibration.verdict
    )


def _get_advice(calibration: Calibration) -> str:
    if calibration.audit.status == "differs":
        return advice.MODEL
    plan = calibration.plan
    if calibration.finished < plan.datasets:
        return advice.INTERRUPTED
    return {
        "pass": "Nothing needs fixing. The pass covers data like those simulated; widen --range to try others.",
        "fail": "Fit the worst data set on its own, as below, to see its draws beside the exact posterior. "
        + advice.describe_sampler_changes(plan.sampler, [plan.settings | plan.options]),
        "error": "Fit the worst data set on its own, as below, and fix what its error names.",
        "inconclusive": "This is not a pass. The findings say what stands in the way; if it is the number of draws, "
        "raise --draws, or accept larger errors with a wider --tolerance.",
    }[calibration.verdict]


def _build_not_passed_section(calibration: Calibration) -> Section:
    total = calibration.finished - calibration.verdicts.get("pass", 0)
    rows = [
        [
            str(row.index),
            row.verdict,
            _format_coordinates(row),
            row.finding
            or f"errors of up to {formatting.format_bound(row.resolution) or 'any number of'} sd are not ruled out",
        ]
        for row in calibration.not_passed
    ]
    legend = f"These are {len(rows)} of {total:,}; journal.sqlite has all." if total > len(rows) else ""
    headings = ["data set", "verdict", "its data", "why"]
    title, collapsed = f"{formatting.format_count(total, 'data set')} that did not pass", calibration.verdict == "pass"
    return Section(title, headings=headings, rows=rows, text_columns=4, legend=legend, collapsed=collapsed)


def _build_coverage_section(calibration: Calibration) -> Section:
    rows = [
        [name, level, f"{sampled:.1%}", f"{exact:.1%}"]
        for name, levels in calibration.coverage.items()
        for level, (sampled, exact) in levels.items()
    ]
    text = "How often the central interval holds the true value. The last two columns should agree."
    return Section("Interval coverage", text, headings=["quantity", "level", "draws", "exact"], rows=rows)


def _build_settings_section(calibration: Calibration) -> Section:
    plan = calibration.plan
    metadata = {
        "Model": f"{plan.model}, as written in {plan.pymc_model}" if plan.pymc_model else plan.model,
        "Prior": formatting.format_assignments(plan.prior),
        "Simulated data": ", ".join(f"{key} from {low:.4g} to {high:.4g}" for key, (low, high) in plan.ranges.items()),
        "Sampler": ", ".join(filter(None, [plan.sampler, formatting.format_assignments(plan.settings | plan.options)])),
        "Criteria": formatting.format_assignments({"alpha": plan.alpha, "tolerance": plan.tolerance}),
        "Seed": str(plan.seed),
        "Started": formatting.format_timestamp(plan.created),
        "Sampled with": formatting.format_assignments(calibration.versions),
    }
    nonempty_metadata = {heading: text for heading, text in metadata.items() if text}
    return Section("What was checked, and how to repeat it", code=plan.command or "", metadata=nonempty_metadata)
