"""Constrained variables under NUTS. Without a closed form, draws from the prior are weighted by the likelihood."""

import numpy as np
from scipy import stats

from ....analytic.distributions.scores import Array
from ....analytic.features import simulated, textbook
from ....analytic.features.gaussian import Noise, linear_gaussian
from ....analytic.features.simulated import DRAW_COUNT, Simulated, create_rng
from ....analytic.posterior import Posterior
from ....analytic.posteriors.independent import Independent
from . import multivariate
from .compounds import build_vector
from .feature import FeatureArea, Values
from .multivariate import CONCENTRATIONS, COV, POINTS, SMALL_COV, WISHART_REQUIREMENT

AREA = FeatureArea("transforms", "transforms")


@AREA.feature("log transform", "posterior", {"alpha": [2.3, 4.1], "beta": 1.7, "counts": [[3, 0], [5, 2], [1, 4]]})
def positive(alpha: Array, beta: float, counts: Array) -> Posterior:
    """Return the reference posterior of log-transformed Gamma rates with Poisson `counts`."""
    return build_vector(stats.gamma(shape, scale=1 / (beta + len(counts))) for shape in alpha + counts.sum(axis=0))


@AREA.feature("softplus transform", "posterior", {"alpha": [2.3, 4.1], "beta": 1.7})
def softplus(alpha: Array, beta: float) -> Posterior:
    """Return the reference posterior of Gamma variables with the softplus transform."""
    return build_vector(stats.gamma(shape, scale=1 / beta) for shape in alpha)


@AREA.feature("log-odds transform", "posterior", {"alpha": [2.3, 4.1], "beta": 1.7, "successes": [2, 7]})
def unit_interval(alpha: Array, beta: float, successes: Array) -> Posterior:
    """Return the reference posterior of logit-transformed Beta probabilities with binomial `successes`."""
    return build_vector(stats.beta(a + k, beta + 9 - k) for a, k in zip(alpha, successes))


@AREA.feature("Flat and HalfFlat", "posterior", {"y": [0.9, 2.3, -0.6, 1.4]})
def improper(y: Array) -> Posterior:
    """Return the reference posterior of a Flat mean and a HalfFlat rate, with normal and exponential observations."""
    rate = stats.gamma(len(y) + 1, scale=1 / np.abs(y).sum())
    return Independent({"mu": stats.norm(y.mean(), 1.6 / np.sqrt(len(y))), "rate": rate})


@AREA.feature("interval transform", "posterior", {"lower": [-0.9, 0.3], "upper": 2.8, "y": [2.3, -0.6]})
def intervals(lower: Array, upper: float, y: Array) -> Posterior:
    """Return the reference posterior of interval-transformed Uniform means of `y`, and a Triangular variable."""
    x = build_vector(
        textbook.build_truncated(stats.norm(observation, 1.6), bound, upper) for observation, bound in zip(y, lower)
    )
    return Independent({**x.marginals, "triangular": stats.triang(1.5 / (upper + 0.9), -0.9, upper + 0.9)})


@AREA.feature("Interpolated under NUTS", "posterior", {"points": [-0.9, 0.6, 2.8], "heights": [0.0, 2.5, 0.0]})
def interpolated(points: Array, heights: Array) -> Posterior:
    """Return the reference posterior of a variable with the piecewise linear density through (`points`, `heights`)."""
    return Independent({"x": stats.triang((points[1] - points[0]) / np.ptp(points), points[0], np.ptp(points))})


@AREA.feature("intervals with one bound", "posterior", {"bound": [-0.4, 1.3]})
def one_bound(bound: Array) -> Posterior:
    """Return the reference posterior of TruncatedNormal and Pareto variables that are bounded on one side."""
    base = stats.norm(0.7, 1.6)
    above = build_vector((textbook.build_truncated(base, lower=lower) for lower in bound), "above").marginals
    below = textbook.build_truncated(base, upper=bound[0])
    return Independent({**above, "below": below, "pareto": stats.pareto(4.1, scale=bound[1])})


@AREA.feature("Interval given by hand", "posterior", {"lower": -0.4, "upper": 2.8})
def given_interval(lower: float, upper: float) -> Posterior:
    """Return the reference posterior of a Normal variable with an explicit Interval transform."""
    return Independent({"x": textbook.build_truncated(stats.norm(0.7, 1.6), lower, upper)})


@AREA.feature("Truncated prior", "posterior", {"lower": [0.6, 1.3], "upper": 2.2})
def truncated_prior(lower: Array, upper: float) -> Posterior:
    """Return the reference posterior of Weibull variables truncated to (`lower`, `upper`)."""
    return build_vector(textbook.build_truncated(stats.weibull_min(2.3, scale=1.7), bound, upper) for bound in lower)


@AREA.feature("bounds that depend on other variables", "posterior", {"y": 2.3})
def dependent_bounds(y: float) -> Posterior:
    """Return the reference posterior of TruncatedNormal and Uniform variables whose bounds are random variables."""
    rng = create_rng()
    low = rng.normal(0.7, 0.6, DRAW_COUNT)
    high = stats.truncnorm.rvs((low - 2.4) / 1.6, np.inf, 2.4, 1.6, random_state=rng)
    x = rng.uniform(low, high, (2, DRAW_COUNT)).T
    return Simulated({"low": low, "high": high, "x": x}, stats.norm(x[:, 0], 1.6).logpdf(y))


# The first angle straddles pi. With a smaller kappa the chain would wrap around indefinitely, and NUTS could not adapt.
@AREA.feature("circular transform", "posterior", {"mu": [2.9, -1.3], "kappa": 8.3, "angle": -2.6})
def circular(mu: Array, kappa: float, angle: float) -> Posterior:
    """Return the reference posterior of VonMises variables with the circular transform and an observed `angle`."""
    resultant = kappa * np.exp(1j * mu[0]) + 1.4 * np.exp(1j * angle)
    return build_vector(
        [textbook.build_von_mises(np.angle(resultant), abs(resultant)), textbook.build_von_mises(mu[1], kappa)]
    )


@AREA.feature("a Mixture's default transform", "posterior", {"w": [0.35, 0.65]})
def positive_mixture(w: Array) -> Posterior:
    """Return the reference posterior of a Gamma and LogNormal mixture with its default transform."""
    components = [stats.gamma(4.1, scale=1 / 2.9), stats.lognorm(0.4, scale=np.exp(0.7))]
    return Independent({"x": textbook.build_mixture(w, components)})


@AREA.feature("censored and truncated observations", "posterior", {"y": [0.4, 2.3, 0.4], "lower": 0.4})
def bounded_likelihoods(y: Array, lower: float) -> Posterior:
    """Return the reference posterior of the locations of a censored Normal and a truncated Logistic likelihood."""
    a, b = create_rng().normal(0.7, 0.9, (2, DRAW_COUNT, 1))
    censored = np.where(y == lower, stats.norm(a, 1.6).logcdf(y), stats.norm(a, 1.6).logpdf(y))
    truncated = stats.logistic(b, 1.6).logpdf(y) - stats.logistic(b, 1.6).logsf(lower)
    return Simulated({"a": a[:, 0], "b": b[:, 0]}, (censored + truncated).sum(axis=1))


@AREA.feature("ordered normals", "posterior", {"mu": 0.7, "sigma": 1.6})
def ordered_normals(mu: float, sigma: float) -> Posterior:
    """Return the reference posterior of three Normal variables with the ordered transform."""
    return Simulated({"x": np.sort(create_rng().normal(mu, sigma, (DRAW_COUNT, 3)))})


@AREA.feature("ordered, with a batch", "posterior", {"mu": [[0.7], [-1.3]], "y": [2.3, -0.6]})
def ordered_batch(mu: Array, y: Array) -> Posterior:
    """Return the reference posterior of two ordered Normal triples, whose last elements are the means of `y`."""
    x = np.sort(create_rng().normal(mu, 0.9, (DRAW_COUNT, 2, 3)))
    return Simulated({"x": x}, stats.norm(x[..., 2], 1.6).logpdf(y).sum(axis=1))


@AREA.feature("ordered and positive, by Chain", "posterior", {"alpha": 4.1, "beta": 1.7})
def ordered_positive(alpha: float, beta: float) -> Posterior:
    """Return the reference posterior of three Gamma variables with a chain of the log and ordered transforms."""
    return Simulated({"x": np.sort(create_rng().gamma(alpha, 1 / beta, (DRAW_COUNT, 3)))})


@AREA.feature(
    "ordered after a default transform",
    "posterior",
    {"alpha": 4.1, "beta": 2.3},
    requirements=("pymc.Model.register_rv:default_transform",),
)
def ordered_after_default(alpha: float, beta: float) -> Posterior:
    """Return the reference posterior of three Beta variables with the ordered transform after their default one."""
    return Simulated({"x": np.sort(create_rng().beta(alpha, beta, (DRAW_COUNT, 3)))})


@AREA.feature("ordered MvNormal", "posterior", {"mu": [-1.3, 0.7, 2.4], "cov": COV})
def ordered_multivariate(mu: Array, cov: Array) -> Posterior:
    """Return the reference posterior of an MvNormal variable with the ordered transform."""
    x = create_rng().multivariate_normal(mu, cov, DRAW_COUNT)
    return Simulated({"x": x[(np.diff(x) > 0).all(axis=1)]})


@AREA.feature(
    "simplex, with a batch", "posterior", {"a": CONCENTRATIONS, "counts": [[2, 4, 3], [9, 0, 5]]}, on_all_backends=True
)
def simplex(a: Array, counts: Array) -> Posterior:
    """Return the reference posterior of Dirichlet probabilities with multinomial `counts`."""
    return Simulated({"x": simulated.draw_dirichlet(create_rng(), a + counts)})


@AREA.feature("stick-breaking weights", "posterior", {"alpha": 2.3})
def stick_breaking(alpha: float) -> Posterior:
    """Return the reference posterior of four stick-breaking weights with concentration `alpha`."""
    return Simulated({"x": simulated.draw_stick_breaking(create_rng(), alpha, 3)})


def _build_zero_sum(sigma: float, y: Array, axes: int) -> Posterior:
    def simulate(noise: Noise) -> Values:
        x = multivariate.simulate_zero_sum(noise, sigma, y.shape, axes)
        return {"x": x, "y": noise.normal(x, 1.3)}

    return linear_gaussian(simulate, y=y)


AREA.add("zero sum, with a batch", "posterior", "zero_sum", _build_zero_sum, {"sigma": 1.6, "y": POINTS, "axes": 1})
AREA.add("zero sum on two axes", "posterior", "zero_sum", _build_zero_sum, {"sigma": 1.6, "y": POINTS, "axes": 2})


@AREA.feature("zero sum with an unknown scale", "posterior", {"y": [0.4, -0.8, 1.1]})
def zero_sum_scale(y: Array) -> Posterior:
    """Return the reference posterior of ZeroSumNormal means of `y` whose scale has a Gamma prior."""
    rng = create_rng()
    sigma = rng.gamma(12.5, 1 / 9.5, DRAW_COUNT)
    x = sigma[:, None] * rng.standard_normal((DRAW_COUNT, 3))
    x -= x.mean(axis=1, keepdims=True)
    return Simulated({"sigma": sigma, "x": x}, stats.norm(x, 1.6).logpdf(y).sum(axis=1))


AREA.add(
    "LKJCorr under NUTS", "posterior", "multivariate:lkj_correlations", multivariate.lkj_correlations, {"eta": 2.3}
)


@AREA.feature("LKJCholeskyCov with a likelihood", "posterior", {"eta": 2.3, "y": [0.9, -0.8, 1.7]})
def lkj_likelihood(eta: float, y: Array) -> Posterior:
    """Return the reference posterior of the LKJCholeskyCov correlations and sds of an MvNormal observation `y`."""
    rng = create_rng()
    corr, sds = simulated.draw_lkj(rng, 3, eta), rng.gamma(12.5, 1 / 9.5, (DRAW_COUNT, 3))
    cov = corr * sds[:, :, None] * sds[:, None, :]
    log_likelihood = -(np.linalg.slogdet(cov)[1] + np.linalg.inv(cov) @ y @ y) / 2
    return Simulated({"correlations": corr[:, *np.triu_indices(3, 1)], "sds": sds}, log_likelihood)


@AREA.feature(
    "Wishart precision",
    "posterior",
    {"nu": 6, "V": SMALL_COV, "y": [[0.4, -0.8], [1.2, 0.6], [-0.3, 1.7]]},
    requirements=(WISHART_REQUIREMENT,),
)
def wishart_precision(nu: int, V: Array, y: Array) -> Posterior:
    """Return the reference posterior of the Wishart precision matrix of MvNormal observations `y`."""
    return Simulated(
        {"x": simulated.draw_wishart(create_rng(), nu + len(y), np.linalg.inv(np.linalg.inv(V) + y.T @ y))}
    )
