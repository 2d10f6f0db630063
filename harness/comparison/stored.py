"""Compare two existing runs, or two existing sets of draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from ..cases.criteria import Criteria
from ..draws.record import Dependence
from ..errors import InputError, format_count, format_list
from ..readers.draw_stores import is_json_draws
from ..results.results import Run
from ..results.run_directory import RESULTS_FILE, read_results
from ..results.summary_statistics import add_summary_statistics
from .answers import is_clipped
from .changes import Changes, ComparedSource
from .compare import compare_runs
from .draws import TOLERANCE, compare_draws
from .pairing import ORDINALS, read_pair


@dataclass(frozen=True)
class DrawsOptions:
    """The options for comparing draws. None selects the default. `only` names variables, or elements of them."""

    alpha: float | None = None
    tolerance: float | None = None
    only: Sequence[str] = ()
    dependence: Dependence = "chains"

    @property
    def criteria(self) -> Criteria:
        tolerance = TOLERANCE if self.tolerance is None else self.tolerance
        return Criteria(tolerance=tolerance) if self.alpha is None else Criteria(self.alpha, tolerance)


def compare_stored(before: Any, after: Any, fail_on_slower: bool, options: DrawsOptions) -> Changes:
    """Compare two runs or two sets of draws, each a path or an object. Raise InputError for one of each kind."""
    are_runs = [_is_run(source) for source in (before, after)]
    if are_runs[0] != are_runs[1]:
        ordinal = ORDINALS[are_runs.index(True)]
        raise InputError(
            f"only the {ordinal} is a run; compare two runs, or two sets of draws such as a run's draws/*.nc"
        )
    if not are_runs[0]:
        if fail_on_slower:
            raise InputError("--fail-on-slower needs two runs: draws alone do not say how long they took")
        return _compare_sets(before, after, options)
    if options != DrawsOptions():
        raise InputError("of the options, only --fail-on-slower applies to two runs; the others are for sets of draws")
    old, new = (
        _add_diagnostics(source) if isinstance(source, Run) else read_results(source) for source in (before, after)
    )
    names = [_get_source_name(source, f"the {ordinal} run") for source, ordinal in zip((before, after), ORDINALS)]
    return compare_runs(old, new, fail_on_slower, names)


def _add_diagnostics(run: Run) -> Run:
    """Add ArviZ's diagnostics to the fits with clipped scores, whose ESS they supply. A run in memory may lack them."""
    results = [
        add_summary_statistics(result, result.load_fit()) if is_clipped(result) and not result.table else result
        for result in run.results
    ]
    return run.model_copy(update={"results": results})


def _is_run(source: Any) -> bool:
    if not isinstance(source, str | PathLike):
        return isinstance(source, Run)
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist; give a run directory, its {RESULTS_FILE}, or a file of draws")
    if path.is_dir():
        return (path / RESULTS_FILE).is_file() or not any(path.iterdir())
    return path.suffix.lower() == ".json" and not is_json_draws(path)


def _get_source_name(source: Any, default: str) -> str:
    return str(source) if isinstance(source, str | PathLike) else default


def _compare_sets(before: Any, after: Any, options: DrawsOptions) -> Changes:
    criteria, draw_sets, sources = options.criteria, [], []
    gaps: list[str] = []
    notes: list[str] = []
    for source, ordinal, paired in zip((before, after), ORDINALS, read_pair(before, after, options.only)):
        draws = paired.draws.arrays
        shape = max((values.shape for values in draws.values()), key=lambda shape: shape[0] * shape[1])
        if thinned := [name for name, values in draws.items() if values.shape != shape]:
            gaps.append(
                f"In the {ordinal} set, {format_list(thinned, 4)} has fewer draws than the rest, and was left out."
            )
        full_length = {name: values for name, values in draws.items() if values.shape == shape}
        draw_sets.append(replace(paired.draws, arrays=full_length).with_dependence(options.dependence))
        contents = f"{format_count(shape[0], 'chain')} of {shape[1]:,} draws; {len(draws):,} scalar values in each draw"
        source_name = _get_source_name(source, f"the {ordinal} set")
        sources.append(ComparedSource(name=source_name, created=_get_modification_time(source), contents=contents))
        gaps += paired.gaps
        notes += paired.notes
    change = compare_draws(draw_sets[0], draw_sets[1], criteria)
    return Changes(sources=sources, draws=[change], gaps=gaps, notes=notes + change.notes)


def _get_modification_time(source: Any) -> str | None:
    if not isinstance(source, str | PathLike):
        return None
    return datetime.fromtimestamp(Path(source).stat().st_mtime, UTC).isoformat(timespec="seconds")
