"""How often chains change value. A low rate only limits the ESS; a chain that never moves is a defect."""

from math import ceil

import numpy as np

from ...analytic.distributions.censoring import compute_censored_masses
from ...analytic.distributions.scores import Array
from ...analytic.marginals import Marginal
from ...analytic.posterior import Posterior
from ..errors import format_list
from .findings import Finding
from .number_format import format_number
from .rounding import Rounding

# A sampler that accepts 2% of its proposals keeps one value for this many draws 3 times in 10,000.
MIN_STUCK_LENGTH = 400
# The longest of some thousand geometric holding times is about 7 means. No acceptance rate explains this multiple of
# it.
MIN_HOLDING_TIME_RATIO = 25
# Where a parameter has no moments of this order, the posterior is a funnel. Correct NUTS then keeps one value for many
# draws, so a defect requires this fraction of the chains, each stuck throughout.
FUNNEL_INDEX, FUNNEL_STUCK_FRACTION = 2.5, 0.25
# At this order correct NUTS has one entirely stuck chain in 7,000, so a defect also requires two chains.
EXTREME_FUNNEL_INDEX = 0.5


def compute_change_probability(marginal: Marginal, rounding: Rounding | None) -> float:
    """Return the probability that two independent exact draws differ after `rounding`: 1 - sum(masses^2)."""
    if not (marginal.discrete or rounding):
        return float(1 - (compute_censored_masses(marginal) ** 2).sum())
    central_values = marginal.from_score(np.linspace(-2.5, 2.5, 41))
    if rounding is None:
        masses = np.exp(marginal.logpdf(np.unique(central_values)))
    else:
        with np.errstate(all="ignore"):
            cells = rounding.compute_cell(np.unique(rounding.round_values(central_values)))
            masses = np.diff(marginal.cdf(cells), axis=0)[0]
    return float(max(1 - masses @ masses, 0))


def compute_max_ess(values: Array, change_probability: float) -> float:
    """Return the number of independent draws that would change as often as `values` do, which bounds their ESS."""
    change_count = np.count_nonzero(values[:, 1:] != values[:, :-1])
    return (change_count + len(values)) / change_probability if change_probability else np.inf


def find_constant_chains(name: str, values: Array) -> list[Finding]:
    """Report `name` if every chain keeps its first value, over at least `MIN_STUCK_LENGTH` draws in total."""
    if values.size < MIN_STUCK_LENGTH or values.shape[1] < 2 or (values != values[:, :1]).any():
        return []
    return [Finding("stuck", t"every chain is stuck: {name} never moves in {values.shape[1]:,} draws", name)]


def find_stuck_chains(name: str, values: Array, posterior: Posterior, first_chain: int = 0) -> list[Finding]:
    """Report chains that keep one value of `name` far longer than any other does. They count from `first_chain`."""
    chains, length = values.shape
    thinned = values[:, :: MIN_STUCK_LENGTH // 2]
    if length < MIN_STUCK_LENGTH or not (thinned[:, 1:] == thinned[:, :-1]).any():
        return []
    holds = np.array([np.diff(np.flatnonzero(np.diff(x, prepend=np.nan, append=np.nan) != 0)).max() for x in values])
    normal_holds = holds[holds < MIN_STUCK_LENGTH]
    min_length, min_count = max(MIN_STUCK_LENGTH, MIN_HOLDING_TIME_RATIO * normal_holds.max(initial=0)), 1
    tail_index = min(posterior.marginal(parameter).tail_index for parameter in posterior.parameters)
    if len(posterior.parameters) > 1 and tail_index <= FUNNEL_INDEX:
        min_length = max(min_length, length)
        min_count = max(ceil(FUNNEL_STUCK_FRACTION * chains), 2 if tail_index <= EXTREME_FUNNEL_INDEX else 1)
    stuck = np.flatnonzero(holds >= min_length)
    if len(stuck) < min_count or normal_holds.size == 0:
        return []
    noun, verb = ("chain", "is") if len(stuck) == 1 else ("chains", "are")
    summary = t"{noun} {format_list(first_chain + stuck, 8)} (counting from 0) {verb} stuck"
    distinct_values, counts = np.unique(values[holds.argmax()], return_counts=True)
    hold = t"{name} stays at {format_number(distinct_values[counts.argmax()])} for {holds.max():,} draws"
    comparison = t"the other chains of that fit never keep one value for more than {normal_holds.max():,}"
    return [Finding("stuck", t"{summary}: {hold}, and {comparison}", name)]
