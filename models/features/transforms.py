"""Constrained variables, which NUTS reaches through a transform and its Jacobian."""

from typing import Any

import numpy as np
import pymc as pm

from .compat import get_ordered_transform, get_transform_keyword


def positive(alpha: Any, beta: float, counts: Any) -> None:
    """Add log-transformed Gamma rates with Poisson `counts`."""
    pm.Poisson("counts", pm.Gamma("x", alpha, beta), observed=counts)


def softplus(alpha: Any, beta: float) -> None:
    """Add Gamma variables with the softplus transform."""
    pm.Gamma("x", alpha, beta, **get_transform_keyword(pm.distributions.transforms.log_exp_m1))


def unit_interval(alpha: Any, beta: float, successes: Any) -> None:
    """Add logit-transformed Beta probabilities with binomial `successes`."""
    pm.Binomial("successes", 9, pm.Beta("x", alpha, beta), observed=successes)


def improper(y: Any) -> None:
    """Add a Flat mean and a HalfFlat rate, with normal and exponential observations."""
    pm.Normal("y", pm.Flat("mu"), 1.6, observed=y)
    pm.Exponential("waits", pm.HalfFlat("rate"), observed=np.abs(y))


def intervals(lower: Any, upper: float, y: Any) -> None:
    """Add interval-transformed variables: Uniform means of `y`, and a Triangular variable."""
    pm.Normal("y", pm.Uniform("x", lower, upper), 1.6, observed=y)
    pm.Triangular("triangular", lower=-0.9, c=0.6, upper=upper)


def interpolated(points: Any, heights: Any) -> None:
    """Add a variable with the piecewise linear density through (`points`, `heights`)."""
    pm.Interpolated("x", points, heights)


def one_bound(bound: Any) -> None:
    """Add TruncatedNormal and Pareto variables that are bounded on one side."""
    pm.TruncatedNormal("above", 0.7, 1.6, lower=bound)
    pm.TruncatedNormal("below", 0.7, 1.6, upper=bound[0])
    pm.Pareto("pareto", 4.1, bound[1])


def given_interval(lower: float, upper: float) -> None:
    """Add a Normal variable with an explicit Interval transform from `lower` to `upper`."""
    pm.Normal("x", 0.7, 1.6, transform=pm.distributions.transforms.Interval(lower, upper), initval=0.4)


def truncated_prior(lower: Any, upper: float) -> None:
    """Add Weibull variables truncated to (`lower`, `upper`)."""
    pm.Truncated("x", pm.Weibull.dist(2.3, 1.7, shape=2), lower=lower, upper=upper)


def dependent_bounds(y: float) -> None:
    """Add TruncatedNormal and Uniform variables whose bounds are random variables."""
    low = pm.Normal("low", 0.7, 0.6)
    high = pm.TruncatedNormal("high", 2.4, 1.6, lower=low)
    x = pm.Uniform("x", low, high, shape=2)
    pm.Normal("y", x[0], 1.6, observed=y)


def circular(mu: Any, kappa: float, angle: float) -> None:
    """Add VonMises variables with the circular transform and an observed `angle`."""
    x = pm.VonMises("x", mu, kappa)
    pm.VonMises("angle", x[0], 1.4, observed=angle)


def positive_mixture(w: Any) -> None:
    """Add a Gamma and LogNormal mixture with its default transform."""
    pm.Mixture("x", w, [pm.Gamma.dist(4.1, 2.9), pm.LogNormal.dist(0.7, 0.4)])


def bounded_likelihoods(y: Any, lower: float) -> None:
    """Add the locations of a censored Normal and a truncated Logistic likelihood."""
    pm.Censored("censored", pm.Normal.dist(pm.Normal("a", 0.7, 0.9), 1.6), lower=lower, upper=None, observed=y)
    pm.Truncated("truncated", pm.Logistic.dist(pm.Normal("b", 0.7, 0.9), 1.6), lower=lower, observed=y)


def ordered_normals(mu: float, sigma: float) -> None:
    """Add three Normal variables with the ordered transform."""
    pm.Normal("x", mu, sigma, shape=3, transform=get_ordered_transform(), initval=[-0.4, 0.9, 1.8])


def ordered_batch(mu: Any, y: Any) -> None:
    """Add two ordered Normal triples, whose last elements are the means of `y`."""
    x = pm.Normal(
        "x", mu, 0.9, shape=(2, 3), transform=get_ordered_transform(), initval=np.tile([-0.4, 0.9, 1.8], (2, 1))
    )
    pm.Normal("y", x[:, 2], 1.6, observed=y)


def ordered_positive(alpha: float, beta: float) -> None:
    """Add three Gamma variables with a chain of the log and ordered transforms."""
    transforms = pm.distributions.transforms
    both = transforms.Chain([transforms.log, get_ordered_transform()])
    pm.Gamma("x", alpha, beta, shape=3, initval=[0.6, 1.3, 2.8], **get_transform_keyword(both))


def ordered_after_default(alpha: float, beta: float) -> None:
    """Add three Beta variables with the ordered transform on top of their default transform."""
    pm.Beta("x", alpha, beta, shape=3, transform=get_ordered_transform(), initval=[0.22, 0.47, 0.81])


def ordered_multivariate(mu: Any, cov: Any) -> None:
    """Add an MvNormal variable with the ordered transform."""
    pm.MvNormal("x", mu, cov, transform=get_ordered_transform("multivariate"), initval=mu)


def simplex(a: Any, counts: Any) -> None:
    """Add Dirichlet probabilities with multinomial `counts`."""
    pm.Multinomial("counts", counts.sum(axis=-1), pm.Dirichlet("x", a), observed=counts)


def stick_breaking(alpha: float) -> None:
    """Add four stick-breaking weights with concentration `alpha`."""
    pm.StickBreakingWeights("x", alpha, K=3)


def zero_sum(sigma: float, y: Any, axes: int) -> None:
    """Add ZeroSumNormal means of `y` that sum to zero along the last `axes` axes."""
    pm.Normal("y", pm.ZeroSumNormal("x", sigma, shape=y.shape, n_zerosum_axes=axes), 1.3, observed=y)


def zero_sum_scale(y: Any) -> None:
    """Add ZeroSumNormal means of `y` whose scale has a Gamma prior."""
    x = pm.ZeroSumNormal("x", pm.Gamma("sigma", 12.5, 9.5), shape=3)
    pm.Normal("y", x, 1.6, observed=y)


def lkj_likelihood(eta: float, y: Any) -> None:
    """Add the LKJCholeskyCov correlations and sds of an MvNormal observation `y`."""
    chol, corr, sds = pm.LKJCholeskyCov("x", n=3, eta=eta, sd_dist=pm.Gamma.dist(12.5, 9.5), store_in_trace=False)
    pm.MvNormal("y", np.zeros(3), chol=chol, observed=y)
    pm.Deterministic("correlations", corr[[0, 0, 1], [1, 2, 2]])
    pm.Deterministic("sds", sds)


def wishart_precision(nu: float, V: Any, y: Any) -> None:
    """Add the Wishart precision matrix of MvNormal observations `y`."""
    pm.MvNormal("y", np.zeros(2), tau=pm.Wishart("x", nu=nu, V=V), observed=y)
