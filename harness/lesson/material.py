"""The cases and posteriors that the long lesson uses."""

import csv
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.marginals import Marginal
from ...analytic.posteriors import conjugate, known_variance
from ...analytic.posteriors.conjugate import NormalInvChi2
from ...analytic.posteriors.known_variance import KnownVariance
from ...analytic.stats import Design, Stats
from ..cases.case import Case
from ..cases.load import load_case
from ..cases.registry import find_example_model
from ..execution.setup import Fit, Setup
from ..families.normal.examples import DATA_DIRECTORY, EXAMPLES
from ..families.normal.mistakes import get_inv_chi2_prior

NORMAL_MODELS = ("flat", "conjugate", "precision")
# These have no page of their own: their data run through the long lesson, which gains a section for them.
LONG_LESSON_MODELS = (*NORMAL_MODELS, "known-variance", "known-mean", "regression")
# As in the course that the lesson follows.
FIRST_BATCH_SIZE = 57
GROUPS = {"Cont": "control", "FT": "family therapy"}
MISTAKE = "exactcheck.models.mistakes:flat_on_sigma2"


def select_model(prior: str, example: str | None) -> str:
    """Return the model of `example`, or else the normal model whose parameter names appear in the text `prior`."""
    model = find_example_model(example) if example else "conjugate"
    if model != "conjugate":
        return model
    if "shape" in prior:
        return "precision"
    if "tau0_sq" in prior:
        return "semi-conjugate"
    return "conjugate" if prior or example else "flat"


@dataclass(frozen=True)
class Material:
    """The lesson's cases. The data of `user_case` are analysed under each of the three normal models."""

    user_case: Case

    @cached_property
    def sample(self) -> Array | Stats:
        return self.user_case.data.y if isinstance(self.user_case.data, Design) else self.user_case.data

    @cached_property
    def stats(self) -> Stats:
        return self.sample if isinstance(self.sample, Stats) else Stats.of(self.sample)

    @property
    def has_data(self) -> bool:
        return not isinstance(self.sample, Stats)

    @property
    def raw_data_case(self) -> Case:
        """The case for figures of raw data: the user's, or the anorexia example if the user gave only a summary."""
        return self.cases["conjugate"] if self.has_data else self.anorexia

    @property
    def description(self) -> str:
        name = self.user_case.name
        if name in EXAMPLES and self.stats == load_case("flat", example=name).summary:
            return f"the {EXAMPLES[name].about}"
        return "a sample known by its summary" if name == "stats" else name

    @property
    def has_generated_prior(self) -> bool:
        return self.user_case.model not in NORMAL_MODELS[1:]

    @cached_property
    def prior_parameters(self) -> dict[str, float]:
        """The user's conjugate prior, or else one that is generated from the data."""
        if not self.has_generated_prior:
            return get_inv_chi2_prior(self.user_case)
        # The prior mean is about one sd from the sample mean, so that its effect is visible.
        sd = sqrt(self.stats.variance) or 1.0
        step = 10.0 ** np.floor(np.log10(sd))
        mu0 = float(f"{round((self.stats.mean + sd) / step) * step:.15g}")
        return {"mu0": mu0, "kappa0": 2.0, "nu0": 4.0, "sigma0_sq": float(f"{1.5 * sd**2:.2g}")}

    @cached_property
    def cases(self) -> dict[str, Case]:
        priors = {"flat": {}, "conjugate": self.prior_parameters, "precision": self.prior_parameters}
        return {model: Case(model, self.sample, prior, name=self.user_case.name) for model, prior in priors.items()}

    @cached_property
    def prior(self) -> NormalInvChi2:
        return conjugate.build_prior(**self.prior_parameters)

    @cached_property
    def posterior(self) -> NormalInvChi2:
        return self.prior.update(self.stats)

    @cached_property
    def anorexia(self) -> Case:
        return load_case("conjugate", example="anorexia")

    @cached_property
    def anorexia_with_matched_variance(self) -> Case:
        """The anorexia case, with `sigma0_sq` equal to the known variance of `sequential_posteriors`."""
        return load_case(
            "conjugate", example="anorexia", prior={"sigma0_sq": self.sequential_posteriors["prior"].sigma2}
        )

    @cached_property
    def semi_conjugate_anorexia(self) -> Case:
        """The anorexia prior as its course printed it, with sigma0_sq where the conjugate prior has sigma2."""
        prior = self.anorexia.prior
        return load_case("semi-conjugate", example="anorexia", prior={"tau0_sq": prior["sigma0_sq"] / prior["kappa0"]})

    @cached_property
    def schools(self) -> Case:
        return load_case("hierarchical", example="schools")

    @cached_property
    def sat(self) -> dict[str, Case]:
        strong = {"mu0": 1100, "kappa0": 25}
        return {
            "flat": load_case("flat", example="sat"),
            "mild": load_case("conjugate", example="sat"),
            "strong": load_case("conjugate", example="sat", prior=strong),
        }

    @property
    def sat_sums_of_squares(self) -> tuple[float, ...]:
        mild = self.sat["mild"]
        return conjugate.build_prior(**mild.prior).compute_sums_of_squares(Stats.of(np.asarray(mild.data)))

    @cached_property
    def sequential_posteriors(self) -> dict[str, KnownVariance]:
        """The posteriors of the anorexia mean with a known variance, updated in two batches and in one."""
        case = load_case("known-variance", example="anorexia")
        y, prior = np.asarray(case.data), known_variance.build_prior(**case.prior)
        first = prior.update(Stats.of(y[:FIRST_BATCH_SIZE]))
        return {
            "prior": prior,
            f"the first {FIRST_BATCH_SIZE}": first,
            f"then the other {len(y) - FIRST_BATCH_SIZE}": first.update(Stats.of(y[FIRST_BATCH_SIZE:])),
            f"all {len(y)} at once": prior.update(Stats.of(y)),
        }

    @cached_property
    def groups(self) -> dict[str, Case]:
        with (DATA_DIRECTORY / "anorexia.csv").open() as file:
            rows = list(csv.DictReader(file))
        return {
            label: Case("flat", [float(row["change_lb"]) for row in rows if row["treatment"] == code])
            for code, label in GROUPS.items()
        }

    @property
    def group_means(self) -> dict[str, Marginal]:
        return {label: case.posterior.marginal("mu") for label, case in self.groups.items()}

    @cached_property
    def fits(self) -> dict[str, Fit]:
        conjugate_case, wrong_case = self.cases["conjugate"], load_case("flat", example="rainfall", pymc_model=MISTAKE)
        samplers = {"two-stage Monte Carlo": "exact", "Metropolis": "metropolis", "NUTS": "pymc"}
        fits = {label: Fit(conjugate_case, Setup(sampler, rounds=1)) for label, sampler in samplers.items()}
        fits["mistake"] = Fit(wrong_case.with_name("rainfall, wrong model"), Setup("pymc", rounds=1))
        if self.user_case.model not in NORMAL_MODELS:
            fits["user"] = Fit(self.user_case, Setup("pymc", rounds=2))
        return fits
