"""From two models to the verdict on whether they have one posterior."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ....analytic.integration.importance import UnreliableReference
from ...derivation.model_density import ModelDensity
from ...errors import InputError
from ...execution.libraries import ModelData, resolve_model
from ...execution.setup import LIBRARY_NAMES, get_code_name
from ...execution.workers import Workers, borrow_workers
from ...results.files import lock_empty_directory
from ...worker.protocol import get_library
from .centre import Centre, fit_centre

if TYPE_CHECKING:
    from .results import ModelComparison

# Long enough for a first compilation of Stan's headers and two programs, on a busy machine.
TIMEOUT_SECONDS = 1800.0
# The posterior is located in the model whose gradient is cheapest to compile and to call.
LIBRARY_PREFERENCE = ("stan", "pymc", "numpyro")


def compare_models(
    first: Any,
    second: Any,
    data: ModelData,
    var: Mapping[str, str],
    seed: int,
    out: Path | None = None,
    command: str | None = None,
) -> "ModelComparison":
    """Compare two models in any form that `resolve_model` takes, and write a report to `out` unless it is None.

    `seed` is used only if the models must be sampled.
    """
    sources = [resolve_model(model, data) for model in (first, second)]
    leader = min((0, 1), key=lambda side: LIBRARY_PREFERENCE.index(get_library(sources[side])))
    with lock_empty_directory(out):
        with borrow_workers() as first_workers, borrow_workers() as second_workers, np.errstate(all="ignore"):
            workers = (first_workers, second_workers)
            models, centre = _load_models(sources, workers, leader)
            try:
                comparison = _compare_loaded(models, workers, var, (leader, centre), seed)
            except UnreliableReference as error:
                raise InputError(f"the models cannot be compared, since in one of them {error}") from None
        comparison = comparison.model_copy(update={"command": command})
        if out:
            from ...reporting.document import write_document
            from .pages import build_document

            write_document(out, build_document(comparison), comparison)
    return comparison


def _load_models(sources: Sequence[Any], workers: Sequence[Workers], leader: int) -> tuple[list[ModelDensity], Centre]:
    """Build both models at once. Meanwhile, locate the posterior of the model `leader`, and import the rest."""

    def load_model(side: int) -> tuple[ModelDensity, Centre | None]:
        with np.errstate(all="ignore"):
            try:
                model = ModelDensity(sources[side], TIMEOUT_SECONDS, workers=workers[side])
                # PyMC's initial point may lie on a bound, as that of a truncated distribution does.
                model.initial_point = np.nan_to_num(model.initial_point, posinf=0, neginf=0)
                return model, fit_centre(model) if side == leader else None
            except (InputError, UnreliableReference) as error:
                raise InputError(f"model {'AB'[side]}: {error}") from None

    with ThreadPoolExecutor(2) as executor:
        futures = [executor.submit(load_model, side) for side in (0, 1)]
        try:
            from . import densities  # noqa: F401

            for future in as_completed(futures):
                future.result()
        except BaseException:  # the other model may be compiling
            for side_workers in workers:
                side_workers.close()
            raise
    centre = futures[leader].result()[1]
    assert centre
    return [future.result()[0] for future in futures], centre


def _compare_loaded(
    models: Sequence[ModelDensity],
    workers: Sequence[Workers],
    var: Mapping[str, str],
    start: tuple[int, Centre],
    seed: int,
) -> "ModelComparison":
    from .densities import compare_densities
    from .jacobian import SingularMapping
    from .links import propose_links
    from .results import LinkSummary, ModelSummary

    links, *alternatives = propose_links(models, var)
    comparison = None
    with suppress(SingularMapping):
        comparison = compare_densities(models, links, *start)
    for alternative in alternatives if comparison is None or comparison.verdict != "pass" else ():
        with suppress(SingularMapping):
            if (candidate := compare_densities(models, alternative, *start, is_guess=True)).verdict == "pass":
                comparison, links = candidate, alternative
                break
    if comparison is None:
        from .sampling import compare_by_draws

        comparison = compare_by_draws(models, links, workers, seed)
    summaries = [
        ModelSummary(name=get_code_name(model.source), library=LIBRARY_NAMES[model.library], parameters=model.dimension)
        for model in models
    ]
    pairs = [LinkSummary(a=str(x.selections[0]), b=str(x.selections[1]), size=x.size, remark=x.remark) for x in links]
    assumptions = [f"{x.a} in A is paired with {x.b} in B, {x.remark}." for x in pairs if x.remark]
    return comparison.model_copy(
        update={"models": summaries, "links": pairs, "notes": [*assumptions, *comparison.notes]}
    )
