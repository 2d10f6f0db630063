"""The short lesson on one family: its model, its exact posterior, and a sampler judged against that."""

from typing import Any

import numpy as np

from ...analytic.distributions.beta import Beta
from ...analytic.marginals import Marginal, gamma
from ...analytic.posteriors import semi_conjugate
from ..cases.case import Case
from ..errors import InputError
from ..execution.setup import Fit, Setup
from ..reporting import panels
from ..results.summary_statistics import rank_quantities
from . import schools
from .drawing import Slides, compute_shared_range
from .gibbs import check_gibbs
from .judged_fit import JudgedFit, sample_in_background
from .sampled_figures import draw_against_exact, draw_gibbs

# Of a larger model, only the first few quantities are tabulated, and fewer are plotted.
MAX_ROWS, MAX_DENSITIES = 10, 4


def prepare_short_lesson(case: Case, slides: Slides, seed: int) -> dict[str, Any]:
    """Sample, add the figures to `slides`, and return the template's variables."""
    if case.family.pymc_model is None:
        raise InputError(f"a lesson runs a sampler, and the {case.model} family has no PyMC model to run it on")
    if case.posterior.kind == "mcmc":
        raise InputError(f"a lesson needs a posterior that is known without MCMC, and the {case.model} family has none")
    rng, hierarchical = np.random.default_rng(seed), case.model in schools.FORMS.values()
    planned_fits = schools.plan_fits(case) if hierarchical else {"PyMC": Fit(case, Setup("pymc", rounds=2))}
    names = [name for name in case.posterior.marginals if name not in case.posterior.forms]
    with sample_in_background(planned_fits, seed) as wait_for_fits:
        for index, name in enumerate(names[:MAX_DENSITIES]):
            _draw_exact_density(slides, case, name, f"exact-{index + 1}")
        densities, fits = list(slides.pictures), wait_for_fits()
    main_fit = fits["PyMC"] if "PyMC" in fits else fits["centred" if "centred" in case.model else "non-centred"]
    plotted_name = next(
        name for name in rank_quantities(main_fit.result) if name in names and name in main_fit.result.table
    )
    if main_fit.result.verdict == "pass":  # the ranking is then only noise, so show the first quantity
        plotted_name = next(name for name in names if name in main_fit.result.table)
    draw_against_exact(slides, "draws", main_fit, plotted_name)
    if hierarchical:
        schools.draw_schools(slides, case, fits, rng)
    if case.model == "semi-conjugate":
        fits["Gibbs"] = JudgedFit.from_result(check_gibbs(case, rng))
        draw_gibbs(slides, case, fits["Gibbs"], rng)
    return {
        "case": case,
        "names": names[:MAX_ROWS],
        "max_rows": MAX_ROWS,
        "densities": densities,
        "fits": fits,
        "main_fit": main_fit,
        "plotted_name": plotted_name,
    }


def _draw_exact_density(slides: Slides, case: Case, name: str, key: str) -> None:
    posterior = case.posterior.marginal(name)
    if prior := _get_marginal_prior(case, name):
        curves = {"posterior": posterior, "prior": prior}
        slides.add_densities(
            key, name, curves, f"The prior and the exact posterior of {name}", compute_shared_range(posterior, prior)
        )
    else:
        slides.add_chart(key, panels.create_density_chart(name, posterior), f"The exact posterior of {name}")


def _get_marginal_prior(case: Case, name: str) -> Marginal | None:
    """Return the prior of the quantity `name` if it is a standard distribution, and otherwise None."""
    prior = case.arguments
    match case.model, name:
        case "beta-binomial", "theta":
            return Beta(prior["a"], prior["b"])
        case ("gamma-poisson", "theta") | ("change-point", "early" | "late"):
            return gamma(prior["shape"], prior["rate"])
        case "semi-conjugate", "mu" | "sigma2":
            return semi_conjugate.build_prior(**prior).marginal(name)
        case "dirichlet-multinomial", _:
            weights = np.broadcast_to(prior["a"], len(case.posterior.marginals))
            weight = weights[list(case.posterior.marginals).index(name)]
            return Beta(weight, weights.sum() - weight)
    return None
