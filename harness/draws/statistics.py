"""The sampler statistics that are stored with draws, and their names in each library."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .record import Arrays

# By ArviZ's name, the names in nutpie and Stan.
STATISTICS = {
    "lp": ("logp", "lp__"),
    "diverging": ("divergent__",),
    "energy": ("energy__",),
    "n_steps": ("n_leapfrog__",),
    "tree_depth": ("depth", "treedepth__"),
    "step_size": ("stepsize__",),
    "acceptance_rate": ("mean_tree_accept", "accept_stat__"),
    "reached_max_treedepth": ("maxdepth_reached",),
}
STATISTIC_NAMES = {alias: name for name, aliases in STATISTICS.items() for alias in (name, *aliases)}


def standardize_statistics(stats: Mapping[str, Any]) -> Arrays:
    """Return the known statistics in `stats` that are numeric (chain, draw) arrays, under ArviZ's names."""
    arrays = {STATISTIC_NAMES[name]: np.asarray(stats[name]) for name in stats if name in STATISTIC_NAMES}
    if "diverging" in arrays:
        arrays["diverging"] = arrays["diverging"].astype(bool)
    return {name: values for name, values in arrays.items() if values.ndim == 2 and values.dtype != object}
