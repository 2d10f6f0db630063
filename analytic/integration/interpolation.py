"""Predict a costly function of a few coordinates from its values nearby, by local regression."""

import numpy as np

from ..distributions.scores import Array

# The stored values take at most 240 MB. More points than the second number add little, and slow the search.
MAX_STORED_VALUES, MAX_POINT_COUNT = 3 * 10**7, 1024
# Products of two coordinates are features up to this dimension, where there are 28 of them.
MAX_INTERACTION_DIMENSION = 8
# Relative to the features' sums of squares. It only decides where the neighbours do not determine the fit.
RIDGE_PENALTY = 1e-8
# Offsets of a logarithm count up to this, so that their exponentials stay well within float64.
MAX_LOG_OFFSET = 8.0


class LocalInterpolator:
    """Stores the latest vectors of `value_count` values, and interpolates between them.

    Distances are in units of `scales`. The features of a coordinate that `is_logarithm` marks are powers of its
    exponential, so a value that is linear in a variance, a precision or a product of two sds is reproduced exactly.
    """

    def __init__(self, scales: Array, is_logarithm: Array, value_count: int) -> None:
        capacity = int(np.clip(MAX_STORED_VALUES // value_count, 1, MAX_POINT_COUNT))
        self._scales, self._is_logarithm, self._count = scales, is_logarithm, 0
        self._points, self._values = np.zeros((capacity, len(scales))), np.zeros((capacity, value_count))
        self.neighbour_count = 2 * self._compute_features(np.zeros(len(scales))).size + 1

    def __len__(self) -> int:
        return min(self._count, len(self._points))

    def add_value(self, point: Array, value: Array) -> None:
        index = self._count % len(self._points)
        self._points[index], self._values[index] = point, value
        self._count += 1

    def get_nearest(self, points: Array) -> Array:
        """Return the value of the stored point that is nearest to each of `points`."""
        return self._values[self._measure_distances(points).argmin(axis=1)]

    def interpolate(self, points: Array) -> Array:
        """Return the value at each of `points` of a regression on its neighbours, weighted by inverse distance."""
        distances = self._measure_distances(points)
        count = min(self.neighbour_count, distances.shape[1])
        neighbours = np.argpartition(distances, count - 1, axis=1)[:, :count]
        squares = np.take_along_axis(distances, neighbours, axis=1)
        weights = 1 / (squares + squares.mean(axis=1, keepdims=True) / 10 + 1e-12) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        # The features are 0 at the point itself, so the prediction is the intercept.
        features = self._compute_features(self._points[neighbours] - points[:, None])
        features /= np.sqrt(weights[:, None] @ features**2) + np.finfo(float).tiny
        means = weights[:, None] @ features
        weighted = (features - means) * weights[..., None]
        gram = weighted.mT @ (features - means) + RIDGE_PENALTY * np.eye(features.shape[-1])
        coefficients = weights - (weighted @ np.linalg.solve(gram, means.mT))[..., 0]
        return np.array([row @ self._values[indices] for row, indices in zip(coefficients, neighbours)])

    def _measure_distances(self, points: Array) -> Array:
        offsets = (self._points[: len(self)] - points[:, None]) / self._scales
        return np.minimum(np.einsum("pni,pni->pn", offsets, offsets), 1e50)

    def _compute_features(self, offsets: Array) -> Array:
        logs = offsets.clip(-MAX_LOG_OFFSET, MAX_LOG_OFFSET)
        linear = np.where(self._is_logarithm, np.expm1(logs), (offsets / self._scales).clip(-1e6, 1e6))
        rows, columns = np.triu_indices(len(self._scales) if len(self._scales) <= MAX_INTERACTION_DIMENSION else 0, 1)
        precisions = np.expm1(-2 * logs[..., self._is_logarithm])
        return np.concatenate([linear, linear**2, precisions, linear[..., rows] * linear[..., columns]], axis=-1)
