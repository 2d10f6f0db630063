"""Discrete latents and compound steps. Each reference is draws from the prior, weighted by the likelihood."""

from typing import Any

import numpy as np
from scipy import stats

from ....analytic.distributions.scores import Array
from ....analytic.features.simulated import DRAW_COUNT, Simulated, create_rng
from ....analytic.posterior import Posterior
from .feature import FeatureArea
from .multivariate import PROBABILITIES

AREA = FeatureArea("steps", "steps")


def _condition_on(y: Array, z: Array, mean: Any, with_nuts: bool, rng: np.random.Generator) -> Posterior:
    shift = rng.normal(0.7, 0.6, DRAW_COUNT) if with_nuts else np.full(DRAW_COUNT, 0.7)
    return Simulated({"z": z, "shift": shift}, stats.norm(shift[:, None] + mean, 1.3).logpdf(y).sum(axis=1))


def _build_switches(method: str, with_nuts: bool, p: Array, effects: Array, y: Array) -> Posterior:
    rng = create_rng()
    z = rng.binomial(1, p, (DRAW_COUNT, len(p)))
    return _condition_on(y, z, z @ effects.T, with_nuts, rng)


def _build_labels(proposal: str, with_nuts: bool, p: Array, means: Array, y: Array) -> Posterior:
    rng = create_rng()
    z = rng.multinomial(1, p, (DRAW_COUNT, len(p))).argmax(axis=-1)
    return _condition_on(y, z, means[z] + 0.6 * means[z][:, ::-1], with_nuts, rng)


def _build_counts(with_nuts: bool, mu: Array, y: Array) -> Posterior:
    rng = create_rng()
    z = rng.poisson(mu, (DRAW_COUNT, len(mu)))
    return _condition_on(y, z, 0.4 * z + 0.3 * z[:, ::-1], with_nuts, rng)


arguments: dict[str, Any]
for with_nuts in (False, True):
    suffix = "with NUTS" if with_nuts else "alone"
    for method, multiplier in (("BinaryMetropolis", 3), ("BinaryGibbsMetropolis", 1)):
        arguments = {"method": method, "with_nuts": with_nuts, "p": [0.35, 0.62, 0.28], "y": [2.9, 0.3]}
        arguments["effects"] = [[1.4, 1.1, -0.6], [-0.9, 0.4, 1.3]]
        AREA.add(f"{method} {suffix}", "chains", "switches", _build_switches, arguments, draw_multiplier=multiplier)
    for proposal in ("uniform", "proportional"):
        arguments = {
            "proposal": proposal,
            "with_nuts": with_nuts,
            "p": PROBABILITIES,
            "means": [0.4, -0.8, 1.3],
            "y": [1.9, 0.3],
        }
        AREA.add(f"CategoricalGibbsMetropolis, {proposal}, {suffix}", "chains", "labels", _build_labels, arguments)
    arguments = {"with_nuts": with_nuts, "mu": [3.4, 1.3], "y": [3.6, 1.9]}
    AREA.add(f"Metropolis on counts {suffix}", "chains", "counts", _build_counts, arguments, draw_multiplier=3)


@AREA.feature("steps that PyMC assigns", "chains", {"y": 1.7}, draw_multiplier=3)
def assigned(y: float) -> Posterior:
    """Return the reference posterior of a model of Beta, Bernoulli, Categorical and Binomial latents."""
    rng = create_rng()
    probability, label = rng.beta(2.3, 4.1, DRAW_COUNT), rng.choice(3, DRAW_COUNT, p=[0.2, 0.5, 0.3])
    switch, count = rng.binomial(1, probability), rng.binomial(4, probability)
    likelihood = stats.norm(1.4 * switch - 0.9 * label + 0.6 * count, 1.3)
    return Simulated({"share": probability, "switch": switch, "label": label, "count": count}, likelihood.logpdf(y))


def _build_hierarchy(methods: tuple[str, ...], y: Array) -> Posterior:
    rng = create_rng()
    mean, scale = rng.normal(0.7, 0.6, DRAW_COUNT), rng.gamma(12.5, 1 / 9.5, DRAW_COUNT)
    effects = rng.normal(mean, scale, (2, DRAW_COUNT)).T
    return Simulated({"mean": mean, "scale": scale, "effects": effects}, stats.norm(effects, 1.6).logpdf(y).sum(axis=1))


for methods, multiplier in (
    (("Slice", "HamiltonianMC"), 1),
    (("Metropolis", "Metropolis"), 4),
    (("DEMetropolisZ",), 6),
):
    arguments = {"methods": methods, "y": [1.9, -0.3]}
    AREA.add(
        f"a hierarchy under {' and '.join(methods)}",
        "chains",
        "hierarchy",
        _build_hierarchy,
        arguments,
        draw_multiplier=multiplier,
    )
