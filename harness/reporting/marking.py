"""Output for files that are judged separately (`check --each`): table rows, feedback and a grade book."""

import csv
import io
from collections import Counter

from ..errors import format_count
from ..results.results import Result, Run
from .formatting import describe_tolerance, replace_control_characters

GRADEBOOK = "grades.csv"
HEADINGS = ["file", "verdict", "draws", "likely cause"]
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@")


def build_rows(run: Run) -> list[list[str]]:
    """Return a row under `HEADINGS` for each file."""
    return [
        [result.sampler, result.verdict, f"{result.draws:,}" if result.draws else "", _get_likely_cause(result)]
        for result in run.results
    ]


def list_feedback(result: Result) -> list[str]:
    """Return the findings and notes of one file, likely causes first, with advice for its author."""
    sentences = list(dict.fromkeys([*result.findings, *result.notes]))
    sentences.sort(key=lambda sentence: sentence not in result.select_findings("likely cause"))
    if result.verdict == "pass":
        return [f"The draws match the {result.reference.terms.noun}.", *sentences]
    if result.verdict == "inconclusive":
        return ["No fault was shown, but these draws are too few or too alike to rule one out.", *sentences]
    if result.verdict == "fail" and not result.causes:
        advice = (
            "No common mistake fits. Check the data, the prior and each formula against your derivation, starting "
            "with the first quantity named here, and leave out the warm-up."
        )
        return [*sentences, advice]
    return sentences


def format_headline(run: Run) -> str:
    counts = Counter[str](result.verdict for result in run.results)
    labels = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive", "error": "not readable"}
    count_text = ", ".join(f"{counts[verdict]} {label}" for verdict, label in labels.items() if counts[verdict])
    return f"{format_count(len(run.results), 'file')}: {count_text}."


def format_guarantee(run: Run) -> str:
    return (
        f"Each file is judged by itself. {describe_tolerance(run.tolerance)} "
        f"At most 1 correct file in {1 / run.alpha:,.0f} fails."
    )


def render_gradebook(run: Run) -> str:
    """Return CSV with a row for each file. Without its byte-order mark, Excel decodes accented names incorrectly."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["file", "verdict", "draws", "likely_cause", "feedback"])
    for result in run.results:
        sentences = " | ".join(list_feedback(result))
        writer.writerow(
            [
                _escape_spreadsheet_cell(result.sampler),
                result.verdict,
                result.draws,
                _get_likely_cause(result),
                _escape_spreadsheet_cell(sentences),
            ]
        )
    return "\ufeff" + buffer.getvalue()


def _get_likely_cause(result: Result) -> str:
    return result.causes[0] if result.causes else ""


def _escape_spreadsheet_cell(text: str) -> str:
    """Prefix an apostrophe where a spreadsheet would evaluate `text`, or convert 007 or 1-2 to a number or a date."""
    text = replace_control_characters(text)
    has_word = any(character.isalpha() and character not in "eE" for character in text)
    return text if has_word and not text.lstrip().startswith(_FORMULA_STARTS) else f"'{text}"
