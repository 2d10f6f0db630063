import site
import venv
from pathlib import Path
from textwrap import dedent

import pytest

from exactcheck.harness.cases.criteria import Criteria
from exactcheck.harness.comparison.programs.compare import ProgramsPlan, compare_program
from exactcheck.harness.comparison.programs.program import load_program


class Project:
    """A user's directory, and two environments that have this one's packages and their own versions of some modules."""

    def __init__(self, root):
        self.directory, self.environments = root / "project", [root / "old", root / "new"]
        self.directory.mkdir()
        for environment in self.environments:
            venv.create(environment, symlinks=True)
            lines = [f"import site; site.addsitedir({directory!r})" for directory in site.getsitepackages()]
            (next(environment.rglob("site-packages")) / "shared.pth").write_text("\n".join(lines))

    def install_module(self, name, old_source, new_source):
        for environment, source in zip(self.environments, (old_source, new_source)):
            (next(environment.rglob("site-packages")) / f"{name}.py").write_text(dedent(source))

    def write_file(self, name, source):
        Path(self.directory, name).parent.mkdir(exist_ok=True)
        Path(self.directory, name).write_text(dedent(source).lstrip("\n"))

    def compare(self, source=None, name="analysis.py", is_pytest=False, **options):
        """Compare a program at the default alpha, so equal distributions fail with probability at most 0.001."""
        if source is not None:
            self.write_file(name, source)
        program = load_program(name, is_pytest)
        plan = ProgramsPlan([program], Criteria(tolerance=0.2), seed=1, announce=print, **options)
        return compare_program(program, [str(path / "bin/python") for path in self.environments], plan)


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.chdir(project.directory)
    return project
