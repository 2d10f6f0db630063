"""The examples in the docs run as written. Seeded ones that expect a pass have a false-alarm rate of 0.001."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from markdown_it import MarkdownIt
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def list_code_blocks(page):
    fences = (token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence")
    return [(token.info, token.content) for token in fences if token.info in ("python", "sh", "toml")]


@pytest.fixture(autouse=True)
def prepend_environment_to_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(list_code_blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, text in list_code_blocks(page):
        if file_header := re.match(r"# file: (\S+)", text):
            Path(file_header[1]).write_text(text)
        elif language == "python":
            exec(text, namespace)
        else:
            for line in text.splitlines():
                command, _, status = line.partition("# exits ")
                process = subprocess.run(
                    shlex.split(command, comments=True), capture_output=True, text=True, check=False
                )
                assert process.returncode == int(status or 0), (line, process.stdout, process.stderr)


@pytest.mark.slow
def test_tutorial_notebook_runs():
    notebook = NotebookClient(nbformat.read(ROOT / "docs/tutorial.ipynb", 4), timeout=300).execute()
    outputs = [output["data"] for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
    assert sum("image/png" in output for output in outputs) == 3
    assert sum("<table" in output.get("text/html", "") for output in outputs) == 5
    assert "The model is at fault" in str(outputs)
