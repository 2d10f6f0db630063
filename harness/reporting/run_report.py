"""A run's report: what went wrong, what to do next, what was checked, and then each fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..judging.reference_terms import MCMC_NOTICE, ReferenceTerms
from ..results.results import Result, Run
from ..results.summary_statistics import MAX_DIAGNOSED_QUANTITIES, rank_quantities
from . import formatting, tables
from .advice import list_next_steps
from .document import Document, Picture, Section
from .junit import JUnitCase
from .run_summary import MAX_ROWS, build_grid_sections, build_problem_section, describe_scope

# The table of quantities is truncated to this many rows; results.json has the rest.
MAX_LISTED_QUANTITIES = 100

SCRIPT_TITLE = "A Python program that shows the fault without exactcheck"
TABLE_LEGEND = (
    "“Off by” is in Monte Carlo standard errors (se): chance alone often gives 2, and seldom 4. "
    "“none” marks a moment that does not exist."
)
SCORE_LEGEND = (
    "These errors are of normal scores, with standard errors. For a skewed or heavy-tailed quantity they differ from "
    "those of its mean and sd."
)
HOW_TO_READ = (
    "Errors are measured in posterior standard deviations (sd). “Errors under 0.06 sd” means that the draws rule out, "
    "with 95% confidence, a shift of more than 0.06 sd and a spread that is more than 6% off.",
    "In the figures, black is the {noun} and blue is the draws. The top chart of each quantity is a "
    "histogram of its draws.",
    "The middle chart takes the share of draws below each value (the empirical CDF, or ECDF) and subtracts the "
    "{adjective} share. A correct sampler stays inside the grey band about 95% of the time, given its autocorrelation.",
    "The bottom chart follows each chain from its first draw to its last. The chains should overlap, with no trend.",
    "The curves around the parameters together hold 50, 90 and 99% of the {noun}.",
    "In a standardised chart, each draw is replaced by its normal score: the standard normal value with the same "
    "posterior probability below it, given the draw's values of the earlier parameters. Right draws then form a round "
    "cloud. Where the reference is known only through weighted draws, the circles are a rough guide.",
    "R-hat is near 1 when the chains agree with each other. The effective sample size (ESS) is the number of "
    "independent draws that would be as accurate. ArviZ estimates it from the ranks of the stored draws; a finding "
    "uses a more cautious estimate from all the draws. A divergence is a step at which NUTS lost its path, and a BFMI "
    "below 0.3 says that it explores the tails slowly.",
    "A round doubles the draws of a fit that is still undecided. The audit compares the model's log density (the log "
    "of prior times likelihood) and its gradient (its slope) with the reference's. The evidence is the integral of "
    "prior times likelihood.",
)
DIAGNOSTIC_FORMATS = {
    "rhat": "largest R-hat {:.3f}",
    "ess_bulk": "smallest bulk ESS {:,.0f}",
    "ess_tail": "smallest tail ESS {:,.0f}",
    "divergences": "divergences {:,}",
    "bfmi": "BFMI {:.2f}",
}


def build_run_document(run: Run, pictures: Mapping[str, Sequence[Picture]]) -> Document:
    """Build the report of `run`. `pictures` holds the figures of the fits that have any, by the fit's key."""
    results = sorted(run.results, key=tables.get_severity_key)
    problems = [result for result in results if tables.has_problem(result)]
    interrupted = len(results) < run.planned
    collapse_passes = bool(problems) or len(results) > MAX_ROWS
    fits = [
        replace(
            build_fit_section(result, pictures.get(result.key, ())),
            collapsed=collapse_passes and not tables.has_problem(result),
        )
        for result in results
        if tables.has_card(result) or len(results) == 1
    ]
    advice = Section("What to do next", bullets=list_next_steps(results, interrupted))
    fit_sections = [Section("Each fit", subsections=fits)] if fits else []
    if len(results) == 1:
        sections = _split_single_fit(fits[0], advice, run.reference_terms)
    elif problems:
        sections = [build_problem_section(problems), advice, *build_grid_sections(run), *fit_sections]
    else:
        sections = [*build_grid_sections(run), advice, *fit_sections]
    sections += [
        Section(
            "How to read this report",
            bullets=[text.format(**run.reference_terms._asdict()) for text in HOW_TO_READ],
            anchor="how-to-read",
        ),
        _build_reproduction_section(run),
    ]
    tests = [
        JUnitCase(
            f"{result.case}.{result.model}",
            result.setup,
            result.outcome,
            result.findings or result.notes or [formatting.format_verdict(result)],
            MCMC_NOTICE if result.reference.kind == "mcmc" else "",
        )
        for result in run.results
    ]
    if interrupted:
        tests.append(JUnitCase("exactcheck", "finished", "error", ["the run was interrupted"]))
    lead = f"{describe_scope(run.results)} {formatting.format_guarantee(run.alpha, run.tolerance)}"
    return Document("run" if run.plan else "check", run.verdict, formatting.format_headline(run), lead, sections, tests)


def _split_single_fit(fit: Section, advice: Section, terms: ReferenceTerms) -> list[Section]:
    """Split the only fit's section into its findings and its evidence, with `advice` between them."""
    findings = Section(fit.title, fit.text, fit.bullets, tone=fit.tone, badge=fit.badge, notes=fit.notes)
    findings = replace(findings, code=fit.code, code_title=fit.code_title)
    title = f"The draws beside the {terms.noun}" if fit.rows else "Details"
    evidence = Section(title, "", (), fit.headings, fit.rows, fit.text_columns, fit.pictures)
    return [findings, advice, replace(evidence, legend=fit.legend, metadata=fit.metadata, subsections=fit.subsections)]


def build_outcome_section(result: Result) -> Section:
    """Build a section with a fit's verdict, findings and notes, and its table of exact and sampled statistics."""
    reference = formatting.describe_reference(result.reference.method, result.reference.error)
    notes = [*result.read, *result.notes]
    if result.reference.error:
        notes.append(
            f"How the {result.reference.terms.noun} was found: {reference}. The verdict allows for that error."
        )
    return Section(
        result.title,
        f"{formatting.describe_outcome(result)} {result.about}".strip(),
        result.findings,
        tables.COMPARISON_HEADINGS,
        tables.build_comparison_rows(result),
        text_columns=2,
        code=result.script or "",
        code_title=SCRIPT_TITLE,
        tone=result.verdict,
        badge=formatting.format_verdict(result),
        notes=list(dict.fromkeys(notes)),
        legend=TABLE_LEGEND if result.table else "",
    )


def build_fit_section(result: Result, pictures: Sequence[Picture] = ()) -> Section:
    """Build a fit's card: its outcome, its figures, its table of all quantities and its metadata."""
    subsections, count = [], len(result.quantities)
    # Without figures the fit is one of very many, and a long table for each would make the page too large.
    if pictures and count > len(result.table):
        title = f"All {count} quantities, worst first"
        if count > MAX_LISTED_QUANTITIES:
            title = f"The worst {MAX_LISTED_QUANTITIES} of {count:,} quantities; results.json has all"
        rows = tables.build_quantity_rows(result, rank_quantities(result)[:MAX_LISTED_QUANTITIES])
        subsections.append(
            Section(
                title, headings=tables.QUANTITY_HEADINGS, rows=rows, text_columns=2, collapsed=True, legend=SCORE_LEGEND
            )
        )
    metadata = _collect_metadata(result)
    if result.draws_file and result.table and not pictures:
        metadata["Figures"] = "None here. In Python, each result of exactcheck.open_run(DIRECTORY) has .plot()."
    return replace(
        build_outcome_section(result),
        anchor=tables.get_anchor(result),
        pictures=pictures,
        metadata=metadata,
        subsections=subsections,
    )


def _collect_metadata(result: Result) -> dict[str, str]:
    case, draws = formatting.describe_case(result.n, result.prior), result.draws_file or ""
    if result.pymc_model:
        case += f"; model {result.pymc_model}"
    if result.draws > result.draws_kept:
        draws += f" (the first {result.draws_kept:,}; the table and figures show those)"
    diagnostics = result.diagnostics.model_dump(exclude_none=True) if result.diagnostics else {}
    qualifier = (
        f" (of the {MAX_DIAGNOSED_QUANTITIES} slowest quantities)"
        if len(result.quantities) > MAX_DIAGNOSED_QUANTITIES
        else ""
    )
    metadata = {
        "Case": case,
        "Reference": result.reference.method if result.quantities and not result.reference.error else "",
        "Audit of the model's code": "" if result.at_fault else result.audit.detail,
        f"ArviZ's diagnostics{qualifier}, which do not decide the verdict": ", ".join(
            DIAGNOSTIC_FORMATS[name].format(value) for name, value in diagnostics.items()
        ),
        "What ran": formatting.format_assignments(result.settings),
        "Warnings": " | ".join(result.warnings),
        "Draws": draws,
    }
    return {heading: text for heading, text in metadata.items() if text}


def _build_reproduction_section(run: Run) -> Section:
    text = "" if run.command or run.seed is None else f"It was started from Python, with seed={run.seed}."
    versions = dict.fromkeys(
        formatting.format_assignments(result.versions) for result in run.results if result.versions
    )
    metadata = {"Started": formatting.format_timestamp(run.created), "Sampled with": "; ".join(versions)}
    return Section(
        "Repeat this run",
        text,
        code=run.command or "",
        metadata={key: value for key, value in metadata.items() if value},
    )
