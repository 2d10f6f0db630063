"""The numbers printed in Statistics 220 and Edps 590BAY. Where a printing is wrong, the value is the corrected one."""

from decimal import Decimal

import numpy as np
import pytest
import statsmodels.api as sm

import exactcheck as ec
from exactcheck.analytic.marginals import StudentT
from exactcheck.analytic.posteriors import known_variance

FLAT, CONJUGATE = (ec.example("rainfall", model).posterior for model in ("flat", "conjugate"))
ANOREXIA = ec.example("anorexia")
MIDGE, GDEMO = ec.example("midge").posterior, ec.example("gdemo").posterior
SAT = ec.example("sat").summary


def summarise_marginal(marginal):
    return marginal.mean, marginal.sd, *marginal.interval()


def get_t_parameters(posterior, name):
    t = posterior.marginal(name)
    return t.df, t.location, t.scale_sq


PUBLISHED = {
    "rainfall s": ((FLAT.sigma_sq**0.5,), "0.7545"),
    "t quantile": ((StudentT(29, 0, 1).quantile(0.975),), "2.045"),
    "flat mu, the t": (get_t_parameters(FLAT, "mu"), "29.00 2.367 0.0190"),
    "flat mu": (summarise_marginal(FLAT.marginal("mu")), "2.367 0.143 2.085 2.649"),
    "flat y_new, the t": (get_t_parameters(FLAT, "y_new"), "29.00 2.367 0.588"),
    "flat y_new": (FLAT.marginal("y_new").interval(), "0.798 3.936"),
    "flat sigma2, the Inv-chi2": ((FLAT.nu, FLAT.sigma_sq), "29.00 0.5692"),
    "flat sigma2": (summarise_marginal(FLAT.marginal("sigma2")), "0.6114 0.1729 0.3610 1.0286"),
    "flat sigma2 variance": ((FLAT.marginal("sigma2").sd ** 2,), "0.0299"),
    "conjugate mu, the t": (get_t_parameters(CONJUGATE, "mu"), "34.00 2.386 0.0165"),
    "conjugate mu": (summarise_marginal(CONJUGATE.marginal("mu")), "2.386 0.132 2.125 2.647"),
    "conjugate sigma2, the Inv-chi2": ((CONJUGATE.nu, CONJUGATE.sigma_sq), "34.00 0.5760"),
    "conjugate sigma2": (summarise_marginal(CONJUGATE.marginal("sigma2")), "0.6120 0.1580 0.3768 0.9887"),
    "anorexia data": (
        (*vars(ANOREXIA.summary).values(), ANOREXIA.summary.variance / 72),
        "72.00 2.7639 63.7378 0.8852",
    ),
    "anorexia mu, the t": (get_t_parameters(ANOREXIA.posterior, "mu"), "73.00 2.7260 0.94444"),
    "anorexia sigma_n^2": ((ANOREXIA.posterior.sigma_sq,), "68.9441"),
    "anorexia mu": (ANOREXIA.posterior.marginal("mu").interval(), "0.789186934 4.662867860"),
    "anorexia mu variance": ((ANOREXIA.posterior.marginal("mu").sd ** 2,), "0.971043903"),
    "anorexia y_new": (ANOREXIA.posterior.marginal("y_new").interval(), "-13.93530426 19.38735905"),
    "anorexia sigma2 mean": ((ANOREXIA.posterior.marginal("sigma2").mean,), "70.8862049"),
    "sat data": ((SAT.mean, SAT.variance), "965.92 5598.1159"),
    "midge (Hoff 2009)": ((MIDGE.mu, MIDGE.sigma_sq), "1.814 0.015"),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_posterior_matches_the_published_digits(name):
    computed, printed = PUBLISHED[name]
    for value, text in zip(computed, printed.split(), strict=True):
        assert Decimal(float(value)).quantize(Decimal(text)) == Decimal(text)


def test_conjugate_matches_the_gdemo_means():
    assert (GDEMO.marginal("mu").mean, GDEMO.marginal("sigma2").mean) == pytest.approx((7 / 6, 49 / 24), rel=1e-13)


@pytest.mark.parametrize("batches", [[], [57]])
def test_known_variance_matches_the_anorexia_values(batches):
    posterior = known_variance.build_prior(mu0=0, tau0_sq=1000, sigma2=64)
    for batch in np.split(ANOREXIA.data, batches):
        posterior = posterior.update(ec.Stats.of(batch))
    assert (posterior.mu, posterior.tau_sq) == pytest.approx((2.76143428063943, 0.88809946714032), rel=1e-12)


def test_regression_matches_nist_on_longley():
    posterior = ec.example("longley", "regression").posterior
    computed = (*posterior.beta[:2], posterior.sigma_sq**0.5)
    assert computed == pytest.approx((-3482258.63459582, 15.0618722713733, 304.854073561965), rel=1e-10)


def test_flat_regression_is_least_squares():
    case = ec.example("sat", "regression", at=[{"expend": 6, "frac": 40}])
    fitted = sm.OLS(case.data.y, case.data.X).fit()
    marginals = [case.posterior.marginal(f"beta[{name}]") for name in ("Intercept", "expend", "frac")]
    np.testing.assert_allclose([marginal.mean for marginal in marginals], fitted.params, rtol=1e-10)
    np.testing.assert_allclose([marginal.interval() for marginal in marginals], fitted.conf_int(), rtol=1e-9)
    predicted = fitted.get_prediction([1, 6, 40]).conf_int(obs=True)[0]
    np.testing.assert_allclose(case.posterior.marginal("y_new[row 1]").interval(), predicted, rtol=1e-9)
