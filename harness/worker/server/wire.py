"""The serialization of messages between a parent and its worker, whose NumPy may be years older."""

import pickle
from collections.abc import Sequence
from io import BytesIO
from types import CodeType
from typing import Any, Literal, NamedTuple

import cloudpickle
import numpy as np

from .sources import SourceDigests


class Envelope(NamedTuple):
    """A request with the parent's `working_directory`, `sys_path` and `environ`.

    `payload` is the serialized request. It may hold the user's classes, which are importable only on `sys_path`.
    """

    handler: str
    payload: bytes
    fit_id: str
    working_directory: str
    sys_path: list[str]
    environ: dict[str, str]


class StackFrame(NamedTuple):
    file: str
    line: int
    function: str


class Reply(NamedTuple):
    """`value` is the response, or an error's message. `frames` are the error's, in the user's code."""

    status: Literal["ok", "usage", "error", "restart"]
    value: Any = None
    sources: SourceDigests | None = None
    frames: Sequence[StackFrame] = ()


class CodePickler(cloudpickle.Pickler):
    """Preserves the file names of code objects, which cloudpickle drops and tracebacks need."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, CodeType):
            return super().reducer_override(value)
        constructor, fields = self.dispatch_table[CodeType](value)
        anonymous = "<dynamic-code>"
        return constructor, tuple(
            value.co_filename if type(field) is str and field == anonymous else field for field in fields
        )


class _Pickler(CodePickler):
    def persistent_id(self, value: Any) -> Any:
        # NumPy 1 cannot read NumPy 2's pickles, so arrays are sent as raw bytes, or as lists if they hold no numbers.
        if type(value) is not np.ndarray and not isinstance(value, np.generic):
            return None
        is_scalar = isinstance(value, np.generic)
        if value.dtype.kind in "OUS":
            return value.dtype.str, value.shape, is_scalar, np.ravel(value).tolist()
        if value.dtype.kind in "biufcmM":
            return value.dtype.str, value.shape, is_scalar, bytearray(np.ravel(value).view(np.uint8).data)
        return None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, identity: Any) -> Any:
        dtype, shape, is_scalar, content = identity
        if isinstance(content, bytearray):
            array = np.frombuffer(content, dtype)
        else:
            array = np.fromiter(content, object, len(content)).astype(dtype)
        return array[0] if is_scalar else array.reshape(shape)


def serialize(message: Any) -> bytes:
    _Pickler(buffer := BytesIO(), protocol=5).dump(message)
    return buffer.getvalue()


def deserialize(message: bytes) -> Any:
    return _Unpickler(BytesIO(message)).load()


def send_message(stream: Any, message: Any) -> None:
    _Pickler(stream, protocol=5).dump(message)
    stream.flush()


def receive_message(stream: Any) -> Any:
    try:
        return _Unpickler(stream).load()
    except pickle.UnpicklingError as error:  # the peer exited in the middle of a message
        raise EOFError from error
