"""Two Metropolis-adjusted Hamiltonian kernels with different dynamics. Arrays are (chain, coordinate)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..distributions.scores import Array

# The error in the energy at which a trajectory is divergent, as in Stan.
MAX_ENERGY_ERROR = 1000.0


@dataclass(frozen=True, eq=False)
class ChainStates:
    positions: Array
    log_densities: Array
    gradients: Array


@dataclass(frozen=True, eq=False)
class Transition:
    """The next `states`, with each chain's acceptance probability, and whether its trajectory diverged."""

    states: ChainStates
    acceptance: Array
    is_divergent: Array


class Kernel(ABC):
    """Alternates kicks of the momentum with drifts of the position. Each coordinate moves at a speed of about 1."""

    @abstractmethod
    def draw_momenta(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def kick(self, momenta: Array, gradients: Array, durations: Array) -> tuple[Array, Array]:
        """Return the momenta after `durations` under constant `gradients`, and the change in kinetic energy."""

    def make_transition(
        self,
        evaluate: Callable[[Array], Array],
        compute_gradient: Callable[[Array], Array],
        states: ChainStates,
        step_sizes: Array,
        step_count: int,
        rng: np.random.Generator,
    ) -> Transition:
        """Take `step_count` steps of each chain's size in `step_sizes`, and accept or reject the end."""
        steps, positions, gradients = step_sizes[:, None], states.positions, states.gradients
        momenta, energy_errors = self.kick(self.draw_momenta(positions.shape, rng), gradients, steps / 2)
        for step in range(step_count):
            positions = positions + steps * momenta
            # An overflowed trajectory is rejected in any case. Its start is a point at which the density is defined.
            if (has_overflowed := ~np.isfinite(energy_errors)).any():
                positions[has_overflowed] = states.positions[has_overflowed]
            gradients = compute_gradient(positions)
            momenta, changes = self.kick(momenta, gradients, steps if step < step_count - 1 else steps / 2)
            energy_errors += changes
        log_densities = evaluate(positions)
        energy_errors += states.log_densities - log_densities
        acceptance = np.where(np.isfinite(energy_errors), np.exp(-np.maximum(energy_errors, 0)), 0)
        is_accepted = rng.random(len(positions)) < acceptance
        next_states = ChainStates(
            np.where(is_accepted[:, None], positions, states.positions),
            np.where(is_accepted, log_densities, states.log_densities),
            np.where(is_accepted[:, None], gradients, states.gradients),
        )
        return Transition(next_states, acceptance, ~(energy_errors < MAX_ENERGY_ERROR))


class NewtonianKernel(Kernel):
    """Hamiltonian Monte Carlo with the leapfrog integrator (Neal 2011, "MCMC using Hamiltonian dynamics")."""

    def draw_momenta(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.standard_normal(shape)

    def kick(self, momenta: Array, gradients: Array, durations: Array) -> tuple[Array, Array]:
        impulses = durations * gradients
        return momenta + impulses, np.vecdot(impulses, momenta + impulses / 2)


class IsokineticKernel(Kernel):
    """The gradient turns the momentum, and never changes its length (Robnik, Cohn-Gordon and Seljak 2025, "Metropolis
    adjusted microcanonical Hamiltonian Monte Carlo"). It needs at least two coordinates."""

    def draw_momenta(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return _rescale_to_unit_speed(rng.standard_normal(shape))

    def kick(self, momenta: Array, gradients: Array, durations: Array) -> tuple[Array, Array]:
        dimension = momenta.shape[1]
        speed, magnitudes = dimension**0.5, np.sqrt(np.vecdot(gradients, gradients))[:, None]
        directions = gradients / np.maximum(magnitudes, np.finfo(float).tiny)
        cosines = np.vecdot(momenta, directions)[:, None] / speed
        rapidities = durations * speed * magnitudes / (dimension - 1)
        decays = np.exp(-rapidities)
        turned = speed * (1 - decays) * (1 + decays + cosines * (1 - decays)) * directions + 2 * decays * momenta
        changes = (dimension - 1) * (rapidities + np.log((1 + cosines + (1 - cosines) * decays**2) / 2))
        return _rescale_to_unit_speed(turned), changes[:, 0]


def _rescale_to_unit_speed(momenta: Array) -> Array:
    return momenta * np.sqrt(momenta.shape[1] / np.vecdot(momenta, momenta))[:, None]
