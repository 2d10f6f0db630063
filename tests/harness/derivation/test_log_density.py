"""Derivation from a `LogDensity` that implements only the abstract methods, in NumPy.

A marginal may miss by five stated standard errors, which chance does less than twice in 10,000.
"""

import numpy as np
import pytest
from scipy import special, stats

from exactcheck.analytic.density_difference import compare_log_densities
from exactcheck.analytic.log_density import DerivationTimeout, FreeVariable, LogDensity, NamedVariable
from exactcheck.harness.derivation.derive import derive_posterior

LEVELS = special.ndtr(np.linspace(-2, 2, 9))


class GammaDensity(LogDensity):
    """`rate` has `size` independent Gamma(3, 1) elements, and `total` is their sum."""

    def __init__(self, size, timeout=300):
        named_variables = [
            NamedVariable("rate", (size,), [None], [None], "float64"),
            NamedVariable("total", (), [], [], "float64"),
        ]
        super().__init__(
            [FreeVariable("rate", size, "float64", "log", "rate", 0)],
            {variable.name: variable for variable in named_variables},
            initial_point=np.zeros(size),
            evaluation_cost=1000,
            timeout=timeout,
        )

    def evaluate(self, points):
        return self.map_batches(lambda batch: (3 * batch - np.exp(batch)).sum(axis=1), points)

    def compute_values(self, points, names):
        values = {"rate": np.exp(points), "total": np.exp(points).sum(axis=-1, keepdims=True)}
        return np.concatenate([values[name] for name in names], axis=-1)

    def unconstrain(self, values):
        return np.log(values["rate"])


@pytest.mark.parametrize("size", [2, 7])  # above 6 dimensions, groups and latent variables are tried first
def test_derive_posterior_uses_importance_sampling_without_structure(size):
    posterior = derive_posterior(GammaDensity(size))
    assert posterior.method.startswith(f"importance sampling of {size} parameters")
    assert [(x.role, x.support) for x in posterior.variables] == [("parameter", "positive"), ("derived", "real")]
    for name, expected in {"rate[1]": stats.gamma(3), "total": stats.gamma(3 * size)}.items():
        errors = (posterior.marginal(name).cdf(expected.ppf(LEVELS)) - LEVELS) / np.sqrt(LEVELS * (1 - LEVELS))
        assert np.sqrt(np.mean(errors**2)) < 5 * posterior.score_error <= 0.015
    draws = {f"rate[{index}]": np.array([2.0, -1.0]) for index in range(size)}
    with np.errstate(invalid="ignore"):
        recomputed = posterior.recompute(draws, ["total"])
    assert recomputed.is_possible.tolist() == [True, False]
    assert recomputed.values["total"][0] == pytest.approx(2 * size)


def test_derive_posterior_obeys_timeout():
    with pytest.raises(DerivationTimeout, match="within the limit"):
        derive_posterior(GammaDensity(2, timeout=0))


def test_compare_log_densities_separates_offset_shape_and_support():
    expected = np.array([-1.0, -4.0, -2.0, -np.inf])
    shifted = compare_log_densities(expected + 5, expected)
    assert (shifted.offset, shifted.spread, shifted.magnitude, shifted.is_constant(0)) == (5, 0, 4, True)
    scaled = compare_log_densities(2 * expected, expected)
    assert (scaled.spread, scaled.max_deviation, scaled.is_constant(2.9)) == (3, 2, False)
    truncated = compare_log_densities(np.where(expected < -3, np.nan, expected), expected)
    assert (truncated.spread, truncated.max_deviation, truncated.is_constant(1)) == (0, np.inf, False)
