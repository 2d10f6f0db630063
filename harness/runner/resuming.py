"""Jobs that can be interrupted and resumed: a run, a calibration, or the two runs of an upgrade.

plan.json identifies the job of an output directory. Each command stores its completed results in its own format.
"""

import json
import secrets
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InputError, InputWarning, format_list
from ..execution import code
from ..execution.pool import run_tasks
from ..execution.setup import Fit
from ..execution.workers import Task, Workers
from ..results.files import LOCK_FILE, lock_directory, validate_empty_directory, write_file
from ..results.results import get_timestamp
from ..worker.server.sources import SourceDigests, compute_digest

PLAN_FILE = "plan.json"
# Nine digits are easy to copy, and two runs rarely have the same seed.
SEED_LIMIT = 10**9


@dataclass(frozen=True)
class Execution:
    """Where and how a job runs. Only `seed` and `python` affect the results.

    `python` is the workers' interpreter, or None for this one. `environment_digest` identifies its packages, and
    `environment_arguments` are the command-line arguments that select it.
    """

    seed: int | None = None
    jobs: int | None = None
    scheduler: str | None = None
    python: str | None = None
    out: Path | None = None
    resume: bool = False
    command: str | None = None
    progress: Callable[[int, int], None] = lambda completed_count, total_count: None
    environment_digest: str | None = None
    environment_arguments: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.resume and self.out is None:
            raise InputError("--resume needs --out, the directory of the run to resume")

    def create_metadata(self) -> dict[str, Any]:
        """Return the seed (random if it is None), the command that repeats the job, and the creation time."""
        if self.seed is not None:
            return {"seed": self.seed, "command": self.command, "created": get_timestamp()}
        seed = secrets.randbelow(SEED_LIMIT)
        return {"seed": seed, "command": self.command and f"{self.command} --seed {seed}", "created": get_timestamp()}


@dataclass
class _StoredPlan:
    """The fields of plan.json. `heading` is the result of `Execution.create_metadata`."""

    digest: str
    heading: dict[str, Any]
    sources: SourceDigests
    environment: str | None = None


class ResumableJob:
    """A job in progress. A resumed job has the `metadata` of its first start."""

    def __init__(self, execution: Execution, plan: _StoredPlan) -> None:
        self._execution, self._plan = execution, plan
        self.digest, self.metadata = plan.digest, plan.heading

    def run_tasks[T](self, tasks: Sequence[Task[T]], on_start: Callable[[], None] = lambda: None) -> Generator[T]:
        """Yield the results of `tasks` as they complete, after recording the source files that each imported.

        `on_start` is called while local workers start up.
        """
        wrapped_tasks = [
            Task(partial(_run_and_get_sources, task.work), task.sampler, task.model, task.fit_id) for task in tasks
        ]
        with closing(run_tasks(wrapped_tasks, self._execution.jobs, self._execution.scheduler, on_start)) as completed:
            for result, sources in completed:
                self._record_sources(sources)
                yield result

    def _record_sources(self, sources: SourceDigests) -> None:
        recorded_sources = self._plan.sources
        changed_files = [file for file in sources if recorded_sources.get(file, sources[file]) != sources[file]]
        if changed_files:
            files = format_list(changed_files)
            message = f"{files} changed during the work, so its fits may not all have run the same code"
            warnings.warn(message, InputWarning, stacklevel=1)
        if changed_files or sources.keys() - recorded_sources.keys():
            # No digest equals "edited", so a job that ran two versions of a file is never resumed.
            self._plan.sources = recorded_sources | sources | dict.fromkeys(changed_files, "edited")
            self.save_plan()

    def save_plan(self) -> None:
        if self._execution.out:
            write_file(self._execution.out / PLAN_FILE, json.dumps(vars(self._plan), indent=1))


def _run_and_get_sources[T](work: Callable[[Workers], T], workers: Workers) -> tuple[T, SourceDigests]:
    return work(workers), workers.sources


@contextmanager
def open_job(execution: Execution, fits: Sequence[Fit], *settings: object) -> Iterator[ResumableJob]:
    """Start or resume the job of `fits`, and hold the lock on its output directory.

    `settings` are any other values that determine the results. A job is resumed only if the cases, the setups, the
    settings, the seed, the environment's packages and the user's code are unchanged.
    """
    out = execution.out
    if out is None:
        yield ResumableJob(execution, _StoredPlan(digest="", heading=execution.create_metadata(), sources={}))
        return
    with lock_directory(out):
        plan = _StoredPlan(
            _compute_plan_digest(fits, settings),
            execution.create_metadata(),
            sources={},
            environment=execution.environment_digest,
        )
        if execution.resume and (out / PLAN_FILE).is_file():
            plan = _load_plan(out, plan, execution.seed)
        else:
            validate_empty_directory(out, can_resume=(out / PLAN_FILE).is_file())
            for address in {item for fit in fits for item in _list_code(fit) if isinstance(item, str)}:
                plan.sources |= code.find_sources(address)
        job = ResumableJob(execution, plan)
        job.save_plan()
        try:
            yield job
        finally:
            if not any(path.is_file() and path.name not in (PLAN_FILE, LOCK_FILE) for path in out.rglob("*")):
                (out / PLAN_FILE).unlink(missing_ok=True)  # no results were stored, so another job may use `out`


def _load_plan(directory: Path, expected: _StoredPlan, seed: int | None) -> _StoredPlan:
    """Return the plan stored in `directory`, or raise InputError if it differs from `expected` or from `seed`."""
    try:
        plan = _StoredPlan(**json.loads((directory / PLAN_FILE).read_bytes()))
    except ValueError, TypeError:
        raise InputError(f"{directory / PLAN_FILE} is damaged, so the work cannot be resumed") from None
    if plan.environment != expected.environment:
        raise InputError(
            f"{directory} was begun in another environment, or its packages have changed since, so it cannot be resumed"
        )
    if plan.digest != expected.digest or seed not in (None, plan.heading.get("seed")):
        raise InputError(f"{directory} was made with other cases, code, settings or seed, so it cannot be resumed")
    if changed_files := code.find_changed_sources(plan.sources):
        raise InputError(f"{format_list(changed_files)} changed after {directory} was begun, so it cannot be resumed")
    return plan


def get_model_code(fit: Fit) -> Any:
    """Return the fit's PyMC model, function or address: the case's if it has one, and otherwise its family's."""
    return fit.case.family.pymc_model if fit.case.pymc_model is None else fit.case.pymc_model


def _list_code(fit: Fit) -> list[Any]:
    """Return the model, the sampler unless it is built in, and the functions of a user-defined family."""
    family = fit.case.family
    samplers = [] if fit.setup.is_built_in else [fit.setup.sampler]
    functions = [family.posterior, family.translate, family.simulator and family.simulator.simulate]
    modules = [getattr(getattr(function, "func", function), "__module__", None) for function in functions]
    user_functions = [
        function for function, module in zip(functions, modules) if module and not module.startswith("exactcheck.")
    ]
    return [get_model_code(fit), *samplers, *user_functions]


def _compute_plan_digest(fits: Sequence[Fit], settings: tuple[object, ...]) -> str:
    def describe_fit(fit: Fit) -> list[object]:
        # The key covers the sampler's name and options. A job may be resumed with a longer timeout.
        names = [field.name for field in fields(fit.setup) if field.name not in ("sampler", "options", "timeout")]
        setup = [getattr(fit.setup, name) for name in names]
        case = fit.case.digest, fit.case.order_digest
        return [fit.key, case, fit.expected, dict(fit.var), setup, *map(code.compute_fingerprint, _list_code(fit))]

    return compute_digest(repr((list(map(describe_fit, fits)), settings)).encode())
