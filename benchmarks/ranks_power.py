"""How many fits catch a fault 90% of the time at alpha 0.001: `calibrate`'s evidence, and SBC's ranks.

`calibrate` gets real nutpie chains with the fault injected. The ranks are simulated, with every advantage:
no Monte Carlo error, only the faulty quantity tested, and the better of two tests of uniformity.
"""

from functools import reduce

import numpy as np
from measure import print_row
from scipy import special, stats

from exactcheck.harness.calibration.evidence import POOLED_ALPHA_FRACTION, select_poolable_statistics
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.judging.decision import decide_verdict
from exactcheck.harness.judging.fit_statistics import compute_statistics, pool_statistics
from exactcheck.harness.selftest.catalogue import GRADED_FAULTS, SIGMA2
from exactcheck.harness.selftest.sources import NUTPIE, RAINFALL

ALPHA, REPEATS = 0.001, 100
# Each fault, its size, and where a truth with exact score z falls among the faulty draws.
FAULTS = [
    (GRADED_FAULTS[0], 0.05, lambda z: z - 0.05),
    (GRADED_FAULTS[1], 0.05, lambda z: z / 1.05),
    (GRADED_FAULTS[2], 0.015, lambda z: SIGMA2.to_score(SIGMA2.from_score(z) / 1.015)),
]
rng, posterior = np.random.default_rng(1), RAINFALL.posterior
correct_scores = [posterior.to_scores(draws) for draws in NUTPIE.generate_fits(8 * REPEATS, rng)]


def count_calibration_fits(fault, size):
    statistics = [
        select_poolable_statistics(compute_statistics(Draws(fault.inject(scores, size)), posterior))
        for scores in correct_scores
    ]
    for fits in range(1, 9):
        pooled = (reduce(pool_statistics, statistics[8 * k : 8 * k + fits]) for k in range(REPEATS))
        decisions = [decide_verdict(total, ALPHA * POOLED_ALPHA_FRACTION, 0.1) for total in pooled]
        if np.mean([decision.verdict == "fail" for decision in decisions]) >= 0.9:
            return fits
    raise SystemExit(f"{fault.name} needs more than 8 fits")


def count_rank_fits(transform_score):
    for fits in np.geomspace(100, 100_000, 50).astype(int):
        ranks = special.ndtr(transform_score(rng.standard_normal((REPEATS, fits))))
        by_ecdf = stats.kstest(ranks, "uniform", axis=1, method="asymp").pvalue
        by_histogram = stats.chisquare([np.histogram(row, 20, (0, 1))[0] for row in ranks], axis=1).pvalue
        if max((by_ecdf < ALPHA).mean(), (by_histogram < ALPHA).mean()) >= 0.9:
            return fits
    raise SystemExit("the ranks need more than 100,000 fits")


for fault, size, transform_score in FAULTS:
    calibration_fits, rank_fits = count_calibration_fits(fault, size), count_rank_fits(transform_score)
    print_row(f"{fault.name}, e = {size}", calibration_fits, f"{rank_fits:,}", f"{rank_fits / calibration_fits:,.0f}")
