"""Probes: functions of the normal scores whose mean is 0 and whose variance is 1 under the exact posterior.

Those of one score are the terms of Neyman's smooth test (Neyman 1937, "'Smooth' test for goodness of fit"), with
Hermite polynomials for location and scale, and Legendre polynomials for shape.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations, permutations
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array


class Kind(StrEnum):
    """The property that a check tests."""

    LOCATION = "location"
    SCALE = "scale"
    SKEW = "skew"
    KURTOSIS = "kurtosis"
    LOW_TAIL = "low tail"
    HIGH_TAIL = "high tail"
    DRIFT = "drift"
    # Of all the joint scores together.
    POOLED_LOCATION = "pooled location"
    POOLED_SCALE = "pooled scale"
    POOLED_CORRELATION = "pooled correlation"
    POOLED_COUPLING = "coupling"
    # Of two scores: their values, one's size and the other's value, and their sizes.
    CORRELATION = "correlation"
    COUPLING = "pair coupling"
    JOINT_SIZE = "joint size"
    DIRECTION = "direction"
    # Of a discrete quantity's own values. The probe's `other` says which.
    EVENT = "event"
    # Tests that are not averages of a probe.
    CHAIN_LOCATION = "chain location"
    CHAIN_SCALE = "chain scale"
    CHAINS_DISAGREE = "chains disagree"
    GAP = "gap"
    EXTREME = "extreme"
    ENVELOPE = "envelope"


TAIL_KINDS = (Kind.LOW_TAIL, Kind.HIGH_TAIL)
PAIR_KINDS = (Kind.CORRELATION, Kind.COUPLING, Kind.JOINT_SIZE)
# One fit of 4,000 draws expects 40 in such a tail, which is enough to detect their absence.
TAIL_PROBABILITY = 0.01
# Up to this many scores, every pair has its own probes. With more, pairs.py tests all pairs at once.
MAX_PAIRWISE_SCORES = 4
ALL_SCORES = "the scores together"


class Probe(NamedTuple):
    """Identifies a probe. `subject` names its score, and `other` the second score of a pair."""

    kind: Kind
    subject: str
    other: str = ""


@dataclass(frozen=True, eq=False)
class ProbeBatch:
    """Some probes, and their values as (probe, ...)."""

    probes: Sequence[Probe]
    values: Array


def compute_hermite2(z: Array) -> Array:
    """Return (z^2 - 1) / sqrt 2, the second Hermite polynomial."""
    return (z * z - 1) * sqrt(0.5)


def compute_size(z: Array) -> Array:
    """Return the second Legendre polynomial of 2 Phi(z) - 1. It is bounded, so its products have light tails."""
    return (special.erf(z * sqrt(0.5)) ** 2 - 1 / 3) * (1.5 * sqrt(5))


def select_pair_factors(kind: Kind, z: Array, sizes: Array) -> tuple[Array, Array]:
    """Return the two factors of a pair probe, for its `subject` and its `other`: each is `z` or `sizes`."""
    return (z if kind is Kind.CORRELATION else sizes), (sizes if kind is Kind.JOINT_SIZE else z)


def _sum_standardised(independent: Array) -> Array:
    return independent.sum(axis=0, keepdims=True) / sqrt(len(independent))


def compute_single_probes(z: Array, names: Sequence[str], half: Array) -> Iterator[ProbeBatch]:
    """Yield the probes of each single score. `z` is (score, ...), and `half` is each draw's chain half, as +-1."""
    # Legendre polynomials of the uniforms are bounded, so heavy tails cannot dominate them.
    u = special.erf(z * sqrt(0.5))
    u2 = u * u
    threshold, inverse_sd = (
        float(special.ndtri(TAIL_PROBABILITY)),
        np.float32(1 / sqrt(TAIL_PROBABILITY * (1 - TAIL_PROBABILITY))),
    )
    by_kind = {
        Kind.LOCATION: z,
        Kind.SCALE: compute_hermite2(z),
        Kind.SKEW: (u2 - 0.6) * u * (2.5 * sqrt(7)),
        Kind.KURTOSIS: (u2 * (105 / 8) - 90 / 8) * u2 + 9 / 8,
        Kind.LOW_TAIL: (z < threshold) * inverse_sd - TAIL_PROBABILITY * inverse_sd,
        Kind.HIGH_TAIL: (z > -threshold) * inverse_sd - TAIL_PROBABILITY * inverse_sd,
        Kind.DRIFT: z * half,
    }
    for kind, values in by_kind.items():
        yield ProbeBatch([Probe(kind, name) for name in names], values)


def compute_joint_probes(z: Array, names: Sequence[str], half: Array) -> Iterator[ProbeBatch]:
    """Yield the probes of several scores. Sums over all scores detect small errors that are common to them."""
    squares = compute_hermite2(z)
    yield ProbeBatch([Probe(Kind.DRIFT, f"the spread of {ALL_SCORES}")], _sum_standardised(squares) * half)
    if len(z) == 1:
        return
    yield ProbeBatch([Probe(Kind.POOLED_SCALE, ALL_SCORES)], _sum_standardised(squares))
    # The first score is often a scale's, which the spread of the others must not follow.
    others = names[1] if len(z) == 2 else "the other scores"
    yield ProbeBatch([Probe(Kind.POOLED_COUPLING, others, names[0])], _sum_standardised(squares[1:]) * z[0])
    if len(z) > 2:
        yield ProbeBatch([Probe(Kind.POOLED_LOCATION, ALL_SCORES)], _sum_standardised(z[1:]))
        yield ProbeBatch([Probe(Kind.POOLED_CORRELATION, ALL_SCORES)], _sum_standardised(z[1:] * z[:-1]))
    if len(z) <= MAX_PAIRWISE_SCORES:
        sizes = compute_size(z)
        for kind in PAIR_KINDS:
            first, second = select_pair_factors(kind, z, sizes)
            pairs = list((permutations if kind is Kind.COUPLING else combinations)(range(len(z)), 2))
            products = np.stack([first[i] * second[j] for i, j in pairs])
            yield ProbeBatch([Probe(kind, names[i], names[j]) for i, j in pairs], products)
