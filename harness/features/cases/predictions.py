"""Predictions, imputation, interventions and pointwise likelihoods. Each is judged jointly with its parents."""

from math import nan
from typing import Any

import numpy as np
from scipy import stats

from ....analytic.distributions.scores import Array
from ....analytic.features.gaussian import Noise, linear_gaussian
from ....analytic.features.simulated import DRAW_COUNT, Simulated, create_rng
from ....analytic.posterior import Posterior
from ....analytic.posteriors.independent import Independent
from .feature import FeatureArea, Values
from .multivariate import COV, SMALL_COV
from .regressions import X, Y

AREA = FeatureArea("predictions", "predictions")
# Far from the prior's 0.9, so that a latent that is wrongly resampled is detected.
OBSERVATIONS = [4.2, -1.3]
# Two chains of three draws.
BETA = [[[0.4, -0.8, 0.7], [1.2, 0.6, -0.3], [0.2, 0.9, 0.5]], [[-0.6, 0.3, 1.1], [0.7, -1.3, 0.4], [0.5, 0.8, -0.9]]]
SD = [[1.6, 0.6, 2.7], [0.9, 1.3, 0.4]]


def _simulate_chain(noise: Noise) -> dict[str, Array]:
    a = noise.normal(0.7, 0.6)
    b = noise.normal(1.7 * a - 0.3, 0.9, 2)
    return {"a": a, "scaled": 1.7 * a - 0.3, "b": b, "y": noise.normal(b, 1.3)}


def _condition_chain(y: Array, **extra_variables: Any) -> Posterior:
    """Condition the chain a -> b -> y on `y`. Each of `extra_variables` is a function of the noise and the chain."""

    def simulate(noise: Noise) -> Values:
        chain = _simulate_chain(noise)
        return chain | {name: function(noise, chain) for name, function in extra_variables.items()}

    return linear_gaussian(simulate, y=y)


@AREA.feature("prior predictive", "prior", {"y": OBSERVATIONS}, on_all_backends=True)
def prior_predictive(y: Array) -> Posterior:
    """Return the reference prior of the normal chain a -> b -> y."""
    return linear_gaussian(_simulate_chain)


@AREA.feature("prior predictive of named variables", "draws", {"y": OBSERVATIONS})
def prior_by_name(y: Array) -> Posterior:
    """Return the reference prior of `a` and `y` of the normal chain a -> b -> y."""
    return linear_gaussian(lambda noise: {name: x for name, x in _simulate_chain(noise).items() if name in ("a", "y")})


@AREA.feature("draw, of variables that look alike", "draws", {})
def drawn_directly() -> Posterior:
    """Return the reference prior of a Normal variable and two identically defined children, outside a model."""

    def simulate(noise: Noise) -> Values:
        a = noise.normal(0.7, 0.6)
        return {"a": a, "first": noise.normal(a, 0.9, 2), "second": noise.normal(a, 0.9, 2)}

    return linear_gaussian(simulate)


@AREA.feature("random draws inside scan", "prior", {"rho": 0.62}, density_at=[2.1, 1.2, -0.4])
def drawn_in_scan(rho: float) -> Posterior:
    """Return the reference prior of an AR(1) series that a CustomDist draws inside a scan."""

    def simulate(noise: Noise) -> Values:
        x = [np.array(2.4)]
        for _ in range(3):
            x.append(noise.normal(rho * x[-1], 0.9))
        return {"x": x[1:]}

    return linear_gaussian(simulate)


@AREA.feature("posterior predictive", "posterior", {"y": OBSERVATIONS})
def replicated(y: Array) -> Posterior:
    """Return the reference posterior of the normal chain a -> b -> y. It includes a replicate of `y`."""
    return _condition_chain(y, again=lambda noise, chain: noise.normal(chain["b"], 1.3))


AREA.add(
    "posterior predictive that names a Deterministic",
    "posterior",
    "deterministic_named",
    replicated,
    {"y": OBSERVATIONS},
)


@AREA.feature("variables added after sampling", "posterior", {"y": OBSERVATIONS})
def added_after_sampling(y: Array) -> Posterior:
    """Return the reference posterior of the normal chain a -> b -> y. It includes `gap`, for a new group."""
    return _condition_chain(
        y, gap=lambda noise, chain: noise.normal(noise.normal(chain["scaled"], 0.9) - chain["b"], 1.3)
    )


def _build_new_rows(X: Array, y: Array, X_new: Array) -> Posterior:
    def simulate(noise: Noise) -> Values:
        beta = noise.normal(0.7, 0.6, 3)
        return {"beta": beta, "y": noise.normal(X @ beta, 1.3), "new": noise.normal(X_new @ beta, 1.3)}

    return linear_gaussian(simulate, y=y)


AREA.add("set_data with fewer rows", "posterior", "new_rows", _build_new_rows, {"X": X[:5], "y": Y[:5], "X_new": X[5:]})
AREA.add(
    "set_data with as many rows", "posterior", "new_rows", _build_new_rows, {"X": X[:2], "y": Y[:2], "X_new": X[5:]}
)


@AREA.feature(
    "set_data with new coordinates", "posterior", {"y": Y[:5], "group": [2, 0, 0, 1, 2], "new_group": [1, 1, 0]}
)
def new_coordinates(y: Array, group: Array, new_group: Array) -> Posterior:
    """Return the reference posterior of group effects. It includes predictions for `new_group`."""

    def simulate(noise: Noise) -> Values:
        effects = noise.normal(0.7, 0.9, 3)
        return {
            "effects": effects,
            "y": noise.normal(effects[group], 1.3),
            "new": noise.normal(effects[new_group], 1.3),
        }

    return linear_gaussian(simulate, y=y)


@AREA.feature("posterior predictive over a dimension without labels", "posterior", {"y": OBSERVATIONS})
def unlabelled_dimension(y: Array) -> Posterior:
    """Return the reference posterior of means along a dimension without labels. It includes a replicate of `y`."""

    def simulate(noise: Noise) -> Values:
        b = noise.normal(0.7, 1.6, 2)
        return {"b": b, "y": noise.normal(b, 1.3), "again": noise.normal(b, 1.3)}

    return linear_gaussian(simulate, y=y)


@AREA.feature("posterior predictive from a transformed variable", "posterior", {"counts": [7, 2]})
def constrained_predictive(counts: Array) -> Posterior:
    """Return the reference posterior of Gamma rates with Poisson `counts`. It includes a replicate of `counts`."""
    rng = create_rng()
    rate = rng.gamma(2.3 + counts, 1 / 2.7, (DRAW_COUNT, 2))
    return Simulated({"rate": rate, "again": rng.poisson(rate)})


@AREA.feature("imputation in a matrix", "posterior", {"y": [[2.9, nan, 0.6], [nan, nan, -1.3]]})
def imputed(y: Array) -> Posterior:
    """Return the reference posterior of a Normal model that imputes the NaN elements of `y`."""

    def simulate(noise: Noise) -> Values:
        mu = noise.normal(0.7, 0.9, 3)
        return {"mu": mu, "y": noise.normal(mu, [[1.3], [0.8]])}

    return linear_gaussian(simulate, y=y)


@AREA.feature("imputation in an MvNormal", "posterior", {"y": [[2.9, nan, 0.6], [nan, 1.7, -1.3]], "cov": COV})
def imputed_multivariate(y: Array, cov: Array) -> Posterior:
    """Return the reference posterior of an MvNormal model that imputes the NaN elements of `y`."""

    def simulate(noise: Noise) -> Values:
        mu = noise.normal(0.7, 0.6, 3)
        return {"mu": mu, "y": noise.multivariate_normal([mu, mu], cov)}

    return linear_gaussian(simulate, y=y)


@AREA.feature("imputation within bounds", "posterior", {"y": [nan, 0.6, nan], "upper": [2.8, 1.9, 4.4]})
def imputed_bounded(y: Array, upper: Array) -> Posterior:
    """Return the reference posterior of a Uniform model that imputes the NaN elements of `y`."""
    return Independent({f"y[{k}]": stats.uniform(0.3, upper[k] - 0.3) for k in np.flatnonzero(np.isnan(y))})


@AREA.feature("do", "draws", {"b": OBSERVATIONS})
def intervened(b: Array) -> Posterior:
    """Return the reference prior of the normal chain a -> b -> y under an intervention that sets `b`."""
    return linear_gaussian(lambda noise: {"a": noise.normal(0.7, 0.6), "y": noise.normal(b, 1.3)})


@AREA.feature("observe, then do", "chains", {"y": OBSERVATIONS, "a": -2.3})
def observed_then_intervened(y: Array, a: float) -> Posterior:
    """Return the reference posterior of the normal chain given `y`, and a replicate under an intervention on b."""
    return _condition_chain(y, again=lambda noise, chain: noise.normal(a * chain["a"], 1.3, 2))


@AREA.feature(
    "pointwise log likelihood",
    "values",
    {"X": X[:4], "y": Y[:4], "counts": [[3, 0], [5, 2], [1, 4]], "beta": BETA, "sd": SD},
)
def log_likelihood(X: Array, y: Array, counts: Array, beta: Array, sd: Array) -> Values:
    """Return the pointwise log likelihoods at the stored draws `beta` and `sd`."""
    mean = beta @ X.T
    pairs = [
        stats.multivariate_normal(centre[:2], scale * np.array(SMALL_COV)).logpdf(counts / 2)
        for centre, scale in zip(mean.reshape(-1, len(X)), sd.ravel())
    ]
    return {
        "y": stats.norm(mean, sd[..., None]).logpdf(y),
        "counts": stats.poisson(np.exp(mean[:, :, None, :2])).logpmf(counts),
        "pairs": np.reshape(pairs, (*sd.shape, -1)),
    }


@AREA.feature("Deterministics and log priors from stored draws", "values", {"X": X[:4], "beta": BETA, "sd": SD})
def recomputed(X: Array, beta: Array, sd: Array) -> Values:
    """Return the Deterministics and the log priors at the stored draws `beta` and `sd`."""
    priors = {"beta": stats.norm(0.7, 0.6).logpdf(beta), "sd": stats.gamma(2.3, scale=1 / 1.7).logpdf(sd)}
    return {"mean": beta @ X.T, "ratio": beta @ X.T / sd[..., None], **priors}


@AREA.feature("find_MAP", "values", {"y": Y})
def mode(y: Array) -> Values:
    """Return the MAP estimates of a Normal mean and a Gamma variable."""
    return {"mu": (0.7 / 0.6**2 + y.sum() / 1.3**2) / (1 / 0.6**2 + len(y) / 1.3**2), "rate": (4.1 - 1) / 1.7}


@AREA.feature(
    "sample that keeps some variables", "chains", {"y": OBSERVATIONS}, requirements=("pymc.sample:var_names",)
)
def some_variables_kept(y: Array) -> Posterior:
    """Return the reference posterior of the normal chain given `y`, restricted to `scaled` and `b`."""
    return linear_gaussian(lambda noise: {name: x for name, x in _simulate_chain(noise).items() if name != "a"}, y=y)


@AREA.feature("predictions from rearranged draws", "values", {"X": X[:4], "beta": BETA})
def rearranged_draws(X: Array, beta: Array) -> Values:
    """Return the predictions from thinned, single-chain and transposed draws of `beta`."""
    mean = beta @ X.T
    return {"thinned": mean[:, ::2], "one chain": mean[1:], "transposed": mean}
