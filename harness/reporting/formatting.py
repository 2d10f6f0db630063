"""Format numbers and verdicts for the terminal, the reports, the comparisons and the lesson."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from math import ceil, floor, isfinite, log10
from typing import TYPE_CHECKING, Any

from ..errors import format_count
from ..judging.number_format import ABSENT as ABSENT
from ..judging.number_format import count_significant_digits, format_number, format_statistic_pair, format_two_digits

if TYPE_CHECKING:
    from ...analytic.marginals import Marginal
    from ...analytic.posterior import Posterior
    from ..results.results import Comparison, Result, Run

STATISTICS = {"mean": "mean", "sd": "sd", "median": "median", "lower": "2.5%", "upper": "97.5%"}
# Longer values, such as a prior's matrix, are cut; results.json has them whole.
MAX_VALUE_LENGTH = 60


def replace_control_characters(text: object) -> str:
    """Replace control characters, which XML forbids and terminals interpret, with spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", str(text))


def format_distinguishable(*values: float) -> list[str]:
    """Format `values` with enough digits to distinguish the first two, even beside a large offset."""
    digits = count_significant_digits(values[0], abs(values[1] - values[0]))
    return [f"{value:.{digits}g}" for value in values]


def format_to_scale(value: float, sd: float) -> str:
    """Format `value` to a precision of about a hundredth of `sd`."""
    if not (isfinite(value) and isfinite(sd) and 1e-5 < sd < 1e9):
        return f"{value:.{count_significant_digits(value, sd)}g}"
    return f"{value:z.{max(0, 1 - floor(log10(sd / 2)))}f}"


def format_rounded_up(bound: float) -> str:
    """Format the positive `bound`, rounded up to two significant digits."""
    step = 10.0 ** (floor(log10(bound)) - 1)
    return format_two_digits(ceil(bound / step) * step)


def format_comparison(row: dict[str, Comparison], statistic: str) -> tuple[str, str]:
    """Format the exact and the sampled `statistic` to the same precision: about 0.001 of the 95% interval's width."""
    cell, lower, upper = row[statistic], row["lower"].exact, row["upper"].exact
    return format_statistic_pair(cell.exact, cell.drawn, (upper or 0) - (lower or 0))


def summarize_marginal(marginal: Marginal, level: float = 0.95) -> dict[str, float | None]:
    """Return the `STATISTICS` of `marginal`, with a central interval of mass `level`; None where one does not exist."""
    values = (marginal.mean, marginal.sd, marginal.median, *marginal.interval(level))
    return {key: value if value is not None and isfinite(value) else None for key, value in zip(STATISTICS, values)}


def summarize_posterior(posterior: Posterior, level: float) -> dict[str, dict[str, float | None]]:
    return {name: summarize_marginal(marginal, level) for name, marginal in posterior.marginals.items()}


def format_summary_cells(row: dict[str, float | None]) -> list[str]:
    """Format a row of `summarize_marginal` to a precision that depends on the width of its interval."""
    width = (row["upper"] or 0) - (row["lower"] or 0)
    return [format_number(value, count_significant_digits(value, width / 100)) for value in row.values()]


def join_distinct(items: Iterable[str], max_count: int = 4) -> str:
    """Join the distinct `items` as "a, b and c", or as "a, b and 5 more" if there are more than `max_count`."""
    distinct = list(dict.fromkeys(items))
    if len(distinct) > max_count:
        distinct[max_count - 1 :] = [f"{len(distinct) - max_count + 1:,} more"]
    return " and ".join(filter(None, [", ".join(distinct[:-1]), *distinct[-1:]]))


def format_bound(value: float | None) -> str:
    """Format an upper bound on an error to two digits, up to 999."""
    if value is None:
        return ""
    return f"{value:#.2g}" if value < 10 else f"{min(value, 999):.0f}"


def format_verdict(result: Result) -> str:
    if not result.expected or result.verdict == "skipped":
        return result.verdict
    as_expected = result.verdict in result.expected
    return f"{result.verdict} (as expected)" if as_expected else f"{result.verdict} (expected {result.expected[0]})"


def format_headline(run: Run) -> str:
    """Return a sentence for each outcome of the run's fits with its count, worst first."""
    total, unfinished = len(run.results), run.planned - len(run.results)
    expected_failure_count = sum(result.is_expected_failure for result in run.results)
    counts = Counter(result.verdict for result in run.results if result.outcome != "pass")
    passed = total - expected_failure_count - counts.total()

    def describe_count(count: int, singular: str, plural: str) -> str:
        if count == 0:
            return ""
        if count == total:
            return {1: f"The fit {singular}.", 2: f"Both fits {plural}."}.get(total, f"All {total:,} fits {plural}.")
        return f"{count:,} of {total:,} fits {singular if count == 1 else plural}."

    reference = f"the {run.reference_terms.noun}"
    if total == run.planned == counts["fail"] == 1 and run.results[0].draws:
        return f"The draws do not come from {reference}."
    sentences = [
        describe_count(counts["fail"], f"differs from {reference}", f"differ from {reference}"),
        describe_count(counts["pass"], "passes but was expected not to", "pass but were expected not to"),
        describe_count(counts["error"], "ended in an error", "ended in an error"),
        describe_count(counts["inconclusive"], "is inconclusive", "are inconclusive"),
        describe_count(passed, f"matches {reference}", f"match {reference}"),
        describe_count(counts["skipped"], "was skipped", "were skipped"),
        describe_count(expected_failure_count, "goes wrong as expected", "go wrong as expected"),
        f"The run was interrupted with {format_count(unfinished, 'fit')} to go." if unfinished else "",
    ]
    return " ".join(filter(None, sentences))


def describe_tolerance(tolerance: float) -> str:
    """Return the sentence that states what a pass rules out."""
    return (
        f"A pass rules out errors of {tolerance:g} posterior sd in location, and of {100 * tolerance:g}% in spread, "
        "with 95% confidence."
    )


def format_guarantee(alpha: float, tolerance: float) -> str:
    return f"{describe_tolerance(tolerance)} A correct sampler fails at most 1 such run in {1 / alpha:,.0f}."


def describe_outcome(result: Result) -> str:
    """Describe a fit's outcome in one sentence, without the reasons that its findings give."""
    draws = f"{result.draws:,} draws" + (f" in {result.rounds} rounds" if result.rounds > 1 else "")
    terms = result.reference.terms
    match result.verdict:
        case "skipped":
            return "It was not run, so it neither passes nor fails."
        case "pass" if result.resolution is None:
            return f"It gives the {terms.adjective} answer."
        case "pass":
            ruled_out = f"errors above {format_bound(result.resolution)} posterior sd are ruled out"
            return f"{draws} match the {terms.noun}: {ruled_out}."
        case "fail":
            return f"{draws} do not come from the {terms.noun}." if result.draws else "The answer is wrong."
        case "inconclusive":
            return f"{draws} are shown neither right nor wrong." if result.draws else "Nothing could be judged."
    return "There are no draws to judge."


def format_assignments(values: Mapping[str, Any]) -> str:
    """Format `values` as "a = 1, b = 2", truncating each to `MAX_VALUE_LENGTH`."""

    def format_value(value: Any) -> str:
        text = f"{value:g}" if isinstance(value, float) else str(value)
        return text if len(text) <= MAX_VALUE_LENGTH else text[: MAX_VALUE_LENGTH - 3] + "..."

    return ", ".join(f"{key} = {format_value(value)}" for key, value in values.items())


def describe_case(size: int, prior: Mapping[str, Any]) -> str:
    if not size:
        return format_assignments(prior) or "no data"
    return "; ".join(filter(None, [format_count(size, "observation"), format_assignments(prior)]))


def describe_reference(method: str, error: float) -> str:
    return f"{method}; its standard error is {error:.2g} posterior sd" if error else method


def format_timestamp(timestamp: str) -> str:
    """Format a stored ISO timestamp in UTC to the minute."""
    return f"{timestamp[:10]} at {timestamp[11:16]} UTC" if timestamp.endswith("+00:00") else timestamp
