"""The state of a recorded run: where the program is, what it has recorded, and the baseline that it follows."""

import json
import linecache
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from .records import EVENTS_FILE, FINISHED_FILE, ArrayStore, Event, EventKind, EventReader, RunPlan, Site

POLL_SECONDS = 0.05
MAX_SOURCE_LENGTH = 200


def exit_process() -> NoReturn:
    """Exit without waiting for the program's threads, which the parent's kill ends with its child processes."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(0)


class Recorder:
    """`cell_numbers` maps the file names under which a notebook's cells are compiled to their numbers."""

    def __init__(self, plan: RunPlan) -> None:
        self.plan = plan
        self.store = ArrayStore(Path(plan.array_directory))
        self.scope = ""
        self.cell_numbers: dict[str, int] = {}
        self.pause_depth = 0
        self._thread, self._pid = threading.get_ident(), os.getpid()
        self._orders = count()
        self._occurrences: Counter[str] = Counter()
        self._pending_keys = set(plan.requests)
        self._relative_paths: dict[str, str | None] = {}
        self._baseline = EventReader(Path(plan.baseline_directory)) if plan.baseline_directory else None
        self._file = Path(plan.run_directory, EVENTS_FILE).open("ab")  # noqa: SIM115 (open until the process exits)

    @property
    def is_active(self) -> bool:
        """Whether the caller is the program's main thread, outside any recorded call."""
        return not self.pause_depth and threading.get_ident() == self._thread and os.getpid() == self._pid

    @property
    def default_site(self) -> Site:
        return Site(os.path.relpath(self.plan.path.partition("::")[0], self.plan.root), None, 0, "")

    @contextmanager
    def pause_recording(self) -> Iterator[None]:
        """Record no nested call, and switch off tracing, which would slow the library down."""
        trace_function = sys.gettrace()
        sys.settrace(None)
        self.pause_depth += 1
        try:
            yield
        finally:
            self.pause_depth -= 1
            sys.settrace(trace_function)

    def get_relative_path(self, filename: str) -> str | None:
        """Return the path of a code object's file within the scratch directory, or None for a library's file."""
        if filename not in self._relative_paths:
            path = Path(self.plan.path if filename in self.cell_numbers else filename).absolute()
            is_inside = path.is_file() and path.resolve().is_relative_to(self.plan.root)
            self._relative_paths[filename] = str(path.resolve().relative_to(self.plan.root)) if is_inside else None
        return self._relative_paths[filename]

    def is_user_frame(self, frame: FrameType | None) -> bool:
        return frame is not None and self.get_relative_path(frame.f_code.co_filename) is not None

    def create_site(self, filename: str, line: int) -> Site:
        source = linecache.getline(filename, line).strip()[:MAX_SOURCE_LENGTH]
        return Site(self.get_relative_path(filename) or filename, self.cell_numbers.get(filename), line, source)

    def find_user_frame(self) -> FrameType | None:
        frame: FrameType | None = sys._getframe()
        while frame and not self.is_user_frame(frame):
            frame = frame.f_back
        return frame

    def find_site(self) -> Site:
        """Return the innermost line of the program that is running."""
        frame = self.find_user_frame()
        return self.create_site(frame.f_code.co_filename, frame.f_lineno) if frame else self.default_site

    def reserve_order(self) -> int:
        return next(self._orders)

    def create_key(self, site: Site, label: str) -> tuple[str, int]:
        """Return the key of the next occurrence of `label` at `site` in this scope, and the number of earlier ones."""
        prefix = f"{self.scope}|{site.file}|{site.cell}|{site.line}|{label}"
        self._occurrences[prefix] += 1
        return f"{prefix}|{self._occurrences[prefix]}", self._occurrences[prefix] - 1

    def create_event(self, key: str, kind: EventKind, site: Site, **fields: Any) -> Event:
        return Event(key, kind, self.scope, self.reserve_order(), site, **fields)

    def write_event(self, event: Event) -> None:
        self._file.write(json.dumps(vars(event), ensure_ascii=False).encode(errors="replace") + b"\n")
        self._file.flush()
        self._pending_keys.discard(event.key)
        if self.plan.requests and not self._pending_keys:
            exit_process()

    def is_last_request(self, key: str) -> bool:
        return self._pending_keys == {key}

    def wait_for_baseline_event(self, key: str) -> Event | None:
        """Return the baseline's event `key`, or None if this run is the baseline or that run ends without it."""
        while self._baseline and self.plan.baseline_directory:
            is_finished = Path(self.plan.baseline_directory, FINISHED_FILE).exists()
            if key in self._baseline.events or key in self._baseline.read_events() or is_finished:
                return self._baseline.events.get(key)
            time.sleep(POLL_SECONDS)
        return None
