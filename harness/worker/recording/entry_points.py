"""The public functions whose calls are recorded, and how to take more draws from each."""

from dataclasses import dataclass
from typing import Literal

from ...draws.record import Dependence


@dataclass(frozen=True)
class EntryPoint:
    """A function or method of a library.

    Parameters
    ----------
    module, attribute
        Where users find it. `attribute` may be "Class.method".
    method
        "mcmc" is extended by longer and more chains, and "forward" by more draws. "conditional" draws depend on
        posterior draws that the call is given, and each "fit" is one independent unit: both are extended by more calls.
        An "optimum" is compared by value.
    seed_parameter
        The parameter that takes a seed.
    sample_axis_count
        The leading axes that index draws, in a result without dimension names.
    in_place_parameter
        If this parameter is true, the call writes its draws into its argument, the first after any `self`.
    """

    module: str
    attribute: str
    method: Literal["mcmc", "forward", "conditional", "fit", "optimum"]
    seed_parameter: str = "random_seed"
    sample_axis_count: int = 2
    in_place_parameter: str | None = None

    @property
    def name(self) -> str:
        return f"{self.module}.{self.attribute}"

    @property
    def dependence(self) -> Dependence:
        return "chains" if self.method == "mcmc" else "particles" if self.method == "fit" else "independent"

    @property
    def uses_density(self) -> bool:
        return self.method in ("mcmc", "fit", "optimum")


ENTRY_POINTS = (
    EntryPoint("pymc", "sample", "mcmc"),
    EntryPoint("pymc", "sample_smc", "fit"),
    EntryPoint("pymc", "fit", "fit"),
    EntryPoint("pymc", "Inference.fit", "fit", seed_parameter=""),
    EntryPoint("pymc", "find_MAP", "optimum", seed_parameter=""),
    EntryPoint("pymc", "draw", "forward", sample_axis_count=1),
    EntryPoint("pymc", "sample_prior_predictive", "forward", sample_axis_count=1),
    EntryPoint("pymc", "sample_posterior_predictive", "conditional", in_place_parameter="extend_inferencedata"),
    EntryPoint("pymc", "Approximation.sample", "forward"),
    EntryPoint("pymc.sampling.jax", "sample_numpyro_nuts", "mcmc"),
    EntryPoint("pymc.sampling.jax", "sample_blackjax_nuts", "mcmc"),
    EntryPoint("nutpie", "sample", "mcmc", seed_parameter="seed"),
    EntryPoint("bambi", "Model.fit", "mcmc"),
    EntryPoint("bambi", "Model.prior_predictive", "forward"),
    EntryPoint("bambi", "Model.predict", "conditional", in_place_parameter="inplace"),
    EntryPoint("pymc_extras", "fit", "fit"),
    EntryPoint("pymc_extras", "fit_laplace", "fit"),
    EntryPoint("pymc_extras", "fit_pathfinder", "fit"),
    EntryPoint("pymc_extras", "recover_marginals", "conditional", in_place_parameter="extend_inferencedata"),
)
