"""Common mistakes with normal data. Each builder returns None if its mistake does not apply."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....analytic.distributions.scores import Array
from ....analytic.marginals import GammaPower, normal_logpdf
from ....analytic.mistakes import Mistake, WrongPosterior
from ....analytic.posterior import DrawArrays, Posterior
from ....analytic.posteriors import semi_conjugate
from ....analytic.posteriors.variance import POWER_OF_PRECISION, convert_variance, get_variance_form
from ....analytic.stats import Stats
from ...cases.case import Case
from ...errors import InputError
from ..shared_mistakes import DATA_TWICE, PRIOR_IGNORED, PRIOR_SD_FOR_VARIANCE, PRIOR_VARIANCE_FOR_SD, RATE_FOR_SCALE
from .variance_as_sd import FullConditionals, build_gibbs_mu_first, build_gibbs_mu_last


def _to_wrong_posterior(posterior: Posterior | None) -> WrongPosterior | None:
    return WrongPosterior.from_posterior(posterior) if posterior else None


def _replace_variance(posterior: Posterior, draws: DrawArrays, sigma2: Array) -> dict[str, Array]:
    form = posterior.parameters[0]
    return {form: convert_variance(sigma2, "sigma2", form)} | {name: draws[name] for name in posterior.parameters[1:]}


def _has_variance(posterior: Posterior) -> bool:
    return posterior.parameters[0] in POWER_OF_PRECISION


def _tilt_variance(posterior: Posterior, power: float) -> WrongPosterior | None:
    """Multiply `posterior` by sigma2^`power`, which changes only the marginal of sigma2."""
    exact = posterior.marginals.get("sigma2")
    if not (_has_variance(posterior) and isinstance(exact, GammaPower) and exact.shape > power):
        return None
    wrong = replace(exact, shape=exact.shape - power)

    def to_scores(draws: DrawArrays) -> Array:
        return np.concatenate([[wrong.to_score(get_variance_form("sigma2", draws))], posterior.to_scores(draws)[1:]])

    return WrongPosterior(
        to_scores,
        lambda z: posterior.from_scores(np.concatenate([[exact.to_score(wrong.from_score(z[0]))], z[1:]])),
        lambda draws: posterior.log_density(draws) + power * np.log(get_variance_form("sigma2", draws)),
    )


def _mislabel_variance(posterior: Posterior, power: float) -> WrongPosterior | None:
    """Build the distribution in which sigma2^`power` is reported as sigma2."""

    def exponentiate_variance(draws: DrawArrays, exponent: float) -> dict[str, Array]:
        return _replace_variance(posterior, draws, get_variance_form("sigma2", draws) ** exponent)

    if not _has_variance(posterior):
        return None
    return WrongPosterior(
        lambda draws: posterior.to_scores(exponentiate_variance(draws, 1 / power)),
        lambda z: exponentiate_variance(posterior.from_scores(z), power),
    )


def _use_posterior_rate_as_scale(posterior: Posterior, extra_shape: float) -> WrongPosterior | None:
    """Build the distribution in which the precision is drawn with its rate as a scale, and the means given that.

    A Gibbs sampler's conditional has an `extra_shape` of 1/2 for each mean. The wrong variance is then so small, if the
    rate is above 1, that the means add nothing to the rate.
    """
    exact = posterior.marginals.get("sigma2")
    if not (_has_variance(posterior) and isinstance(exact, GammaPower)):
        return None
    wrong = replace(exact, shape=exact.shape + extra_shape * (len(posterior.parameters) - 1), rate=1 / exact.rate)

    def to_scores(draws: DrawArrays) -> Array:
        return np.concatenate([[wrong.to_score(get_variance_form("sigma2", draws))], posterior.to_scores(draws)[1:]])

    def from_scores(z: Array) -> dict[str, Array]:
        sigma2 = wrong.from_score(z[0])  # too far out to have a score under `exact`
        at_median = posterior.from_scores(np.concatenate([[0 * z[0]], z[1:] * np.sqrt(sigma2 / exact.median)]))
        return _replace_variance(posterior, at_median, sigma2)

    return WrongPosterior(to_scores, from_scores)


def _remove_dependence(posterior: Posterior) -> WrongPosterior | None:
    """Build the product of the two exact marginals."""
    if len(posterior.parameters) != 2 or not _has_variance(posterior):
        return None
    mean_name = posterior.parameters[1]
    sigma2, mean = posterior.marginal("sigma2"), posterior.marginal(mean_name)
    return WrongPosterior(
        lambda draws: np.stack([sigma2.to_score(get_variance_form("sigma2", draws)), mean.to_score(draws[mean_name])]),
        lambda z: _replace_variance(posterior, {mean_name: mean.from_score(z[1])}, sigma2.from_score(z[0])),
    )


def get_inv_chi2_prior(case: Case) -> dict[str, float]:
    """Return the case's prior, with any shape and rate converted to nu0 and sigma0_sq."""
    prior = dict(case.prior)
    if "rate" in prior and case.model == "precision":
        shape, rate = prior.pop("shape"), prior.pop("rate")
        prior |= {"nu0": 2 * shape, "sigma0_sq": rate / shape}
    return prior


def _change_prior(case: Case, **changes: Callable[[dict[str, float]], float]) -> Posterior | None:
    """Compute the posterior under a changed prior. `changes` computes the new value of each key from the old prior."""
    prior = get_inv_chi2_prior(case)
    try:
        changed = {key: change(prior) for key, change in changes.items() if key in prior}
        return Case(case.family, case.summary, prior | changed).posterior if changed else None
    except InputError, KeyError:
        return None


def _swap_rate_and_scale(case: Case) -> WrongPosterior | None:
    swapped = _change_prior(case, sigma0_sq=lambda prior: 4 / (prior["nu0"] ** 2 * prior["sigma0_sq"]))
    return _to_wrong_posterior(swapped)


def _exponentiate_prior_variance(case: Case, power: float) -> WrongPosterior | None:
    changed = _change_prior(
        case, sigma0_sq=lambda prior: prior["sigma0_sq"] ** power, tau0_sq=lambda prior: prior["tau0_sq"] ** power
    )
    return _to_wrong_posterior(changed)


def _ignore_prior(case: Case) -> WrongPosterior | None:
    vague = _change_prior(case, kappa0=lambda _: 1e-30, nu0=lambda _: 1e-30, tau0_sq=lambda _: 1e60, V0=lambda _: 1e16)
    # However vague, a normal prior scaled by sigma2 leaves a factor 1 / sigma for each mean.
    if vague and _has_variance(vague):
        return _tilt_variance(vague, (len(vague.parameters) - 1) / 2)
    return _to_wrong_posterior(vague)


def _count_data_twice(case: Case) -> WrongPosterior | None:
    update = getattr(case.posterior, "update", None)
    return _to_wrong_posterior(update(case.summary)) if update else None


def _unscale_mean_prior(case: Case) -> WrongPosterior | None:
    """Build the posterior under mu ~ N(mu0, sigma0_sq / kappa0), which is the semi-conjugate model."""
    prior, data, exact = get_inv_chi2_prior(case), case.summary, case.posterior
    if case.model not in ("conjugate", "precision") or not isinstance(data, Stats):
        return None
    mu0, kappa0, nu0 = prior["mu0"], prior["kappa0"], prior["nu0"]
    tau0_sq = prior["sigma0_sq"] / kappa0
    try:
        wrong = semi_conjugate.compute_posterior(data, mu0, tau0_sq, nu0, prior["sigma0_sq"])
    except OverflowError:
        return None

    def from_scores(z: Array) -> dict[str, Array]:
        parameters = wrong.from_scores(z)
        return _replace_variance(exact, parameters, parameters["sigma2"])

    def log_density(draws: DrawArrays) -> Array:
        scaled = normal_logpdf(draws["mu"], mu0, get_variance_form("sigma2", draws) / kappa0)
        return exact.log_density(draws) - scaled + normal_logpdf(draws["mu"], mu0, tau0_sq)

    return WrongPosterior(wrong.to_scores, from_scores, log_density)


def _use_variance_as_sd(posterior: Posterior) -> WrongPosterior | None:
    """Build the distribution in which mu's conditional variance is used as its sd, and any sigma2 is exact."""
    if posterior.parameters[-1] != "mu":
        return None

    def compute_mu_sd(z: Array) -> Array:
        above, centre = (
            posterior.from_scores(_replace_last_score(z, np.full_like(z[-1], score)))["mu"] for score in (1, 0)
        )
        return above - centre

    def to_scores(draws: DrawArrays) -> Array:
        z = posterior.to_scores(draws)
        return _replace_last_score(z, z[-1] / compute_mu_sd(z))

    return WrongPosterior(to_scores, lambda z: posterior.from_scores(_replace_last_score(z, z[-1] * compute_mu_sd(z))))


def _replace_last_score(scores: Array, last: Array) -> Array:
    return np.concatenate([scores[:-1], [last]])


def _build_gibbs_posterior(
    case: Case, build_posterior: Callable[[FullConditionals], WrongPosterior | None]
) -> WrongPosterior | None:
    posterior = case.posterior
    if not (_has_variance(posterior) and tuple(posterior.parameters[1:]) == ("mu",)):
        return None
    return build_posterior(FullConditionals(case.summary, posterior.parameters[0], **get_inv_chi2_prior(case)))


_RNORM_SD = "variance as rnorm's sd"
_RNORM_SD_TEXT = (
    "mu is drawn with its variance in the place of its sd; R's rnorm and NumPy's normal take the sd, "
    "so pass the square root"
)
_RGAMMA_SCALE = (
    "posterior rate for scale",
    "the precision is drawn with the posterior's rate in the place of a scale; NumPy's gamma takes the scale, "
    "which is 1 / rate",
)

MISTAKES = (
    Mistake(
        "missing Jacobian",
        "a factor sigma2 is missing from the density: the Jacobian of log sigma2 was left out, "
        "or the 1/sigma2 prior counted twice",
        lambda case: _tilt_variance(case.posterior, -1),
        in_model=False,
    ),
    Mistake(
        "doubled Jacobian",
        "the density has an extra factor sigma2: the Jacobian of log sigma2 was counted twice, "
        "or the prior is flat on sigma2, without the 1/sigma2 term",
        lambda case: _tilt_variance(case.posterior, 1),
        in_model=False,
    ),
    Mistake(
        "flat on sigma",
        "the density has an extra factor sigma: the prior is flat on sigma, or sigma's Jacobian counted twice",
        lambda case: _tilt_variance(case.posterior, 0.5),
        in_model=False,
    ),
    Mistake(
        "missing Jacobian of sigma",
        "a factor sigma is missing from the density: the Jacobian of log sigma was left out",
        lambda case: _tilt_variance(case.posterior, -0.5),
        in_model=False,
    ),
    Mistake(*RATE_FOR_SCALE, _swap_rate_and_scale),
    Mistake(
        "sd for variance",
        "the variable taken for sigma2 is really a standard deviation",
        lambda case: _mislabel_variance(case.posterior, 0.5),
    ),
    Mistake(
        "variance for sd",
        "the variable taken for sigma is really a variance",
        lambda case: _mislabel_variance(case.posterior, 2),
    ),
    Mistake(
        "precision for variance",
        "the variable taken for sigma2 is really the precision, 1 / sigma2",
        lambda case: _mislabel_variance(case.posterior, -1),
    ),
    Mistake(*_RGAMMA_SCALE, lambda case: _use_posterior_rate_as_scale(case.posterior, 0), in_model=False),
    Mistake(*_RGAMMA_SCALE, lambda case: _use_posterior_rate_as_scale(case.posterior, 0.5), in_model=False),
    Mistake(_RNORM_SD, _RNORM_SD_TEXT, lambda case: _use_variance_as_sd(case.posterior), in_model=False),
    Mistake(_RNORM_SD, _RNORM_SD_TEXT, lambda case: _build_gibbs_posterior(case, build_gibbs_mu_last), in_model=False),
    Mistake(_RNORM_SD, _RNORM_SD_TEXT, lambda case: _build_gibbs_posterior(case, build_gibbs_mu_first), in_model=False),
    Mistake(*PRIOR_SD_FOR_VARIANCE, lambda case: _exponentiate_prior_variance(case, 0.5)),
    Mistake(*PRIOR_VARIANCE_FOR_SD, lambda case: _exponentiate_prior_variance(case, 2)),
    Mistake(*PRIOR_IGNORED, _ignore_prior),
    Mistake(*DATA_TWICE, _count_data_twice),
    Mistake(
        "unscaled prior on mu",
        "the prior variance of mu is sigma0_sq / kappa0, where it should be sigma2 / kappa0",
        _unscale_mean_prior,
    ),
    Mistake(
        "drawn independently",
        "mu and sigma2 are drawn independently: each marginal is right, but not their dependence",
        lambda case: _remove_dependence(case.posterior),
        in_model=False,
    ),
)
