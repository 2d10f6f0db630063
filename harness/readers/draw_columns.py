"""Classify the columns of a table of draws as variables, sampler statistics, or chain and draw numbers."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..draws.alignment import normalize_name
from ..draws.statistics import STATISTIC_NAMES
from ..errors import InputError
from .selection import RequestedNames, is_internal, is_requested, list_base_names

# After `normalize_name`, so chain_ matches CmdStanPy's chain__. The first that is present is used.
CHAIN_COLUMNS = (".chain", "chain", "chain_", "chain_id", "chains", "walker")
ORDER_COLUMNS = (".iteration", "iteration", "iter_", "iter", "draw", ".draw", "draw_", "step")
# Names that parameters have too. Such a column is a counter only if its values count the rows.
_AMBIGUOUS_COUNTERS = ("step", "index")
# Names of sampler statistics that parameters have too. `compare` reads them as variables.
_AMBIGUOUS_STATISTICS = ("lp", "logp", "energy", "depth")
# A discrete parameter with this many values almost never takes them all equally often.
MIN_COUNTER_VALUES = 10
# Stan writes Z[2,3] as Z.2.3, and R's data.frame as Z.2.3. with a last dot.
_DOTTED = re.compile(r"(.+?)\.(\d+(?:\.\d+)*)(\.?)")


@dataclass(frozen=True)
class ColumnRoles:
    """The roles of a table's columns, by index.

    `variables` are loaded and `unrequested` are not. `counters` are named like draw numbers, in order of preference;
    `resolve_counters` checks their values. `is_one_based` is true where Stan or R numbered the elements.
    """

    names: list[str]
    variables: list[int]
    unrequested: list[int]
    statistics: list[int]
    counters: list[int]
    chain: int | None
    is_one_based: bool

    @property
    def variable_names(self) -> list[str]:
        return list_base_names(self.names[index] for index in sorted((*self.variables, *self.unrequested)))

    @property
    def order(self) -> int | None:
        return next((index for index in self.counters if normalize_name(self.names[index]) in ORDER_COLUMNS), None)


def classify_columns(
    headings: Sequence[str], requested_names: RequestedNames, is_from_stan: bool, source: str
) -> ColumnRoles:
    """Return the roles that `headings` alone imply. A column that was requested by name is a variable."""
    names = _convert_dots_to_brackets(headings, requested_names or set(), is_from_stan)
    normalized_names = [normalize_name(name) for name in names]
    if ".log_weight" in normalized_names:
        raise InputError(f"{source} holds weighted draws, which cannot be judged as they are; resample them first")
    requested = {
        index
        for index, name in enumerate(names)
        if name and requested_names is not None and is_requested(name, requested_names)
    }
    chain = next((normalized_names.index(name) for name in CHAIN_COLUMNS if name in normalized_names), None)
    counters = [
        index
        for name in (*ORDER_COLUMNS, "index")
        for index, normalized_name in enumerate(normalized_names)
        if normalized_name == name and index not in requested
    ]
    statistics = [index for index in _find_statistics(names, requested_names) if index not in requested]
    non_variables = {chain, *counters, *statistics}
    eligible_columns = [index for index, name in enumerate(names) if name and index not in non_variables]
    variables = [
        index
        for index in eligible_columns
        if index in requested or (requested_names is None and not is_internal(names[index]))
    ]
    unrequested = sorted(set(eligible_columns) - set(variables))
    name_counts = Counter(names)
    for index in (*variables, chain, *counters):
        if index is not None and name_counts[names[index]] > 1:
            raise InputError(f"{source}: column {names[index]!r} is ambiguous, as that name is there twice")
    is_from_r = not {".chain", ".draw", "lp__"}.isdisjoint(names) or {"CHAIN", "ITER"} <= set(names)
    has_dots = any(_DOTTED.fullmatch(heading) and heading != name for heading, name in zip(headings, names))
    return ColumnRoles(
        names, variables, unrequested, statistics, counters, chain, is_from_stan or is_from_r or has_dots
    )


def resolve_counters(
    columns: ColumnRoles, values: Mapping[int, np.ndarray], requested_names: RequestedNames
) -> ColumnRoles:
    """Reclassify as variables the `counters` whose `values` are not draw numbers."""
    counters = [index for index in columns.counters if _is_counter(normalize_name(columns.names[index]), values[index])]
    parameters = [index for index in columns.counters if index not in counters]
    if requested_names is None:
        return replace(columns, counters=counters, variables=sorted(columns.variables + parameters))
    return replace(columns, counters=counters, unrequested=columns.unrequested + parameters)


def _is_counter(name: str, values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    if (values != np.rint(values)).any():
        return False
    if name not in _AMBIGUOUS_COUNTERS:
        return True
    levels, counts = np.unique(values, return_counts=True)
    is_regular = len(set(np.diff(levels))) <= 1 and len(set(counts)) == 1
    return is_regular and len(levels) >= min(MIN_COUNTER_VALUES, values.size)


def _find_statistics(names: Sequence[str], requested_names: RequestedNames) -> list[int]:
    """Return the indices of the sampler statistics. With no requested names, ordinary names need corroboration."""
    statistics = [index for index, name in enumerate(names) if name in STATISTIC_NAMES]
    if requested_names is not None:
        return statistics
    internal = [index for index in statistics if is_internal(names[index])]
    public = [index for index in statistics if index not in internal and names[index] not in _AMBIGUOUS_STATISTICS]
    return internal + public if len(public) > 1 or "diverging" in names else internal


def _convert_dots_to_brackets(headings: Sequence[str], requested_names: set[str], is_from_stan: bool) -> list[str]:
    """Rewrite headings such as `Z.2.3` as `Z[2,3]`. Outside Stan, a single `sigma.2` is a name and not an element."""
    matches = [_DOTTED.fullmatch(heading) for heading in headings]
    sibling_counts = Counter(match[1] for match in matches if match)
    names = []
    for heading, match in zip(headings, matches):
        if (
            match
            and normalize_name(heading) not in requested_names
            and (is_from_stan or match[3] or sibling_counts[match[1]] > 1)
        ):
            names.append(f"{match[1]}[{match[2].replace('.', ',')}]")
        else:
            names.append(re.sub(r"(?<=\d), (?=\d)", ",", heading))
    return names
