"""Identify the known causes that are consistent with a failure."""

from collections.abc import Iterable

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.mistakes import Mistake, WrongPosterior
from ...analytic.posterior import Posterior
from ...analytic.posteriors.independent import build_standard_normals
from ..draws.record import Arrays, Dependence, Draws
from .audit import Audit
from .causes import MALFUNCTIONS, WARM_UP, Cause
from .decision import Decision, decide_verdict
from .fit_statistics import compute_statistics
from .inspection import inspect_draws
from .probes import Kind
from .scoring import clip_scores

# A cause fits if the draws pass against the posterior that it predicts, at this alpha and this tolerance. A smaller
# alpha would keep more true causes, and report more false ones.
FIT_LEVEL, FIT_RESOLUTION = 0.01, 0.3
# A cause whose chi-squared misfit is within this of the best, a likelihood ratio of 20, is indistinguishable from it.
MISFIT_MARGIN = 6.0
# More values than this take seconds for each cause, and distinguish the causes no better.
MAX_VALUE_COUNT = 500_000
# Chains whose first draws are this many sds out did not start in the posterior.
MIN_START_DISTANCE = 3.5
# With this many batches, a true cause exceeds this many standard errors once in 12,000 tests: far below FIT_LEVEL.
BATCH_COUNT, SCREENING_Z = 20, 5.0
# A swapped column's median is further out than this normal score; this many draws of each chain show that.
MIN_SWAP_SHIFT, SWAP_SCREENING_DRAWS = 0.5, 1000
MISFIT_KINDS = (Kind.LOCATION, Kind.SCALE, Kind.CORRELATION, Kind.POOLED_COUPLING)


def diagnose_failure(
    posterior: Posterior,
    mistakes: Iterable[tuple[Mistake, WrongPosterior]],
    draws: Arrays,
    decision: Decision,
    dependence: Dependence,
    audit: Audit,
) -> list[Cause]:
    """Return the causes that are consistent with the failed `draws`, best first.

    A malfunction is identified by its defect. A mistake fits if the audited density is that of its wrong posterior or,
    failing that, if the draws pass when they are judged against that posterior.

    Parameters
    ----------
    mistakes
        Each applicable mistake, with the posterior that results from it.
    decision, audit
        The results against `posterior`.
    """
    defect_kinds = {defect.kind for defect in decision.defects}
    if malfunctions := [cause for cause in MALFUNCTIONS if cause.defect_kind in defect_kinds]:
        return [malfunctions[0]]
    if swap := _find_swapped_columns(posterior, draws, dependence):
        return [swap]
    if not decision.checks:
        return []
    hypotheses = list(mistakes)
    if audit.status == "differs":
        # The model's density is far more precise evidence than the draws.
        densities = [(cause, alternative.log_density) for cause, alternative in hypotheses if alternative.log_density]
        if matches := [cause for cause, log_density in densities if audit.is_proportional_to(log_density)]:
            return list(matches)
        hypotheses = [(cause, alternative) for cause, alternative in hypotheses if not alternative.log_density]
    elif audit.status == "agrees":
        hypotheses = [(cause, alternative) for cause, alternative in hypotheses if not cause.in_model]
    thinned, exact = _thin_draws(draws, posterior, dependence), WrongPosterior.from_posterior(posterior)
    if _compute_misfit(exact, thinned, dependence) is not None:
        return []  # these draws do not show the fault, so they cannot show its cause
    if dependence in ("chains", "coupled") and _has_initial_transient(exact, thinned, dependence):
        return [WARM_UP]
    misfits = [(_compute_misfit(alternative, thinned, dependence), cause) for cause, alternative in hypotheses]
    ranked = sorted(((misfit, cause) for misfit, cause in misfits if misfit is not None), key=lambda pair: pair[0])
    # One mistake may lead to several posteriors, and is named once.
    return list({cause.name: cause for misfit, cause in ranked if misfit < ranked[0][0] + MISFIT_MARGIN}.values())


def _find_swapped_columns(posterior: Posterior, draws: Arrays, dependence: Dependence) -> Mistake | None:
    """Return the mistake if just two quantities are far off, and the draws pass once those two are exchanged.

    This needs no scores of `draws`, which may lie outside their supports.
    """
    draws = {name: values for name, values in draws.items() if posterior.get_variable(name).role != "prediction"}
    with np.errstate(all="ignore"):
        medians = {name: np.median(values[:, -SWAP_SCREENING_DRAWS:]) for name, values in draws.items()}
        names = [name for name, x in medians.items() if not abs(posterior.marginal(name).to_score(x)) < MIN_SWAP_SHIFT]
    if len(names) != 2:
        return None
    first, second = names
    if not abs(posterior.marginal(first).to_score(medians[second])) < MIN_SWAP_SHIFT:
        return None
    swapped = Draws(draws | {first: draws[second], second: draws[first]}, dependence)
    if decide_verdict(compute_statistics(swapped, posterior), FIT_LEVEL, FIT_RESOLUTION).verdict != "pass":
        return None
    return Mistake("swapped columns", f"the columns of {first} and {second} are swapped", lambda case: None)


def _thin_draws(draws: Arrays, posterior: Posterior, dependence: Dependence) -> Arrays:
    """Return about `MAX_VALUE_COUNT` values at most, without predictions, dithered for scoring."""
    chains, length = next(iter(draws.values())).shape
    stride = max(1, min(chains * length * len(posterior.parameters) // MAX_VALUE_COUNT, length // 100))
    thinned = {name: x[:, ::stride] for name, x in draws.items() if posterior.get_variable(name).role != "prediction"}
    scoring = inspect_draws(thinned, posterior, dependence).scoring
    return scoring.make_scorable(scoring.draws, np.random.default_rng(0))


def _compute_scores(candidate: WrongPosterior, draws: Arrays) -> Array:
    with np.errstate(all="ignore"):
        return clip_scores(candidate.to_scores(draws))


def _compute_misfit(candidate: WrongPosterior, draws: Arrays, dependence: Dependence) -> float | None:
    """Return the sum of squared standardised errors against `candidate`, or None if the draws do not pass."""
    scores = _compute_scores(candidate, draws)
    sds = scores.std(axis=(1, 2))
    if np.abs(scores.mean(axis=(1, 2))).max() > FIT_RESOLUTION or np.abs(np.log(sds + 1e-9)).max() > FIT_RESOLUTION:
        return None  # no standard error could make these pass
    if dependence == "chains" and _is_rejected_by_batch_means(scores):
        return None
    standard = build_standard_normals(len(scores))
    statistics = compute_statistics(Draws(standard.from_scores(scores), dependence), standard)
    decision = decide_verdict(statistics, FIT_LEVEL, FIT_RESOLUTION)
    if decision.verdict != "pass":
        return None
    return sum((check.estimate / check.error) ** 2 for check in decision.checks if check.kind in MISFIT_KINDS)


def _is_rejected_by_batch_means(scores: Array) -> bool:
    """Test the scores' means and mean squares by batch means, which rejects most false causes cheaply."""
    flat = scores.reshape(len(scores), -1)
    batch_size = flat.shape[1] // BATCH_COUNT
    if batch_size == 0:
        return False
    means = (
        np.concatenate([flat, flat**2 - 1])[:, : BATCH_COUNT * batch_size]
        .reshape(-1, BATCH_COUNT, batch_size)
        .mean(axis=2)
    )
    return bool((np.abs(means.mean(axis=1)) > SCREENING_Z * means.std(axis=1, ddof=1) / np.sqrt(BATCH_COUNT)).any())


def _has_initial_transient(exact: WrongPosterior, draws: Arrays, dependence: Dependence) -> bool:
    """Return whether the chains start far outside the posterior, and their second halves pass."""
    length = next(iter(draws.values())).shape[1]
    initial_scores = _compute_scores(exact, {name: values[:, :3] for name, values in draws.items()})
    second_half = {name: values[:, length // 2 :] for name, values in draws.items()}
    is_far = np.median(np.abs(initial_scores).max(axis=(0, 2))) > MIN_START_DISTANCE
    return bool(is_far) and _compute_misfit(exact, second_half, dependence) is not None
