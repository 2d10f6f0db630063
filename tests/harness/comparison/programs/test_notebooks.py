import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from exactcheck.harness.comparison.programs.notebooks import translate_cell
from exactcheck.harness.errors import InputError


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("%matplotlib inline\nx = 1", 1),
        ("%%time\nx = 2", 2),
        ("%time x = 3", 3),
        ("x = %time 2 + 2", 4),
        ("if True:\n    %timeit -n 3 -r1 x = 5", 5),
        ("x = (13\n% 7)", 6),
        ('x = """\n%kept\n!kept"""', "\n%kept\n!kept"),
        ("word = 'a'\nx = !echo {word} $word", ["a a"]),
        ("x = !pip install anything", None),
        ("%%capture --no-stderr captured\nx = captured.stdout", ""),
        ("len?\nx = 7", 7),
    ],
)
def test_translate_cell_runs_magics_and_keeps_line_numbers(source, expected):
    translation, namespace = translate_cell(source, "cell"), {}
    exec(translation, namespace)
    assert (namespace["x"], translation.count("\n")) == (expected, source.count("\n"))


@pytest.mark.parametrize(("source", "message"), [("%%R\nx <- 1", "uses %%R"), ("x = 1\ny = = 2", "line 2")])
def test_translate_cell_rejects_what_it_cannot_run(source, message):
    with pytest.raises(InputError, match=message):
        translate_cell(source, "cell")


def test_notebook_difference_names_its_cell(project):
    project.install_module("library", "RATE = 0.5", "RATE = 0.25")
    cells = [
        new_markdown_cell("# Title"),
        new_code_cell("%load_ext autoreload\nimport library"),
        new_code_cell("raise SystemError", metadata={"tags": ["skip-execution"]}),
        new_code_cell("%%time\nrate = library.RATE\ndisplay(rate)"),
        new_code_cell("1 / library.RATE"),
    ]
    nbformat.write(new_notebook(cells=cells), "report.ipynb")
    problems = project.compare(name="report.ipynb").problems
    assert [(check.location, check.size) for check in problems] == [
        ("report.ipynb, cell 4, line 2", 0.25),
        ("report.ipynb, cell 5, line 1", 2),
    ]
