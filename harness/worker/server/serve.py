"""The worker's main loop: dispatch each request to its handler, and reply with the response or the error."""

import os
import re
import traceback
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from . import wire
from .isolation import ISOLATION
from .sources import is_user_file
from .user_code import UsageError
from .wire import Envelope, Reply, StackFrame

HANDLER_PACKAGE = "exactcheck.harness.worker"
# Libraries put whole graphs and arrays into their messages; a finding has room for a few lines.
MAX_MESSAGE_LENGTH = 400


def serve_requests(requests: Any, replies: Any) -> None:
    """Read envelopes from the stream `requests` until it closes, and write a reply to each."""
    ISOLATION.bypass_bytecode()
    while True:
        try:
            envelope = wire.receive_message(requests)
        except EOFError:
            return
        wire.send_message(replies, _handle_request(envelope))


def _handle_request(envelope: Envelope) -> Reply:
    if Path(envelope.working_directory).is_dir():
        os.chdir(envelope.working_directory)
    if not ISOLATION.begin_request(envelope.fit_id, envelope.sys_path, envelope.environ):
        return Reply("restart")
    try:
        # Imported here, so that an environment whose PyMC is broken can report that.
        handler = resolve_name(f"{HANDLER_PACKAGE}.{envelope.handler}")
        ISOLATION.enter_scope("")
        request = wire.deserialize(envelope.payload)
        ISOLATION.leave_scope()
        return Reply("ok", handler(request), ISOLATION.sources)
    except UsageError as error:
        return Reply("usage", str(error))
    except (Exception, SystemExit) as error:
        return _describe_error(error)
    finally:
        ISOLATION.leave_scope()


def _describe_error(error: BaseException) -> Reply:
    """Return a reply with a one-line message, and the stack frames in the user's code, outermost first."""
    frames = _extract_frames(error)
    user_frames = [frame for frame in frames if is_user_file(frame.file) and not frame.file.startswith("<frozen")]
    message = f"{type(error).__name__}: {' '.join(str(error).split())[:MAX_MESSAGE_LENGTH]}"
    if not user_frames and not Path(frames[-1].file).is_relative_to(Path(__file__).parents[1]):
        message += f" (in {'/'.join(Path(frames[-1].file).parts[-2:])}, line {frames[-1].line})"
    return Reply("error", message, ISOLATION.sources, list(dict.fromkeys(user_frames)))


def _extract_frames(error: BaseException) -> list[StackFrame]:
    frames = [
        StackFrame(frame.filename, frame.lineno or 0, frame.name) for frame in traceback.extract_tb(error.__traceback__)
    ]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append(StackFrame(error.filename, error.lineno or 0, "<module>"))
    # multiprocessing and concurrent.futures pass on a child's traceback as the text of the error's cause.
    child_frames = re.findall(r'File "(.+)", line (\d+), in (.+)', str(error.__cause__))
    return frames + [StackFrame(file, int(line), function) for file, line, function in child_frames]
