"""What users do around a fit: predict, change the data, impute, intervene, and evaluate the likelihood."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from .compat import add_coord, create_data, create_inference_data


def draw_predictive(idata: Any, seed: int, variable: Any, *other_variables: Any, **options: Any) -> Any:
    """Return the posterior predictive draws of `variable`, from a call that also requests `other_variables`."""
    names = [requested.name for requested in (*other_variables, variable)]
    predictive = pm.sample_posterior_predictive(idata, var_names=names, random_seed=seed, progressbar=False, **options)
    return (predictive.predictions if options.get("predictions") else predictive.posterior_predictive)[variable.name]


def create_replicator(variable: Any, *other_variables: Any) -> Any:
    def postprocess(idata: Any, seed: int) -> dict[str, Any]:
        return {"again": draw_predictive(idata, seed, variable, *other_variables)}

    return postprocess


def add_normal_chain(y: Any = None) -> tuple[Any, Any, Any, Any]:
    a = pm.Normal("a", 0.7, 0.6)
    scaled = pm.Deterministic("scaled", 1.7 * a - 0.3)
    b = pm.Normal("b", scaled, 0.9, shape=2)
    return a, scaled, b, pm.Normal("y", b, 1.3, observed=y)


def prior_predictive(y: Any) -> None:
    """Add the normal chain a -> b -> y."""
    add_normal_chain(y)


def prior_by_name(y: Any, draws: int, random_seed: int) -> dict[str, Any]:
    """Sample `a` and `y` of the normal chain a -> b -> y. They are requested from the prior by `var_names`."""
    with pm.Model():
        add_normal_chain(y)
        prior = pm.sample_prior_predictive(draws, var_names=["y", "a"], random_seed=random_seed)
    return {"a": prior.prior["a"][0], "y": prior.prior_predictive["y"][0]}


def drawn_directly(draws: int, random_seed: int) -> dict[str, Any]:
    """Sample a Normal variable and two identically defined children, outside a model."""
    a = pm.Normal.dist(0.7, 0.6)
    twins = [pm.Normal.dist(a, 0.9, shape=2) for _ in range(2)]
    return dict(zip(["a", "first", "second"], pm.draw([a, *twins], draws, random_seed=random_seed)))


def drawn_in_scan(rho: float) -> None:
    """Add an AR(1) series that a CustomDist draws inside a scan."""

    def dist(rho: Any, size: Any) -> Any:
        def step(last: Any, rho: Any) -> tuple[Any, Any]:
            new = pm.Normal.dist(rho * last, 0.9)
            return new, pm.pytensorf.collect_default_updates([new])

        start = pt.as_tensor(np.float64(2.4))
        return pytensor.scan(step, outputs_info=[start], non_sequences=[rho], n_steps=3, strict=True)[0]

    pm.CustomDist("x", rho, dist=dist)


def replicated(y: Any) -> Any:
    """Add the normal chain a -> b -> y. Return a callback that draws a replicate of `y`."""
    *_, observed_variable = add_normal_chain(y)
    return create_replicator(observed_variable)


def deterministic_named(y: Any) -> Any:
    """Add the normal chain a -> b -> y. Return a callback that requests a Deterministic with the replicate."""
    _, scaled, _, observed_variable = add_normal_chain(y)
    return create_replicator(observed_variable, scaled)


def added_after_sampling(y: Any) -> Any:
    """Add the normal chain a -> b -> y. Return a callback that adds and predicts new variables."""
    _, scaled, b, _ = add_normal_chain(y)

    def postprocess(idata: Any, seed: int) -> dict[str, Any]:
        new_group = pm.Normal("new_group", scaled, 0.9)
        return {"gap": draw_predictive(idata, seed, pm.Normal("gap", new_group - b, 1.3))}

    return postprocess


def new_rows(X: Any, y: Any, X_new: Any) -> Any:
    """Add a linear regression. Return a callback that sets the data to `X_new` and predicts."""
    rows = create_data("X", X)
    mean = pm.Deterministic("mean", rows @ pm.Normal("beta", 0.7, 0.6, shape=3))
    observed_variable = pm.Normal("y", mean, 1.3, observed=y, shape=rows.shape[0])

    def postprocess(idata: Any, seed: int) -> dict[str, Any]:
        pm.set_data({rows.name: X_new})
        return {"new": draw_predictive(idata, seed, observed_variable, predictions=True)}

    return postprocess


def new_coordinates(y: Any, group: Any, new_group: Any) -> Any:
    """Add group effects. Return a callback that predicts for `new_group`, with new coordinates."""
    add_coord("county", ["a", "b", "c"])
    add_coord("house", range(len(y)))
    index = create_data("group", group, dims="house")
    effects = pm.Normal("effects", 0.7, 0.9, dims="county")
    observed_variable = pm.Normal("y", effects[index], 1.3, observed=y, shape=index.shape, dims="house")

    def postprocess(idata: Any, seed: int) -> dict[str, Any]:
        pm.set_data({index.name: new_group}, coords={"house": range(20, 20 + len(new_group))})
        return {"new": draw_predictive(idata, seed, observed_variable, predictions=True)}

    return postprocess


def unlabelled_dimension(y: Any) -> Any:
    """Add means along a dimension without labels. Return a callback that draws a replicate of `y`."""
    add_coord("slot", length=2)
    observed_variable = pm.Normal("y", pm.Normal("b", 0.7, 1.6, dims="slot"), 1.3, observed=y)
    return create_replicator(observed_variable)


def constrained_predictive(counts: Any) -> Any:
    """Add Gamma rates with Poisson `counts`. Return a callback that draws a replicate of `counts`."""
    observed_variable = pm.Poisson("counts", pm.Gamma("rate", 2.3, 1.7, shape=2), observed=counts)
    return create_replicator(observed_variable)


def imputed(y: Any) -> None:
    """Add a Normal model that imputes the NaN elements of `y`."""
    pm.Normal("y", pm.Normal("mu", 0.7, 0.9, shape=3), np.array([[1.3], [0.8]]), observed=np.ma.masked_invalid(y))


def imputed_multivariate(y: Any, cov: Any) -> None:
    """Add an MvNormal model that imputes the NaN elements of `y`."""
    pm.MvNormal("y", pm.Normal("mu", 0.7, 0.6, shape=3), cov, observed=np.ma.masked_invalid(y))


def imputed_bounded(y: Any, upper: Any) -> None:
    """Add a Uniform model that imputes the NaN elements of `y`."""
    pm.Uniform("y", 0.3, upper, observed=np.ma.masked_invalid(y))


def intervened(b: Any, draws: int, random_seed: int) -> dict[str, Any]:
    """Sample the normal chain a -> b -> y under an intervention that sets `b`."""
    with pm.Model() as model:
        add_normal_chain()
    with pm.do(model, {"b": b}):
        prior = pm.sample_prior_predictive(draws, random_seed=random_seed).prior
    return {"a": prior["a"][0], "y": prior["y"][0]}


def observed_then_intervened(y: Any, a: float, **sampling: Any) -> dict[str, Any]:
    """Sample the normal chain given `y`, and a replicate under an intervention on b."""
    with pm.Model() as model:
        add_normal_chain()
    with pm.observe(model, {"y": y}) as conditioned:
        idata = pm.sample(**sampling)
    with pm.do(conditioned, {"b": conditioned["a"] * a + np.zeros(2)}) as changed:
        parent_draws = idata.posterior["a"].to_dataset()  # given stored draws of b, PyMC 6 would use those
        replicates = draw_predictive(parent_draws, sampling["random_seed"] + 1, changed["y"])
        return {**idata.posterior.data_vars, "again": replicates}


def log_likelihood(X: Any, y: Any, counts: Any, beta: Any, sd: Any) -> dict[str, Any]:
    """Evaluate the pointwise log likelihoods at the stored draws `beta` and `sd`."""
    with pm.Model():
        mean = pm.Deterministic("mean", create_data("X", X) @ pm.Normal("beta", shape=3))
        scale = pm.HalfNormal("sd")
        pm.Normal("y", mean, scale, observed=y)
        pm.Poisson("counts", pt.exp(mean[:2]), observed=counts)
        pm.MvNormal("pairs", mean[:2], scale * np.array([[1.6, -0.5], [-0.5, 0.7]]), observed=counts / 2)
        idata = pm.compute_log_likelihood(create_inference_data(beta=beta, sd=sd), progressbar=False)
    return dict(idata.log_likelihood.data_vars)


def recomputed(X: Any, beta: Any, sd: Any) -> dict[str, Any]:
    """Evaluate the Deterministics and the log priors at the stored draws `beta` and `sd`."""
    with pm.Model():
        mean = pm.Deterministic("mean", create_data("X", X) @ pm.Normal("beta", 0.7, 0.6, shape=3))
        pm.Deterministic("ratio", mean / pm.Gamma("sd", 2.3, 1.7))
        idata = create_inference_data(beta=beta, sd=sd)
        deterministics = pm.compute_deterministics(idata.posterior, progressbar=False)
        prior = pm.stats.compute_log_prior(idata, progressbar=False).log_prior
    return {**deterministics.data_vars, **prior.data_vars}


def mode(y: Any) -> dict[str, Any]:
    """Evaluate the MAP estimates of a Normal mean and a Gamma variable."""
    with pm.Model():
        pm.Normal("y", pm.Normal("mu", 0.7, 0.6), 1.3, observed=y)
        pm.Gamma("rate", 4.1, 1.7)
        estimate = pm.find_MAP(progressbar=False, tol=1e-14)
    return {"mu": estimate["mu"], "rate": estimate["rate"]}


def some_variables_kept(y: Any, **sampling: Any) -> dict[str, Any]:
    """Sample the normal chain given `y`, restricted to `scaled` and `b`."""
    with pm.Model():
        add_normal_chain(y)
        return dict(pm.sample(var_names=["scaled", "b"], **sampling).posterior.data_vars)


def rearranged_draws(X: Any, beta: Any) -> dict[str, Any]:
    """Evaluate the predictions from thinned, single-chain and transposed draws of `beta`.

    A Deterministic of the parameters shows which stored draw each prediction was made from.
    """
    with pm.Model():
        pm.Deterministic("mean", pt.dot(X, pm.Normal("beta", shape=3)))
        stored = create_inference_data(beta=beta).posterior["beta"].to_dataset()

        def predict_means(posterior: Any) -> Any:
            predictive = pm.sample_posterior_predictive(posterior, var_names=["mean"], progressbar=False)
            return predictive.posterior_predictive["mean"]

        return {
            "thinned": predict_means(stored.isel(draw=slice(None, None, 2))),
            "one chain": predict_means(stored.isel(chain=[1])),
            "transposed": predict_means(stored.transpose(..., "draw", "chain")),
        }
