"""The rules by which other projects' tests compare draws with an exact answer."""

from typing import Any

import numpy as np
from scipy import special

from ...analytic.posterior import Posterior
from ..draws.record import Arrays

KS, MCSE, TEN_PERCENT = PEERS = ("KS, every 5th", "4 MCSE", "within 10%")


def apply_peer_rules(draws: Arrays, posterior: Posterior) -> dict[str, bool]:
    """Return whether each rule rejects `draws`.

    The rules are Kolmogorov-Smirnov on every fifth draw at 0.001, and each mean and variance within 4 MCSE or 10%.
    """
    from arviz_stats.base import array_stats

    rejected: dict[str, Any] = dict.fromkeys(PEERS, False)
    for name in posterior.parameters:
        exact, values = posterior.marginal(name), draws[name]
        uniform = np.sort(exact.cdf(values[:, ::5].ravel()))
        steps = (np.arange(len(uniform)) + 0.5) / len(uniform)
        distance = np.abs(uniform - steps).max() + 0.5 / len(uniform)
        rejected[KS] |= special.kolmogorov(np.sqrt(len(uniform)) * distance) < 0.001
        assert exact.mean is not None and exact.sd is not None
        for series, expected in ((values, exact.mean), ((values - values.mean()) ** 2, exact.sd**2)):
            error = abs(series.mean() - expected)
            rejected[MCSE] |= error > 4 * array_stats.mcse(series, method="mean")
            rejected[TEN_PERCENT] |= error > 0.1 * abs(expected)
    return rejected
