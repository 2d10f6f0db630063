"""Compare two runs from their results alone, so that a committed results.json can be a baseline."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ..errors import InputError, format_count
from ..judging.reference_terms import MCMC_NOTICE
from ..judging.verdict import VERDICTS
from ..results.results import Run
from . import efficiency
from .changes import Changes, ComparedSource
from .fits import Replicates, compare_fit, diff_mappings

# The chance that noise alone reports a moved answer in any fit; and likewise for each measure of efficiency.
ALPHA = 0.001


def compare_runs(
    before: Run,
    after: Run,
    fail_on_slower: bool = False,
    names: Sequence[str] = ("the first run", "the second run"),
    replicates: Mapping[str, Replicates] | None = None,
) -> Changes:
    """Compare the fits of two runs by key. Pass only if every fit was compared and none regressed.

    `fail_on_slower` makes a fall in ESS per second a regression. `names` label the runs in the report. `replicates`
    holds, by key, the same fit under other seeds. Raise InputError if the runs share no fit, or a fit's data or prior
    differ.
    """
    old, new = ({result.key: result for result in run.results} for run in (before, after))
    shared_keys = [key for key in old if key in new]
    if not shared_keys:
        raise InputError("the two runs have no fit in common: cases, models, samplers and options must match")
    if mismatched := [old[key].title for key in shared_keys if not old[key].has_same_case(new[key])]:
        raise InputError(f"{mismatched[0]} has other data or another prior in the second run")
    fit_alpha = ALPHA / len(shared_keys)
    results = [
        compare_fit(old.get(key), new.get(key), fit_alpha, fail_on_slower, (replicates or {}).get(key, Replicates()))
        for key in old | new
    ]
    # Fits that the other run has are counted with it.
    unfinished = max(before.planned, after.planned) - len(results)
    gaps = (
        [f"An interrupted run left at least {format_count(unfinished, 'more fit')} undone."] if unfinished > 0 else []
    )
    shared_results = [results_by_key[key] for results_by_key in (old, new) for key in shared_keys]
    if all(result.verdict in ("error", "skipped") and not result.quantities for result in shared_results):
        gaps.append("No fit that both runs have gave any draws, so there was nothing to compare.")
    notes = [
        f"The runs used different values of {name}: {getattr(before, name):g} and {getattr(after, name):g}."
        for name in ("alpha", "tolerance")
        if getattr(before, name) != getattr(after, name)
    ]
    if any(result.reference.kind == "mcmc" for result in shared_results):
        notes.append(MCMC_NOTICE)
    return Changes(
        sources=[_describe_run(name, run) for name, run in zip(names, (before, after))],
        results=results,
        gaps=gaps,
        versions=diff_mappings(_collect_versions(before), _collect_versions(after)),
        compile_seconds=efficiency.compare_compile_time(
            [old[key] for key in shared_keys], [new[key] for key in shared_keys], ALPHA
        ),
        notes=notes,
    )


def _collect_versions(run: Run) -> dict[str, str]:
    return {name: version for result in run.results for name, version in result.versions.items()}


def _describe_run(name: str, run: Run) -> ComparedSource:
    counts = Counter(result.verdict for result in run.results)
    count_text = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
    parts = [f"{format_count(len(run.results), 'fit')} ({count_text})"]
    if version := _collect_versions(run).get("pymc"):
        parts.append(f"PyMC {version}")
    if run.seed is not None:
        parts.append(f"seed {run.seed}")
    return ComparedSource(name=name, created=run.created, contents=", ".join(parts), command=run.command)
