"""Find the peaks of the outer coordinates' density. They only initialise the proposal."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.integration import proposals
from ...analytic.integration.importance import (
    IMPROPER_MESSAGE,
    NEGLIGIBLE_LOG_DROP,
    DivergentIntegral,
    UnreliableReference,
)
from ...analytic.integration.laplace import (
    Ascent,
    Laplace,
    LogDensityFunction,
    evaluate_log_density,
    maximize_density,
    measure_peak,
    measure_valley_depth,
)
from ..errors import format_list
from .conditional import Conditional

# The first round takes about this many array operations, half a second's work, within these numbers of starts.
ROUND_COST = 5 * 10**8
MIN_START_COUNT, MAX_START_COUNT = 4, 64
TYPICAL_ITERATIONS = 20
# Points are screened at a fifth of a round's work, within these numbers.
MIN_SCREENED_COUNT, MAX_SCREENED_COUNT = 256, 2**15
# Where each evaluation solves for the inner coordinates, an ascent from a bad start may cost as much as the
# integration. If it takes more array operations than this, ascents start only from the best of this many points.
EXPENSIVE_COST, EXPENSIVE_SCREENED_COUNT = 10**5, 24
# A second ascent then starts only behind a valley, which is sought from this many points at these fractions of the way.
EXPENSIVE_CANDIDATE_COUNT, PATH_FRACTIONS = 4, np.linspace(0, 0.9, 6)
MAX_JITTER = 300
# With several modes, the starts are doubled until a round finds no new one.
MAX_ROUND_COUNT = 6
MAX_PEAK_COUNT = 32
# Two peaks are merged if the log density between them drops by less than the first value, and are separate modes if it
# drops by more than the second.
MIN_PEAK_VALLEY_DEPTH, MIN_MODE_VALLEY_DEPTH = 0.05, 3.0
# A peak with less of the mass than this changes no quantile by as much as its error.
MIN_PEAK_MASS = 1e-5
# It may still change an sd or a rare event's probability, so this many with more than exp(-30) of the mass are sampled.
MAX_ANCHOR_COUNT, MIN_ANCHOR_LOG_MASS = 16, -30.0
# A peak this much longer than it is wide has lost all but three digits of its width.
MAX_CONDITION_NUMBER = 1e13


class UnclearModes(UnreliableReference):
    """The density has more modes than can be found."""


@dataclass(frozen=True, eq=False)
class Peak:
    """Peaks that no deep valley separates have the same `mode_index`."""

    laplace: Laplace
    mode_index: int


def find_peaks(
    conditional: Conditional, known_points: Array, rng: np.random.Generator
) -> tuple[list[Peak], list[Laplace]]:
    """Return the peaks of non-negligible mass, largest first, and anchors: lesser peaks, and those of components.

    Ascents start from the initial point, prior draws, wide jitter, the peaks of mixture components, the outer
    coordinates of `known_points`, and the points whose density the peaks found so far underestimate most.
    """
    dimension, density = len(conditional.outer), conditional.density
    evaluations_per_iteration = 5 + (3 * dimension if conditional.gradient else dimension**2 + dimension)
    evaluation_count = ROUND_COST // conditional.point_cost
    affordable_count = evaluation_count // TYPICAL_ITERATIONS // evaluations_per_iteration
    start_count = int(np.clip(affordable_count, MIN_START_COUNT, MAX_START_COUNT))
    screened_count = int(np.clip(evaluation_count // 5, MIN_SCREENED_COUNT, MAX_SCREENED_COUNT))
    if is_expensive := conditional.is_iterative and conditional.point_cost > EXPENSIVE_COST:
        start_count, screened_count = 1, EXPENSIVE_SCREENED_COUNT
    prior = density.prior_points[:, conditional.outer]
    component_peaks = _find_component_peaks(conditional, prior, rng)
    known_starts = rng.permutation(known_points[:, conditional.outer])[:start_count]
    extra_starts = [*(peak.mode for peak in component_peaks), *known_starts]
    peaks: list[Peak] = []

    def ascend_from(starts: Array) -> None:
        _add_peaks(peaks, maximize_density(conditional.evaluate_marginal, starts, conditional.gradient), conditional)

    major_modes: set[int] = set()
    for round_index in range(MAX_ROUND_COUNT):
        if is_expensive:
            starts = _screen_starts(conditional, prior, peaks, screened_count, rng)[:start_count]
        else:
            starts = _draw_starts(conditional, prior, start_count, rng)
        ascend_from(starts if round_index else np.vstack([starts, *extra_starts]))
        if round_index == 0:
            starts = _screen_starts(conditional, prior, peaks, screened_count, rng)
            if is_expensive and peaks:
                starts = _select_separated_starts(conditional, starts[:EXPENSIVE_CANDIDATE_COUNT], peaks[0].laplace)
            if len(starts):
                ascend_from(starts[: max(min(2, start_count), start_count // 4)])
        if not peaks:
            names = format_list(density.get_variable_names(conditional.inner))
            reason = f"the data and priors leave a combination of {names} free" if names else "its density has no peak"
            raise UnreliableReference(f"the posterior seems improper: {reason}")
        masses = special.softmax([peak.laplace.log_mass for peak in peaks])
        major_peaks = [peaks[index] for index in np.argsort(-masses) if masses[index] > MIN_PEAK_MASS]
        previous_modes, major_modes = major_modes, {peak.mode_index for peak in major_peaks}
        if len(major_modes) > MAX_PEAK_COUNT:
            break
        if len(major_modes) == 1 or major_modes <= previous_modes:
            minor_peaks = [*(peak.laplace for peak in peaks if peak not in major_peaks), *component_peaks]
            min_log_mass = major_peaks[0].laplace.log_mass + MIN_ANCHOR_LOG_MASS
            anchors = [peak for peak in minor_peaks if peak.log_mass > min_log_mass]
            return major_peaks[:MAX_PEAK_COUNT], sorted(anchors, key=lambda peak: -peak.log_mass)[:MAX_ANCHOR_COUNT]
        start_count = min(2 * start_count, 4 * MAX_START_COUNT)
    raise UnclearModes(f"its modes are unclear: the search found {len(major_modes)}, and was still finding more")


def _find_component_peaks(conditional: Conditional, prior: Array, rng: np.random.Generator) -> list[Laplace]:
    """Return the highest peak of each mixture component in isolation."""
    peaks = []
    for log_density in conditional.list_component_densities():
        trial_points = _draw_starts(conditional, prior, MAX_START_COUNT, rng)
        starts = trial_points[np.argsort(-evaluate_log_density(log_density, trial_points))[:2]]
        peaks += [_measure_peak(log_density, best.end) for best in maximize_density(log_density, starts)[:1]]
    return [peak for peak in peaks if peak]


def _measure_peak(log_density: LogDensityFunction, end: Laplace) -> Laplace | None:
    """Call `measure_peak`, and also return None for a ridge along which the density falls only by rounding error."""
    peak = measure_peak(log_density, end)
    if peak is None or not np.isfinite(peak.scale).all():
        return None
    correlation_root = peak.scale / np.linalg.norm(peak.scale, axis=1, keepdims=True)
    return peak if np.linalg.cond(correlation_root) < MAX_CONDITION_NUMBER else None


def _draw_starts(conditional: Conditional, prior: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the initial point, draws from `prior`, and jitter of many magnitudes for a prior that is flat."""
    start = conditional.density.initial_point[conditional.outer]
    jitter = rng.standard_normal((count, len(start))) * np.geomspace(1, MAX_JITTER, count)[:, None]
    # Most transforms are logs, on which a wide jitter would overflow.
    starts = start + np.where(conditional.density.is_transformed[conditional.outer], np.arcsinh(jitter), jitter)
    if len(prior):
        starts[1::2] = prior[rng.choice(len(prior), count // 2, replace=count // 2 > len(prior))]
    starts[0] = start
    return starts


def _screen_starts(
    conditional: Conditional, prior: Array, peaks: list[Peak], count: int, rng: np.random.Generator
) -> Array:
    """Return about `count` points, ordered by how far their density exceeds that of the known `peaks`. Evaluating a
    point is far cheaper than an ascent, so this finds a mode that few starts lead to."""
    points = np.vstack([prior[: count // 4], _draw_starts(conditional, prior[:0], count, rng)])
    excess = evaluate_log_density(conditional.approximate_marginal, points)
    if peaks:
        excess -= proposals.evaluate_mixture(proposals.create_mixture([peak.laplace for peak in peaks]), points)
    return points[np.argsort(-excess)]


def _select_separated_starts(conditional: Conditional, starts: Array, peak: Laplace) -> Array:
    """Return the `starts` from which the density falls somewhere on the straight path to `peak`, or exceeds it."""
    paths = starts[:, None] + PATH_FRACTIONS[:, None] * (peak.mode - starts[:, None])
    log_densities = evaluate_log_density(conditional.approximate_marginal, paths)
    log_densities = np.c_[log_densities, np.full(len(starts), peak.log_density)]
    return starts[(np.maximum.accumulate(log_densities, axis=1) > log_densities + 1).any(axis=1)]


def _add_peaks(peaks: list[Peak], ascents: list[Ascent], conditional: Conditional) -> None:
    """Append to `peaks` the ends of `ascents` that are new, each with the index of its mode."""
    log_density: LogDensityFunction = conditional.evaluate_marginal
    for ascent in ascents:
        end, max_log_density = ascent.end, max((peak.laplace.log_density for peak in peaks), default=-np.inf)
        if end.log_density < max_log_density - NEGLIGIBLE_LOG_DROP and not ascent.converged:
            continue
        nearest, depth = None, np.inf
        for peak in peaks:
            if (valley := measure_valley_depth(log_density, peak.laplace, end)) < depth:
                nearest, depth = peak, valley
            if depth < MIN_PEAK_VALLEY_DEPTH:
                break
        if nearest and depth < MIN_PEAK_VALLEY_DEPTH and end.log_density < nearest.laplace.log_density + 1:
            continue
        if laplace := _measure_peak(log_density, end):
            peaks.append(Peak(laplace, nearest.mode_index if nearest and depth < MIN_MODE_VALLEY_DEPTH else len(peaks)))
        elif not conditional.density.has_proper_priors and end.log_density > max_log_density - NEGLIGIBLE_LOG_DROP:
            raise DivergentIntegral(IMPROPER_MESSAGE)
