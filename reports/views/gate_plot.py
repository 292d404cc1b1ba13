"""The gate's section of the report: each series over time, in its noise band."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from warpmeter.record.gate_section import GateSection, Strip
from warpmeter.reports.compare.finding import Finding
from warpmeter.reports.compare.history.judge import HistoryOutcome
from warpmeter.reports.compare.history.steps import NOISE_RUNS
from warpmeter.reports.compare.history.trend import Trend
from warpmeter.reports.format import listed
from warpmeter.reports.render import style
from warpmeter.reports.render.document import Section
from warpmeter.reports.views import findings as view

STRIPS = 12  # in one figure
MOST_FIGURES = 8
STRIP_SHARE = 0.56  # of a strip's height; its caption has the rest
MARKS = {1: ("^", style.BAD, "slower than the band"), -1: ("v", style.GOOD, "faster than the band")}


def _strip(finding: Finding, trend: Trend) -> Strip:
    """The latest runs of a series, and the baseline that each was held to."""
    count = len(trend.past)
    shown = range(count)[-NOISE_RUNS:]
    x = [index - count for index in shown] + [0] * len(trend.now)
    points = [*(trend.past[index] for index in shown), *trend.now]
    starts, baselines = np.transpose(trend.baseline.trace)
    levels = baselines[np.searchsorted(starts, np.add(x, count), side="right") - 1]
    change = trend.change
    cost = "cycles" if change.per_cycle else "time"
    return Strip(
        id=finding.id,
        change=f"{change.ratio.value - 1:+.1%} {cost} (±{change.threshold - 1:.1%})",
        regressed=finding.verdict == "regressed",
        x=x,
        costs=[point.measurement[trend.cost] for point in points],
        levels=levels.tolist(),
        limit=float(trend.limit),
        accepted=[index - count for index in shown if trend.past.accepted[index]],
    )


def section_data(outcome: HistoryOutcome) -> GateSection:
    """Gather what the report's section shows of an outcome, so that it can be drawn without the history."""
    compared = [finding for finding in outcome.findings if finding.change]
    plotted = compared
    if len(compared) > STRIPS * MOST_FIGURES:
        watched = [finding for finding in compared if finding.gates or finding.verdict != "unchanged"]
        plotted = watched[: STRIPS * MOST_FIGURES]
    verdict = view.first_line(outcome)
    failing = [f"{each.id} ({view.change_in_words(each)})" for each in outcome.findings if each.fails]
    if failing:
        verdict += f" At fault: {listed(failing, 3)}."
    answer = [verdict, view.second_line(outcome), *outcome.notes]
    if len(plotted) < len(compared):
        answer.append(
            f"The plots show {len(plotted)} of {len(compared)} series: those that moved, then those that can "
            "fail the gate. The table has them all."
        )
    columns, rows = view.table(outcome.findings if compared else [])
    return GateSection(
        answer=[paragraph for paragraph in answer if paragraph],
        columns=tuple(columns),
        rows=rows,
        strips=[_strip(finding, outcome.trends[finding.id]) for finding in plotted],
    )


def _draw(axes: Axes, bottom: int, strip: Strip) -> None:
    """Draw one strip above `bottom`, on a scale of its own."""
    x = np.array(strip.x)
    costs = np.array(strip.costs)
    levels = np.array(strip.levels)
    lines = np.array([costs, levels + strip.limit, levels - strip.limit])
    y, upper, lower = bottom + STRIP_SHARE * (lines - lines.min()) / np.ptp(lines)
    axes.fill_between(x, lower, upper, step="mid", color=style.FAINT, linewidth=0, label="noise band")
    earlier = np.sum(x < 0)
    axes.plot(x[: earlier + 1], y[: earlier + 1], color=style.GREY, linewidth=1.2)
    axes.plot(x[earlier:], y[earlier:], "o", color=style.INK, markersize=3.5)
    for side, (marker, shade, name) in MARKS.items():
        is_beyond = side * (costs - levels) > strip.limit
        if is_beyond.any():
            axes.plot(x[is_beyond], y[is_beyond], marker, color=shade, markersize=5.5, label=name)
    if strip.accepted:
        top = bottom + STRIP_SHARE
        axes.vlines(strip.accepted, bottom, top, color=style.INK, linewidth=1, label="accepted")

    caption = {"y": bottom + STRIP_SHARE + 0.12, "transform": axes.get_yaxis_transform(), "size": 8}
    axes.text(x=0, s=style.label(strip.id, 50), in_layout=False, **caption)  # type: ignore[arg-type]
    shade = style.BAD if strip.regressed else style.GREY
    axes.text(x=1, s=strip.change, ha="right", color=shade, in_layout=False, **caption)  # type: ignore[arg-type]


def _figure(title: str, strips: Sequence[Strip]) -> Figure:
    caption = (
        "Each strip is one benchmark, with this run on the right. Inside the grey band, a change is noise."
    )
    figure, axes = style.new_plot(
        title, "runs before this one", height_in=1.2 + 0.55 * len(strips), caption=caption
    )
    for index, strip in enumerate(strips):
        _draw(axes, -index, strip)
    axes.set(ylim=(0.85 - len(strips), 1), yticks=[])
    axes.grid(visible=False)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda runs, _: f"{abs(runs):.0f}"))
    style.legend(figure)
    return figure


def section(gate: GateSection) -> Section:
    pages = [gate.strips[start : start + STRIPS] for start in range(0, len(gate.strips), STRIPS)]
    figures = []
    for number, page in enumerate(pages, 1):
        title = "Cost over time; up is slower"
        if len(pages) > 1:
            title += f" ({number} of {len(pages)})"
        figures.append(_figure(title, page))
    table = pd.DataFrame(gate.rows, columns=list(gate.columns))
    question = "Has anything changed since earlier runs?"
    return Section("history", question, gate.answer, figures=figures, table=table)
