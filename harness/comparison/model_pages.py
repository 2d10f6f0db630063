"""The sections of a comparison's report that need no exact posterior: two sets of draws, and a model's values."""

from math import expm1

from ..errors import format_count
from ..judging.verdict import VERDICTS
from ..reporting.document import Section
from ..reporting.formatting import format_to_scale, format_two_digits
from ..reporting.junit import JUnitCase
from .changes import Changes, DrawsChange, Interval, QuantityChange

MAX_ROWS = 20


def build_finding_sections(changes: Changes) -> list[Section]:
    sections = []
    if density := changes.density:
        title = "The model, at the same points in both environments"
        sections.append(Section(title, bullets=density.findings, tone=density.verdict))
    return sections + [
        Section(_format_title(change), bullets=change.findings, tone=change.verdict) for change in changes.draws
    ]


def build_table_sections(changes: Changes) -> list[Section]:
    sections = [_build_quantity_section(change) for change in changes.draws if change.quantities]
    if (density := changes.density) and density.largest:
        text = (
            f"Both environments evaluated the model at the same {density.points} draws from its posterior. A change "
            "in the log density that has an sd of d over the posterior moves no mean by much more than d posterior sd."
        )
        rows = [[name, f"{size:.1g}"] for name, size in density.largest.items()]
        sections.append(Section("The model's values", text, headings=["what", "largest difference"], rows=rows))
    return sections


def list_junit_cases(changes: Changes) -> list[JUnitCase]:
    cases = [JUnitCase("draws", change.sampler or "draws", change.verdict, change.findings) for change in changes.draws]
    if changes.density:
        cases.append(JUnitCase("model", "values", changes.density.verdict, changes.density.findings))
    return cases


def _format_title(change: DrawsChange) -> str:
    return f"The draws (sampler: {change.sampler})" if change.sampler else "The draws"


def _build_quantity_section(change: DrawsChange) -> Section:
    names, count = list(change.quantities), len(change.quantities)
    if count > MAX_ROWS or change.verdict != "pass":
        names.sort(
            key=lambda name: (-VERDICTS[change.quantities[name].verdict].severity, -change.quantities[name].resolution)
        )
    text = [f"{change.draws[0]:,} draws before, and {change.draws[1]:,} after."]
    legend = [
        f"A pass rules out, with 95% confidence, that any location moved by {change.tolerance:g} sd or any spread by "
        f"about {change.tolerance:.0%}. Both are shown as measured on ranks, ± one standard error.",
        "A pass also bounds the change in the sd and in each tail, in the quantity's own units.",
        "ESS is the number of independent draws that the poorer set is worth.",
        f"Two sets from the same distribution fail at most 1 such comparison in {1 / change.alpha:,.0f}.",
    ]
    if count > MAX_ROWS:
        text.append(f"These are the {MAX_ROWS} that may have changed most; results.json has all {count:,}.")
    if change.constants:
        text.append(f"Not shown: {format_count(change.constants, 'constant')}, compared by value.")
    title = f"{_format_title(change)}, quantity by quantity"
    headings = ["quantity", "verdict", "move, in sds", "change in spread", "ESS", "before: median (95%)", "after"]
    rows = [[name, *_format_cells(change.quantities[name])] for name in names[:MAX_ROWS]]
    return Section(title, " ".join(text), headings=headings, rows=rows, text_columns=2, legend=" ".join(legend))


def _format_cells(quantity: QuantityChange) -> list[str]:
    def format_interval(interval: Interval) -> str:
        return "{} ({} to {})".format(
            *(format_to_scale(value, interval.sd) for value in (interval.median, interval.lower, interval.upper))
        )

    move = f"{quantity.shift:+z.2f} ± {quantity.shift_error:.2f}"
    if quantity.is_far_apart:
        move = f"about {format_two_digits(quantity.distance)}"
    spread = "" if quantity.is_far_apart else f"{expm1(quantity.log_sd):+z.0%} ± {quantity.log_sd_error:.0%}"
    return [
        quantity.verdict,
        move,
        spread,
        format_two_digits(quantity.ess),
        format_interval(quantity.before),
        format_interval(quantity.after),
    ]
