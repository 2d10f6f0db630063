"""Identify the user's source files, and compute their digests. The parent imports this too."""

import sysconfig
from hashlib import sha256
from pathlib import Path

# The absolute path of each of the user's source files, and the digest of its content when it was read.
SourceDigests = dict[str, str]

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_EXACTCHECK = Path(__file__).absolute().parents[3]


def is_user_file(file: str | Path) -> bool:
    """Return whether `file` is outside installed packages, the standard library, exactcheck and PyTensor's cache."""
    path = Path(file).absolute()
    is_installed = any(
        part in ("site-packages", "dist-packages") or part.startswith("compiledir_") for part in path.parts
    )
    return not (is_installed or path.is_relative_to(_STANDARD_LIBRARY) or path.is_relative_to(_EXACTCHECK))


def compute_digest(source: bytes) -> str:
    return sha256(source).hexdigest()[:16]
