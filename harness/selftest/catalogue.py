"""The injected faults. Transforming correct scores injects a fault and preserves their autocorrelation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.mistakes import Mistake
from ...analytic.posterior import Posterior
from ...analytic.stats import Stats
from ..cases.case import Case
from ..draws.record import Arrays
from ..families.normal.mistakes import MISTAKES
from ..judging.causes import MALFUNCTIONS, Cause
from . import kernels, synthetic
from .sources import RAINFALL, FitSource, create_regression_case

SIGMA2 = RAINFALL.posterior.marginal("sigma2")


@dataclass(frozen=True)
class GradedFault:
    """A fault of any size e, as a `transform` of the scores b (of sigma2) and a (of mu given sigma2).

    `oracle_statistic` is what a test that knows the fault would average; None means the gap above the highest draw.
    `typical_size` is near the size at which detection begins.
    """

    name: str
    transform: Callable[[Array, Array, float], tuple[Array, Array]]
    oracle_statistic: Callable[[Array, Array], Array] | None
    typical_size: float
    max_size: float = 5.0

    def inject(self, scores: Array, size: float) -> Arrays:
        return RAINFALL.posterior.from_scores(np.stack(self.transform(scores[0], scores[1], size)))


def _scale_sigma2(b: Array, a: Array, e: float) -> tuple[Array, Array]:
    return SIGMA2.to_score(SIGMA2.from_score(b) * (1 + e)), a / np.sqrt(1 + e)


def _use_unrelated_sigma2(b: Array, a: Array, e: float) -> tuple[Array, Array]:
    sigma2 = SIGMA2.from_score(b)
    return b, a * (np.roll(sigma2, 1, axis=0) / sigma2) ** (e / 2)


def _add_distant_mode(b: Array, a: Array, e: float) -> tuple[Array, Array]:
    # Another chain's excursions determine when the mode is visited, so that visits are autocorrelated.
    return b, a + 4 * (special.ndtr(np.roll(b, 1, axis=0)) < e)


def _mask_last_chain(a: Array) -> Array:
    return (np.arange(len(a)) == len(a) - 1)[:, None]


def _get_time_axis(a: Array) -> Array:
    return np.linspace(-1, 1, a.shape[1])


SHIFT = GradedFault("mu shifted by e sd", lambda b, a, e: (b, a + e), lambda b, a: a, 0.085)
WIDEN = GradedFault("mu's spread times 1 + e", lambda b, a, e: (b, a * (1 + e)), lambda b, a: a * a - 1, 0.085)
GRADED_FAULTS = (
    SHIFT,
    WIDEN,
    GradedFault("sigma2 times 1 + e", _scale_sigma2, lambda b, a: b - (a * a - 1) / 8, 0.022),
    GradedFault("sigma2's spread times 1 + e", lambda b, a, e: (b * (1 + e), a), lambda b, a: b * b - 1, 0.09),
    GradedFault(
        "top e of sigma2 never visited", lambda b, a, e: (special.ndtri(special.ndtr(b) * (1 - e)), a), None, 0.008
    ),
    GradedFault("scores correlated by e", lambda b, a, e: (b, e * b + np.sqrt(1 - e * e) * a), np.multiply, 0.13, 0.99),
    GradedFault(
        "mu's spread follows an unrelated sigma2, to the power e",
        _use_unrelated_sigma2,
        lambda b, a: (1 - a * a) * b,
        0.65,
    ),
    GradedFault(
        "mu skewed: a + e (a^2 - 1)", lambda b, a, e: (b, a + e * (a * a - 1)), lambda b, a: a**3 - 3 * a, 0.05
    ),
    GradedFault("share e in a mode 4 sd off", _add_distant_mode, lambda b, a: (a > 3.3) - special.ndtr(-3.3), 0.005),
    GradedFault(
        "one chain of four shifted by e sd",
        lambda b, a, e: (b, a + e * _mask_last_chain(a)),
        lambda b, a: a * _mask_last_chain(a),
        0.33,
    ),
    GradedFault(
        "mu drifts from -e to e sd",
        lambda b, a, e: (b, a + e * _get_time_axis(a)),
        lambda b, a: a * _get_time_axis(a),
        0.22,
    ),
)
SIZE_FACTORS = (0.4, 0.55, 0.7, 0.85, 1, 1.15, 1.4, 1.9, 2.6, 3.6, 5.5, 10)

STRONG_PRIOR = Case(
    "conjugate", Stats(10, 2.3, 1.9), {"mu0": 1.5, "kappa0": 4, "nu0": 6, "sigma0_sq": 2.7}, name="n = 10"
)
OFFSET = Case("flat", Stats(30, 1e6, 0.01), name="offset 1e6")


@dataclass(frozen=True)
class InjectedFault:
    """`inject` corrupts correct scores; a faulty kernel has a `source` instead. `cause` is the expected diagnosis."""

    name: str
    case: Case
    cause: str | None
    inject: Callable[[Array], Arrays | None] | None = None
    source: FitSource | None = None


def inject_cause(cause: Cause, case: Case, scores: Array) -> Arrays | None:
    """Return draws with the fault of `cause`, from correct `scores`; None if it does not apply to `case`."""
    if not isinstance(cause, Mistake):
        return cause.corrupt(scores, case.posterior)
    posterior = cause.build_posterior(case)
    return posterior.from_scores(scores) if posterior else None


def _break_kernel(name: str, cause: str | None, kernel: Callable[..., Arrays], **settings: float) -> InjectedFault:
    return InjectedFault(name, RAINFALL, cause, source=FitSource(name, partial(kernel, **settings), draws=10_000))


def _corrupt_exact(
    name: str, case: Case, corrupt: Callable[[Arrays, Generator], Arrays], cause: str | None = None
) -> InjectedFault:
    """Create a fault whose draws are exact, except for the quantities that `corrupt` returns."""

    def sample(posterior: Posterior, shape: kernels.Shape, rng: Generator) -> Arrays:
        draws = synthetic.sample_exact(posterior, shape, rng)
        return draws | corrupt(draws, rng)

    return InjectedFault(name, case, cause, source=FitSource(name, sample, case))


def _copy_first_score_to_last(case: Case, draws: Arrays, rng: Generator) -> Arrays:
    scores = case.posterior.to_scores(draws)
    return case.posterior.from_scores(np.concatenate([scores[:-1], scores[:1]]))


def _offset_chains(draws: Arrays, rng: Generator) -> Arrays:
    scores = RAINFALL.posterior.to_scores(draws)
    scores[1] += 0.4 * (-1) ** np.arange(scores.shape[1])[:, None]
    return RAINFALL.posterior.from_scores(scores)


def _copy_mean(draws: Arrays, rng: Generator, random_signs: bool = False) -> Arrays:
    first, second = (f"m[{k}]" for k in rng.choice(8, 2, replace=False))
    marginal = synthetic.EIGHT_MEANS.posterior.marginal
    scores = marginal(first).to_score(draws[first])
    return {second: marginal(second).from_score(scores * rng.choice([-1, 1], scores.shape) if random_signs else scores)}


Y_NEW = RAINFALL.posterior.marginal("y_new")
# Faults that leave the location and spread of every parameter correct, or nearly so.
MOMENT_PRESERVING_FAULTS = (
    _corrupt_exact(
        "sigma lacks its square root",
        Case("flat", Stats(2000, 0, 1), name="n = 2,000"),
        lambda d, _: {"sigma": d["sigma2"]},
    ),
    _corrupt_exact("a second prediction, 1000 too high", RAINFALL, lambda d, _: {"y_new[1]": d["y_new"] + 1000}),
    _corrupt_exact(
        "a prediction with two values",
        RAINFALL,
        lambda d, _: {"y_new": Y_NEW.from_score(np.sign(Y_NEW.to_score(d["y_new"])))},
    ),
    _corrupt_exact(
        "a prediction with one value a chain",
        RAINFALL,
        lambda d, _: {"y_new": d["y_new"][:, :1] + 0 * d["y_new"]},
        "stuck chain",
    ),
    _corrupt_exact("one mean is a rescaled copy of another", synthetic.EIGHT_MEANS, _copy_mean),
    _corrupt_exact(
        "one mean copies another's size only", synthetic.EIGHT_MEANS, partial(_copy_mean, random_signs=True)
    ),
    *(
        _corrupt_exact(f"the last of {count} scores copies sigma2's", case, partial(_copy_first_score_to_last, case))
        for count, case in ((count, create_regression_case(count)) for count in (5, 10, 20))
    ),
    _corrupt_exact("an independent rate 30% too high", synthetic.COUNTS, lambda d, _: {"rate": 1.3 * d["rate"]}),
    _corrupt_exact(
        "a count too high by 1 in a third of the draws",
        synthetic.COUNTS,
        lambda d, rng: {"k": d["k"] + (rng.random(d["k"].shape) < 1 / 3)},
    ),
    _corrupt_exact("chains offset by +-0.4 sd", RAINFALL, _offset_chains),
)
INJECTED_FAULTS = (
    *(
        InjectedFault(cause.name, case, cause.name, partial(inject_cause, cause, case))
        for cause in (*MISTAKES, *MALFUNCTIONS)
        for case in ([OFFSET] if cause.name.startswith("float32") else [RAINFALL, STRONG_PRIOR])
    ),
    _break_kernel(
        "kernel: steps in log sigma2 with no Hastings term",
        "missing Jacobian",
        kernels.sample_random_walk,
        step=1.7,
        jacobian=False,
    ),
    _break_kernel("kernel: acceptance ratio to the power 0.8", None, kernels.sample_random_walk, step=1.7, power=0.8),
    _break_kernel("kernel: leaning proposal, uncorrected", None, kernels.sample_random_walk, step=1.7, bias=0.1),
    _break_kernel("kernel: Langevin with no Metropolis step", None, kernels.sample_unadjusted_langevin, step=0.8),
    *(
        InjectedFault(f"{fault.name}, e = {size:.2g}", RAINFALL, None, partial(fault.inject, size=size))
        for fault, size in ((fault, 3 * fault.typical_size) for fault in GRADED_FAULTS)
        if fault.transform is not _scale_sigma2  # a Jacobian fault does the same to sigma2, and fits
    ),
    InjectedFault("gross: mu off by 10 sd", RAINFALL, None, partial(SHIFT.inject, size=10)),
    InjectedFault("gross: mu's spread a fifth", RAINFALL, None, partial(WIDEN.inject, size=-0.8)),
    *MOMENT_PRESERVING_FAULTS,
)
