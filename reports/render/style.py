"""The one style of every plot."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullLocator

from warpmeter.reports.format import printable

# From the colour-blind-safe palettes of Okabe and Ito, and of Paul Tol.
PALETTE = ("#0072B2", "#009E73", "#CC79A7", "#E69F00", "#332288", "#882255", "#999933", "#117733")
RUN_COLOURS = tuple(PALETTE[index] for index in (0, 3, 1, 2, 4, 5, 6, 7))  # where runs are compared
CPU_COLOURS = ("#D55E00", "#E69F00", "#882255")
GPU_VARIANT_COLOURS = ("#009E73", "#332288", "#CC79A7")  # for a GPU's lines after its first
INK = "#1F2328"
GREY = "#656D76"
FAINT = "#E4E7EB"
GOOD = "#009E73"
BAD = "#882255"
MARKERS = "os^Dv<>P"
STROKES = ("-", ":", "-.", (0, (6, 1, 1, 1, 1, 1)))  # of measured lines; a dashed one is a model
WIDTH_IN = 5.4
TICK_CHARACTERS = 40  # that fit along the x axis of a plot with long names on its y axis
MAX_HEADROOM = 0.2  # the share of a y axis that may stay empty, for the sake of a tick at its top
LEGEND_CHARACTERS = 70  # that fit across a plot
LEGEND_KEY_CHARACTERS = 7  # the width of an entry's marker and the space around it

_SETTINGS: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titley": 1.0,
    "figure.dpi": 150,
    "figure.titlesize": 11,
    "figure.titleweight": "bold",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # equally wide, for a browser that lacks the first
    "font.size": 10,
    "grid.color": FAINT,
    "legend.fontsize": 9.5,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "warpmeter",
    "text.color": INK,
    "text.parse_math": False,  # a label such as "$5 node" stays text
    "xtick.bottom": False,
    "xtick.labelcolor": INK,
    "xtick.major.pad": 1.5,
    "ytick.labelcolor": INK,
    "ytick.left": False,
    "ytick.major.pad": 1,
}
# A decorator for whatever makes and saves figures. The user's own plots keep their settings.
applied = matplotlib.style.context(_SETTINGS, after_reset=True)


def tint(colour: str, share: float) -> str:
    """Mix that share of white into a colour."""
    red, green, blue = (part + (1 - part) * share for part in to_rgb(colour))
    return to_hex((red, green, blue))


def text_on(fill: str) -> str:
    """The colour of text that can be read on this background."""
    return INK if sum(to_rgb(fill)) > 1.5 else "white"


def colour(device: str, frontend: str = "cupy", variant: int = 0) -> str:
    """The colour of a device, or of one of its further variants. It is lighter for numba on a GPU."""
    if device == "cpu":
        return CPU_COLOURS[variant % len(CPU_COLOURS)]
    if variant:
        hue = GPU_VARIANT_COLOURS[(variant - 1) % len(GPU_VARIANT_COLOURS)]
    else:
        digits = device.removeprefix("gpu")
        index = int(digits) if digits.isdecimal() else 0
        hue = PALETTE[index % len(PALETTE)]
    return tint(hue, 0.5) if frontend == "numba" else hue


def label(text: str, width: int = 34) -> str:
    """Cut anyone's text to a length that leaves room for the plot."""
    text = printable(text)
    return text if len(text) <= width else text[: width - 1] + "…"


def new_plot(
    title: str, x_label: str = "", y_label: str = "", height_in: float = 3.6, *, caption: str
) -> tuple[Figure, Axes]:
    """Make a figure with one axes. The caption says how to read it, and the title is its alt text."""
    figure = Figure(figsize=(WIDTH_IN, height_in), layout="constrained", label=caption)
    figure.suptitle(textwrap.fill(label(title, 100), 52), x=0.01, ha="left")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    plain_numbers(axes.yaxis)
    return figure, axes


def plain_number(value: float) -> str:
    return f"{value:,.10g}"


def plain_numbers(axis: Axis) -> None:
    """Write the axis's numbers in full, with commas between the thousands."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: plain_number(value)))


def space_out_x_ticks(axes: Axes, name: Callable[[float], str]) -> None:
    """Name the x axis's ticks, and keep only every second, third and so on if the names would touch."""
    left, right = axes.get_xlim()
    ticks = [tick for tick in axes.get_xticks() if left <= tick <= right]
    if len(ticks) < 2:
        return
    along = (
        np.log(ticks) / math.log(right / left)
        if axes.get_xscale() == "log"
        else np.divide(ticks, right - left)
    )
    widths = np.array([max(map(len, name(tick).splitlines())) + 1 for tick in ticks]) / TICK_CHARACTERS
    anchor = ticks.index(1) if 1 in ticks else 0
    for step in range(1, len(ticks) + 1):
        kept = slice(anchor % step, None, step)
        if all(np.diff(along[kept]) >= (widths[kept][1:] + widths[kept][:-1]) / 2):
            break
    axes.set_xticks(ticks[kept], [name(tick) for tick in ticks[kept]])


def _log_ticks(decades: float) -> Locator:
    """Choose the ticks of a logarithmic axis: the fewer decades it spans, the more ticks in each."""
    if decades < 0.6:
        return MaxNLocator(5, steps=[1, 2, 5, 10])
    if decades < 1:
        return LogLocator(subs=(1, 2, 3, 5, 7), numticks=12)
    if decades < 2.2:
        return LogLocator(subs=(1, 2, 5), numticks=12)
    return LogLocator(subs=(1,), numticks=12)


def _reach_bottom(axes: Axes, locator: Locator) -> None:
    """Lower a logarithmic y axis to a tick at or below all that is drawn, if one is within a factor of 3."""
    low, high = axes.yaxis.get_view_interval()
    ticks_below = [tick for tick in locator.tick_values(low / 3, high) if low / 3 < tick <= axes.dataLim.y0]
    if ticks_below:
        low = min(low, ticks_below[-1])
    axes.set_ylim(bottom=low)


def log_scale(axes: Axes, axis: Axis) -> None:
    """Make `axis` logarithmic, with plain numbers on it. Call it after drawing."""
    if axis is axes.xaxis:
        axes.set_xscale("log")
    else:
        axes.set_yscale("log")
    low, high = axis.get_view_interval()
    locator = _log_ticks(decades=abs(math.log10(high / low)))
    axis.set_major_locator(locator)
    axis.set_minor_locator(NullLocator())
    plain_numbers(axis)
    if axis is axes.yaxis:
        _reach_bottom(axes, locator)
        reach_top(axes)


def reach_top(axes: Axes) -> None:
    """Raise the y axis to the next tick above the data, if that is near, so that a plateau can be read."""
    ticks = axes.get_yticks()
    bottom, top = axes.get_ylim()
    highest = axes.dataLim.y1
    above = min((tick for tick in ticks if tick >= highest), default=top)
    start, end_of_data, end = axes.yaxis.get_transform().transform(np.array([bottom, highest, above]))
    if end - end_of_data <= MAX_HEADROOM * (end - start):
        top = max(top, above)
    axes.set_yticks([tick for tick in ticks if bottom <= tick <= top])
    axes.set_ylim(top=top)


def fit_y_axis(axes: Axes, log: bool = False) -> None:
    """Fit the y axis to all that is drawn: from zero, or on a logarithmic scale."""
    if log:
        log_scale(axes, axes.yaxis)
    else:
        axes.set_ylim(0, axes.dataLim.y1 * 1.08)
        reach_top(axes)


def model_line(
    axes: Axes, x: Sequence[float], y: Sequence[float], name: str = "", colour: str = GREY
) -> None:
    """Draw a peak or a model as a dashed line. Nothing that was measured is dashed."""
    axes.plot(x, y, linestyle="--", linewidth=1.2, color=colour, label=name or None, zorder=3)


def limit_line(axes: Axes, y: float, name: str = "", colour: str = GREY) -> None:
    """Draw a peak as a dashed line right across the plot. An unknown one draws nothing."""
    if math.isfinite(y):
        axes.axhline(y, linestyle="--", linewidth=1.2, color=colour, label=name or None, zorder=3)
        axes.update_datalim([(1, y)], updatex=False)


def legend_key(
    axes: Axes,
    name: str,
    colour: str,
    marker: str = "",
    line: Any = "-",
    hollow: bool = False,
) -> None:
    """Add a legend entry that stands for several lines or bars."""
    key = Line2D(
        [],
        [],
        color=colour,
        marker=marker,
        linestyle=line,
        markersize=6,
        markerfacecolor="white" if hollow else colour,
        label=f" {name}",  # without the space, matplotlib would leave out a name that starts with `_`
    )
    axes.add_line(key)


def _legend_rows(names: Sequence[str]) -> int:
    """How many rows a legend needs. In more than one, every column is as wide as the widest entry."""
    widths = [len(name) + LEGEND_KEY_CHARACTERS for name in names]
    if sum(widths) <= LEGEND_CHARACTERS:
        return 1
    most_columns = max(1, LEGEND_CHARACTERS // max(widths))
    return math.ceil(len(names) / most_columns)


def legend(figure: Figure) -> None:
    """Name everything labelled, once each, below the plot where it hides nothing."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, names = axes.get_legend_handles_labels()
        for handle, name in zip(handles, names, strict=True):
            entries.setdefault(label(name.strip(), 56), handle)
    if not entries:
        return
    rows = _legend_rows(list(entries))
    columns = math.ceil(len(entries) / rows)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, columnspacing=1.2)
    figure.set_figheight(figure.get_figheight() + 0.2 * (rows - 1))
