"""Compare two models by their draws, if their densities cannot be mapped onto each other."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ....analytic.variables import split_name
from ...cases.criteria import Criteria
from ...derivation.model_density import ModelDensity
from ...draws.record import Draws, concatenate_chains
from ...errors import InputError, format_list
from ...execution.code import serialize_code
from ...execution.process import SamplerError, WorkerEnvironment
from ...execution.seeds import derive_task_seed
from ...execution.setup import DEFAULT_DRAWS, Setup
from ...execution.workers import Workers, generate_fit_id
from ...judging.decision import FALSE_PASS_RATE
from ...judging.rounds import get_round_fraction
from ...worker.protocol import ModelSpec, SampleRequest
from ..draws import TOLERANCE, compare_draws
from .links import SIDE_NAMES, Link, count_free_sides, format_element, list_unlinked_names
from .results import ModelComparison

# Each round doubles the fits of both models, so this is at most eight of each.
ROUND_COUNT = 4
# A sampler's bias would be taken for a difference between the models, so it gets short steps.
SAMPLER_OPTIONS = {"target_accept": 0.95}


def compare_by_draws(
    models: Sequence[ModelDensity], links: Sequence[Link], workers: Sequence[Workers], seed: int
) -> ModelComparison:
    """Sample both `models`, each in its `workers`, and compare the draws of the `links` that are free in either."""
    unlinked = [list_unlinked_names(models, links, side) for side in (0, 1)]
    gaps = [f"{format_list(names, 6)} of {side}" for names, side in zip(unlinked, SIDE_NAMES) if names]
    if not links:
        raise InputError(
            f"the models have no variable in common; pair {' with '.join(gaps)} by --var NAME_IN_A=NAME_IN_B"
        )
    reason = f"{' and '.join(gaps)} could not be paired" if gaps else "their variables do not determine each other"
    advice = "To compare the densities, pair variables with --var, or derive one model's parameters in the other."
    notes = [f"The densities could not be compared, as {reason}. Draws of both models were compared instead.", advice]
    links = links if all(unlinked) else [link for link in links if count_free_sides(link, models)]
    criteria, fits = Criteria(tolerance=TOLERANCE), [[], []]  # type: ignore[var-annotated]
    for round_index in range(ROUND_COUNT):
        try:
            while len(fits[0]) < 2**round_index:
                seeds = [derive_task_seed(seed, 2 * len(fits[0]) + side) for side in (0, 1)]
                with ThreadPoolExecutor(2) as executor:
                    samples = executor.map(
                        lambda side, seed: _sample(models, side, links, workers[side], seed), (0, 1), seeds
                    )
                    fits = [[*earlier, draws] for earlier, draws in zip(fits, samples)]
        except SamplerError as error:
            return ModelComparison(verdict="error", findings=[f"Sampling failed: {error}"], notes=notes, method="draws")
        fraction, (first, second) = get_round_fraction(round_index + 1, ROUND_COUNT), map(concatenate_chains, fits)
        change = compare_draws(
            first, second, replace(criteria, alpha=criteria.alpha * fraction), FALSE_PASS_RATE * fraction
        )
        if not change.draws_needed:
            break
    verdict, findings = change.verdict, list(change.findings)
    divergences = [sum(int(np.sum(draws.stats.get("diverging", 0))) for draws in side_fits) for side_fits in fits]
    if verdict == "fail" and any(divergences):
        verdict = "inconclusive"
        findings.append(
            f"A's sampler diverged {divergences[0]} times and B's {divergences[1]}, so the samplers may be at fault."
        )
    elif verdict == "pass" and not _explains_unlinked(models, links, unlinked):
        verdict = "inconclusive"
        findings.append(f"The draws of {format_list(links, 6)} agree, but {' and '.join(gaps)} had no counterpart.")
    failed = [split_name(name)[0] for name, quantity in change.quantities.items() if quantity.verdict == "fail"]
    variables = list(dict.fromkeys([*failed, *unlinked[0], *unlinked[1]])) if verdict == "fail" else []
    return ModelComparison(
        verdict=verdict, findings=findings, variables=variables, notes=notes, method="draws", draws=change
    )


def _explains_unlinked(models: Sequence[ModelDensity], links: Sequence[Link], unlinked: Sequence[list[str]]) -> bool:
    """Return whether the `unlinked` free variables are auxiliary, and not parameters that one model has left out.

    They must be in one model, and either be discrete, as the other may sum them out, or give rise to a linked value.
    """
    if all(unlinked):
        return False
    variables = [x for model, names in zip(models, unlinked) for x in model.free_variables if x.reported_name in names]
    return all(x.is_discrete for x in variables) or any(count_free_sides(link, models) == 1 for link in links)


def _sample(models: Sequence[ModelDensity], side: int, links: Sequence[Link], workers: Workers, seed: int) -> Draws:
    """Run one fit of model `side`, and return the shared values under the names of A's elements."""
    model, setup = models[side], Setup("default", SAMPLER_OPTIONS)
    spec = ModelSpec(serialize_code(model.source), variable_names=[link.selections[side].variable for link in links])
    workers.begin_fit(generate_fit_id())
    request = SampleRequest(spec, "default", setup.create_settings(DEFAULT_DRAWS, seed, 1), statistics=["diverging"])
    draws, arrays = workers.call(WorkerEnvironment(), request, setup.timeout).draws, {}
    for link in links:
        selection = link.selections[side]
        elements = draws.layouts[selection.variable].elements
        for own, first in zip(selection.indices.flat, link.selections[0].indices.flat):
            arrays[format_element(models[0], link.name, first)] = selection.form.forward(draws.arrays[elements[own]])
    return Draws(arrays, stats=draws.stats)
