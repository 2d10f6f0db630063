"""The built-in samples of normal data, each with a prior. docs/examples.md credits their sources."""

from pathlib import Path

from ....analytic.stats import Stats
from ...cases.family import Example

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


def _build_prior_values(mu0: float, kappa0: float, nu0: float, sigma0_sq: float) -> dict[str, float]:
    """Return a value for every prior key of the normal models, so that their priors agree as closely as possible."""
    conjugate = {"mu0": mu0, "kappa0": kappa0, "nu0": nu0, "sigma0_sq": sigma0_sq}
    gamma = {"shape": nu0 / 2, "rate": nu0 * sigma0_sq / 2}
    known = {"tau0_sq": sigma0_sq / kappa0, "sigma2": sigma0_sq, "mu": mu0}
    return conjugate | gamma | known


EXAMPLES = {
    "rainfall": Example(
        "yearly maximum rainfall at South Bend, 1941-1970 (inches)",
        Stats(n=30, mean=2.367, variance=0.5692),
        _build_prior_values(2.5, 5, 4, 0.75),
    ),
    "anorexia": Example(
        "weight change of 72 patients with anorexia (lb)",
        DATA_DIRECTORY / "anorexia.csv",
        _build_prior_values(0, 1, 1, 500) | {"tau0_sq": 1000, "sigma2": 64},
        {"column": "change_lb"},
    ),
    "sat": Example(
        "mean SAT score of the 50 US states, 1994-95",
        DATA_DIRECTORY / "sat.csv",
        _build_prior_values(1000, 2, 4, 10_000),
        {"column": "sat"},
    ),
    "midge": Example(
        "wing length of nine midges (mm)", DATA_DIRECTORY / "midge.csv", _build_prior_values(1.9, 1, 1, 0.01)
    ),
    "gdemo": Example("the two-point test model of Turing.jl", (1.5, 2.0), _build_prior_values(0, 1, 4, 1.5)),
    "longley": Example(
        "US employment and six near-collinear predictors, 1947-1962",
        DATA_DIRECTORY / "longley.csv",
        _build_prior_values(65_000, 1, 1, 1e7),
        {"column": "TOTEMP"},
    ),
}
