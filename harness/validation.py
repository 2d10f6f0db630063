"""Argument validation at the boundary: the Python API, command-line options and suite files.

`RULES` has one rule for each argument name. Code behind the boundary assumes valid, normalised values, and checks only
constraints between arguments. This module imports only the standard library, so that `--help` stays fast.
"""

import inspect
import os
import re
from annotationlib import Format
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import wraps
from math import inf
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from .errors import InputError, create_unknown_name_error

# Each round doubles the number of fits, so 20 rounds are half a million fits.
MAX_ROUNDS = 20
# Eleven days, which is within the range of a timer on every platform.
MAX_TIMEOUT_SECONDS = 1e6
# A calibration holds one row for each data set in memory.
MAX_DATASETS = 1_000_000


@dataclass(frozen=True)
class ArgumentRule:
    """The valid values of one argument.

    Parameters
    ----------
    expected
        A noun phrase that completes "NAME must be ...".
    accepts
        A predicate on the normalised value.
    normalise
        Converts equivalent inputs to one type. It raises TypeError or ValueError if there is no conversion.
    """

    expected: str
    accepts: Callable[[Any], object] = lambda value: True
    normalise: Callable[[Any], Any] = lambda value: value

    def apply(self, name: str, value: Any) -> Any:
        """Return the normalised `value`, or raise an InputError that names the argument and the value."""
        try:
            normalised = self.normalise(value)
            if self.accepts(normalised):
                return normalised
        except InputError:
            raise
        except TypeError, ValueError, OverflowError:
            pass
        raise InputError.for_argument(name, self.expected, value)


def _to_integer(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError
    return int(value)


def _to_float(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError
    return float(value)


def _to_flag(value: Any) -> bool:
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise TypeError
    return bool(value)


def _to_path(value: Any) -> Path:
    if "\0" in os.fspath(value):
        raise ValueError
    return Path(value)


def _to_date_string(value: Any) -> str:
    return date.fromisoformat(str(value)).isoformat()


def _to_ranges(value: Any) -> dict[str, tuple[float, float]]:
    return {key: (_to_float(low), _to_float(high)) for key, (low, high) in dict(value).items()}


def to_tuple(value: Any) -> tuple[Any, ...]:
    """The items of an iterable. A string, a mapping or a non-iterable value is a single item."""
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else (value,)


def _are_strings(values: Iterable[Any]) -> bool:
    return all(isinstance(value, str) for value in values)


def _is_keyword_mapping(value: Any) -> bool:
    return isinstance(value, Mapping) and _are_strings(value)


def _is_column_label(value: Any) -> bool:
    return isinstance(value, Hashable) and hash(value) is not None  # hash() rejects a tuple that holds a list


def _is_code(value: Any) -> bool:
    return isinstance(value, str) or callable(value)


def _create_integer_rule(minimum: int, maximum: float = inf) -> ArgumentRule:
    bounds = f"of at least {minimum}" if maximum == inf else f"from {minimum} to {maximum:,}"
    return ArgumentRule(f"an integer {bounds}", lambda value: minimum <= value <= maximum, _to_integer)


def _create_choice_rule(*choices: str) -> ArgumentRule:
    return ArgumentRule(" or ".join(map(repr, choices)), lambda value: isinstance(value, str) and value in choices)


def create_type_rule(expected: str, *types: type) -> ArgumentRule:
    """A rule that accepts instances of `types`."""
    return ArgumentRule(expected, lambda value: isinstance(value, types))


FUNCTION = ArgumentRule("a function", callable)
KEYWORDS = ArgumentRule("a dict with string keys", _is_keyword_mapping)
NAMES = ArgumentRule("a name or a list of names", _are_strings, to_tuple)
STRING = create_type_rule("a string", str)
FLAG = ArgumentRule("True or False", normalise=_to_flag)
_PATH = ArgumentRule("a path", normalise=_to_path)
_PROBABILITY = ArgumentRule("a number between 0 and 1", lambda value: 0 < value < 1, _to_float)
_COLUMN = ArgumentRule("the label of one column", _is_column_label)
_COLUMN_OR_VALUES = ArgumentRule(
    "a column label, a number, or a list of numbers",
    lambda value: hasattr(value, "ndim") or all(map(_is_column_label, to_tuple(value))),
)

RULES: dict[str, ArgumentRule] = {
    # Cases
    "name": STRING,
    "example": STRING,
    "prior": KEYWORDS,
    "stats": KEYWORDS,
    "design": KEYWORDS,
    "decimal": _create_choice_rule("point", "comma"),
    "sheet": STRING,
    "column": _COLUMN,
    "response": _COLUMN,
    "predictors": ArgumentRule("a list of column labels", lambda labels: all(map(_is_column_label, labels)), to_tuple),
    "intercept": FLAG,
    "at": ArgumentRule(
        "a list of dicts of predictor values", lambda rows: all(isinstance(row, Mapping) for row in rows), to_tuple
    ),
    "trials": _COLUMN_OR_VALUES,
    "se": _COLUMN_OR_VALUES,
    "pymc_model": ArgumentRule(
        "a PyMC or Bambi model, a function that returns one, or 'FILE.py:NAME'",
        lambda value: _is_code(value) or any(hasattr(value, name) for name in ("free_RVs", "formula", "library")),
    ),
    # Criteria
    "alpha": _PROBABILITY,
    "level": _PROBABILITY,
    "tolerance": ArgumentRule("a number from 0.0001 to 1", lambda value: 1e-4 <= value <= 1, _to_float),
    "seconds": ArgumentRule("a positive number", lambda value: value > 0, _to_float),
    "fail_on_slower": FLAG,
    # Sampling
    "sampler": ArgumentRule(
        "a built-in name, a function, 'FILE.py:FUNCTION', or a list of these",
        lambda samplers: all(map(_is_code, samplers)),
        lambda value: (value,) if callable(value) else to_tuple(value),
    ),
    "options": KEYWORDS,
    "draws": _create_integer_rule(1),
    "tune": _create_integer_rule(0),
    "chains": _create_integer_rule(1),
    "rounds": _create_integer_rule(1, MAX_ROUNDS),
    "timeout": ArgumentRule(
        "a number of seconds between 0 and 1e6", lambda value: 0 < value <= MAX_TIMEOUT_SECONDS, _to_float
    ),
    "start": _create_choice_rule("default", "exact"),
    "coupled_chains": FLAG,
    "particles": FLAG,
    "plain": FLAG,
    "only": NAMES,
    "var": ArgumentRule(
        "a dict of names by quantity", lambda var: _is_keyword_mapping(var) and _are_strings(var.values())
    ),
    "datasets": _create_integer_rule(1, MAX_DATASETS),
    "ranges": ArgumentRule("a dict of (low, high) pairs by key", _is_keyword_mapping, _to_ranges),
    # Execution
    "seed": _create_integer_rule(0),
    "jobs": _create_integer_rule(1),
    "scheduler": STRING,
    "resume": FLAG,
    "command": STRING,
    "progress": FUNCTION,
    "out": ArgumentRule("a path", normalise=lambda value: None if value == "" else _to_path(value)),
    "path": _PATH,
    "env": ArgumentRule(
        "a string of requirements, or a path",
        lambda text: isinstance(text, str) and "\0" not in text,
        lambda value: str(Path(value).absolute()) if isinstance(value, os.PathLike) else value,
    ),
    "env_python": ArgumentRule("a version string such as '3.12'", lambda text: re.fullmatch(r"3\.\d+(\.\d+)?", text)),
    "env_date": ArgumentRule("a date such as 2024-06-15", normalise=_to_date_string),
}


MODEL_DATA = ArgumentRule(
    "a dict of numbers and arrays by name, or the path of a JSON file",
    lambda value: _is_keyword_mapping(value) or isinstance(value, str | Path),
)


def validate_values(values: Mapping[str, Any], rules: Mapping[str, ArgumentRule] = RULES) -> dict[str, Any]:
    """Apply to each value the rule of its name. A value without a rule is returned unchanged."""
    return {name: rules[name].apply(name, value) if name in rules else value for name, value in values.items()}


def validate_arguments[Function: Callable[..., Any]](
    keywords: Collection[str] | None = None, /, **overrides: ArgumentRule
) -> Callable[[Function], Function]:
    """Decorate a public function or class so that each argument is validated and normalised before the call.

    None selects the default of a keyword-only argument, or of any argument whose default is None.

    Parameters
    ----------
    keywords
        The names that the function's `**` parameter accepts. By default any.
    overrides
        Rules that apply to this function in addition to, or in place of, those in `RULES`.
    """
    rules = RULES | overrides

    def decorate(function: Any, label: str = "") -> Any:
        if isinstance(function, type):
            function.__init__ = decorate(function.__init__, function.__name__)  # type: ignore[misc]
            return function
        parameters = (signature := inspect.signature(function, annotation_format=Format.FORWARDREF)).parameters
        variadic = next(
            (name for name, parameter in parameters.items() if parameter.kind == parameter.VAR_KEYWORD), None
        )
        known_names = [*(name for name in parameters if name not in (variadic, "self")), *(keywords or ())]

        def selects_default(name: str, value: Any) -> bool:
            """Return whether `value` is a None that stands for the default of the parameter `name`."""
            if value is not None or name == variadic or name not in parameters:
                return value is None
            return parameters[name].default is None or parameters[name].kind == inspect.Parameter.KEYWORD_ONLY

        @wraps(function)
        def call_validated(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if variadic is None or keywords is not None:
                for name in kwargs.keys() - known_names:
                    raise create_unknown_name_error(f"argument of {label or function.__name__}", name, known_names)
            try:
                arguments = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise InputError(f"{label or function.__name__}: {error}") from None
            arguments |= arguments.pop(variadic or "", {})
            supplied = {name: value for name, value in arguments.items() if not selects_default(name, value)}
            try:
                return function(**validate_values(supplied, rules))
            except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
                raise InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error

        return call_validated

    return decorate
