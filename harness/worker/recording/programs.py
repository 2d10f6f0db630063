"""Execute a script, a notebook's cells or pytest under the recorder, and record how each ends."""

import ast
import atexit
import faulthandler
import importlib
import importlib.util
import inspect
import linecache
import os
import signal
import sys
import tokenize
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from .entropy import replace_entropy
from .model_log import ModelLog, describe_exception
from .patching import ImportHook, create_patches
from .recorder import Recorder, exit_process
from .records import PROGRAM_KEY, STACK_FILE, RunPlan, read_plan
from .tracing import Tracer
from .write_guard import install_write_guard, redirect_path_literals

MAX_TRACEBACK_FRAMES = 30
# pytest's exit statuses for "all passed" and "some failed". Failures are recorded test by test.
PYTEST_COMPLETED_STATUSES = (0, 1)


def run_program(plan_path: Path) -> None:
    plan = read_plan(plan_path)
    stack_descriptor = os.open(Path(plan.run_directory, STACK_FILE), os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(stack_descriptor, all_threads=False)
    if hasattr(signal, "SIGUSR1"):  # the parent sends it before it kills a run that has timed out
        faulthandler.register(signal.SIGUSR1, stack_descriptor, all_threads=False)
    recorder = Recorder(plan)
    models = ModelLog(recorder)
    tracer = Tracer(recorder, models.note_value)
    replace_entropy(recorder)
    ImportHook(recorder, create_patches(recorder, models) | {"h5py": install_write_guard(plan)}).install()
    runners: dict[str, Callable[[], None]] = {
        "script": lambda: _run_script(plan),
        "notebook": lambda: _run_notebook(tracer),
        "pytest": lambda: _run_pytest(PytestPlugin(tracer, models)),
    }
    exception = None
    tracer.start_tracing()
    try:
        runners[plan.kind]()
    except BaseException as error:
        exception = None if isinstance(error, SystemExit) and not error.code else error
    sys.settrace(None)
    recorder.scope = ""
    _record_outcome(recorder, PROGRAM_KEY, exception)
    models.record_pending_models()
    atexit._run_exitfuncs()
    exit_process()


def _record_outcome(recorder: Recorder, key: str, exception: BaseException | None) -> None:
    event = recorder.create_event(key, "outcome", recorder.default_site)
    if exception is not None:
        frames = traceback.extract_tb(exception.__traceback__)
        indices = [index for index, frame in enumerate(frames) if recorder.get_relative_path(frame.filename)]
        if indices:
            event.site = recorder.create_site(frames[indices[-1]].filename, frames[indices[-1]].lineno or 0)
        own_directory = str(Path(__file__).parent)
        visible = [frame for frame in frames[min(indices, default=0) :] if not frame.filename.startswith(own_directory)]
        lines = traceback.format_list(visible[-MAX_TRACEBACK_FRAMES:])
        event.error = describe_exception(exception).replace(recorder.plan.root + os.sep, "")
        event.traceback = [*"".join(lines).replace(recorder.plan.root + os.sep, "").splitlines(), event.error]
    recorder.write_event(event)


def _create_main_module(plan: RunPlan) -> dict[str, Any]:
    sys.argv = [plan.path]
    sys.path.insert(0, str(Path(plan.path).parent))
    sys.modules["__main__"] = ModuleType("__main__")
    return vars(sys.modules["__main__"])


def _run_script(plan: RunPlan) -> None:
    with tokenize.open(plan.path) as file:
        tree = ast.parse(file.read(), plan.path)
    redirect_path_literals(tree, plan)
    namespace = _create_main_module(plan)
    namespace["__file__"] = plan.path
    exec(compile(tree, plan.path, "exec", dont_inherit=True), namespace)


class _Shell:
    """What `get_ipython` returns in a notebook. Every method does nothing."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args, **kwargs: None


def _run_notebook(tracer: Tracer) -> None:
    recorder, plan = tracer.recorder, tracer.recorder.plan
    namespace = _create_main_module(plan)
    namespace.update(display=lambda *args, **kwargs: None, get_ipython=_Shell)
    for number, source in plan.cells:
        filename = f"{plan.path}, cell {number}"
        recorder.cell_numbers[filename] = number
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        tree = ast.parse(source, filename)
        redirect_path_literals(tree, plan)
        last = tree.body[-1] if tree.body else None
        if isinstance(last, ast.Expr):  # the cell's output
            tree.body[-1] = ast.copy_location(ast.Assign([ast.Name("_", ast.Store())], last.value), last)
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        result = eval(compile(ast.fix_missing_locations(tree), filename, "exec", flags, dont_inherit=True), namespace)
        if inspect.iscoroutine(result):
            importlib.import_module("asyncio").run(result)
        if isinstance(last, ast.Expr):
            tracer.record_cell_output(filename, last.lineno, namespace["_"])


class PytestPlugin:
    """Make each test a scope of its own, with its own outcome."""

    def __init__(self, tracer: Tracer, models: ModelLog) -> None:
        self.tracer, self._recorder, self._models = tracer, tracer.recorder, models
        self._exception: BaseException | None = None
        self._is_skipped = False

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._recorder.scope, self._exception, self._is_skipped = nodeid, None, False
        self.tracer.start_tracing()  # a coverage plugin may have replaced the trace function

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._is_skipped |= report.skipped

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        if self._recorder.scope:
            self._exception = self._exception or call.excinfo.value
        else:  # an error in collection
            _record_outcome(self._recorder, node.nodeid, call.excinfo.value.__cause__ or call.excinfo.value)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._models.record_pending_models()
        if not self._is_skipped:
            _record_outcome(self._recorder, nodeid, self._exception)
        self._recorder.scope = ""


def _run_pytest(plugin: PytestPlugin) -> None:
    sys.path.insert(0, str(Path.cwd()))  # as `python -m pytest` does
    arguments = [plugin.tracer.recorder.plan.path, "-q", "--maxfail=0", "--continue-on-collection-errors"]
    if importlib.util.find_spec("xdist"):
        arguments.append("--numprocesses=0")
    status = importlib.import_module("pytest").main(arguments, plugins=[plugin])
    if status not in PYTEST_COMPLETED_STATUSES:
        raise RuntimeError(f"pytest exited with status {int(status)}, {getattr(status, 'name', 'unknown')}")
