"""Seeds that depend on the task alone, so that results do not depend on which worker runs it, or when."""

import numpy as np

from .setup import Fit


def derive_task_seed(seed: int, *spawn_key: int) -> int:
    """Return a 31-bit seed for the task that `spawn_key` identifies within the run that has `seed`."""
    return int(np.random.SeedSequence(seed, spawn_key=spawn_key).generate_state(1)[0] >> 1)


def derive_fit_seed(seed: int, fit: Fit, sample_index: int) -> int:
    """Return the seed of the sampler call number `sample_index` of `fit`."""
    return derive_task_seed(seed, int(fit.key, 16), sample_index)
