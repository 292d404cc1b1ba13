"""The largest gap between the datasheet and a measurement, and what it is made of."""

import math
from typing import NamedTuple

from matplotlib.figure import Figure

from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.notices import throttle_words
from warpmeter.reports.analysis.rows import Row, Rows, Unmeasured
from warpmeter.reports.format import number, percent, scale
from warpmeter.reports.render import style
from warpmeter.reports.render.document import Section

NO_LOSS_FACTOR = 0.995  # a factor of this or more is no loss


class LargestGap(NamedTuple):
    """The headline result of one GPU that is furthest below its datasheet."""

    gpu: Rows
    label: str
    row: Row


class WaterfallBar(NamedTuple):
    """One bar of a waterfall plot, which reaches from the level before a step to the level after it."""

    name: str
    before: float
    after: float
    colour: str
    text: str


def factors(row: Row) -> dict[str, float]:
    """The factors that lead from the datasheet to the measurement, by name."""
    return {"SMs": row.sm_factor, "clock": row.clock_factor, "per cycle": row.efficiency}


def losses(row: Row) -> dict[str, float]:
    """The factors that lower the result, the largest loss first."""
    lowering = [(name, factor) for name, factor in factors(row).items() if factor < NO_LOSS_FACTOR]
    return dict(sorted(lowering, key=lambda loss: loss[1]))


def _clock_loss(row: Row) -> str:
    """Say how far the clock fell, and why if NVML gave a reason."""
    change = f"from {number(row.theory.datasheet_clock_mhz)} to {number(round(row.peak_clock_mhz, -1))} MHz"
    if "power_cap" in row.result.throttle_reasons and row.theory.clock == "SM":
        return f"the power limit cut the clock {change}"
    clock = "memory clock" if row.theory.clock == "memory" else "clock"
    if reasons := throttle_words(row):
        return f"the {clock} fell {change} ({reasons})"
    return f"the {clock} fell {change}"


def cause(row: Row) -> str:
    """The largest loss as the end of a sentence, `, mostly because ...`, or nothing if there is no loss."""
    largest = next(iter(losses(row)), None)
    if largest is None:
        return ""
    if largest == "SMs":
        reason = f"this GPU has only {percent(row.sm_factor)} of the datasheet's SMs"
    elif largest == "clock":
        reason = _clock_loss(row)
    elif row.bound == "dram":
        reason = f"the memory bus carries data in {percent(row.efficiency)} of its cycles"
    else:
        reason = f"it does {percent(row.efficiency)} of the work that a cycle allows"
    return f", mostly because {reason}"


def against_datasheet(row: Row) -> str:
    """A result beside its datasheet: `690 TFLOP/s of the datasheet's 989`."""
    divisor, _ = scale(row.result.value, row.result.unit)
    return f"{row} of {row.whose_datasheet} {number(row.datasheet / divisor)}"


def _largest_gaps(analysis: Analysis) -> list[LargestGap]:
    """The largest gap of each model of GPU, on any GPU of it, among the peaks whose factors are known."""
    gaps = []
    for gpu in analysis.gpus:
        candidates = [
            LargestGap(analysis.judged.where(device=each.device), label, row)
            for each in analysis.run.identical_to(gpu.gpu)
            for label, row in analysis.reliable_headlines(each.device).items()
            if row.saturates and math.isfinite(row.efficiency)
        ]
        if candidates:
            gaps.append(min(candidates, key=lambda gap: gap.row.of_datasheet.value))
    return gaps


def gaps_in_words(analysis: Analysis) -> list[str]:
    """A sentence on the largest gap of each model of GPU."""
    sentences = []
    for gpu, label, row in _largest_gaps(analysis):
        if row.of_datasheet.value < NO_LOSS_FACTOR:
            sentence = f"The largest gap is in {label}: {against_datasheet(row)}{cause(row)}."
        else:
            sentence = f"There is no gap, even in {label}: {against_datasheet(row)}."
        sentences.append(f"{gpu.who}: {sentence}" if len(analysis.run.gpus) > 1 else sentence)
    return sentences


def _signed_percent(factor: float) -> str:
    """A factor as a change, to a tenth of a point: `+8.2%`, `-24%` or `0%`."""
    change = round(factor - 1, 3)
    if change == 0:  # which may be a negative zero
        return "0%"
    return f"+{percent(change)}" if change > 0 else percent(change)


def _waterfall_bars(row: Row, divisor: float) -> list[WaterfallBar]:
    """The datasheet, a step for each factor, and the measurement."""
    level = row.datasheet / divisor
    bars = [WaterfallBar("datasheet", before=0, after=level, colour=style.GREY, text=number(level))]
    for name, factor in factors(row).items():
        after = level * factor
        colour = style.GOOD if after > level else style.BAD
        bars.append(
            WaterfallBar(name, before=level, after=after, colour=colour, text=_signed_percent(factor))
        )
        level = after
    measured = row.estimate / divisor
    colour = style.colour(row.result.device)
    bars.append(WaterfallBar("measured", before=0, after=measured.value, colour=colour, text=str(measured)))
    return bars


def _waterfall(gap: LargestGap) -> Figure:
    """Plot the steps from the datasheet to the measurement."""
    divisor, unit = scale(gap.row.result.value, gap.row.result.unit)
    figure, axes = style.new_plot(
        f"{gap.gpu.who} {gap.label}, from datasheet to measured",
        y_label=unit,
        height_in=2.6,
        caption="From left to right, each step shows how much one cause takes off the datasheet's figure.",
    )
    bars = _waterfall_bars(gap.row, divisor)
    half_width = 0.35
    right_edge = len(bars) - 1 + half_width
    for x, bar in enumerate(bars):
        axes.bar(x, bar.after - bar.before, width=2 * half_width, bottom=bar.before, color=bar.colour)
        top = max(bar.before, bar.after)
        axes.annotate(bar.text, (x, top), xytext=(0, 3), textcoords="offset points", ha="center")
        # A thin line carries the level over to the next bar.
        line_end = min(x + 1 - half_width, right_edge)
        axes.plot([x - half_width, line_end], [bar.after, bar.after], color=style.GREY, linewidth=0.8)
    axes.set_xticks(range(len(bars)), [bar.name for bar in bars])
    axes.set_ylim(0, 1.15 * max(bar.after for bar in bars))
    axes.grid(axis="x", visible=False)
    return figure


def gap_section(analysis: Analysis) -> Section:
    """The section on each model's largest gap. Without a gap whose factors are known, it is `Unmeasured`."""
    gaps = _largest_gaps(analysis)
    if not gaps:
        raise Unmeasured("factors")
    return Section(
        name="gap",
        question="What is the largest gap, and why?",
        answer=gaps_in_words(analysis),
        figures=[_waterfall(gap) for gap in gaps],
    )
