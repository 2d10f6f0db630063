"""The report of `compare-models`, and its display in a notebook."""

from typing import TYPE_CHECKING

import numpy as np

from ...errors import InputError
from ...reporting import charts
from ...reporting.document import Document, Picture, Section, render_fragment
from ...reporting.junit import JUnitCase
from ...reporting.scales import Scale
from ...reporting.svg import render_svg
from .results import ModelComparison, Profile
from .summary import describe_method, describe_models, format_headline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHART_HEIGHT = 170
CHART_INCHES = (3.6, 2.8)
# A difference below this is rounding error, and is plotted as a flat line.
MIN_PLOTTED_RANGE = 1e-7
EXCLUDED_COLOUR = "#F6D9C6"


def create_chart(profile: Profile) -> charts.Chart:
    values, differences = np.array(profile.values), np.array(profile.differences)
    shown = np.concatenate([values, profile.excluded])
    quantiles = np.quantile(shown, np.linspace(0, 1, 5))
    x_scale = Scale.from_quantiles(
        quantiles, (0, np.inf) if profile.is_bounded and shown.min() > 0 else (-np.inf, np.inf)
    )
    margin = max(MIN_PLOTTED_RANGE - np.ptp(differences), 0) / 2
    y_scale = Scale(min(differences.min(), 0) - margin, max(differences.max(), 0) + margin).add_padding()
    marks: list[charts.Mark] = []
    for span, colour in ((profile.bulk, charts.PALE), (profile.excluded, EXCLUDED_COLOUR)):
        if span:
            left, right = np.clip(x_scale.forward(np.array([min(span), max(span)])), x_scale.low, x_scale.high)
            marks.append(charts.create_rectangle(left, right, y_scale.low, y_scale.high, colour))
    marks.append(charts.create_segment((x_scale.low, x_scale.high), (0, 0)))
    marks.append(charts.Line(x_scale.forward(values), differences, charts.VERMILION))
    return charts.Chart(
        "log density: B minus A", x_scale.create_axis(profile.element), y_scale.create_axis(), marks, CHART_HEIGHT
    )


def build_findings_section(comparison: ModelComparison) -> Section:
    pictures = [
        Picture(
            f"figures/difference-{number}.svg",
            f"The difference along {profile.element}",
            render_svg([create_chart(profile)]),
        )
        for number, profile in enumerate(comparison.profiles, 1)
    ]
    legends = [
        "Each plot moves one value, and holds the others at a typical point. For one posterior the line would be flat.",
        "Grey marks the bulk of the posterior." * any(profile.bulk for profile in comparison.profiles),
        "Orange marks values that only one model allows." * any(profile.excluded for profile in comparison.profiles),
    ]
    return Section(
        "Densities" if comparison.method == "density" else "Draws",
        describe_method(comparison),
        comparison.findings,
        pictures=pictures,
        notes=comparison.notes,
        legend=" ".join(filter(None, legends)) if pictures else "",
        tone=comparison.verdict,
        badge=comparison.verdict,
    )


def build_document(comparison: ModelComparison) -> Document:
    rows = [[link.a, link.b, link.remark or "as named", f"{link.size:,}"] for link in comparison.links]
    sections = [
        build_findings_section(comparison),
        Section("Variables", headings=["in A", "in B", "paired", "elements"], rows=rows, text_columns=3),
    ]
    if comparison.command:
        sections.append(Section("Repeat this comparison", code=comparison.command))
    test = JUnitCase(
        "compare-models", " and ".join(x.name for x in comparison.models), comparison.verdict, comparison.findings
    )
    return Document(
        "compare-models", comparison.verdict, format_headline(comparison), describe_models(comparison), sections, [test]
    )


class DisplayableComparison(ModelComparison):
    """A comparison of two models, with the fields of results.json and `plot()`."""

    def plot(self) -> "Figure":
        """Return a figure of the difference between the log densities, along each variable that it depends on."""
        from ...reporting.plotting import DPI, NotebookFigure, apply_style, draw_chart

        if not self.profiles:
            raise InputError(f"there is no difference to plot: {format_headline(self)}")
        with apply_style():
            figure = NotebookFigure((CHART_INCHES[0] * len(self.profiles), CHART_INCHES[1]), DPI, layout="constrained")
            for ax, profile in zip(figure.subplots(1, len(self.profiles), squeeze=False).flat, self.profiles):
                draw_chart(ax, create_chart(profile))
        return figure

    def __repr__(self) -> str:
        return "\n  ".join(
            [f"<{self.verdict}: {format_headline(self)}>", describe_models(self), *self.findings, *self.notes]
        )

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return render_fragment(build_findings_section(self))
