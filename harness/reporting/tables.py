"""Results as rows, for the terminal, Markdown and HTML alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..judging.verdict import VERDICTS
from ..results.results import Comparison, Result, Run
from .formatting import STATISTICS, format_bound, format_comparison, format_number, format_verdict

Rows = list[list[str]]
RANKING_HEADINGS = ["setup", "verdict", "ESS per second", "ESS per gradient"]
COMPARISON_HEADINGS = ["quantity", "", *STATISTICS.values()]
QUANTITY_HEADINGS = ["quantity", "verdict", "error in location (sds)", "error in log sd", "ruled out above (sds)"]
# With more setups than this side by side a grid is wider than a page, so each fit gets a row.
MAX_SETUP_COLUMNS = 5
# A statistic with a larger absolute z-score is highlighted. That has a probability of 1 in 16,000.
HIGHLIGHT_Z_SCORE = 4


@dataclass(frozen=True)
class Cell:
    """A table cell with formatting.

    `tone` is a verdict, for a badge, or the CSS class "drawn", "quiet" or "far". `link` is a section's anchor, and
    `below` holds further lines of the same cell.
    """

    text: str
    tone: str = ""
    link: str = ""
    below: Sequence["Cell"] = ()

    def __str__(self) -> str:
        return " ".join([self.text, *(f"({line})" for line in self.below)])


def get_anchor(result: Result) -> str:
    return f"fit-{result.key}"


def has_problem(result: Result) -> bool:
    return result.outcome not in ("pass", "skipped")


def has_card(result: Result) -> bool:
    """Whether the fit gets its own section. A pass without a table or notes, such as a feature's, does not."""
    return result.verdict != "pass" or has_problem(result) or bool(result.table or result.notes)


def get_severity_key(result: Result) -> tuple[int, bool]:
    """Return a key that sorts problems first, then skipped fits and expected failures, then passes."""
    return -VERDICTS[result.outcome].severity, result.verdict == "pass"


def compute_ess_rates(result: Result) -> tuple[float | None, float | None]:
    """Return the ESS per second of sampling and per gradient evaluation, each None if unknown."""
    efficiency = result.efficiency
    if efficiency is None:
        return None, None
    per_second = efficiency.ess / efficiency.sampling_seconds if efficiency.sampling_seconds else None
    return per_second, efficiency.ess / efficiency.gradients if efficiency.gradients else None


def group_by_case(results: Iterable[Result]) -> list[list[Result]]:
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.case, result.model), []).append(result)
    return list(groups.values())


def rank_setups(run: Run) -> list[list[Result]]:
    """For each case of a sweep, sort its fits by verdict, then by ESS per second, then by ESS per gradient."""

    def get_rank_key(result: Result) -> tuple[float, ...]:
        return VERDICTS[result.verdict].rank, *(-(rate or 0) for rate in compute_ess_rates(result))

    sweeps = [group for group in group_by_case(run.results) if len({result.sampler for result in group}) < len(group)]
    return [sorted(group, key=get_rank_key) for group in sweeps if any(result.efficiency for result in group)]


def build_ranking_rows(ranking: list[Result]) -> Rows:
    return [
        [result.setup, result.verdict, *(format_number(rate, 3) for rate in compute_ess_rates(result))]
        for result in ranking
    ]


def build_verdict_cell(result: Result, with_speed: bool = False) -> Cell:
    below = []
    if with_speed and (ess_per_second := compute_ess_rates(result)[0]):
        below.append(Cell(f"{format_number(ess_per_second, 3)} ESS/s", "quiet"))
    if result.verdict == "pass" and result.resolution is not None:
        below.append(Cell(f"errors under {format_bound(result.resolution)} sd", "quiet"))
    return Cell(format_verdict(result), result.verdict, get_anchor(result) if has_card(result) else "", below)


def build_grid(results: Sequence[Result]) -> tuple[list[str], list[list[str | Cell]]]:
    """Return headings and rows of verdicts, with a column for each setup and a row for each case, problems first."""
    setups = list(dict.fromkeys(result.setup for result in results))
    if len(setups) > MAX_SETUP_COLUMNS:
        return ["case", "model", "setup", "verdict"], [
            [result.case, result.model, result.setup, build_verdict_cell(result)]
            for result in sorted(results, key=get_severity_key)
        ]
    rows: list[list[str | Cell]] = []
    for group in sorted(group_by_case(results), key=lambda group: min(map(get_severity_key, group))):
        compares_programs = len({result.pymc_model for result in group}) > 1
        cells = {result.setup: build_verdict_cell(result, compares_programs) for result in group}
        rows.append([group[0].case, group[0].model, *(cells.get(setup, "") for setup in setups)])
    return ["case", "model", *setups], rows


def build_text_grid(run: Run) -> tuple[list[str], Rows]:
    """Return `build_grid` of the run's results as plain text."""
    headings, rows = build_grid(run.results)
    return headings, [[str(cell) for cell in row] for row in rows]


def build_comparison_rows(result: Result) -> list[list[str | Cell]]:
    """Return a row for each quantity. A cell holds the exact statistic, the sampled one, and the error's z-score."""
    key_cell = Cell(result.reference.terms.adjective, below=[Cell("draws", "drawn"), Cell("off by", "quiet")])
    rows: list[list[str | Cell]] = []
    for name, statistics in result.table.items():
        verdict = result.quantities[name].verdict
        rows.append([Cell(name, below=[Cell(verdict, verdict)]), key_cell])
        for statistic, comparison in statistics.items():
            exact, sampled = format_comparison(statistics, statistic)
            rows[-1].append(Cell(exact, below=[Cell(sampled, "drawn"), _build_z_score_cell(comparison)]))
    return rows


def _build_z_score_cell(comparison: Comparison) -> Cell:
    z_score = comparison.errors
    if z_score is None:
        return Cell("–", "quiet")
    text = f"{z_score:+.1f} se" if abs(z_score) < 100 else "100+ se"
    return Cell(text, "far" if abs(z_score) > HIGHLIGHT_Z_SCORE else "quiet")


def build_quantity_rows(result: Result, names: Iterable[str]) -> Rows:
    """Return a row under `QUANTITY_HEADINGS` for each of `names`."""
    rows = []
    for name in names:
        quantity = result.quantities[name]
        location = f"{quantity.shift:+.3f} ± {quantity.shift_error:.3f}"
        spread = f"{quantity.log_sd:+.3f} ± {quantity.log_sd_error:.3f}"
        rows.append([name, quantity.verdict, location, spread, format_bound(quantity.resolution)])
    return rows
