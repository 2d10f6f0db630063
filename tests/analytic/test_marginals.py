import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from exactcheck.analytic.distributions.from_scipy import as_marginal
from exactcheck.analytic.marginals import GammaPower, Normal, StudentT, gamma, scaled_inv_chi2

PAIRS = [
    (Normal(2.5, 0.3), stats.norm(2.5, 0.3**0.5)),
    (StudentT(7, -3, 2.25), stats.t(7, -3, 1.5)),
    (gamma(3, rate=8), stats.gamma(3, scale=1 / 8)),
    (scaled_inv_chi2(9, 0.75), stats.invgamma(4.5, scale=4.5 * 0.75)),
    (GammaPower(4.5, 3, -0.5), stats.gengamma(4.5, -2, scale=3**0.5)),
]


@pytest.mark.parametrize(("marginal", "reference"), PAIRS)
def test_marginal_agrees_with_scipy(marginal, reference):
    levels = np.array([1e-6, 0.1, 0.5, 0.975])
    x = reference.ppf(levels)
    np.testing.assert_allclose(
        [marginal.quantile(levels), marginal.cdf(x), marginal.pdf(x)], [x, levels, reference.pdf(x)], rtol=1e-9
    )
    assert (marginal.mean, marginal.sd) == pytest.approx((reference.mean(), reference.std()), rel=1e-10)


@pytest.mark.parametrize(("marginal", "reference"), PAIRS)
def test_hdi_has_its_level_and_equal_densities_at_both_ends(marginal, reference):
    lower, upper = marginal.hdi(0.9)
    assert reference.cdf(upper) - reference.cdf(lower) == pytest.approx(0.9)
    assert reference.pdf(lower) == pytest.approx(reference.pdf(upper))


def test_hdi_of_a_decreasing_density_starts_at_zero():
    assert gamma(1, 2).hdi(0.9) == pytest.approx((0, np.log(10) / 2))


def test_moments_are_none_where_undefined():
    assert [StudentT(1, 0, 1).mean, StudentT(2, 0, 1).sd, scaled_inv_chi2(2, 1).mean, scaled_inv_chi2(4, 1).sd] == [
        None
    ] * 4
    assert scaled_inv_chi2(3, 1).mean == pytest.approx(3)


@pytest.mark.parametrize("nu", [1e3, 1e6, 1e12])
def test_sd_does_not_cancel_for_large_samples(nu):
    assert scaled_inv_chi2(nu, 1).sd == pytest.approx(nu / (nu - 2) * (2 / (nu - 4)) ** 0.5, rel=1e-8)


@pytest.mark.parametrize("df", [1, 2, 29, 2000])
@pytest.mark.parametrize("score", [-20, -8, -0.3, 5, 20])
def test_scores_match_mpmath_in_both_tails(df, score):
    with mp.workdps(40):
        tail = mp.ncdf(-abs(score))
        t = float(StudentT(df, 0, 1).from_score(score))
        assert float(
            mp.betainc(df / 2, 0.5, 0, df / (df + mp.mpf(t) ** 2), regularized=True) / 2 / tail
        ) == pytest.approx(1, rel=1e-8)
        sigma2 = float(scaled_inv_chi2(df, 1).from_score(score))
        limits = (0, df / 2 / sigma2) if score > 0 else (df / 2 / sigma2, mp.inf)
        assert float(mp.gammainc(df / 2, *limits, regularized=True) / tail) == pytest.approx(1, rel=1e-8)
    assert (StudentT(df, 0, 1).to_score(t), scaled_inv_chi2(df, 1).to_score(sigma2)) == pytest.approx((score, score))


@pytest.mark.parametrize("shape", [9e4, 1.1e5, 5e6, 5e11])
@pytest.mark.parametrize("score", [-30, -6, -4.6, -0.3, 6, 30])
def test_gamma_scores_match_quadrature_for_large_shapes(shape, score):
    x = float(gamma(shape, 1).from_score(score))
    with mp.workdps(40):
        a, signed_sd = mp.mpf(shape), np.sign(score) * shape**0.5
        breakpoints = [x + signed_sd * sds for sds in (0, 0.1, 0.5, 2, 12)]
        tail = mp.quad(lambda t: mp.exp((a - 1) * mp.log(t) - t - mp.loggamma(a)), breakpoints)
        assert float(abs(tail) / mp.ncdf(-abs(score))) == pytest.approx(1, rel=1e-5)
    assert gamma(shape, 1).to_score(x) == pytest.approx(score, abs=1e-8)


@given(st.floats(0, 6).map(lambda power: 10**power))
def test_cubic_tables_match_direct_evaluation(df):
    scores = np.linspace(-8, 8, 4000)
    for marginal in (StudentT(df, 0, 1), scaled_inv_chi2(df, 1)):
        x = np.concatenate([marginal.from_score(block) for block in scores.reshape(4, -1)])
        direct = np.concatenate([marginal.to_score(block) for block in x.reshape(4, -1)])
        np.testing.assert_allclose(marginal.to_score(x), direct, atol=1e-6)
        np.testing.assert_allclose(marginal.from_score(scores), x, rtol=1e-7)


def test_probability_below_matches_the_normal_formula():
    assert Normal(1, 4).probability_below(Normal(2, 5)) == pytest.approx(stats.norm.cdf(1 / 3), abs=1e-8)


@pytest.mark.parametrize(
    "frozen", [stats.exponnorm(2.1, 0.7, 1.6), stats.vonmises(1.7), stats.foldcauchy(1.3), stats.betabinom(9, 2.3, 1.7)]
)
def test_from_score_calls_a_slow_ppf_once(frozen, monkeypatch):
    scores = np.random.default_rng(1).normal(size=(2, 60))
    expected, call_sizes, ppf = frozen.ppf(stats.norm.cdf(scores)), [], frozen.ppf
    monkeypatch.setattr(frozen, "ppf", lambda levels: call_sizes.append(np.size(levels)) or ppf(levels))
    assert as_marginal(frozen).from_score(scores) == pytest.approx(expected, rel=1e-7)
    assert call_sizes == [2]
