"""A family pairs an exact posterior with the PyMC model that should have it."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from ...analytic.mistakes import Mistake
from ...analytic.posterior import Posterior
from ..errors import InputError, create_unknown_name_error
from ..validation import (
    FLAG,
    FUNCTION,
    KEYWORDS,
    NAMES,
    STRING,
    ArgumentRule,
    create_type_rule,
    to_tuple,
    validate_arguments,
)
from .data import Data

Prior = Mapping[str, Any]
Ranges = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Example:
    """A built-in data set: a file or a Python value, with its `options`. `prior` may hold more keys than are used."""

    about: str
    data: Any
    prior: Prior = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)


def _reject_ranges(case: Any, ranges: Ranges) -> Ranges:
    if ranges:
        raise InputError(f"data for the {case.model} model are drawn from its prior, so it takes no --range")
    return {}


def _get_size_coordinate(case: Any) -> dict[str, float]:
    return {"size": case.size}


@validate_arguments(simulate=FUNCTION, ranges=FUNCTION, coordinates=FUNCTION, statistics=KEYWORDS)
@dataclass(frozen=True)
class Simulator:
    """How `calibrate` makes data sets like a case's. It must not use the PyMC model, which is under test.

    Parameters
    ----------
    simulate
        `simulate(case, ranges, rng)` gives new data, and the true value of each quantity behind them.
    ranges
        `ranges(case, user_ranges)` validates the user's `--range`, and completes it with defaults.
    coordinates
        `coordinates(case)` returns a few statistics of a data set. Failures are located along each.
    statistics
        The summary statistics to use for a case without data.
    """

    simulate: Callable[[Any, Ranges, np.random.Generator], tuple[Any, Mapping[str, float]]]
    ranges: Callable[[Any, Ranges], Ranges] = _reject_ranges
    coordinates: Callable[[Any], dict[str, float]] = _get_size_coordinate
    statistics: Mapping[str, float] | None = None


def _get_prior_unchanged(prior: Prior, summary: Any) -> Prior:
    return prior


@validate_arguments(
    posterior=FUNCTION,
    priors=ArgumentRule(
        "a list of tuples of keys",
        lambda priors: all(isinstance(keys, tuple | list) and NAMES.accepts(keys) for keys in priors),
        to_tuple,
    ),
    positive=NAMES,
    arrays=NAMES,
    translate=FUNCTION,
    data=ArgumentRule("a subclass of Data", lambda data: issubclass(data, Data)),
    examples=ArgumentRule(
        "a dict of Examples", lambda examples: all(isinstance(item, Example) for item in examples.values()), dict
    ),
    mistakes=ArgumentRule(
        "a list of Mistakes", lambda mistakes: all(isinstance(item, Mistake) for item in mistakes), to_tuple
    ),
    simulator=create_type_rule("a Simulator", Simulator),
    about=STRING,
    symbolic=FLAG,
)
@dataclass(frozen=True)
class Family:
    """A model, defined both as an exact posterior and in PyMC.

    Parameters
    ----------
    name
        The name for `--model` and in reports.
    posterior
        `posterior(data, **prior)` gives the exact `Posterior`; for a case without data, `posterior(**prior)`.
    pymc_model
        A function that builds the PyMC model, or its address as "module:function". Its first parameter gets the
        data, and others the prior's keys by name. Without one, draws can be checked but not sampled.
    priors
        Each set of keys by which the prior may be given. By default, the parameters of `posterior`.
    positive
        The keys whose values must be positive.
    arrays
        Of the keys in `priors`, those that may be vectors or matrices.
    translate
        `translate(prior, data)` turns any accepted set of keys into the arguments of the two functions.
    data
        The class that checks and reads the data.
    examples, mistakes, simulator
        The data sets of `--example`, the mistakes that diagnosis tests for, and the simulator of `calibrate`.
    about
        A sentence for the report, on what this posterior tests.
    symbolic
        A built-in PyMC model also takes its arrays and scalar prior values as PyTensor variables, so that it
        is compiled once for all its cases.
    """

    name: str
    posterior: Callable[..., Posterior]
    pymc_model: Callable[..., Any] | str | None = None
    priors: tuple[tuple[str, ...], ...] | None = None
    positive: tuple[str, ...] = ()
    _: KW_ONLY
    arrays: tuple[str, ...] = ()
    translate: Callable[[Prior, Any], Prior] = _get_prior_unchanged
    data: type[Data] = Data
    examples: Mapping[str, Example] = field(default_factory=dict)
    mistakes: tuple[Mistake, ...] = ()
    simulator: Simulator | None = None
    about: str = ""
    symbolic: bool = False

    def get_prior_keys(self, prior: Prior) -> tuple[str, ...]:
        """Return the first set of keys in `priors` that contains all the keys of `prior`."""
        if self.priors is None:
            return tuple(prior)
        for keys in self.priors:
            if set(prior) <= set(keys):
                return keys
        known_keys = dict.fromkeys(key for keys in self.priors for key in keys)
        if not known_keys:
            raise InputError(f"the {self.name} model takes no prior, but was given {', '.join(prior)}")
        if unknown_keys := [key for key in prior if key not in known_keys]:
            raise create_unknown_name_error(f"{self.name} prior key", unknown_keys[0], known_keys)
        alternatives = " or ".join(", ".join(keys) for keys in self.priors)
        raise InputError(f"the {self.name} prior takes either {alternatives}, not a mixture")

    def validate_prior(self, prior: Prior) -> dict[str, Any]:
        """Return `prior` with its values as floats or lists, or raise InputError if it is incomplete or invalid."""
        keys = self.get_prior_keys(prior)
        if missing := [key for key in keys if key not in prior]:
            raise InputError(f"the {self.name} prior also needs {', '.join(missing)}")
        return {key: self._validate_prior_value(key, prior[key]) for key in keys}

    def validate_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return `options` without the unset ones (None or an empty list), or raise InputError for an unknown key."""
        specified = {key: value for key, value in options.items() if value is not None and _has_entries(value)}
        if unknown_keys := [key for key in specified if key not in self.data.options]:
            hint = f"; it takes {', '.join(self.data.options)}" if self.data.options else ""
            raise InputError(f"the {self.name} model takes no {' or '.join(unknown_keys)}{hint}")
        return specified

    def _validate_prior_value(self, key: str, raw_value: Any) -> Any:
        try:
            value = np.asarray(raw_value, dtype=float)
        except TypeError, ValueError, OverflowError:
            raise InputError(f"prior value {key} must be a number, not {raw_value!r}") from None
        if value.ndim and self.priors is not None and key not in self.arrays:
            raise InputError(f"prior value {key} must be a single number")
        if not np.isfinite(value).all():
            raise InputError(f"prior value {key} must be finite, not {raw_value}")
        if key in self.positive and (value <= 0).any():
            raise InputError(f"prior value {key} must be positive, not {raw_value}")
        return value.tolist()


FAMILY_OR_NAME = create_type_rule("a Family, its name, or 'FILE.py:NAME'", str, Family)


def _has_entries(value: Any) -> bool:
    return not isinstance(value, list | tuple) or len(value) > 0
