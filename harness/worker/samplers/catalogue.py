"""The built-in samplers and their options, listed once: for `--help`, for validating a setup, and for the worker.

It imports only the standard library, so that `--help` stays fast.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal


@dataclass(frozen=True)
class SamplerOption:
    """A key of `--set`. `accepts` validates a value, and `description` names the valid values."""

    accepts: Callable[[Any], bool]
    description: str


def _make_choice_option(*values: str) -> SamplerOption:
    return SamplerOption(lambda value: isinstance(value, str) and value in values, f"one of {', '.join(values)}")


_FRACTION = SamplerOption(lambda value: type(value) is float and 0 < value < 1, "between 0 and 1")
_POSITIVE = SamplerOption(lambda value: type(value) in (int, float) and 0 < value < float("inf"), "a positive number")
_COUNT = SamplerOption(lambda value: type(value) is int and value > 0, "a positive whole number")
OPTIONS = {
    "target_accept": _FRACTION,
    "max_treedepth": _COUNT,
    "init": _make_choice_option(
        *(f"{jitter}adapt_{kind}" for jitter in ("", "jitter+") for kind in ("diag", "full")),
        *("jitter+adapt_diag_grad", "advi+adapt_diag", "advi", "advi_map", "map"),
    ),
    "adaptation": _make_choice_option("diag", "draw_diag", "low_rank"),
    "step_scale": _POSITIVE,
    "path_length": _POSITIVE,
    "scaling": _POSITIVE,
    "width": _POSITIVE,
    "threshold": _FRACTION,
    "iterations": _COUNT,
    "cores": _COUNT,
    "dtype": _make_choice_option("float64", "float32"),
    "backend": _make_choice_option("c", "numba", "jax"),
}
# These configure PyTensor when a worker starts, and never reach the sampler.
PYTENSOR_OPTIONS = ("dtype", "backend")


@dataclass(frozen=True)
class BuiltInSampler:
    """The description of one built-in sampler.

    Parameters
    ----------
    kind, method
        Its key in `built_in.RUNNERS`, and PyMC's name for it.
    options
        The keys that `--set` may give it.
    dependence
        How its draws depend on each other.
    discrete
        Whether it can sample discrete variables. "delegated" means that PyMC assigns them another step method.
    exact_start_limitation
        Why it cannot start from exact draws, if it cannot.
    """

    kind: str
    method: str
    options: tuple[str, ...]
    dependence: Literal["chains", "particles", "independent"] = "chains"
    discrete: Literal["yes", "delegated", "never"] = "yes"
    exact_start_limitation: str = ""


_NUTS_OPTIONS = ("target_accept", "max_treedepth")
_PYMC_OPTIONS = ("cores", *PYTENSOR_OPTIONS)
_NO_CHAIN_REASON = "it runs no Markov chain"
_ADVI = BuiltInSampler(
    "variational", "advi", ("iterations", *PYTENSOR_OPTIONS), "independent", "never", _NO_CHAIN_REASON
)
SAMPLERS = {
    "pymc": BuiltInSampler("pymc_nuts", "NUTS", (*_NUTS_OPTIONS, "init", "step_scale", *_PYMC_OPTIONS)),
    "nutpie": BuiltInSampler(
        "nutpie",
        "nutpie",
        (*_NUTS_OPTIONS, "adaptation", *PYTENSOR_OPTIONS),
        discrete="never",
        exact_start_limitation="it always adapts to each chain's start, so even a correct kernel may be biased",
    ),
    "numpyro": BuiltInSampler("external", "numpyro", (*_NUTS_OPTIONS, "dtype"), discrete="never"),
    "blackjax": BuiltInSampler("external", "blackjax", (*_NUTS_OPTIONS, "dtype"), discrete="never"),
    "stan": BuiltInSampler(
        "stan",
        "NUTS",
        (*_NUTS_OPTIONS, "cores"),
        discrete="never",
        exact_start_limitation="CmdStan would start a process for each chain",
    ),
    "default": BuiltInSampler(
        "default",
        "",
        ("target_accept", *_PYMC_OPTIONS),
        exact_start_limitation="it leaves the choice of a kernel to pm.sample",
    ),
    # PyMC cannot pair it with Metropolis: both record a statistic called "accepted", with different types.
    "hmc": BuiltInSampler(
        "step_method", "HamiltonianMC", ("target_accept", "step_scale", "path_length", *_PYMC_OPTIONS), discrete="never"
    ),
    "metropolis": BuiltInSampler("step_method", "Metropolis", ("scaling", *_PYMC_OPTIONS)),
    "slice": BuiltInSampler("step_method", "Slice", ("width", *_PYMC_OPTIONS), discrete="delegated"),
    "demetropolisz": BuiltInSampler(
        "step_method",
        "DEMetropolisZ",
        ("scaling", *_PYMC_OPTIONS),
        discrete="never",  # as for hmc
        exact_start_limitation="its proposals come from each chain's own past, so it is correct only asymptotically",
    ),
    "smc": BuiltInSampler(
        "smc", "SMC", ("threshold", *_PYMC_OPTIONS), "particles", exact_start_limitation=_NO_CHAIN_REASON
    ),
    "advi": _ADVI,
    "fullrank-advi": replace(_ADVI, method="fullrank_advi"),
    "exact": BuiltInSampler("", "", (), "independent"),  # the reference's own draws: no worker is needed
}
VARIATIONAL = tuple(name for name, sampler in SAMPLERS.items() if sampler.kind == "variational")


def describe_discrete_limitation(sampler: str, variable: str) -> str:
    capable_samplers = ", ".join(name for name, entry in SAMPLERS.items() if entry.kind and entry.discrete != "never")
    return f"{sampler} cannot sample the discrete variable {variable}; these can: {capable_samplers}"
