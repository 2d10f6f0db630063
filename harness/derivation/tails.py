"""Find infinite moments by following the full density far along each coordinate, alone or with its children.

A sample cannot show a polynomial tail that holds a billionth of the mass, as a Cauchy prior leaves beside a bounded
likelihood. Yet that tail makes the mean infinite.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.integration.importance import MAX_PLATEAU_DROP
from ...analytic.integration.laplace import evaluate_log_density
from ...analytic.log_density import LogDensity
from .quantities import VariableDescription
from .ridges import add_locations

# The density is compared between two distances: in sds, or for a transformed coordinate in units of its logarithm.
DISTANCES, LOG_DISTANCES = np.array([1e7, 1e9]), np.array([40.0, 80.0])
# A ray on which children follow their prior locations is shorter, or their distance from those would round to 0.
RIDGE_LOG_DISTANCES = np.array([15.0, 25.0])
# Rays start from typical points and prior draws, since a tail may exist for only some values of the other parameters.
# There are as many starts as this many array operations allow, within these numbers.
RAY_WORK, MIN_START_COUNT, MAX_START_COUNT = 10**8, 1, 64
# In a larger model, rays follow this many coordinates: those of the smallest variables, which include the scales.
MAX_RAY_COORDINATES = 64
# Funnels are sought between this many scales and as many other variables, from this many starts.
MAX_FUNNEL_VARIABLES, MAX_FUNNEL_STARTS = 8, 4
# An integrand that falls by less than this between the two distances is constant up to rounding, so it diverges.
MIN_LOG_DECREASE = 0.01


def find_infinite_moments(
    density: LogDensity, variables: Sequence[VariableDescription], typical_points: Array
) -> dict[str, int]:
    """Return, for each quantity that has one, the lowest order (1 or 2) at which its moment is infinite."""
    by_size = sorted((x for x in density.free_variables if not x.is_discrete), key=lambda variable: variable.size)
    if not by_size:
        return {}
    coordinates = np.concatenate([variable.coordinates for variable in by_size])[:MAX_RAY_COORDINATES]
    start_count = np.clip(
        RAY_WORK // (8 * len(coordinates) * density.evaluation_cost), MIN_START_COUNT, MAX_START_COUNT
    )
    starts = np.vstack([typical_points, density.prior_points])[:start_count]
    sds = np.maximum(typical_points.std(axis=0), 1)
    ray_sets = [
        _create_axis_rays(density, starts, coordinates, sds),
        *_create_funnel_rays(density, starts, coordinates),
    ]
    rays, log_volumes = map(np.concatenate, zip(*ray_sets))
    log_densities = evaluate_log_density(density.evaluate, rays)
    min_log_density = density.evaluate(typical_points).max() - MAX_PLATEAU_DROP
    has_tail = (log_densities > min_log_density).all(axis=-1)
    if not has_tail.any():
        return {}
    log_masses = (log_densities + log_volumes)[has_tail]
    values = np.abs(density.compute_values(rays[has_tail], [variable.name for variable in variables]))
    log_growths = np.where(values[:, 1] == np.inf, np.inf, np.log(values[:, 1] / values[:, 0]))
    log_growths[(values[:, 0] == 0) | (log_growths < 1)] = np.nan  # a bounded quantity has every moment
    log_decreases = -np.diff(log_masses)
    names = [name for variable in variables for name in variable.variable.elements]
    return {
        names[index]: order
        for order in (2, 1)
        for index in np.flatnonzero((log_decreases - order * log_growths < MIN_LOG_DECREASE).any(axis=0))
    }


def _create_axis_rays(density: LogDensity, starts: Array, coordinates: Array, sds: Array) -> tuple[Array, Array]:
    """Return two points on each ray, as (ray, distance, dimension), and the log of the volume that each stands for.

    One of `coordinates` moves: alone, or with the locations of its children.
    """
    is_transformed = density.is_transformed[coordinates, None]
    log_distances = np.array([[LOG_DISTANCES], [RIDGE_LOG_DISTANCES]])
    distances = np.where(is_transformed, log_distances, sds[coordinates, None] * DISTANCES)
    # As (sign, kind of ray, coordinate, distance, dimension).
    axes = coordinates[:, None, None] == np.arange(density.dimension)
    steps = np.multiply.outer([-1, 1], distances)[..., None] * axes
    rays = starts[:, None, None, None, None] + steps
    residuals = (starts - density.compute_prior_locations(starts))[:, None, None, None] + steps[:, 1]
    rays[:, :, 1] = add_locations(density, residuals, ~density.is_discrete)
    log_volumes = np.broadcast_to(np.where(is_transformed, 0, np.log(distances)), rays.shape[:-1])
    return rays.reshape(-1, 2, density.dimension), log_volumes.reshape(-1, 2)


def _create_funnel_rays(density: LogDensity, starts: Array, coordinates: Array) -> Iterator[tuple[Array, Array]]:
    """Yield rays and their log volumes, on which an untransformed variable grows with a scale in `coordinates`."""
    children = [x for x in density.free_variables if not (x.transform or x.is_discrete)][:MAX_FUNNEL_VARIABLES]
    scales = coordinates[density.is_transformed[coordinates]][:MAX_FUNNEL_VARIABLES]
    for child, scale, sign in product(children, scales, (-1, 1)):
        rays = np.repeat(starts[:MAX_FUNNEL_STARTS, None], 2, axis=1)
        rays[..., scale] += RIDGE_LOG_DISTANCES
        rays[..., child.coordinates] = (
            sign * np.abs(rays[..., child.coordinates]) * np.exp(RIDGE_LOG_DISTANCES)[:, None]
        )
        yield rays, np.tile(child.size * RIDGE_LOG_DISTANCES, (len(rays), 1))
