"""Options written as KEY=VALUE,KEY=VALUE or as lists of names.

A comma separates items unless it is inside brackets or in double quotes, or follows a backslash.
"""

import re
from collections.abc import Iterable
from typing import Any

from ..errors import InputError

_ITEM = re.compile(r'(?:\\,|"[^"]*"|\[[^\]]*\]|\([^)]*\)|[^,])+')
_ASSIGNMENT = re.compile(r'((?:"[^"]*"|\[[^\]]*\]|[^=])+)=(.*)', re.DOTALL)


def parse_list(text: str | None) -> list[str]:
    """Split `text` into names: `a,"b, c",Z[2,3]` has three."""
    return [_unquote(item) for item in _split_items(text or "")]


def parse_assignments(flag: str, texts: Iterable[str] | None) -> dict[str, list[str]]:
    """Return the values of each key: a=1,2,b=3 is {"a": ["1", "2"], "b": ["3"]}. Errors name `flag`."""
    values_by_key: dict[str, list[str]] = {}
    for text in texts or ():
        key = None
        for item in _split_items(text):
            value = item
            if assignment := _ASSIGNMENT.fullmatch(item):
                key, value = map(_unquote, assignment.groups())
            if not (key and value.strip()) or value.startswith("="):
                raise InputError(f"{flag} takes KEY=VALUE, not {text!r}; put a name with a comma in double quotes")
            values_by_key.setdefault(key, []).append(_unquote(value))
    return values_by_key


def parse_unique_assignments(flag: str, texts: Iterable[str] | None) -> dict[str, str]:
    """Return the value of each key as a string, or raise InputError if a key has several."""
    values_by_key = parse_assignments(flag, texts)
    for key, values in values_by_key.items():
        if len(values) > 1:
            are_integers = all(value.lstrip("+-").isdigit() for value in values)
            advice = "write decimals with a point" if are_integers else "put a name with a comma in double quotes"
            raise InputError(f"{flag} gives {key} several values ({', '.join(values)}); {advice}")
    return {key: values[0] for key, values in values_by_key.items()}


def parse_variable_names(texts: Iterable[str] | None) -> dict[str, str]:
    return parse_unique_assignments("--var", texts)


def parse_numeric_assignments(flag: str, texts: Iterable[str] | None) -> dict[str, Any]:
    numbers = {key: parse_scalar(text) for key, text in parse_unique_assignments(flag, texts).items()}
    for key, value in numbers.items():
        if isinstance(value, str | bool):
            raise InputError(f"{flag}: {key} must be a number, not {value!r}")
    return numbers


def parse_scalar(text: str) -> Any:
    """Convert `text` to an int, a float or a bool, or else return it unchanged."""
    for number_type in (int, float):
        try:
            return number_type(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


def _split_items(text: str) -> list[str]:
    return [item.strip() for item in _ITEM.findall(text) if item.strip()]


def _unquote(text: str) -> str:
    text = text.strip()
    if re.fullmatch(r'"[^"]*"', text):
        return text[1:-1]
    return text.replace("\\,", ",")
