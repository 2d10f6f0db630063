"""Normal data under independent priors on the mean and the variance."""

from dataclasses import replace

from ...analytic.posterior import Posterior
from ...analytic.posteriors import conjugate, semi_conjugate
from ...analytic.posteriors.semi_conjugate import SemiConjugate
from ...analytic.stats import Stats
from ..cases.case import Case
from ..cases.family import Family
from .normal.data import NormalData
from .normal.examples import EXAMPLES
from .normal.mistakes import MISTAKES
from .normal.simulation import create_simulator
from .shared_mistakes import PosteriorBuilder, create_mistake

# A prior variance that exceeds any valid data variance by so much that the prior is flat.
FLAT_PRIOR_VARIANCE = 1e250


def _tilt_variance(power: float) -> PosteriorBuilder:
    """Return a builder of the posterior multiplied by sigma2^`power`."""

    def build_posterior(case: Case) -> Posterior:
        mu0, tau0_sq, nu0, sigma0_sq = case.arguments.values()
        return SemiConjugate(case.summary, mu0, tau0_sq, nu0 / 2 - power, nu0 * sigma0_sq / 2)

    return build_posterior


def _count_data_twice(case: Case) -> Posterior:
    data = case.summary
    doubled = Stats(2 * data.n, data.mean, 2 * data.sum_of_squares / (2 * data.n - 1))
    return semi_conjugate.compute_posterior(doubled, **case.arguments)


def _scale_mean_prior(case: Case) -> Posterior:
    mu0, tau0_sq, nu0, sigma0_sq = case.arguments.values()
    return conjugate.compute_posterior(case.summary, mu0=mu0, kappa0=sigma0_sq / tau0_sq, nu0=nu0, sigma0_sq=sigma0_sq)


# The normal families' builders for these mistakes require conjugacy.
_BUILDERS: dict[str, PosteriorBuilder] = {
    "missing Jacobian": _tilt_variance(-1),
    "doubled Jacobian": _tilt_variance(1),
    "flat on sigma": _tilt_variance(0.5),
    "missing Jacobian of sigma": _tilt_variance(-0.5),
    "prior ignored": lambda case: SemiConjugate(
        case.summary, case.summary.mean, FLAT_PRIOR_VARIANCE, shape0=0, scale0=0
    ),
    "data counted twice": _count_data_twice,
}

FAMILIES = (
    Family(
        "semi-conjugate",
        semi_conjugate.compute_posterior,
        "exactcheck.models.semi_conjugate:model",
        priors=(("mu0", "tau0_sq", "nu0", "sigma0_sq"),),
        positive=("tau0_sq", "nu0", "sigma0_sq"),
        data=NormalData,
        examples={
            **EXAMPLES,
            "anorexia": replace(EXAMPLES["anorexia"], prior={**EXAMPLES["anorexia"].prior, "tau0_sq": 500}),
        },
        mistakes=(
            *(
                create_mistake(mistake.name, mistake.text, _BUILDERS[mistake.name], mistake.in_model)
                if mistake.name in _BUILDERS
                else mistake
                for mistake in MISTAKES
            ),
            create_mistake(
                "scaled prior on mu",
                "the prior variance of mu is scaled by sigma2, as in the conjugate model, where it should be tau0_sq",
                _scale_mean_prior,
            ),
        ),
        simulator=create_simulator(semi_conjugate.build_prior),
        symbolic=True,
    ),
)
