"""Errors and warnings that the user must act on, and helpers that format their messages."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import TypeVar

from ..analytic.errors import InputError as InputError

T = TypeVar("T")


class UnusableEnvironmentError(RuntimeError):
    """The requested environment cannot be installed, or cannot import PyMC. The command line exits with 4."""


class InputWarning(UserWarning):
    """Input was interpreted in a way that the user may not expect."""


def format_list(names: Iterable[object], max_count: int = 16) -> str:
    """Join up to `max_count` of `names` with commas, and end with "..." if there are more."""
    items = [str(name) for name in islice(names, max_count + 1)]
    return ", ".join(items[:max_count]) + (", ..." if len(items) > max_count else "")


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, such as "1 fit" or "1,200 fits"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def create_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return an InputError for the unknown `name`, with the closest match and the valid names."""
    choices = list(known_names)
    close_matches = get_close_matches(str(name), choices, n=1)
    hint = f" (did you mean {close_matches[0]!r}?)" if close_matches else ""
    return InputError(f"unknown {kind} {name!r}{hint}; choose from: {format_list(choices) or 'none'}")


def get_choice(kind: str, name: str, choices: Mapping[str, T]) -> T:
    """Return `choices[name]` or `choices[name.lower()]`. Otherwise raise an InputError for an unknown `kind`."""
    for spelling in (name, name.lower()):
        if spelling in choices:
            return choices[spelling]
    raise create_unknown_name_error(kind, name, choices)
