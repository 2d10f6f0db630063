"""Distributions whose shapes are hard to sample. They take no data and no prior."""

from collections.abc import Callable
from typing import Any, Self

from ...analytic.posterior import Posterior
from ...analytic.posteriors import geometry
from ..cases.data import Data
from ..cases.family import Family
from ..errors import InputError


class NoData(Data):
    options = ()

    @classmethod
    def from_value(cls, value: Any, **options: Any) -> Self:
        if value is not None:
            raise InputError("this model is a fixed distribution, and takes no data")
        return cls()

    @classmethod
    def from_file(cls, file: Any, **options: Any) -> Self:
        return cls.from_value(file)

    @classmethod
    def from_statistics(cls, statistics: Any) -> Self:
        return cls.from_value(statistics)


def _create_family(name: str, posterior: Callable[[], Posterior], about: str) -> Family:
    model = f"exactcheck.models.geometry:{name.replace('-', '_')}"
    return Family(name, posterior, model, priors=((),), data=NoData, about=about)


FAMILIES = (
    _create_family(
        "funnel",
        geometry.Funnel,
        "Neal's funnel tests whether a sampler copes with a scale that varies a thousandfold, "
        "so that no one step size suits both the neck and the mouth.",
    ),
    _create_family(
        "banana",
        geometry.Banana,
        "The banana tests whether a sampler follows a thin, curved ridge to its ends, "
        "where no one mass matrix fits it.",
    ),
    _create_family(
        "correlated-normal",
        geometry.build_correlated_normal,
        "A normal of 100 dimensions, whose covariance has condition number 10,000, tests long trajectories "
        "along correlations that a diagonal mass matrix cannot remove.",
    ),
    _create_family(
        "independent-normal",
        geometry.build_independent_normal,
        "A standard normal of 1,000 dimensions tests how a sampler scales with dimension alone.",
    ),
    _create_family(
        "cauchy",
        geometry.build_cauchy,
        "The Cauchy distribution tests whether a sampler reaches, and comes back from, tails so heavy "
        "that there is no mean.",
    ),
    _create_family(
        "near-modes",
        lambda: geometry.TwoModes(distance=4),
        "Two modes 4 sds apart, with 30% and 70% of the mass, test whether a sampler crosses a shallow valley "
        "often enough to weigh them.",
    ),
    _create_family(
        "far-modes",
        lambda: geometry.TwoModes(distance=20),
        "Two modes 20 sds apart, with 30% and 70% of the mass, test whether a sampler can find and weigh "
        "modes that no local step joins.",
    ),
    _create_family(
        "at-a-bound",
        geometry.build_boundary_beta,
        "A probability whose density is infinite at 0 tests a bounded space, "
        "with a tenth of the mass piled within 3.3e-7 of the bound.",
    ),
    _create_family(
        "sparse-simplex",
        geometry.build_sparse_simplex,
        "Ten probabilities, seven of them spread over many orders of magnitude near 0, "
        "test the transform of a simplex along its edges.",
    ),
)
