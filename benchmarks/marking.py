"""Marking a class: its time against that of one file, and how many draws to require. Time it on an idle machine.

python benchmarks/marking.py [speed] [draws]
"""

import tempfile
from collections import Counter

import numpy as np
import pandas as pd
from measure import build_command, measure_command, print_row, run_parts

import exactcheck as ec

CASE = ec.example("rainfall")
N, MEAN, VARIANCE = CASE.summary.n, CASE.summary.mean, CASE.summary.variance
MU0, KAPPA0, NU0, SIGMA0_SQ = (CASE.prior[key] for key in ("mu0", "kappa0", "nu0", "sigma0_sq"))
KAPPA = KAPPA0 + N
POSTERIOR_MEAN = (KAPPA0 * MU0 + N * MEAN) / KAPPA
SUM_OF_SQUARES = NU0 * SIGMA0_SQ + (N - 1) * VARIANCE + KAPPA0 * N / KAPPA * (MEAN - MU0) ** 2
WARM_UP = 200


def sample_gibbs(student_count, draws, rng, compute_sd=np.sqrt, extra_dof=1):
    """Return one chain for each student, as (parameter, student, draw)."""
    sigma2, trace = np.full(student_count, VARIANCE), []
    for _ in range(WARM_UP + draws):
        mu = rng.normal(POSTERIOR_MEAN, compute_sd(sigma2 / KAPPA))
        sigma2 = (SUM_OF_SQUARES + KAPPA * (mu - POSTERIOR_MEAN) ** 2) / rng.chisquare(
            NU0 + N + extra_dof, student_count
        )
        trace.append((mu, sigma2))
    return np.array(trace[WARM_UP:]).transpose(1, 2, 0)


def sample_metropolis(student_count, draws, rng):
    """A well-tuned random walk on (mu, log sigma2)."""

    def compute_log_density(x):
        return -(NU0 + N + 1) / 2 * x[1] - (SUM_OF_SQUARES + KAPPA * (x[0] - POSTERIOR_MEAN) ** 2) / (2 * np.exp(x[1]))

    step = 1.7 * np.sqrt([[VARIANCE / KAPPA], [2 / (NU0 + N)]])
    current, trace = np.tile([[MEAN], [np.log(VARIANCE)]], student_count), []
    for _ in range(WARM_UP + draws):
        proposed = current + step * rng.normal(size=current.shape)
        current = np.where(
            np.log(rng.random(student_count)) < compute_log_density(proposed) - compute_log_density(current),
            proposed,
            current,
        )
        trace.append((current[0], np.exp(current[1])))
    return np.array(trace[WARM_UP:]).transpose(1, 2, 0)


def sample_variance_as_sd(student_count, draws, rng):
    return sample_gibbs(student_count, draws, rng, compute_sd=lambda variance: variance)


def sample_wrong_shape(student_count, draws, rng):
    return sample_gibbs(student_count, draws, rng, extra_dof=0)


def measure_speed():
    rng = np.random.default_rng(0)
    for wrong_count in (0, 10, 30):
        samplers = [
            (sample_variance_as_sd, sample_wrong_shape)[index % 2] if index < wrong_count else sample_gibbs
            for index in range(30)
        ]
        with tempfile.TemporaryDirectory() as directory:
            for index, sampler in enumerate(samplers):
                mu, sigma2 = sampler(1, 5000, rng)[:, 0]
                pd.DataFrame({"mu": mu, "sigma2": sigma2}).to_csv(f"{directory}/s{index:02}.csv")
            single_file, all_files = (
                measure_command(
                    build_command(f"check --each {files} --model conjugate --example rainfall"), 5, statuses=(0, 1, 3)
                )
                for files in (f"{directory}/s00.csv", directory)
            )
        ratio = all_files.seconds / single_file.seconds
        print_row(
            f"30 files, {wrong_count} wrong",
            f"{all_files.seconds:.2f}",
            "one file",
            f"{single_file.seconds:.2f}",
            f"{ratio:.1f} times",
        )


def measure_draws(student_count=100):
    """Count the students' verdicts by chain length, and the most frequent diagnosed cause."""
    rng = np.random.default_rng(0)
    for sampler in (sample_gibbs, sample_metropolis, sample_variance_as_sd, sample_wrong_shape):
        cells = []
        for length in (1000, 2000, 5000, 10_000, 20_000):
            results = [
                ec.check({"mu": mu, "sigma2": sigma2}, CASE) for mu, sigma2 in zip(*sampler(student_count, length, rng))
            ]
            counts = Counter(result.verdict for result in results)
            top_cause = Counter(result.causes[0] for result in results if result.causes).most_common(1)
            cells.append(f"{length}: {counts['pass']} pass, {counts['fail']} fail {top_cause or ''}")
        print_row(sampler.__name__.removeprefix("sample_"), *cells)


if __name__ == "__main__":
    run_parts((measure_speed, measure_draws))
