"""The draws of a sampler that passes mu's conditional variance v to rnorm, which takes an sd: mu ~ N(m, v^2).

Where sigma2 is drawn from its marginal, only mu is wrong. In a Gibbs sampler the error also feeds back into sigma2,
and the pair that is recorded depends on which of the two is drawn last.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from ....analytic.distributions.scores import Array
from ....analytic.mistakes import WrongPosterior
from ....analytic.posterior import DrawArrays
from ....analytic.posteriors.variance import convert_variance, get_variance_form
from ....analytic.stats import Stats

# Cells of log sigma2, and nodes of mu given each. Doubling both moves no score by more than 0.01.
CELL_COUNT, NODE_COUNT = 160, 12
# Steps of the chain, from the exact posterior. A Gibbs sampler of two blocks converges in a few.
STEP_COUNT = 30
# If more mass than this leaves the grid in those steps, the chain diverges and has no stationary distribution.
MAX_ESCAPED_MASS = 1e-3


@dataclass(frozen=True)
class FullConditionals:
    """The full conditional distributions of mu and sigma2, for normal data.

    The prior is mu ~ N(mu0, 1 / (kappa0 / sigma2 + 1 / tau0_sq)), sigma2 ~ IG(nu0 / 2, nu0 sigma0_sq / 2).
    The defaults give the flat prior. `form` is how the model names the variance.
    """

    data: Stats
    form: str
    mu0: float = 0.0
    kappa0: float = 0.0
    tau0_sq: float = np.inf
    nu0: float = 0.0
    sigma0_sq: float = 0.0

    def condition_mu(self, sigma2: Array) -> tuple[Array, Array]:
        """Return the conditional mean of mu, and the conditional variance that is mistaken for its sd."""
        prior_precision = self.kappa0 / sigma2 + 1 / self.tau0_sq
        variance = 1 / (prior_precision + self.data.n / sigma2)
        return self.data.mean + variance * prior_precision * (self.mu0 - self.data.mean), variance

    @property
    def shape(self) -> float:
        from_prior_on_mu = 1 if self.kappa0 else 0
        return (self.nu0 + self.data.n + from_prior_on_mu) / 2

    def compute_rate(self, mu: Array) -> Array:
        squares = self.data.sum_of_squares + self.data.n * (self.data.mean - mu) ** 2
        return (self.nu0 * self.sigma0_sq + squares + self.kappa0 * (mu - self.mu0) ** 2) / 2

    def create_draws(self, mu: Array, sigma2: Array) -> dict[str, Array]:
        return {self.form: convert_variance(sigma2, "sigma2", self.form), "mu": mu}


@dataclass(frozen=True, eq=False)
class _StationaryDistribution:
    """The probability of each cell of log sigma2."""

    edges: Array
    mass: Array

    @property
    def centres(self) -> Array:
        return np.exp((self.edges[1:] + self.edges[:-1]) / 2)


def build_gibbs_mu_last(model: FullConditionals) -> WrongPosterior | None:
    """Build the distribution in which sigma2 is stationary for the chain, and mu given it is N(m, v^2)."""
    if (stationary := _compute_stationary(model)) is None:
        return None
    scores = _probability_to_score(np.concatenate([[0], np.cumsum(stationary.mass)]))

    def to_scores(draws: DrawArrays) -> Array:
        sigma2 = get_variance_form("sigma2", draws)
        mean, sd = model.condition_mu(sigma2)
        return np.stack([np.interp(np.log(sigma2), stationary.edges, scores), (draws["mu"] - mean) / sd])

    def from_scores(z: Array) -> dict[str, Array]:
        sigma2 = np.exp(np.interp(z[0], scores, stationary.edges))
        mean, sd = model.condition_mu(sigma2)
        return model.create_draws(mean + sd * z[1], sigma2)

    return WrongPosterior(to_scores, from_scores)


def build_gibbs_mu_first(model: FullConditionals) -> WrongPosterior | None:
    """Build the distribution in which mu mixes N(m, v^2) over the stationary sigma2, and sigma2 given mu is exact."""
    if (stationary := _compute_stationary(model)) is None:
        return None
    means, sds = model.condition_mu(stationary.centres)
    centre = stationary.mass @ means
    typical_sd = np.sqrt(np.exp(stationary.mass @ np.log(sds)) ** 2 + stationary.mass @ (means - centre) ** 2)
    # The grid is fine in the middle, and extends to 74 typical sds.
    grid = centre + typical_sd * np.sinh(np.linspace(-5, 5, 2 * CELL_COUNT))
    scores = _probability_to_score(special.ndtr((grid[:, None] - means) / sds) @ stationary.mass)

    def to_scores(draws: DrawArrays) -> Array:
        sigma2 = get_variance_form("sigma2", draws)
        sigma2_cdf = special.gammaincc(model.shape, model.compute_rate(draws["mu"]) / sigma2)
        return np.stack([_probability_to_score(sigma2_cdf), np.interp(draws["mu"], grid, scores)])

    def from_scores(z: Array) -> dict[str, Array]:
        mu = np.interp(z[1], scores, grid)
        return model.create_draws(mu, model.compute_rate(mu) / special.gammainccinv(model.shape, special.ndtr(z[0])))

    return WrongPosterior(to_scores, from_scores)


def _probability_to_score(probability: Array) -> Array:
    return special.ndtri(np.clip(probability, 1e-15, 1 - 1e-15))


def _compute_stationary(model: FullConditionals) -> _StationaryDistribution | None:
    """Iterate the kernel sigma2 -> mu -> sigma2 on a grid, with Gauss-Hermite nodes for mu."""
    initial_sigma2 = model.compute_rate(np.array(model.data.mean)) / model.shape
    initial_mu, _ = model.condition_mu(np.array(initial_sigma2))
    initial_rate = model.compute_rate(initial_mu)
    low, high = initial_rate / special.gammainccinv(model.shape, [1e-9, 1 - 1e-6])
    width = np.log(high / low)
    edges = np.linspace(np.log(low) - width / 8, np.log(high) + width / 4, CELL_COUNT + 1)
    log_centres = (edges[1:] + edges[:-1]) / 2
    nodes, weights = hermegauss(NODE_COUNT)
    with np.errstate(all="ignore"):
        means, sds = model.condition_mu(np.exp(log_centres))
        log_ratio = np.log(model.compute_rate(means[:, None] + sds[:, None] * nodes))[..., None] - log_centres
        density = np.exp(model.shape * log_ratio - np.exp(log_ratio) - special.gammaln(model.shape))
        kernel = np.einsum("j,ijk->ik", weights / weights.sum(), density) * (edges[1] - edges[0])
    mass = np.diff(special.gammaincc(model.shape, initial_rate / np.exp(edges)))
    for _ in range(STEP_COUNT):
        mass = mass @ kernel
    return _StationaryDistribution(edges, mass / mass.sum()) if abs(mass.sum() - 1) < MAX_ESCAPED_MASS else None
