"""Infer which coordinates can be integrated out. That only shapes the computation, and the full density verifies it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...analytic.distributions.scores import Array
from ...analytic.integration.importance import UnreliableReference
from ...analytic.integration.laplace import evaluate_log_density, maximize_density
from ...analytic.log_density import LogDensity
from ...analytic.variables import FreeVariable, concatenate_coordinates
from ..errors import format_list
from .conditional import MAX_OUTER_DIMENSION, MAX_SMALL_DIMENSION, Conditional, StructureMismatch
from .continuous_groups import NODE_COUNTS, ContinuousGroups
from .discrete_groups import MAX_CONFIGURATIONS, DiscreteGroups, find_support
from .gaussian import GaussianBlock
from .groups import Grouping
from .laplace_block import LaplaceBlock

# The search for sparsity allocates a square matrix of this order, 200 MB.
MAX_DIMENSION = 5000
# A variable of up to this size may be a hyperparameter, as a covariance matrix of order 4 is. A search for the peak of
# more hyperparameters than the second number would take hundreds of Laplace approximations for each step.
MAX_HYPERPARAMETER_SIZE, MAX_HYPERPARAMETER_COUNT = 10, 20
# Beside continuous parameters, discrete ones with up to this many joint values are summed jointly. That is safest.
MAX_JOINT_CONFIGURATIONS = 32
# Direct importance sampling of a model with latent variables is cheaper than integrating those out only while its
# weights are this efficient.
MIN_DIRECT_EFFICIENCY = 0.3
# It is tried first only if, at this many draws from the normal at a peak, the 90% point of the log weights is within
# this distance of their median.
NORMALITY_DRAW_COUNT, MAX_NORMAL_SPREAD = 256, 1.5
# Below this efficiency, the many coordinates that a normal block leaves are a hierarchy, which later strategies suit.
MIN_GAUSSIAN_EFFICIENCY = 0.05
# Once probes near one point have proved too few, every coordinate is also moved by these distances.
WIDE_MOVES = (-10.0, 10.0)
# Dependence is probed around this many of the latest counterexamples.
MAX_PROBED_POINTS = 16

# Builds a conditional, given full points that its structure must account for.
Strategy = Callable[[Array], Conditional]


def propose_strategies(density: LogDensity, rng: np.random.Generator) -> Iterator[Strategy]:
    """Return ways to integrate `density`, the most promising first. An inapplicable one raises `StructureMismatch`."""
    if density.dimension > MAX_DIMENSION:
        raise UnreliableReference(f"it has {density.dimension:,} parameters, and the limit is {MAX_DIMENSION:,}")
    for variable in density.free_variables:
        if variable.dtype == "float32":
            raise UnreliableReference(f"variable {variable.name} has dtype float32, and a reference requires float64")
    return _generate_strategies(density, find_finite_point(density, rng), rng)


def _generate_strategies(density: LogDensity, point: Array, rng: np.random.Generator) -> Iterator[Strategy]:
    if discrete := [variable for variable in density.free_variables if variable.is_discrete]:
        yield partial(_create_discrete_groups, density, discrete, point, rng)
        return
    gaussian_variables = _select_quadratic_variables(density)
    outer_dimension = density.dimension - sum(variable.size for variable in gaussian_variables)
    create_groups = partial(_create_continuous_groups, density, point, rng)
    reduce_by_groups = partial(create_groups, min(outer_dimension - 1, MAX_OUTER_DIMENSION))
    # A rule for each group copes with heavy tails and kinks. For many normal effects, Laplace's method is faster.
    normal_variables = _select_quadratic_variables(density, prior_only=True)
    prefers_groups = sum(x.size for x in normal_variables if not x.transform) <= MAX_OUTER_DIMENSION
    if outer_dimension > MAX_SMALL_DIMENSION and prefers_groups:
        yield reduce_by_groups
    if gaussian_variables and outer_dimension <= MAX_OUTER_DIMENSION and density.has_gradient(gaussian_variables):
        min_efficiency = MIN_GAUSSIAN_EFFICIENCY if outer_dimension > MAX_SMALL_DIMENSION else 0.0
        yield lambda _: GaussianBlock(density, gaussian_variables, rng, min_efficiency)
    if MAX_SMALL_DIMENSION < density.dimension <= MAX_OUTER_DIMENSION and _is_nearly_normal(density, point, rng):
        yield lambda _: Conditional(density, min_efficiency=MIN_DIRECT_EFFICIENCY)
    for latent in (
        _propose_latent_variables(density, normal_variables) if density.dimension > MAX_SMALL_DIMENSION else ()
    ):
        yield partial(_create_laplace_block, density, latent, point, rng)
    if outer_dimension > MAX_SMALL_DIMENSION and not prefers_groups:
        yield reduce_by_groups
    yield lambda _: _validate_outer_dimension(Conditional(density))
    if outer_dimension <= MAX_SMALL_DIMENSION:
        yield partial(create_groups, MAX_OUTER_DIMENSION)


def _is_nearly_normal(density: LogDensity, point: Array, rng: np.random.Generator) -> bool:
    """Return whether the density, which may be a funnel's, resembles the normal at the peak that `point` leads to."""
    (ascent,) = maximize_density(density.evaluate, point[None], Conditional(density).gradient)
    normals = rng.standard_normal((NORMALITY_DRAW_COUNT, density.dimension))
    log_densities = evaluate_log_density(density.evaluate, ascent.end.mode + normals @ ascent.end.scale.T)
    median, upper = np.quantile(np.maximum(log_densities + np.vecdot(normals, normals) / 2, -1e300), [0.5, 0.9])
    return ascent.converged and upper - median < MAX_NORMAL_SPREAD


def _propose_latent_variables(
    density: LogDensity, normal_variables: Sequence[FreeVariable]
) -> Iterator[list[FreeVariable]]:
    """Yield sets of variables that may be nearly normal given the rest, from the largest set down.

    The first has the coefficients too. A scalar or a short vector may instead be the log of a scale.
    """
    large = [variable for variable in density.free_variables if variable.size > MAX_HYPERPARAMETER_SIZE]
    vectors = [x for x in density.free_variables if x in large or (x.size > 1 and not x.transform)]
    with_scalars = [x for x in density.free_variables if x in vectors or (x in normal_variables and not x.transform)]
    for latent in dict.fromkeys(map(tuple, (with_scalars, vectors, large))):
        hyperparameter_count = density.dimension - sum(variable.size for variable in latent)
        if latent and hyperparameter_count <= MAX_HYPERPARAMETER_COUNT and density.has_gradient(latent):
            yield list(latent)


def _create_laplace_block(
    density: LogDensity, latent: Sequence[FreeVariable], point: Array, rng: np.random.Generator, _known_points: Array
) -> Conditional:
    return LaplaceBlock(density, latent, point, rng)


def _validate_outer_dimension(conditional: Conditional) -> Conditional:
    if len(conditional.outer) <= MAX_OUTER_DIMENSION:
        return conditional
    names = format_list(conditional.density.get_variable_names(conditional.outer))
    raise UnreliableReference(
        f"it has too many dimensions to integrate: {len(conditional.outer):,} parameters ({names}) are neither nearly "
        f"normal given a few others nor in small independent groups, and the limit is {MAX_OUTER_DIMENSION}"
    )


def find_finite_point(density: LogDensity, rng: np.random.Generator) -> Array:
    """Return a jittered point at which the log density is finite."""
    for jitter_sizes in (np.geomspace(0.5, 0.01, 32), np.geomspace(1, 1e4, 4096)):
        jitter = rng.uniform(-1, 1, (len(jitter_sizes), density.dimension)) * jitter_sizes[:, None]
        points = density.initial_point + np.where(density.is_discrete, np.trunc(jitter), jitter)
        if jitter_sizes[0] >= 1:
            points = np.vstack([density.prior_points, points])
        if (is_finite := np.isfinite(density.evaluate(points))).any():
            return points[is_finite.argmax()]
    raise UnreliableReference("its log density is not finite near its initial point, nor at draws from its prior")


def _select_quadratic_variables(density: LogDensity, prior_only: bool = False) -> list[FreeVariable]:
    """Select variables in which the log density or prior is jointly quadratic, greedily from the largest down."""
    selected: list[FreeVariable] = []
    for variable in sorted(density.free_variables, key=lambda variable: -variable.size):
        if density.compute_degree([*selected, variable], prior_only) <= 2:
            selected.append(variable)
    return selected


def _probe_incidence(density: LogDensity, moves: Sequence[tuple[Array, Array]]) -> sparse.csr_array:
    """Return which terms depend on each coordinate, as (coordinate, term). Each of `moves` is a point and a second
    value for each of its coordinates."""
    by_move = [density.find_dependencies(point, moved) for point, moved in moves]
    terms = [np.unique(np.concatenate(changed)) for changed in zip(*by_move)]
    row_ends = np.cumsum([0, *map(len, terms)])
    shape = (density.dimension, density.compute_terms(density.initial_point[None]).shape[1])
    return sparse.csr_array((np.ones(row_ends[-1]), np.concatenate(terms), row_ends), shape)


def _find_grouping(incidence: sparse.csr_array, variables: Sequence[FreeVariable]) -> Grouping:
    """Group the coordinates of `variables` into the connected components of `incidence`."""
    coordinates = concatenate_coordinates(variables)
    rows = incidence[coordinates]
    group_count, labels = connected_components(rows @ rows.T, directed=False)
    group_of_term = np.full(incidence.shape[1], group_count)
    row_indices, term_indices = rows.nonzero()
    group_of_term[term_indices] = labels[row_indices]
    order = np.argsort(labels, kind="stable")
    return Grouping(coordinates[order], labels[order], group_of_term)


def _create_continuous_groups(
    density: LogDensity,
    point: Array,
    rng: np.random.Generator,
    max_outer_dimension: int,
    known_points: Array,
) -> ContinuousGroups:
    probes = [point, *known_points[-MAX_PROBED_POINTS:]]
    moves = [(probe, probe + rng.uniform(0.5, 1, len(probe))) for probe in probes]
    # A term that is constant near one point, as beside a hinge, may change on the way to another.
    moves += [(point, probe) for probe in probes[1:]]
    moves += [(point, point + distance) for distance in (WIDE_MOVES if len(known_points) else ())]
    incidence = _probe_incidence(density, moves)
    selected: list[FreeVariable] = []
    best = None
    for variable in sorted(
        (variable for variable in density.free_variables if variable.size > 1), key=lambda x: -x.size
    ):
        grouping = _find_grouping(incidence, [*selected, variable])
        sizes = grouping.group_sizes
        # A second variable is added only as another effect of the same groups. If it were a prior's scale, with no
        # group in the data, the groups would be funnels.
        is_compatible = best is None or (len(sizes) == len(best.group_sizes) and not variable.transform)
        if is_compatible and len(sizes) > 2 and sizes.min() == sizes.max() in NODE_COUNTS:
            selected, best = [*selected, variable], grouping
    if best is None or density.dimension - len(best.coordinates) > max_outer_dimension:
        raise StructureMismatch
    return ContinuousGroups(density, best, point, rng)


def _create_discrete_groups(
    density: LogDensity, variables: Sequence[FreeVariable], point: Array, rng: np.random.Generator, known_points: Array
) -> Conditional:
    required = np.vstack([point, known_points[np.isfinite(density.evaluate(known_points))]])
    contexts = np.vstack([required[::-1][:MAX_PROBED_POINTS], density.prior_points])
    supports: dict[int, Array] = {}
    for variable in variables:
        supports |= dict.fromkeys(variable.coordinates.tolist(), find_support(density, variable, contexts, required))
    max_count = MAX_CONFIGURATIONS if density.is_discrete.all() else MAX_JOINT_CONFIGURATIONS
    if prod(len(support) for support in supports.values()) <= max_count:
        coordinates, term_count = concatenate_coordinates(variables), density.compute_terms(point[None]).shape[1]
        grouping = Grouping(coordinates, np.zeros(len(coordinates), dtype=int), np.zeros(term_count, dtype=int))
    else:
        moves = []
        for probe, end in ((probe, end) for probe in [point, *known_points[-MAX_PROBED_POINTS:]] for end in (0, -1)):
            moved = probe.copy()
            moved[list(supports)] = [support[end] for support in supports.values()]
            moves.append((probe, moved))
        grouping = _find_grouping(_probe_incidence(density, moves), variables)
    ordered_supports = [supports[coordinate] for coordinate in grouping.coordinates.tolist()]
    return _validate_outer_dimension(DiscreteGroups(density, grouping, ordered_supports))
