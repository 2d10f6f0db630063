"""Standardise each effect of a hierarchy by its conditional mean and sd, which removes the funnel.

Let an effect have a normal prior with a scale parameter, and a normal likelihood. Whether it is written centred or
non-centred, its conditional precision is a + b u^2 and its conditional mean is a quadratic in u over that precision,
where u is the scale or its inverse. The scale parameters are found, and these coefficients fitted, from draws alone.
That interpolates between the two forms for each effect, as in Gorinova, Moore and Hoffman 2020, "Automatic
reparameterisation of probabilistic programs".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..distributions.scores import Array
from ..variables import FreeVariable, concatenate_coordinates

# Coordinates of variables up to this size may be scales or locations of others, up to this many of each in all.
MAX_PARENT_SIZE, MAX_PARENT_COUNT = 10, 16
# The fit uses at most this many draws, for this many effects at a time.
MAX_DRAW_COUNT, CHUNK_SIZE = 1024, 128
# A coordinate is a scale of an effect if one sd of it changes the log of the effect's precision by the first value,
# with the second as its z-score, and its slope is at least the third times the steepest.
MIN_SCALE_EFFECT, MIN_SCALE_SCORE, MIN_RELATIVE_SLOPE = 0.15, 3.0, 0.3
# The powers of exp(coordinate) that u may be: for an sd, and for a variance or a precision.
SCALE_POWERS = (1.0, 0.5)
# The ratios b / a that are tried, where u = 1 at the scales' mean.
PRECISION_RATIOS = (0.03, 0.2, 1.0, 5.0, 50.0, 1e4)
# An effect is standardised if that gains this much log likelihood for each draw, well above what overfitting does.
MIN_GAIN = 0.02
# log u is bounded by this, so that u^2 is finite.
MAX_LOG_SCALE = 100.0


@dataclass(frozen=True, eq=False)
class Standardization:
    """The map x = mean + y / sqrt(precision) for the coordinates `effects`, whose parents are not among them.

    Attributes
    ----------
    powers, log_scale_offsets
        log u = powers @ x - log_scale_offsets.
    selection, location_offsets
        The location parameter is l = selection @ x - location_offsets.
    precisions
        a and b, as (2, effect).
    coefficients
        Those of 1, u, u l, u^2 and u^2 l in the product of mean and precision, as (5, effect).
    """

    effects: Array
    powers: sparse.csr_array
    log_scale_offsets: Array
    selection: sparse.csr_array
    location_offsets: Array
    precisions: Array
    coefficients: Array

    def restore(self, standardized: Array) -> tuple[Array, "Linearization"]:
        """Return the points for `standardized`, (point, coordinate), and the map's derivatives there."""
        linearization = self.linearize(standardized)
        points = standardized.copy()
        points[:, self.effects] = linearization.means + linearization.sds * standardized[:, self.effects]
        return points, linearization

    def standardize(self, points: Array) -> Array:
        linearization, standardized = self.linearize(points), points.copy()
        standardized[:, self.effects] = (points[:, self.effects] - linearization.means) / linearization.sds
        return standardized

    def linearize(self, points: Array) -> "Linearization":
        """Evaluate the conditional moments. Only the parents' coordinates in `points` are used."""
        log_scales, locations = np.hsplit((self._parents @ points.T).T, 2)
        log_scales, locations = log_scales - self.log_scale_offsets, locations - self.location_offsets
        u = np.exp(log_scales.clip(-MAX_LOG_SCALE, MAX_LOG_SCALE))
        constant, linear, linear_location, square, square_location = self.coefficients
        variances = 1 / (self.precisions[0] + self.precisions[1] * u**2)
        first_order, second_order = (
            u * (linear + linear_location * locations),
            u**2 * (square + square_location * locations),
        )
        means = variances * (constant + first_order + second_order)
        log_sd_slopes = self.precisions[0] * variances - 1
        mean_slopes = variances * (first_order + 2 * second_order) + 2 * means * log_sd_slopes
        location_slopes = variances * u * (linear_location + u * square_location)
        return Linearization(means, np.sqrt(variances), mean_slopes, log_sd_slopes, location_slopes)

    def pull_back(self, gradients: Array, points: Array, linearization: "Linearization") -> Array:
        """Return the gradient of the standardised coordinates' log density, given the `gradients` at `points`."""
        effect_gradients, deviations = gradients[:, self.effects], points[:, self.effects] - linearization.means
        scale_gradients = effect_gradients * linearization.mean_slopes
        scale_gradients += (effect_gradients * deviations + 1) * linearization.log_sd_slopes
        parent_gradients = np.hstack([scale_gradients, effect_gradients * linearization.location_slopes])
        result = gradients + (self._transposed_parents @ parent_gradients.T).T
        result[:, self.effects] = effect_gradients * linearization.sds
        return result

    @cached_property
    def _parents(self) -> sparse.csr_array:
        return sparse.vstack([self.powers, self.selection], format="csr")

    @cached_property
    def _transposed_parents(self) -> sparse.csr_array:
        return self._parents.T.tocsr()


@dataclass(frozen=True, eq=False)
class Linearization:
    """As (point, effect). The slopes are with respect to log u and, for the last, to the location parameter."""

    means: Array
    sds: Array
    mean_slopes: Array
    log_sd_slopes: Array
    location_slopes: Array


def fit_standardizations(variables: Sequence[FreeVariable], points: Array, gradients: Array) -> list[Standardization]:
    """Return the maps for `points` and `gradients`, (draw, coordinate): of the small variables, and then of the rest.

    A scale is a small transformed variable or a scalar, or the matching element of a transformed variable that has the
    effect's size, as in a horseshoe. A location is a small variable with no transform.
    """
    stride = -(-len(points) // MAX_DRAW_COUNT)
    points, gradients = points[::stride], gradients[::stride]
    small = sorted((x for x in variables if x.size <= MAX_PARENT_SIZE), key=lambda variable: variable.size)
    scales = _list_coordinates([x for x in small if x.transform or x.size == 1])[:MAX_PARENT_COUNT]
    locations = _list_coordinates([x for x in small if not x.transform])[:MAX_PARENT_COUNT]
    untransformed_sizes = {variable.size for variable in variables if not variable.transform and variable.size > 1}
    local_scales = [x for x in variables if x.transform and x.size in untransformed_sizes]
    parents = np.union1d(scales, _list_coordinates(local_scales))
    levels: tuple[list[_EffectFit], list[_EffectFit]] = [], []
    for variable in variables:
        aligned = np.reshape([x.coordinates for x in local_scales if x.size == variable.size], (-1, variable.size)).T
        aligned = aligned[:, ~np.isin(aligned, scales).any(axis=0)].astype(int)
        candidates = np.hstack([np.tile(scales, (variable.size, 1)), aligned])
        is_effect, is_location = ~np.isin(variable.coordinates, parents), np.isin(variable.coordinates, locations)
        for level, mask in enumerate((is_effect & is_location, is_effect & ~is_location)):
            level_locations = locations if level else np.intersect1d(locations, scales)
            for start in range(0, mask.sum() if candidates.size else 0, CHUNK_SIZE):
                rows = np.flatnonzero(mask)[start : start + CHUNK_SIZE]
                levels[level].extend(
                    _fit_effects(points, gradients, variable.coordinates[rows], candidates[rows], level_locations)
                )
    return [_combine_fits(fits, points.mean(axis=0)) for fits in levels if fits]


def _list_coordinates(variables: Sequence[FreeVariable]) -> Array:
    return concatenate_coordinates(variables) if variables else np.zeros(0, dtype=int)


@dataclass(frozen=True, eq=False)
class _EffectFit:
    effect: int
    scales: Array
    powers: Array
    location: int
    precisions: Array
    coefficients: Array


def _fit_effects(
    points: Array, gradients: Array, effects: Array, candidates: Array, locations: Array
) -> list[_EffectFit]:
    """Fit each of `effects` that has a scale among its row of `candidates`, by maximum likelihood on a grid."""
    columns = np.ascontiguousarray((points - points.mean(axis=0)).T)
    signs = _select_scales(columns[candidates], gradients[:, effects].T)
    has_scale = signs.any(axis=1)
    effects, candidates, signs = effects[has_scale], candidates[has_scale], signs[has_scale]
    values, log_scales = points[:, effects].T, np.einsum("ec,ecd->ed", signs, columns[candidates])
    # Without a location parameter, the first scale takes its place.
    location_indices = candidates[np.arange(len(effects)), np.abs(signs).argmax(axis=1)]
    if len(locations):
        covariances = columns[effects] @ columns[locations].T / (columns[locations].std(axis=1) + 1e-100)
        location_indices = locations[np.abs(covariances).argmax(axis=1)]
    best_losses, best_fits = np.log(values.var(axis=1)) / 2 - MIN_GAIN, {}
    for power in SCALE_POWERS:
        u = np.exp((power * log_scales).clip(-MAX_LOG_SCALE / 4, MAX_LOG_SCALE / 4))
        location = columns[location_indices] * bool(len(locations))
        features = np.stack([np.ones_like(u), u, u * location, u**2, u**2 * location], axis=1)
        for ratio in PRECISION_RATIOS:
            precisions = 1 + ratio * u**2
            gram = (features / precisions[:, None]) @ features.mT
            gram += np.eye(5) * (1e-6 * gram + 1e-200)
            coefficients = np.linalg.solve(gram, features @ values[..., None])
            variances = (precisions * (values - (coefficients.mT @ features)[:, 0] / precisions) ** 2).mean(axis=1)
            losses = (np.log(variances) - np.log(precisions).mean(axis=1)) / 2
            for row in np.flatnonzero(losses < best_losses):
                best_losses[row] = losses[row]
                best_fits[row] = _EffectFit(
                    effects[row],
                    candidates[row],
                    power * signs[row],
                    location_indices[row],
                    np.array([1, ratio]) / variances[row],
                    coefficients[row, :, 0] / variances[row],
                )
    return list(best_fits.values())


def _select_scales(candidates: Array, gradients: Array) -> Array:
    """Return +1 or -1 for the `candidates`, (effect, candidate, draw), that raise or lower an effect's precision.

    The expected square of its gradient is that precision, so the log of the square is regressed on them.
    """
    responses = np.log(gradients**2 + 1e-3 * np.median(gradients**2, axis=1, keepdims=True) + 1e-300)
    responses -= responses.mean(axis=1, keepdims=True)
    inverse_gram = np.linalg.pinv(candidates @ candidates.mT, hermitian=True)
    slopes = (inverse_gram @ (candidates @ responses[..., None]))[..., 0]
    errors = np.sqrt(np.abs(inverse_gram.diagonal(axis1=1, axis2=2))) * responses.std(axis=1, keepdims=True)
    is_clear = (np.abs(slopes) * candidates.std(axis=2) > MIN_SCALE_EFFECT) & (
        np.abs(slopes) > MIN_SCALE_SCORE * errors
    )
    magnitudes = np.abs(slopes) * is_clear
    return np.sign(slopes) * (magnitudes > MIN_RELATIVE_SLOPE * magnitudes.max(axis=1, keepdims=True))


def _combine_fits(fits: Sequence[_EffectFit], centre: Array) -> Standardization:
    shape, rows = (len(fits), len(centre)), np.arange(len(fits))
    power_rows = np.repeat(rows, [len(fit.scales) for fit in fits])
    power_columns, values = (np.concatenate(x) for x in zip(*((fit.scales, fit.powers) for fit in fits)))
    powers = sparse.csr_array((values, (power_rows, power_columns)), shape)
    powers.eliminate_zeros()
    selection = sparse.csr_array((np.ones(len(fits)), (rows, [fit.location for fit in fits])), shape)
    effects = np.array([fit.effect for fit in fits])
    precisions, coefficients = (np.stack(x, axis=1) for x in zip(*((fit.precisions, fit.coefficients) for fit in fits)))
    return Standardization(effects, powers, powers @ centre, selection, selection @ centre, precisions, coefficients)
