"""Mistakes that apply to many families. Each family supplies the posterior that they produce."""

from collections.abc import Callable

import numpy as np

from ...analytic.integration.importance import UnreliableReference
from ...analytic.mistakes import Mistake, WrongPosterior
from ...analytic.posterior import ImproperPosterior, Posterior
from ..cases.case import Case

# Maps a case to the posterior that the mistake produces, or to None if the mistake does not apply.
PosteriorBuilder = Callable[[Case], Posterior | None]

# The name and the description of each mistake that several families have.
DATA_TWICE = "data counted twice", "the data are counted twice"
PRIOR_IGNORED = "prior ignored", "the prior is ignored: this is the flat prior's posterior"
RATE_FOR_SCALE = "rate for scale", "the Gamma prior's rate and scale are swapped"
PRIOR_SD_FOR_VARIANCE = "prior sd for variance", "the prior's sd is used as its variance"
PRIOR_VARIANCE_FOR_SD = "prior variance for sd", "the prior's variance is used as its sd"


def create_mistake(name: str, text: str, build_posterior: PosteriorBuilder, in_model: bool = True) -> Mistake:
    """Create a mistake that is skipped for a case whose posterior it makes improper or leaves unchanged."""

    def build_wrong_posterior(case: Case) -> WrongPosterior | None:
        try:
            wrong = build_posterior(case)
        except ImproperPosterior, UnreliableReference, ArithmeticError:
            return None
        if wrong is None or _is_same_distribution(wrong, case.posterior):
            return None
        return WrongPosterior.from_posterior(wrong)

    return Mistake(name, text, build_wrong_posterior, in_model)


def create_missing_jacobian(transform: str, build_posterior: PosteriorBuilder) -> Mistake:
    text = f"the Jacobian of {transform} was left out of the density"
    return create_mistake("missing Jacobian", text, build_posterior, in_model=False)


def create_doubled_jacobian(transform: str, build_posterior: PosteriorBuilder) -> Mistake:
    text = f"the Jacobian of {transform} was counted twice"
    return create_mistake("doubled Jacobian", text, build_posterior, in_model=False)


def _is_same_distribution(wrong: Posterior, exact: Posterior) -> bool:
    scores = np.tile([-1.0, 0.0, 1.0], (len(exact.parameters), 1))
    with np.errstate(all="ignore"):
        return np.allclose(wrong.to_scores(exact.from_scores(scores)), scores, rtol=0, atol=1e-6)
