"""False alarms and power of `compare` on two sets of draws, with simulated chains whose distribution is known.

Each set is 4 chains of 1000 draws. `--quick` makes a tenth of the runs.
"""

import sys
from collections import Counter
from functools import partial

import numpy as np
from scipy import special, stats

from exactcheck.harness.cases.criteria import Criteria
from exactcheck.harness.comparison.draws import TOLERANCE, compare_draws
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.selftest.kernels import sample_ar1

CHAINS, LENGTH = 4, 1000
# At the default of 0.001, these runs would show next to no alarms, right or wrong. Both levels are counted.
LOOSE_ALPHA = 0.05
rng = np.random.default_rng(0)


def draw_normal(rho, count=5):
    """Stationary AR(1) chains of standard normal quantities."""
    return sample_ar1((count, CHAINS, LENGTH), rho, rng)


def draw_discrete(rho):
    u = special.ndtr(draw_normal(rho, 4))
    return np.array([u[0] < 0.5, u[1] < 0.01, np.searchsorted(stats.poisson.cdf(range(30), 2), u[2]), u[3] // 0.2])


def draw_cauchy(rho):
    return np.tan(np.pi * (special.ndtr(draw_normal(rho)) - 0.5))


def draw_transformed(distribution, rho=0.3):
    return distribution.ppf(special.ndtr(draw_normal(rho)))


def draw_mixture(fraction, transform):
    """Normal chains in which `transform` is applied to this fraction of the draws."""
    values = draw_normal(0.3, 1)
    return np.where(rng.random(values.shape) < fraction, transform(values), values)


def draw_wishart(rho):
    """A 4 x 4 Wishart matrix, whose entries repeat and depend on each other."""
    root = draw_normal(rho, 24).reshape(4, 6, CHAINS, LENGTH)
    return np.einsum("ikcn,jkcn->ijcn", root, root).reshape(16, CHAINS, LENGTH)


class RandomWalk:
    """Metropolis on Student's t, from exact starts. It reaches the tails in rare bursts."""

    def __init__(self, step, dof=3):
        self.step, self.dof, self.pending_runs = step, dof, []

    def __call__(self):
        if not self.pending_runs:
            x, path = rng.standard_t(self.dof, (200, 2, CHAINS)), []
            for _ in range(LENGTH):
                proposal = x + self.step * rng.standard_normal(x.shape)
                ratio = ((self.dof + x**2) / (self.dof + proposal**2)) ** ((self.dof + 1) / 2)
                x = np.where(rng.random(x.shape) < ratio, proposal, x)
                path.append(x)
            self.pending_runs = list(np.stack(path, axis=-1))
        return self.pending_runs.pop()


def draw_with_first_changed(draw, change):
    values = draw()
    values[0] = change(values)
    return values


nuts_like, many_normals = partial(draw_normal, 0.3), partial(draw_normal, 0.3, 2000)
walk, slow_walk, cauchy_walk = RandomWalk(3.0), RandomWalk(0.5), RandomWalk(5.0, dof=1)
exponential, lognormal = partial(draw_transformed, stats.expon()), partial(draw_transformed, stats.lognorm(1))
slab, far_mode = partial(draw_mixture, 0.05, lambda x: 30 * x), partial(draw_mixture, 0.05, lambda x: x + 20)
rare_slab = partial(draw_mixture, 0.01, lambda x: 30 * x)
NULL_STUDIES = {
    "5 normals, autocorrelation 0.3": (nuts_like, nuts_like, 1000),
    "5 normals, 0.9": (partial(draw_normal, 0.9), partial(draw_normal, 0.9), 1000),
    "5 normals, 0.995 against -0.3": (partial(draw_normal, 0.995), partial(draw_normal, -0.3), 1000),
    "5 Cauchy variables, 0.3": (partial(draw_cauchy, 0.3), partial(draw_cauchy, 0.3), 1000),
    "5 exponential variables, 0.3": (exponential, exponential, 1000),
    "5 lognormal(0, 1) variables, 0.3": (lognormal, lognormal, 1000),
    "a normal with a 5% slab, 30 times as wide": (slab, slab, 1000),
    "4 discrete variables, 0.3": (partial(draw_discrete, 0.3), partial(draw_discrete, 0.3), 1000),
    "4 discrete variables, 0.98 against 0": (partial(draw_discrete, 0.98), partial(draw_discrete, 0), 1000),
    "a 4 x 4 Wishart matrix, 0.3": (partial(draw_wishart, 0.3), partial(draw_wishart, 0.3), 500),
    "Metropolis on t(3)": (walk, walk, 1000),
    "slow Metropolis on t(3) against independent draws": (slow_walk, lambda: rng.standard_t(3, (2, 4, 1000)), 1000),
    "Metropolis on Cauchy against independent draws": (cauchy_walk, lambda: rng.standard_cauchy((2, 4, 1000)), 1000),
    "2000 normals, 0.3": (many_normals, many_normals, 10),
}
POWER_STUDIES = {
    "1 of 5 moves by 0.1 sd": (nuts_like, lambda x: x[0] + 0.1, 200),
    "1 of 5 moves by 0.2 sd": (nuts_like, lambda x: x[0] + 0.2, 200),
    "1 of 5 is 15% wider": (nuts_like, lambda x: x[0] * 1.15, 200),
    "2 of 5 gain a correlation of 0.2": (nuts_like, lambda x: np.sqrt(0.96) * x[0] + 0.2 * x[1], 200),
    "1 of 5 moves by 0.2 sd, autocorrelation 0.9": (partial(draw_normal, 0.9), lambda x: x[0] + 0.2, 200),
    "1 of 5 Cauchy variables moves by 0.4 of its scale": (partial(draw_cauchy, 0.3), lambda x: x[0] + 0.4, 200),
    "a probability goes from 0.5 to 0.6": (partial(draw_discrete, 0.3), lambda x: draw_normal(0.3, 1)[0] < 0.2533, 200),
    "1% of the draws of 1 of 5 move by 30 sd": (nuts_like, lambda x: x[0] + 30 * (rng.random(x[0].shape) < 0.01), 200),
    "0.2% of the draws of 1 of 5 move by 30 sd": (
        nuts_like,
        lambda x: x[0] + 30 * (rng.random(x[0].shape) < 0.002),
        200,
    ),
    "a 5% slab doubles in width": (slab, lambda x: draw_mixture(0.05, lambda x: 60 * x), 200),
    "a 1% slab doubles in width": (rare_slab, lambda x: draw_mixture(0.01, lambda x: 60 * x), 200),
    "a mode of 5% moves from 20 to 40 sd": (far_mode, lambda x: draw_mixture(0.05, lambda x: x + 40), 200),
    "1 of 2000 moves by 0.25 sd": (many_normals, lambda x: x[0] + 0.25, 5),
}


def run_study(name, first, second, runs, loose):
    runs = max(runs // 10, 1) if "--quick" in sys.argv else runs
    verdicts, false_alarm_count = Counter(), 0
    for _ in range(runs):
        draw_sets = [Draws({f"x[{index}]": values for index, values in enumerate(draw())}) for draw in (first, second)]
        comparison = compare_draws(*draw_sets, Criteria(LOOSE_ALPHA if loose else 0.001, TOLERANCE))
        if loose and comparison.verdict == "fail":
            false_alarm_count += 1
            comparison = compare_draws(*draw_sets, Criteria(0.001, TOLERANCE))
        verdicts[comparison.verdict] += 1
    counts = " | ".join(str(verdicts[verdict]) for verdict in ("pass", "inconclusive", "fail"))
    print(f"| {name} | {runs} | {counts} | {false_alarm_count if loose else ''} |", flush=True)


print(f"| draws | runs | pass | inconclusive | fail | fail at alpha {LOOSE_ALPHA} |")
for name, (first, second, runs) in NULL_STUDIES.items():
    run_study(name, first, second, runs, loose=True)
for name, (draw, change, runs) in POWER_STUDIES.items():
    run_study(name, draw, partial(draw_with_first_changed, draw, change), runs, loose=False)
