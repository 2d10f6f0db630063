"""Map a function over items on several cores or on a cluster, where the function's time goes into calls of a worker."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial

from .pool import count_available_cores, run_tasks
from .workers import Task, Workers

# Each lane's worker holds a model and its compiled code, about 0.6 GB.
MAX_LOCAL_LANES = 4
# A cluster's tasks carry the function's state, so the items are sent in at most this many.
MAX_CLUSTER_TASKS = 64

_lane_workers: ContextVar[Workers | None] = ContextVar("lane_workers", default=None)
_scheduler: ContextVar[str | None] = ContextVar("scheduler", default=None)


def get_lane_workers() -> Workers | None:
    """Return the workers of the lane that the caller runs in, if it runs in one."""
    return _lane_workers.get()


def has_spare_lanes() -> bool:
    return get_lane_workers() is None and (_scheduler.get() is not None or count_available_cores() > 1)


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Within the block, lanes are the threads of the dask cluster at `address`, unless that is None."""
    with _scheduler.set(address):
        yield


def map_in_lanes[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function` of each of `items`, in order. Closing the iterator early kills the workers that are busy."""
    scheduler = _scheduler.get()
    chunk_size = -(-len(items) // MAX_CLUSTER_TASKS) if scheduler else 1
    chunks = [items[start : start + chunk_size] for start in range(0, len(items), chunk_size)]
    tasks = [Task(partial(_run_chunk, function, index, chunk), fit_id="") for index, chunk in enumerate(chunks)]
    finished: dict[int, list[Result]] = {}
    with closing(run_tasks(tasks, min(count_available_cores(), MAX_LOCAL_LANES), scheduler)) as results:
        for index in range(len(chunks)):
            while index not in finished:
                finished.update([next(results)])
            if index == len(chunks) - 1:
                next(results, None)  # this lets the jobs end, so that their workers stay alive
            yield from finished.pop(index)


def _run_chunk[Item, Result](
    function: Callable[[Item], Result], index: int, items: Sequence[Item], workers: Workers
) -> tuple[int, list[Result]]:
    import numpy as np

    with _lane_workers.set(workers), np.errstate(all="ignore"):
        return index, [function(item) for item in items]
