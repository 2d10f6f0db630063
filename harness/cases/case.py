"""A case: one model, its prior and its data."""

import inspect
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from math import isfinite
from typing import Any

from ...analytic.mistakes import Mistake, WrongPosterior
from ...analytic.posterior import DrawArrays, ImproperPosterior, Posterior
from ..errors import InputError
from ..validation import validate_arguments
from .data import Data
from .family import FAMILY_OR_NAME, Family, Prior
from .registry import BUILT_IN_MODULES, get_family


@validate_arguments(model=FAMILY_OR_NAME)
@dataclass(frozen=True, eq=False, init=False, repr=False)
class Case:
    """A model with its prior and data. Invalid input and improper posteriors raise `InputError`.

    Parameters
    ----------
    model
        A family, its name, or "FILE.py:NAME".
    data
        The data in a form that the family accepts: often a column of numbers, `Stats`, or a DataFrame. Some take none.
    prior
        The prior's values, by key.
    name
        The name of the case in reports.
    pymc_model
        Replaces the family's PyMC model: a model, a function that builds one, or "FILE.py:FUNCTION".
    options
        Options of the family, such as a regression's `response`, `predictors`, `intercept` and `at`.
    """

    family: Family
    dataset: Data
    prior: Prior
    name: str
    pymc_model: Any
    arguments: Prior
    posterior: Posterior

    def __init__(
        self,
        model: str | Family,
        data: Any = None,
        prior: Prior | None = None,
        *,
        name: str = "data",
        pymc_model: Any = None,
        **options: Any,
    ) -> None:
        family = get_family(model) if isinstance(model, str) else model
        dataset = data if isinstance(data, Data) else family.data.from_value(data, **family.validate_options(options))
        prior = family.validate_prior(prior or {})
        arguments = dict(family.translate(prior, dataset.summary))
        posterior = _build_posterior(family, dataset, arguments)
        # The class is frozen, so its fields are set through the instance dictionary.
        vars(self).update(family=family, dataset=dataset, prior=prior, name=name, pymc_model=pymc_model)
        vars(self).update(arguments=arguments, posterior=posterior)

    def __repr__(self) -> str:
        return f"Case({self.model!r}, name={self.name!r}, n={self.size}, prior={self.prior})"

    def with_name(self, name: str) -> "Case":
        renamed = copy(self)
        vars(renamed)["name"] = name
        return renamed

    @property
    def model(self) -> str:
        return self.family.name

    @property
    def data(self) -> Any:
        return self.dataset.value

    @property
    def summary(self) -> Any:
        """The data as the exact posterior takes them."""
        return self.dataset.summary

    @property
    def size(self) -> int:
        """The number of observations."""
        return self.dataset.size

    @property
    def digest(self) -> str:
        """A hash of the prior and the data. If the order of the data matters, compare `order_digest` too."""
        return sha256(repr(self.prior).encode() + self.dataset.compute_fingerprint()).hexdigest()[:16]

    @property
    def order_digest(self) -> str | None:
        order = self.dataset.compute_order_fingerprint()
        return sha256(order).hexdigest()[:16] if order else None

    def get_model_inputs(self) -> dict[str, Any]:
        """Return the data as keyword arguments of the PyMC model."""
        inputs, build_model = self.dataset.get_model_inputs(), self.family.pymc_model
        if callable(build_model) and self.dataset.observed in inputs:
            first_parameter = next(iter(inspect.signature(build_model).parameters), None)
            if first_parameter and first_parameter not in self.arguments:
                return {first_parameter: inputs[self.dataset.observed], **inputs}
        return inputs

    def repair_reference(self, draws: DrawArrays) -> "Case | None":
        """Return a copy with a new reference if `draws` show mass that the reference lacks, and otherwise None."""
        return None

    def iter_wrong_posteriors(self) -> Iterator[tuple[Mistake, WrongPosterior]]:
        """Yield each known mistake that applies to this case, with the posterior that it leads to."""
        yield from self._wrong_posteriors

    @cached_property
    def _wrong_posteriors(self) -> list[tuple[Mistake, WrongPosterior]]:
        return [
            (mistake, wrong_posterior)
            for mistake in self.family.mistakes
            if (wrong_posterior := mistake.build_posterior(self))
        ]


def _build_posterior(family: Family, dataset: Data, arguments: Prior) -> Posterior:
    data = () if dataset.value is None else (dataset.summary,)
    try:
        inspect.signature(family.posterior).bind(*data, **arguments)
    except TypeError as error:
        raise InputError(f"the data and prior do not fit the {family.name} model: {error}") from None
    try:
        posterior = family.posterior(*data, **arguments)
        if not isinstance(posterior, Posterior):
            raise InputError(f"the {family.name} family must give a Posterior, not {type(posterior).__name__}")
        if family.name not in BUILT_IN_MODULES and not isfinite(posterior.marginal(posterior.parameters[0]).median):
            raise InputError(f"the {family.name} posterior has no finite median; check the prior and the data")
    except (ImproperPosterior, InputError) as error:
        raise InputError(str(error)) from None
    except OverflowError:
        raise InputError("the prior or the data are too large for floating point; rescale them") from None
    except Exception as error:
        if family.name in BUILT_IN_MODULES:
            raise
        raise InputError.in_user_code(f"the {family.name} posterior cannot be computed", error) from error
    return posterior
