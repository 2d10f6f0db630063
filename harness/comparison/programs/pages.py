"""The sections of a comparison's report that concern the user's programs."""

from collections import Counter

from ...errors import format_count
from ...judging.findings import find_error_type
from ...reporting.document import Section
from ...reporting.formatting import format_rounded_up
from ...reporting.junit import JUnitCase
from ..changes import Changes, ProgramChange, ProgramCheck

# The first few problems of a program get a card each. The table has the rest.
MAX_CARDS, MAX_ROWS = 4, 300
_KIND_NOUNS = {"model": "model", "draws": "sampling call", "value": "value"}


def summarize_program(program: ProgramChange) -> str:
    """Return the sentence of the headline for `program`."""
    if program.verdict == "pass":
        counts: Counter[str] = Counter(check.kind for check in program.checks)
        compared = ", ".join(format_count(counts[kind], noun) for kind, noun in _KIND_NOUNS.items() if counts[kind])
        resolution = max(check.resolution or 0 for check in program.checks)
        bound = f"; changes in draws above {format_rounded_up(resolution)} sd are ruled out" if resolution else ""
        return f"{program.name} gives the same results ({compared}){bound}."
    first = program.problems[0]
    if program.verdict == "fail":
        effect = {"from": " The upgrade fixed it.", "to": " The upgrade broke it.", None: ""}[first.wrong_side]
        return (
            f"The results first differ at {first.location}{f', in {first.variable}' if first.variable else ''}.{effect}"
        )
    if program.verdict == "error":
        return f"{program.name} could not be run."
    return f"{program.name} shows no confirmed difference, but not all of it could be compared."


def build_finding_sections(changes: Changes) -> list[Section]:
    sections = []
    for program in changes.programs:
        # A call and the variable that it is assigned to are one difference.
        by_location: dict[str, ProgramCheck] = {}
        for check in program.problems:
            by_location.setdefault(check.location, check)
        checks = list(by_location.values())
        sections += [_build_card(check, is_first=check is checks[0]) for check in checks[:MAX_CARDS]]
        remaining = [f"{check.location}: {check.summary}" for check in checks[MAX_CARDS : 3 * MAX_CARDS]]
        title = f"{format_count(len(checks) - MAX_CARDS, 'more line')} of {program.name}"
        sections.append(Section(title, bullets=remaining, tone=program.verdict))
    return sections


def _build_card(check: ProgramCheck, is_first: bool) -> Section:
    prefixes = {"fail": "First difference" if is_first else "Later difference", "error": "Error"}
    is_unattributed = is_first and check.verdict == "fail" and not check.evidence
    attribution = "Which is right is unknown: no reference applies here." if is_unattributed else check.attribution
    bullets = filter(None, [check.summary, attribution, *check.details])
    return Section(
        f"{prefixes.get(check.verdict, 'Undecided')}: {check.location}",
        bullets=list(bullets),
        code="\n".join(check.traceback) or check.source,
        tone=check.verdict,
    )


def build_table_sections(changes: Changes) -> list[Section]:
    sections = []
    for program in changes.programs:
        rows = [
            [
                check.location.removeprefix(f"{program.name}, "),
                check.kind,
                check.variable,
                check.verdict,
                check.summary or "the same",
            ]
            for check in program.checks
            if check.kind != "outcome" or check.verdict != "pass"
        ]
        text = f"It ran {'once' if program.runs == 1 else f'{program.runs} times'} in each environment."
        if len(rows) > MAX_ROWS:
            text += f" These are the first {MAX_ROWS} comparisons; results.json has all {len(rows):,}."
        legend = (
            "After each sampling call, both environments continue with the draws of the --from environment, so later "
            f"values are compared exactly. A pass rules out, with 95% confidence, a change of {program.tolerance:g} sd "
            f"in any draws. Noise alone fails this program at most once in {1 / program.alpha:,.0f} comparisons."
        )
        headings = ["where", "what", "variable", "verdict", "in brief"]
        title = f"Everything compared in {program.name}"
        sections.append(Section(title, text, headings=headings, rows=rows[:MAX_ROWS], text_columns=5, legend=legend))
    return sections


def list_junit_cases(changes: Changes) -> list[JUnitCase]:
    return [
        JUnitCase("program", program.name, program.verdict, list(map(str, program.problems)))
        for program in changes.programs
    ]


def list_next_steps(changes: Changes) -> list[str]:
    problems = [check for program in changes.programs for check in program.problems]
    steps = []
    if any(check.kind == "outcome" and check.traceback for check in problems):
        steps.append("What each program printed is in from/ and to/, beside this report.")
    if any(find_error_type(check.summary) == "ModuleNotFoundError" for check in problems):
        steps.append("Both environments need every package that the program imports.")
    if any(check.verdict == "inconclusive" and check.resolution for check in problems):
        steps.append("Raise --rounds to allow more draws, or allow a larger change with --tolerance.")
    return steps
