"""Distribute tasks among workers, on this machine or on a cluster."""

import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Hashable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

from ..worker.protocol import CallRequest
from .cluster import run_on_cluster
from .process import WorkerEnvironment
from .workers import Task, Workers, borrow_workers

# Each worker holds about 0.5 GB, so by default a large machine's cores are not all used.
DEFAULT_MAX_JOBS = 8


def count_available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_tasks[T](
    tasks: Sequence[Task[T]], jobs: int | None, scheduler: str | None, on_start: Callable[[], None] = lambda: None
) -> Generator[T]:
    """Yield the results of `tasks` in order of completion. Closing the iterator early kills the workers.

    `on_start` is called while local workers start up.
    """
    if scheduler:
        return run_on_cluster(tasks, scheduler)
    return _run_locally(tasks, min(jobs or min(count_available_cores(), DEFAULT_MAX_JOBS), len(tasks)), on_start)


def create_call_task[T](function: Callable[..., T], *arguments: Any) -> Task[T]:
    """Return a task that calls the module-level `function` in a worker process, with no timeout."""
    request: CallRequest[T] = CallRequest(f"{function.__module__}:{function.__name__}", arguments)
    return Task(lambda workers: workers.call(WorkerEnvironment(), request, threading.TIMEOUT_MAX), fit_id="built-in")


class _CompilationKey(NamedTuple):
    sampler: str
    model: Hashable


class _TaskQueue[T]:
    """Assigns each job the pending task that minimises compilation over all jobs."""

    def __init__(self, tasks: Sequence[Task[T]]) -> None:
        self._pending: dict[_CompilationKey, deque[Task[T]]] = {}
        for task in tasks:
            self._pending.setdefault(_CompilationKey(task.sampler, task.model), deque()).append(task)
        self._started_keys: set[Hashable] = set()
        self._busy: set[Workers] = set()
        self._latest_seconds: dict[str, float] = {}
        self._lock = threading.Lock()

    def pop_task(self, workers: Workers) -> Task[T] | None:
        def compute_priority(key: _CompilationKey) -> tuple[float, ...]:
            # The model comes first: its audit and its gradient serve every sampler.
            local_keys, started_keys = workers.compiled_keys, self._started_keys
            slowest_first = -self._latest_seconds.get(key.sampler, 0)  # so that the jobs finish together
            return (
                key.model not in local_keys,
                key.model in started_keys,
                key not in local_keys,
                slowest_first,
                key in started_keys,
            )

        with self._lock:
            keys = [key for key, tasks in self._pending.items() if tasks]
            if not keys:
                self._busy.discard(workers)
                return None
            key = min(keys, key=compute_priority)
            for key_set in (self._started_keys, workers.compiled_keys):
                key_set.update((key, key.model))
            self._busy.add(workers)
            return self._pending[key].popleft()

    def run_task(self, task: Task[T], workers: Workers) -> T:
        start_time = perf_counter()
        result = task.run(workers)
        self._latest_seconds[task.sampler] = perf_counter() - start_time
        return result

    def cancel(self) -> None:
        with self._lock:
            self._pending.clear()
            for workers in self._busy:
                workers.close()


def _run_locally[T](tasks: Sequence[Task[T]], jobs: int, on_start: Callable[[], None]) -> Generator[T]:
    task_queue = _TaskQueue(tasks)
    finished: queue.SimpleQueue[T | BaseException] = queue.SimpleQueue()

    def run_job() -> None:
        try:
            with borrow_workers() as workers:
                while task := task_queue.pop_task(workers):
                    finished.put(task_queue.run_task(task, workers))
        except BaseException as error:
            finished.put(error)

    threads = [threading.Thread(target=run_job, daemon=True) for _ in range(jobs)]
    try:
        for thread in threads:
            thread.start()
        on_start()
        for _ in tasks:
            result = finished.get()
            if isinstance(result, BaseException):
                raise result
            yield result
        for thread in threads:
            thread.join()
    finally:
        task_queue.cancel()
