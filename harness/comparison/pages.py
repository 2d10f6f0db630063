"""The report of a comparison, with the regressions first."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from ..errors import format_count
from ..reporting.document import Document, Section
from ..reporting.formatting import format_timestamp
from ..reporting.junit import JUnitCase
from . import efficiency, model_pages
from .changes import Bisection, Change, Changes, ComparedSource, DrawsChange, Outcome, Ratio
from .programs import pages as program_pages
from .summary import format_headline, list_next_steps

# Up to this many regressions each get a card with all their findings. More are grouped by outcome.
MAX_CARDS = 3
# Longer lists are truncated. The table of every fit has the rest.
MAX_LIST_ITEMS, MAX_NAMED_ITEMS = 8, 3
MAX_EXPANDED_ROWS = 12
TITLES: dict[Outcome, str] = {
    "crashes": "Now crashing or hanging",
    "worse verdict": "A worse verdict than before",
    "new failure": "New, and failing",
    "moved": "The answer moved, and not towards the reference",
    "slower": "Much less efficient",
    "missing": "Missing from the second run",
    "new": "New, with nothing to compare with",
    "not compared": "Could not be compared",
    "known failure": "Still not passing, and no worse",
    "better": "Better",
    "skipped": "Skipped",
}
REGRESSION_LEGEND = (
    "A fit got worse if its verdict did, if a location or a spread moved beyond Monte Carlo error other than towards "
    "the reference, or if its effective sample size (ESS) per draw halved."
)


def build_summary_sections(changes: Changes) -> list[Section]:
    """Build the sections at the top of the report, which the terminal also prints."""
    sections = [
        Section(f"--{name} {environment.asked}", bullets=[environment.problem], tone="error")
        for name, environment in changes.sides.items()
        if environment.problem
    ]
    sections += program_pages.build_finding_sections(changes) + model_pages.build_finding_sections(changes)
    regressed = [change for change in _sort_by_outcome(changes) if change.regressions]
    if len(regressed) <= MAX_CARDS:
        sections += [_build_regression_card(change) for change in regressed]
    else:
        sections += _build_outcome_sections(regressed, "fail")
    sections += _build_outcome_sections(
        [change for change in changes.results if change.verdict == "inconclusive"], "inconclusive"
    )
    bisections = [(bisection.title, _describe_bisection(bisection)) for bisection in changes.bisections]
    sections += [
        Section("Incomplete", bullets=changes.gaps, tone="inconclusive"),
        Section("The first release with the change", bullets=_group_by_text(bisections)),
        Section("What to do next", bullets=list_next_steps(changes)),
        Section("Settings that changed", bullets=_list_changed_settings(changes)),
        *_build_outcome_sections(
            [change for change in changes.results if change.outcome in ("known failure", "better", "skipped")]
        ),
        Section("Worth a look, though not a regression", bullets=_list_flags(changes)),
        Section("Notes", bullets=[*(changes.density.notes if changes.density else ()), *changes.notes]),
    ]
    return [section for section in sections if section.has_content]


def describe_sources(changes: Changes) -> str:
    """Return a sentence with the names and dates of the two things compared."""
    if not changes.sources:
        return f"From {' to '.join(environment.asked for environment in changes.sides.values())}."
    return "Before: {}. After: {}.".format(*map(_describe_source, changes.sources))


def build_comparison_document(changes: Changes) -> Document:
    """Build the report of `compare` or `upgrade`."""
    body = [
        *build_summary_sections(changes),
        *_build_fit_tables(changes),
        *program_pages.build_table_sections(changes),
        *model_pages.build_table_sections(changes),
        *_build_appendix_sections(changes),
    ]
    tests = [
        JUnitCase(f"{change.case}.{change.model}", change.sampler, change.verdict, _list_details(change))
        for change in changes.results
    ]
    tests += program_pages.list_junit_cases(changes) + model_pages.list_junit_cases(changes)
    tests += [
        JUnitCase("environment", name, "error", [environment.problem])
        for name, environment in changes.sides.items()
        if environment.problem
    ]
    if changes.gaps:
        tests.append(JUnitCase("comparison", "complete", "inconclusive", changes.gaps))
    kind = "upgrade" if changes.sides else "compare"
    return Document(kind, changes.verdict, format_headline(changes), describe_sources(changes), body, tests)


def _describe_source(source: ComparedSource) -> str:
    if not source.created:
        return source.name
    return f"{source.name}, dated {format_timestamp(source.created)}"


def _sort_by_outcome(changes: Changes) -> list[Change]:
    return sorted(changes.results, key=lambda change: get_args(Outcome).index(change.outcome))


def _build_regression_card(change: Change) -> Section:
    return Section(f"Worse: {change.title}", bullets=_list_details(change), code=change.script or "", tone="fail")


def _list_details(change: Change) -> list[str]:
    findings = change.findings if change.outcome not in ("moved", "slower") else []
    settings = _describe_settings(change)
    warnings = [f"New warning: {text}" for text in change.new_warnings[:MAX_NAMED_ITEMS]]
    move_texts = {move.text for move in change.moves}  # these start with a quantity's name, which keeps its case
    sentences = change.regressions + change.gaps + change.flags
    return [
        *(text if text in move_texts else text[0].upper() + text[1:] for text in sentences),
        *findings,
        *settings,
        *warnings,
    ]


def _summarize_change(change: Change) -> str:
    """Summarise a fit in one line, for a list under its outcome. It has a finding if the fit does not pass."""
    before, after = (
        _get_first_finding(change.findings_before, change.before),
        _get_first_finding(change.findings, change.after),
    )
    if change.before == "skipped":
        before = "it was skipped"
    match change.outcome:
        case "moved" | "slower":
            return change.regressions[0]
        case "better":
            return f"before, {before}" if change.after == "pass" else change.moves[0].text
        case "missing":
            return "passed before" if change.before == "pass" else f"before, {before}"
        case "new" if change.after == "pass":
            return "passes"
        case "not compared":
            return change.gaps[0] if change.after == "pass" else f"{change.gaps[0]}: {after}"
        case "known failure" if change.erratic:
            return f"{after} (its answer varies from seed to seed, so only a large move would show)"
    return after


def _get_first_finding(findings: Sequence[str], verdict: str | None) -> str:
    return findings[0].rstrip(".") if findings else f"the verdict is {verdict}"


def _build_outcome_sections(changes: Sequence[Change], tone: str = "") -> list[Section]:
    groups = {outcome: [change for change in changes if change.outcome == outcome] for outcome in TITLES}
    return [
        Section(
            f"{TITLES[outcome]}: {format_count(len(group), 'fit')}",
            bullets=_group_by_text((change.title, _summarize_change(change)) for change in group),
            tone=tone,
        )
        for outcome, group in groups.items()
        if group
    ]


def _group_by_text(lines: Iterable[tuple[str, str]]) -> list[str]:
    """Merge the (fit title, text) pairs of `lines` into one bullet for each distinct text, most frequent first."""
    titles: dict[str, list[str]] = {}
    for title, text in lines:
        titles.setdefault(text, []).append(title)
    groups = sorted(titles.items(), key=lambda group: -len(group[1]))
    bullets = []
    for text, fits in groups[:MAX_LIST_ITEMS]:
        title_text = "; ".join(fits[:MAX_NAMED_ITEMS]) + (
            f"; and {len(fits) - MAX_NAMED_ITEMS} more" if fits[MAX_NAMED_ITEMS:] else ""
        )
        bullets.append(f"{title_text}: {text}" if len(fits) == 1 else f"{text} ({len(fits)} fits: {title_text})")
    if omitted_count := sum(len(fits) for _, fits in groups[MAX_LIST_ITEMS:]):
        bullets.append(f"and {omitted_count} more, which the report's table lists")
    return bullets


def _describe_settings(change: Change | DrawsChange) -> list[str]:
    """Return a phrase for each sampler setting that changed."""
    return [
        f"{key} changed from {'none' if old is None else old} to {'none' if new is None else new}"
        for key, (old, new) in change.settings.items()
    ]


def _list_changed_settings(changes: Changes) -> list[str]:
    fits: Sequence[Change | DrawsChange] = changes.results or changes.draws
    counts = Counter(f"{fit.sampler}: {', '.join(_describe_settings(fit))}" for fit in fits if fit.settings)
    return [f"{line} ({format_count(count, 'fit')})" for line, count in counts.items()]


def _list_flags(changes: Changes) -> list[str]:
    bullets = _group_by_text(
        (change.title, flag) for change in changes.results if not change.regressions for flag in change.flags
    )
    if (compiled := changes.compile_seconds) and compiled.beyond_noise and compiled.ratio > 1:
        bullets.append(
            f"Compiling took {compiled.after:.0f} s in all, up from {compiled.before:.0f} s. Was one cache cold?"
        )
    return bullets


def _build_fit_tables(changes: Changes) -> list[Section]:
    def build_table(title: str, fits: Sequence[Change], legend: str, collapsed: bool) -> Section:
        rows = [
            [change.title, change.before or "absent", change.after or "absent", _describe_change(change)]
            for change in fits
        ]
        headings = ["fit", "before", "after", "in brief"]
        return Section(title, headings=headings, rows=rows, text_columns=4, collapsed=collapsed, legend=legend)

    ordered = _sort_by_outcome(changes)
    same = [change for change in ordered if change.outcome == "same"]
    if len(ordered) <= MAX_EXPANDED_ROWS:
        tables = [build_table("Every fit", ordered, REGRESSION_LEGEND, collapsed=False)]
    else:
        others = [change for change in ordered if change.outcome != "same"]
        tables = [
            build_table(
                f"{format_count(len(others), 'fit')} that changed or did not pass",
                others,
                REGRESSION_LEGEND,
                collapsed=False,
            ),
            build_table(f"{format_count(len(same), 'fit')} that passed in both runs", same, "", collapsed=True),
        ]
    efficiency_rows = [
        [change.title, *(_format_ratio(change.ratios.get(name)) for name in efficiency.METRIC_NAMES)]
        for change in ordered
        if change.ratios
    ]
    introduction = "After over before, with 95% intervals. A star marks a change beyond noise."
    collapsed = len(efficiency_rows) > MAX_EXPANDED_ROWS
    tables.append(
        Section(
            "Efficiency",
            introduction,
            headings=["fit", *efficiency.METRIC_NAMES],
            rows=efficiency_rows,
            collapsed=collapsed,
        )
    )
    return [table for table in tables if table.has_content]


def _describe_change(change: Change) -> str:
    if change.outcome != "same":
        return _summarize_change(change)
    if change.moves:
        return change.moves[0].text
    return {True: "other draws, the same answer", False: "the same draws", None: ""}[change.draws_changed]


def _build_appendix_sections(changes: Changes) -> list[Section]:
    source_rows = [
        [label, _describe_source(source), source.contents]
        for label, source in zip(("before", "after"), changes.sources)
    ]
    versions = [[name, old or "absent", new or "absent"] for name, (old, new) in changes.versions.items()]
    warnings = _group_by_text((change.title, text) for change in changes.results for text in change.new_warnings)
    commands = (
        [changes.command] if changes.sides else [*(source.command for source in changes.sources), changes.command]
    )
    scripts = [
        Section(change.title, code=change.script) for change in changes.results if change.script and change.regressions
    ]
    lacks_cards = sum(bool(change.regressions) for change in changes.results) > MAX_CARDS
    sections = [
        Section("Programs that show the failures", subsections=scripts if lacks_cards else [], collapsed=True),
        Section("Packages that differ", headings=["package", "before", "after"], rows=versions, text_columns=3),
        Section("New warnings", bullets=warnings),
        Section("What was compared", headings=["side", "name", "contents"], rows=source_rows, text_columns=3),
        Section("Repeat this comparison", code="\n".join(filter(None, commands))),
    ]
    sections += [
        Section(f"All packages in --{name}", code="\n".join(environment.freeze), collapsed=not environment.problem)
        for name, environment in changes.sides.items()
    ]
    return [section for section in sections if section.has_content]


def _format_ratio(ratio: Ratio | None) -> str:
    if ratio is None:
        return ""
    text = "{:g} ({:g} to {:g})".format(*(float(f"{x:.2g}") for x in (ratio.ratio, ratio.lower, ratio.upper)))
    return f"{text} *" if ratio.beyond_noise else text


def _describe_bisection(bisection: Bisection) -> str:
    text = f"{bisection.package} {bisection.first}; {bisection.last_unchanged} does not have it"
    return (
        f"{text}; skipped, as they would not install or run: {', '.join(bisection.skipped)}"
        if bisection.skipped
        else text
    )
