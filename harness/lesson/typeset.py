"""Render the lesson's templates, in which $...$ and $$...$$ are LaTeX."""

import ast
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import FileSystemLoader
from jinja2.ext import Extension
from latex2mathml.converter import convert

from ..reporting import render

TEMPLATES = Path(__file__).with_name("templates")
MODELS = Path(__file__).parents[2] / "models"


class LatexExtension(Extension):
    """Convert LaTeX to MathML in a template's source before interpolation, so that a $ in user text is literal."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        source = re.sub(
            r"\$\$(.+?)\$\$", lambda tex: f'<div class="eq">{_convert_to_mathml(tex[1], "block")}</div>', source
        )
        return re.sub(r"\$(.+?)\$", lambda tex: _convert_to_mathml(tex[1], "inline"), source)


def _convert_to_mathml(tex: str, display: str) -> str:
    # latex2mathml sets \sim as a letter, with no space around it, and a slash with too much.
    mathml = convert(tex, display=display).replace("<mi>&#x0007E;</mi>", "<mo>&#x0223C;</mo>")
    return mathml.replace("<mo>&#x0002F;</mo>", '<mo lspace="0" rspace="0">/</mo>')


def read_source(function: Callable[..., Any] | str | None) -> str:
    """Return the source of a function and its private helpers without type annotations, or "" if it is unavailable.

    A built-in model is given by its address and read as text, because importing it would import PyMC.
    """
    if inspect.isfunction(function) and Path(inspect.getfile(function)).is_file():
        file, name = Path(inspect.getfile(function)), function.__name__
    elif address := re.fullmatch(r"exactcheck\.models\.(\w+):(\w+)", str(function)):
        file, name = MODELS / f"{address[1]}.py", address[2]
    else:
        return ""
    text = file.read_text(encoding="utf-8", errors="replace")
    functions = {node.name: node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)}
    if name not in functions:
        return ""
    referenced_names = [node.id for node in ast.walk(functions[name]) if isinstance(node, ast.Name)]
    helpers = [helper for helper in dict.fromkeys(referenced_names) if helper.startswith("_") and helper in functions]
    return "\n\n".join(_format_listing(functions[function_name], text) for function_name in (name, *helpers))


def _format_listing(function: ast.FunctionDef, text: str) -> str:
    for argument in (*function.args.args, *function.args.kwonlyargs):
        argument.annotation = None
    body = text.splitlines()[function.body[0].lineno - 1 : function.end_lineno]
    return "\n".join([f"def {function.name}({ast.unparse(function.args)}):", *body])


def render_lesson(template: str, **values: Any) -> str:
    """Render `template`, which may also use the reports' templates and filters."""
    loader = FileSystemLoader([TEMPLATES, render.TEMPLATES])
    environment = render.get_template_environment(markdown=False).overlay(
        loader=loader, extensions=[LatexExtension], cache_size=50
    )
    return environment.get_template(template).render(source=read_source, **values)
