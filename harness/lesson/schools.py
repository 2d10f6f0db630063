"""A normal hierarchy in its centred and non-centred forms. NUTS is biased on the first when the data are weak."""

from collections.abc import Mapping

import numpy as np

from ..cases.case import Case
from ..execution.setup import Fit, Setup
from ..reporting.charts import BLUE, GREEN, GREY, INK, PURPLE, SKY, VERMILION, truncate_middle
from ..results.stored_fit import thin_values
from .drawing import Slides
from .judged_fit import JudgedFit

FORMS = {"centred": "hierarchical-centred", "non-centred": "hierarchical"}
# With the usual 1,000 draws a chain, the centred form's fault on eight schools is missed about one time in eight.
DRAWS = 2500
# More rows than this cannot be labelled on a slide.
MAX_GROUPS = 12


def plan_fits(case: Case) -> dict[str, Fit]:
    """Return a fit of the data of `case` for each of `FORMS`."""
    setup = Setup("nutpie", draws=DRAWS, rounds=1)
    return {form: Fit(Case(model, case.data, case.prior, name=case.name), setup) for form, model in FORMS.items()}


def draw_schools(slides: Slides, case: Case, fits: Mapping[str, JudgedFit], rng: np.random.Generator) -> None:
    """Add the shrinkage, funnel and tau figures to `slides`."""
    _draw_shrinkage(slides, case)
    exact, tau = case.posterior.draw(fits["centred"].result.draws_kept, rng), case.posterior.marginal("tau")
    theta, low, high = case.posterior.parameters[2], *tau.quantile([0.002, 0.999])

    axes = slides.create_axes(columns=2)
    centred_draws = fits["centred"].stored_fit.draws
    for ax, (title, draws) in zip(axes, {"exact draws": exact, "NUTS, centred": centred_draws.arrays}.items()):
        ax.plot(thin_values(draws[theta] - draws["mu"]), thin_values(draws["tau"]), ".", color=SKY, markersize=3)
        x_limit = np.quantile(np.abs(exact[theta] - exact["mu"]), 0.995)
        ax.set(title=title, xlabel="θ₁ − μ", yscale="log", xlim=(-x_limit, x_limit), ylim=(low, high))
    diverged = centred_draws.stats["diverging"].astype(bool)
    offsets = centred_draws.arrays[theta] - centred_draws.arrays["mu"]
    ax.plot(offsets[diverged], centred_draws.arrays["tau"][diverged], "x", color=VERMILION, markersize=3)
    axes[0].set(ylabel="τ")
    slides.add_figure("funnel", ax, f"The funnel. Red crosses mark the centred form's {diverged.sum():,} divergences")

    (ax,) = slides.create_axes()
    edges = np.geomspace(low, high, 36)
    for form, colour in zip(FORMS, (PURPLE, GREEN)):
        tau_draws = fits[form].get_draws("tau")
        ax.stairs(np.histogram(tau_draws, edges)[0] / tau_draws.size, edges, color=colour, linewidth=2, label=form)
    ax.plot(np.sqrt(edges[1:] * edges[:-1]), np.diff(tau.cdf(edges)), color=INK, linewidth=1.5, label="exact")
    ax.set(xscale="log", xlabel="τ", ylabel="share of draws", yticks=[])
    slides.add_figure("tau", ax, "The draws of τ from each form, and its exact posterior")


def _draw_shrinkage(slides: Slides, case: Case) -> None:
    (ax,) = slides.create_axes()
    data, count = case.data, min(case.size, MAX_GROUPS)
    thetas = [case.posterior.marginal(name) for name in case.posterior.parameters[2 : 2 + count]]
    rows, (lower, median, upper) = (
        np.arange(count),
        np.transpose([theta.quantile([0.025, 0.5, 0.975]) for theta in thetas]),
    )
    ax.errorbar(data.y[:count], rows - 0.17, xerr=1.96 * data.se[:count], fmt="s", color=GREY, label="estimate")
    ax.errorbar(median, rows + 0.17, xerr=[median - lower, upper - median], fmt="o", color=BLUE, label="posterior of θ")
    ax.set_yticks(rows, [truncate_middle(label, 14) for label in data.labels[:count]])
    ax.set(xlabel="effect", ylim=(count - 0.4, -0.6))
    caption_prefix = "Each group's" if count == case.size else f"For the first {count} groups, the"
    slides.add_figure(
        "shrinkage", ax, f"{caption_prefix} own estimate and its exact posterior, both with 95% intervals"
    )
