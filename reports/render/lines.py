"""The plot of users' functions over a parameter: a line for each, and the device's peak."""

import math
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from warpmeter.record import TIMES
from warpmeter.reports.format import Estimate, scale
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import line, x_axis

MAX_LINES = 12
MAX_LINEAR_X = 8  # the largest value over the smallest; beyond it the axis is logarithmic
MAX_LINEAR_Y = 30
MAX_IN_FULL = 1 << 14  # the ticks of larger values are written as `64 Ki`, or they would overlap


class Mark(NamedTuple):
    """One function at one value of the parameter. NaN leaves a gap in its line."""

    x: Hashable
    estimate: Estimate
    peak: float = math.nan


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _positions(values: Sequence[Hashable]) -> dict[Hashable, float]:
    """Where each value lies on the x axis. Those that are no numbers are evenly spaced, in their order."""
    if all(map(is_number, values)):
        return {value: float(value) for value in values}  # type: ignore[arg-type]
    return {value: index for index, value in enumerate(dict.fromkeys(values))}


def _name_positions(axes: Axes, positions: Mapping[Hashable, float]) -> None:
    places = sorted(positions.values())
    if not all(map(is_number, positions)) or len(places) == 1:
        names = [style.label(str(value), 16) for value in positions]
        is_crowded = sum(map(len, names)) > 40
        axes.set_xticks(
            places, names, rotation=30 if is_crowded else 0, ha="right" if is_crowded else "center"
        )
    elif places[0] >= 1 and places[-1] > MAX_LINEAR_X * places[0]:
        x_axis(axes, places, "powers" if places[-1] <= MAX_IN_FULL else "count")
    else:
        x_axis(axes, places, "linear")


def _draw_peak(
    axes: Axes, marks: Sequence[Mark], positions: Mapping[Hashable, float], divisor: float
) -> None:
    """Draw the highest peak at each x, since it moves with the clock and, on a roofline, with the size."""
    peaks: dict[float, float] = {}
    for mark in marks:
        if 0 < mark.peak < math.inf:
            x = positions[mark.x]
            peaks[x] = max(peaks.get(x, 0), mark.peak / divisor)
    name = "theoretical peak at the measured clock"
    if len(peaks) == 1:
        style.limit_line(axes, max(peaks.values()), name)
    elif peaks:
        style.model_line(axes, sorted(peaks), [peaks[x] for x in sorted(peaks)], name)


def lines_plot(title: str, x_label: str, unit: str, lines: Mapping[str, Sequence[Mark]]) -> Figure:
    """Plot a line for each name, with its interval as a band. Some mark must have a value."""
    if len(lines) > MAX_LINES:
        title += f": the first {MAX_LINES} of {len(lines)}"
    marks = [mark for own in lines.values() for mark in own]
    values = [mark.estimate.value for mark in marks if mark.estimate.value > 0]
    is_time = unit in TIMES
    is_log = is_time and max(values) > MAX_LINEAR_Y * min(values)
    divisor, shown_unit = scale(math.sqrt(min(values) * max(values)) if is_log else max(values), unit)
    figure, axes = style.new_plot(
        title,
        x_label=style.label(x_label),
        y_label=f"{'time' if is_time else 'rate'} ({shown_unit})",
        caption=f"{'Lower' if is_time else 'Higher'} is faster. A band is the 95% interval.",
    )
    positions = _positions([mark.x for mark in marks])
    for index, (name, own) in enumerate(list(lines.items())[:MAX_LINES]):
        points = [(positions[mark.x], mark.estimate / divisor) for mark in own]
        colour = style.RUN_COLOURS[index % len(style.RUN_COLOURS)]
        # Without the space, matplotlib would leave out a name that starts with `_`.
        line(axes, points, colour, f" {name}" if name else "", variant=index)
    _draw_peak(axes, marks, positions, divisor)
    _name_positions(axes, positions)
    style.fit_y_axis(axes, log=is_log)
    style.legend(figure)
    return figure
