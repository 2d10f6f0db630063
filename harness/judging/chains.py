"""Tests of single chains. Pooled with the others, a wrong chain inflates the standard error and goes undetected."""

from collections.abc import Iterator
from math import log, sqrt

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from . import series
from .checks import LOWER_BOUND_Z, Check
from .groups import Blocks, Group
from .probes import Kind
from .series import Sums

# Standard errors are computed only for the most extreme probes. The multiplicity correction counts all probes.
CANDIDATE_PROBE_COUNT = 8
# One chain cannot reveal a component slower than itself, nor an excursion that fills most of it. Its standard error
# allows for a slow offset of this sd, and for an excursion of this many autocorrelation times, or draws. These are the
# smallest values at which the self-test's nutpie and random-walk controls stay within alpha.
CHAIN_OFFSET_SD, EXCURSION_TAUS, MAX_EXCURSION_LENGTH = 0.035, 8, 60
# A chain with a lower ESS than this has no reliable standard error, and counts as one draw.
MIN_CHAIN_ESS = 10
# So does a chain with less than this fraction of some score's variance, since all other scores may depend on that one.
MIN_WITHIN_VARIANCE = 0.25
# When all chains are offset, none calibrates the others. Each must then have this ESS by itself, and a slow offset of
# this sd is allowed: that of a component with a tenth of the variance and a tau of 150.
MIN_DISAGREEMENT_ESS, DISAGREEMENT_OFFSET_SD = 50, 0.125


def compute_chain_checks(blocks: Blocks, group: Group, first_chain: int = 0) -> Iterator[Check]:
    """Test the most extreme chain and, if every chain has explored the posterior, the agreement of all chains.

    `blocks` holds the joint probes of two or more independent chains, and `group` is its summary. The chains are
    numbered from `first_chain`.
    """
    rows = group.find_rows(Kind.LOCATION)
    within_variances = blocks.squares[rows] / blocks.length - (blocks.sums[rows].sum(axis=2) / blocks.length) ** 2
    has_explored = within_variances.min(axis=0) > MIN_WITHIN_VARIANCE
    furthest = _check_furthest_chain(blocks, group, has_explored)
    yield furthest._replace(other=str(first_chain + int(furthest.other)))
    if has_explored.all():
        yield _check_chain_agreement(blocks, group)


def _summarise_chains(blocks: Blocks, rows: Array, chains: Array) -> Sums:
    """Summarise each probe in `rows` over the chains that the matching row of `chains` lists."""
    index = rows[:, None], chains
    return series.summarise_blocks(blocks.sums[index], blocks.squares[index].sum(axis=1), blocks.length, blocks.block)


def _check_furthest_chain(blocks: Blocks, group: Group, has_explored: Array) -> Check:
    """Apply Student's test to the furthest chain's mean, with the larger of its own variance and the others'."""
    rows, length = group.find_rows(Kind.LOCATION, Kind.SCALE), blocks.length
    distance = np.abs(blocks.sums[rows].sum(axis=2))
    furthest = np.argsort(-distance.max(axis=1))[:CANDIDATE_PROBE_COUNT]
    rows, order = rows[furthest], np.argsort(-distance[furthest], axis=1)
    chain_sums, other_sums = (
        _summarise_chains(blocks, rows, order[:, :1]),
        _summarise_chains(blocks, rows, order[:, 1:]),
    )
    chain, others = series.estimate_long_run_variance(chain_sums), series.estimate_long_run_variance(other_sums)
    variance = np.maximum(chain.tau * np.maximum(chain_sums.variance, 1), others.variance) / length
    excursion = min(EXCURSION_TAUS * max(chain.tau.max(), others.tau.max()), MAX_EXCURSION_LENGTH)
    error = np.sqrt(variance + CHAIN_OFFSET_SD**2 + (excursion / length) ** 2 + group.errors[rows] ** 2)
    p = 2 * special.stdtr(np.minimum(chain.dof, others.dof), -np.abs(chain_sums.mean) / error)

    is_location = np.array([blocks.probes[index].kind is Kind.LOCATION for index in rows])
    mean_square = np.maximum(1 + sqrt(2) * chain_sums.mean, 1e-12)
    tail_probability = 2 * special.ndtr(-np.where(is_location, np.abs(chain_sums.mean), np.sqrt(mean_square)))
    single_draw_p = np.where(is_location | (mean_square > 1), tail_probability, 1 - tail_probability)
    max_ess = np.array([group.scores[blocks.probes[index].subject].max_ess for index in rows]) / blocks.sums.shape[1]
    is_unmixed = (np.minimum(length / np.maximum(chain.tau, others.tau), max_ess) < MIN_CHAIN_ESS) | ~has_explored[
        order[:, 0]
    ]
    p = np.where(is_unmixed, np.maximum(p, single_draw_p), p)

    index = int(p.argmin())
    kind = Kind.CHAIN_LOCATION if is_location[index] else Kind.CHAIN_SCALE
    estimate = float(chain_sums.mean[index]) if is_location[index] else log(mean_square[index]) / 2
    # Slow mixing can offset one chain by chance, so the lower bound is for its effect on the average of all chains.
    lower_bound = float(abs(chain_sums.mean[index]) - LOWER_BOUND_Z * error[index]) / distance.shape[1]
    adjusted_p = min(1.0, float(p[index]) * distance.size)
    check = Check(
        kind, blocks.probes[rows[index]].subject, str(order[index, 0]), estimate, 0.0, adjusted_p, lower_bound
    )
    z_unit = sqrt(variance[index] + group.errors[rows[index]] ** 2)
    return check._replace(z=abs(float(chain_sums.mean[index])) / z_unit, z_unit=z_unit)


def _check_chain_agreement(blocks: Blocks, group: Group) -> Check:
    """Apply Cochran's test of homogeneity to the chains' means, each weighted by its own Monte Carlo error.

    A correct chain that is offset over its whole length lacks that much within-chain variance, which is allowed for.
    """
    rows, length = group.find_rows(Kind.LOCATION), blocks.length
    means = blocks.sums[rows].sum(axis=2) / length
    index = int(means.var(axis=1).argmax())
    row, means, chain_count = rows[index], means[index], means.shape[1]
    check = Check(Kind.CHAINS_DISAGREE, blocks.probes[row].subject, "", float(means.std()), 0.0, 1.0, 0.0)
    if means.std() < DISAGREEMENT_OFFSET_SD:
        return check
    chain_sums = _summarise_chains(blocks, np.full(chain_count, row), np.arange(chain_count)[:, None])
    ess = length / series.estimate_long_run_variance(chain_sums).tau
    if min(ess.min(), group.scores[check.subject].max_ess / chain_count) < MIN_DISAGREEMENT_ESS:
        return check
    variance_deficit = max(1 - chain_sums.variance.mean() - 3 * sqrt(2 / ess.sum()), 0)
    variance = np.maximum(chain_sums.variance, 1) / ess + DISAGREEMENT_OFFSET_SD**2 + variance_deficit
    statistic = ((means - np.average(means, weights=1 / variance)) ** 2 / variance).sum()
    p = min(1.0, float(special.chdtrc(chain_count - 1, statistic)) * len(rows))
    return check._replace(p=p, lower_bound=check.estimate - 2 * DISAGREEMENT_OFFSET_SD, z=sqrt(statistic))
