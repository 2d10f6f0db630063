"""Poisson counts whose mean changes once (Carlin, Gelfand and Smith 1992, with fixed priors).

The first `change` counts have mean `early`, and the others mean `late`.

change ~ uniform on 1, ..., n - 1        early, late ~ Gamma(shape, rate)

Given `change`, each mean has a Gamma posterior. Integrating them out leaves a finite sum.
"""

from functools import cached_property
from math import lgamma, log
from typing import NamedTuple

import numpy as np
from scipy import special

from ..distributions.censoring import diagnose_underflow
from ..distributions.discrete import Categorical
from ..distributions.score_table import compute_scores_from_tails
from ..distributions.scores import Array
from ..integration.quadrature import LOG_SCALE_EDGES, LogIntegratedMarginal, Quadrature, log_sum_exp
from ..marginals import Marginal
from ..posterior import DrawArrays, Posterior


class _Gammas(NamedTuple):
    shape: Array
    rate: Array

    @property
    def log_normaliser(self) -> Array:
        return special.gammaln(self.shape) - self.shape * np.log(self.rate)

    def logpdf(self, x: Array) -> Array:
        return (self.shape - 1) * np.log(x) - self.rate * x - self.log_normaliser

    def to_score(self, x: Array) -> Array:
        unit_gamma = self.rate * np.maximum(x, 0)
        with np.errstate(divide="ignore"):
            return compute_scores_from_tails(
                np.log(special.gammainc(self.shape, unit_gamma)), np.log(special.gammaincc(self.shape, unit_gamma))
            )

    def from_score(self, score: Array) -> Array:
        tail = special.ndtr(-np.abs(score))
        low, high = special.gammaincinv(self.shape, tail), special.gammainccinv(self.shape, tail)
        return np.where(score < 0, low, high) / self.rate


class ChangePoint(Posterior):
    """p(change | y) is proportional to the product over both segments of Gamma(a) / b^a.

    Here a is `shape` plus the segment's total, and b is `rate` plus its length.
    """

    parameters = ("change", "early", "late")
    kind = "integrated"
    method = "a sum over the change point, and quadrature for the means' marginals"

    def __init__(self, counts: Array, shape: float, rate: float) -> None:
        early_lengths, early_totals = np.arange(1, len(counts)), np.cumsum(counts)[:-1]
        self._means = {
            "early": _Gammas(shape + early_totals, rate + early_lengths),
            "late": _Gammas(shape + counts.sum() - early_totals, rate + len(counts) - early_lengths),
        }
        log_joint = self._means["early"].log_normaliser + self._means["late"].log_normaliser
        self._log_weights = special.log_softmax(log_joint)
        log_prior_constant = 2 * (shape * log(rate) - lgamma(shape)) - log(len(early_lengths))
        self.log_evidence = float(log_sum_exp(log_joint) + log_prior_constant - special.gammaln(counts + 1).sum())

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        means = {name: LogIntegratedMarginal(density) for name, density in self._log_means.items()}
        return {"change": Categorical(np.exp(self._log_weights), first=1), **means}

    @cached_property
    def error(self) -> float:  # type: ignore[override]
        return max(max(density.error, density.table.error) for density in self._log_means.values())

    def log_density(self, draws: DrawArrays) -> Array:
        conditionals = self._condition_means(draws["change"])
        means_log_density = sum(gammas.logpdf(draws[name]) for name, gammas in conditionals.items())
        return self.marginal("change").logpdf(np.rint(draws["change"])) + means_log_density

    def to_scores(self, draws: DrawArrays) -> Array:
        mean_scores = [gammas.to_score(draws[name]) for name, gammas in self._condition_means(draws["change"]).items()]
        return np.stack([self.marginal("change").to_score(draws["change"]), *mean_scores])

    def from_scores(self, scores: Array) -> dict[str, Array]:
        change = self.marginal("change").from_score(scores[0])
        early, late = self._condition_means(change).values()
        return {"change": change, "early": early.from_score(scores[1]), "late": late.from_score(scores[2])}

    def diagnose_reference(self, draws: DrawArrays) -> str | None:
        return diagnose_underflow(self.marginals, draws)

    def _condition_means(self, change: Array) -> dict[str, _Gammas]:
        index = np.clip(np.rint(change) - 1, 0, len(self._log_weights) - 1).astype(np.intp)
        return {name: _Gammas(gammas.shape[index], gammas.rate[index]) for name, gammas in self._means.items()}

    @cached_property
    def _log_means(self) -> dict[str, Quadrature]:
        def integrate_mixture(gammas: _Gammas) -> Quadrature:
            return Quadrature(
                lambda u: u + log_sum_exp(self._log_weights + gammas.logpdf(np.exp(u)[:, None])), LOG_SCALE_EDGES
            )

        return {name: integrate_mixture(gammas) for name, gammas in self._means.items()}


def compute_posterior(counts: Array, shape: float, rate: float) -> ChangePoint:
    """Compute the posterior of `counts`, in order, with the prior Gamma(`shape`, `rate`) on each mean."""
    return ChangePoint(counts, shape, rate)
