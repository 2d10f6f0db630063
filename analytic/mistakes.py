"""Common mistakes, each with the wrong posterior that it leads to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .distributions.scores import Array
from .posterior import DrawArrays, Posterior


@dataclass(frozen=True)
class WrongPosterior:
    """The distribution that a mistake produces. `log_density` is unnormalised, in the exact posterior's coordinates."""

    to_scores: Callable[[DrawArrays], Array]
    from_scores: Callable[[Array], dict[str, Array]]
    log_density: Callable[[DrawArrays], Array] | None = None

    @classmethod
    def from_posterior(cls, posterior: Posterior) -> "WrongPosterior":
        return cls(posterior.to_scores, posterior.from_scores, posterior.log_density)


@dataclass(frozen=True)
class Mistake:
    """An error in a model or a sampler that makes a converged chain target the wrong distribution.

    Parameters
    ----------
    name, text
        A short label for `causes`, and the clause that follows "Likely cause:".
    build_posterior
        Takes the case, and returns None if the mistake does not apply to it.
    in_model
        Whether the mistake requires a wrong log density, so that a model that passes the audit rules it out.
    """

    name: str
    text: str
    build_posterior: Callable[[Any], WrongPosterior | None]
    in_model: bool = True
