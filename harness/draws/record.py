"""`Draws`, the record that every reader and sampler produces and both judges take."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .layout import Layouts

Arrays = dict[str, NDArray[Any]]
# How the draws depend on each other. "chains" are independent Markov chains; "stationary" ones are many, short, and
# start from exact draws; "coupled" ones interact, as an ensemble's walkers do; "particles" come from runs of SMC.
Dependence = Literal["chains", "stationary", "coupled", "particles", "independent"]


@dataclass(frozen=True)
class DrawsSource:
    """Metadata of the file, object or sampler that supplied a `Draws`.

    Parameters
    ----------
    label
        The name of the source in reports.
    variable_names
        Every variable of the source, loaded or not. Sampler statistics and index columns are not variables.
    notes
        Sentences that say what was read, and which rows or files were dropped.
    unread_groups
        The ArviZ groups of draws that are never read, such as `prior`.
    non_numeric
        The variables that were skipped because they hold text or dates.
    """

    label: str = "draws"
    variable_names: Sequence[str] = ()
    notes: tuple[str, ...] = ()
    unread_groups: tuple[str, ...] = ()
    non_numeric: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Draws:
    """One set of draws.

    Parameters
    ----------
    arrays
        A (chain, draw) array for each scalar, such as `mu` or `beta[x]`.
    dependence
        How the chains depend on each other.
    stats
        Sampler statistics under ArviZ's names, each of shape (chain, draw).
    layouts
        By variable, its dimensions, its labels and its keys in `arrays`. Empty once the keys are the quantities of
        a posterior, whose variables describe them.
    groups
        By variable, the ArviZ group that holds it. One that another group's variable shadows is named `group/name`.
    unscored
        Arrays of the quantities that have no marginal, and are only checked draw by draw.
    notes
        Sentences on what was supplied and cannot be judged.
    source
        Where the draws came from.
    """

    arrays: Arrays
    dependence: Dependence = "chains"
    _: KW_ONLY
    stats: Arrays = field(default_factory=dict)
    layouts: Layouts = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    unscored: Arrays = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    source: DrawsSource = DrawsSource()

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the first array: (chain count, draws per chain)."""
        chain_count, chain_length = next(iter(self.arrays.values())).shape
        return chain_count, chain_length

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def with_dependence(self, dependence: Dependence) -> "Draws":
        """Return a copy with `dependence`. The default, "chains", does not override what a file's format declares."""
        return self if dependence == "chains" else replace(self, dependence=dependence)

    def with_source(self, **changes: Any) -> "Draws":
        """Return a copy in which these fields of `source` are replaced."""
        return replace(self, source=replace(self.source, **changes))


def concatenate_chains(parts: Sequence[Draws]) -> Draws:
    """Return the chains of all `parts`, for the arrays that every part has, with the metadata of the first."""

    def concatenate(mappings: list[Arrays]) -> Arrays:
        common_names = [name for name in mappings[0] if all(name in mapping for mapping in mappings)]
        return {name: np.concatenate([mapping[name] for mapping in mappings]) for name in common_names}

    return replace(
        parts[0],
        arrays=concatenate([part.arrays for part in parts]),
        stats=concatenate([part.stats for part in parts]),
        unscored=concatenate([part.unscored for part in parts]),
    )
