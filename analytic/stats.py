"""The input of the posteriors: the statistics of a sample, or the rows of a regression."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .distributions.scores import Array


@dataclass(frozen=True)
class Stats:
    """Sample size, mean and variance (divisor n - 1)."""

    n: int
    mean: float
    variance: float

    @classmethod
    def of(cls, data: ArrayLike) -> "Stats":
        y = np.asarray(data, dtype=float)
        # Subtracting the first value keeps 1e8 +- 0.1 accurate and gives constant data variance 0.
        offsets = y - y[0]
        offsets -= (mean := offsets.mean())  # in place, since there may be millions
        variance = np.square(offsets, out=offsets).sum() / (y.size - 1) if y.size > 1 else 0.0
        return cls(y.size, float(y[0] + mean), float(variance))

    @property
    def size(self) -> int:
        return self.n

    @property
    def sum_of_squares(self) -> float:
        return (self.n - 1) * self.variance

    def generate_points(self) -> Array:
        """Return n evenly spaced points that have exactly these statistics."""
        standardised = (np.arange(self.n) - (self.n - 1) / 2) / np.sqrt(self.n * (self.n + 1) / 12)
        return self.mean + np.sqrt(self.variance) * standardised


@dataclass(frozen=True)
class Sample(Stats):
    """A column of data: its statistics, and its `values` in order. NumPy accepts it as an array."""

    values: Array = field(compare=False, repr=False)

    @classmethod
    def of(cls, data: ArrayLike) -> "Sample":
        return cls(**vars(Stats.of(data)), values=np.asarray(data, dtype=float))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __len__(self) -> int:
        return self.n

    def __getitem__(self, index: int | slice) -> Array:
        return self.values[index]


@dataclass(frozen=True, eq=False)
class Design:
    """Rows of predictors with their responses, and labelled rows at which to predict."""

    X: Array
    y: Array
    names: tuple[str, ...]
    at: Mapping[str, Array] = field(default_factory=dict)

    @property
    def n(self) -> int:
        return len(self.y)
