"""A format-independent description of a report, and its rendering as HTML, Markdown and JUnit XML."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from ..judging.verdict import Verdict
from ..results.files import write_file
from ..results.run_directory import save_results
from .junit import JUnitCase, render_junit
from .render import render_template
from .tables import Cell


@dataclass(frozen=True)
class Picture:
    """A PNG or SVG image. `path` is relative to the report's directory, and `alt` is its alternative text."""

    path: str
    alt: str
    image: bytes
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """A heading and its content. All of it is plain text, and is escaped.

    Parameters
    ----------
    text, bullets
        A paragraph, and a list.
    headings, rows, text_columns
        A table. Columns past `text_columns` are numbers. A cell that is just a verdict is shown as a badge.
    pictures, code
        Figures, and a command to copy.
    tone
        A verdict. The section is then shown as a card of that colour.
    collapsed
        Only the title shows until it is clicked.
    badge
        A label beside the title, in the tone's colour.
    anchor
        What a `Cell` links to. A section that has one also links back to the top.
    notes
        A list under `bullets`, of remarks that are not faults.
    legend
        Small print under the table.
    metadata
        Small print at the end, by heading.
    subsections
        Sections within this one.
    code_title
        A line above `code` that says what it is, where the section's title does not.
    """

    title: str
    text: str = ""
    bullets: Sequence[str] = ()
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str | Cell]] = ()
    text_columns: int = 1
    pictures: Sequence[Picture] = ()
    code: str = ""
    tone: str = ""
    collapsed: bool = False
    badge: str = ""
    anchor: str = ""
    notes: Sequence[str] = ()
    legend: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    subsections: Sequence[Section] = ()
    code_title: str = ""

    @property
    def has_content(self) -> bool:
        """Whether the section has more than a title and the text that introduces or explains its content."""
        return any((self.bullets, self.rows, self.pictures, self.code, self.metadata, self.subsections))


@dataclass(frozen=True)
class Document:
    """A report. `kind` is the command that produced it, `lead` its first paragraph, and `tests` go to junit.xml."""

    kind: str
    verdict: Verdict
    headline: str
    lead: str
    sections: Sequence[Section]
    tests: Sequence[JUnitCase]


def write_document(directory: Path, document: Document, results: BaseModel) -> None:
    """Write `results` to results.json in `directory`, and then the pages of `document`."""
    save_results(directory, results)
    write_pages(directory, document)


def write_pages(directory: Path, document: Document) -> None:
    """Write report.html, report.md with its figures, and junit.xml."""
    for picture in _iterate_pictures(document.sections):
        write_file(directory / picture.path, picture.image)
    for suffix in ("html", "md"):
        write_file(directory / f"report.{suffix}", render_template(f"document.{suffix}", document=document))
    write_file(directory / "junit.xml", render_junit(f"exactcheck {document.kind}", document.tests))


def render_fragment(section: Section) -> str:
    """Render one section as HTML, for a notebook cell."""
    return render_template("notebook.html", section=section)


def _iterate_pictures(sections: Sequence[Section]) -> Iterator[Picture]:
    for section in sections:
        yield from section.pictures
        yield from _iterate_pictures(section.subsections)
