"""Slips in a student's own sampler are named. The samplers here use NumPy and the textbook's formulas alone.

A true cause is dropped with probability 0.01, the level of its fit test.
"""

import numpy as np
import pytest

import exactcheck as ec

MEAN, VARIANCE, SIZE = -3.0, 2.5, 20
CASE = ec.Case("flat", ec.Stats(SIZE, MEAN, VARIANCE))


def sample_gibbs(convert_rate):
    rng, mu, rows = np.random.default_rng(0), MEAN, []
    for _ in range(5000):
        rate = ((SIZE - 1) * VARIANCE + SIZE * (MEAN - mu) ** 2) / 2
        sigma2 = 1 / rng.gamma(SIZE / 2, convert_rate(rate))
        mu = rng.normal(MEAN, np.sqrt(sigma2 / SIZE))
        rows.append((mu, sigma2))
    return np.transpose(rows)[:, None]


@pytest.mark.parametrize(
    ("to_columns", "cause"),
    [
        (lambda mu, sigma2: {"mu": sigma2, "sigma2": mu}, "swapped columns"),
        (lambda mu, sigma2: {"mu": mu, "sigma2": 1 / sigma2}, "precision for variance"),
        (lambda mu, sigma2: {"mu": 2 * sigma2, "sigma2": mu}, None),
        (lambda mu, sigma2: {"mu": np.full_like(mu, np.nan), "sigma2": mu}, None),
    ],
)
def test_check_names_mislabelled_columns(to_columns, cause):
    result = ec.check(to_columns(*sample_gibbs(lambda rate: 1 / rate)), CASE)
    assert (result.verdict, result.causes) == ("fail", [cause] if cause else [])


def test_check_names_rate_passed_as_scale():
    mu, sigma2 = sample_gibbs(lambda rate: rate)
    assert ec.check({"mu": mu, "sigma2": sigma2}, CASE).causes == ["posterior rate for scale"]
