"""Recognise the quantities that may be a hierarchy's scale, which findings name first."""

from math import inf, prod

from ...analytic.posterior import Posterior
from .findings import Finding

# A smaller model has no hierarchy, and its findings stay in the order of their evidence.
MIN_HIERARCHY_PARAMETERS = 5
# A scale whose 2.5% point is below this fraction of its median makes a funnel: no one step size suits both.
MAX_NECK_RATIO = 0.3


def rank_as_scale(name: str, posterior: Posterior) -> float:
    """Return a sort key: the size of the variable that `name` belongs to if it may be a scale, and otherwise inf.

    A scale is continuous and bounded below by 0. `name` may also be that of a score that is no quantity.
    """
    if len(posterior.parameters) < MIN_HIERARCHY_PARAMETERS or name not in posterior.marginals:
        return inf
    marginal, variable = posterior.marginal(name), posterior.get_variable(name)
    is_scale = not marginal.discrete and marginal.bounds[0] == 0 and variable.role != "prediction"
    return prod(variable.shape) if is_scale else inf


def find_funnel(name: str, posterior: Posterior) -> list[Finding]:
    """Suggest the non-centred form, if `name` is a scale whose posterior reaches towards 0."""
    if rank_as_scale(name, posterior) == inf:
        return []
    low_value, median = posterior.marginal(name).quantile([0.025, 0.5])
    if low_value > MAX_NECK_RATIO * median:
        return []
    message = (
        t"The data allow small values of {name}. If it is the scale of a centred hierarchy, try the non-centred "
        t"form: sample z from Normal(0, 1), and compute each value as mean + {name} * z."
    )
    return [Finding("funnel", message, name)]
