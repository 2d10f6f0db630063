"""A model's density in the coordinates that the chains move in: standardised, and then whitened."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..distributions.scores import Array
from ..integration.laplace import evaluate_log_density
from ..log_density import LogDensity
from .kernels import ChainStates
from .standardization import Linearization, Standardization, fit_standardizations
from .whitening import Whitening, fit_whitening


@dataclass(frozen=True, eq=False)
class Parameterization:
    """A position is unwhitened, and then restored by each of `standardizations`, to give a point of `density`."""

    density: LogDensity
    standardizations: Sequence[Standardization]
    whitening: Whitening

    def convert_to_points(self, positions: Array) -> Array:
        return self._restore(positions)[0]

    def create_states(self, points: Array) -> ChainStates:
        for standardization in reversed(self.standardizations):
            points = standardization.standardize(points)
        positions = self.whitening.whiten(points)
        return ChainStates(positions, self.evaluate(positions), self.compute_gradient(positions))

    def evaluate(self, positions: Array) -> Array:
        """Return the log density, up to a constant, or -inf where it is undefined."""
        points, steps = self._restore(positions)
        log_jacobians = sum(np.log(linearization.sds).sum(axis=1) for _, linearization in steps)
        return evaluate_log_density(self.density.evaluate, points) + log_jacobians

    def compute_gradient(self, positions: Array) -> Array:
        points, steps = self._restore(positions)
        gradients = self.density.compute_gradient(points)
        for standardization, step in zip(reversed(self.standardizations), reversed(steps)):
            gradients = standardization.pull_back(gradients, *step)
        return self.whitening.pull_back(gradients)

    def _restore(self, positions: Array) -> tuple[Array, list[tuple[Array, Linearization]]]:
        points, steps = self.whitening.unwhiten(positions), []
        for standardization in self.standardizations:
            points, linearization = standardization.restore(points)
            steps.append((points, linearization))
        return points, steps


def fit_parameterization(
    density: LogDensity, points: Array, is_hierarchical: bool, rng: np.random.Generator
) -> Parameterization:
    """Fit to the draws `points`. Unless `is_hierarchical`, the map is linear."""
    gradients = density.compute_gradient(points)
    standardizations = fit_standardizations(density.free_variables, points, gradients) if is_hierarchical else []
    for standardization in reversed(standardizations):
        gradients = standardization.pull_back(gradients, points, standardization.linearize(points))
        points = standardization.standardize(points)
    return Parameterization(density, standardizations, fit_whitening(points, gradients, rng))
