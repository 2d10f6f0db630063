"""The Beta distribution, computed from the nearer end of the unit interval so that neither tail cancels."""

from dataclasses import dataclass
from math import inf, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..marginals import Marginal
from .scores import Array


@dataclass(frozen=True)
class Beta(Marginal):
    """The distribution on (0, 1) with density x^(a - 1) (1 - x)^(b - 1) / B(a, b)."""

    a: float
    b: float

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    def logpdf(self, x: ArrayLike) -> Array:
        x = np.asarray(x, dtype=float)
        kernel = special.xlogy(self.a - 1, x) + special.xlog1py(self.b - 1, -x)
        return np.where((x >= 0) & (x <= 1), kernel - special.betaln(self.a, self.b), -inf)[()]

    def to_score(self, x: ArrayLike) -> Array:
        fraction = np.clip(x, 0.0, 1.0)
        return self.split_to_score(fraction, 1 - fraction)

    def from_score(self, score: ArrayLike) -> Array:
        return self.split_from_score(score)[0][()]

    def split_to_score(self, part: Array, remainder: Array) -> Array:
        """Return the score of `part` / (`part` + `remainder`), accurately even where that would round to 1."""
        is_lower = part <= remainder
        a, b = np.where(is_lower, self.a, self.b), np.where(is_lower, self.b, self.a)
        with np.errstate(invalid="ignore"):
            smaller = np.asarray(np.minimum(part, remainder) / (part + remainder))
        score = np.asarray(special.ndtri(special.betainc(a, b, smaller)))
        in_tail = score > 3  # only there is the slower complement more accurate
        score[in_tail] = -special.ndtri(special.betaincc(a[in_tail], b[in_tail], smaller[in_tail]))
        return np.where(is_lower, score, -score)[()]

    def split_from_score(self, score: ArrayLike) -> tuple[Array, Array]:
        """Return x and 1 - x at `score`, each to full relative accuracy."""
        is_lower = np.less_equal(score, self.to_score(0.5))
        a, b = np.where(is_lower, self.a, self.b), np.where(is_lower, self.b, self.a)
        z = np.where(is_lower, score, np.negative(score))
        smaller, in_tail = np.asarray(special.betaincinv(a, b, special.ndtr(z))), z > 3
        smaller[in_tail] = special.betainccinv(a[in_tail], b[in_tail], special.ndtr(-z[in_tail]))
        return np.where(is_lower, smaller, 1 - smaller), np.where(is_lower, 1 - smaller, smaller)

    @property
    def mean(self) -> float:
        return self.a / (self.a + self.b)

    @property
    def sd(self) -> float:
        total = self.a + self.b
        return sqrt(self.a / total * self.b / total / (total + 1))
