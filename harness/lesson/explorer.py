"""The lesson's sliders. Every curve is precomputed here, and the page's script only selects one."""

from dataclasses import dataclass, replace
from itertools import product
from math import sqrt

import numpy as np

from ...analytic.marginals import Marginal
from ...analytic.posterior import Posterior
from ..reporting.charts import BLUE, ORANGE, Chart, ChartAxis, Line
from ..reporting.formatting import count_significant_digits, format_number
from ..reporting.scales import Scale
from ..reporting.svg import render_svg, stack_frames
from .drawing import SYMBOLS, compute_plot_range
from .material import Material

# A curve has a point at each of these normal scores, so it is smooth however narrow it is.
SCORES = np.linspace(-3.4, 3.4, 45)
HEIGHT = 130
# An axis is widened by this factor until it holds this central part of the posterior.
WIDENING_FACTOR, VISIBLE_MASS = 3, 0.8


@dataclass(frozen=True)
class Slider:
    """`start` is the index in `labels` of the initial value."""

    name: str
    title: str
    labels: list[str]
    start: int


@dataclass(frozen=True)
class Explorer:
    """`initial_plots` and `plots` are SVG, and `plots` has one for each axis that is used.

    `plot_indices`, `captions` and `paths` have an entry for each slider combination, in row-major order.
    """

    sliders: list[Slider]
    initial_plots: list[str]
    plots: list[str]
    plot_indices: list[list[int]]
    captions: list[str]
    paths: list[list[str]]


def build_explorer(material: Material) -> Explorer:
    """Compute the prior and posterior curves for every combination of prior mean, prior weight and sample size."""
    prior, data = material.prior, material.stats
    sd = sqrt(data.variance)
    means = [prior.mu + step * sd / 2 for step in range(-4, 5)]
    weights, sizes = sorted({0.1, 1, 3, 10, 30, 100, prior.kappa}), sorted({1, 3, 10, 30, 100, 300, data.n})
    max_variance = max(
        3 * data.variance,
        min(compute_plot_range(prior.marginal("sigma2"))[1], 6 * data.variance),
        1.5 * material.posterior.sigma_sq,
    )
    scales = {
        "mu": Scale(min(means[0], data.mean) - sd, max(means[-1], data.mean) + sd),
        "sigma2": Scale(0, max_variance),
    }
    captions, paths, plot_indices = [], [], []
    plots: dict[tuple[str, float], str] = {}
    for mean, weight, n in product(means, weights, sizes):
        slider_prior = replace(prior, mu=mean, kappa=weight)
        posterior = slider_prior.update(replace(data, n=int(n)))
        state_paths, state_indices = [], []
        for name, scale in scales.items():
            chart = _create_chart(name, scale, slider_prior, posterior)
            if (name, chart.x.high) not in plots:
                plots[name, chart.x.high] = render_svg([chart]).decode()
            state_indices.append(list(plots).index((name, chart.x.high)))
            (frame,) = stack_frames([chart])
            state_paths += [frame.format_path(line) for line in chart.marks if isinstance(line, Line)]
        paths.append(state_paths)
        plot_indices.append(state_indices)
        digits = count_significant_digits(posterior.mu, sd / sqrt(posterior.kappa))
        low, high = (format_number(end, digits) for end in posterior.marginal("mu").interval())
        weight_sentence = f"The prior has {weight / posterior.kappa:.0%} of the weight."
        captions.append(f"{weight_sentence} With probability 95%, μ is between {low} and {high}.")
    sliders = [
        Slider(
            "mean",
            "prior mean μ₀",
            [format_number(x, count_significant_digits(x, sd)) for x in means],
            means.index(prior.mu),
        ),
        Slider("weight", "prior weight κ₀", [f"{x:g}" for x in weights], weights.index(prior.kappa)),
        Slider("n", "observations n", [f"{x:,}" for x in sizes], sizes.index(data.n)),
    ]
    initial_plots = [
        render_svg([_create_chart(name, scale, prior, material.posterior)]).decode() for name, scale in scales.items()
    ]
    return Explorer(sliders, initial_plots, list(plots.values()), plot_indices, captions, paths)


def _widen_scale(scale: Scale, posterior: Marginal) -> Scale:
    """Widen `scale` by whole steps until it shows `VISIBLE_MASS` of `posterior`, so that it changes only rarely."""
    low, high = posterior.interval(VISIBLE_MASS)
    while low < scale.low or high > scale.high:
        extension = (WIDENING_FACTOR - 1) * (scale.high - scale.low)
        lower_extension = 0 if posterior.positive else extension / 2
        scale = Scale(scale.low - lower_extension, scale.high + extension - lower_extension)
    return scale


def _create_chart(name: str, scale: Scale, prior: Posterior, posterior: Posterior) -> Chart:
    x_axis, curves = _widen_scale(scale, posterior.marginal(name)).create_axis(SYMBOLS[name]), []
    for marginal, colour in ((prior.marginal(name), ORANGE), (posterior.marginal(name), BLUE)):
        x = marginal.from_score(SCORES)
        curves.append(Line(x, marginal.pdf(x), colour))
    return Chart("Density", x_axis, ChartAxis(0, 1.05 * max(np.nanmax(curve.y) for curve in curves)), curves, HEIGHT)
