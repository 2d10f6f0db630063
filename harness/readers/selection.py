"""Select the variables that a reader of draws loads."""

from collections.abc import Iterable

from ...analytic.variables import split_name
from ..draws.alignment import normalize_name

# One variable of this many values takes 800 MB.
MAX_VALUE_COUNT = 100_000_000

# Base names after `normalize_name`. None selects every variable.
RequestedNames = set[str] | None


def is_requested(name: str, requested: RequestedNames) -> bool:
    """Return whether `requested` includes `name`. R and BUGS may insert dots in names: `y.new`, `sigma.2`."""
    base = split_name(name)[0]
    return requested is None or any(normalize_name(base.replace(".", dot)) in requested for dot in (".", "_", ""))


def is_internal(name: str) -> bool:
    """Return whether `name` ends in two underscores, as PyMC's transformed values and Stan's statistics do."""
    return split_name(name)[0].endswith("__")


def list_base_names(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(split_name(name)[0] for name in names if name))
