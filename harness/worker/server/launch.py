"""Start a worker. Run as a script, this loads exactcheck alone, and none of the parent's other packages."""

import gc
import importlib
import importlib.util
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

# A worker outlives its parent by at most this many seconds, which is imperceptible.
POLL_SECONDS = 0.3


def exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(POLL_SECONDS)
    os.killpg(0, signal.SIGKILL)


def detach_descriptors(*descriptors: int) -> None:
    """Point `descriptors` at the null device. A forked child that held the pipes would hide the worker's exit."""
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(null_descriptor, descriptor)
    os.close(null_descriptor)


def main() -> None:
    script_path = Path(__file__).absolute()
    parent_pid, import_mode = sys.argv[1:]
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != script_path.resolve().parent]
    # Reserve the pipes for the protocol: redirect stdout to the log, and stdin to the null device.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if hasattr(os, "fork"):
        os.register_at_fork(after_in_child=lambda: detach_descriptors(requests.fileno(), replies.fileno()))
        threading.Thread(target=exit_with_parent, args=(int(parent_pid),), daemon=True).start()
    # Importing and compiling create millions of long-lived objects; frequent collection only costs time.
    gc.set_threshold(200_000, 10, 10)

    spec = importlib.util.spec_from_file_location("exactcheck", script_path.parents[3] / "__init__.py")
    assert spec and spec.loader
    sys.modules["exactcheck"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["exactcheck"])
    if import_mode == "eager":
        with suppress(Exception):  # the first request fails in the same way, and reports it
            importlib.import_module("exactcheck.harness.worker.samplers.sample")
    importlib.import_module("exactcheck.harness.worker.server.serve").serve_requests(requests, replies)


if __name__ == "__main__":
    main()
