"""A feature's PyMC code as text. It is parsed and never imported, because only workers import PyMC."""

import ast
import re
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from .cases.feature import Feature

# The names under which models/features imports the libraries that are tested.
LIBRARIES = {"pm": "pymc", "pt": "pytensor.tensor", "pytensor": "pytensor"}
_DOTTED_NAME = re.compile(rf"(?<![\w.])({'|'.join(LIBRARIES)})((?:\.\w+)+)")


@dataclass(frozen=True)
class FunctionSource:
    """A function's definition, after those of the helpers that it calls, with the imports that they use."""

    imports: tuple[str, ...]
    definitions: tuple[str, ...]


@cache
def extract_source(function: str) -> FunctionSource:
    """Return the source of `function`, which is "MODULE:NAME" within models/features."""
    module, name = function.split(":")
    text, statements = _parse_module(module)
    definition = next(item for item in statements if isinstance(item, ast.FunctionDef) and item.name == name)
    used_names = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)} - {name}
    imports: list[str] = []
    helpers: list[FunctionSource] = []
    for statement in statements:
        if isinstance(statement, ast.FunctionDef) and statement.name in used_names:
            helpers.append(extract_source(f"{module}:{statement.name}"))
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            used_aliases = [alias for alias in statement.names if (alias.asname or alias.name) in used_names]
            if isinstance(statement, ast.ImportFrom) and statement.level:
                helpers += [extract_source(f"{statement.module}:{alias.name}") for alias in used_aliases]
            elif used_aliases:
                imports.append(ast.unparse(statement))
    function_text = "\n".join(text.splitlines()[definition.lineno - 1 : definition.end_lineno])
    return merge_sources([*helpers, FunctionSource(tuple(imports), (function_text,))])


def merge_sources(sources: list[FunctionSource]) -> FunctionSource:
    """Concatenate `sources` without duplicates, in order."""
    imports = dict.fromkeys(line for source in sources for line in source.imports)
    return FunctionSource(
        tuple(imports), tuple(dict.fromkeys(text for source in sources for text in source.definitions))
    )


@cache
def _parse_module(module: str) -> tuple[str, list[ast.stmt]]:
    text = (resources.files("exactcheck.models") / "features" / f"{module}.py").read_text(encoding="utf-8")
    return text, ast.parse(text).body


def list_requirements(feature: Feature) -> list[str]:
    """Return the feature's declared requirements, and every PyMC and PyTensor name in its source."""
    references = _DOTTED_NAME.findall("\n".join(extract_source(feature.function).definitions))
    return list(
        dict.fromkeys([*feature.requirements, *(LIBRARIES[library] + attributes for library, attributes in references)])
    )


def format_literal(value: Any) -> str:
    """Return a Python expression that evaluates to `value`."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {format_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, np.ndarray):
        return re.sub(r"\b(nan|inf)\b", r"np.\1", f"np.array({value.tolist()})")
    return repr(value)
