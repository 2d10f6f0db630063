"""A Gibbs sampler for normal data under independent priors (Hoff 2009, chapter 6). The lesson prints its source."""

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.stats import Stats
from ..cases.case import Case
from ..cases.criteria import Criteria
from ..draws.record import Draws
from ..results.results import Result
from ..runner.checking import check_draws

# The chain converges within a few steps, so this warm-up is generous.
CHAINS, WARM_UP, DRAWS = 4, 100, 2500


def sample_gibbs(
    data: Stats, mu0: float, tau0_sq: float, nu0: float, sigma0_sq: float, steps: int, rng: np.random.Generator
) -> Array:
    sigma2, chain = sigma0_sq, []
    for _ in range(steps):
        variance = 1 / (1 / tau0_sq + data.n / sigma2)
        mean = variance * (mu0 / tau0_sq + data.n * data.mean / sigma2)
        mu = rng.normal(mean, np.sqrt(variance))
        squares = data.sum_of_squares + data.n * (data.mean - mu) ** 2
        sigma2 = (nu0 * sigma0_sq + squares) / rng.chisquare(nu0 + data.n)
        chain.append((mu, sigma2))
    return np.array(chain)


def check_gibbs(case: Case, rng: np.random.Generator) -> Result:
    """Run `sample_gibbs` on a semi-conjugate case, and judge its draws like any external sampler's."""
    chains = np.array([sample_gibbs(case.summary, **case.prior, steps=WARM_UP + DRAWS, rng=rng) for _ in range(CHAINS)])
    draws = Draws({"mu": chains[:, WARM_UP:, 0], "sigma2": chains[:, WARM_UP:, 1]}).with_source(label="Gibbs")
    return check_draws(draws, case, Criteria()).results[0]
