"""Normal data, under five priors."""

from types import ModuleType
from typing import Any

from ....analytic.posteriors import conjugate, flat, known_mean, known_variance, precision
from ...cases.family import Family, Prior
from .data import NormalData
from .examples import EXAMPLES
from .mistakes import MISTAKES
from .simulation import create_simulator

NORMAL_INV_CHI2 = ("mu0", "kappa0", "nu0", "sigma0_sq")


def _convert_to_shape_and_rate(prior: Prior, data: Any) -> Prior:
    if "shape" in prior:
        return prior
    shape, rate = prior["nu0"] / 2, prior["nu0"] * prior["sigma0_sq"] / 2
    return {"mu0": prior["mu0"], "kappa0": prior["kappa0"], "shape": shape, "rate": rate}


def _create_family(name: str, module: ModuleType, *priors: tuple[str, ...], **options: Any) -> Family:
    return Family(
        name,
        module.compute_posterior,
        f"exactcheck.models.{name.replace('-', '_')}:model",
        priors,
        positive=("kappa0", "nu0", "sigma0_sq", "shape", "rate", "tau0_sq", "sigma2"),
        data=NormalData,
        examples=EXAMPLES,
        mistakes=MISTAKES,
        simulator=create_simulator(getattr(module, "build_prior", None)),
        symbolic=True,
        **options,
    )


FAMILIES = (
    _create_family("flat", flat, ()),
    _create_family("conjugate", conjugate, NORMAL_INV_CHI2),
    _create_family(
        "precision",
        precision,
        NORMAL_INV_CHI2,
        ("mu0", "kappa0", "shape", "rate"),
        translate=_convert_to_shape_and_rate,
    ),
    _create_family("known-variance", known_variance, ("mu0", "tau0_sq", "sigma2")),
    _create_family("known-mean", known_mean, ("mu", "nu0", "sigma0_sq")),
)
