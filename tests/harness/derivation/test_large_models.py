"""Nested Laplace and cross-checked MCMC, on densities in NumPy whose marginals are known by quadrature.

A summary may miss by five stated errors, which chance does less than twice in 10,000. A cross-check refuses right runs
with probability 0.001.
"""

import numpy as np
import pytest
from scipy import special, stats

from exactcheck.analytic.integration.importance import UnreliableReference
from exactcheck.analytic.log_density import FreeVariable, LogDensity, NamedVariable
from exactcheck.analytic.variables import concatenate_coordinates
from exactcheck.harness.derivation import derive, laplace_block, mcmc

LEVELS = [0.025, 0.5, 0.975]


class PoissonHierarchy(LogDensity):
    """log(sd) ~ N(-0.5, 0.7), effect ~ N(0, sd) and count ~ Poisson(2 exp(effect)), with no structure declared."""

    def __init__(self, size, is_centred=True):
        rng = np.random.default_rng(0)
        self.counts, self.is_centred = rng.poisson(2 * np.exp(rng.normal(0, 0.7, size))), is_centred
        latent_name = "effect" if is_centred else "offset"
        shapes = {"sd": (), latent_name: (size,), "first": ()}
        super().__init__(
            [
                FreeVariable("sd", 1, "float64", "log", "sd", 0),
                FreeVariable(latent_name, size, "float64", None, latent_name, 1),
            ],
            {
                name: NamedVariable(name, shape, [None] * len(shape), [None] * len(shape), "float64")
                for name, shape in shapes.items()
            },
            np.zeros(size + 1),
            evaluation_cost=10 * size,
            timeout=300,
        )

    def split(self, points):
        """Return log(sd), the standardised effects and the effects."""
        log_sd, latent = points[..., :1], points[..., 1:]
        return (
            (log_sd, latent * np.exp(-log_sd), latent) if self.is_centred else (log_sd, latent, latent * np.exp(log_sd))
        )

    def evaluate(self, points):
        log_sd, offsets, effects = self.split(points)
        terms = self.counts * effects - 2 * np.exp(effects) - offsets**2 / 2 - self.is_centred * log_sd
        return terms.sum(axis=-1) - (log_sd[..., 0] + 0.5) ** 2 / 0.98

    def has_gradient(self, variables=()):
        return True

    def compute_gradient(self, points, variables=()):
        log_sd, offsets, effects = self.split(points)
        residuals = self.counts - 2 * np.exp(effects)
        latent = residuals - offsets * np.exp(-log_sd) if self.is_centred else residuals * np.exp(log_sd) - offsets
        scale = (offsets**2 - 1 if self.is_centred else residuals * effects).sum(axis=-1, keepdims=True)
        gradient = np.concatenate([scale - (log_sd + 0.5) / 0.49, latent], axis=-1)
        return gradient[..., concatenate_coordinates(variables or self.free_variables)]

    def compute_values(self, points, names):
        log_sd, offsets, effects = self.split(points)
        values = {"sd": np.exp(log_sd), "effect": effects, "offset": offsets, "first": effects[..., :1]}
        return np.concatenate([values[name] for name in names], axis=-1)

    def unconstrain(self, values):
        return np.c_[np.log(values["sd"]), values[self.free_variables[1].name]]

    def integrate_on_grid(self):
        """Return the quantiles of sd at `LEVELS`, and the mean of the first effect."""
        log_sds, offsets = np.linspace(-4.5, 1.5, 601), np.linspace(-7, 7, 561)
        effects = np.exp(log_sds)[:, None] * offsets
        values, multiplicities = np.unique(self.counts, return_counts=True)
        log_terms = values[:, None, None] * effects - 2 * np.exp(effects) - offsets**2 / 2
        weights = special.softmax(multiplicities @ special.logsumexp(log_terms, axis=2) - (log_sds + 0.5) ** 2 / 0.98)
        first_means = (special.softmax(log_terms[values == self.counts[0]][0], axis=1) * effects).sum(axis=1)
        return np.exp(np.interp(LEVELS, np.cumsum(weights) - weights / 2, log_sds)), weights @ first_means


def measure_error_ratio(posterior, density):
    """Return the largest error of the summaries that quadrature gives, over the stated error."""
    sd, first = posterior.marginal("sd"), posterior.marginal("first")
    quantiles, first_mean = density.integrate_on_grid()
    return (
        max(*np.abs(sd.from_score(special.ndtri(LEVELS)) - quantiles) / sd.sd, abs(first.mean - first_mean) / first.sd)
        / posterior.error
    )


@pytest.mark.parametrize("is_centred", [True, False])
def test_nested_laplace_matches_quadrature_in_both_forms(is_centred):
    posterior = derive.derive_posterior(density := PoissonHierarchy(30, is_centred))
    assert posterior.kind == "integrated" and "Laplace approximations of 30" in posterior.method
    assert posterior.score_error <= 0.01 and measure_error_ratio(posterior, density) < 5


@pytest.mark.slow
def test_nested_laplace_reaches_many_skewed_effects_by_hamiltonian_flow():
    posterior = derive.derive_posterior(density := PoissonHierarchy(400))
    assert posterior.kind == "integrated" and posterior._provenance.conditional._has_flow
    assert measure_error_ratio(posterior, density) < 5


def test_hamiltonian_flow_keeps_weights_unbiased_and_reduces_their_variance():
    """The estimate is within 4 standard errors, which chance exceeds once in 10,000. Laplace's own is the control."""
    density, rng = PoissonHierarchy(100), np.random.default_rng(0)
    block = laplace_block.LaplaceBlock(density, density.free_variables[1:], density.initial_point, rng)
    outer, effects = np.array([[-0.3]]), np.linspace(-8, 8, 1601)
    terms = density.counts[:, None] * effects - 2 * np.exp(effects) - effects**2 * np.exp(0.6) / 2 + 0.3
    expected = (special.logsumexp(terms, axis=1) + np.log(0.01)).sum() - 0.2**2 / 0.98
    solution, variances = block.find_modes(outer, 1e-10), []
    for block._has_flow in (False, True):
        log_weights = block._draw_weighted(outer, solution, rng.standard_normal((1, 8000, 100)), rng)[1]
        variances.append(log_weights.var())
    ratios = np.exp(log_weights[0] - expected)
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < abs(np.exp(solution.log_masses[0] - expected) - 1)
    assert variances[1] < variances[0] / 3


@pytest.mark.parametrize("is_centred", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_mcmc_matches_quadrature_in_a_funnel_and_finds_uncovered_draws(is_centred):
    density = PoissonHierarchy(8, is_centred)
    with np.errstate(all="ignore"):
        posterior = mcmc.sample_posterior(density, np.empty((0, 9)), 0.01, np.random.default_rng(0))
    assert posterior.kind == "mcmc" and posterior.log_evidence is None
    assert posterior.score_error <= 0.01 and measure_error_ratio(posterior, density) < 5
    draws = posterior.draw((4, 500), seed=0)
    assert not len(posterior.find_uncovered_points(draws))
    posterior._provenance.bounds[0, 0] = np.log(
        posterior.marginal("sd").from_score(-1.3)
    )  # as if the neck had been missed
    assert len(posterior.find_uncovered_points(draws))


class TwoModes(PoissonHierarchy):
    """A standard normal, except that the first effect is near -1 or 1, with a barrier between."""

    def evaluate(self, points):
        return -np.square(points).sum(axis=-1) / 2 - 200 * (points[..., 1] ** 2 - 1) ** 2

    def compute_gradient(self, points, variables=()):
        return -points - 800 * points * (points**2 - 1) * (np.arange(self.dimension) == 1)


@pytest.mark.slow
def test_mcmc_is_refused_if_chains_disagree():
    (density := TwoModes(8)).timeout = 30
    density.restart_timer()
    with np.errstate(all="ignore"), pytest.raises(UnreliableReference, match="disagree on effect"):
        mcmc.sample_posterior(density, np.empty((0, 9)), 0.01, np.random.default_rng(0))
