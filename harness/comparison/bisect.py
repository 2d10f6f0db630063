"""Find the first release of one package that brings a change."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from ..environments.cache import prepare_environment
from ..environments.specification import EnvironmentSpecification
from ..environments.uv import EnvironmentSetupError, run_uv
from ..errors import InputError
from ..execution.setup import get_code_name
from ..results.run_directory import read_results
from .changes import Bisection, Change, Changes, EnvironmentRecord
from .compare import compare_runs
from .upgrade import UpgradePlan
from .user_model import compare_model

MODEL_KEY = "the model"  # the user's model, among the keys of fits
CHANGED, UNCHANGED = "changed", "unchanged"
_INDEX_LINE = re.compile(r"^\s*(?:-i|-f|--index-url|--extra-index-url|--find-links|--no-index)\b.*", re.MULTILINE)


class BisectionTarget(NamedTuple):
    """One change to search for. `initial_state` is its state in the first environment."""

    title: str
    initial_state: str = UNCHANGED


def select_package(old: EnvironmentSpecification, new: EnvironmentSpecification, requested_package: str | None) -> str:
    """Return `requested_package`, or else the first package whose pin differs, or else PyMC."""
    if old.interpreter or new.interpreter:
        raise InputError("--bisect needs requirements on both sides, not an existing interpreter")
    pins = [dict(re.findall(r"([\w.-]+)\s*==\s*(\S+)", specification.text)) for specification in (old, new)]
    package = requested_package or next((name for name in pins[0] if pins[0][name] != pins[1].get(name)), "pymc")
    return canonicalize_name(package)


def bisect_changes(
    package: str,
    old: EnvironmentSpecification,
    new: EnvironmentSpecification,
    plan: UpgradePlan,
    changes: Changes,
    directory: Path,
) -> Changes:
    """Return `changes` with a bisection of `package` for each changed verdict, regression and changed user model."""
    changed = {change.key: change for change in changes.results if change.before != change.after or change.regressions}
    titles = {key: change.title for key, change in changed.items()}
    if plan.model and _get_model_state(changes) == CHANGED:
        titles[MODEL_KEY] = get_code_name(plan.model.address)
    narrowed_plan = replace(plan, fits=[fit for fit in plan.fits if fit.key in changed])

    def evaluate_environment(environment: EnvironmentRecord) -> dict[str, str | None]:
        states: dict[str, str | None] = {}
        if changed and (run := narrowed_plan.run(environment, None)[1]):
            fit_changes = compare_runs(read_results(directory / "from"), run, plan.fail_on_slower).results
            states = {
                change.key: _get_fit_state(change, changed[change.key])
                for change in fit_changes
                if change.key in changed
            }
        if plan.model and MODEL_KEY in titles and not environment.problem:
            interpreters = changes.sides["from"].python, environment.python
            model_changes = compare_model(plan.model, interpreters, plan.execution.seed or 0, plan.announce)
            if model_changes.draws or not plan.run_smoke_test(environment).problem:
                states[MODEL_KEY] = _get_model_state(model_changes)
        return states

    verdict_changes = {key: str(change.before) for key, change in changed.items() if change.before != change.after}
    targets = {key: BisectionTarget(title, verdict_changes.get(key, UNCHANGED)) for key, title in titles.items()}
    return add_bisections(changes, package, (old, new), targets, evaluate_environment)


def add_bisections(
    changes: Changes,
    package: str,
    specifications: Sequence[EnvironmentSpecification],
    targets: Mapping[str, BisectionTarget],
    evaluate_environment: Callable[[EnvironmentRecord], dict[str, str | None]],
) -> Changes:
    """Return `changes` with a bisection of `package` for each of `targets`.

    `evaluate_environment` returns each target's state by its key, or an empty dictionary for an unusable environment.
    """
    first, last = (_get_installed_version(package, environment) for environment in changes.sides.values())
    if not targets or not first or not last or first == last:
        reason = f"both sides must have {package}, in different releases" if targets else "nothing changed"
        return changes.model_copy(update={"notes": [*changes.notes, f"Nothing was bisected: {reason}."]})
    pythons = {environment.python for environment in changes.sides.values() if environment.python}
    releases = [first, *list_releases_between(package, first, last, pythons, *specifications), last]

    @cache
    def evaluate_release(release: str) -> dict[str, str | None]:
        # The rest of the environment comes from the first specification that this release installs and runs with.
        for specification in specifications:
            environment = prepare_environment(replace(specification, override=f"{package}=={release}"))
            if states := evaluate_environment(environment.model_copy(update={"asked": f"{package} {release}"})):
                return states
        return {}

    bisections = []
    for key, target in targets.items():

        def get_state(release: str, key: str = key) -> str | None:
            return evaluate_release(release).get(key)

        fields = search_releases(releases, target.initial_state, get_state)
        bisections.append(Bisection(title=target.title, package=package, **fields))
    return changes.model_copy(update={"bisections": bisections})


def _get_fit_state(candidate: Change, target: Change) -> str | None:
    if target.before != target.after:
        return candidate.after
    return CHANGED if candidate.regressions else UNCHANGED


def _get_model_state(changes: Changes) -> str | None:
    verdicts = {change.verdict for change in (*changes.draws, changes.density) if change}
    return CHANGED if "fail" in verdicts else None if "error" in verdicts else UNCHANGED


def search_releases(releases: list[str], initial_state: str, get_state: Callable[[str], str | None]) -> dict:
    """Binary-search `releases` for the first whose state is not `initial_state`, and return the fields of a Bisection.

    The first and last releases are known to differ. `get_state` returns None for a release that cannot be run.
    """
    remaining, tried, skipped = list(releases), {}, []
    while len(remaining) > 2:
        middle = len(remaining) // 2
        if (state := get_state(remaining[middle])) is None:
            skipped.append(remaining.pop(middle))
            continue
        tried[remaining[middle]] = state
        remaining = remaining[middle:] if state == initial_state else remaining[: middle + 1]
    return {"last_unchanged": remaining[0], "first": remaining[1], "tried": tried, "skipped": skipped}


def _get_installed_version(package: str, environment: EnvironmentRecord) -> str | None:
    pins = (line.partition("==") for line in environment.freeze)
    return next((version for name, _, version in pins if canonicalize_name(name) == package), None)


def list_releases_between(
    package: str, first: str, last: str, pythons: set[str], *specifications: EnvironmentSpecification
) -> list[str]:
    """List the releases strictly between `first` and `last`, in that order, by querying the user's index through uv."""
    low, high = sorted(map(Version, (first, last)))
    files = [
        file.read_text("utf-8-sig", "replace")
        for specification in specifications
        for file in specification.list_requirement_files()
    ]
    index_lines = dict.fromkeys(line for text in files for line in _INDEX_LINE.findall(text))
    compile_arguments = ("pip", "compile", "-", "--no-deps", "--no-header", "--no-annotate", "--resolution=lowest")
    releases = set()
    for python in pythons:
        release = low
        while True:
            request = "\n".join([*index_lines, f"{package}>{release},<{high}"])
            try:
                pin = run_uv(*compile_arguments, "--prerelease=disallow", "--python", python, stdin=request).stdout
            except EnvironmentSetupError:
                break
            release = Version(pin.partition("==")[2].strip())
            releases.add(release)
    return [str(release) for release in sorted(releases, reverse=Version(first) != low)]
