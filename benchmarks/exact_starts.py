"""False alarms and power of `--start exact`, on kernels whose behaviour is known. It takes about two minutes.

python benchmarks/exact_starts.py [RUNS]

The kernels are vectorised in NumPy and run in this process, through the same fitting code as a user's.
"""

import sys
from collections import Counter
from unittest.mock import patch

import numpy as np
from measure import print_row

import exactcheck as ec
from exactcheck.harness.cases.criteria import Criteria
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.execution.remote import RemoteFit, SamplingResult
from exactcheck.harness.execution.setup import Fit, expand_setups
from exactcheck.harness.runner.fitting import run_fit

# Far above the default, so that a hundred runs can show whether the false-alarm rate exceeds it.
ALPHA = 0.05


def create_random_walk(step, bias=0.0):
    """Random-walk Metropolis. A `bias` is added to the log of its acceptance ratio."""

    def apply_kernel(x, compute_logp, rng):
        proposal = x + step * rng.standard_normal(x.shape)
        accepted = -rng.exponential(size=x.shape[1]) < compute_logp(proposal) - compute_logp(x) + bias
        return np.where(accepted, proposal, x)

    return apply_kernel


def create_coordinate_sweep(step):
    """Update each coordinate in turn, which is invariant but not reversible."""

    def apply_kernel(x, compute_logp, rng):
        for mask in np.eye(len(x))[:, :, None]:
            x = create_random_walk(step * mask)(x, compute_logp, rng)
        return x

    return apply_kernel


def create_sample_method(apply_kernel):
    def sample(remote, draws, seed, *_):
        posterior, rng = remote.fit.case.posterior, np.random.default_rng(seed)
        starts, names = posterior.draw(remote.fit.setup.chains, rng), posterior.parameters

        def compute_logp(x):
            with np.errstate(all="ignore"):
                return np.nan_to_num(posterior.log_density(dict(zip(names, x))), nan=-np.inf)

        path = [np.array([starts[name] for name in names])]
        for _ in range(draws):
            path.append(apply_kernel(path[-1], compute_logp, rng))
        record = Draws(dict(zip(names, np.stack(path[1:], axis=-1))), "stationary")
        return SamplingResult(record, record.shape, 1.0, starts=starts)

    return sample


STUDIES = [
    ("right: a random walk", "rainfall", create_random_walk(0.2)),
    ("right: a slow random walk", "rainfall", create_random_walk(0.012)),
    ("right: a walk that seldom accepts", "rainfall", create_random_walk(3)),
    ("right: coordinates in order", "rainfall", create_coordinate_sweep(0.03)),
    ("right: a random walk", "funnel", create_random_walk(1)),
    ("wrong: accepts 10% too often", "rainfall", create_random_walk(0.2, bias=0.1)),
    ("wrong: slow, and always accepts", "rainfall", create_random_walk(0.005, bias=np.inf)),
]

if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 100
    print_row("kernel", "case", "pass", "fail", "inconclusive")
    for label, name, apply_kernel in STUDIES:
        fit = Fit(
            ec.example(name) if name == "rainfall" else ec.Case(name), *expand_setups(["exact"], {}, start="exact")
        )
        with patch.object(RemoteFit, "sample", create_sample_method(apply_kernel)):
            verdict_counts = Counter(run_fit(fit, Criteria(ALPHA), seed, None, None).verdict for seed in range(runs))
        print_row(label, name, *(verdict_counts[verdict] for verdict in ("pass", "fail", "inconclusive")))
