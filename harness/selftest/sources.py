"""Sources of fits, from correct or faulty samplers, for the studies to judge."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from numpy.random import Generator

from ...analytic.posterior import Posterior
from ...analytic.stats import Stats
from ..cases.case import Case
from ..cases.load import load_case
from ..draws.record import Arrays, Dependence
from ..execution.remote import RemoteFit
from ..execution.setup import Fit, Setup
from ..execution.workers import borrow_workers
from . import kernels, synthetic

# Kernels advance this many values at once, which spreads Python's cost over hundreds of chains.
BATCH_VALUES = 2_000_000
RAINFALL = load_case("conjugate", example="rainfall")


def create_flat_case(n: int) -> Case:
    return Case("flat", Stats(n, 2.367, 0.5692))


def create_regression_case(coefficients: int, condition: float = 10) -> Case:
    return load_case("regression", design={"coefficients": coefficients, "condition": condition})


@dataclass(frozen=True)
class FitSource:
    """A sampler on one case. Without a `kernel`, the chains come from nutpie in a worker.

    With `weighted_reference` they are judged against weighted draws, not the closed form. `runs` is how often the full
    study judges them as a control; expensive sources get fewer.
    """

    name: str
    kernel: Callable[..., Arrays] | None
    case: Case = RAINFALL
    chains: int = 4
    draws: int = 1000
    dependence: Dependence = "chains"
    weighted_reference: bool = False
    runs: int = 2500

    @property
    def description(self) -> str:
        case = self.case
        if case.name == "design":
            size = f"coefficients: {len(case.posterior.parameters) - 1}"
        else:
            size = f"n = {case.size:,}" if case.name in ("data", "rainfall") else case.name
        return f"{self.name}, {self.chains} x {self.draws:,}, {size}"

    def create_reference(self, rng: Generator) -> Posterior:
        return (
            synthetic.create_weighted_reference(self.case.posterior, rng)
            if self.weighted_reference
            else self.case.posterior
        )

    def generate_fits(self, count: int, rng: Generator) -> Iterator[Arrays]:
        value_count = self.chains * self.draws * len(self.case.posterior.parameters)
        batch_size = max(1, BATCH_VALUES // value_count)
        for start in range(0, count, batch_size):
            chains = self.chains * min(batch_size, count - start)
            draws = self._draw(chains, rng)
            for first in range(0, chains, self.chains):
                yield {name: value_count[first : first + self.chains] for name, value_count in draws.items()}

    def _draw(self, chains: int, rng: Generator) -> Arrays:
        if self.kernel:
            return self.kernel(self.case.posterior, (chains, self.draws), rng)
        with borrow_workers() as workers:
            remote = RemoteFit(Fit(self.case, Setup("nutpie", chains=chains)), workers)
            return remote.sample(self.draws, int(rng.integers(2**31)), for_storage=False).draws.arrays


def _create_ar1_kernel(rho: float) -> Callable[..., Arrays]:
    return partial(kernels.sample_autocorrelated, rho=rho)


def _create_slow_source(fraction: float, rho: float, chains: int = 4, draws: int = 1000) -> FitSource:
    kernel = partial(kernels.sample_autocorrelated, rho=0, slow_fraction=fraction, slow_rho=rho)
    return FitSource(f"{fraction:.0%} of the variance at autocorrelation {rho}", kernel, RAINFALL, chains, draws)


def _create_walk_kernel(step: float) -> Callable[..., Arrays]:
    return partial(kernels.sample_random_walk, step=step)


NUTPIE = FitSource("nutpie", None)
INDEPENDENT = FitSource("independent", _create_ar1_kernel(0))
ANTITHETIC = FitSource("antithetic", _create_ar1_kernel(-0.8))
WALK = FitSource("random walk", _create_walk_kernel(1.7))
SLOW_WALK = FitSource("slow random walk", _create_walk_kernel(0.35))
VERY_SLOW_WALK = FitSource("very slow random walk", _create_walk_kernel(0.18))

# Together they cover 1, 4 and 64 chains; 100 to 10,000 draws; n = 2, 3, 30 and a million.
CONTROLS = (
    INDEPENDENT,
    FitSource("independent", _create_ar1_kernel(0), create_flat_case(2), 1, 100),
    FitSource("independent", _create_ar1_kernel(0), create_flat_case(10**6), 64, 100),
    NUTPIE,
    FitSource("nutpie", None, create_flat_case(2)),
    FitSource("nutpie", None, create_flat_case(3), 4, 100),
    FitSource("nutpie", None, create_flat_case(3), 1),
    ANTITHETIC,
    FitSource("antithetic", _create_ar1_kernel(-0.5), create_flat_case(3), 1, 10_000),
    WALK,
    SLOW_WALK,
    VERY_SLOW_WALK,
    FitSource("random walk", _create_walk_kernel(1.7), create_flat_case(3)),
    FitSource("slow random walk", _create_walk_kernel(0.35), create_flat_case(10**6), 1),
    FitSource("slow random walk", _create_walk_kernel(0.35), RAINFALL, 64, 100),
    FitSource("interacting walkers", partial(kernels.sample_stretch_move, walkers=64), RAINFALL, 64, 100, "coupled"),
    FitSource(
        "interacting walkers",
        partial(kernels.sample_stretch_move, walkers=8),
        create_flat_case(10**6),
        8,
        1000,
        "coupled",
    ),
)
POORLY_MIXING_CONTROLS = (
    FitSource("one-at-a-time Gibbs", synthetic.sample_single_site_gibbs, synthetic.YEARS, runs=1000),
    FitSource("random walk accepting 2%", _create_walk_kernel(10), RAINFALL, 256, 100, runs=1000),
    FitSource("random walk accepting 0.5%", _create_walk_kernel(20), runs=1000),
    FitSource(
        "lazy, moving 1 step in 200",
        partial(synthetic.sample_lazy, move_probability=0.005),
        synthetic.COUNTS,
        runs=1000,
    ),
)
REPRESENTATION_CONTROLS = (
    FitSource(
        "6 digits",
        synthetic.create_rounding_kernel(synthetic.round_to_six_digits),
        Case("flat", Stats(30, 1000, 0.0025), name="1000 ± 0.05"),
        runs=1000,
    ),
    FitSource(
        "2 decimals",
        synthetic.create_rounding_kernel(lambda x: x.round(2)),
        load_case("conjugate", example="midge"),
        runs=1000,
    ),
    FitSource(
        "4 decimals, with the precision",
        synthetic.create_rounding_kernel(lambda x: x.round(4), "precision"),
        load_case("conjugate", example="sat"),
        runs=1000,
    ),
    FitSource(
        "3 decimals",
        synthetic.create_rounding_kernel(lambda x: x.round(3)),
        load_case("hierarchical", example="schools"),
        runs=500,
    ),
    FitSource("resampled particles", synthetic.sample_particles, RAINFALL, 1, 4000, "particles", runs=1000),
    FitSource("independent", synthetic.sample_exact, synthetic.COUNTS, runs=1000),
    FitSource(
        "lazy, moving 1 step in 3", partial(synthetic.sample_lazy, move_probability=1 / 3), synthetic.COUNTS, runs=1000
    ),
    FitSource(
        "slow random walk from exact starts", _create_walk_kernel(0.35), RAINFALL, 1000, 10, "stationary", runs=1000
    ),
    FitSource(
        "independent, against weighted draws",
        _create_ar1_kernel(0),
        create_flat_case(5),
        weighted_reference=True,
        runs=1000,
    ),
    FitSource(
        "independent, against weighted draws",
        _create_ar1_kernel(0),
        create_flat_case(5),
        4,
        25_000,
        weighted_reference=True,
        runs=250,
    ),
    FitSource(
        "autocorrelated, against weighted draws",
        _create_ar1_kernel(0.5),
        create_regression_case(8),
        weighted_reference=True,
        runs=1000,
    ),
)
REGRESSIONS = (
    FitSource("nutpie", None, create_regression_case(2), runs=500),
    FitSource("nutpie", None, create_regression_case(8), runs=500),
    FitSource("nutpie", None, create_regression_case(20), runs=500),
    FitSource("nutpie", None, create_regression_case(30), runs=500),
    FitSource("nutpie", None, create_regression_case(200, condition=3), runs=125),  # at 10 its fits take twice as long
)
# Within one fit such chains can look just like a shifted posterior, and must then be inconclusive.
SLOW_COMPONENTS = (
    _create_slow_source(0.1, 0.99),
    _create_slow_source(0.02, 0.99),
    _create_slow_source(0.01, 0.999),
    _create_slow_source(0.1, 0.999),
    _create_slow_source(0.03, 0.9999),
    _create_slow_source(0.03, 0.99999, chains=16, draws=250),
    _create_slow_source(0.03, 0.999, chains=1, draws=4000),
)
# `run` decides these with new chains.
CONFIRMED = (_create_slow_source(0.01, 0.999), _create_slow_source(0.02, 0.99))
