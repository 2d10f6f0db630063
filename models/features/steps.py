"""Step methods for discrete latents, alone and compounded with NUTS, and compounds of the continuous ones."""

from typing import Any

import pymc as pm


def add_shift(with_nuts: bool) -> Any:
    """Add a continuous unknown, for which `pm.sample` adds NUTS to the supplied step; or else return a constant."""
    return pm.Normal("shift", 0.7, 0.6) if with_nuts else 0.7


def switches(method: str, with_nuts: bool, p: Any, effects: Any, y: Any, **sampling: Any) -> dict[str, Any]:
    """Sample Bernoulli latents with the step method `method`."""
    with pm.Model():
        z = pm.Bernoulli("z", p)
        pm.Normal("y", add_shift(with_nuts) + pm.math.dot(effects, z), 1.3, observed=y)
        return dict(pm.sample(step=[getattr(pm, method)([z])], **sampling).posterior.data_vars)


def labels(proposal: str, with_nuts: bool, p: Any, means: Any, y: Any, **sampling: Any) -> dict[str, Any]:
    """Sample Categorical latents with CategoricalGibbsMetropolis and its `proposal`."""
    with pm.Model():
        z = pm.Categorical("z", p)
        centres = pm.math.constant(means)[z]
        pm.Normal("y", add_shift(with_nuts) + centres + 0.6 * centres[::-1], 1.3, observed=y)
        step = pm.CategoricalGibbsMetropolis([z], proposal=proposal)
        return dict(pm.sample(step=[step], **sampling).posterior.data_vars)


def counts(with_nuts: bool, mu: Any, y: Any, **sampling: Any) -> dict[str, Any]:
    """Sample Poisson latents with Metropolis."""
    with pm.Model():
        z = pm.Poisson("z", mu)
        pm.Normal("y", add_shift(with_nuts) + 0.4 * z + 0.3 * z[::-1], 1.3, observed=y)
        return dict(pm.sample(step=[pm.Metropolis([z])], **sampling).posterior.data_vars)


def assigned(y: float, **sampling: Any) -> dict[str, Any]:
    """Sample a model of Beta, Bernoulli, Categorical and Binomial latents. PyMC assigns the step methods."""
    with pm.Model():
        probability = pm.Beta("share", 2.3, 4.1)
        switch, label = pm.Bernoulli("switch", probability), pm.Categorical("label", [0.2, 0.5, 0.3])
        pm.Normal("y", 1.4 * switch - 0.9 * label + 0.6 * pm.Binomial("count", 4, probability), 1.3, observed=y)
        return dict(pm.sample(**sampling).posterior.data_vars)


def hierarchy(methods: tuple[str, ...], y: Any, **sampling: Any) -> dict[str, Any]:
    """Sample a hierarchical normal model with one step method, or with one of two `methods` for each level."""
    with pm.Model():
        mean, scale = pm.Normal("mean", 0.7, 0.6), pm.Gamma("scale", 12.5, 9.5)
        effects = pm.Normal("effects", mean, scale, shape=2)
        pm.Normal("y", effects, 1.6, observed=y)
        blocks = [[mean, scale], [effects]] if len(methods) == 2 else [[mean, scale, effects]]
        steps = [getattr(pm, method)(block) for method, block in zip(methods, blocks)]
        return dict(pm.sample(step=steps, **sampling).posterior.data_vars)
