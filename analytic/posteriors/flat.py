"""Normal data under the flat prior, p(mu, sigma2) proportional to 1 / sigma2.

mu | sigma2, y ~ N(ybar, sigma2 / n)        sigma2 | y ~ Inv-chi2(n - 1, s^2)
"""

from ..posterior import ImproperPosterior
from ..stats import Stats
from .conjugate import NormalInvChi2


def compute_posterior(data: Stats) -> NormalInvChi2:
    """Compute the posterior from the sample's statistics (Gelman et al., Bayesian Data Analysis, 3rd edition, 3.2)."""
    if data.n < 2:
        raise ImproperPosterior("the flat prior needs at least 2 observations; n = 1 leaves it improper")
    if data.variance == 0:
        raise ImproperPosterior("the data are constant (variance 0), so the flat posterior is improper")
    return NormalInvChi2(mu=data.mean, kappa=data.n, nu=data.n - 1, sigma_sq=data.variance)
