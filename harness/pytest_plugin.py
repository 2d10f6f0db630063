"""The `exactcheck` fixture. Nothing heavier than pytest is imported until a test requests it."""

from typing import Any

import pytest

from .validation import ArgumentRule, validate_arguments


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("exactcheck")
    group.addoption("--exactcheck-alpha", type=float, default=0.001, help="the false alarm rate of each check")
    group.addoption("--exactcheck-tolerance", type=float, default=0.1, help="the error that a pass rules out")


class Checker:
    """Assertions under the session's criteria. Each adds its verdict to the test's JUnit properties."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._criteria = {name: request.config.getoption(f"exactcheck_{name}") for name in ("alpha", "tolerance")}
        self._properties = request.node.user_properties

    @validate_arguments(draws=ArgumentRule("draws"))
    def assert_exact(self, draws: Any, case: Any, **options: Any) -> Any:
        """Assert that `draws` pass, and return the result. Takes the options of `exactcheck.check`."""
        __tracebackhide__ = True
        from .api import assert_exact

        result = assert_exact(draws, case, **{**self._criteria, **options})
        self._properties.append(("exactcheck resolution", result.resolution))
        return result

    @validate_arguments()
    def assert_passes(self, cases: Any, sampler: Any = None, **options: Any) -> Any:
        """Assert that `sampler` passes on `cases`, and return the run. Takes the options of `exactcheck.run`."""
        __tracebackhide__ = True
        from .api import run

        completed_run = run(cases, sampler, **{**self._criteria, **options})
        self._properties.append(("exactcheck seed", completed_run.seed))
        if completed_run.verdict != "pass":
            raise AssertionError(f"{completed_run}\nRepeat it with seed={completed_run.seed}")
        return completed_run


@pytest.fixture
def exactcheck(request: pytest.FixtureRequest) -> Checker:
    """Assert that draws, or a sampler, give the exact posterior."""
    return Checker(request)
