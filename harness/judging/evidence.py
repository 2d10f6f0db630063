"""Compare SMC's estimates of the log evidence with the exact value."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from .findings import Finding

# Adaptive tempering leaves a small bias that does not make the draws wrong.
ALLOWED_BIAS = 0.05
# The tests of the draws keep most of alpha.
ALPHA_FRACTION = 0.1


def check_evidence(estimates: Sequence[float], exact: float, alpha: float) -> tuple[bool, Finding]:
    """Return whether `estimates` contradict the `exact` log evidence, and a finding that states both.

    The test is Student's, at level `alpha`, on the estimates of independent runs, beyond `ALLOWED_BIAS`.
    """
    run_count, mean = len(estimates), float(np.mean(estimates))
    if run_count < 2:
        message = t"SMC's log evidence is {mean:.3f} and the exact one {exact:.3f}; one run cannot test it"
        return False, Finding("evidence", message)
    variance = float(np.var(estimates, ddof=1))
    error = np.sqrt(variance / run_count)
    # The evidence is estimated without bias, so its log is low by about half its variance.
    max_difference = ALLOWED_BIAS + min(variance / 2, 1) - special.stdtrit(run_count - 1, alpha / 2) * error
    message = t"SMC's log evidence is {mean:.3f} ± {error:.3f} and the exact one is {exact:.3f}"
    return not abs(mean - exact) <= max_difference, Finding("evidence", message)
