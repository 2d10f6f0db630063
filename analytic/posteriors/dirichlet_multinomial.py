"""Counts by category, under a Dirichlet prior on the categories' probabilities.

theta ~ Dirichlet(a)        theta | y ~ Dirichlet(a + y)

The scores come from the stick-breaking construction: theta_k / (theta_k + ... + theta_K) is
Beta(alpha_k, alpha_(k+1) + ... + alpha_K), independently of the earlier categories.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..distributions.beta import Beta
from ..distributions.censoring import diagnose_underflow
from ..distributions.scores import Array
from ..marginals import Marginal
from ..posterior import DrawArrays, Posterior
from ..variables import Axis, Variable, get_element_names


@dataclass(frozen=True, eq=False)
class Categories:
    """A count for each labelled category."""

    counts: Array
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Dirichlet(Posterior):
    """Dirichlet(`alpha`). A supplied last element is used, since one minus the others cancels when it is tiny."""

    alpha: Array
    labels: tuple[str, ...]
    log_evidence: float | None = None

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return self._names[:-1]

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable("theta", (Axis("category", self.labels),), "simplex"),)

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        total = self.alpha.sum()
        return {name: Beta(float(alpha), float(total - alpha)) for name, alpha in zip(self._names, self.alpha)}

    def log_density(self, draws: DrawArrays) -> Array:
        kernel = sum(special.xlogy(alpha - 1, theta) for alpha, theta in zip(self.alpha, self._stack_theta(draws)))
        return np.asarray(kernel - _compute_log_beta(self.alpha))

    def to_scores(self, draws: DrawArrays) -> Array:
        theta = self._stack_theta(draws)
        remainders = _sum_later_rows(theta)
        return np.stack(list(map(Beta.split_to_score, self._fractions, theta, remainders)))

    def from_scores(self, scores: Array) -> dict[str, Array]:
        theta, remainder = [], np.ones(scores.shape[1:])
        for fraction, score in zip(self._fractions, scores):
            part, complement = fraction.split_from_score(score)
            theta.append(remainder * part)
            remainder = remainder * complement
        return dict(zip(self._names, [*theta, remainder]))

    def diagnose_reference(self, draws: DrawArrays) -> str | None:
        return diagnose_underflow(self.marginals, draws)

    def derive(self, draws: DrawArrays) -> dict[str, Array]:
        return {self._names[-1]: 1 - np.sum([draws[name] for name in self.parameters], axis=0)}

    def draw(self, size: int | tuple[int, ...], seed: int | np.random.Generator | None = None) -> DrawArrays:
        return dict(zip(self._names, np.moveaxis(np.random.default_rng(seed).dirichlet(self.alpha, size), -1, 0)))

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return get_element_names("theta", [self.labels])

    @cached_property
    def _fractions(self) -> list[Beta]:
        return list(map(Beta, self.alpha.tolist(), _sum_later_rows(self.alpha).tolist()))

    def _stack_theta(self, draws: DrawArrays) -> Array:
        complete = draws if self._names[-1] in draws else {**draws, **self.derive(draws)}
        return np.maximum([complete[name] for name in self._names], 0.0)


def _sum_later_rows(rows: Array) -> Array:
    """For each row but the last, sum those after it."""
    return np.cumsum(rows[:0:-1], axis=0)[::-1]


def _compute_log_beta(alpha: Array) -> float:
    return float(special.gammaln(alpha).sum() - special.gammaln(alpha.sum()))


def compute_posterior(data: Categories, a: ArrayLike) -> Dirichlet:
    """Update the prior Dirichlet(`a`) with `data`. `a` is one number for all the categories, or one for each."""
    prior_alpha = np.broadcast_to(np.asarray(a, dtype=float), data.counts.shape)
    log_multinomial_coefficient = special.gammaln(data.counts.sum() + 1) - special.gammaln(data.counts + 1).sum()
    alpha = prior_alpha + data.counts
    log_evidence = float(log_multinomial_coefficient) + _compute_log_beta(alpha) - _compute_log_beta(prior_alpha)
    return Dirichlet(alpha, data.labels, log_evidence)
