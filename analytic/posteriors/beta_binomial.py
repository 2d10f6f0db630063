"""Successes in independent trials, under a Beta prior.

theta ~ Beta(a, b)        theta | y ~ Beta(a + successes, b + failures)
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..distributions.beta import Beta
from ..distributions.discrete import Categorical
from ..distributions.scores import Array
from ..marginals import Marginal
from ..posterior import DrawArrays
from .independent import Independent


@dataclass(frozen=True)
class Trials:
    """The number of `successes` in `n` trials."""

    n: int
    successes: int

    @property
    def failures(self) -> int:
        return self.n - self.successes


class BetaBinomial(Independent):
    """`y_new` is the outcome of one more trial."""

    def __init__(self, data: Trials, a: float, b: float) -> None:
        self.theta = Beta(a + data.successes, b + data.failures)
        super().__init__({"theta": self.theta})
        self.log_evidence = float(special.betaln(self.theta.a, self.theta.b) - special.betaln(a, b))

    @property
    def marginals(self) -> dict[str, Marginal]:
        odds = np.array([self.theta.b, self.theta.a])
        return {"theta": self.theta, "y_new": Categorical(odds / odds.sum())}

    def predict(self, draws: DrawArrays, rng: np.random.Generator) -> dict[str, Array]:
        return {"y_new": (rng.random(np.shape(draws["theta"])) < draws["theta"]).astype(float)}


def compute_posterior(data: Trials, a: float, b: float) -> BetaBinomial:
    """Update the prior Beta(`a`, `b`) with `data` (Gelman et al., Bayesian Data Analysis, section 2.4)."""
    return BetaBinomial(data, a, b)
