"""Correct samplers whose draws are rounded, resampled, discrete, or strongly autocorrelated."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ...analytic.distributions.discrete import Categorical
from ...analytic.marginals import Normal, gamma
from ...analytic.posterior import Posterior
from ...analytic.posteriors.independent import Independent
from ...analytic.posteriors.regression import Regression
from ...analytic.posteriors.weighted import WeightedDraws
from ...analytic.stats import Design
from ..cases.case import Case
from ..cases.family import Family
from ..draws.record import Arrays
from .kernels import Shape


def create_case(name: str, posterior: Posterior) -> Case:
    return Case(Family(name, lambda: posterior), name=name)


def _create_poisson(mean: float) -> Categorical:
    masses = np.cumprod(np.append(1, mean / np.arange(1, 60)))
    return Categorical(masses / masses.sum())


COUNTS = create_case(
    "a count, an indicator and a rate",
    Independent({"k": _create_poisson(3), "on": Categorical(np.array([0.9, 0.1])), "rate": gamma(4, 2)}),
)
EIGHT_MEANS = create_case("eight independent means", Independent({f"m[{k}]": Normal(k, 1 + k) for k in range(8)}))
_YEARS = np.arange(1990.0, 2021)
YEARS = Case(
    "regression",
    Design(np.column_stack([np.ones(31), _YEARS]), 0.02 * _YEARS + np.sin(_YEARS), ("Intercept", "year")),
    name="a trend over 1990 to 2020",
)


def sample_exact(posterior: Posterior, shape: Shape, rng: Generator) -> Arrays:
    return dict(posterior.draw(shape, rng))


def create_rounding_kernel(round_values: Callable[[np.ndarray], np.ndarray], *forms: str) -> Callable[..., Arrays]:
    """Create a kernel of exact draws with these further `forms`, each passed through `round_values`."""

    def sample(posterior: Posterior, shape: Shape, rng: Generator) -> Arrays:
        draws = sample_exact(posterior, shape, rng)
        return {name: round_values(posterior.get_values(name, draws)) for name in (*draws, *forms)}

    return sample


def round_to_six_digits(x: np.ndarray) -> np.ndarray:
    scale = 10 ** (5 - np.floor(np.log10(np.abs(x))))
    return np.rint(x * scale) / scale


def sample_particles(posterior: Posterior, shape: Shape, rng: Generator) -> Arrays:
    """Resample each chain with replacement from as many weighted draws of a proposal that is 1.5 times as wide."""
    scores = 1.5 * rng.standard_normal((len(posterior.parameters), *shape))
    weights = np.exp((scores**2).sum(axis=0) * (1 / 1.5**2 - 1) / 2)
    indices = np.array(
        [rng.choice(shape[1], shape[1], p=chain_weights / chain_weights.sum()) for chain_weights in weights]
    )
    return posterior.from_scores(np.take_along_axis(scores, indices[None], axis=2))


def sample_lazy(posterior: Posterior, shape: Shape, rng: Generator, move_probability: float) -> Arrays:
    """Redraw each parameter with `move_probability` at each step. The parameters must be independent."""
    proposals = sample_exact(posterior, shape, rng)
    last_moves = {
        name: np.maximum.accumulate(np.arange(shape[1]) * (rng.random(shape) < move_probability), axis=1)
        for name in proposals
    }
    return {name: np.take_along_axis(values, last_moves[name], axis=1) for name, values in proposals.items()}


def sample_single_site_gibbs(posterior: Regression, shape: Shape, rng: Generator) -> Arrays:
    """Run Gibbs sampling on a regression under the flat prior, one coefficient at a time, from exact draws."""
    start, precision = posterior.draw(shape[0], rng), posterior.root.T @ posterior.root
    errors = np.array([start[name] for name in posterior.parameters[1:]]) - posterior.beta[:, None]
    path = np.empty((len(posterior.parameters), *shape))
    for step in range(shape[1]):
        squares = posterior.nu * posterior.sigma_sq + ((posterior.root @ errors) ** 2).sum(axis=0)
        variance = squares / rng.chisquare(posterior.nu + len(errors), shape[0])
        for k, row in enumerate(precision):
            errors[k] += rng.normal(-(row @ errors) / row[k], np.sqrt(variance / row[k]))
        path[:, :, step] = [variance, *(errors + posterior.beta[:, None])]
    return dict(zip(posterior.parameters, path))


def create_weighted_reference(posterior: Posterior, rng: Generator, size: int = 20_000) -> WeightedDraws:
    """Return an importance-sampling reference for `posterior`. The default `size` gives the largest error in use."""
    scores = 1.1 * rng.standard_normal((len(posterior.parameters), size))
    return WeightedDraws(posterior.from_scores(scores), np.exp((scores**2).sum(axis=0) * (1 / 1.1**2 - 1) / 2))
