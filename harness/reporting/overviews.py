"""Charts of the errors of many quantities. They need a result, but not its draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

import numpy as np

from ...analytic.variables import Variable
from ..results.results import Quantity
from .charts import (
    BLUE,
    GREY,
    PALE,
    SKY,
    VERDICT_COLOURS,
    VERMILION,
    Chart,
    ChartAxis,
    Dots,
    Label,
    Mark,
    create_rectangle,
    create_segment,
    truncate_middle,
)
from .scales import Scale

Z_95 = 1.96
# Pixels for a name and the interval beneath it.
ROW_HEIGHT = 31
# A matrix's cells are shaded by the z-score of their error: beyond 3 is suspect, and beyond 5 is significant.
SHADES = ((-5, BLUE), (-3, SKY), (3, PALE), (5, "#F0B48A"), (np.inf, VERMILION))


@dataclass(frozen=True)
class _ErrorBar:
    label: str
    estimate: float
    standard_error: float
    colour: str


def _select_error_bar(name: str, quantity: Quantity) -> _ErrorBar:
    """Return the error in location or in spread, whichever has the larger absolute z-score."""
    colour = VERDICT_COLOURS[quantity.verdict]
    if abs(quantity.shift) * quantity.log_sd_error >= abs(quantity.log_sd) * quantity.shift_error:
        return _ErrorBar(f"{name}, location", quantity.shift, quantity.shift_error, colour)
    return _ErrorBar(f"{name}, spread", quantity.log_sd, quantity.log_sd_error, colour)


def create_error_bar_chart(quantities: Mapping[str, Quantity], tolerance: float | None, max_name_width: int) -> Chart:
    """Chart the more significant error of each quantity, with its 95% interval, over the band of `tolerance`."""
    bars = [_select_error_bar(truncate_middle(name, max_name_width), quantity) for name, quantity in quantities.items()]
    x_limit = 1.05 * max(tolerance or 0, *(abs(bar.estimate) + Z_95 * bar.standard_error for bar in bars))
    marks: list[Mark] = [create_rectangle(-tolerance, tolerance, -len(bars), 0)] if tolerance else []
    for row, bar in enumerate(bars):
        half_width, y = Z_95 * bar.standard_error, -row - 0.75
        marks += [
            create_segment((0, 0), (y - 0.2, y + 0.2)),
            create_segment((bar.estimate - half_width, bar.estimate + half_width), (y, y), bar.colour, 1.5),
            Dots(np.array([bar.estimate]), np.array([y]), bar.colour, 6),
            Label(-x_limit, -row - 0.45, f" {bar.label}"),
        ]
    x_axis = Scale(-x_limit, x_limit).create_axis("error (sds, or log sd)")
    return Chart("Worst first, with 95% intervals", x_axis, ChartAxis(-len(bars), 0), marks, ROW_HEIGHT * len(bars))


def create_error_scatter_chart(quantities: Mapping[str, Quantity], tolerance: float | None = None) -> Chart:
    """Chart each quantity's error in log sd against its error in location, coloured by its verdict."""
    errors = np.array([(quantity.shift, quantity.log_sd) for quantity in quantities.values()])
    verdicts = np.array([quantity.verdict for quantity in quantities.values()])
    x_limit, y_limit = 1.15 * np.maximum(np.abs(errors).max(axis=0), tolerance or 0.01)
    marks: list[Mark] = [create_rectangle(-tolerance, tolerance, -tolerance, tolerance)] if tolerance else []
    marks += [create_segment((-x_limit, x_limit), (0, 0)), create_segment((0, 0), (-y_limit, y_limit))]
    for verdict in ("pass", "inconclusive", "fail"):
        points = errors[verdicts == verdict]
        marks.append(Dots(points[:, 0], points[:, 1], VERDICT_COLOURS[verdict], 4 if verdict == "pass" else 6))
    x_axis, y_axis = (
        Scale(-x_limit, x_limit).create_axis("error in location (sds)"),
        Scale(-y_limit, y_limit).create_axis("error in log sd"),
    )
    return Chart(f"All {len(quantities):,} quantities", x_axis, y_axis, marks, 150)


def create_error_matrix_chart(variable: Variable, quantities: Mapping[str, Quantity], field: str) -> Chart:
    """Chart a matrix variable as a heat map of the z-scores of `field`, which is "shift" or "log_sd"."""
    (rows, columns), marks = variable.shape, []
    for (row, column), name in zip(np.ndindex(rows, columns), variable.elements):
        z_score = getattr(quantities[name], field) / getattr(quantities[name], f"{field}_error")
        colour = next((colour for limit, colour in SHADES if z_score < limit), GREY)
        marks.append(create_rectangle(column + 0.04, column + 0.96, -row - 0.96, -row - 0.04, colour))
    row_labels, column_labels = (_select_tick_labels(axis.labels) for axis in variable.axes)
    x_axis = ChartAxis(0, columns, "column", {index + 0.5: text for index, text in column_labels.items()})
    y_axis = ChartAxis(-rows, 0, "row", {-index - 0.5: text for index, text in row_labels.items()})
    return Chart("Location" if field == "shift" else "Spread", x_axis, y_axis, marks, 165)


def _select_tick_labels(labels: tuple[str, ...]) -> dict[int, str]:
    """Return at most five evenly spaced labels by index, which is as many as fit along an axis."""
    return {index: truncate_middle(labels[index], 6) for index in range(0, len(labels), ceil(len(labels) / 5))}
