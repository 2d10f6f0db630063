"""Faults of the chains themselves, each defined once: the self-test injects it and the diagnosis detects it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.mistakes import Mistake
from ...analytic.posterior import Posterior
from ..draws.record import Arrays
from .findings import DefectKind


@dataclass(frozen=True)
class Malfunction:
    """A fault in the chains, which produces a defect of `defect_kind`. `corrupt` injects it into normal scores."""

    name: str
    text: str
    defect_kind: DefectKind
    corrupt: Callable[[Array, Posterior], Arrays]


def _add_warm_up_transient(z: Array, posterior: Posterior) -> Arrays:
    return posterior.from_scores(z + 8 * np.exp(-np.arange(z.shape[-1]) / 15))


def _freeze_last_chain(z: Array, posterior: Posterior) -> Arrays:
    frozen = z.copy()
    frozen[:, -1] = z[:, -1, :1]
    return posterior.from_scores(frozen)


def _duplicate_chains(z: Array, posterior: Posterior) -> Arrays:
    return posterior.from_scores(np.repeat(z[:, :1], z.shape[1], axis=1))


def _round_to_float32(z: Array, posterior: Posterior) -> Arrays:
    return {name: x.astype(np.float32).astype(float) for name, x in posterior.from_scores(z).items()}


WARM_UP = Malfunction(
    "warm-up kept", "warm-up draws were kept, or warm-up was too short", "extra draws", _add_warm_up_transient
)
STUCK_CHAIN = Malfunction(
    "stuck chain", "a stuck chain: its steps are rejected, or far too small", "stuck", _freeze_last_chain
)
MALFUNCTIONS = (
    Malfunction("float32 resolution", "float32 is too coarse for this posterior", "float32", _round_to_float32),
    Malfunction("duplicated chains", "the chains were given the same seed", "duplicated", _duplicate_chains),
    STUCK_CHAIN,
    WARM_UP,
)
Cause = Mistake | Malfunction
