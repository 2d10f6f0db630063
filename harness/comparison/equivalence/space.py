"""Express the densities of two models in the values that they share, so that the two can be subtracted.

Each log density is that of the model's unconstrained point, as its sampler sees it, less the log Jacobian of the map
from that point to the shared values. That one rule covers transforms, simplexes, and other parameterisations alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ....analytic.distributions.scores import Array
from ....analytic.variables import FreeVariable
from ...derivation.model_density import ModelDensity
from .jacobian import SingularMapping, SparseJacobian, SquareJacobian, find_sparsity
from .links import IDENTITY, Link, count_free_sides

# Transforms that act on each element alone.
ELEMENTWISE_TRANSFORMS = (None, "log", "logodds", "interval", "log_exp_m1")
# Any other transform may have a dense Jacobian. Beyond this order, the library's own is used if the variables allow.
MAX_DENSE_TRANSFORM_SIZE = 32
# A located point must reproduce the shared values to this fraction of their magnitude. Stan checks a simplex to 1e-8.
ROUND_TRIP_TOLERANCE = 1e-7
# Newton's method has converged at this relative step, after which its error is that of rounding.
NEWTON_TOLERANCE, MAX_NEWTON_STEPS = 1e-9, 12
# By the number of models in which a link is free. Derived values are selected only where no free one would serve.
ROW_PRIORITIES = (1e-4, 1e-2, 1.0)
# The error of a log determinant at an ordinary point is about 1e-10 for each coordinate, unless it is singular.
MAX_REGULAR_ERROR = 1e-2


class SharedSpace:
    """The map between the points of `model`, which is side 0 or 1 of `links`, and the concatenated shared values."""

    def __init__(self, model: ModelDensity, side: int, links: Sequence[Link]) -> None:
        self.model, self.selections = model, [link.selections[side] for link in links]
        ends = np.cumsum([link.size for link in links]).tolist()
        self.spans = [slice(end - link.size, end) for link, end in zip(links, ends)]
        self.variables = [variable for variable in model.free_variables if variable.size]
        self.direct_variables = [variable for variable in self.variables if self._is_covered(variable)]
        self.is_direct = len(self.direct_variables) == len(self.variables)
        self.continuous = np.flatnonzero(~model.is_discrete)
        self.rows = np.empty(0, int)
        self.jacobian: SquareJacobian | None = None

    def _is_covered(self, variable: FreeVariable) -> bool:
        indices = [x.indices.ravel() for x in self.selections if x.variable == variable.reported_name]
        return bool(indices) and len(np.unique(np.concatenate(indices))) == self.get_size(variable.reported_name)

    def get_size(self, name: str) -> int:
        return self.model.named_variables[name].size

    def compute_variables(self, points: Array, names: Sequence[str]) -> dict[str, Array]:
        """Return each of the model's variables `names`, as (point, element)."""
        ends = np.cumsum([self.get_size(name) for name in names])
        return dict(zip(names, np.split(self.model.compute_values(points, names), ends[:-1], axis=1)))

    def compute_values(self, points: Array) -> Array:
        arrays = self.compute_variables(points, list(dict.fromkeys(x.variable for x in self.selections)))
        return np.hstack([x.form.forward(arrays[x.variable][:, x.indices.ravel()]) for x in self.selections])

    @cached_property
    def generic_point(self) -> Array:
        """A point near the initial one at which the values are finite, and no derivative vanishes by symmetry."""
        noise = (
            np.random.default_rng(0).uniform(-1, 1, (16, self.model.dimension)) * np.geomspace(0.5, 0.01, 16)[:, None]
        )
        candidates = self.model.initial_point + np.where(self.model.is_discrete, 0, np.vstack([noise, np.abs(noise)]))
        return candidates[np.isfinite(self.compute_values(candidates)).all(axis=1).argmax()]

    @cached_property
    def pattern(self) -> sparse.csc_array:
        """Which shared values depend on each coordinate."""
        blocks = [variable.coordinates for variable in self.variables if not variable.is_discrete]
        return find_sparsity(self.compute_values, self.generic_point, blocks)

    def select_rows(self, priorities: Array) -> Array:
        """Return as many independent shared values as there are continuous coordinates."""
        rows, is_pending = [np.empty(0, int)], ~self.model.is_discrete
        for variable in self.direct_variables:
            spans = [span for x, span in zip(self.selections, self.spans) if x.variable == variable.reported_name]
            if not variable.is_discrete and sum(span.stop - span.start for span in spans) == variable.size:
                rows += [np.arange(span.start, span.stop) for span in spans]
                is_pending[variable.coordinates] = False
        if not is_pending.any():
            return np.concatenate(rows)
        candidates = np.setdiff1d(np.arange(len(priorities)), np.concatenate(rows))
        pattern = self.pattern[candidates][:, is_pending]
        jacobian = SparseJacobian(
            self._restrict(candidates, is_pending), pattern, ~self.model.is_transformed[is_pending]
        )
        selected = jacobian.select_independent_rows(self.generic_point[is_pending], priorities[candidates])
        return np.concatenate([*rows, candidates[selected]])

    def _restrict(self, rows: Array, columns: Array) -> Callable[[Array], Array]:
        """Return the values `rows` as a function of the coordinates `columns`, with the rest at `generic_point`."""

        def compute_rows(coordinates: Array) -> Array:
            points = np.tile(self.generic_point, (len(coordinates), 1))
            points[:, columns] = coordinates
            return self.compute_values(points)[:, rows]

        return compute_rows

    def set_rows(self, rows: Array) -> None:
        """Take the density with respect to the shared values `rows`, or raise `SingularMapping`."""
        if len(rows) != len(self.continuous):
            raise SingularMapping
        if len(rows):
            is_linear = ~self.model.is_transformed[self.continuous]
            pattern = self.pattern[rows][:, self.continuous]
            self.rows, self.jacobian = rows, SquareJacobian(self._restrict(rows, self.continuous), pattern, is_linear)
            if self.jacobian.compute_log_determinants(self.generic_point[None, self.continuous])[1] > MAX_REGULAR_ERROR:
                raise SingularMapping

    def evaluate(self, points: Array) -> tuple[Array, Array, Array]:
        """Return the log density of `points`, that of their shared values, and a bound on the second's error."""
        log_densities = np.fmax(self.model.evaluate(points), -np.inf)
        if self.jacobian:
            log_determinants, errors = self.jacobian.compute_log_determinants(points[:, self.continuous])
            return log_densities, log_densities - log_determinants, errors
        # Near a bound, rounding moves the values, and the point that they lead back to shows by how much.
        errors = np.abs(self.locate(self.compute_values(points)) - points).sum(axis=1)
        return log_densities, np.fmax(self.model.evaluate_without_jacobian(points), -np.inf), np.fmin(errors, np.inf)

    def locate(self, values: Array) -> Array:
        """Return the points that have these shared `values`, with NaN where the model has none."""
        names = [variable.reported_name for variable in self.variables]
        arrays = {name: np.tile(row, (len(values), 1)) for name, row in self._generic_values.items()}
        for selection, span in zip(self.selections, self.spans):
            if selection.variable in arrays:
                arrays[selection.variable][:, selection.indices.ravel()] = selection.form.inverse(values[:, span])
        shapes = {name: self.model.named_variables[name].shape for name in names}
        points = self.model.unconstrain({name: arrays[name].reshape(-1, *shapes[name]) for name in names})
        is_found = np.isfinite(points).all(axis=1)
        points = np.where(is_found[:, None], points, self.generic_point)
        if not self.is_direct:
            is_found[is_found] = self._solve_in_place(points, np.flatnonzero(is_found), values[:, self.rows])
        is_found &= ~self.find_mismatches(self.compute_values(points), values).any(axis=1)
        return np.where(is_found[:, None], points, np.nan)

    @cached_property
    def _generic_values(self) -> dict[str, Array]:
        return self.compute_variables(self.generic_point[None], [variable.reported_name for variable in self.variables])

    def find_mismatches(self, actual: Array, expected: Array) -> Array:
        """Return, as (point, link), whether the shared values `actual` differ from `expected` beyond rounding."""
        distances, magnitudes = np.abs(actual - expected), np.abs(expected)
        return np.column_stack(
            [
                ~(distances[:, span].max(axis=1) <= ROUND_TRIP_TOLERANCE * magnitudes[:, span].max(axis=1) + 1e-15)
                for span in self.spans
            ]
        )

    def _solve_in_place(self, points: Array, indices: Array, targets: Array) -> Array:
        """Move `points[indices]` to where the selected values equal `targets`, and return which of them converged."""
        assert self.jacobian
        compute_rows, has_converged, active = (
            self._restrict(self.rows, self.continuous),
            np.zeros(len(points), bool),
            indices,
        )
        previous_sizes = np.full(len(points), np.inf)
        for _ in range(MAX_NEWTON_STEPS):
            if not len(active):
                break
            current = points[np.ix_(active, self.continuous)]
            steps = self.jacobian.solve(current, targets[active] - compute_rows(current))
            sizes = (np.abs(steps) / np.maximum(np.abs(current), 1)).max(axis=1)
            has_converged[active] = sizes <= NEWTON_TOLERANCE
            # Short steps that no longer shrink are rounding error.
            is_stalled = ~(sizes < 0.5 * previous_sizes[active]) & (sizes < 1e-3) | ~np.isfinite(sizes)
            previous_sizes[active] = sizes
            # Where a value is the exponential of a coordinate, log1p gives the exact step, which may be far shorter.
            logarithmic = np.where(steps > -1, np.log1p(steps), np.where(steps > -1.001, -30, -np.log1p(-steps)))
            candidates = current + np.nan_to_num(np.stack([steps, logarithmic, steps / 8]))
            residuals = compute_rows(candidates.reshape(-1, len(self.rows))).reshape(candidates.shape) - targets[active]
            merits = np.log1p(np.abs(residuals) / (1e-13 * np.abs(targets[active]) + 1e-300)).sum(axis=2)
            best = np.fmin(merits, np.inf).argmin(axis=0)
            points[np.ix_(active, self.continuous)] = candidates[best, np.arange(len(active))]
            active = active[~has_converged[active] & ~is_stalled]
        return has_converged[indices]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Both models at some points of the source model. Arrays have the leading axes of those points.

    Attributes
    ----------
    target_points
        The same points in the other model, or NaN where it has none.
    source_density
        The log density of the unconstrained points.
    shared_densities
        The log densities of the shared values in A and in B, along the first axis.
    error
        A bound on the error that the Jacobians add to `difference`.
    """

    target_points: Array
    source_density: Array
    shared_densities: Array
    error: Array

    @property
    def difference(self) -> Array:
        """B's log density minus A's."""
        return self.shared_densities[1] - self.shared_densities[0]


class ModelPair:
    """Two models with the `links` that determine a point of each. Otherwise this raises `SingularMapping`."""

    def __init__(self, models: Sequence[ModelDensity], links: Sequence[Link]) -> None:
        free_links = [link for link in links if count_free_sides(link, models)]
        if models[0].dimension != models[1].dimension:
            raise SingularMapping
        try:
            self._connect(models, free_links)
        except SingularMapping:
            if len(free_links) == len(links):
                raise
            self._connect(models, links)

    def _connect(self, models: Sequence[ModelDensity], links: Sequence[Link]) -> None:
        self.links, self.spaces = links, [SharedSpace(model, side, links) for side, model in enumerate(models)]
        is_discrete = [
            any(x.is_discrete and x not in space.direct_variables for x in space.variables) for space in self.spaces
        ]
        if not links or any(is_discrete):
            raise SingularMapping
        if self._needs_library_jacobians(models):
            return
        priorities = [ROW_PRIORITIES[count_free_sides(link, models)] for link in links]
        leader = max(self.spaces, key=lambda space: sum(variable.size for variable in space.direct_variables))
        rows = leader.select_rows(np.repeat(priorities, [link.size for link in links]))
        for space in self.spaces:
            space.set_rows(rows)

    def _needs_library_jacobians(self, models: Sequence[ModelDensity]) -> bool:
        """Return whether the models have the same free variables, and one whose Jacobian is too large to difference."""
        variables = [variable for space in self.spaces for variable in space.variables]
        return (
            any(x.size > MAX_DENSE_TRANSFORM_SIZE and x.transform not in ELEMENTWISE_TRANSFORMS for x in variables)
            and all(space.is_direct for space in self.spaces)
            and all(variable.name == variable.reported_name for variable in variables)
            and all(count_free_sides(link, models) == 2 for link in self.links)
            and all(selection.form is IDENTITY for link in self.links for selection in link.selections)
        )

    @property
    def cost(self) -> int:
        """The approximate number of array elements that one point costs."""
        colour_counts = [space.jacobian.colour_count if space.jacobian else 0 for space in self.spaces]
        return sum(
            (4 * count + 4) * space.model.dimension * (1 if space.is_direct else MAX_NEWTON_STEPS)
            + space.model.evaluation_cost // 20
            for count, space in zip(colour_counts, self.spaces)
        )

    def evaluate(self, side: int, points: Array, convert: Callable[[Array], Array] = np.asarray) -> Evaluation:
        """Evaluate both models at `points` of model `side`. The other model gets `convert` of the shared values."""
        source, target, shape = self.spaces[side], self.spaces[1 - side], points.shape[:-1]
        rows = points.reshape(-1, points.shape[-1])
        shared_densities = np.full((2, len(rows)), -np.inf)
        source_density, shared_densities[side], errors = source.evaluate(rows)
        values = convert(source.compute_values(rows))
        errors[~np.isfinite(values).all(axis=1)] = np.inf
        target_points = target.locate(values)
        if (is_located := np.isfinite(target_points).all(axis=1)).any():
            _, shared_densities[1 - side, is_located], target_errors = target.evaluate(target_points[is_located])
            errors[is_located] += target_errors
        return Evaluation(
            target_points.reshape(*shape, -1),
            source_density.reshape(shape),
            shared_densities.reshape(2, *shape),
            errors.reshape(shape),
        )

    def get_link_of_row(self, row: int) -> Link:
        return next(link for link, span in zip(self.links, self.spaces[0].spans) if row < span.stop)

    def list_link_names(self, side: int, variable: FreeVariable) -> list[str]:
        """Return the names of the links that stand for the free `variable` of model `side`."""
        space = self.spaces[side]
        if own := [link.name for link, x in zip(self.links, space.selections) if x.variable == variable.reported_name]:
            return own
        is_dependent = space.pattern[:, variable.coordinates].sum(axis=1) > 0
        is_selected = np.isin(np.arange(len(is_dependent)), space.rows)
        return [link.name for link, span in zip(self.links, space.spans) if (is_dependent & is_selected)[span].any()]
