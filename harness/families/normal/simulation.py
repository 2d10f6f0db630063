"""Samples of normal data for `calibrate`: from the prior, or spread over ranges of location and scale."""

from collections.abc import Callable
from functools import partial
from math import exp, log, sqrt

import numpy as np

from ....analytic import simulate
from ....analytic.distributions.scores import Array
from ....analytic.posterior import Posterior
from ....analytic.stats import Stats
from ...cases.case import Case
from ...cases.family import Ranges, Simulator
from ...errors import InputError, create_unknown_name_error
from ...readers.values import MAX_MAGNITUDE, MAX_ROWS

# By default, locations lie within this many sds of the case's, and scales within this factor of it.
RANGE_FACTOR = 10


def create_simulator(build_prior: Callable[..., Posterior] | None) -> Simulator:
    """Create a normal family's simulator. `build_prior(**keys)` returns its prior, if that is proper."""
    simulate_data, statistics = partial(_simulate_data, build_prior), {"n": 30, "mean": 0, "variance": 1}
    return Simulator(simulate_data, _complete_normal_ranges, compute_coordinates, statistics)


def get_default_ranges(centre: float, sd: float) -> Ranges:
    radius = RANGE_FACTOR * sd
    return {"location": (centre - radius, centre + radius), "scale": (sd / RANGE_FACTOR, sd * RANGE_FACTOR)}


def complete_ranges(case: Case, ranges: Ranges, defaults: Ranges) -> Ranges:
    """Validate `ranges` and add `defaults`. With a proper prior and no range of location or scale, add none."""
    for key, (low, high) in ranges.items():
        if key not in defaults:
            raise create_unknown_name_error("range", key, defaults)
        minimum = {"n": 1 if case.prior else 2, "scale": 1 / MAX_MAGNITUDE}.get(key, -MAX_MAGNITUDE)
        if not minimum <= low <= high <= (MAX_ROWS if key == "n" else MAX_MAGNITUDE):
            raise InputError(
                f"the range of {key} must rise from at least {minimum:g} to a finite size, not {low}:{high}"
            )
    from_prior = bool(case.prior) and set(ranges) <= {"n"}
    return dict(ranges) if from_prior else {**defaults, **ranges}


def draw_log_uniform(limits: tuple[float, float], rng: np.random.Generator) -> float:
    return exp(rng.uniform(log(limits[0]), log(limits[1])))


def draw_sample_size(case: Case, ranges: Ranges, rng: np.random.Generator) -> int:
    return round(draw_log_uniform(ranges["n"], rng)) if "n" in ranges else case.size


def compute_coordinates(case: Case) -> dict[str, float]:
    stats = case.summary if isinstance(case.summary, Stats) else Stats.of(case.summary.y)
    return {"n": stats.n, "mean": stats.mean, "sd": sqrt(stats.variance)}


def _complete_normal_ranges(case: Case, ranges: Ranges) -> Ranges:
    stats = case.summary
    sizes = {"n": (max(5, stats.n // 4), max(20, 4 * stats.n))}
    return complete_ranges(case, ranges, {**sizes, **get_default_ranges(stats.mean, sqrt(stats.variance) or 1.0)})


def _simulate_data(
    build_prior: Callable[..., Posterior] | None, case: Case, ranges: Ranges, rng: np.random.Generator
) -> tuple[Array, dict[str, float]]:
    n = draw_sample_size(case, ranges, rng)
    if build_prior and "scale" not in ranges:
        truth, y = simulate.simulate_normal_data(build_prior(**case.arguments), n, rng)
        return y, truth
    truth = {"mu": rng.uniform(*ranges["location"]), "sigma2": draw_log_uniform(ranges["scale"], rng) ** 2}
    return rng.normal(truth["mu"], sqrt(truth["sigma2"]), n), truth
