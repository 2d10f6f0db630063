"""Locked output directories that are never overwritten, and atomic writes of files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from ..errors import InputError

LOCK_FILE = ".exactcheck.lock"
PARTIAL_SUFFIX = ".partial"
# With its key and extension, a name stays well below the 255 bytes of a file name and Windows' 260 of a path.
MAX_SLUG_LENGTH = 80


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, which is created if needed and removed again if it stays empty.

    The lock is reentrant within a thread. The operating system releases it when the process exits.
    """
    from filelock import FileLock, Timeout

    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file; --out names a directory")
    new_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory.resolve() / LOCK_FILE, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another exactcheck is writing to {directory}; choose another directory") from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # Windows cannot remove an open file; there the release does it
                Path(lock.lock_file).unlink()
        lock.release()
        with suppress(OSError):
            for path in new_directories:
                path.rmdir()


@contextmanager
def lock_empty_directory(directory: Path | None) -> Iterator[None]:
    """Lock `directory`, and raise InputError unless it is new or empty. If it is None, do nothing."""
    if directory is None:
        yield
        return
    with lock_directory(directory):
        validate_empty_directory(directory)
        yield


def validate_empty_directory(directory: Path, can_resume: bool = False) -> None:
    """Raise InputError if `directory` holds files, apart from the lock and the partial files of a failed write."""
    if any(not path.is_dir() and not _is_temporary_file(path) for path in directory.rglob("*")):
        advice = "choose another directory, or add --resume" if can_resume else "choose another directory"
        raise InputError(f"{directory} is not empty; {advice}")


def _is_temporary_file(path: Path) -> bool:
    return path.name == LOCK_FILE or (path.name.startswith(".") and path.suffix == PARTIAL_SUFFIX)


def create_report_directory(kind: str) -> Path:
    """Create and return a new directory under reports/, named after `kind` and the current time."""
    stem = f"{kind}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        directory = Path("reports") / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            directory.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return directory


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        yield partial_path
        partial_path.replace(path)
    except OSError as error:  # the error for a full disk has no file name
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        partial_path.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes | memoryview) -> None:
    with replace_atomically(path) as partial_path:
        partial_path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def make_slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:MAX_SLUG_LENGTH].strip("-")
