"""Prepare two environments, compare the user's programs in them, and bisect the first difference of each."""

from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from ...environments.record import EnvironmentRecord
from ...environments.specification import EnvironmentSpecification
from ...results.results import get_timestamp
from ..bisect import CHANGED, UNCHANGED, BisectionTarget, add_bisections
from ..changes import Changes, ComparedSource, ProgramChange, ProgramCheck
from ..fits import diff_mappings
from ..upgrade import describe_equal_packages, prepare_environments
from .compare import ProgramsPlan, compare_program

# Their changes are listed first.
MAIN_PACKAGES = ("pymc", "pytensor", "nutpie", "bambi", "arviz", "numba", "numpy", "scipy")


def compare_programs(
    specifications: Sequence[EnvironmentSpecification],
    plan: ProgramsPlan,
    output_directory: Path,
    bisected_package: str | None = None,
) -> Changes:
    """Compare the programs of `plan` in the two environments of `specifications`."""
    required = ["numpy", *(["pytest"] if any(program.kind == "pytest" for program in plan.programs) else [])]
    if "pytest" in required:
        specifications = [specification.with_requirement("pytest") for specification in specifications]
    environments = prepare_environments(specifications[0], specifications[1], plan.announce)
    environments = {side: _require_packages(environment, required) for side, environment in environments.items()}
    if any(environment.problem for environment in environments.values()):
        return Changes(sides=environments)
    pythons = [str(environment.python) for environment in environments.values()]
    programs = [compare_program(program, pythons, plan, output_directory) for program in plan.programs]
    versions = diff_mappings(*map(_get_versions, environments.values()))
    changes = Changes(
        sources=[ComparedSource(name=item.asked, created=get_timestamp()) for item in environments.values()],
        programs=programs,
        versions={
            name: versions[name] for name in sorted(versions, key=lambda name: (name not in MAIN_PACKAGES, name))
        },
        notes=[*(note for program in programs for note in program.notes), *describe_equal_packages(environments)],
        sides=environments,
    )
    if not bisected_package:
        return changes
    failures = {
        program.name: (program, change.problems[0])
        for program, change in zip(plan.programs, programs)
        if change.verdict == "fail"
    }

    def evaluate_environment(environment: EnvironmentRecord) -> dict[str, str | None]:
        if environment.problem:
            return {}
        plan.announce(f"Trying {environment.asked}")
        states = {
            name: _get_state(compare_program(program, [pythons[0], str(environment.python)], plan), target)
            for name, (program, target) in failures.items()
        }
        return states if any(states.values()) else {}

    targets = {name: BisectionTarget(target.location) for name, (_, target) in failures.items()}
    return add_bisections(changes, bisected_package, specifications, targets, evaluate_environment)


def _get_versions(environment: EnvironmentRecord) -> dict[str, str]:
    pins = (line.partition("==") for line in environment.freeze)
    return {canonicalize_name(name): version for name, _, version in pins}


def _require_packages(environment: EnvironmentRecord, names: list[str]) -> EnvironmentRecord:
    """Return `environment`, with a `problem` if it lacks a package that the recorder needs."""
    missing = [name for name in names if name not in _get_versions(environment)]
    if environment.problem or not missing:
        return environment
    return environment.model_copy(update={"problem": f"It has no {missing[0]}, which is needed to run the program."})


def _get_state(candidate: ProgramChange, target: ProgramCheck) -> str | None:
    """Return whether `candidate` has the difference `target`, or None if it stops earlier or leaves that undecided."""
    checks = [check for check in candidate.checks if (check.key, check.kind) == (target.key, target.kind)]
    if any(check.verdict == "fail" and check.location == target.location for check in checks):
        return CHANGED
    if target.wrong_side == "from" and target.kind == "outcome" and checks and checks[0].verdict == "error":
        return UNCHANGED  # it fails in both environments
    return UNCHANGED if checks and all(check.verdict == "pass" for check in checks) else None
