"""The verdict on two log densities under one set of links."""

from collections.abc import Sequence

import numpy as np

from ....analytic.distributions.scores import Array
from ...derivation.model_density import ModelDensity
from ...errors import format_list
from ...reporting.formatting import format_two_digits
from .bounds import create_bound_profiles, describe_bounds
from .causes import Diagnosis
from .centre import Centre, fit_centre
from .links import SIDE_NAMES, Link, count_free_sides
from .rays import APPROXIMATION, MAX_JACOBIAN_ERROR, ROUNDING, RaySearch
from .results import Cause, ModelComparison
from .space import ModelPair, SharedSpace

# Points around each model's centre, and around its initial point, among which one in both supports is sought.
CANDIDATE_COUNT = 16
# With more rounding error than this in the log density, a mistake that matters could be missed.
MAX_RESOLUTION = 1e-3


def compare_densities(
    models: Sequence[ModelDensity], links: Sequence[Link], leader: int, centre: Centre, is_guess: bool = False
) -> ModelComparison:
    """Compare `models` around `centre`, that of the model `leader`. If `is_guess`, a failure is not explained.

    Raises
    ------
    SingularMapping
        If `links` do not determine a point of each model.
    """
    pair = ModelPair(models, links)
    if is_guess and not _is_nearly_constant(pair, leader, centre):
        return ModelComparison(verdict="fail")
    own_centres = {leader: centre}
    if not (centres := _find_common_centre(pair, leader, centre)):
        own_centres[1 - leader] = fit_centre(models[1 - leader])
        if not (centres := _find_common_centre(pair, 1 - leader, own_centres[1 - leader])):
            return _describe_disjoint_supports(pair, own_centres)
    search = RaySearch(pair, centres, [[own_centres[side].point] if side in own_centres else [] for side in (0, 1)])
    bounds, differences = search.find_bounds(), search.find_differences(APPROXIMATION)
    max_difference, resolution = search.measure_bulk()
    findings, variables, causes, profiles, notes = [], [], [], [], _compare_derived_values(models, links, search)
    # A small difference, such as that of a wide prior, shows along its own variable only at the finer tolerance.
    is_attributed = any(mismatch.ray.variable for mismatch in differences)
    if mismatches := differences if is_attributed else differences + search.find_differences(ROUNDING):
        diagnosis = Diagnosis(search, mismatches)
        causes = diagnosis.find_causes() if differences else diagnosis.find_prior_causes()
        if differences or causes:
            variables = [cause.variable for cause in causes if cause.variable] + diagnosis.names * bool(differences)
            diagnosis.promote_variables([cause.variable for cause in causes if cause.variable])
            subject = diagnosis.describe_variables() if differences else format_list(variables)
            extent = (
                f"by up to {format_two_digits(max_difference)} near the posterior"
                if max_difference > 10 * resolution
                else "in the tails"
            )
            findings = [
                f"The log densities differ by more than a constant, {extent}. "
                f"The difference depends on {subject or 'several variables jointly'}."
            ]
            profiles = diagnosis.create_profiles()
            if not causes and all(model.count_truncations() for model in models):
                notes.append("Both models have a truncated distribution, so compare their limits.")
        else:
            notes.append("The densities differ by less than 1e-7 of their size, as constants in single precision do.")
    if bounds:
        bound_causes = describe_bounds(search, bounds)
        causes, variables = [*bound_causes, *causes], [*(cause.variable or "" for cause in bound_causes), *variables]
        profiles = [*create_bound_profiles(search, bounds), *profiles]
    findings += dict.fromkeys(cause.message for cause in causes)
    is_resolved = resolution <= MAX_RESOLUTION
    if not findings and not is_resolved:
        findings = [f"Rounding error of about {resolution:.1g} in the log densities could hide a difference."]
    return ModelComparison(
        verdict="fail" if causes or differences else "pass" if is_resolved else "inconclusive",
        findings=findings,
        variables=list(dict.fromkeys(variables)),
        causes=causes,
        notes=[*_describe_parameterisations(pair), *notes],
        points=search.point_count,
        offset=search.offset,
        max_difference=max_difference,
        profiles=profiles,
    )


def _draw_candidates(model: ModelDensity, centre: Centre) -> Array:
    """Return points near `centre`, and then points ever further from the initial one."""
    noise = np.random.default_rng(0).standard_normal((3 * CANDIDATE_COUNT, model.dimension)) * ~model.is_discrete
    spreads = np.geomspace(0.1, 10, 2 * CANDIDATE_COUNT)[:, None]
    return np.vstack(
        [
            centre.point + centre.scales * noise[:CANDIDATE_COUNT] / 2,
            model.initial_point + spreads * noise[CANDIDATE_COUNT:],
        ]
    )


def _is_nearly_constant(pair: ModelPair, side: int, centre: Centre) -> bool:
    evaluation = pair.evaluate(side, _draw_candidates(pair.spaces[side].model, centre)[:CANDIDATE_COUNT])
    is_valid = np.isfinite(evaluation.source_density)
    return bool(is_valid.any() and np.ptp(evaluation.difference[is_valid]) < MAX_RESOLUTION)


def _find_common_centre(pair: ModelPair, side: int, centre: Centre) -> list[Centre] | None:
    """Return a point in both supports, near the posterior of model `side` if possible, in the coordinates of each."""
    points = _draw_candidates(pair.spaces[side].model, centre)
    for candidates in (points[:CANDIDATE_COUNT], points[CANDIDATE_COUNT:]):
        evaluation = pair.evaluate(side, candidates)
        if (is_common := np.isfinite(evaluation.difference) & (evaluation.error < MAX_JACOBIAN_ERROR)).any():
            break
    else:
        return None
    best, target = np.where(is_common, evaluation.source_density, -np.inf).argmax(), pair.spaces[1 - side]
    # Short moves give the other model's scales, without leaving its support.
    nearby = target.locate(
        pair.spaces[side].compute_values(candidates[best] + 0.02 * (points[:CANDIDATE_COUNT] - centre.point))
    )
    deviations = (nearby - evaluation.target_points[best])[np.isfinite(nearby).all(axis=1)]
    scales = 100 * np.sqrt(np.square(deviations).sum(axis=0) / max(len(deviations), 1))
    scales = np.where(scales > 0, np.where(target.model.is_transformed, np.minimum(scales, 2), scales), 1)
    centres = [Centre(candidates[best], centre.scales), Centre(evaluation.target_points[best], scales)]
    return centres if side == 0 else centres[::-1]


def _describe_disjoint_supports(pair: ModelPair, centres: dict[int, Centre]) -> ModelComparison:
    """Name the links whose values in A, put into a point of B, take that point out of B's support."""
    first, second = (space.compute_values(centres[side].point[None])[0] for side, space in enumerate(pair.spaces))
    values = np.tile(second, (len(pair.links), 1))
    for row, span in enumerate(pair.spaces[1].spans):
        values[row, span] = first[span]
    points = pair.spaces[1].locate(values)
    is_outside = ~np.isfinite(points).all(axis=1)
    is_outside[~is_outside] = ~np.isfinite(pair.spaces[1].model.evaluate(points[~is_outside]))
    links = [link for link, outside in zip(pair.links, is_outside) if outside] or pair.links
    message = f"The supports differ: no value of {format_list(links, 8)} was found that both models allow."
    causes = [Cause(kind="bound", variable=link.name, message=message) for link in links]
    return ModelComparison(verdict="fail", findings=[message], variables=[link.name for link in links], causes=causes)


def _describe_parameterisations(pair: ModelPair) -> list[str]:
    models = [space.model for space in pair.spaces]
    if not (mapped := [link for link in pair.links if count_free_sides(link, models) < 2]):
        return []
    return [
        f"The parameterisations differ. The densities are compared through {format_list(mapped, 8)}, with the Jacobian."
    ]


def _compare_derived_values(models: Sequence[ModelDensity], links: Sequence[Link], search: RaySearch) -> list[str]:
    """Return a note on the derived variables that have one name and two values. They do not change the posterior."""
    if not (derived := [link for link in links if link not in search.pair.links]):
        return []
    spaces = [SharedSpace(model, side, derived) for side, model in enumerate(models)]
    values = [space.compute_values(centre.point[None]) for space, centre in zip(spaces, search.centres)]
    changed = [link for link, differs in zip(derived, spaces[0].find_mismatches(*values)[0]) if differs]
    return [
        f"At the same parameters, {' and '.join(SIDE_NAMES)} derive other values of {format_list(changed, 8)}."
    ] * bool(changed)
