"""Give an unseeded program the same random numbers in every run, so that its simulated data are the same."""

import json
import os
import random
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from .recorder import Recorder
from .records import derive_seed

# In a run with a `sampling_seed`, these get other entropy. Results that depend on their streams then show as random.
SAMPLING_PACKAGES = ("pymc", "pytensor", "bambi", "pymc_extras")


def replace_entropy(recorder: Recorder) -> None:
    """Seed the global generators, and patch the function from which `numpy.random.SeedSequence` takes entropy.

    Entropy depends on the program's line and the calling package, so extra requests by a release shift no other's.
    """
    random.seed(recorder.plan.seed)
    np.random.seed(derive_seed(recorder.plan.seed))
    module: Any = np.random.bit_generator
    get_system_bits, pid = module.randbits, os.getpid()

    def get_bits(bit_count: int) -> int:
        if os.getpid() != pid:  # forked children would all get the same bits
            return get_system_bits(bit_count)
        package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        key, _ = recorder.create_key(recorder.find_site(), f"entropy {package}")
        sampling_seed = recorder.plan.sampling_seed if package in SAMPLING_PACKAGES else None
        return derive_seed(recorder.plan.seed, sampling_seed, key, bit_count=bit_count)

    module.randbits = get_bits


def list_generators(arguments: Iterable[Any]) -> list[Any]:
    """Return NumPy's global generator, and the generators among a call's `arguments`."""
    return [np.random, *(item for item in arguments if isinstance(item, (np.random.Generator, np.random.RandomState)))]


def serialize_state(generator: Any) -> str:
    is_legacy = not isinstance(generator, np.random.Generator)
    state = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    return json.dumps(state, default=np.ndarray.tolist)


def restore_state(generator: Any, serialized_state: str) -> None:
    """Set the state of `generator`. Releases consume different amounts of it, which would change later data."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = json.loads(serialized_state)
    else:
        generator.set_state(json.loads(serialized_state))
