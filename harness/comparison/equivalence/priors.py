"""Recognise a common distribution from values of its unnormalised log density."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import sqrt

import numpy as np

from ....analytic.distributions.scores import Array

# Student's t is recognised with these degrees of freedom.
DEGREES_OF_FREEDOM = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20, 25, 30)
# A fit needs this many more points than coefficients, so that it cannot succeed by chance.
MIN_SPARE_POINTS = 4
SIGNED_PARAMETERS = ("location", "exponent")


@dataclass(frozen=True)
class Prior:
    """A distribution, up to a truncation."""

    family: str
    parameters: dict[str, float]

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={value:.4g}" for name, value in self.parameters.items())
        return f"{self.family}({arguments})" if arguments else self.family


def fit_exactly(columns: Sequence[Array], values: Array, errors: Array) -> Array | None:
    """Return the coefficients of `columns` and of a constant that reproduce `values` within `errors`, or None."""
    design = np.column_stack([*columns, np.ones(len(values))]) / errors[:, None]
    if len(values) < design.shape[1] + MIN_SPARE_POINTS or not np.isfinite(design).all():
        return None
    norms = np.linalg.norm(design, axis=0)
    if not (np.isfinite(norms * np.linalg.norm(values / errors)).all() and norms.all()):
        return None
    coefficients = np.linalg.lstsq(design / norms, values / errors)[0] / norms
    return coefficients if (np.abs(design @ coefficients - values / errors) <= 1).all() else None


def _create_normal(family: str, linear: float, quadratic: float) -> Prior:
    scale = sqrt(-0.5 / quadratic)
    return Prior(family, {"location": round(linear * scale, 6) * scale + 0.0, "scale": scale})


def _list_linear_families(x: Array) -> Iterator[tuple[list[Array], Callable[..., Prior]]]:
    """Yield the sufficient statistics of each family, simplest first, with the function of their coefficients."""
    log_x = np.log(x)
    yield [], lambda: Prior("flat", {})
    if (x > 0).all():
        yield [x], lambda a: Prior("exponential", {"rate": -a})
    yield [np.abs(x)], lambda a: Prior("Laplace", {"scale": -1 / a})
    yield [log_x], lambda a: Prior("power law", {"exponent": a})
    yield [x**2], lambda b: _create_normal("normal", 0, b)
    yield [x, x**2], lambda a, b: _create_normal("normal", a, b)
    yield [log_x, x], lambda a, b: Prior("gamma", {"shape": a + 1, "rate": -b})
    yield [log_x, 1 / x], lambda a, b: Prior("inverse gamma", {"shape": -a - 1, "scale": -b})
    yield [log_x, log_x**2], lambda a, b: _create_normal("lognormal", a + 1, b)
    yield [log_x, np.log1p(-x)], lambda a, b: Prior("Beta", {"a": a + 1, "b": b + 1})


def recognise_prior(x: Array, log_density: Array, errors: Array) -> Prior | None:
    """Return the distribution whose log density is `log_density` at `x`, within `errors` and up to a constant."""
    prior = _fit_families(x, log_density, errors)
    # Values that crowd towards 0 and never cross it are those of a positive variable.
    if prior and prior.parameters.get("location") == 0 and prior.family != "lognormal" and 0 < x.min() < 0.01 * x.max():
        return Prior(f"half-{prior.family}", {"scale": prior.parameters["scale"]})
    return prior


def _fit_families(x: Array, log_density: Array, errors: Array) -> Prior | None:
    if len(x) <= MIN_SPARE_POINTS:
        return None
    with np.errstate(all="ignore"):
        for columns, create_prior in _list_linear_families(x):
            if (coefficients := fit_exactly(columns, log_density, errors)) is not None:
                with suppress(ValueError, ZeroDivisionError):  # a variance that is not positive
                    prior = create_prior(*coefficients[:-1].tolist())
                    if all(value > 0 for name, value in prior.parameters.items() if name not in SIGNED_PARAMETERS):
                        return prior
        for degrees in DEGREES_OF_FREEDOM:
            # This power of the density is proportional to 1 + ((x - location) / scale)**2 / degrees.
            values = np.exp(-2 * (log_density - log_density.max()) / (degrees + 1))
            coefficients = fit_exactly([x, x**2], values, values * errors)
            if coefficients is not None and coefficients[1] > 0:
                linear, quadratic, constant = coefficients.tolist()
                location = -linear / (2 * quadratic)
                scale = sqrt(max(constant / quadratic - location**2, 1e-300) / degrees)
                family = "Cauchy" if degrees == 1 else f"Student-t{degrees}"
                return Prior(family, {"location": round(location / scale, 5) * scale + 0.0, "scale": scale})
    return None
