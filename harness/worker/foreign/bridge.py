"""The client of bridge.cpp: one process that holds a Stan model with its data."""

import struct
import subprocess
import weakref
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

REQUEST, REPLY = struct.Struct("7q"), struct.Struct("2q")


class Operation(IntEnum):
    LOAD = 0
    EVALUATE = 1
    EVALUATE_WITHOUT_JACOBIAN = 2
    GRADIENT = 3
    CONSTRAIN = 4
    UNCONSTRAIN = 5


class StanError(Exception):
    """Stan raised an exception that is not the rejection of a point."""


class Bridge:
    """`message` is the text of the last reply: a description after `LOAD`, and otherwise the last rejection."""

    def __init__(self, executable: Path) -> None:
        self._process: Any = subprocess.Popen([executable], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.message = ""
        weakref.finalize(self, _stop_process, self._process)

    def load(self, data: str, seed: int) -> None:
        """Construct the model from the JSON `data`. `seed` is that of its transformed data."""
        self.call(Operation.LOAD, np.empty((0, 0)), 0, seed=seed, text=data.encode())

    def call(
        self, operation: Operation, rows: np.ndarray, width: int, block_count: int = 0, seed: int = 0, text: bytes = b""
    ) -> np.ndarray:
        """Return the (row, `width`) output of `operation`, with NaN where Stan rejects a row."""
        header = REQUEST.pack(operation, len(text), *rows.shape, width, block_count, seed)
        with suppress(BrokenPipeError):  # reported by `_read`
            self._process.stdin.write(header + text + np.asarray(rows, np.float64).tobytes())
            self._process.stdin.flush()
        has_failed, text_size = REPLY.unpack(self._read(REPLY.size))
        self.message = self._read(text_size).decode(errors="replace")
        output = np.frombuffer(self._read(8 * len(rows) * width), np.float64).reshape(len(rows), width)
        if has_failed:
            raise StanError(self.message)
        return output

    def _read(self, size: int) -> bytearray:
        if self._process.stdout.readinto(buffer := bytearray(size)) < size:
            raise RuntimeError(f"the compiled Stan program crashed, with status {self._process.wait()}")
        return buffer


def _stop_process(process: Any) -> None:
    process.kill()
    process.communicate()
