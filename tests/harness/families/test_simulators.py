"""Data simulated from a prior, and the exact posterior of those data, make the true values look like draws."""

import numpy as np
import pytest
from scipy import stats

import exactcheck as ec

CASES = {
    "semi-conjugate": lambda: ec.example("midge", "semi-conjugate"),
    "logistic": lambda: ec.example("bioassay", intercept=False, prior={"beta0": 1.5, "V0": 4}),
    "beta-binomial": lambda: ec.Case("beta-binomial", [0, 1, 1], {"a": 2, "b": 6}),
    "gamma-poisson": lambda: ec.Case("gamma-poisson", [0, 4], {"shape": 3, "rate": 2.5}),
    "dirichlet-multinomial": lambda: ec.Case("dirichlet-multinomial", [2, 0, 3], {"a": [0.7, 4, 2]}),
    "hierarchical": lambda: ec.example("schools", prior={"mu0": 3}),
    "change-point": lambda: ec.Case("change-point", [0] * 9, {"shape": 3, "rate": 1.5}),
}


@pytest.mark.parametrize("model", CASES)
@pytest.mark.slow
def test_simulate_gives_true_values_standard_normal_scores(model):
    """False alarms: 1e-4 a family. The negative control scores each truth by the next data set's posterior."""
    template, rng = CASES[model](), np.random.default_rng(1)
    posteriors, truths = [], []
    for _ in range(150):
        data, truth = template.family.simulator.simulate(template, {}, rng)
        posteriors.append(posterior := ec.Case(model, data, template.prior).posterior)
        truths.append({name: np.array([value], float) for name, value in truth.items()})
        if "change" in truth:
            truths[-1]["change"] = posterior.marginal("change").dither_draws(truths[-1]["change"], rng)

    def compute_scores(shift):
        return np.hstack(
            [posterior.to_scores(truth) for posterior, truth in zip(posteriors, np.roll(truths, shift))]
        ).ravel()

    assert stats.kstest(compute_scores(0), "norm").pvalue > 1e-4
    assert stats.chi2.sf((compute_scores(1) ** 2).sum(), compute_scores(1).size) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("model", CASES)
def test_calibrate_passes_exact_draws(model, tmp_path):
    """False alarms: 0.001 a family."""
    calibration = ec.calibrate(CASES[model](), "exact", datasets=30, seed=1, jobs=1, out=tmp_path / "calibration")
    assert (calibration.verdict, calibration.finished) == ("pass", 30)


@pytest.mark.parametrize("model", CASES)
def test_to_table_round_trips(model, tmp_path):
    import pandas as pd

    case = CASES[model]()
    columns, options = case.dataset.to_table()
    pd.DataFrame(columns).to_csv(path := tmp_path / "worst.csv", index=False)
    reloaded = ec.load_case(model, data=path, prior=case.prior, **options)
    assert reloaded.posterior.log_evidence == pytest.approx(case.posterior.log_evidence)


def test_calibrate_rejects_a_flat_logistic_prior():
    with pytest.raises(ec.InputError, match="give one, with beta0 and V0"):
        ec.calibrate(ec.example("bioassay"), "exact")
