"""Mixtures of normals: the marginals of quantities that are normal given a scale that is integrated out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import exp, inf, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..integration.quadrature import Quadrature, QuadratureRule, log_sum_exp
from ..marginals import Marginal, normal_logpdf
from ..posterior import Mode
from .score_table import MAX_SCORE, ScoreTable, Tangent, build_score_table, compute_score_tangent
from .scores import Array

# A quadrature rule has converged when halving its cells changes no probability by more than this.
TOLERANCE = 1e-9
# The widest cells to try, on the log scale that is integrated out.
CELL_WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.125)
# A region with less probability is not reported as a mode: 100,000 exact draws could miss it.
MIN_MODE_PROBABILITY = 1e-4


class Normals(NamedTuple):
    """The means and variances of normal distributions."""

    mean: Array
    variance: Array

    def logpdf(self, x: ArrayLike) -> Array:
        return normal_logpdf(x, self.mean, self.variance)

    def to_score(self, x: ArrayLike) -> Array:
        return (x - self.mean) / np.sqrt(self.variance)

    def from_score(self, score: ArrayLike) -> Array:
        return self.mean + np.sqrt(self.variance) * score


@dataclass(frozen=True, eq=False)
class NormalMixture(Marginal):
    """The sum over k of `weights`[k] N(`components`.mean[k], `components`.variance[k])."""

    weights: Array
    components: Normals

    def logpdf(self, x: ArrayLike) -> Array:
        flat = np.ravel(x)
        blocks = np.array_split(flat, 1 + flat.size // 1000)  # limits the size of the (point, component) array
        log_densities = [log_sum_exp(np.log(self.weights) + self.components.logpdf(block[:, None])) for block in blocks]
        return np.concatenate(log_densities).reshape(np.shape(x))[()]

    def to_score(self, x: ArrayLike) -> Array:
        return self._table.to_score(np.subtract(x, self.centre))

    def from_score(self, score: ArrayLike) -> Array:
        return self.centre + self._table.from_score(score)

    @property
    def mean(self) -> float | None:
        return self.centre

    @property
    def sd(self) -> float | None:
        return sqrt(self.weights @ (self._centred.variance + self._centred.mean**2))

    @property
    def error(self) -> float:
        """The interpolation error of its table, in scores."""
        return self._table.error

    @cached_property
    def centre(self) -> float:
        """The weighted mean of the components' means."""
        first = self.components.mean[0]
        return float(first + self.weights @ (self.components.mean - first))

    @cached_property
    def _centred(self) -> Normals:
        """The components less `centre`, so that a large offset adds no rounding noise to the table."""
        return Normals(self.components.mean - self.centre, self.components.variance)

    @cached_property
    def _table(self) -> ScoreTable:
        sds = np.sqrt(self._centred.variance)

        def compute_exact(x: Array) -> Tangent:
            scores = self._centred.to_score(x[:, None])
            sign = np.where(x < 0, 1.0, -1.0)  # the tail away from the mean does not cancel
            tail = special.ndtr(sign[:, None] * scores) @ self.weights
            density = np.exp(-(scores**2) / 2) @ (self.weights / sds) / sqrt(2 * np.pi)
            with np.errstate(divide="ignore"):
                return compute_score_tangent(sign * special.ndtri(tail), np.log(density))

        component_indices = np.unique(np.linspace(0, len(sds) - 1, 12).astype(int))
        knot_scores = np.array([-MAX_SCORE - 1, -3, -1, 0, 1, 3, MAX_SCORE + 1])
        knots = np.unique(self._centred.from_score(knot_scores[:, None])[:, component_indices])
        is_distinct = np.append(True, np.diff(knots) > sds.min() / 4)
        return build_score_table(compute_exact, knots[is_distinct])


@dataclass(frozen=True, eq=False)
class HeavyTailedMixture(NormalMixture):
    """A mixture whose `variance` depends on tails beyond its components. That is None if it does not exist."""

    variance: float | None
    tail_index: float = inf

    @property
    def mean(self) -> float | None:
        return self.centre if self.tail_index > 1 else None

    @property
    def sd(self) -> float | None:
        return None if self.variance is None else sqrt(self.variance)


def integrate_variance(scale: Quadrature, conditional: Callable[[Array], Normals], mean: float) -> float:
    """Compute the variance of a quantity with this `mean`, whose distribution given a log scale is `conditional`."""

    def compute_log_squared_deviation(log_scale: Array) -> Array:
        normal = conditional(log_scale)
        return np.log(normal.variance + (normal.mean - mean) ** 2)

    return exp(scale.compute_log_expectation(compute_log_squared_deviation))


class MixtureMarginals(NamedTuple):
    """Marginals, and the largest change in any of their probabilities when the rule's cell width is doubled."""

    marginals: list[NormalMixture]
    error: float


def marginalise_scale(scale: Quadrature, conditional: Callable[[Array], Normals]) -> MixtureMarginals:
    """Integrate a log scale out of quantities that are normal given it.

    Parameters
    ----------
    scale
        The distribution of the log scale.
    conditional
        Maps values of the log scale to the quantities' means and variances, each as (quantity, value).
    """
    typical = conditional(scale.table.from_score(np.array([-2.0, 0.0, 2.0])))
    points = np.hstack([typical.from_score(score) for score in (-1.5, 0.5)])

    def compute_probabilities(rule: QuadratureRule) -> Array:
        normals = conditional(rule.nodes)
        return np.array([special.ndtr(normals.to_score(point[:, None])) @ rule.weights for point in points.T])

    width_factor = min(1.0, float(np.ptp(scale.table.from_score([-2.0, 2.0]))))
    for coarse, fine in pairwise(scale.create_rule(width_factor * width) for width in CELL_WIDTHS):
        error = float(np.abs(compute_probabilities(fine) - compute_probabilities(coarse)).max())
        if error < TOLERANCE:
            break
    rule = coarse if error < TOLERANCE else fine
    nodes, weights = rule.nodes[rule.weights > 0], rule.weights[rule.weights > 0]
    return MixtureMarginals([NormalMixture(weights, Normals(*moments)) for moments in zip(*conditional(nodes))], error)


def partition_modes(name: str, marginal: Marginal, valleys: Sequence[float], labels: Sequence[str]) -> tuple[Mode, ...]:
    """Split quantity `name` at `valleys` into modes with these `labels`. Fewer than two modes give ()."""

    def create_mode(label: str, low: float, high: float) -> Mode:
        probability = float(np.diff(marginal.cdf([low, high]))[0])
        return Mode(label, probability, lambda draws: (draws[name] > low) & (draws[name] <= high))

    all_modes = [create_mode(label, *limits) for label, limits in zip(labels, pairwise([-inf, *valleys, inf]))]
    modes = tuple(mode for mode in all_modes if mode.probability >= MIN_MODE_PROBABILITY)
    return modes if len(modes) > 1 else ()


def find_scale_modes(name: str, marginal: Marginal, log_scale: Quadrature) -> tuple[Mode, ...]:
    """Find the modes of the scale `name`, which may have several when the prior and the data conflict."""
    valleys = np.exp(log_scale.valleys)
    labels = [f"the mode with {name} below {valley:.3g}" for valley in valleys[:1]]
    labels += [f"the mode with {name} from {low:.3g} to {high:.3g}" for low, high in pairwise(valleys)]
    labels += [f"the mode with {name} above {valley:.3g}" for valley in valleys[-1:]]
    return partition_modes(name, marginal, list(valleys), labels)
