"""Describe a derived posterior's separate modes, so that draws are classified without the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.integration import proposals
from ...analytic.integration.proposals import Component, Mixture
from ...analytic.marginals import to_unconstrained
from ...analytic.posterior import DrawArrays, Mode
from ...analytic.posteriors.weighted import WeightedDraws
from .estimates import JointSample
from .search import Peak

# 4,000 correct draws miss a mode of lower probability too often for a pass to require a visit.
MIN_MODE_PROBABILITY = 0.002


@dataclass(frozen=True, eq=False)
class ModeClassifier:
    """Marks the draws for which a member has the highest density of `components`, a mixture over the unconstrained
    values of the quantities in `bounds`."""

    bounds: dict[str, tuple[float, float]]
    components: Mixture
    is_member: Array

    def __call__(self, draws: DrawArrays) -> Array:
        with np.errstate(all="ignore"):
            points = _unconstrain_draws(self.bounds, draws)
            return self.is_member[np.argmax([component.logpdf(points) for component in self.components], axis=0)]


def describe_modes(
    posterior: WeightedDraws, sample: JointSample, peaks: Sequence[Peak], outer_names: Sequence[str]
) -> tuple[Mode, ...]:
    """Fit a t to each of `peaks` in the parameters of the variables `outer_names`. A single mode is not listed."""
    if len({peak.mode_index for peak in peaks}) < 2:
        return ()
    components = proposals.create_mixture([peak.laplace for peak in peaks])
    nearest = np.argmax([component.logpdf(sample.outer.points) for component in components], axis=0)
    names = [name for name in posterior.parameters if posterior.get_variable(name).name in outer_names]
    bounds = {name: posterior.marginal(name).bounds for name in names}
    points, weights = _unconstrain_draws(bounds, posterior.draws)[:: sample.draw_count], sample.outer.weights.ravel()
    is_usable = np.isfinite(points).all(axis=1) & (weights > 0)
    masks = {index: is_usable & (nearest.ravel() == index) for index in range(len(peaks))}
    masks = {index: mask for index, mask in masks.items() if mask.sum() > 2 * len(bounds)}
    classifier = [_fit_component(points[mask], weights[mask]) for mask in masks.values()]
    labels = np.array([peaks[index].mode_index for index in masks])
    modes = []
    for label in dict.fromkeys(labels):
        contains = ModeClassifier(bounds, classifier, labels == label)
        is_inside = contains(posterior.draws)
        if (probability := float(posterior.weights[is_inside].sum())) >= MIN_MODE_PROBABILITY:
            modes.append(Mode(_name_mode(posterior, is_inside, names), probability, contains))
    return tuple(modes) if len(modes) > 1 else ()


def _name_mode(posterior: WeightedDraws, is_inside: Array, names: Sequence[str]) -> str:
    """Name a mode by the parameters that distinguish it most from the rest of the posterior."""

    def compute_mean(values: Array) -> float:
        return float(np.average(values[is_inside], weights=posterior.weights[is_inside]))

    scores = {
        name: compute_mean(np.clip(posterior.marginal(name).to_score(posterior.draws[name]), -5, 5)) for name in names
    }
    distinctive = sorted(sorted(names, key=lambda name: -abs(scores[name]))[:3], key=names.index)
    return "the mode near " + ", ".join(f"{name} = {compute_mean(posterior.draws[name]):.3g}" for name in distinctive)


def _unconstrain_draws(bounds: dict[str, tuple[float, float]], draws: DrawArrays) -> Array:
    return np.stack([to_unconstrained(draws[name], bounds[name]) for name in bounds], axis=-1)


def _fit_component(points: Array, weights: Array) -> Component:
    covariance = np.atleast_2d(np.cov(points.T, aweights=weights, bias=True))
    cholesky = np.linalg.cholesky(covariance + 1e-9 * np.diag(covariance.diagonal()))
    return Component(np.average(points, axis=0, weights=weights), cholesky, 8.0, float(weights.sum()))
