"""Read a notebook's code cells, and translate IPython's syntax to Python, so that no environment needs IPython."""

import ast
import re
import shlex
from pathlib import Path

from ...errors import InputError

# These run their body, and add only timing or output.
TRANSPARENT_MAGICS = ("time", "timeit", "prun", "capture", "memit")
# These cells hold text to display.
DISPLAY_MAGICS = ("html", "markdown", "latex", "svg", "javascript", "js")
SHELL_MAGICS = ("bash", "sh")
# An installation would change the environment under test.
_INSTALLATION = re.compile(r"\b(pip3?|conda|mamba|micromamba|uv|apt|apt-get)\b.*\b(install|add|uninstall|update)\b")
_ESCAPED_LINE = re.compile(r"(?P<indent>\s*)(?P<target>[\w.,\s]+=\s*)?(?P<escape>[%!])(?P<command>.*)")
_HELP_LINE = re.compile(r"(\s*)(\?{1,2}[\w.*]+|[\w.*]+\?{1,2})\s*")
_TIMING_OPTIONS = re.compile(r"^(\s*(-[nrp]\s*\d+|-[a-z]\b|--no-raise-error))*\s*")
_SUBPROCESS = "__import__('subprocess')"
# The variable of `%%capture`. The output itself goes to the run's log.
_EMPTY_CAPTURE = "__import__('types').SimpleNamespace(stdout='', stderr='', outputs=[], show=lambda: None)"


def read_cells(path: Path) -> list[tuple[int, str]]:
    """Return the number, counting all cells from 1, and the Python source of each code cell. Lines keep their numbers.

    Raise InputError if `path` is not a notebook of Python code.
    """
    import nbformat

    try:
        notebook = nbformat.read(path, as_version=4)
        language = notebook.metadata.get("kernelspec", {}).get("language", "python")
        cells = [(number, cell) for number, cell in enumerate(notebook.cells, 1) if cell.cell_type == "code"]
        sources = {n: cell.source for n, cell in cells if "skip-execution" not in cell.metadata.get("tags", ())}
    except (ValueError, AttributeError, TypeError, KeyError, nbformat.ValidationError) as error:
        raise InputError(f"{path} is not a valid notebook: {str(error).splitlines()[0][:200]}") from None
    if not language.lower().startswith("python"):
        raise InputError(f"{path} is a notebook in {language}; expected Python")
    return [(number, translate_cell(source, f"{path}, cell {number}")) for number, source in sources.items()]


def translate_cell(source: str, location: str) -> str:
    """Return `source` as Python. The parser finds the magics, so a `%` in a string or an expression is left alone."""
    lines = source.split("\n")
    first_index = next((index for index, line in enumerate(lines) if line.strip()), 0)
    indent = re.match(r"\s*", lines[first_index])[0]  # type: ignore[index]
    lines = [line.removeprefix(indent) for line in lines]  # IPython accepts an indented cell
    if lines[first_index].startswith("%%"):
        name, _, options = lines[first_index].strip()[2:].partition(" ")
        if name not in TRANSPARENT_MAGICS:
            return _translate_cell_magic(name, options, "\n".join(lines[first_index + 1 :]) + "\n", location)
        target = options.split()[-1] if name == "capture" and options.split() else ""
        lines[first_index] = f"{target} = {_EMPTY_CAPTURE}" if target.isidentifier() else ""
    while True:
        try:
            ast.parse("\n".join(lines))
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            end = index + 1
            while end < len(lines) and lines[end - 1].endswith("\\"):
                end += 1
            translation = _translate_line(" ".join(line.removesuffix("\\") for line in lines[index:end]))
            if translation is None:
                raise InputError(f"{location}, line {index + 1} is not valid Python: {error.msg}") from None
            lines[index:end] = [translation, *[""] * (end - index - 1)]
        else:
            return "\n".join(lines)


def _translate_cell_magic(name: str, options: str, body: str, location: str) -> str:
    if name in DISPLAY_MAGICS or name.lower() == "html" or (name in SHELL_MAGICS and _INSTALLATION.search(body)):
        return ""
    if name in SHELL_MAGICS:
        target = match[1] if (match := re.search(r"--out[= ]+(\w+)", options)) else "_"
        return f"{target} = {_SUBPROCESS}.check_output([{name!r}], input={body!r}, text=True)"
    if name in ("writefile", "file") and (arguments := shlex.split(options)):
        mode = "a" if {"-a", "--append"} & set(arguments) else "w"
        return f"with open({arguments[-1]!r}, {mode!r}, encoding='utf-8') as _file: _file.write({body!r})"
    raise InputError(f"{location} uses %%{name}, which exactcheck cannot run; tag the cell skip-execution to omit it")


def _translate_line(line: str) -> str | None:
    """Return the Python for a line of IPython's own syntax, or None if `line` is not one."""
    if help_match := _HELP_LINE.fullmatch(line):
        return f"{help_match[1]}pass"
    if not (match := _ESCAPED_LINE.fullmatch(line)):
        return None
    prefix, command = match["indent"] + (match["target"] or ""), match["command"].strip()
    name, _, argument = command.partition(" ")
    if match["escape"] == "!" or name in ("sx", "system", "mkdir", "cp", "mv", "rm"):
        command = argument if name in ("sx", "system") else command.lstrip("!")
        if _INSTALLATION.search(command):
            return f"{prefix}None"
        # IPython substitutes {expression} and $name, and leaves the text as it is if that fails.
        substitute = r"lambda match: str(globals().get(match[1] or match[2], match[0]))"
        expanded = rf"__import__('re').sub(r'\{{(\w+)\}}|\$(\w+)', {substitute}, {command!r})"
        return f"{prefix}{_SUBPROCESS}.getoutput({expanded}).splitlines()"
    if name == "pwd":
        return f"{prefix}__import__('os').getcwd()"
    if name in TRANSPARENT_MAGICS:
        return prefix + (_TIMING_OPTIONS.sub("", argument) or "None")
    if name in ("env", "set_env") and (assignment := re.fullmatch(r"(\w+)[=\s]\s*(.*)", argument.strip())):
        return f"{match['indent']}__import__('os').environ[{assignment[1]!r}] = {assignment[2]!r}"
    if name == "cd" and argument:
        return f"{match['indent']}__import__('os').chdir({argument.strip().strip('\'"')!r})"
    if name == "run" and (files := re.findall(r"\S+\.py\b", argument)):
        return f"{match['indent']}exec(compile(open({files[0]!r}, 'rb').read(), {files[0]!r}, 'exec'))"
    return f"{prefix}None"  # the others configure the display, or load extensions
