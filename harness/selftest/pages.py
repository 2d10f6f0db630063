"""The self-test's report."""

import numpy as np

from ..reporting.charts import BLUE, GREEN, INK, ORANGE, PURPLE, Chart, ChartAxis, Line, create_segment
from ..reporting.document import Document, Picture, Section
from ..reporting.junit import JUnitCase
from ..reporting.svg import render_svg
from ..results.files import make_slug
from .peers import PEERS
from .results import Power, SelfTest
from .study import ORACLE
from .trials import REPORTED

RULES = ("exactcheck", *PEERS, ORACLE)
COLOURS = {"blue": BLUE, "orange": ORANGE, "green": GREEN, "purple": PURPLE, "black": INK}


def format_headline(test: SelfTest) -> str:
    size = f"{len(test.controls)} correct controls and {len(test.faults) + len(test.power)} injected faults"
    return f"The verdict {'breaks' if test.findings else 'keeps'} its promises on {size}."


def create_tables(test: SelfTest) -> list[Section]:
    power_rules = list(test.power[0].smallest)
    named_rate, unnamed_rate = test.compute_diagnosis_rate(True), test.compute_diagnosis_rate(False)
    alphas = list(test.controls[0].false_alarms)
    controls = [
        [
            control.name + ("" if control.promised else " (not promised)"),
            f"{control.false_alarms[alphas[0]].runs:,}",
            f"{control.ess:,.0f}" if control.ess else "",
            *map(str, control.false_alarms.values()),
            control.passes.percentage if control.passes else "",
        ]
        for control in test.controls
    ]
    peers = [
        [control.name, control.false_alarms["0.001"].percentage, *(rate.percentage for rate in control.peers.values())]
        for control in test.controls
        if control.peers
    ]
    faults = [
        [
            fault.name,
            fault.case,
            fault.caught.percentage,
            str(fault.first.runs),
            fault.first.percentage,
            fault.listed.percentage,
        ]
        for fault in test.faults
    ]
    return [
        Section(
            "False alarms",
            "Correct samplers that were failed. The intervals hold at 95% over the whole table.",
            headings=["control", "runs", "ESS", *(f"at alpha {alpha}" for alpha in alphas), "pass in one round"],
            rows=controls,
        ),
        Section(
            "False alarms of other rules",
            "KS is at 0.001 on each parameter. The other two compare each parameter's mean and variance.",
            headings=["control", *RULES[:-1]],
            rows=peers,
        ),
        Section(
            "Wrong passes",
            "How often a fault exactly as large as the tolerance passes. The promise is 5% at most.",
            headings=["chains: fault", "one round", "all rounds"],
            rows=[[name, *map(str, rates.values())] for name, rates in test.passes_at_tolerance.items()],
        ),
        Section(
            "The smallest fault caught 90% of the time",
            f"One nutpie fit of 4 x 1000 on rainfall, one round, alpha 0.001; "
            f"{test.power[0].runs} runs at each size, with 95% intervals. "
            "A fault is reported if the fit fails, or is inconclusive until fresh chains confirm it. "
            "The last test is told the fault, its direction and the chains' autocorrelation.",
            headings=["fault", *power_rules],
            rows=[[power.name, *(_format_smallest_size(power, rule) for rule in power_rules)] for power in test.power],
        ),
        Section(
            "Diagnosis",
            f"From the draws alone, the first-named cause is right in {named_rate} of clear failures "
            f"(p below 1e-6). For faults that have no named cause, none is named in {unnamed_rate}.",
            headings=["fault", "case", "caught", "clear failures", "named first", "named at all"],
            rows=faults,
            text_columns=2,
        ),
        Section(
            "Power in regression",
            headings=["chains", *next(iter(test.regression_power.values()))],
            rows=[[name, *map(str, rates.values())] for name, rates in test.regression_power.items()],
        ),
    ]


def create_document(test: SelfTest) -> Document:
    curves = [
        Picture(
            f"figures/{make_slug(power.name)}.svg",
            f"Power against size: {power.name}",
            _render_power_curves(power),
            power.name,
        )
        for power in test.power
    ]
    legend = ", ".join(f"{colour} for “{rule}”" for colour, rule in zip(COLOURS, RULES))
    sections = [
        *([Section("Broken promises", bullets=test.findings, tone="fail")] if test.findings else []),
        Section("What to do next", _format_advice(test)),
        *create_tables(test),
        Section(
            "Power curves",
            f"How often each rule catches a fault, against its size. The lines are {legend}.",
            pictures=curves,
        ),
        Section("Repeat this study", code=test.command or ""),
    ]
    lead = "The checks were run on chains with a known answer, from nutpie and from small kernels, correct and faulty."
    return Document(
        "selftest",
        test.verdict,
        format_headline(test),
        lead,
        sections,
        [JUnitCase("selftest", "promises", test.verdict, test.findings)],
    )


def _format_advice(test: SelfTest) -> str:
    if test.findings:
        return "Repeat the study with another seed. If a promise is broken again, report it with this folder."
    runs = max(rate.runs for control in test.controls for rate in control.false_alarms.values())
    return (
        f"No promise is shown to be broken. Each control had at most {runs:,} runs, and the intervals below show how "
        "high a rate could go unseen in so many. With --full the study is larger."
    )


def _format_smallest_size(power: Power, rule: str) -> str:
    size, lower, upper = power.smallest[rule]
    if size is None:
        return f"over {power.sizes[-1]:.2g}"
    if size == power.sizes[0]:
        return f"under {size:.2g}"
    return f"{size:.3g}" + (f" ({lower:.2g} to {upper:.2g})" if rule in ("exactcheck", REPORTED) and upper else "")


def _render_power_curves(power: Power) -> bytes:
    log_sizes = np.log10(power.sizes)
    ticks = {float(np.log10(size)): f"{size:g}" for size in (float(f"{size:.1g}") for size in power.sizes[::4])}
    sizes = ChartAxis(min(log_sizes[0], *ticks), max(log_sizes[-1], *ticks), "size e", ticks)
    rates = ChartAxis(-0.02, 1.02, "detection rate", {0: "0", 0.5: "0.5", 0.9: "0.9"})
    curves = [Line(log_sizes, np.array(power.curves[rule]), colour) for rule, colour in zip(RULES, COLOURS.values())]
    return render_svg([Chart("Power", sizes, rates, [create_segment((sizes.low, sizes.high), (0.9, 0.9)), *curves])])
