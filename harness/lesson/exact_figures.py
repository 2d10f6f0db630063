"""The figures that need no sampler."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.marginals import Normal, StudentT, gamma, inverse_gamma, scaled_inv_chi2
from ...analytic.posterior import Posterior
from ...analytic.posteriors import precision
from ..reporting.charts import BLUE, GREEN, INK, ORANGE, SKY
from .drawing import (
    SYMBOLS,
    Slides,
    compute_plot_range,
    compute_shared_range,
    create_grid,
    draw_contours,
    draw_densities,
)
from .material import Material

# More would only darken the line.
MAX_POINTS = 2000


def draw_exact_figures(slides: Slides, material: Material, rng: np.random.Generator) -> None:
    """Add every figure that needs only the data and the closed forms to `slides`."""
    y, data_label = np.asarray(material.raw_data_case.data), "the data" if material.has_data else "the anorexia data"
    _draw_data(slides, y, data_label)
    _draw_families(slides)
    _draw_models(slides, material, rng)
    _draw_t_mixture(slides, material)
    _draw_prior_effects(slides, material)
    _draw_intervals(slides, material.raw_data_case.posterior, y, data_label)
    sat = {f"posterior, {label} prior": case.posterior.marginal("mu") for label, case in material.sat.items()}
    slides.add_densities("sat", "μ, the mean SAT score", sat, "The posterior of the mean SAT score under three priors")


def _draw_histogram(ax: Axes, y: Array, label: str | None = None, density: bool = False) -> None:
    ax.hist(y, int(np.clip(np.sqrt(len(y)) * 1.5, 3, 40)), color=SKY, edgecolor="white", label=label, density=density)


def _draw_data(slides: Slides, y: Array, data_label: str) -> None:
    (ax,) = slides.create_axes()
    _draw_histogram(ax, y)
    ax.set(xlabel="observation", ylabel="count")
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    slides.add_figure("histogram", ax, f"A histogram of {data_label}")

    (ax,) = slides.create_axes()
    ranks = np.unique(np.linspace(0, len(y) - 1, MAX_POINTS).astype(int))
    scores = special.ndtri((ranks + 0.625) / (len(y) + 0.25))  # Blom's plotting positions
    ax.plot(scores, y.mean() + y.std(ddof=1) * scores, color=INK, label="if exactly normal")
    ax.plot(scores, np.sort(y)[ranks], "o", color=BLUE, markersize=5, label=data_label)
    ax.set(xlabel="normal score", ylabel="ordered observation")
    slides.add_figure(
        "normal-scores", ax, "The ordered data against normal scores, and the line that normal data would follow"
    )


def _draw_families(slides: Slides) -> None:
    gammas = {f"shape {shape}": gamma(shape, 1) for shape in (1, 2, 4, 8)}
    slides.add_densities(
        "gamma", "x", gammas, "Gamma densities with rate 1: a larger shape moves the mass right", (0, 14)
    )
    parameterizations = {"Gamma(3, rate 2)": gamma(3, 2), "Gamma(3, scale 2)": gamma(3, 1 / 2)}
    slides.add_densities(
        "rate-or-scale", "x", parameterizations, "The same two numbers, read as a rate and as a scale", (0, 14)
    )
    inverse_gammas = {f"shape {a}, scale {b}": inverse_gamma(a, b) for a, b in ((1, 1), (3, 1), (3, 3), (10, 10))}
    slides.add_densities(
        "inverse-gamma", "x", inverse_gammas, "Inverse Gamma densities: nothing near zero, a long right tail", (0, 3.5)
    )
    inverse_chi2s = {f"ν = {nu}": scaled_inv_chi2(nu, 1) for nu in (1, 4, 15, 60)}
    slides.add_densities(
        "inv-chi2", "σ²", inverse_chi2s, "Scaled inverse chi-squared densities close in on s² = 1 as ν grows", (0, 3.5)
    )


def _draw_models(slides: Slides, material: Material, rng: np.random.Generator) -> None:
    priors = {"conjugate": material.prior, "precision": precision.build_prior(**material.cases["precision"].arguments)}
    quantities_by_model = {
        "flat": ("mu", "sigma2", "precision"),
        "conjugate": ("mu", "sigma2"),
        "precision": ("precision",),
    }
    for model, names in quantities_by_model.items():
        posterior = material.cases[model].posterior
        for name in names:
            (ax,) = slides.create_axes()
            posterior_marginal = posterior.marginal(name)
            if model in priors:
                prior_marginal = priors[model].marginal(name)
                draw_densities(
                    ax,
                    SYMBOLS[name],
                    {"posterior": posterior_marginal, "prior": prior_marginal},
                    compute_shared_range(posterior_marginal, prior_marginal),
                )
            else:
                draw_densities(ax, SYMBOLS[name], {"posterior": posterior_marginal})
                grid = create_grid(compute_plot_range(posterior_marginal), 200)
                shape = posterior_marginal.median / grid if posterior_marginal.positive else np.ones_like(grid)
                ax.plot(
                    grid,
                    0.15 * posterior_marginal.pdf(posterior_marginal.median) * shape,
                    "--",
                    color=ORANGE,
                    label="prior (any height)",
                )
            slides.add_figure(f"{model}-{name}", ax, f"Prior and posterior of {SYMBOLS[name]} in the {model} model")
        (ax,) = slides.create_axes()
        draw_contours(ax, posterior, rng)
        slides.add_figure(
            f"{model}-joint", ax, f"Contours that hold 50, 90 and 99% of the {model} model's joint posterior"
        )


def _draw_t_mixture(slides: Slides, material: Material) -> None:
    posterior = material.posterior
    (ax,) = slides.create_axes()
    t, sigma2 = posterior.marginal("mu"), posterior.marginal("sigma2")
    grid = create_grid(compute_plot_range(t), 300)
    for index, level in enumerate(np.linspace(0.05, 0.95, 10)):
        conditional = posterior.condition_mu(float(sigma2.quantile(level)))
        ax.plot(
            grid, conditional.pdf(grid), color=SKY, linewidth=1, label=None if index else "μ given ten values of σ²"
        )
    ax.plot(grid, t.pdf(grid), color=INK, label="μ, a t")
    ax.set(xlabel="μ", ylabel="density", yticks=[], ylim=(0, None))
    ax.locator_params("x", nbins=5)
    slides.add_figure("mixture", ax, "Normal curves of different widths, and the t that is their average")

    standard_t = StudentT(4, 0, 1)
    curves = {
        "t, 4 df, scale 1": standard_t,
        "normal, sd 1": Normal(0, 1),
        "normal, the t's sd": Normal(0, (standard_t.sd or 0) ** 2),
    }
    slides.add_densities(
        "scale-or-sd", "x", curves, "A t beside the normal with its scale and the normal with its sd", (-5, 5)
    )


def _draw_prior_effects(slides: Slides, material: Material) -> None:
    for name in ("mu", "sigma2"):
        curves = {
            "posterior, flat prior": material.cases["flat"].posterior.marginal(name),
            "posterior, conjugate prior": material.posterior.marginal(name),
        }
        slides.add_densities(
            f"two-priors-{name}", SYMBOLS[name], curves, f"The posterior of {SYMBOLS[name]} under both priors"
        )

    (ax,) = slides.create_axes()
    sums_of_squares = material.prior.compute_sums_of_squares(material.stats)
    bars = ax.barh(["prior", "sample", "distance\nof the means"], sums_of_squares, color=[ORANGE, BLUE, GREEN])
    ax.bar_label(bars, [f"{term / sum(sums_of_squares):.1%}" for term in sums_of_squares], padding=4)
    ax.set(xlabel="sum of squares", xlim=(0, 1.25 * max(sums_of_squares)), ylim=(2.6, -0.6))
    ax.locator_params("x", nbins=4)
    slides.add_figure("sum-of-squares", ax, "The three parts of the posterior sum of squares")

    (ax,) = slides.create_axes()
    sizes = np.unique(np.geomspace(1, max(1000, 30 * material.prior.kappa), 60).astype(int))
    means = [material.prior.update(replace(material.stats, n=int(n))).marginal("mu") for n in sizes]
    lower, upper = zip(*(mean.interval(0.5) for mean in means))
    ax.fill_between(sizes, lower, upper, color=SKY, alpha=0.4, linewidth=0, label="50% interval")
    ax.plot(sizes, [mean.median for mean in means], color=BLUE, label="posterior centre")
    ax.axhline(material.prior.mu, color=ORANGE, linestyle="--", label="prior mean")
    ax.axhline(material.stats.mean, color=INK, linestyle=":", label="sample mean")
    ax.set(xscale="log", xlabel="n, with the same mean and variance", ylabel="μ")
    slides.add_figure("fading", ax, "The posterior of μ as n grows, between the prior mean and the sample mean")

    _, first, second, _ = material.sequential_posteriors.items()
    curves = {f"after {label.removeprefix('then ')}": stage.marginal("mu") for label, stage in (first, second)}
    slides.add_densities(
        "sequential",
        "μ, the mean change in weight (lb)",
        curves,
        "The posterior of the anorexia mean after each batch, with σ² known",
    )


def _draw_intervals(slides: Slides, posterior: Posterior, y: Array, data_label: str) -> None:
    (ax,) = slides.create_axes()
    predictive = posterior.marginal("y_new")
    _draw_histogram(ax, y, data_label, density=True)
    grid = create_grid(compute_plot_range(predictive), 300)
    ax.plot(grid, predictive.pdf(grid), color=GREEN, label="a new observation")
    top = ax.get_ylim()[1]
    for name, label, colour, height in (("mu", "95% for μ", BLUE, 1.08), ("y_new", "95% for a new one", GREEN, 1.2)):
        ends = posterior.marginal(name).interval()
        ax.plot(
            ends, [height * top] * 2, "|-", color=colour, linewidth=4, markersize=14, markeredgewidth=2, label=label
        )
    ax.set(xlabel="observation", ylabel="density", yticks=[], ylim=(0, 1.3 * top))
    ax.locator_params("x", nbins=5)
    slides.add_figure(
        "intervals", ax, f"A short interval for μ and a long one for a new observation, over {data_label}"
    )
