"""Small MCMC kernels, correct and faulty, that advance many chains at once.

Each returns draws by name, as (chain, draw) arrays, started from the exact posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from ...analytic.distributions.scores import Array
from ...analytic.posterior import Posterior
from ..draws.record import Arrays

Shape = tuple[int, int]


@dataclass(frozen=True)
class Target:
    """The posterior in unconstrained coordinates: positive parameters as logs, all in units of about one sd."""

    posterior: Posterior

    @cached_property
    def _coordinates(self) -> list[tuple[str, bool, float, float]]:
        """For each parameter: its name, whether it is log-transformed, and its centre and scale."""
        coordinates = []
        for name in self.posterior.parameters:
            marginal = self.posterior.marginal(name)
            points = marginal.from_score([-1, 0, 1])
            low, centre, high = np.log(points) if marginal.positive else points
            coordinates.append((name, marginal.positive, centre, (high - low) / 2))
        return coordinates

    def constrain(self, x: Array) -> Arrays:
        return {
            name: np.exp(centre + scale * row) if is_log else centre + scale * row
            for (name, is_log, centre, scale), row in zip(self._coordinates, x)
        }

    def sample_start(self, chains: int, rng: Generator) -> Array:
        draws = self.posterior.draw(chains, rng)
        return np.array(
            [
                ((np.log(draws[name]) if is_log else draws[name]) - centre) / scale
                for name, is_log, centre, scale in self._coordinates
            ]
        )

    def logp(self, x: Array, jacobian: bool = True) -> Array:
        log_jacobian = sum(scale * row for (_, is_log, _, scale), row in zip(self._coordinates, x) if is_log)
        return self.posterior.log_density(self.constrain(x)) + jacobian * log_jacobian


def _run_chains(target: Target, shape: Shape, rng: Generator, step: Callable[[Array], Array]) -> Arrays:
    x = target.sample_start(shape[0], rng)
    path = np.empty((shape[1], *x.shape))
    for state in path:
        state[:] = x = step(x)
    return target.constrain(np.ascontiguousarray(np.moveaxis(path, 0, -1)))


def sample_ar1(shape: tuple[int, ...], rho: float, rng: Generator) -> Array:
    """Return standard normal AR(1) series with autocorrelation `rho` along the last axis."""
    from scipy.signal import lfilter

    innovations = rng.standard_normal(shape)
    innovations[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], innovations)


def sample_autocorrelated(
    posterior: Posterior, shape: Shape, rng: Generator, rho: float, slow_fraction: float = 0, slow_rho: float = 0.99
) -> Arrays:
    """Return exact draws whose scores are AR(1). `slow_fraction` of their variance is an AR(1) at `slow_rho`."""
    size = (len(posterior.parameters), *shape)
    scores = sample_ar1(size, rho, rng)
    if slow_fraction:
        scores = np.sqrt(1 - slow_fraction) * scores + np.sqrt(slow_fraction) * sample_ar1(size, slow_rho, rng)
    return posterior.from_scores(scores)


def sample_random_walk(
    posterior: Posterior,
    shape: Shape,
    rng: Generator,
    step: float,
    power: float = 1,
    bias: float = 0,
    jacobian: bool = True,
) -> Arrays:
    """Run Metropolis. A ratio raised to a `power`, proposals with a `bias`, or no `jacobian` make it incorrect."""
    target = Target(posterior)

    def advance(x: Array) -> Array:
        proposal = x + step * (rng.standard_normal(x.shape) + bias)
        log_ratio = target.logp(proposal, jacobian) - target.logp(x, jacobian)
        return np.where(np.log(rng.random(shape[0])) < power * log_ratio, proposal, x)

    return _run_chains(target, shape, rng, advance)


def sample_unadjusted_langevin(posterior: Posterior, shape: Shape, rng: Generator, step: float) -> Arrays:
    """Iterate x + step^2 / 2 grad log p + step N(0, I), with no Metropolis step to remove its bias."""
    target = Target(posterior)
    offsets = 1e-5 * np.eye(len(posterior.parameters))[:, :, None]

    def advance(x: Array) -> Array:
        gradient = np.array([target.logp(x + offset) - target.logp(x - offset) for offset in offsets]) / 2e-5
        return x + step**2 / 2 * np.clip(gradient, -20, 20) + step * rng.standard_normal(x.shape)

    return _run_chains(target, shape, rng, advance)


def sample_stretch_move(posterior: Posterior, shape: Shape, rng: Generator, walkers: int) -> Arrays:
    """Run Goodman and Weare's (2010) move. Each `walkers` consecutive chains are one ensemble, updated by halves."""
    target, chain = Target(posterior), np.arange(shape[0])

    def advance(x: Array) -> Array:
        x = x.copy()
        for parity in (0, 1):
            moving = chain[parity::2]
            partner = x[:, moving - moving % walkers + 2 * rng.integers(walkers // 2, size=len(moving)) + 1 - parity]
            z = (1 + rng.random(len(moving))) ** 2 / 2
            proposal = partner + z * (x[:, moving] - partner)
            log_ratio = (len(x) - 1) * np.log(z) + target.logp(proposal) - target.logp(x[:, moving])
            x[:, moving] = np.where(np.log(rng.random(len(moving))) < log_ratio, proposal, x[:, moving])
        return x

    return _run_chains(target, shape, rng, advance)
