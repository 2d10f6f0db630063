"""The exception for invalid input. It is defined here so that the public classes of `analytic` can raise it."""

import reprlib
import traceback
from pathlib import Path

# Long enough for a file path, and short enough that an array does not fill the error message.
MAX_REPR_LENGTH = 120


class InputError(ValueError):
    """Bad input or usage. The message names the cause; the command line exits with 2."""

    @classmethod
    def for_argument(cls, name: str, expected: str, value: object) -> "InputError":
        """Create the error for argument `name`, whose `value` is not what the noun phrase `expected` describes."""
        formatter = reprlib.Repr()
        formatter.maxstring = formatter.maxother = MAX_REPR_LENGTH
        return cls(f"{name} must be {expected}, not {' '.join(formatter.repr(value).split())}")

    @classmethod
    def in_user_code(cls, context: str, error: BaseException) -> "InputError":
        """Create the error for an exception raised by user code, located at the innermost frame of that code."""
        library_directories = {"exactcheck", "site-packages"}
        user_frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.line and library_directories.isdisjoint(Path(frame.filename).parts)
        ]
        location = ""
        if user_frames:
            frame = user_frames[-1]
            location = f" (in {frame.filename}, line {frame.lineno}: {frame.line})"
        return cls(f"{context}: {type(error).__name__}: {error}{location}")


def validate_type(name: str, value: object, expected_type: type) -> None:
    """Raise InputError unless argument `name` is an instance of `expected_type`."""
    if not isinstance(value, expected_type):
        raise InputError.for_argument(name, f"a {expected_type.__name__}", value)
