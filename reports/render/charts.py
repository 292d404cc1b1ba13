"""The two kinds of plot that most sections need: curves over a parameter, and bars."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from itertools import cycle, pairwise
from typing import Literal, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from warpmeter.record import Result
from warpmeter.reports.analysis.rows import Row, Rows, Unmeasured, source_name
from warpmeter.reports.format import Estimate, binary, number, scale
from warpmeter.reports.render import style

CHARACTER_SHARE = 0.021  # of a plot's width, for each character of a bar's text
MAX_TEXT_SHARE = 0.8
LOG_MARGIN = 0.12  # before the lowest dot, as a share of the data's range
# How much longer than its data a bar plot's axis is.
MIN_STRETCH = 1.15
MAX_STRETCH = 1.5
Point = tuple[float, Estimate]


def line(
    axes: Axes, points: Sequence[Point], colour: str, name: str, variant: int = 0, under: bool = False
) -> None:
    """Draw medians as a line, and their intervals as a band. Variants differ by marker and stroke.

    A line drawn `under` is wider, so that it still shows where another coincides with it.
    """
    points = sorted(points, key=lambda point: point[0])
    x = [position for position, _ in points]
    lows = [estimate.low for _, estimate in points]
    highs = [estimate.high for _, estimate in points]
    axes.fill_between(x, lows, highs, color=colour, alpha=0.2, linewidth=0)
    marker_size = 5 if len(points) < 20 else 2.5
    axes.plot(
        x,
        [estimate.value for _, estimate in points],
        color=colour,
        label=name,
        linewidth=3.6 if under else 1.5,
        linestyle="-" if under else style.STROKES[variant % len(style.STROKES)],
        zorder=1.9 if under else 2,
        marker=style.MARKERS[variant % len(style.MARKERS)],
        markersize=marker_size + 2.5 if under else marker_size,
        markerfacecolor="white" if variant % 2 else colour,
    )


def series_name(rows: Rows, result: Result) -> str:
    """A result's device and front end, for a legend. Where the CPU is all that there is, it needs none."""
    return source_name(rows.run, result) if rows.run.gpus else ""


def _typical_value(rows: Sequence[Row], log: bool) -> float:
    """The value by which to choose an axis's unit: the largest, or the middle of a logarithmic axis."""
    values = [row.result.value for row in rows]
    if log:
        return math.sqrt(min(values)) * math.sqrt(max(values))
    return max(values)


class Sweep(NamedTuple):
    """The parameter on a curve's x axis."""

    parameter: str
    label: str
    scale: Literal["linear", "powers", "bytes", "count"] = "powers"


@dataclass(frozen=True)
class Curve:
    """A plot of one benchmark over one parameter. Call it with rows to draw it.

    A comparison of runs overlays its own lines, between `start` and `finish`.
    """

    title: str
    name: str | tuple[str, ...]
    x: Sweep
    y_label: str = "throughput"
    _: KW_ONLY
    caption: str
    on: str = ""  # "gpu" or "cpu"; both by default
    where: Mapping[str, object] = field(default_factory=dict)
    log_y: bool = False
    variant: Callable[[Row], str] = lambda row: ""  # names a row's line, where a device has several
    models: Callable[[Axes, Rows, float], None] | None = None  # gets the divisor of the y values

    def select(self, rows: Rows) -> Rows:
        """The rows that this curve plots."""
        return rows.on(self.on).where(name=self.name, **self.where)

    def start(self, rows: Sequence[Row], title: str = "", caption: str = "") -> tuple[Figure, Axes, float]:
        """Make an empty plot that suits `rows`, and give the divisor of its y values too."""
        if len({row[self.x.parameter] for row in rows}) < 2:
            raise Unmeasured(self.name)
        divisor, unit = scale(_typical_value(rows, self.log_y), rows[0].result.unit)
        figure, axes = style.new_plot(
            title or self.title,
            x_label=self.x.label,
            y_label=f"{self.y_label} ({unit})",
            caption=caption or self.caption,
        )
        return figure, axes, divisor

    def points(self, rows: Rows, divisor: float) -> list[Point]:
        """Each row's place in the plot."""
        return [(row[self.x.parameter], row.estimate / divisor) for row in rows]

    def finish(self, figure: Figure, axes: Axes, rows: Sequence[Row]) -> Figure:
        """Fit the axes to the lines that were drawn, and add the legend."""
        x_axis(axes, sorted({row[self.x.parameter] for row in rows}), self.x.scale)
        style.fit_y_axis(axes, log=self.log_y)
        style.legend(figure)
        return figure

    def _draw_lines(self, axes: Axes, rows: Rows, divisor: float) -> None:
        """Draw a line for each device, front end and variant.

        Each variant of each device has a marker of its own, which its front ends share.
        """
        marker_order = list(rows.groups(lambda row: (row.result.device, self.variant(row))))
        sources = rows.groups(lambda row: (row.result.device, row.result.frontend))
        for (device, frontend), source in sources.items():
            on_device = rows.where(device=device)
            colour_order = list(on_device.groups(self.variant))
            for variant, series in source.groups(self.variant).items():
                names = [series_name(rows, series.chosen[0].result), variant]
                line(
                    axes,
                    self.points(series, divisor),
                    colour=style.colour(device, frontend, colour_order.index(variant)),
                    name=", ".join(name for name in names if name),
                    variant=marker_order.index((device, variant)),
                    under=frontend == "numba" and len(source) < len(on_device),
                )

    def __call__(self, rows: Rows) -> Figure:
        rows = self.select(rows)
        figure, axes, divisor = self.start(rows.chosen)
        self._draw_lines(axes, rows, divisor)
        if self.models:
            for device in rows.devices():
                with suppress(Unmeasured):
                    self.models(axes, device.lead_frontend(), divisor)
        return self.finish(figure, axes, rows.chosen)


def _are_few_and_apart(values: Sequence[float]) -> bool:
    """Whether each of these sorted values has room for a tick of its own on a linear axis."""
    least_gap = min(after - before for before, after in pairwise(values))
    return len(values) < 10 and values[-1] - values[0] <= 20 * least_gap


def _powers_of_two(low: float, high: float, most: int) -> list[float]:
    """Up to `most` evenly spaced powers of two from `low` to `high`, or those ends if too few lie between."""
    first = math.ceil(math.log2(low))
    last = math.floor(math.log2(high))
    step = max(1, math.ceil((last - first + 1) / most))
    if step > 1 and step % 2:
        step += 1  # sweeps of sizes go in fours
    powers = sorted(2.0**exponent for exponent in range(last, first - 1, -step))
    return powers if len(powers) > 1 else [low, high]


def x_axis(axes: Axes, values: Sequence[float], kind: str) -> None:
    """Give the x axis ticks that a reader can name: powers of two, as KiB and MiB for sizes.

    `values` are sorted, and `kind` is a `Sweep.scale`.
    """
    if kind == "linear":
        if _are_few_and_apart(values):
            axes.set_xticks(values, [number(value) for value in values])
        return
    if kind == "powers":
        ticks = _powers_of_two(values[0], values[-1], most=10)
        names = [number(tick) for tick in ticks]
    else:
        ticks = _powers_of_two(values[0], values[-1], most=6)
        unit = "B" if kind == "bytes" else ""
        names = [binary(tick, unit) for tick in ticks]
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, names)
    axes.xaxis.set_minor_locator(NullLocator())


@dataclass(frozen=True)
class Bar:
    """One bar of a `bar_plot`."""

    category: str  # its name on the y axis; bars of one category lie together
    series: str  # its name in the legend, if any
    colour: str
    estimate: Estimate
    text: str  # written beside it
    limit: float = math.nan  # where a dashed mark goes, such as the datasheet's figure


class _ValueAxis(NamedTuple):
    """The x axis of a bar plot."""

    left: float
    right: float
    log: bool

    def share(self, value: float) -> float:
        """Where a value lies, as a share of the plot's width."""
        if self.log:
            return math.log(max(value, self.left) / self.left) / math.log(self.right / self.left)
        return value / self.right


def _text_share(bar: Bar) -> float:
    """The share of a plot's width that a bar's text takes."""
    return CHARACTER_SHARE * (len(bar.text) + 1)


def _value_axis(bars: Sequence[Bar], log: bool) -> _ValueAxis:
    """An axis that holds every interval and every limit, and goes on only as far as some bar's text needs."""
    ends = []
    for bar in bars:
        ends += [end for end in (bar.estimate.low, bar.estimate.high, bar.limit) if 0 < end < math.inf]
    lowest = min(ends)
    highest = max(ends)
    if log:
        left = lowest / max(highest / lowest, 2) ** LOG_MARGIN
        tight = _ValueAxis(left=left, right=max(highest, 1.4 * left), log=True)
    else:
        tight = _ValueAxis(left=0, right=highest, log=False)
    stretch = MIN_STRETCH
    for bar in bars:
        needed = min(_text_share(bar), MAX_TEXT_SHARE)
        if tight.share(bar.estimate.low) < needed * MAX_STRETCH:  # its text may not fit on its left
            is_before_limit = (
                0 <= tight.share(bar.limit) - tight.share(bar.estimate.high) < needed * MAX_STRETCH
            )
            stretch = max(
                stretch, tight.share(bar.limit if is_before_limit else bar.estimate.high) / (1 - needed)
            )
    stretch = min(stretch, MAX_STRETCH)
    if log:
        return tight._replace(right=tight.left * (tight.right / tight.left) ** stretch)
    return tight._replace(right=highest * stretch)


def _draw_bars(axes: Axes, bars_by_y: Mapping[float, Bar], axis: _ValueAxis) -> None:
    """Draw the bars from zero, with a legend entry for each series."""
    bars = bars_by_y.values()
    values = [bar.estimate.value for bar in bars]
    axes.barh(list(bars_by_y), values, height=0.9, color=[bar.colour for bar in bars])
    axes.set_xlim(axis.left, axis.right)
    axes.locator_params(axis="x", nbins=5)
    style.plain_numbers(axes.xaxis)
    for series, colour in _series_colours(bars_by_y).items():
        style.legend_key(axes, series, colour, marker="s", line="")


def _draw_dots(axes: Axes, bars_by_y: Mapping[float, Bar], axis: _ValueAxis) -> None:
    """Draw dots in place of bars, on a logarithmic axis, with a marker and a legend entry for each series."""
    bars = bars_by_y.values()
    series_names = dict.fromkeys(bar.series for bar in bars)
    markers = dict(zip(series_names, cycle(style.MARKERS), strict=False))
    values = [bar.estimate.value for bar in bars]
    axes.hlines(list(bars_by_y), axis.left, values, colors=style.FAINT, linewidth=1, zorder=1)
    for y, bar in bars_by_y.items():
        axes.plot(bar.estimate.value, y, markers[bar.series], color=bar.colour, markersize=6, zorder=3)
    axes.set_xlim(axis.left, axis.right)
    style.log_scale(axes, axes.xaxis)
    for series, colour in _series_colours(bars_by_y).items():
        style.legend_key(axes, series, colour, marker=markers[series], line="")


def _series_colours(bars_by_y: Mapping[float, Bar]) -> dict[str, str]:
    return {bar.series: bar.colour for bar in bars_by_y.values() if bar.series}


def _write_text(axes: Axes, y: float, bar: Bar, axis: _ValueAxis) -> None:
    """Write a bar's text beside its end, on whichever side keeps it clear of the limit's mark."""
    text_share = _text_share(bar)
    is_too_long = axis.share(bar.estimate.high) + text_share > 1
    limit_is_in_the_way = 0 <= axis.share(bar.limit) - axis.share(bar.estimate.high) < text_share
    fits_on_the_left = axis.share(bar.estimate.low) > text_share
    if (limit_is_in_the_way or is_too_long) and fits_on_the_left:
        x = bar.estimate.low
        align = "right"
        colour = style.INK if axis.log else style.text_on(bar.colour)
    else:
        x = bar.limit if limit_is_in_the_way else bar.estimate.high
        align = "left"
        colour = style.INK
    axes.annotate(
        bar.text,
        (x, y),
        xytext=(5 if align == "left" else -5, -0.5),
        textcoords="offset points",
        ha=align,
        va="center",
        size=9,
        color=colour,
    )


def _mark_limits(axes: Axes, bars_by_y: Mapping[float, Bar], name: str) -> None:
    """Draw one dashed line if all bars have the same limit, or else a dashed mark for each that has one."""
    limits = {y: bar.limit for y, bar in bars_by_y.items() if math.isfinite(bar.limit)}
    distinct = set(limits.values())
    if len(limits) == len(bars_by_y) and len(distinct) == 1:
        label = f" {name}" if name else ""
        axes.axvline(distinct.pop(), color=style.INK, linestyle="--", linewidth=1, label=label)
    elif limits:
        starts = [y - 0.55 for y in limits]
        ends = [y + 0.55 for y in limits]
        axes.vlines(list(limits.values()), starts, ends, colors=style.INK, linestyles="dashed", linewidth=1)
        style.legend_key(axes, name, style.INK, line="--")


def _name_categories(axes: Axes, bars_by_y: Mapping[float, Bar]) -> None:
    """Name each category on the y axis, in two lines at most, level with the middle of its bars."""
    places: dict[str, list[float]] = {}
    for y, bar in bars_by_y.items():
        places.setdefault(bar.category, []).append(y)
    middles = [sum(ys) / len(ys) for ys in places.values()]
    names = [textwrap.fill(style.label(name, 52), 26, max_lines=2, placeholder="…") for name in places]
    axes.set_yticks(middles, names)


def _place_bars(bars: Sequence[Bar]) -> dict[float, Bar]:
    """Give each bar its y: grouped by category, with half a bar's space between two categories."""
    categories = list(dict.fromkeys(bar.category for bar in bars))
    grouped = sorted(bars, key=lambda bar: categories.index(bar.category))
    return {index + 0.5 * categories.index(bar.category): bar for index, bar in enumerate(grouped)}


def bar_plot(
    title: str,
    x_label: str,
    bars: Sequence[Bar],
    limit_name: str = "",
    log: bool = False,
    *,
    caption: str,
    tick_name: Callable[[float], str] = style.plain_number,
) -> Figure:
    """Plot horizontal bars, each with its interval and its text. On a log scale, dots stand for them."""
    if not bars:
        raise Unmeasured(title)
    bars_by_y = _place_bars(bars)
    last_y = max(bars_by_y)
    figure, axes = style.new_plot(title, x_label, height_in=max(2.4, 1.55 + 0.18 * last_y), caption=caption)
    axis = _value_axis(bars, log)
    if log:
        _draw_dots(axes, bars_by_y, axis)
    else:
        _draw_bars(axes, bars_by_y, axis)
    lows = [bar.estimate.low for bar in bars_by_y.values()]
    highs = [bar.estimate.high for bar in bars_by_y.values()]
    axes.hlines(list(bars_by_y), lows, highs, colors=style.INK, linewidth=1)
    for y, bar in bars_by_y.items():
        _write_text(axes, y, bar, axis)
    _mark_limits(axes, bars_by_y, limit_name)
    _name_categories(axes, bars_by_y)
    style.space_out_x_ticks(axes, tick_name)
    margin = max(0.8, 2.2 - last_y / 2)
    axes.set_ylim(last_y + margin, -margin)
    axes.grid(axis="y", visible=False)
    style.legend(figure)
    return figure


def _ratio_tick(ratio: float) -> str:
    return f"{number(ratio)}x" if ratio >= 1 else f"{number(1 / ratio)}x\nslower"


def ratio_plot(title: str, bars: Sequence[Bar], base: str, caption: str) -> Figure:
    """Plot ratios of speed on a logarithmic axis, with the base's line at 1."""
    x_label = f"speed against {style.label(base)}"
    return bar_plot(title, x_label, bars, log=True, caption=caption, tick_name=_ratio_tick)


def bar(rows: Rows, row: Row, category: str, estimate: Estimate, text: str, limit: float = math.nan) -> Bar:
    """A bar in the colour of the row's device and front end."""
    return Bar(
        category=category,
        series=series_name(rows, row.result),
        colour=style.colour(row.result.device, row.result.frontend),
        estimate=estimate,
        text=text,
        limit=limit,
    )


@dataclass(frozen=True)
class Bars:
    """A plot of benchmarks side by side, each against its peak if known. Call it with rows to draw it."""

    title: str
    names: tuple[str, ...]
    x_label: str
    category: Callable[[Row], str]
    _: KW_ONLY
    caption: str
    on: str = ""  # "gpu" or "cpu"; both by default
    where: Mapping[str, object] = field(default_factory=dict)
    log: bool = False
    datasheet: bool = False  # whether to mark that, where there is one, and not the peak

    def __call__(self, rows: Rows) -> Figure:
        rows = rows.on(self.on).where(name=self.names, **self.where)
        if not rows:
            raise Unmeasured(self.title)
        typical = _typical_value(rows.chosen, self.log)
        divisor, _ = scale(typical, rows.chosen[0].result.unit)
        units = " or ".join(dict.fromkeys(scale(typical, row.result.unit)[1] for row in rows))
        mark_datasheet = self.datasheet and any(row.has_datasheet for row in rows)
        bars = []
        for row in sorted(rows, key=lambda row: self.names.index(row.result.name)):
            shown = row.estimate / divisor
            limit = row.datasheet if mark_datasheet else row.peak
            bars.append(bar(rows, row, self.category(row), shown, text=str(shown), limit=limit / divisor))
        return bar_plot(
            self.title,
            f"{self.x_label} ({units})",
            bars,
            limit_name="the datasheet" if mark_datasheet else "theoretical peak at the measured clock",
            log=self.log,
            caption=self.caption,
        )
