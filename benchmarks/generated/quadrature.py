"""Adaptive Gauss-Legendre quadrature of a block, with a cell edge at every kink and jump.

A variable is location + scale * z, where z is sinh(t), exp(t) or expit(t) according to its support, so a dependent
support is integrated exactly and a polynomial tail decays exponentially in t. The leaf has one grid for each root node.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from .grammar import FAMILIES, Block, Call, RandomVariable, Values, evaluate_expression, find_variables, iterate_nodes

# Two shells of |t| in each tail. An integrand that decays as |z|^-1.5, the slowest finite case, falls by a factor of 20
# from one to the next, and 6e-6 of its integral lies beyond them.
SHELL_EDGES = (12.0, 18.0, 24.0)
MAX_COORDINATE = SHELL_EDGES[-1]
# Within a cell: just inside the lower edge, the two Gauss-Legendre nodes, just inside the upper edge.
NODE_FRACTIONS = np.array([1e-6, 0.5 - 12**-0.5, 0.5 + 12**-0.5, 1 - 1e-6])[:, None, None]
# Edges around a narrow component, in its sds, so that no grid misses it.
PEAK_OFFSETS = (-6, -4, -2.5, -1, 1, 2.5, 4, 6)
DATA_GRID = np.sinh(np.linspace(-5, 5, 25))  # Pilot edges on the scale of the data, whatever the prior's scale is.
TRANSFORMS = {  # Support: (z of t, t of z, log dz/dt of z).
    "real": (np.sinh, np.arcsinh, lambda z: 0.5 * np.log1p(z * z)),
    "positive": (np.exp, lambda z: np.log(np.maximum(z, 0)), np.log),
    "unit": (special.expit, lambda z: special.logit(np.clip(z, 0, 1)), lambda z: np.log(z * (1 - z))),
}


class Grid(NamedTuple):
    """`nodes` has shape (4, row, cell), `log_masses` (2, row, cell) and `coordinates`, the central t, (row, cell)."""

    nodes: np.ndarray
    log_masses: np.ndarray
    coordinates: np.ndarray


def sum_rows(log_masses: np.ndarray) -> np.ndarray:
    """Return the log of the total mass of each row, with shape (row, 1)."""
    maximum = np.maximum(log_masses.max(axis=(0, 2)), -1e300)[:, None]
    return np.log(np.exp(log_masses - maximum).sum(axis=(0, 2)))[:, None] + maximum


def find_breakpoints(block: Block, variable: RandomVariable, values: Values) -> list:
    """List the values of `variable` at kinks, jumps and narrow peaks. The root gets the leaf's constant ones too."""
    names = {variable.name, block.leaf.name if block.leaf else None}
    expressions = [argument for other in block.variables + block.observations for argument in other.arguments]
    breakpoints = []
    for node in iterate_nodes(*expressions, *block.potentials.values(), *block.deterministics.values()):
        is_breakpoint = isinstance(node, Call) and node.operator in ("above", "hinge", "distance", "bump")
        if is_breakpoint and node.operands[0] in names and find_variables(*node.operands[1:]) <= values.keys():
            center = evaluate_expression(node.operands[1], values)
            is_bump = node.operator == "bump"
            breakpoints += [center + node.operands[2] * offset for offset in PEAK_OFFSETS] if is_bump else [center]
    for observation in block.observations:
        if observation.family == "Uniform" and observation.arguments[1] in names:
            breakpoints += list(np.atleast_1d(observation.observed.max(axis=0)))
    if variable.family == "NormalMixture":
        location, scale, _, means, sds = variable.evaluate_arguments(values)
        breakpoints += [location + scale * (m + sd * offset) for m, sd in zip(means, sds) for offset in PEAK_OFFSETS]
    return breakpoints


def distribute_edges(edges: np.ndarray, log_densities: np.ndarray, cell_count: int) -> np.ndarray:
    """Return edges for each row that equidistribute an error monitor, given `log_densities` at the cell centres."""
    widths = np.diff(edges)
    deficits = np.maximum(log_densities.max(axis=1, keepdims=True), -1e300) - log_densities
    masses = np.exp(-deficits) * widths
    masses /= masses.sum(axis=1, keepdims=True) + 1e-300
    # The change of the log density across a cell makes a narrow mode get as many cells as a wide one of its mass.
    changes = np.minimum(np.abs(np.gradient(np.minimum(deficits, 1e3), axis=1)), 3)
    weights = np.sqrt(np.sqrt(masses * changes * changes * changes)) / 12 + np.cbrt(masses * widths * widths) / 4
    # A pilot node can miss a narrow mode by many sds, so a local maximum is refined even if it is 500 nats down.
    interior = deficits[:, 1:-1]
    weights[:, 1:-1] += 0.03 * ((interior < deficits[:, :-2]) & (interior <= deficits[:, 2:]) & (interior < 500))
    padded = np.pad(weights, ((0, 0), (1, 1)))
    weights = np.maximum(weights, np.maximum(padded[:, :-2], padded[:, 2:]))
    weights += 0.07 * np.diff(np.arcsinh(edges))  # A floor, which reaches the shells.
    # In a heavy tail the 2.5% and 97.5% points lie many sds out, so their cells need a small relative width.
    cdf = np.pad(np.cumsum(masses, axis=1), ((0, 0), (1, 0)))
    log_odds = special.logit(np.clip(cdf, 0.012, 0.988))
    weights += 0.25 * np.diff(log_odds - np.clip(log_odds, -2.8, 2.8))
    cumulative = np.pad(np.cumsum(weights, axis=1), ((0, 0), (1, 0)))
    rows = np.arange(len(edges))[:, None]
    # A different phase in each row makes the interpolation errors of the rows cancel. The offset of 2 * row lets one
    # call of np.interp invert every row.
    levels = (np.arange(cell_count) + (0.5 + rows * (5**0.5 - 1) / 2) % 1) / cell_count
    return np.interp(levels + 2 * rows, (cumulative / cumulative[:, -1:] + 2 * rows).ravel(), edges.ravel())


def build_grid(block: Block, variable: RandomVariable, values: Values, log_factor: Callable, cell_count: int) -> Grid:
    """Integrate the prior of `variable` times exp(log_factor(x)), for each row of `values`."""
    location, scale, *shape = variable.evaluate_arguments(values)
    transform, invert, log_jacobian = TRANSFORMS[variable.support]
    row_count = max((np.size(value) for value in values.values()), default=1)

    def stack_columns(*arrays):
        return np.hstack([np.broadcast_to(array, (row_count, np.shape(np.atleast_1d(array))[-1])) for array in arrays])

    def locate_points(x):
        return np.clip(invert((x - location) / scale), -MAX_COORDINATE, MAX_COORDINATE)

    def compute_log_density(z):
        return FAMILIES[variable.family].logpdf(z, *shape) + log_jacobian(z) + log_factor(location + scale * z)

    breakpoints = map(locate_points, find_breakpoints(block, variable, values))
    fixed_edges = stack_columns(SHELL_EDGES, np.negative(SHELL_EDGES), 0.0, *breakpoints)
    pilot_edges = np.sinh(np.linspace(-3.5, 3.5, cell_count))
    edges = np.sort(stack_columns(fixed_edges, pilot_edges, locate_points(DATA_GRID)))
    for _ in range(2):
        log_densities = compute_log_density(transform((edges[:, 1:] + edges[:, :-1]) / 2))
        edges = np.sort(stack_columns(fixed_edges, distribute_edges(edges, log_densities, cell_count)))
    widths = np.diff(edges)
    z = transform(edges[:, :-1] + widths * NODE_FRACTIONS)
    return Grid(location + scale * z, compute_log_density(z[1:3]) + np.log(widths / 2), edges[:, :-1] + widths / 2)


def build_leaf_grids(block: Block, values: Values, cell_count: int) -> list[Grid]:
    """Return a grid for each element of the leaf. The root's value in `values` has shape (row, 1)."""

    def build_element(element):
        def log_factor(x):
            return block.sum_factors(values | {block.leaf.name: x}, element)

        return build_grid(block, block.leaf, values, log_factor, cell_count)

    return [build_element(element) for element in range(block.leaf.size or 1)] if block.leaf else []


def integrate_state(block: Block, state: Values, cell_count: int) -> tuple[Grid, list[Grid]]:
    """Return the grids of the root and the leaf elements, with the joint log masses of one discrete `state`."""

    def sum_root_factors(values):
        log_priors = (variable.logpdf(state[variable.name], values) for variable in block.discrete)
        return sum(log_priors) + block.sum_factors(values, None)

    if block.root is None:
        log_masses = np.full((2, 1, 1), sum_root_factors(state) - np.log(2))
        return Grid(np.zeros((4, 1, 1)), log_masses, np.zeros((1, 1))), []

    leaf_grids: list[Grid] = []

    def log_factor(x):
        values = state | {block.root.name: x.reshape(-1, 1)}
        is_pilot = x.ndim == 2
        leaf_grids[:] = build_leaf_grids(block, values, cell_count // 2 if is_pilot else cell_count)
        log_integrals = [sum_rows(grid.log_masses) for grid in leaf_grids]
        for grid, log_integral in zip(leaf_grids, log_integrals):
            grid.log_masses[:] -= np.maximum(log_integral, -1e300)
        return (np.zeros((x.size, 1)) + sum_root_factors(values) + sum(log_integrals)).reshape(x.shape)

    # The root's marginal has no rows over which errors cancel, so it gets more cells; many more if it is alone.
    root_grid = build_grid(block, block.root, state, log_factor, 3 * cell_count // 2 if block.leaf else 16 * cell_count)
    for grid in leaf_grids:
        grid.log_masses[:] += root_grid.log_masses.reshape(-1, 1)
    return root_grid, leaf_grids


def enumerate_states(block: Block) -> Iterator[Values]:
    """Yield each assignment of the discrete variables, except those of zero prior mass whatever the root is."""
    names = [variable.name for variable in block.discrete]
    for indices in itertools.product(*(range(variable.state_count) for variable in block.discrete)):
        state = dict(zip(names, indices))
        determined = [variable for variable in block.discrete if find_variables(*variable.arguments) <= state.keys()]
        if all(variable.logpdf(state[variable.name], state) > -np.inf for variable in determined):
            yield state
