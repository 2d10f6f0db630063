"""Fits for the lesson: sampled in the background, judged, and with their draws in memory."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ...analytic.distributions.scores import Array
from ..cases.criteria import Criteria
from ..errors import InputError
from ..execution.setup import Fit
from ..results.results import Result
from ..results.stored_fit import StoredFit
from ..results.summary_statistics import add_summary_statistics
from ..runner.runner import Execution, run_fits


@dataclass(frozen=True)
class JudgedFit:
    result: Result
    stored_fit: StoredFit

    @classmethod
    def from_result(cls, result: Result) -> JudgedFit:
        """Raise InputError if `result` has no judged draws."""
        stored_fit = result.load_fit()
        if stored_fit is None or not result.quantities:
            raise InputError(f"the lesson needs draws from {result.title}, and got none: {'; '.join(result.findings)}")
        return cls(add_summary_statistics(result, stored_fit), stored_fit)

    def get_draws(self, name: str) -> Array:
        return self.stored_fit.get_values(name)

    def compute_ess(self, name: str) -> float:
        """Return ArviZ's bulk ESS of the stored draws, of which the result's diagnostics give the smallest."""
        from arviz_stats.base import array_stats

        return float(array_stats.ess(self.get_draws(name), method="bulk"))

    def compute_fraction_below(self, name: str, value: float) -> float:
        return float(np.mean(self.get_draws(name) <= value))

    def compute_repeat_fraction(self, name: str) -> float:
        """Return the fraction of steps in which the quantity's value does not change."""
        return float(np.mean(np.diff(self.get_draws(name)) == 0))


@contextmanager
def sample_in_background(fits: Mapping[str, Fit], seed: int) -> Iterator[Callable[[], dict[str, JudgedFit]]]:
    """Start `fits` in a thread, and yield a function that waits for them, so that plotting can overlap sampling."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(run_fits, list(fits.values()), Criteria(), Execution(seed))
        yield lambda: {label: JudgedFit.from_result(result) for label, result in zip(fits, future.result().results)}
