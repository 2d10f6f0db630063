"""The statistics of a fit that its verdict depends on. Their size does not grow with the number of draws."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.posterior import Posterior, WeightedScores
from ..draws.record import Dependence, Draws
from . import defects, pairs, series
from .chains import compute_chain_checks
from .checks import Check
from .events import compute_event_probes, list_events
from .findings import Finding
from .groups import Blocks, Group, ScoreSummary, pool_groups
from .inspection import Inspection, inspect_draws
from .pairs import PairSums
from .probes import ALL_SCORES, MAX_PAIRWISE_SCORES, Probe, ProbeBatch, compute_joint_probes, compute_single_probes
from .relations import find_violations
from .scoring import ScoreChunk, Scoring
from .spectra import Spectra, compute_spectra, pool_spectra

# The first three are the fields of `ScoreChunk`.
GroupName = Literal["joint", "marginal", "predicted", "directions", "events", "predicted events"]


class ModeCount(NamedTuple):
    """The number of draws in one mode of the posterior, and the mode's exact probability."""

    draws: int
    probability: float


@dataclass(frozen=True, eq=False)
class FitStatistics:
    """Poolable sums. `groups` is empty if the draws cannot be scored; `rounding` describes the coarsest rounding."""

    dependence: Dependence
    groups: Mapping[GroupName, Group] = field(default_factory=dict)
    pairs: tuple[PairSums, ...] = ()
    chain_checks: tuple[Check, ...] = ()
    modes: Mapping[str, ModeCount] = field(default_factory=dict)
    defects: tuple[Finding, ...] = ()
    fingerprints: tuple[bytes, ...] = ()
    rounding: str = ""
    fits: int = 1
    spectra: Mapping[GroupName, Spectra] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return self.groups["joint"].sums.count if self.groups else 0


def compute_statistics(
    fit_draws: Draws, posterior: Posterior, requested_shape: tuple[int, int] | None = None, first_chain: int = 0
) -> FitStatistics:
    """Score one fit's draws, and sum their probes.

    Parameters
    ----------
    fit_draws
        The draws, keyed by quantity. Every parameter must be present, in some form.
    posterior
        The exact posterior.
    requested_shape
        The (chains, draws) that were requested from the sampler.
    first_chain
        The number that findings give to this fit's first chain: the count of chains in the earlier fits.
    """
    draws, dependence, unscored = fit_draws.arrays, fit_draws.dependence, fit_draws.unscored
    chains, length = fit_draws.shape
    shape_defects = defects.find_wrong_shape((chains, length), requested_shape)
    if support_defects := defects.find_non_finite(draws) or defects.find_outside_support(draws, posterior):
        return FitStatistics(dependence, defects=(*support_defects, *shape_defects))
    inspection = inspect_draws(draws, posterior, dependence, first_chain)
    scoring, has_many_scores = inspection.scoring, len(posterior.parameters) > MAX_PAIRWISE_SCORES
    names = {"joint": posterior.score_names, "marginal": scoring.marginals, "predicted": scoring.predictions}
    # Fits pool only if their blocks are equal, so the length must not depend on which quantities a fit supplies.
    block_length = series.choose_block_length(chains, length, dependence, len(posterior.marginals))

    chunk_blocks: dict[str, list[Blocks]] = {name: [] for name in names if names[name]}
    extremes: dict[str, list[Array]] = {name: [] for name in chunk_blocks}
    joint_scores = []
    for chunk in scoring.generate_chunks(block_length):
        for name in chunk_blocks:
            z = getattr(chunk, name)
            batches = compute_single_probes(z, names[name], chunk.half)
            if name == "joint":
                batches = chain(batches, _compute_joint_batches(chunk, posterior))
            chunk_blocks[name].append(Blocks.from_batches(batches, block_length))
            extremes[name] += [z.min(axis=(1, 2)), z.max(axis=(1, 2))]
        if has_many_scores:
            joint_scores.append(chunk.joint)

    blocks = {name: Blocks.concatenate(parts) for name, parts in chunk_blocks.items()}
    probe_groups: dict[GroupName, Group] = {
        name: _create_group(name, blocks[name], names[name], np.array(extremes[name]), inspection, dependence)  # type: ignore[misc]
        for name in blocks
    }
    for group_name, event_blocks, probabilities in _sum_events(scoring, block_length):
        blocks[group_name], event_errors = event_blocks, np.full(len(probabilities), scoring.reference_error)
        event_sums = event_blocks.summarise(dependence)
        probe_groups[group_name] = Group(event_blocks.probes, event_sums, event_errors, {}, probabilities)
    group_spectra: dict[GroupName, Spectra] = {}
    if dependence in ("chains", "coupled"):
        group_spectra = {name: compute_spectra(blocks[name], probe_groups[name], dependence) for name in probe_groups}
    pair_sums: tuple[PairSums, ...] = ()
    if has_many_scores:
        z, errors = np.concatenate(joint_scores, axis=2), scoring.joint_errors
        error = max(errors[name] for name in posterior.score_names)
        pair_sums = tuple(pairs.compute_pair_sums(z, posterior, dependence, error))
        if directions := pairs.compute_direction_probes(z, posterior, dependence):
            batch, centre_errors = directions
            sums = series.summarise_series(batch.values, dependence)
            direction_errors = np.maximum(centre_errors, scoring.direction_error)
            probe_groups["directions"] = Group(tuple(batch.probes), sums, direction_errors)
    has_independent_chains = dependence == "chains" and chains > 1
    chain_checks = (
        compute_chain_checks(blocks["joint"], probe_groups["joint"], first_chain) if has_independent_chains else ()
    )
    all_defects = (*shape_defects, *inspection.defects, *find_violations(draws, unscored or {}, posterior))
    diagnostics = _count_mode_draws(scoring), all_defects, inspection.fingerprints, inspection.rounding
    return FitStatistics(dependence, probe_groups, pair_sums, tuple(chain_checks), *diagnostics, spectra=group_spectra)


def pool_statistics(first: FitStatistics, second: FitStatistics) -> FitStatistics:
    """Return the statistics of the chains of both fits together."""
    worst_last = sorted((*first.chain_checks, *second.chain_checks), key=lambda check: -check.p)
    modes = {
        name: ModeCount(mode.draws + second.modes[name].draws, mode.probability)
        for name, mode in first.modes.items()
        if name in second.modes
    }
    return replace(
        first,
        groups=_pool_by_name(first.groups, second.groups, pool_groups),
        pairs=tuple(map(pairs.pool_pair_sums, first.pairs, second.pairs)),
        chain_checks=tuple({check.kind: check for check in worst_last}.values()),
        modes=modes,
        defects=tuple({(defect.kind, defect.subject): defect for defect in (*second.defects, *first.defects)}.values()),
        fingerprints=first.fingerprints + second.fingerprints,
        fits=first.fits + second.fits,
        spectra=_pool_by_name(first.spectra, second.spectra, pool_spectra),
    )


def _pool_by_name[K, V](first: Mapping[K, V], second: Mapping[K, V], pool: Callable[[V, V], V]) -> dict[K, V]:
    """Pool each entry of `first` with that of `second`, if it has one. An empty `first` gives `second`."""
    return {name: pool(value, second[name]) if name in second else value for name, value in first.items()} or {**second}


def _sum_events(scoring: Scoring, block_length: int) -> Iterator[tuple[GroupName, Blocks, Array]]:
    """Yield the events' block sums and probabilities. Predictions have their own group: later fits may lack them."""
    predictions = set(scoring.predictions)
    group_names: tuple[GroupName, ...] = ("events", "predicted events")
    for is_prediction, group_name in enumerate(group_names):
        names = [name for name in scoring.draws if (name in predictions) == is_prediction]
        if events := list_events({name: scoring.posterior.marginal(name) for name in names}):
            probabilities = np.array([event.probability for event in events])
            yield (
                group_name,
                Blocks.from_batches(compute_event_probes(events, scoring.draws), block_length),
                probabilities,
            )


def _compute_joint_batches(chunk: ScoreChunk, posterior: Posterior) -> Iterator[ProbeBatch]:
    """Yield the probes of several scores, standardised on the reference's own draws if the scores are dependent."""
    names, sample = posterior.score_names, posterior.dependent_scores
    batches = compute_joint_probes(chunk.joint, names, chunk.half)
    if sample is None:
        yield from batches
        return
    for batch, (_, centre, sd, _) in zip(batches, _estimate_joint_moments(sample, tuple(names))):
        yield ProbeBatch(batch.probes, (batch.values - centre[:, None, None]) / sd[:, None, None])


@lru_cache(maxsize=1)
def _estimate_joint_moments(
    sample: WeightedScores, names: tuple[str, ...]
) -> list[tuple[Sequence[Probe], Array, Array, Array]]:
    """Return each batch of joint probes with its `pairs.estimate_moments`. Each draw counts in both chain halves."""
    z, weights = sample.scores.astype(np.float32)[:, :, None], np.repeat(sample.weights / 2, 2)
    shape = (len(sample.weights), 2)
    moments = []
    for batch in compute_joint_probes(z, names, np.array([-1, 1])):
        values = np.array([np.broadcast_to(row, shape).ravel() for row in batch.values])
        moments.append((batch.probes, *pairs.estimate_moments(values, weights)))
    return moments


def _create_group(
    name: str, blocks: Blocks, names: Sequence[str], extremes: Array, inspection: Inspection, dependence: Dependence
) -> Group:
    """Summarise `blocks` of the scores `names`. The rows of `extremes` are each chunk's minima and maxima."""
    scoring, posterior = inspection.scoring, inspection.scoring.posterior
    if name == "joint":
        score_errors = scoring.joint_errors
        sample = posterior.dependent_scores
        centre_errors: dict[Probe, float] = {}
        for probes, _, _, batch_errors in _estimate_joint_moments(sample, tuple(names)) if sample else ():
            centre_errors |= dict(zip(probes, batch_errors.tolist()))
        errors = []
        for probe in blocks.probes:
            subject_errors = [score_errors.get(score, score_errors[ALL_SCORES]) for score in probe[1:] if score]
            errors.append(max(centre_errors.get(probe, 0), *subject_errors))
        slowest_ess = min(inspection.max_ess[score_name] for score_name in posterior.parameters)
        max_ess = [inspection.max_ess[score] if score in posterior.marginal_scores else slowest_ess for score in names]
    else:
        errors, max_ess = [posterior.score_error] * len(blocks.probes), [inspection.max_ess[score] for score in names]
    minima, maxima = extremes.min(axis=0).tolist(), extremes.max(axis=0).tolist()
    columns = minima, maxima, max_ess, scoring.rounding_noise[name].tolist()
    scores = {score_name: ScoreSummary(*values) for score_name, *values in zip(names, *columns)}
    return Group(blocks.probes, blocks.summarise(dependence), np.array(errors), scores)


def _count_mode_draws(scoring: Scoring) -> dict[str, ModeCount]:
    posterior = scoring.posterior
    if not posterior.modes:
        return {}
    draws = scoring.draws | {name: posterior.get_values(name, scoring.draws) for name in posterior.parameters}
    return {mode.name: ModeCount(int(mode.contains(draws).sum()), mode.probability) for mode in posterior.modes}
