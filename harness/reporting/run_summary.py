"""The summary sections of a run's report."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..judging.reference_terms import get_reference_terms
from ..results.results import Result, Run
from . import formatting, tables
from .document import Section
from .tables import Cell

# About one screen each. A truncated entry is still shown in its fit's section.
MAX_ROWS, MAX_NOTES, MAX_EXPANDED_RANKINGS = 24, 6, 3


def build_overview_section(run: Run) -> Section:
    """Build one section with the headline, the findings and the grid, for a notebook."""
    results = sorted(run.results, key=tables.get_severity_key)
    findings = [f"{result.title}: {finding}" for result in results[:MAX_ROWS] for finding in result.findings]
    return _build_grid_section(
        formatting.format_headline(run),
        run.results,
        bullets=findings,
        notes=_collect_notes(results),
        tone=run.verdict,
        badge=run.verdict,
    )


def describe_scope(results: Sequence[Result]) -> str:
    """Return a sentence that names the samplers and the cases of `results`."""
    cases, sources = (
        tables.group_by_case(results),
        formatting.join_distinct((result.sampler for result in results), max_count=3),
    )
    noun = get_reference_terms(*(result.reference.kind for result in results)).noun
    mcmc_case_count = sum(group[0].reference.kind == "mcmc" for group in cases)
    if len(cases) == 1:
        reference = f"the {noun} of {results[0].case} ({results[0].model})"
    else:
        reference = f"the {noun}s of {len(cases):,} cases"
    if 0 < mcmc_case_count < len(cases):
        reference += f"; for {mcmc_case_count:,} of them that is cross-checked MCMC"
    return f"{'Draws' if sources == 'draws' else f'Draws from {sources}'} were checked against {reference}."


def build_problem_section(problems: Sequence[Result]) -> Section:
    """Build the table of the fits that have a problem, with the first finding and the likely causes of each."""
    rows: list[list[str | Cell]] = []
    for result in problems[:MAX_ROWS]:
        first, *_ = result.findings or [formatting.describe_outcome(result)]
        causes = [Cell(text, "quiet") for text in result.select_findings("likely cause") if text != first]
        title = Cell(result.title, link=tables.get_anchor(result))
        rows.append([title, Cell(formatting.format_verdict(result), result.verdict), Cell(first, below=causes)])
    legend = f"The grid below has {len(problems) - MAX_ROWS:,} more." if len(problems) > MAX_ROWS else ""
    return Section(
        "What went wrong", headings=["fit", "verdict", "first finding"], rows=rows, text_columns=3, legend=legend
    )


def build_grid_sections(run: Run) -> list[Section]:
    """Build the grid of verdicts and the ranking of each sweep. A long grid is collapsed by model."""
    text = "An underlined verdict is a link to its fit. “sd” is the posterior's standard deviation."
    grid = _build_grid_section("All fits", run.results, text=text, notes=_collect_notes(run.results))
    if len(grid.rows) > MAX_ROWS:
        by_model: dict[str, list[Result]] = {}
        for result in sorted(run.results, key=tables.get_severity_key):
            by_model.setdefault(result.model, []).append(result)
        groups = by_model if len(by_model) <= MAX_ROWS else {"Every model": list(run.results)}
        subsections = [
            _build_grid_section(f"{model}: {_format_verdict_counts(results)}", results, collapsed=True)
            for model, results in groups.items()
        ]
        grid = Section(grid.title, text, notes=grid.notes, subsections=subsections)
    rankings = tables.rank_setups(run)
    return [grid] + [
        Section(
            f"Setups ranked: {ranking[0].case} / {ranking[0].model}",
            headings=tables.RANKING_HEADINGS,
            rows=tables.build_ranking_rows(ranking),
            text_columns=2,
            collapsed=len(rankings) > MAX_EXPANDED_RANKINGS,
            legend="ESS is the effective sample size: the number of independent draws that would be as accurate.",
        )
        for ranking in rankings
    ]


def _build_grid_section(title: str, results: Sequence[Result], **section_fields: Any) -> Section:
    headings, rows = tables.build_grid(results)
    return Section(title, headings=headings, rows=rows, text_columns=len(headings), **section_fields)


def _format_verdict_counts(results: Sequence[Result]) -> str:
    return ", ".join(f"{count:,} {label}" for label, count in Counter(map(formatting.format_verdict, results)).items())


def _collect_notes(results: Sequence[Result]) -> list[str]:
    """List each distinct note once, so that the limits of a pass are visible without expanding its fit."""
    counts = Counter(note for result in results for note in dict.fromkeys(result.notes))
    titles = {note: result.title for result in results for note in result.notes}
    notes = [f"{titles[note] if count == 1 else f'{count:,} fits'}: {note}" for note, count in counts.most_common()]
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"{formatting.format_count(len(notes) - MAX_NOTES, 'other note')}: see each fit."]
    return notes
