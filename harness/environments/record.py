"""The stored description of an environment."""

from ..results.results import Record


class EnvironmentRecord(Record):
    """`asked` is the specification, `contents` a digest of the packages' files, and `problem` why it is unusable."""

    asked: str
    python: str | None = None
    freeze: list[str] = []
    contents: str | None = None
    problem: str | None = None
