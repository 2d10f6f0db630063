"""The report of `check --each`: a table of the files, and then a card for each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..results.results import Result, Run
from . import marking, tables
from .document import Document, Picture, Section
from .run_report import build_fit_section, build_run_document
from .tables import Cell


def build_marking_document(run: Run, pictures: Mapping[str, Sequence[Picture]]) -> Document:
    """Build the report. Its table has the grade book's order, and its last two sections are a run report's."""
    table = Section(
        "The files",
        f"Each name is a link to that file's figures. {marking.GRADEBOOK} has the same rows for a grade book.",
        headings=["file", "verdict", "feedback"],
        rows=[_build_row(result) for result in run.results],
        text_columns=3,
    )
    cards = [
        replace(
            build_fit_section(result, pictures.get(result.key, ())),
            title=result.sampler,
            text="",
            bullets=marking.list_feedback(result),
            notes=result.read,
            collapsed=result.verdict == "pass",
        )
        for result in sorted(run.results, key=tables.get_severity_key)
    ]
    first, run_document = run.results[0], build_run_document(run, {})
    reference = f"The {run.reference_terms.noun} is that of the {first.model} model for {first.case}."
    return replace(
        run_document,
        headline=marking.format_headline(run),
        lead=f"{reference} {marking.format_guarantee(run)}",
        sections=[table, Section("Each file", subsections=cards), *run_document.sections[-2:]],
    )


def _build_row(result: Result) -> list[str | Cell]:
    first, *others = marking.list_feedback(result)
    feedback = Cell(first, below=[Cell(sentence, "quiet") for sentence in others])
    return [Cell(result.sampler, link=tables.get_anchor(result)), Cell(result.verdict, result.verdict), feedback]
