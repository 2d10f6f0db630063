"""Run a program under the recorder. The arguments are the path of a `RunPlan` and the process id of the parent."""

import importlib
import importlib.util
import os
import sys
import threading
from pathlib import Path

# The program may import an exactcheck that is installed in its environment, so this copy has another name.
PACKAGE_NAME = "_exactcheck_recorder"


def main() -> None:
    script_path = Path(__file__).absolute()
    plan_path, parent_pid = sys.argv[1:]
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != script_path.resolve().parent]
    spec = importlib.util.spec_from_file_location(PACKAGE_NAME, script_path.parents[3] / "__init__.py")
    assert spec and spec.loader
    sys.modules[PACKAGE_NAME] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[PACKAGE_NAME])
    if hasattr(os, "fork"):
        exit_with_parent = importlib.import_module(f"{PACKAGE_NAME}.harness.worker.server.launch").exit_with_parent
        threading.Thread(target=exit_with_parent, args=(int(parent_pid),), daemon=True).start()
    importlib.import_module(f"{PACKAGE_NAME}.harness.worker.recording.programs").run_program(Path(plan_path))


if __name__ == "__main__":
    main()
