"""The files through which a recorded run and its parent communicate: JSON, and arrays in NumPy's format."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ...draws.record import Arrays, Dependence

EVENTS_FILE = "events.jsonl"
# The parent creates it in a run's directory when the process has exited.
FINISHED_FILE = "finished"
# The stack of the main thread after a crash or a timeout, in the format of `faulthandler`.
STACK_FILE = "stack.txt"
# The key of the whole program's outcome. A test's is its node id.
PROGRAM_KEY = "program"

# By name, the digests of arrays in an `ArrayStore`.
Digests = dict[str, str]
#   "variable"  The value of one of the program's variables.
#   "result"    What a deterministic call of a library returned.
#   "draws"     What a sampling call returned.
#   "model"     A model's log density, gradient and Deterministics at some points.
#   "outcome"   How the program, or one test, ended.
#   "concurrency"  The start of work in another thread or process, where nothing is recorded.
EventKind = Literal["variable", "result", "draws", "model", "outcome", "concurrency"]


class Site(NamedTuple):
    """A line of the program. `file` is relative to the copied directory, and `cell` counts a notebook's cells."""

    file: str
    cell: int | None
    line: int
    source: str


@dataclass
class Event:
    """One observation of a run. The same observation has the same `key` in every run.

    Parameters
    ----------
    scope
        The node id of the running test, or empty.
    order
        The position in the run.
    name, function
        The program's variable, if any, and the library's function that was called.
    arrays
        The value, or everything that the call returned.
    inputs
        The call's numeric arguments and the constants of its graph. These arrays are not stored.
    draws, dependence
        The random part of `arrays`, or a larger sample if a `Request` asks for one. Each is (chain, draw, ...).
    reference, scores
        If a `Request` needs a reference: what the graph gives without rewrites, and each chain's mean scores.
    generator_states
        The states of NumPy's generators after the call.
    variable_sites, graph_site
        Where each variable of a model is defined, and where the graph that is drawn from or evaluated is.
    is_simulated
        Whether the statement uses random numbers or other processes, apart from recorded calls.
    is_timed
        Whether the statement depends on a clock or a version number.
    is_conditional
        Whether the draws are independent given posterior draws, which all runs share.
    is_optimum
        Whether an iterative optimiser computed the value.
    is_rounded
        Whether the value is a summary table, which each release rounds in its own way.
    is_intermediate
        Whether the variable `name` is computed from the call's result, and is not that result itself.
    is_duplicate
        Whether an earlier call at this site drew from the same distribution, or a variable's final value is the
        one that was last recorded.
    is_timeout
        Whether the parent stopped the program.
    error, traceback
        The exception that ended the program or the test, or that prevented the evaluation of a model.
    """

    key: str
    kind: EventKind
    scope: str
    order: int
    site: Site
    name: str = ""
    function: str = ""
    arrays: Digests = field(default_factory=dict)
    inputs: Digests = field(default_factory=dict)
    draws: Digests = field(default_factory=dict)
    dependence: Dependence = "independent"
    reference: Digests = field(default_factory=dict)
    scores: Digests = field(default_factory=dict)
    generator_states: list[str] = field(default_factory=list)
    variable_sites: dict[str, Site] = field(default_factory=dict)
    graph_site: Site | None = None
    is_simulated: bool = False
    is_timed: bool = False
    is_conditional: bool = False
    is_optimum: bool = False
    is_rounded: bool = False
    is_intermediate: bool = False
    is_duplicate: bool = False
    is_timeout: bool = False
    error: str = ""
    traceback: list[str] = field(default_factory=list)


class Request(NamedTuple):
    """What a later run must add to an event: `draw_count` draws in at least `chain_count` chains, and a reference."""

    draw_count: int = 0
    chain_count: int = 1
    needs_reference: bool = False


@dataclass
class RunPlan:
    """One run of a program.

    Parameters
    ----------
    path
        The program within `root`. For pytest, it may end with a node id.
    cells
        The number and the Python source of each code cell of a notebook.
    root, original_root
        The scratch directory, and the user's directory of which it is a copy.
    baseline_directory
        The run whose draws replace this one's. None in that run itself.
    seed
        Replaces the operating system's entropy. It is the same in all runs.
    sampling_seed
        If set, every sampling call gets a seed derived from it.
    requests
        By event key. If there are any, the run stops when it has recorded them all.
    """

    kind: Literal["script", "notebook", "pytest"]
    path: str
    cells: list[tuple[int, str]]
    root: str
    original_root: str
    run_directory: str
    array_directory: str
    baseline_directory: str | None
    seed: int
    sampling_seed: int | None
    requests: dict[str, Request]


def read_plan(path: Path) -> RunPlan:
    plan = RunPlan(**json.loads(path.read_bytes()))
    plan.requests = {key: Request(*fields) for key, fields in plan.requests.items()}
    return plan


class EventReader:
    """Read a run's events incrementally, since the run may still be writing them."""

    def __init__(self, run_directory: Path) -> None:
        self.events: dict[str, Event] = {}
        self._path, self._offset = run_directory / EVENTS_FILE, 0

    def read_events(self) -> dict[str, Event]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                event = Event(**json.loads(line))
                event.site = Site(*event.site)
                event.graph_site = Site(*event.graph_site) if event.graph_site else None
                event.variable_sites = {name: Site(*site) for name, site in event.variable_sites.items()}
                self.events[event.key] = event
        return self.events


def compute_array_digest(array: np.ndarray) -> str:
    digest = sha256(f"{array.dtype.str}{array.shape}".encode())
    digest.update(array.tobytes())
    return digest.hexdigest()[:32]


def derive_seed(*parts: Any, bit_count: int = 30) -> int:
    """Return a seed that depends only on `parts`. Every library accepts the default of 30 bits."""
    return int.from_bytes(sha256(repr(parts).encode()).digest(), "big") % 2**bit_count


class ArrayStore:
    """A content-addressed directory that all runs of a program share, so equal arrays are stored once."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def save_arrays(self, arrays: Mapping[str, np.ndarray]) -> Digests:
        digests = {name: compute_array_digest(array) for name, array in arrays.items()}
        for name, digest in digests.items():
            if not (path := self._directory / f"{digest}.npy").exists():
                partial_path = self._directory / f"{os.getpid()}.npy"
                np.save(partial_path, arrays[name], allow_pickle=False)
                partial_path.replace(path)
        return digests

    def load_array(self, digest: str) -> np.ndarray:
        return np.load(self._directory / f"{digest}.npy", allow_pickle=False)

    def load_arrays(self, digests: Digests) -> Arrays:
        return {name: self.load_array(digest) for name, digest in digests.items()}
