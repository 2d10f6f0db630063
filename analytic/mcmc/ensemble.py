"""Chains of one kernel that step together, so that the density is evaluated in batches, and their warm-up."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from ..distributions.scores import Array
from ..log_density import LogDensity
from .kernels import Kernel, Transition
from .parameterization import Parameterization, fit_parameterization
from .whitening import create_diagonal_whitening

TARGET_ACCEPTANCE = 0.85
# The gain of the step sizes' adaptation starts at the first value and decays to the second.
INITIAL_GAIN, FINAL_GAIN = 1.5, 0.15
# Each warm-up window has this many iterations, and at most this many steps in each. The first two fit a linear map.
WINDOWS = ((30, 16), (30, 32), (40, 32), (50, 48), (70, 64))
LINEAR_WINDOW_COUNT = 2
# The mean durations of a trajectory that are tried, each this many times. A standard normal needs only pi / 2, but
# the scales of a hierarchy mix more slowly than one lag shows.
DURATIONS, TRIAL_COUNT = (2.5, 5.0, 10.0, 20.0), 10
WARM_UP_DURATION, MAX_STEP_COUNT = 3.0, 256
# A chain's step is multiplied by one of these at random, so that it can enter and leave a region of high curvature.
STEP_FACTORS, STEP_PROBABILITIES = np.array([1.0, 0.3, 0.05]), np.array([0.86, 0.08, 0.06])
# In early warm-up, a chain is restarted if its log mass is below the median by the first value, plus 1 for each
# coordinate, as many light modes may add up; and by the second value times the spread of the other chains.
MIN_OUTLIER_DEFICIT, OUTLIER_DEVIATIONS = 30.0, 5.0


@dataclass(frozen=True, eq=False)
class ChainDraws:
    """Draws as (chain, draw, coordinate), with what their diagnosis needs.

    Attributes
    ----------
    identity_means
        For each chain, the means of functions whose expectation is 0 under the density.
    divergence_count
        The number of trajectories that diverged even with the smallest of `STEP_FACTORS`.
    """

    points: Array
    identity_means: Array
    divergence_count: int

    def concatenate(self, later: "ChainDraws") -> "ChainDraws":
        counts = [self.points.shape[1], later.points.shape[1]]
        identity_means = np.average([self.identity_means, later.identity_means], axis=0, weights=counts)
        points = np.concatenate([self.points, later.points], axis=1)
        return ChainDraws(points, identity_means, self.divergence_count + later.divergence_count)


class Ensemble:
    """Chains of `kernel` on `density`, one from each row of `starts`."""

    def __init__(self, kernel: Kernel, density: LogDensity, starts: Array, rng: np.random.Generator) -> None:
        self.kernel, self.density, self._rng = kernel, density, rng
        self.duration = WARM_UP_DURATION
        # Far from the posterior, a coordinate's sd is about the inverse root of its gradient.
        scales = np.maximum(np.median(np.abs(density.compute_gradient(starts)), axis=0), 1) ** -0.5
        self._set_parameterization(
            Parameterization(density, [], create_diagonal_whitening(starts.mean(axis=0), scales)), starts
        )

    @property
    def step_size(self) -> float:
        return float(np.median(self._step_sizes))

    @property
    def points(self) -> Array:
        return self.parameterization.convert_to_points(self._states.positions)

    def warm_up(self, restarts_outliers: bool) -> None:
        """Adapt the parameterisation, the step size and the duration."""
        for index, (iteration_count, max_step_count) in enumerate(WINDOWS):
            points = self._adapt_step_sizes(iteration_count, max_step_count)[:, iteration_count // 2 :]
            if restarts_outliers and index <= LINEAR_WINDOW_COUNT:
                points = self._replace_outliers(points)
            self.refit(points, is_hierarchical=index >= LINEAR_WINDOW_COUNT)
        self.tune()

    def refit(self, points: Array, is_hierarchical: bool = True) -> None:
        """Fit the parameterisation to `points`, (chain, draw, coordinate), and go on from each chain's last one."""
        rows = points.reshape(-1, points.shape[-1])
        self._set_parameterization(fit_parameterization(self.density, rows, is_hierarchical, self._rng), points[:, -1])

    def tune(self) -> None:
        """Adapt the step size, and choose the duration that decorrelates the slowest coordinate in the fewest steps."""
        self.duration = WARM_UP_DURATION
        self._adapt_step_sizes(*WINDOWS[1])
        efficiencies: list[float] = []
        for duration in DURATIONS:
            self.duration = duration
            positions = [self._states.positions]
            positions += [self._advance(self._draw_step_factors()).states.positions for _ in range(TRIAL_COUNT)]
            # Bounded functions of the positions and of their squares, so that no single draw dominates.
            squares = np.square(standardized := (positions - np.mean(positions, (0, 1))) / np.std(positions, (0, 1)))
            statistics = np.concatenate([np.tanh(standardized / 2), squares / (4 + squares)], axis=-1)
            jumps = np.square(np.diff(statistics, axis=0)).mean(axis=(0, 1)) / statistics.var(axis=(0, 1)) / 2
            slowest = float(np.sort(np.minimum(jumps, 1))[:3].mean())  # 1 minus the lag-1 autocorrelation
            efficiencies.append(slowest / (2 - slowest) / (2 + min(self.duration / self.step_size, MAX_STEP_COUNT)))
            if slowest > 0.5 or efficiencies[-1] < max(efficiencies):
                break
        self.duration = DURATIONS[int(np.argmax(efficiencies))]

    def sample(self, draw_count: int, thinning: int) -> ChainDraws:
        """Return `draw_count` draws of each chain, `thinning` transitions apart. Nothing adapts."""
        points = np.empty((len(self._step_sizes), draw_count, self.density.dimension))
        identity_sums, divergence_count = np.zeros(1), 0
        for draw in range(draw_count):
            for _ in range(thinning):
                transition = self._advance(step_factors := self._draw_step_factors())
                divergence_count += int(transition.is_divergent[step_factors == STEP_FACTORS[-1]].sum())
                identity_sums = identity_sums + _compute_identities(self._states.positions, self._states.gradients)
            points[:, draw] = self.points
        return ChainDraws(points, identity_sums / (draw_count * thinning), divergence_count)

    def _set_parameterization(self, parameterization: Parameterization, points: Array) -> None:
        self.parameterization, self._states = parameterization, parameterization.create_states(points)
        self._step_sizes = np.full(len(points), 0.5 * self.density.dimension**-0.25)

    def _draw_step_factors(self) -> Array:
        return self._rng.choice(STEP_FACTORS, len(self._step_sizes), p=STEP_PROBABILITIES)

    def _advance(self, step_factors: Array, max_step_count: int = MAX_STEP_COUNT) -> Transition:
        """Make one transition. Its duration and steps are jittered, which prevents periodic trajectories."""
        step_count = ceil(min(self.duration / self.step_size, max_step_count) * self._rng.uniform(0.4, 1.6))
        step_sizes = self.step_size * step_factors * self._rng.uniform(0.8, 1.1, len(step_factors))
        target = self.parameterization
        transition = self.kernel.make_transition(
            target.evaluate, target.compute_gradient, self._states, step_sizes, step_count, self._rng
        )
        self._states = transition.states
        return transition

    def _adapt_step_sizes(self, iteration_count: int, max_step_count: int) -> Array:
        """Adapt each chain's own step size, so that none is stuck. Return the draws, as (chain, draw, coordinate)."""
        points = []
        for gain in np.geomspace(INITIAL_GAIN, FINAL_GAIN, iteration_count):
            acceptance = self._advance(self._step_sizes / self.step_size, max_step_count).acceptance
            self._step_sizes = self._step_sizes * np.exp(gain * (acceptance - TARGET_ACCEPTANCE))
            points.append(self.points)
        return np.stack(points, axis=1)

    def _replace_outliers(self, points: Array) -> Array:
        """Replace the draws of each chain that is far below the others in Laplace's estimate of the local mass."""
        log_volumes = -np.log(np.square(self.density.compute_gradient(points)).mean(axis=1) + 1e-100).sum(axis=1) / 2
        log_masses = np.nan_to_num(self.density.evaluate(points).mean(axis=1) + log_volumes, nan=-np.inf)
        median, upper_quartile = np.quantile(log_masses, [0.5, 0.75])
        max_deficit = max(MIN_OUTLIER_DEFICIT + points.shape[-1], OUTLIER_DEVIATIONS * (upper_quartile - median))
        is_outlier = log_masses < median - max_deficit
        replacements = self._rng.choice(np.flatnonzero(~is_outlier), len(points))
        return points[np.where(is_outlier, replacements, np.arange(len(points)))]


def _compute_identities(positions: Array, gradients: Array) -> Array:
    """Return f g + f' for the gradient g, with f(x) = 1, tanh(x / 2), and a smooth step into each tail, as (chain,
    function, coordinate). Integration by parts gives each the expectation 0 (Stein 1972). With a step, it fails if
    the draws stop short of the density's tail."""
    centred, lower, upper = np.tanh(positions / 2), np.tanh(-2 * positions - 4), np.tanh(2 * positions - 4)
    functions = [np.ones_like(positions), centred, (1 + lower) / 2, (1 + upper) / 2]
    derivatives = [np.zeros_like(positions), (1 - centred**2) / 2, lower**2 - 1, 1 - upper**2]
    return np.stack([f * gradients + slope for f, slope in zip(functions, derivatives)], axis=1)
