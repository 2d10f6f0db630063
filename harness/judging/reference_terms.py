"""The words for a reference in user-facing text. A reference that rests on MCMC is never called exact."""

from typing import NamedTuple

from ...analytic.posterior import ReferenceKind


class ReferenceTerms(NamedTuple):
    """`noun` names the reference, `adjective` marks its values, and `legend` is short enough for a chart."""

    noun: str
    adjective: str
    legend: str


EXACT_TERMS = ReferenceTerms("exact posterior", "exact", "exact")
MCMC_TERMS = ReferenceTerms("cross-checked MCMC reference", "reference", "MCMC reference")
MCMC_NOTICE = (
    "The reference is cross-checked MCMC: long runs of independent samplers that agree. "
    "A region that all of them missed would be missing from it."
)


def get_reference_terms(*kinds: ReferenceKind | None) -> ReferenceTerms:
    """Return the terms for text that covers references of all these `kinds`."""
    if "mcmc" not in kinds:
        return EXACT_TERMS
    return MCMC_TERMS if set(kinds) <= {"mcmc", None} else ReferenceTerms("reference", "reference", "reference")
