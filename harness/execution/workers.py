"""Workers that stay alive between tasks, so that each compiles a model once."""

import atexit
import secrets
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..errors import InputError
from ..worker.protocol import Request
from ..worker.server.sources import SourceDigests
from .process import SamplerError, Worker, WorkerEnvironment

# A worker holds about 0.5 GB. Two let a sweep alternate between back ends without restarting either.
MAX_ENVIRONMENTS = 2


class Workers:
    """The client of one job's worker processes, of which there is one for each environment.

    `compiled_keys` identifies the samplers and models that they have run. `sources` has the digests of the user's
    files that they have read for the current fit.
    """

    def __init__(self) -> None:
        self._by_environment: dict[WorkerEnvironment, Worker] = {}
        self._fit_id = ""
        self.compiled_keys: set[Hashable] = set()
        self.sources: SourceDigests = {}
        self.closed = False

    def prestart_worker(self) -> None:
        """Start the default worker now, so that it imports PyMC concurrently with this process's own work."""
        if not self._by_environment:
            self._by_environment[WorkerEnvironment()] = Worker(WorkerEnvironment(), eager=True)

    def begin_fit(self, fit_id: str) -> None:
        """Set the id of subsequent requests. A new id makes the workers import the user's code again."""
        self._fit_id, self.sources = fit_id, {}

    def call[T](self, environment: WorkerEnvironment, request: Request[T], timeout: float) -> T:
        """Send `request` to the worker of `environment`, and return the response. Every request goes through here.

        Raises
        ------
        InputError
            If the user's code cannot be called as it was named or written.
        SamplerError
            If the handler raises, or the worker crashes or exceeds `timeout` seconds.
        """
        try:
            reply = self._get_worker(environment).call(request, self._fit_id, timeout)
            if reply.status == "restart":
                self._by_environment.pop(environment).close()
                reply = self._get_worker(environment).call(request, self._fit_id, timeout)
        except (FileNotFoundError, PermissionError) as error:
            raise SamplerError(f"the worker could not start: {error}") from None
        self.sources |= reply.sources or {}
        if reply.status == "usage":
            raise InputError(reply.value)
        if reply.status == "error":
            raise SamplerError(reply.value, reply.frames)
        return reply.value

    def _get_worker(self, environment: WorkerEnvironment) -> Worker:
        if self.closed:
            raise SamplerError("interrupted")
        running = self._by_environment
        if environment in running and not running[environment].is_usable:
            running.pop(environment).close()
        if environment not in running:
            if len(running) >= MAX_ENVIRONMENTS:
                running.pop(next(iter(running))).close()
            running[environment] = Worker(environment)
        return running[environment]

    def close(self) -> None:
        self.closed = True
        for worker in list(self._by_environment.values()):
            worker.close()


def generate_fit_id() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Task[T]:
    """A unit of `work` for one job. Tasks with the same `sampler` and `model` can share compiled code.

    Those with the same `fit_id` also share one import of the user's code.
    """

    work: Callable[[Workers], T]
    sampler: str = ""
    model: Hashable = ""
    fit_id: str = field(default_factory=generate_fit_id)

    def run(self, workers: Workers) -> T:
        workers.begin_fit(self.fit_id)
        return self.work(workers)


_idle_workers: deque[Workers] = deque()


@atexit.register
def close_idle_workers() -> None:
    while _idle_workers:
        _idle_workers.pop().close()


@contextmanager
def borrow_workers() -> Iterator[Workers]:
    """Yield idle workers if there are any, or else new ones, and return them to the idle pool afterwards."""
    try:
        workers = _idle_workers.popleft()
    except IndexError:
        workers = Workers()
    if workers.closed:  # by an interrupt, while they were being returned
        workers = Workers()
    workers.begin_fit(generate_fit_id())
    try:
        yield workers
    finally:
        if not workers.closed:
            _idle_workers.appendleft(workers)
