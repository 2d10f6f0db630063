"""Distributions whose shapes are hard to sample. They have no data, and each density is normalised."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import log, pi

import numpy as np
from scipy import special

from ..distributions.beta import Beta
from ..distributions.mixture import NormalMixture, Normals, partition_modes
from ..distributions.scores import Array
from ..marginals import Marginal, Normal, StudentT
from ..posterior import DrawArrays, Mode, Posterior
from ..variables import get_element_names
from .dirichlet_multinomial import Dirichlet
from .independent import Independent

# The trapezoid rule over a standard normal. Its error falls exponentially with the step, and at this one is
# below 1e-9 for the mixtures here.
STEP = 0.05
STANDARD_NODES = np.arange(-11, 11 + STEP / 2, STEP)
STANDARD_WEIGHTS = special.softmax(-(STANDARD_NODES**2) / 2)


def _get_vector_names(length: int) -> tuple[str, ...]:
    return get_element_names("x", [range(length)])


class _NormalGivenNormal(Posterior):
    """The first parameter is N(0, `first_sd`^2). Given it, the others are independent, with one normal distribution."""

    log_evidence = 0.0
    kind = "integrated"
    method = "a closed form, with the trapezoid rule for the marginals"
    first_sd: float

    @abstractmethod
    def condition_others(self, first: Array) -> Normals: ...

    @cached_property
    def error(self) -> float:  # type: ignore[override]
        return self._mixture.error

    @cached_property
    def _mixture(self) -> NormalMixture:
        return NormalMixture(STANDARD_WEIGHTS, self.condition_others(self.first_sd * STANDARD_NODES))

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        first, *others = self.parameters
        return {first: Normal(0, self.first_sd**2), **dict.fromkeys(others, self._mixture)}

    def log_density(self, draws: DrawArrays) -> Array:
        first, *others = (draws[name] for name in self.parameters)
        others_log_density = self.condition_others(first).logpdf(np.array(others)).sum(axis=0)
        return self.marginal(self.parameters[0]).logpdf(first) + others_log_density

    def to_scores(self, draws: DrawArrays) -> Array:
        first, *others = (draws[name] for name in self.parameters)
        return np.concatenate([[first / self.first_sd], self.condition_others(first).to_score(np.array(others))])

    def from_scores(self, scores: Array) -> dict[str, Array]:
        first = self.first_sd * scores[0]
        return dict(zip(self.parameters, [first, *self.condition_others(first).from_score(scores[1:])]))


class Funnel(_NormalGivenNormal):
    """v ~ N(0, 3^2), and nine x_i | v ~ N(0, e^v) (Neal 2003, "Slice sampling")."""

    parameters = ("v", *_get_vector_names(9))
    first_sd = 3.0

    def condition_others(self, first: Array) -> Normals:
        return Normals(np.zeros_like(first), np.exp(first))


class Banana(_NormalGivenNormal):
    """x ~ N(0, 10^2), and y | x ~ N(0.03 (x^2 - 100), 1), after Haario, Saksman and Tamminen (1999)."""

    parameters = ("x", "y")
    first_sd = 10.0

    def condition_others(self, first: Array) -> Normals:
        return Normals(0.03 * (first**2 - 100), np.ones_like(first))


@dataclass(frozen=True, eq=False)
class CorrelatedNormal(Posterior):
    """N(0, A diag(`variances`) A'), where the columns of A, `axes`, are orthonormal."""

    axes: Array
    variances: Array

    log_evidence = 0.0

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return _get_vector_names(len(self.variances))

    @cached_property
    def score_names(self) -> tuple[str, ...]:
        return tuple(f"principal axis {k + 1} of x" for k in range(len(self.variances)))

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        marginal_variances = self.axes**2 @ self.variances
        return {name: Normal(0, float(variance)) for name, variance in zip(self.parameters, marginal_variances)}

    def log_density(self, draws: DrawArrays) -> Array:
        log_determinant = np.log(self.variances).sum()
        return -((self.to_scores(draws) ** 2).sum(axis=0) + log_determinant + len(self.variances) * log(2 * pi)) / 2

    def to_scores(self, draws: DrawArrays) -> Array:
        x = np.array([draws[name] for name in self.parameters])
        return np.tensordot((self.axes / np.sqrt(self.variances)).T, x, axes=1)

    def from_scores(self, scores: Array) -> dict[str, Array]:
        return dict(zip(self.parameters, np.tensordot(self.axes * np.sqrt(self.variances), scores, axes=1)))


class _Normalised(Independent):
    log_evidence = 0.0


class TwoModes(_Normalised):
    """x ~ 0.3 N(-`distance` / 2, 1) + 0.7 N(`distance` / 2, 1)."""

    def __init__(self, distance: float) -> None:
        components = Normals(np.array([-distance / 2, distance / 2]), np.ones(2))
        mixture = NormalMixture(np.array([0.3, 0.7]), components)
        super().__init__({"x": mixture})
        self.method, self.error = "a table of the closed form", mixture.error

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        return partition_modes("x", self.marginal("x"), [0.0], ["the left mode", "the right mode"])


def build_correlated_normal(dimension: int = 100, condition: float = 1e4) -> CorrelatedNormal:
    """Build a normal whose variances fall geometrically from `condition` to 1 along the cosine basis vectors.

    Every axis spreads over all the coordinates, so rescaling the coordinates does not help.
    """
    cosine_basis = np.cos(pi / dimension * np.outer(np.arange(dimension) + 0.5, np.arange(dimension)))
    return CorrelatedNormal(cosine_basis / np.linalg.norm(cosine_basis, axis=0), np.geomspace(condition, 1, dimension))


def build_independent_normal(dimension: int = 1000) -> Independent:
    """Build a standard normal of `dimension` independent coordinates."""
    return _Normalised(dict.fromkeys(_get_vector_names(dimension), Normal(0, 1)))


def build_cauchy() -> Independent:
    """Build the standard Cauchy distribution, which is Student's t with one degree of freedom."""
    return _Normalised({"x": StudentT(df=1, location=0, scale_sq=1)})


def build_boundary_beta() -> Independent:
    """Build the posterior after no success in 20 trials, under a Beta(0.2, 0.2) prior."""
    return _Normalised({"theta": Beta(0.2, 20.2)})


def build_sparse_simplex() -> Dirichlet:
    """Build the posterior after twenty counts in three of ten categories, under a Dirichlet(0.1) prior."""
    counts = np.array([0, 0, 7, 0, 0, 1, 0, 0, 0, 12])
    return Dirichlet(0.1 + counts, tuple(map(str, range(10))), log_evidence=0.0)
