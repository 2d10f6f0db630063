"""Importance sampling's proposal: a mixture of multivariate Student t's, drawn by scrambled Sobol points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import lgamma, log, pi

import numpy as np
from scipy import special

from ..distributions.scores import Array, gamma_from_score
from .compression import NO_COMPRESSION, TailCompression
from .laplace import Laplace

# The degrees of freedom that a fitted component may take.
DEGREES_OF_FREEDOM = (1.0, 2.0, 4.0, 8.0, 16.0, 40.0, 100.0)
# This fraction of the points is drawn with wide, heavy tails. That bounds the weights wherever the posterior's tails
# are lighter (Hesterberg 1995, "Weighted average importance sampling and defensive mixture distributions").
DEFENSIVE_WEIGHT = 1 / 7
DEFENSIVE_DF = 2.0
DEFENSIVE_WIDTH = 1.3
# No component gets less than this fraction of an equal weight, so that a mode of little mass is still measured.
MIN_RELATIVE_WEIGHT = 1 / 8
# Enough steps of EM for a start that is already close.
EM_STEPS = 8
SOBOL_BITS = 30
# This many points stay in the processor's cache while every component is evaluated.
CACHED_POINT_COUNT = 4096


@dataclass(frozen=True, eq=False)
class Component:
    """t_df(centre, scale @ scale.T), with its `weight` in the mixture."""

    centre: Array
    scale: Array
    df: float
    weight: float

    @cached_property
    def _whitener(self) -> Array:
        return np.linalg.inv(self.scale).T

    def whiten(self, points: Array) -> Array:
        return (points - self.centre) @ self._whitener

    def logpdf(self, points: Array) -> Array:
        """Return the log of the density times `weight`."""
        whitened = self.whiten(points)
        squares = np.einsum("...i,...i", whitened, whitened)
        return _compute_standard_t_logpdf(squares, len(self.centre), self.df) + self._log_factor

    @cached_property
    def _log_factor(self) -> float:
        return log(self.weight) - float(np.linalg.slogdet(self.scale)[1])

    def transform_normals(self, normals: Array) -> Array:
        """Map rows of standard normals to draws. Each keeps its direction and the quantile of its length."""
        with np.errstate(divide="ignore"):
            log_squares = np.log(np.einsum("...i,...i", normals, normals))
        radial_factors = np.exp(np.interp(log_squares, *_tabulate_radial_factors(len(self.centre), self.df)))
        return self.centre + (normals * radial_factors[..., None]) @ self.scale.T


def _compute_standard_t_logpdf(squares: Array, dimension: int, df: float) -> Array:
    """Return the log density of a t with the identity as its scale, at points of these squared lengths."""
    constant = lgamma((df + dimension) / 2) - lgamma(df / 2) - dimension * log(df * pi) / 2
    return constant - (df + dimension) / 2 * np.log(1 + squares / df)


@cache
def _tabulate_radial_factors(dimension: int, df: float) -> tuple[Array, Array]:
    """Return the log of a normal's squared length, and the log of the factor that maps it to a t's at that quantile.

    For a t, r^2 / (r^2 + df) is Beta(size / 2, df / 2). Knots 0.005 apart in score keep the error near 1e-6.
    """
    scores = np.linspace(-7, 7, 2801)
    normal_squares = 2 * gamma_from_score(dimension / 2, scores)
    lower_tails, upper_tails = special.ndtr(scores), special.ndtr(-scores)
    a, b = dimension / 2, df / 2
    beta_quantiles = np.where(scores < 0, special.betaincinv(a, b, lower_tails), special.betainccinv(a, b, upper_tails))
    complements = np.where(scores < 0, 1 - beta_quantiles, special.betaincinv(b, a, upper_tails))
    return np.log(normal_squares), np.log(df * beta_quantiles / complements / normal_squares) / 2


Mixture = Sequence[Component]


def evaluate_mixture(mixture: Mixture, points: Array) -> Array:
    """Return the log of the sum of each component's density times its weight, at points of any leading shape."""
    rows, values = points.reshape(-1, points.shape[-1]), []
    for batch in np.array_split(rows, len(rows) // CACHED_POINT_COUNT + 1):
        log_terms = np.array([component.logpdf(batch) for component in mixture])
        values.append((maxima := log_terms.max(axis=0)) + np.log(np.exp(log_terms - maxima).sum(axis=0)))
    return np.concatenate(values).reshape(points.shape[:-1])


def create_mixture(peaks: Sequence[Laplace]) -> Mixture:
    """Return one component for each of `peaks`, weighted by its mass."""
    weights = np.maximum(special.softmax([peak.log_mass for peak in peaks]), np.finfo(float).tiny)
    df = max(8, len(peaks[0].mode))  # in many dimensions a heavy tail wastes most points
    return [Component(peak.mode, peak.scale, df, weight) for peak, weight in zip(peaks, weights)]


def add_defensive_components(mixture: Mixture) -> Mixture:
    """Return `mixture` with a lower bound on each weight, and a wide, heavy-tailed copy of each component."""
    min_weight = MIN_RELATIVE_WEIGHT / len(mixture)
    floored = [replace(component, weight=max(component.weight, min_weight)) for component in mixture]
    return floored + [
        Component(base.centre, DEFENSIVE_WIDTH * base.scale, min(DEFENSIVE_DF, base.df), DEFENSIVE_WEIGHT * base.weight)
        for base in floored
    ]


def split_components(mixture: Mixture, points: Array, weights: Array, count: int) -> Mixture:
    """Add up to `count` components to `mixture`, each at the point of largest weight of an existing one (after
    Hoogerheide, Opschoor and van Dijk 2012, "A class of adaptive importance sampling weighted EM algorithms for
    efficient and robust posterior and predictive simulation")."""
    owners = np.argmax([component.logpdf(points) for component in mixture], axis=0)
    added: dict[int, Component] = {}
    for index in np.argsort(-weights)[: 8 * count]:
        if len(added) < count and owners[index] not in added:
            owner = mixture[owners[index]]
            added[owners[index]] = replace(owner, centre=points[index], weight=owner.weight / 4)
    return [*mixture, *added.values()]


def fit_mixture(mixture: Mixture, points: Array, weights: Array) -> Mixture:
    """Refit `mixture` to `points`, whose `weights` sum to 1, by weighted EM (Cappe, Douc, Guillin, Marin and Robert
    2008, "Adaptive importance sampling in general mixture classes")."""
    for step in range(EM_STEPS):
        responsibilities = special.softmax([component.logpdf(points) for component in mixture], axis=0)
        mixture = [
            _refit_component(component, points, responsibility * weights, choose_df=step == EM_STEPS // 2)
            for component, responsibility in zip(mixture, responsibilities)
        ]
    return mixture


def _refit_component(component: Component, points: Array, weights: Array, choose_df: bool) -> Component:
    """Apply the M step to one component. `weights` include its responsibilities."""
    total_weight, dimension = float(weights.sum()), points.shape[1]
    if total_weight < np.finfo(float).eps:
        return component
    weights, whitened = weights / total_weight, component.whiten(points)
    squares = np.einsum("pi,pi->p", whitened, whitened)
    if choose_df:
        df = max(DEGREES_OF_FREEDOM, key=lambda df: weights @ _compute_standard_t_logpdf(squares, dimension, df))
        component = replace(component, df=df)
    em_weights = weights * (component.df + dimension) / (component.df + squares)
    em_weights /= em_weights.sum()
    shift = em_weights @ whitened
    scatter = ((whitened - shift).T * em_weights) @ (whitened - shift)
    scatter_weight = 1 / (1 + dimension * float(weights @ weights))  # the old scale counts as a point per dimension
    cholesky = np.linalg.cholesky(scatter_weight * scatter + (1 - scatter_weight) * np.eye(dimension))
    axes, lengths, _ = np.linalg.svd(component.scale @ cholesky)
    return Component(component.centre + component.scale @ shift, axes * lengths, component.df, total_weight)


class SobolNormals:
    """Independently scrambled Sobol sequences, as standard normals (Owen 1997, "Scrambled net variance for integrals
    of smooth functions"). Several streams use them, each under a separate random digital shift, since scrambling a
    sequence takes longer than drawing from it."""

    def __init__(self, dimension: int, scramble_count: int, stream_count: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc

        self._engines = [qmc.Sobol(dimension, bits=SOBOL_BITS, seed=rng) for _ in range(scramble_count)]
        self._shifts = rng.integers(2**SOBOL_BITS, size=(stream_count, scramble_count, 1, dimension), dtype=np.uint32)
        self._integers = np.empty((scramble_count, 0, dimension), dtype=np.uint32)

    def get_normals(self, stream: int, start: int, stop: int) -> Array:
        """Return points `start` to `stop` of one stream, as (scramble, point, dimension)."""
        if (missing_count := stop - self._integers.shape[1]) > 0:
            uniforms = np.stack([engine.random(missing_count) for engine in self._engines])
            self._integers = np.hstack([self._integers, (uniforms * 2**SOBOL_BITS).astype(np.uint32)])
        return special.ndtri(((self._integers[:, start:stop] ^ self._shifts[stream]) + 0.5) / 2**SOBOL_BITS)


@dataclass(frozen=True, eq=False)
class Proposal:
    """A `mixture` in the space that `compression` maps to. It is empty if there are no coordinates."""

    mixture: Mixture
    compression: TailCompression

    def logpdf(self, points: Array) -> Array:
        if not self.mixture:
            return np.zeros(points.shape[:-1])
        compressed = self.compression.compress(points)
        return evaluate_mixture(self.mixture, compressed) - self.compression.compute_log_jacobian(compressed)


class ScrambledPoints:
    """A sampler of a mixture, whose first draw has about `point_count` points in each scramble.

    Each component draws a fixed number from separate Sobol sequences. That is a power of 2, at which such points are
    balanced, and the weights are rounded to match. The mixture lies in the space that `compression` maps to.
    """

    def __init__(
        self,
        mixture: Mixture,
        point_count: int,
        scramble_count: int,
        rng: np.random.Generator,
        compression: TailCompression = NO_COMPRESSION,
    ) -> None:
        self._compression = compression
        weights = np.array([component.weight for component in mixture])
        self._scramble_count, self._point_count = scramble_count, point_count
        self._component_counts = 2 ** np.rint(np.log2(np.maximum(point_count * weights / weights.sum(), 1))).astype(int)
        self._normals = SobolNormals(len(mixture[0].centre), scramble_count, len(mixture), rng) if mixture else None
        self._multiple = 0
        weights = self._component_counts / self._component_counts.sum()
        self.mixture = [replace(component, weight=weight) for component, weight in zip(mixture, weights)]

    def draw_next(self) -> Array:
        """Draw as many points as have been drawn so far, which doubles the sample, as (scramble, point, coordinate)."""
        start, stop = self._multiple, max(2 * self._multiple, 1)
        self._multiple = stop
        if self._normals is None:  # there are no coordinates
            return np.empty((self._scramble_count, (stop - start) * self._point_count, 0))
        blocks = [
            component.transform_normals(self._normals.get_normals(stream, start * count, stop * count))
            for stream, (component, count) in enumerate(zip(self.mixture, self._component_counts.tolist()))
        ]
        return self._compression.expand(np.concatenate(blocks, axis=1))

    def logpdf(self, points: Array) -> Array:
        return self.proposal.logpdf(points)

    @property
    def proposal(self) -> Proposal:
        """The distribution that `draw_next` samples."""
        return Proposal(self.mixture, self._compression)
