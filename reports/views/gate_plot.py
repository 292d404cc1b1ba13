"""The gate's section of the report: each series over time, in its noise band."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from warpmeter.reports.format import listed
from warpmeter.reports.gate.judge import Finding, Outcome
from warpmeter.reports.gate.steps import NOISE_RUNS
from warpmeter.reports.gate.trend import Trend
from warpmeter.reports.render import style
from warpmeter.reports.render.document import Section
from warpmeter.reports.views import gate_text as text

STRIPS = 12  # in one figure
MOST_FIGURES = 8
STRIP_SHARE = 0.56  # of a strip's height; its caption has the rest
MARKS = {1: ("^", style.BAD, "slower than the band"), -1: ("v", style.GOOD, "faster than the band")}


def _strip(axes: Axes, bottom: int, finding: Finding, found: Trend) -> None:
    """One series on a scale of its own. The runs being judged stand at 0."""
    past, limit = range(len(found.past))[-NOISE_RUNS:], found.limit
    x = np.minimum(np.arange(len(past) + len(found.now)) - len(past), 0)
    costs = np.array([point.reading[found.cost] for point in (*(found.past[at] for at in past), *found.now)])
    starts, baselines = np.transpose(found.baseline.trace)
    levels = baselines[np.searchsorted(starts, x + len(found.past), side="right") - 1]
    low, high = min(costs.min(), levels.min() - limit), max(costs.max(), levels.max() + limit)
    y, upper, lower = bottom + STRIP_SHARE * (np.array([costs, levels + limit, levels - limit]) - low) / (
        high - low
    )

    axes.fill_between(x, lower, upper, step="mid", color=style.FAINT, linewidth=0, label="noise band")
    device, *parts = finding.benchmark.id.split("/")
    colour = style.colour(device, "numba" if "numba" in parts else "cupy")
    axes.plot(x[: len(past) + 1], y[: len(past) + 1], color=colour, linewidth=1.2)
    axes.plot(x[len(past) :], y[len(past) :], "o", color=colour, markersize=3.5)
    for side, (marker, shade, name) in MARKS.items():
        if (beyond := side * (costs - levels) > limit).any():
            axes.plot(x[beyond], y[beyond], marker, color=shade, markersize=5.5, label=name)
    if accepted := [at - len(found.past) for at in past if found.past.accepted[at]]:
        axes.vlines(accepted, bottom, bottom + STRIP_SHARE, color=style.INK, linewidth=1, label="accepted")

    name, _, change, detectable, _ = text.cells(finding)
    caption = {"y": bottom + STRIP_SHARE + 0.12, "transform": axes.get_yaxis_transform(), "size": 8}
    axes.text(x=0, s=style.label(name, 50), in_layout=False, **caption)  # type: ignore[arg-type]
    shade = style.BAD if finding.verdict == "regressed" else style.GREY
    axes.text(x=1, s=f"{change} (±{detectable})", ha="right", color=shade, in_layout=False, **caption)  # type: ignore[arg-type]


def _figure(title: str, strips: Sequence[tuple[Finding, Trend]]) -> Figure:
    figure, axes = style.new_plot(title, "runs before this one", height_in=1.2 + 0.55 * len(strips))
    for index, (finding, found) in enumerate(strips):
        _strip(axes, -index, finding, found)
    axes.set(ylim=(0.85 - len(strips), 1), yticks=[])
    axes.grid(visible=False)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda runs, _: f"{abs(runs):.0f}"))
    style.legend(figure)
    return figure


def section(outcome: Outcome) -> Section:
    compared = [(finding, finding.trend) for finding in outcome.findings if finding.trend]
    watched = [(f, found) for f, found in compared if f.gates or f.verdict != "unchanged"]
    strips = (compared if len(compared) <= STRIPS * MOST_FIGURES else watched)[: STRIPS * MOST_FIGURES]
    pages = [strips[start : start + STRIPS] for start in range(0, len(strips), STRIPS)]
    figures = [
        _figure("Cost over time; up is slower" + f" ({number} of {len(pages)})" * (len(pages) > 1), page)
        for number, page in enumerate(pages, 1)
    ]
    answer = text.paragraphs(outcome)
    if failing := [
        f"{f.benchmark.id} ({text.cells(f)[2] or f.verdict})" for f in outcome.findings if f.fails
    ]:
        answer[0] += f" At fault: {listed(failing, 6)}."
    if len(strips) < len(compared):
        answer.append(
            f"The plots show {len(strips)} of {len(compared)} series: those that moved, then those that can "
            "fail the gate. The table has them all."
        )
    return Section(
        "history",
        "Has anything changed since earlier runs?",
        answer,
        figures=figures,
        table=pd.DataFrame(map(text.cells, outcome.findings if compared else ()), columns=list(text.COLUMNS)),
    )
