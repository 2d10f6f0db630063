"""Render Jinja templates. Interpolated values are escaped for the format of the template's suffix."""

import re
from base64 import b64encode
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ..judging.verdict import VERDICTS
from . import formatting, tables

TEMPLATES = Path(__file__).with_name("templates")


def _escape_markdown(value: Any) -> str:
    if isinstance(value, Markup):
        return value
    # An underscore inside a word has no meaning, and escaping it would make y_new harder to read in the raw text.
    text = re.sub(
        r"[\\`*\[\]|$~#@!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", formatting.replace_control_characters(value)
    )
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _format_code_block(text: str) -> Markup:
    """Format `text` as an indented Markdown code block, which a fence inside it cannot end."""
    return Markup("\n".join("    " + formatting.replace_control_characters(line) for line in text.splitlines()))


def _encode_data_uri(image: bytes) -> str:
    kind = "svg+xml" if image.startswith(b"<svg") else "png"
    return f"data:image/{kind};base64,{b64encode(image).decode()}"


@cache
def get_template_environment(markdown: bool) -> Environment:
    """Return the Jinja environment for Markdown, or for HTML and SVG. An undefined name raises an error."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=not markdown,
        finalize=_escape_markdown if markdown else None,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "VERDICTS": VERDICTS,
        "formatting": formatting,
        "tables": tables,
        "exactcheck_version": version("exactcheck"),
    }
    environment.filters |= {
        "data_uri": _encode_data_uri,
        "assignments": formatting.format_assignments,
        "code_block": _format_code_block,
        "number": formatting.format_number,
        "printable": formatting.replace_control_characters,
        "general": lambda value: f"{value:g}",
        "count": lambda value: f"{value:,.0f}",
    }
    return environment


def render_template(template: str, **values: Any) -> str:
    return get_template_environment(template.endswith(".md")).get_template(template).render(**values)
