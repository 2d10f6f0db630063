"""Inspect the draws as they were supplied, before scoring: their rounding, their movement and their defects."""

from dataclasses import dataclass

import numpy as np

from ...analytic.posterior import Posterior
from ..draws.record import Arrays, Dependence
from . import defects, movement
from .findings import Finding
from .rounding import Rounding, detect_roundings
from .scale_parameters import rank_as_scale
from .scoring import Scoring

# Where two unrounded exact draws differ less often than this, most draws lie on a bound, so few values are no defect.
MIN_CHANGE_PROBABILITY = 0.75


@dataclass(frozen=True, eq=False)
class Inspection:
    """The result of `inspect_draws`. `max_ess` is by quantity, and `rounding` describes the coarsest rounding."""

    scoring: Scoring
    max_ess: dict[str, float]
    defects: tuple[Finding, ...]
    fingerprints: tuple[bytes, ...]
    rounding: str


def inspect_draws(draws: Arrays, posterior: Posterior, dependence: Dependence, first_chain: int = 0) -> Inspection:
    """Find the defects, roundings and ESS limits of `draws`, which must be finite and within their support.

    Findings number the chains from `first_chain`.
    """
    if dependence == "particles" and len(next(iter(draws.values()))) == 1:
        draws = _group_particle_copies(draws)
    marginals = {name: posterior.marginal(name) for name in draws}
    roundings = detect_roundings({name: values for name, values in draws.items() if not marginals[name].discrete})
    sources = _select_finest_forms(draws, posterior, roundings)
    scored = {name: values for name, values in draws.items() if sources[name] == name}
    all_defects = [
        defect
        for name, source in sources.items()
        if source != name and (defect := defects.find_inconsistent_form(name, source, draws, posterior, roundings))
    ]
    inconsistent = {defect.subject: draws[defect.subject] for defect in all_defects}

    change_rates = {name: movement.compute_change_probability(marginals[name], roundings.get(name)) for name in scored}
    all_defects += _find_movement_defects(scored, posterior, dependence, roundings, change_rates, first_chain)
    max_ess = dict.fromkeys((*draws, *posterior.parameters, *posterior.forms), np.inf)
    if dependence != "independent":
        max_ess |= {name: movement.compute_max_ess(values, change_rates[name]) for name, values in scored.items()}
        for name in max_ess.keys() - scored.keys():
            max_ess[name] = next(max_ess[other] for other in posterior.get_form_powers(name) if other in scored)

    most_variable = max(scored, key=lambda name: (posterior.get_variable(name).role == "parameter", change_rates[name]))
    fingerprints = (
        []
        if dependence == "particles"
        else defects.compute_fingerprints(scored[most_variable], marginals[most_variable])
    )
    coarsest = min(scored.keys() & roundings.keys(), key=lambda name: (change_rates[name], name), default=None)
    rounding = f"{coarsest} is rounded {roundings[coarsest]}" if coarsest else ""
    applied = {name: roundings[name] for name in roundings if name in scored or name in inconsistent}
    scoring = Scoring(posterior, scored, inconsistent, applied)
    return Inspection(scoring, max_ess, tuple(all_defects), tuple(fingerprints), rounding)


def _select_finest_forms(draws: Arrays, posterior: Posterior, roundings: dict[str, Rounding]) -> dict[str, str]:
    """Map each quantity to the form of it that is scored: the least rounded, and in a tie the parameter itself."""

    def get_coarseness(name: str) -> tuple[float, bool]:
        if name not in roundings:
            return 0.0, name in posterior.forms
        low, median, high = posterior.marginal(name).from_score([-1, 0, 1])
        return float(roundings[name].compute_step(median) / (high - low)), name in posterior.forms

    forms: dict[str, list[str]] = {}
    for name in draws:
        forms.setdefault(posterior.get_parameter_name(name), []).append(name)
    finest = {
        parameter: min(names, key=get_coarseness) if len(names) > 1 else names[0] for parameter, names in forms.items()
    }
    return {name: finest[posterior.get_parameter_name(name)] for name in draws}


def _find_movement_defects(
    draws: Arrays,
    posterior: Posterior,
    dependence: Dependence,
    roundings: dict[str, Rounding],
    change_rates: dict[str, float],
    first_chain: int,
) -> list[Finding]:
    """Report at most one defect of each kind. A count or a coarsely rounded value may stay constant for long."""
    all_defects: list[Finding] = []
    mobile = [name for name in draws if change_rates[name] > 0.5]
    mobile.sort(key=lambda name: rank_as_scale(name, posterior))  # only the first stuck quantity is reported
    continuous = [name for name in mobile if not posterior.marginal(name).discrete]
    # Chains from exact starts are judged by the distance that they moved instead.
    for name in () if dependence == "stationary" else continuous or mobile:
        all_defects += movement.find_constant_chains(name, draws[name])
    for name in continuous if dependence in ("chains", "coupled") else ():
        all_defects += movement.find_stuck_chains(name, draws[name], posterior, first_chain)
    for name, values in draws.items():
        if not posterior.marginal(name).discrete and (name in roundings or change_rates[name] > MIN_CHANGE_PROBABILITY):
            all_defects += defects.find_coarse_values(name, values, posterior.marginal(name), roundings.get(name))
    return list({defect.kind: defect for defect in reversed(all_defects)}.values())


def _group_particle_copies(particles: Arrays) -> Arrays:
    """Reorder one run of particles so that copies are adjacent, and count as autocorrelation.

    The distinct particles are put in a random order, since resampling may have sorted them.
    """
    keys = np.column_stack([values[0] for values in list(particles.values())[:2]])
    distinct, indices = np.unique(keys, axis=0, return_inverse=True)
    order = np.argsort(np.random.default_rng(0).permutation(len(distinct))[indices.ravel()], kind="stable")
    return {name: values[:, order] for name, values in particles.items()} if len(distinct) < len(keys) else particles
