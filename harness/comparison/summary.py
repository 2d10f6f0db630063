"""The headline and the advice of a comparison's report."""

from collections import Counter

from ..errors import format_count
from ..reporting.formatting import format_rounded_up
from .changes import Changes, DrawsChange
from .programs import pages as program_pages


def format_headline(changes: Changes) -> str:
    """Return the sentences that state the comparison's verdict."""
    if unusable := [name for name, environment in changes.sides.items() if environment.problem]:
        return f"The --{unusable[0]} environment cannot be used."
    parts = [(program.verdict, program_pages.summarize_program(program)) for program in changes.programs]
    if changes.density:
        text = _DENSITY_HEADLINES[changes.density.verdict]
        if changes.density.offset and changes.density.verdict == "pass":
            text = "Apart from a constant, the model computes the same values in both environments."
        parts.append((changes.density.verdict, text))
    parts += [(change.verdict, _summarize_draws(change, len(changes.draws) > 1)) for change in changes.draws]
    if changes.results:
        has_regression = any(change.regressions for change in changes.results)
        parts.append(("fail" if has_regression else changes.verdict, _summarize_fits(changes)))
    # Report only the parts that have the overall verdict.
    worst = [text for verdict, text in parts if verdict == changes.verdict]
    return " ".join(worst or [text for _, text in parts])


_DENSITY_HEADLINES = {
    "pass": "The model computes the same values in both environments.",
    "fail": "The model computes different values in the two environments.",
    "inconclusive": "The model's values could not all be compared.",
    "error": "The model could not be evaluated.",
}


def _summarize_draws(change: DrawsChange, include_sampler: bool) -> str:
    subject = f"The two sets of draws from {change.sampler}" if include_sampler else "The two sets of draws"
    if change.verdict == "fail":
        return f"{subject} differ."
    if change.resolution is None:
        return f"{subject} could not be compared."
    ruled_out = f"changes above {format_rounded_up(change.resolution)} sd are ruled out"
    if change.verdict == "pass":
        return f"{subject} agree: {ruled_out}."
    if change.resolution > change.tolerance:
        return f"{subject} show no difference, but only {ruled_out}."
    return f"{subject} agree where they could be compared: there, {ruled_out}."


def _summarize_fits(changes: Changes) -> str:
    counts = Counter(change.outcome for change in changes.results)
    shared_count = len(changes.results) - counts["missing"] - counts["new"] - counts["new failure"] - counts["skipped"]
    worse_count = sum(bool(change.regressions) for change in changes.results) - counts["new failure"]
    compared_count = shared_count - counts["not compared"]

    def describe_count(count: int, noun: str, singular: str, plural: str) -> str:
        return f"{format_count(count, noun)} {singular if count == 1 else plural}." if count else ""

    failure_sentences = [
        f"{worse_count} of {format_count(shared_count, 'fit')} got worse." if worse_count else "",
        describe_count(counts["new failure"], "new fit", "fails", "fail"),
    ]
    gap_sentences = [
        describe_count(counts["missing"], "fit", "is missing from the second run", "are missing from the second run"),
        describe_count(counts["new"], "new fit", "has no baseline", "have no baseline"),
        describe_count(counts["not compared"], "fit", "could not be compared", "could not be compared"),
        "The comparison is incomplete." if changes.gaps else "",
    ]
    if changes.verdict == "pass" or not any(failure_sentences + gap_sentences):
        failing_count = sum(change.after not in ("pass", "skipped") for change in changes.results)
        parts = [
            f"Nothing got worse in {format_count(compared_count, 'fit')}.",
            describe_count(failing_count, "fit", "still does not pass", "still do not pass"),
            describe_count(counts["skipped"], "other fit", "was skipped", "were skipped"),
        ]
        return " ".join(filter(None, parts))
    remainder = ""
    if compared_count and not worse_count and not changes.gaps:
        remainder = (
            f"The {compared_count} fits compared are no worse."
            if compared_count > 1
            else "The one fit compared is no worse."
        )
    return " ".join(filter(None, [*failure_sentences, *gap_sentences, remainder]))


def list_next_steps(changes: Changes) -> list[str]:
    """Return the advice for a comparison; an empty list if it passes."""
    if changes.verdict == "pass":
        return []
    if any(environment.problem for environment in changes.sides.values()):
        return [
            "Fix the requirements of that side. An old release may need packages of its own time: give "
            "--from-date or --to-date, and perhaps --from-python or --to-python."
        ]
    outcomes = {change.outcome for change in changes.results}
    steps = program_pages.list_next_steps(changes)
    if any(change.regressions for change in changes.results):
        report_location = "to/report.html, beside this report" if changes.sides else "the second run's own report.html"
        steps.append(f"For the figures and the likely cause of each fit that got worse, open {report_location}.")
    if changes.verdict == "fail" and changes.sides and not changes.bisections:
        steps.append("To find the release that brought the change, run the same command with --bisect.")
    if changes.verdict == "fail" and changes.results and not changes.sides:
        steps.append("If you accept the change, make the second run's results.json your baseline.")
    elif "new" in outcomes:
        steps.append("To guard the new fits too, make the second run's results.json your baseline.")
    if "missing" in outcomes or changes.gaps:
        steps.append("Make both runs from the same suite, and finish an interrupted one with --resume.")
    if "not compared" in outcomes:
        steps.append("Look at each fit that could not be compared in the second run's own report.")
    if any(change.verdict == "fail" for change in changes.draws) and not changes.results:
        steps.append(
            "A difference does not say which side is right. Check that both had the same model and data, then judge "
            "each against an exact posterior with exactcheck check, if the model has one."
        )
    if any(change.draws_needed for change in changes.draws):
        sampling_advice = "Raise --draws or --rounds" if changes.sides else "Sample longer chains"
        steps.append(f"{sampling_advice}, or allow a larger change with --tolerance.")
    elif any(change.verdict == "inconclusive" for change in changes.draws):
        selection_advice = "" if changes.sides else " To compare only some variables, name each with --only."
        steps.append(f"Find out why the two sets are unlike in the ways listed above.{selection_advice}")
    if changes.verdict == "error" and not changes.programs:
        steps.append("Run the model's file by itself in the environment that gave the error, to see it in full.")
    return steps
