"""The three forms of a normal variance: sigma2, sigma and precision."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..distributions.scores import Array
from ..marginals import GammaPower, Marginal
from ..variables import Form

POWER_OF_PRECISION = {"sigma2": -1.0, "sigma": -0.5, "precision": 1.0}


def build_variance_marginals(any_form: GammaPower) -> dict[str, Marginal]:
    """Return the distributions of all three forms, given that of `any_form`."""
    return {name: replace(any_form, power=power) for name, power in POWER_OF_PRECISION.items()}


def build_variance_forms(parameter: str) -> dict[str, Form]:
    """Return the other two forms, as powers of the form `parameter`."""
    base_power = POWER_OF_PRECISION[parameter]
    return {
        name: Form(parameter, power / base_power) for name, power in POWER_OF_PRECISION.items() if name != parameter
    }


def convert_variance(values: Array, source: str, target: str) -> Array:
    """Convert `values` from the form `source` to the form `target`."""
    if source == target:
        return values
    with np.errstate(all="ignore"):
        return values ** (POWER_OF_PRECISION[target] / POWER_OF_PRECISION[source])


def get_variance_form(target: str, draws: Mapping[str, Array]) -> Array:
    """Return the draws of the form `target`, converted from whichever form `draws` contains."""
    source = next((name for name in (target, *POWER_OF_PRECISION) if name in draws), target)
    return convert_variance(np.asarray(draws[source], dtype=float), source, target)
