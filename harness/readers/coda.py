"""CODA files, from JAGS and BUGS: an index of each variable's lines, and (iteration, value) files by chain."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..draws.layout import infer_layouts
from ..draws.record import Draws, DrawsSource
from ..errors import InputError
from .selection import RequestedNames, is_requested, list_base_names

_INDEX = re.compile(r"(.*)index0?\.txt|(.*)\.ind", re.IGNORECASE)
# What follows the index's stem in the name of a chain: CODAchain1.txt (JAGS), coda1.txt (WinBUGS) or coda1.out.
_CHAIN_SUFFIX = r"(?:chain)?\d+\.txt|\d*\.out"
_ENTRY = re.compile(r'\s*"?(\S.*?)"?\s+(\d+)\s+(\d+)\s*')


def find_coda_index(path: Path) -> Path | None:
    """Return `path` if it is a CODA index, or else the index that it belongs to, or None."""
    if _INDEX.fullmatch(path.name):
        return path
    if path.suffix.lower() not in (".txt", ".out") or not path.parent.is_dir():
        return None
    indices = [index for index in path.parent.glob("*ind*", case_sensitive=False) if _is_chain_of(index, path)]
    # Beside runIndex.txt and run1Index.txt, run11.txt belongs to the second. CODAchain0.txt prefers CODAindex0.txt.
    return max(indices, key=lambda index: (len(_get_stem(index) or ""), is_pooled_index(index)), default=None)


def is_pooled_index(index: Path) -> bool:
    """Return whether `index` is CODAindex0.txt, where JAGS lists monitors pooled over the chains, such as pD."""
    return index.name.lower().endswith("index0.txt")


def filter_coda_chains(index: Path, paths: Sequence[Path]) -> list[Path]:
    return [path for path in paths if _is_chain_of(index, path) and find_coda_index(path) == index]


def read_coda(index: Path, chain: Path, requested: RequestedNames) -> Draws:
    """Read the `requested` variables of the file `chain`, whose lines `index` assigns to variables."""
    line_ranges = _read_line_ranges(index)
    try:
        iterations, values = np.loadtxt(chain, ndmin=2, converters=_parse_number, encoding="utf-8-sig").T
    except ValueError as error:
        raise InputError(f"{chain} is truncated or not a CODA chain: {error}") from None
    expected_count = max(line_range.stop for line_range in line_ranges.values())
    if len(values) != expected_count:
        raise InputError(f"{chain} is truncated or of another run: it has {len(values)} lines of {expected_count}")
    if any((np.diff(iterations[line_range]) <= 0).any() for line_range in line_ranges.values()):
        raise InputError(f"{chain} does not fit {index}: a variable's iterations are out of order")
    arrays = {
        name: values[line_range][None] for name, line_range in line_ranges.items() if is_requested(name, requested)
    }
    notes = (f"The draws start at iteration {iterations[0]:,.0f}.",)
    return Draws(
        arrays,
        layouts=infer_layouts(arrays, "index"),
        source=DrawsSource(variable_names=list_base_names(line_ranges), notes=notes),
    )


def _get_stem(index: Path) -> str | None:
    match = _INDEX.fullmatch(index.name)
    return (match[1] or match[2] or "") if match else None


def _is_chain_of(index: Path, path: Path) -> bool:
    stem, suffix = _get_stem(index), r"chain0\.txt" if is_pooled_index(index) else _CHAIN_SUFFIX
    return stem is not None and bool(re.fullmatch(f"{re.escape(stem)}(?:{suffix})", path.name, re.IGNORECASE))


def _parse_number(text: str) -> float:
    return np.nan if text == "NA" else float(text)


def _read_line_ranges(index: Path) -> dict[str, slice]:
    line_ranges = {}
    for line_number, line in enumerate(index.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if entry := _ENTRY.fullmatch(line):
            line_ranges[entry[1]] = slice(int(entry[2]) - 1, int(entry[3]))
        elif line.strip():
            raise InputError(f"{index}, line {line_number}: a CODA index gives a name, a first line and a last line")
    if not line_ranges:
        raise InputError(f"{index} lists no variables")
    return line_ranges
