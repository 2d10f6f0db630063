"""Run tasks on a dask.distributed cluster. Each of its threads keeps a worker process."""

from collections.abc import Generator, Sequence
from itertools import islice

from ..errors import InputError
from .workers import Task, borrow_workers

# Submitting a window of tasks at a time bounds the scheduler's memory.
MAX_PENDING_TASKS = 512
# A running scheduler responds in well under a second.
CONNECT_TIMEOUT_SECONDS = 10


def _run_task[T](task: Task[T]) -> T:
    with borrow_workers() as workers:
        return task.run(workers)


def run_on_cluster[T](tasks: Sequence[Task[T]], address: str) -> Generator[T]:
    """Yield the results of `tasks` in order of completion. `address` is the scheduler's."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError("--scheduler needs the dask extra: pip install '.[dask]'") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no dask scheduler answers at {address}: {error}") from None
    with client:
        futures = (client.submit(_run_task, task, pure=False) for task in tasks)
        running = as_completed(list(islice(futures, MAX_PENDING_TASKS)), loop=client.loop)
        for future in running:
            yield future.result()
            future.release()
            running.update(list(islice(futures, 1)))
