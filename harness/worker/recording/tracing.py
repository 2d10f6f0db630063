"""Record the values of the program's variables, with `sys.settrace`. Only the program's own frames are traced."""

import dis
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

import numpy as np

from .arrays import extract_arrays, has_type
from .recorder import Recorder
from .records import Digests, Event, EventKind, Site
from .statements import Statement, map_lines_to_statements

# A statement's first executions are recorded as they happen, and a variable's last value when its frame returns.
MAX_EXECUTION_COUNT = 3
# A function is traced for this many calls from the program. A library, such as an optimiser, chooses the arguments of
# later calls as it likes, so only its first call is traced.
MAX_CALL_COUNT = 20
# What a function of these packages returns is recorded even if the program only prints it.
RESULT_PACKAGES = ("pymc", "pytensor", "arviz", "bambi", "nutpie", "preliz")
# Sampling calls in other threads and processes are not recorded.
CONCURRENCY_PACKAGES = ("multiprocessing", "concurrent", "joblib", "threading")
CONCURRENCY_FUNCTIONS = ("submit", "map", "starmap", "imap", "apply", "start", "__call__")  # prefixes
OPTIMIZER_MODULE = "scipy.optimize"
# A larger array is thinned to about this many values.
MAX_VALUE_COUNT = 10**7


class Tracer:
    """The global trace function. `on_value` receives every value that the program assigns."""

    def __init__(self, recorder: Recorder, on_value: Callable[[Any, Site], None]) -> None:
        self.recorder, self.on_value = recorder, on_value
        self.timed_names: set[str] = set()
        self._call_counts: Counter[object] = Counter()
        self._module_digests: dict[str, dict[str, Digests]] = {}

    def start_tracing(self) -> None:
        sys.settrace(self._trace_call)

    def _trace_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        caller, code = frame.f_back, frame.f_code
        caller_tracer = caller.f_trace if caller else None
        if self.recorder.get_relative_path(code.co_filename) is None:
            return caller_tracer.trace_library_call(frame) if isinstance(caller_tracer, FrameTracer) else None
        if not self.recorder.is_active or (code.co_name.startswith("<") and code.co_name != "<module>"):
            return None
        while caller and caller.f_code.co_name.endswith(("comp>", "genexpr>")):
            caller = caller.f_back
        counter_key = self.recorder.scope, code.co_filename, code.co_firstlineno, code.co_name
        self._call_counts[counter_key] += 1
        is_called_by_program = caller is not None and isinstance(caller.f_trace, FrameTracer)
        if self._call_counts[counter_key] > (MAX_CALL_COUNT if is_called_by_program else 1):
            return None
        is_module = code.co_name == "<module>"  # the cells of a notebook share their variables
        digests = self._module_digests.setdefault(frame.f_globals.get("__name__", ""), {}) if is_module else {}
        return FrameTracer(self, code.co_filename, digests)

    def record_cell_output(self, filename: str, line: int, value: Any) -> None:
        """Record the value of the expression at `line` that ends a notebook's cell. Tuples come from plotting."""
        statement, site = map_lines_to_statements(filename)[line], self.recorder.create_site(filename, line)
        is_timed = statement.reads_clock or not statement.loaded.isdisjoint(self.timed_names)
        is_result = statement.is_result and not is_timed and not isinstance(value, tuple)
        if is_result and (event := self.create_value_event("variable", site, "the cell's output", value)):
            event.is_simulated, event.is_rounded = statement.uses_random_numbers, "summary(" in site.source
            self.recorder.write_event(event)

    def create_value_event(
        self, kind: EventKind, site: Site, name: str, value: Any, is_final: bool = False
    ) -> Event | None:
        """Store the arrays in `value` and return their event, or None if it has none."""
        arrays = {}
        with suppress(Exception):  # such as a traced JAX array, which has no value
            arrays = extract_arrays(value)
        if not arrays:
            return None
        thinned = {
            path: array if array.size <= MAX_VALUE_COUNT else array.ravel()[:: array.size // MAX_VALUE_COUNT + 1]
            for path, array in arrays.items()
        }
        key, _ = self.recorder.create_key(site, f"{'final' if is_final else kind} {name}")
        return self.recorder.create_event(key, kind, site, name=name, arrays=self.recorder.store.save_arrays(thinned))


class FrameTracer:
    """The trace function of one frame. `digests` has the last recorded value of each variable."""

    def __init__(self, tracer: Tracer, filename: str, digests: dict[str, Digests]) -> None:
        self.statement: Statement | None = None
        self.has_recorded_call = False
        self._tracer, self._recorder, self._filename, self._digests = tracer, tracer.recorder, filename, digests
        self._statements = map_lines_to_statements(filename)
        self._execution_counts: Counter[Statement] = Counter()
        self._callee_modules: set[str] = set()
        self._has_summary_call = False
        self._last_writes: dict[str, tuple[Statement, int]] = {}
        self._properties: dict[Statement, dict[str, bool]] = {}

    def __call__(self, frame: FrameType, event: str, _argument: Any) -> "FrameTracer":
        if event == "line":
            statement = self._statements.get(frame.f_lineno)
            if statement is not self.statement:
                self._finish_statement(frame)
                self.statement = statement
        elif event == "return" and dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
            self._finish_statement(frame)
            for name, (statement, order) in self._last_writes.items():
                self._record_variable(frame, name, statement, order, is_final=True)
        return self

    def trace_library_call(self, frame: FrameType) -> Any:
        """Note a call from this frame into a library. Return a trace function if its result must be recorded."""
        statement, module = self.statement, frame.f_globals.get("__name__") or ""
        if statement is None or self._execution_counts[statement] >= MAX_EXECUTION_COUNT:
            return None
        self._callee_modules.add(module)
        if module.startswith(CONCURRENCY_PACKAGES) and frame.f_code.co_name.startswith(CONCURRENCY_FUNCTIONS):
            self._record_concurrency(statement)
        self._has_summary_call |= module.startswith(RESULT_PACKAGES) and frame.f_code.co_name == "summary"
        if statement.assigned or not module.startswith(RESULT_PACKAGES):
            return None

        def record_result(callee: FrameType, event: str, value: Any) -> Any:
            if event == "return" and value is not None and self._recorder.is_active:
                site = self._recorder.create_site(self._filename, statement.line)
                if result := self._tracer.create_value_event("result", site, f"{callee.f_code.co_name}()", value):
                    vars(result).update(self._describe_statement(frame.f_back or frame, statement))
                    self._recorder.write_event(result)
            return record_result

        frame.f_trace_lines = False
        return record_result

    def _record_concurrency(self, statement: Statement) -> None:
        site = self._recorder.create_site(self._filename, statement.line)
        key, occurrence = self._recorder.create_key(site, "concurrency")
        if not occurrence:
            self._recorder.write_event(self._recorder.create_event(key, "concurrency", site))

    def _finish_statement(self, frame: FrameType) -> None:
        statement = self.statement
        if statement is None or not self._recorder.is_active:
            return
        self._execution_counts[statement] += 1
        is_early = self._execution_counts[statement] <= MAX_EXECUTION_COUNT
        if is_early:
            self._properties[statement] = self._describe_statement(frame, statement)
        order = self._recorder.reserve_order()
        for name in statement.assigned if statement.is_result else ():
            self._last_writes[name] = statement, order
            if is_early:
                self._record_variable(frame, name, statement, order, is_final=False)
        for name in statement.mutated:
            # A parameter or a global may be partly filled when this frame returns.
            if frame.f_code.co_name == "<module>" or name in self._digests or name in self._last_writes:
                self._last_writes[name] = statement, order
        for name in () if statement.is_result else statement.assigned:
            self._last_writes.pop(name, None)
            self._digests[name] = {}
        self._callee_modules, self.has_recorded_call, self._has_summary_call = set(), False, False

    def _describe_statement(self, frame: FrameType, statement: Statement) -> dict[str, bool]:
        """Return the fields of an `Event` that depend on how `statement` computes its value."""
        values = [_get_variable(frame, name) for name in statement.loaded]
        has_generator = any(has_type(value, "Generator", "RandomState", "Random") for value in values)
        is_random = (has_generator or statement.uses_random_numbers) and not self.has_recorded_call
        return {
            "is_simulated": is_random or any(name.startswith(CONCURRENCY_PACKAGES) for name in self._callee_modules),
            "is_timed": statement.reads_clock or not statement.loaded.isdisjoint(self._tracer.timed_names),
            "is_rounded": self._has_summary_call,
            "is_optimum": any(name.startswith(OPTIMIZER_MODULE) for name in self._callee_modules),
        }

    def _record_variable(self, frame: FrameType, name: str, statement: Statement, order: int, is_final: bool) -> None:
        value, properties = _get_variable(frame, name), self._properties[statement]
        site = self._recorder.create_site(self._filename, statement.line)
        self._tracer.on_value(value, site)
        if properties["is_timed"] and isinstance(value, (int, float, np.number, list)):
            self._tracer.timed_names.add(name)
            if not isinstance(value, list):
                return
        elif name in statement.assigned:
            self._tracer.timed_names.discard(name)
        if event := self._tracer.create_value_event("variable", site, name, value, is_final):
            vars(event).update(
                properties, order=order, is_duplicate=is_final and event.arrays == self._digests.get(name)
            )
            self._digests[name] = event.arrays
            self._recorder.write_event(event)


def _get_variable(frame: FrameType, name: str) -> Any:
    variables = frame.f_locals
    return variables[name] if name in variables else frame.f_globals.get(name)
