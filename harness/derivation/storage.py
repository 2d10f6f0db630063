"""Write a derived posterior to one file, and read it back.

The file has the arrays' bytes, then a JSON tree of the objects, then that tree's length and a checksum. Unlike a
pickle, it cannot make the reader call anything: it only sets the attributes of classes of the derivation.
"""

import json
import struct
import zlib
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...analytic.log_density import LogDensity

ALLOWED_PACKAGES = ("exactcheck.analytic.", "exactcheck.harness.derivation.")
FOOTER = struct.Struct("<QI")
# Arrays start at multiples of this many bytes, which aligns every dtype.
ALIGNMENT = 16
CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set}


class _Encoder:
    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.checksum = stream, 0
        self._object_indices: dict[int, int] = {}

    def write_bytes(self, content: Any) -> None:
        self.stream.write(content)
        self.checksum = zlib.crc32(content, self.checksum)

    def encode_value(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            self.write_bytes(bytes(-self.stream.tell() % ALIGNMENT))
            offset = self.stream.tell()
            self.write_bytes(np.ravel(value).view(np.uint8))
            return ["array", value.dtype.str, value.shape, offset]
        if (kind := type(value).__name__) in CONTAINERS:
            return [kind, [self.encode_value(item) for item in value]]
        if isinstance(value, dict):
            return ["dict", [[self.encode_value(key), self.encode_value(item)] for key, item in value.items()]]
        if isinstance(value, LogDensity):
            return ["density"]
        return self._encode_object(value)

    def _encode_object(self, value: Any) -> Any:
        if id(value) in self._object_indices:
            return ["reference", self._object_indices[id(value)]]
        if not (cls := type(value)).__module__.startswith(ALLOWED_PACKAGES):
            raise TypeError(f"an instance of {cls.__module__}.{cls.__name__} cannot be stored")
        self._object_indices[id(value)] = len(self._object_indices)
        return ["object", cls.__module__, cls.__name__, self.encode_value(vars(value))]


class _Decoder:
    def __init__(self, content: np.ndarray, density: LogDensity) -> None:
        self._content, self._density = content, density
        self._objects: list[Any] = []

    def decode_node(self, node: Any) -> Any:
        match node:
            case ["array", dtype, shape, offset] if np.dtype(dtype).kind in "biuf":
                return np.ndarray(shape, dtype, self._content, offset)
            case ["dict", items]:
                return {self.decode_node(key): self.decode_node(item) for key, item in items}
            case ["density"]:
                return self._density
            case ["reference", index]:
                return self._objects[index]
            case ["object", module, name, state]:
                cls = getattr(import_module(module), name) if module.startswith(ALLOWED_PACKAGES) else None
                if not isinstance(cls, type) or cls.__module__ != module:
                    raise ValueError(f"{module}.{name} is not a class of the derivation")
                instance: Any = object.__new__(cls)
                self._objects.append(instance)
                vars(instance).update(self.decode_node(state))
                return instance
            case [kind, items]:
                return CONTAINERS[kind](map(self.decode_node, items))
        return node


def write_object(value: Any, stream: IO[bytes]) -> None:
    """Write `value` without the `LogDensity` that it refers to."""
    encoder = _Encoder(stream)
    encoder.write_bytes(tree := json.dumps(encoder.encode_value(value), separators=(",", ":")).encode())
    stream.write(FOOTER.pack(len(tree), encoder.checksum))


def read_object(path: Path, density: LogDensity) -> Any:
    """Return the object in `path`, which then refers to `density`. Raise ValueError if the file is damaged."""
    content = np.fromfile(path, np.uint8)
    body, footer = content[: -FOOTER.size], content[-FOOTER.size :].tobytes()
    if len(footer) < FOOTER.size or FOOTER.unpack(footer)[1] != zlib.crc32(body.data):
        raise ValueError(f"{path} is damaged")
    return _Decoder(body, density).decode_node(json.loads(body[-FOOTER.unpack(footer)[0] :].tobytes()))
