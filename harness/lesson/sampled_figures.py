"""The figures of draws. Each caption is computed from the draws that its figure shows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..cases.case import Case
from ..reporting import panels
from ..reporting.charts import BLUE, GREEN, GREY, INK, PURPLE, Area, Line
from ..reporting.figures import compute_band_ess
from .drawing import DASHES, SYMBOLS, Slides, compute_plot_range, draw_contours
from .judged_fit import JudgedFit
from .material import Material

SAMPLERS = {"two-stage Monte Carlo": BLUE, "Metropolis": PURPLE, "NUTS": GREEN}
# Few enough that single steps can be seen.
TRACE_DRAWS, GIBBS_STEPS = 200, 12
# Each divides the 1,000 draws of a chain.
BATCH_LENGTHS = np.array([1, 2, 5, 10, 20, 50, 100, 200])


def draw_sampled_figures(slides: Slides, material: Material, fits: Mapping[str, JudgedFit]) -> None:
    """Add the traces, the Monte Carlo errors, the two groups and the wrong model's figures to `slides`."""
    mu = material.posterior.marginal("mu")
    axes = slides.create_axes(len(SAMPLERS))
    for ax, (label, colour) in zip(axes, SAMPLERS.items()):
        ax.plot(fits[label].get_draws("mu")[0, :TRACE_DRAWS], color=colour, linewidth=1.2)
        ax.set(title=label, ylabel="μ", ylim=compute_plot_range(mu))
        ax.locator_params("y", nbins=2)
    ax.set(xlabel="draw")
    repeat_fraction = fits["Metropolis"].compute_repeat_fraction("mu")
    caption = f"Over the whole run, Metropolis stays put in {repeat_fraction:.0%} of its steps"
    slides.add_figure("traces", ax, f"The first {TRACE_DRAWS} draws of μ from each method. {caption}")

    (ax,) = slides.create_axes()
    for (label, colour), dashes in zip(SAMPLERS.items(), DASHES):
        scores = mu.to_score(fits[label].get_draws("mu"))
        errors = [np.sqrt((scores.reshape(-1, length).mean(axis=1) ** 2).mean()) for length in BATCH_LENGTHS]
        ax.plot(BATCH_LENGTHS, errors, dashes, color=colour, marker="o", label=label)
    ax.plot(BATCH_LENGTHS, 1 / np.sqrt(BATCH_LENGTHS), ":", color=GREY, label="1 / √draws")
    ax.set(xscale="log", yscale="log", yticks=[0.1, 0.3, 1])
    ax.set(xlabel="draws averaged", ylabel="error in μ (posterior sds)")
    slides.add_figure("error", ax, "The typical error of an average of consecutive draws, against their number")

    alt = "The posterior of the mean change in weight, for the control group and for family therapy"
    slides.add_densities("two-groups", "μ, the mean change in weight (lb)", material.group_means, alt)
    draw_against_exact(slides, "mistake", fits["mistake"], "sigma2")


def draw_against_exact(slides: Slides, key: str, fit: JudgedFit, name: str) -> None:
    """Add the traces, histogram and ECDF of the quantity `name` as `key`-traces, `key`-density and `key`-ecdf."""
    exact, draws, symbol = fit.stored_fit.marginals[name], fit.get_draws(name), SYMBOLS.get(name, name)
    traces = panels.create_trace_chart(exact, draws)
    traces = replace(traces, y=replace(traces.y, label=symbol))
    shown_chains = "each" if len(traces.marks) == len(draws) else len(traces.marks)
    slides.add_chart(f"{key}-traces", traces, f"The trace of {symbol} in {shown_chains} of the {len(draws)} chains")

    median_sentence = (
        f"{fit.compute_fraction_below(name, exact.median):.0%} of the draws lie at or below the exact median"
    )
    alt = (
        f"The draws of {symbol} and its exact posterior. {median_sentence}, where {exact.cdf(exact.median):.0%} should"
    )
    slides.add_chart(f"{key}-density", panels.create_histogram_chart(symbol, exact, draws), alt)

    ecdf = panels.create_ecdf_chart(exact, draws, compute_band_ess(fit.result, name, draws.size))
    band, _, curve = ecdf.marks
    assert isinstance(band, Area) and isinstance(curve, Line)
    verb = "leaves" if (np.abs(curve.y) > band.y[: len(curve.y)] + 1e-12).any() else "stays inside"
    alt = f"The ECDF of {symbol} minus its exact CDF {verb} the band that holds a right one 95% of the time"
    slides.add_chart(f"{key}-ecdf", ecdf, alt)


def draw_gibbs(slides: Slides, case: Case, fit: JudgedFit, rng: np.random.Generator) -> None:
    """Add the Gibbs sampler's first steps over the exact contours, and its histogram of mu."""
    (ax,) = slides.create_axes()
    draw_contours(ax, case.posterior, rng)
    mu, sigma2 = (np.repeat(fit.get_draws(name)[0, : GIBBS_STEPS + 1], 2) for name in ("mu", "sigma2"))
    ax.plot(mu[1:], sigma2[:-1], color=INK, linewidth=1.2)
    ax.plot(mu, sigma2, "o", color=INK, markersize=5)
    alt = f"{GIBBS_STEPS} Gibbs steps over the exact contours. Each moves across, to a new μ, and then up or down"
    slides.add_figure("gibbs-steps", ax, alt)
    chart = panels.create_histogram_chart("μ", case.posterior.marginal("mu"), fit.get_draws("mu"))
    slides.add_chart("gibbs-density", chart, "The Gibbs sampler's draws of μ, and its exact posterior")
