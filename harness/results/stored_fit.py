"""The draws of a fit with all that its figures need, so that they require neither the family nor the model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.marginals import Marginal
from ...analytic.posterior import Posterior
from ...analytic.variables import Form, Variable
from ..cases.case import Case
from ..cases.data import Groups
from ..draws.record import Arrays, Draws

# More points than this only darken a scatter plot.
MAX_SCATTER_POINTS = 1500
# The posterior probability inside each plotted contour.
CONTOUR_MASSES = (0.5, 0.9, 0.99)


@dataclass(frozen=True, eq=False)
class JointScores:
    """The joint scores of a subset of the draws, as (score, point): the first, second and last score.

    With two continuous parameters, `contours` holds by quantity the (curve, point) coordinates of the curves that
    enclose `CONTOUR_MASSES`.
    """

    names: tuple[str, ...]
    scores: Array
    contours: Arrays


@dataclass(frozen=True, eq=False)
class StoredFit:
    """A fit's draws, exact marginals and data. `forms` derives each quantity that `draws` lacks from one it has."""

    draws: Draws
    variables: tuple[Variable, ...]
    marginals: Mapping[str, Marginal]
    forms: Mapping[str, Form]
    joint: JointScores | None
    data: Groups

    def get_values(self, name: str) -> Array:
        """Return the (chain, draw) array of the quantity `name`, computing it from another form if needed."""
        if name in self.draws.arrays:
            return self.draws.arrays[name]
        with np.errstate(all="ignore"):
            return self.draws.arrays[self.forms[name].parameter] ** self.forms[name].power


def build_stored_fit(case: Case, draws: Draws) -> StoredFit:
    posterior = case.posterior
    forms = {
        name: Form(source, power)
        for source in draws.arrays
        for name, power in posterior.get_form_powers(source).items()
        if name not in draws.arrays
    }
    marginals = {name: posterior.marginal(name) for name in (*draws.arrays, *forms)}
    return StoredFit(
        draws, posterior.variables, marginals, forms, _compute_joint_scores(posterior, draws), case.dataset.to_groups()
    )


def thin_values(values: Array) -> Array:
    """Return about `MAX_SCATTER_POINTS` evenly spaced elements of `values`."""
    return values.ravel()[:: max(1, values.size // MAX_SCATTER_POINTS)]


def compute_normal_contour(mass: float) -> Array:
    """Return the circle that encloses `mass` of a bivariate standard normal, as (coordinate, point)."""
    angle = np.linspace(0, 2 * np.pi, 121)
    return np.sqrt(special.chdtri(2, 1 - mass)) * np.stack([np.cos(angle), np.sin(angle)])


def _compute_joint_scores(posterior: Posterior, draws: Draws) -> JointScores | None:
    """Return None if the posterior has fewer than two scores, or if a thinned draw is not finite."""
    names = posterior.score_names
    if len(names) < 2:
        return None
    rng, marginals = np.random.default_rng(0), {name: posterior.marginal(name) for name in posterior.parameters}
    thinned = {
        name: marginal.dither_draws(thin_values(posterior.get_values(name, draws.arrays)), rng)
        for name, marginal in marginals.items()
    }
    if not all(np.isfinite(values).all() for values in thinned.values()):
        return None
    with np.errstate(all="ignore"):
        scores = posterior.to_scores(thinned)
    contours = {}
    if (
        len(names) == 2
        and posterior.dependent_scores is None
        and not any(marginal.discrete for marginal in marginals.values())
    ):
        curves = posterior.from_scores(np.stack([compute_normal_contour(mass) for mass in CONTOUR_MASSES], axis=1))
        plotted_names = [
            score_name if score_name in posterior.forms else name for name, score_name in zip(marginals, names)
        ]
        contours = {name: posterior.get_values(name, curves) for name in plotted_names}
    indices = sorted({0, 1, len(names) - 1})
    return JointScores(tuple(names[index] for index in indices), scores[indices], contours)
