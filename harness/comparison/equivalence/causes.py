"""Name the cause of a difference between two densities, by testing each hypothesis on the models."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from ....analytic.distributions.scores import Array
from ....analytic.variables import FreeVariable
from ...errors import format_list
from .links import Link, format_element
from .rays import ROUNDING, Mismatch, Ray, RaySearch
from .results import Cause, CauseKind, Profile
from .scans import POWER_CAUSES, Scan, explain_difference
from .space import ELEMENTWISE_TRANSFORMS
from .suspects import find_data_cause, find_truncation_cause

# A report explains and plots this many variables, and tries this many elements of each.
MAX_VARIABLES, MAX_ELEMENTS = 6, 48
# Every swap of two elements is tried in an array of up to this size.
MAX_SWAPPED_SIZE = 6
# A scan is fitted out to each of these falls in log density in turn, since its far ends may have lost precision.
SCAN_DROPS = (1e6, 600.0, 20.0)
PLOTTED_SDS, PLOTTED_POINT_COUNT = 4.0, 41


class Diagnosis:
    """The variables that `mismatches` depend on, in the model that needs the fewest, and what explains them."""

    def __init__(self, search: RaySearch, mismatches: Sequence[Mismatch]) -> None:
        self._search, self._pair = search, search.pair
        by_side: list[dict[FreeVariable, Mismatch]] = [{}, {}]
        for mismatch in sorted(mismatches, key=lambda mismatch: mismatch.distance):
            if mismatch.ray.variable:
                by_side[mismatch.ray.side].setdefault(mismatch.ray.variable, mismatch)
        self._side = min((0, 1), key=lambda side: (len(by_side[side]) or np.inf, not self._pair.spaces[side].is_direct))
        self._space, self._centre = self._pair.spaces[self._side], search.centres[self._side]
        self._mismatches = by_side[self._side]
        self._variables = [variable for variable in self._space.variables if variable in self._mismatches]
        self.names = list(
            dict.fromkeys(name for x in self._variables for name in self._pair.list_link_names(self._side, x))
        )
        rng = np.random.default_rng(1)
        self._jitter = np.where(
            self._space.model.is_discrete, 0, self._centre.scales * rng.uniform(0.5, 1, len(self._centre.scales))
        )
        self._leading = sorted(self._variables, key=lambda variable: variable.size)[:MAX_VARIABLES]
        self._element_changes = {variable: self._move_elements(variable) for variable in self._leading}

    def _has_changed(self, points: Array, convert: Callable[[Array], Array] = np.asarray) -> Array:
        """Return the change in the difference from the first of `points` to each other, as a multiple of rounding."""
        evaluation = self._pair.evaluate(self._side, points, convert)
        thresholds = self._search.get_threshold(evaluation, ROUNDING)
        return np.abs(evaluation.difference[1:] - evaluation.difference[0]) / (100 * (thresholds[1:] + thresholds[0]))

    def _move_elements(self, variable: FreeVariable, convert: Callable[[Array], Array] = np.asarray) -> Array:
        """Return `_has_changed` for a move of each of the first coordinates of `variable`."""
        coordinates = variable.coordinates[:MAX_ELEMENTS]
        offsets = np.zeros((len(coordinates) + 1, len(self._jitter)))
        offsets[np.arange(len(coordinates)) + 1, coordinates] = (
            self._jitter[coordinates] if not variable.is_discrete else 1
        )
        return self._has_changed(self._search.move_centre(self._side, offsets), convert)

    def promote_variables(self, names: Sequence[str]) -> None:
        """Put the variables of the links `names` first, in findings and in plots."""
        for variables in (self._variables, self._leading):
            variables.sort(key=lambda x: set(names).isdisjoint(self._pair.list_link_names(self._side, x)))

    def describe_variables(self) -> str:
        """Return the variables as a list, with only the elements that matter if those are a few of one."""
        labels = []
        for variable in self._variables:
            names = self._pair.list_link_names(self._side, variable)
            changed = np.flatnonzero(self._element_changes.get(variable, np.empty(0)) > 1).tolist()
            is_elementwise = variable in self._space.direct_variables and variable.transform in ELEMENTWISE_TRANSFORMS
            if is_elementwise and 0 < len(changed) < variable.size <= MAX_ELEMENTS and len(changed) <= 4:
                labels += [format_element(self._space.model, variable.reported_name, index) for index in changed]
            else:
                labels += [str(link) for link in self._pair.links if link.name in names]
        return format_list(dict.fromkeys(labels), 8)

    def find_causes(self) -> list[Cause]:
        """Return the causes that the most specific test finds."""
        models = [space.model for space in self._pair.spaces]
        return (
            [*self._test_reorderings(), *self._test_powers()]
            or find_data_cause(models, is_certain=True)
            or [cause for variable in self._leading if (cause := self.explain_scan(variable))]
            or list(self._test_zeros())
            or find_data_cause(models, is_certain=False)
            or [*find_truncation_cause(models), *self._test_isolation()]
        )

    def _test_isolation(self) -> Iterator[Cause]:
        """A simplex or a correlation matrix has no scan to fit. If it is the only variable, its prior is likeliest."""
        if len(self._variables) == 1 and self._variables[0].transform not in ELEMENTWISE_TRANSFORMS:
            message = f"Probably another prior on {self.names[0]}, since no other variable is involved."
            yield Cause(kind="prior", variable=self.names[0], message=message)

    def _test_zeros(self) -> Iterator[Cause]:
        """Test whether the difference no longer depends on the other variables where one coefficient is zero."""
        for variable in self._leading:
            if not variable.transform and (points := self._move_others(variable)) is not None:
                points[:, variable.coordinates] = 0
                if (self._has_changed(points) <= 1).all():
                    name = self._pair.list_link_names(self._side, variable)[0]
                    message = (
                        f"The models agree where {name} is 0: a term in it is missing, or has another sign or factor."
                    )
                    yield Cause(kind="term", variable=name, message=message)

    def _move_others(self, variable: FreeVariable) -> Array | None:
        """Return the centre and two moves of the other variables, or None unless those change the difference."""
        offsets = np.zeros((3, len(self._jitter)))
        for other in self._variables:
            offsets[1:, other.coordinates] = np.outer([1, -1], self._jitter[other.coordinates]) * (
                other is not variable
            )
        points = self._search.move_centre(self._side, offsets)
        return points if offsets.any() and (self._has_changed(points) > 1).any() else None

    def find_prior_causes(self) -> list[Cause]:
        """Return only the causes that are a prior with other parameters, which no rounding error resembles."""
        return [cause for x in self._leading if (cause := self.explain_scan(x)) and cause.kind != "jacobian"]

    def _get_link(self, variable: FreeVariable) -> tuple[Link, slice] | None:
        """Return the link that is the whole of `variable`, and its rows of the shared values."""
        for link, selection, span in zip(self._pair.links, self._space.selections, self._space.spans):
            if selection.variable == variable.reported_name and link.size == self._space.get_size(
                variable.reported_name
            ):
                return link, span
        return None

    def _test_powers(self) -> Iterator[Cause]:
        """Test whether the difference depends on one scale alone, once the other model is given a power of it."""
        for variable in self._leading:
            if not variable.transform or not (entry := self._get_link(variable)):
                continue
            if (points := self._move_others(variable)) is None:
                continue
            link, span = entry
            for power in POWER_CAUSES:
                if (self._has_changed(points, partial(_raise_rows, span=span, power=power)) <= 1).all():
                    power_in_second = 1 / power if self._side == 0 else power
                    kind, text = POWER_CAUSES[power_in_second]
                    yield Cause(
                        kind=kind,
                        variable=link.name,
                        message=f"Where A has {link.name}, B has {link.name}**{power_in_second:g}: {text}.",
                    )
                    return

    def _test_reorderings(self) -> Iterator[Cause]:
        """Test whether the difference vanishes, but for the ends, once the other model's elements are reordered."""
        entries = {x: entry for x in self._leading if x.size > 1 and not x.is_discrete and (entry := self._get_link(x))}
        for variable, (link, span) in entries.items():
            if (self._element_changes[variable] > 1).sum() < 2:
                continue
            shape = link.selections[0].indices.squeeze().shape
            spans = [x for other, x in entries.values() if other.selections[0].indices.squeeze().shape == shape]
            for kind, description, order, max_changed in _list_reorderings(shape):
                for moved_spans in {len(group): group for group in ([span], spans)}.values():
                    changes = self._move_elements(variable, partial(_reorder_rows, spans=moved_spans, order=order))
                    if (~(changes <= 1)).sum() <= max_changed:
                        yield Cause(kind=kind, variable=link.name, message=f"The elements of {link} {description}.")
                        return

    def _create_scan_ray(self, variable: FreeVariable) -> tuple[Ray, int]:
        index, direction = int(np.nan_to_num(self._element_changes[variable]).argmax()), np.zeros(len(self._jitter))
        direction[variable.offset + index] = self._centre.scales[variable.offset + index]
        return Ray(self._side, variable, direction), index

    def _scan(self, variable: FreeVariable, distances: Array) -> Scan:
        (ray, index), space, side = self._create_scan_ray(variable), self._space, self._side
        offsets = np.outer(distances, ray.direction)
        jitter = np.where(ray.direction != 0, 0, self._jitter)
        points = self._search.move_centre(side, np.stack([offsets, offsets + jitter]))
        evaluation = self._pair.evaluate(side, points)
        errors, drops = 10 * self._search.get_threshold(evaluation, ROUNDING), self._search.get_drop(side, evaluation)
        is_valid = np.isfinite(evaluation.difference[0] + errors[0])
        interaction = evaluation.difference[1] - evaluation.difference[0]
        is_near = is_valid & np.isfinite(interaction) & (np.abs(distances) <= PLOTTED_SDS)
        # The jitter leaves discrete variables as they are, so it cannot show an interaction with one.
        has_discrete = any(other.is_discrete for other in self._variables)
        is_separable = (
            is_near.any() and not has_discrete and np.ptp(interaction[is_near]) <= 10 * errors[:, is_near].max()
        )
        log_priors, prior_side = space.model.compute_log_prior(points[:, is_valid], variable), side
        if log_priors is None and (counterpart := self._find_counterpart(variable)):
            target_points = np.nan_to_num(evaluation.target_points[:, is_valid])
            log_priors = self._pair.spaces[1 - side].model.compute_log_prior(target_points, counterpart)
            prior_side = 1 - side
        shifts = [0.0] if log_priors is None or not is_near.any() else np.diff(log_priors, axis=0)[0, is_near[is_valid]]
        log_prior, is_conditional = None if log_priors is None else log_priors[0], bool(np.ptp(shifts) > 1e-6)
        values = space.model.compute_values(points[0, is_valid], [variable.reported_name])[:, index]
        shared_values = space.compute_values(points[0, is_valid])
        return Scan(
            format_element(space.model, variable.reported_name, index),
            values,
            shared_values[:, np.fmax(np.ptp(shared_values, axis=0), 0).argmax()] if is_valid.any() else values,
            evaluation.difference[0, is_valid] - self._search.offset,
            errors[0, is_valid],
            drops[0, is_valid],
            log_prior,
            prior_side,
            bool(is_separable),
            is_conditional,
        )

    def _find_counterpart(self, variable: FreeVariable) -> FreeVariable | None:
        """Return the free variable of the other model that has the same values as `variable`."""
        if not (entry := self._get_link(variable)) or len({x.form for x in entry[0].selections}) > 1:
            return None
        name = entry[0].selections[1 - self._side].variable
        return next((x for x in self._pair.spaces[1 - self._side].variables if x.name == x.reported_name == name), None)

    def explain_scan(self, variable: FreeVariable) -> Cause | None:
        """Return a cause that lies in the prior or the Jacobian of `variable`, if one fits its scan."""
        if variable.is_discrete or variable.transform not in ELEMENTWISE_TRANSFORMS:
            return None
        distances = np.union1d(self._search.choose_distances(self._create_scan_ray(variable)[0]), [1, 1.5, 3, 4])
        scan = self._scan(variable, np.concatenate([-distances[::-1], distances]))
        name = self._pair.list_link_names(self._side, variable)[0]
        is_shared = (self._element_changes[variable] > 1).sum() > 1
        subject = f"{variable.reported_name}, as at {scan.element}," if is_shared else scan.element
        for max_drop in SCAN_DROPS:
            if explanation := explain_difference(scan, subject, scan.drops < max_drop):
                return Cause(kind=explanation[0], variable=name, message=explanation[1])
        return None

    def create_profiles(self) -> list[Profile]:
        """Return the difference along each leading variable: across the posterior, or as far as it takes to show."""
        profiles = []
        for variable in self._leading:
            reach = max(PLOTTED_SDS, 2 * self._mismatches[variable].distance)
            reach = min(reach, self._search.choose_distances(self._create_scan_ray(variable)[0])[-1])
            scan = self._scan(variable, np.linspace(-reach, reach, PLOTTED_POINT_COUNT))
            bulk = self._scan(variable, np.array([-2.0, 2.0])).values
            if len(scan.values) > 1 and np.ptp(scan.values):
                profiles.append(
                    Profile(
                        element=scan.element,
                        values=scan.values.tolist(),
                        differences=scan.differences.tolist(),
                        bulk=sorted(bulk),
                        is_bounded=bool(variable.transform),
                    )
                )
        return profiles


def _raise_rows(values: Array, span: slice, power: float) -> Array:
    values[:, span] **= power
    return values


def _reorder_rows(values: Array, spans: Sequence[slice], order: Array) -> Array:
    for span in spans:
        values[:, span] = values[:, span][:, order]
    return values


def _list_reorderings(shape: tuple[int, ...]) -> Iterator[tuple[CauseKind, str, Array, int]]:
    """Yield each common confusion of indices: a description, the order, and how many elements it leaves unexplained."""
    indices = np.arange(np.prod(shape)).reshape(shape)
    if len(shape) > 1:
        description = "are in row-major order in one model, and in column-major order in the other"
        yield "order", description, indices.ravel(order="F"), 0
        yield "order", description, np.argsort(indices.ravel(order="F")), 0
    yield "order", "are in reverse order", indices.ravel()[::-1], 0
    for pair in combinations(range(indices.size), 2) if indices.size <= MAX_SWAPPED_SIZE else ():
        order = np.arange(indices.size)
        order[list(pair)] = pair[::-1]
        yield "order", f"at positions {pair[0] + 1} and {pair[1] + 1}, counting from 1, are swapped", order, 0
    for axis, length in enumerate(shape):
        for shift in (1, -1):
            description = "are shifted by one between the models. Stan counts from 1, and Python from 0"
            # JAX clamps an index that is out of range, which merges the last two elements.
            yield (
                "index",
                description,
                np.roll(indices, shift, axis).ravel(),
                min(2, length - 2) * indices.size // length,
            )
