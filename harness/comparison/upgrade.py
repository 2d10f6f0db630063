"""Run the same fits in two environments, and judge both in the host process."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from ..cases.criteria import Criteria
from ..cases.load import load_case
from ..environments.cache import compute_environment_digest, prepare_environment
from ..environments.specification import EnvironmentSpecification
from ..errors import format_count
from ..execution.seeds import derive_task_seed
from ..execution.setup import Fit, Setup
from ..execution.workers import close_idle_workers
from ..features.fits import FeatureFit
from ..results.results import Result, Run, get_timestamp
from ..runner.resuming import Execution
from ..runner.runner import run_fits
from .changes import Change, Changes, ComparedSource, EnvironmentRecord
from .compare import compare_runs
from .fits import Replicates, count_at_least_as_bad
from .user_model import ModelComparisonPlan, compare_model

# Six fits with the original: the fewest at which Fisher's test tells "always" from "a third of the time".
REPLICATE_COUNT = 5


@dataclass(frozen=True)
class UpgradePlan:
    """What is run in each environment: fits against exact posteriors, a user's own model, or both."""

    fits: Sequence[Fit]
    criteria: Criteria
    execution: Execution
    announce: Callable[[str], None]
    model: ModelComparisonPlan | None = None
    fail_on_slower: bool = False
    omit_passing_features: bool = False

    def run(
        self, environment: EnvironmentRecord, output_directory: Path | None
    ) -> tuple[EnvironmentRecord, Run | None]:
        """Run the fits in `environment`. Return its record, and the run or None if it cannot sample at all."""
        if environment.problem:
            return environment, None
        self.announce(f"Sampling in {environment.asked}")
        execution = replace(
            self.execution,
            python=environment.python,
            out=output_directory,
            resume=bool(output_directory) and self.execution.resume,
        )
        execution = replace(execution, environment_digest=compute_environment_digest(environment))
        close_idle_workers()  # each environment starts with new workers, even when both are the same interpreter
        run = run_fits(list(map(_disable_shortcuts, self.fits)), self.criteria, execution)
        if all(result.verdict == "error" for result in run.results):
            environment = self.run_smoke_test(environment)
        return environment, None if environment.problem else run

    def run_smoke_test(self, environment: EnvironmentRecord) -> EnvironmentRecord:
        """Return `environment`, with a `problem` if it cannot sample the simplest model."""
        setup = Setup("pymc", draws=20, tune=20, chains=1, rounds=1, plain=True)
        fit = Fit(load_case("conjugate", example="rainfall"), setup)
        (result,) = run_fits([fit], self.criteria, Execution(python=environment.python)).results
        if result.verdict != "error":
            return environment
        cause = result.select_findings("error")[0]
        return environment.model_copy(update={"problem": f"It cannot sample the simplest model with {cause}"})

    def run_replicates(self, key: str, environment: EnvironmentRecord) -> list[Result]:
        """Run the fit `key` under `REPLICATE_COUNT` other seeds, with the fraction of alpha that it had in the run."""
        fits = [_disable_shortcuts(fit) for fit in self.fits if fit.key == key]
        criteria = replace(self.criteria, alpha=self.criteria.alpha / len(self.fits))
        seeds = [derive_task_seed(self.execution.seed or 0, index) for index in range(REPLICATE_COUNT)]
        return [run_fits(fits, criteria, Execution(seed, python=environment.python)).results[0] for seed in seeds]


def _disable_shortcuts(fit: Fit) -> Fit:
    return replace(fit, setup=replace(fit.setup, plain=True))


def prepare_environments(
    old: EnvironmentSpecification, new: EnvironmentSpecification, announce: Callable[[str], None]
) -> dict[str, EnvironmentRecord]:
    """Return the records of both environments, under "from" and "to"."""
    announce(f"Preparing {old.text} and {new.text}")
    with ThreadPoolExecutor() as pool:
        return dict(zip(("from", "to"), pool.map(prepare_environment, (old, new))))


def describe_equal_packages(environments: dict[str, EnvironmentRecord]) -> list[str]:
    """Return a note if both environments have the same files, and otherwise an empty list."""
    is_equal = environments["from"].contents and environments["from"].contents == environments["to"].contents
    return ["Both environments hold exactly the same packages, so this compares one with itself."] if is_equal else []


def compare_environments(
    old: EnvironmentSpecification, new: EnvironmentSpecification, plan: UpgradePlan, directory: Path
) -> Changes:
    """Prepare both environments, run `plan` in each, and compare them. Runs are stored in `directory`/from and /to."""
    environments = prepare_environments(old, new, plan.announce)
    runs: list[Run] = []
    fit_count = len(plan.fits)
    for name in ("to", "from") if plan.fits else ():
        if not any(environment.problem for environment in environments.values()):
            if runs and plan.omit_passing_features:
                plan, runs[0] = omit_passing_features(plan, runs[0])
            environments[name], run = plan.run(environments[name], directory / name)
            runs = [run, *runs] if run else runs
    if any(environment.problem for environment in environments.values()):
        return Changes(sides=environments)
    changes = compare_with_replicates(runs, list(environments.values()), plan) if runs else Changes()
    notes = list(changes.notes)
    if omitted_count := fit_count - len(plan.fits):
        notes.append(
            f"{format_count(omitted_count, 'more fit')} of features passed in the --to environment, and so did not "
            "need the other. --suite upgrade runs them in both."
        )
    if plan.model:
        pythons = [environment.python for environment in environments.values()]
        model_changes = compare_model(plan.model, pythons, plan.execution.seed or 0, plan.announce)
        if (
            not runs and model_changes.density and not model_changes.draws
        ):  # the model did not load, so test the environment
            suspect = "to" if model_changes.density.verdict == "fail" else "from"
            environments[suspect] = plan.run_smoke_test(environments[suspect])
            if environments[suspect].problem:
                return Changes(sides=environments)
        sources = changes.sources or [
            ComparedSource(name=environment.asked, created=get_timestamp()) for environment in environments.values()
        ]
        versions = model_changes.versions or changes.versions  # empty if the model did not load
        update = {
            "draws": model_changes.draws,
            "density": model_changes.density,
            "versions": versions,
            "sources": sources,
        }
        changes, notes = changes.model_copy(update=update), notes + model_changes.notes
    return changes.model_copy(update={"sides": environments, "notes": notes + describe_equal_packages(environments)})


def omit_passing_features(plan: UpgradePlan, run: Run) -> tuple[UpgradePlan, Run]:
    """Return `plan` and `run` without the features that pass in `run`. Each fit keeps its fraction of alpha.

    Such a feature agrees with its exact answer, so no baseline could show it to be a regression.
    """
    passing_keys = {result.key for result in run.results if result.verdict == "pass"}
    fits = [fit for fit in plan.fits if not (isinstance(fit, FeatureFit) and fit.key in passing_keys)]
    keys, alpha = {fit.key for fit in fits}, plan.criteria.alpha * len(fits) / len(plan.fits)
    update = {"results": [result for result in run.results if result.key in keys], "planned": len(fits), "alpha": alpha}
    return replace(plan, fits=fits, criteria=replace(plan.criteria, alpha=alpha)), run.model_copy(update=update)


def compare_with_replicates(
    runs: Sequence[Run], environments: Sequence[EnvironmentRecord], plan: UpgradePlan
) -> Changes:
    """Compare two runs. Before a fit counts as a regression, replicates measure its variation between seeds."""
    replicates: dict[str, Replicates] = {}

    def compare_fits() -> Changes:
        return compare_runs(
            runs[0], runs[1], plan.fail_on_slower, [environment.asked for environment in environments], replicates
        )

    changes, confirmed = compare_fits(), False
    results, fits = {result.key: result for result in runs[1].results}, {fit.key: fit for fit in plan.fits}
    for change in [
        change for change in changes.results if _needs_replicates(change, results[change.key], fits[change.key])
    ]:
        # Once the comparison fails anyway, a fit that passed before is not worth five more runs.
        if confirmed and change.before == "pass":
            continue
        plan.announce(f"Repeating {change.title} under other seeds")
        before = plan.run_replicates(change.key, environments[0])
        varies_by_seed = change.after != change.before and count_at_least_as_bad(before, change.after or "error")
        replicates[change.key] = Replicates(
            before, plan.run_replicates(change.key, environments[1]) if varies_by_seed else ()
        )
        changes = compare_fits()
        confirmed = any(other.regressions for other in changes.results if other.key in replicates)
    return changes


def _needs_replicates(change: Change, new: Result, fit: Fit) -> bool:
    """Return whether `change` is a regression that may be due to the seed.

    It is not if the model is at fault, or if the well-mixed chains of a built-in sampler moved.
    """
    if change.outcome not in ("worse verdict", "moved") or not new.draws:
        return False
    if change.outcome == "worse verdict" and new.at_fault == "model":
        return False
    return change.erratic or not change.moves or not fit.setup.is_built_in
