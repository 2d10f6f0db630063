"""Show on standard error how a derivation is going: its stage, the error so far, and the time left."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import monotonic

# A derivation that ends sooner than this shows nothing.
DELAY_SECONDS = 1.2
# A terminal's line is rewritten at the first interval. A log gets a new line at most at the second.
TERMINAL_INTERVAL_SECONDS, LOG_INTERVAL_SECONDS = 0.5, 10.0
CLEAR_LINE = "\r\x1b[K"


class _Display:
    def __init__(self, timeout: float) -> None:
        self.stage, self.error = "building the model", None
        self.deadline = monotonic() + timeout
        self.expected_end: float | None = None
        self.is_closed = threading.Event()

    error: float | None

    def format_line(self) -> str:
        error = "no estimate yet" if self.error is None else f"error {self.error:.2g} sd so far"
        now, end = monotonic(), self.expected_end
        qualifier, end = ("about", end) if end and now < end < self.deadline else ("at most", self.deadline)
        return f"Reference: {self.stage}; {error}; {qualifier} {max(end - now, 0):.0f} s left"

    def write_until_closed(self) -> None:
        stream, interval, text = sys.stderr, DELAY_SECONDS, ""
        with suppress(OSError, ValueError):  # the stream was closed
            is_terminal = stream.isatty()
            while not self.is_closed.wait(interval):
                text = self.format_line()
                print(CLEAR_LINE + text if is_terminal else text + "\n", end="", file=stream, flush=True)
                interval = TERMINAL_INTERVAL_SECONDS if is_terminal else LOG_INTERVAL_SECONDS
            if is_terminal and text:
                print(CLEAR_LINE, end="", file=stream, flush=True)


_display: ContextVar[_Display | None] = ContextVar("display", default=None)


@contextmanager
def show_progress(timeout: float) -> Iterator[None]:
    """Show what `report_progress` is told within the block, which takes at most `timeout` seconds. Blocks may nest."""
    if _display.get():
        yield
        return
    display = _Display(timeout)
    thread = threading.Thread(target=display.write_until_closed, daemon=True)
    with _display.set(display):
        thread.start()
        try:
            yield
        finally:
            display.is_closed.set()
            thread.join()


def report_progress(stage: str, error: float | None = None, seconds_left: float | None = None) -> None:
    """Set the current `stage`, with the `error` in posterior sds and an estimate of the time left, where known."""
    if display := _display.get():
        display.stage, display.error = stage, error
        display.expected_end = None if seconds_left is None else monotonic() + seconds_left
