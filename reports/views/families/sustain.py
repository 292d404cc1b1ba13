"""Peak load over time: burst against sustained, with clock, power and temperature."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from warpmeter.record.model import is_too_wide
from warpmeter.reports.analysis.rows import Row, Rows, Unmeasured
from warpmeter.reports.format import Estimate, listed, number, percent, quantity, scale
from warpmeter.reports.render import style
from warpmeter.reports.views.question import Question
from warpmeter.stats import median_interval

BURST_S = 1.0
SUSTAINED_SHARE = 0.25  # the end of the run that counts as sustained
MAX_PLOTTED_POINTS = 200
GetReadings = Callable[[Row], Sequence[float | None]]  # one for each sample, and None where it was not read


def _load(rows: Rows) -> Row:
    """Find one device's sustained load."""
    return rows.get("peak" if rows.device == "cpu" else "load")


def _rates(row: Row) -> list[float]:
    return [1 / seconds if seconds > 0 else math.nan for seconds in row.result.samples_s]


def _clocks_mhz(row: Row) -> Sequence[float]:
    return row.result.clocks_mhz


def _traced(name: str) -> GetReadings:
    """Make a getter of one list in a row's trace."""
    return lambda row: row["trace"].get(name) or []


def _timed_readings(row: Row, get_readings: GetReadings) -> list[tuple[float, float]]:
    """Pair each reading that was taken with its time in seconds. Raises `Unmeasured` if there is none."""
    times_s = _traced("time_s")(row)
    readings = [
        (time_s, value)
        for time_s, value in zip(times_s, get_readings(row), strict=False)
        if time_s is not None and value and math.isfinite(value)
    ]
    if not readings:
        raise Unmeasured("trace")
    return readings


def _burst_and_sustained(row: Row, get_readings: GetReadings) -> tuple[Estimate, Estimate]:
    """Return the median reading at the start of the load, and at its end."""
    readings = _timed_readings(row, get_readings)
    start_s, _ = readings[0]
    end_s, _ = readings[-1]
    sustained_s = SUSTAINED_SHARE * abs(end_s - start_s)
    burst = [value for time_s, value in readings if time_s <= start_s + min(BURST_S, sustained_s)]
    sustained = [value for time_s, value in readings if time_s >= end_s - sustained_s]
    return Estimate(*median_interval(burst)), Estimate(*median_interval(sustained))


def _throughput(rows: Rows) -> str:
    row = _load(rows)
    burst, sustained = _burst_and_sustained(row, _rates)
    end_s, _ = _timed_readings(row, _rates)[-1]
    sentence = f"After {number(round(end_s, 1))} s it sustains {quantity(sustained, 'GFLOP/s')}"
    if any(is_too_wide(each.low, each.high) for each in (burst, sustained)):
        return f"{sentence}, but the rate varies too much to compare that with its start."
    if not sustained.differs(burst, by=0):
        return f"{sentence}, with no clear change from its start."
    if sustained.value > burst.value:
        return f"{sentence}, up from {quantity(burst, 'GFLOP/s')} at its start."
    return f"{sentence}, {percent(sustained / burst)} of its burst of {quantity(burst, 'GFLOP/s')}."


def _clock(rows: Rows) -> str:
    burst, sustained = _burst_and_sustained(_load(rows), _clocks_mhz)
    return f"The clock began at {burst} MHz and ended at {sustained}."


def _dram_bandwidth(rows: Rows) -> str:
    _, sustained = _burst_and_sustained(_load(rows), _traced("dram_gbps"))
    return f"Between spells of that load, DRAM gives {sustained} GB/s."


def _power(rows: Rows) -> str:
    """State the power, with the rate per watt only where the reading is this work's own."""
    row = _load(rows)
    gpu = rows.run.gpu(rows.device)
    of_limit = ""
    if gpu and gpu.board.power_limit_w:
        of_limit = f" of its limit of {number(gpu.board.power_limit_w)} W"
    if row.power_w > 0:
        return f"It draws {number(row.power_w)} W{of_limit}, for {number(row.per_joule)} GFLOP/s per watt."
    _, sustained_w = _burst_and_sustained(row, _traced("power_w"))
    return f"It draws {sustained_w} W{of_limit}."


def _temperature(rows: Rows) -> str:
    readings = _timed_readings(_load(rows), _traced("temperature_c"))
    hottest_c = max(value for _, value in readings)
    return f"The temperature reached {hottest_c:.0f} C."


def _throttling(rows: Rows) -> str:
    samples = [reasons for reasons in _load(rows)["trace"].get("throttle", []) if reasons is not None]
    if not samples:
        return ""
    reasons = dict.fromkeys(reason for sample in samples for reason in sample if reason)
    if not reasons:
        return "Nothing throttled it."
    shares = []
    for reason in reasons:
        throttled = [sample for sample in samples if reason in sample]
        shares.append(f"{reason.replace('_', ' ')} in {percent(len(throttled) / len(samples))}")
    return f"The clock was held back by {listed(shares)} of the samples."


def _draw_readings(axes: Axes, readings: NDArray[np.float64], colour: str, label: str) -> None:
    """Draw (time, value) pairs in bins, with a line through their medians and a band over their range."""
    bins = np.array_split(readings, min(len(readings), MAX_PLOTTED_POINTS))
    times_s = [np.median(pairs[:, 0]) for pairs in bins]
    values = [pairs[:, 1] for pairs in bins]
    lowest = [in_bin.min() for in_bin in values]
    highest = [in_bin.max() for in_bin in values]
    axes.fill_between(times_s, lowest, highest, color=colour, alpha=0.2, lw=0)
    axes.plot(times_s, [np.median(in_bin) for in_bin in values], color=colour, label=label)


@dataclass(frozen=True, kw_only=True)
class TracePlot:
    """A plot of one reading over time, with a line for every device of a kind."""

    kind: str  # "gpu" or "cpu"
    what: str
    unit: str
    get_readings: GetReadings

    def __call__(self, rows: Rows) -> Figure:
        traces = []
        for device in rows.on(self.kind).devices():
            with suppress(Unmeasured):
                traces.append((device, np.array(_timed_readings(_load(device), self.get_readings))))
        if not traces:
            raise Unmeasured(self.what)
        highest = max(readings[:, 1].max() for _, readings in traces)
        divisor, unit = scale(highest, self.unit)
        figure, axes = style.new_plot(
            f"{self.kind.upper()} {self.what} under sustained load",
            "time (s)",
            f"{self.what} ({unit})",
            height_in=3.2,
            caption="A healthy device settles to a flat line. The band spans the readings behind each point.",
        )
        for device, readings in traces:
            _draw_readings(axes, readings / (1, divisor), style.colour(device.device), device.who)
        if self.unit == "W" and self.kind == "gpu":
            for limit_w in {gpu.board.power_limit_w for gpu in rows.run.gpus}:
                style.limit_line(axes, limit_w or math.nan, "power limit")
        style.fit_y_axis(axes)
        style.legend(figure)
        return figure


def _trace_plots(kind: str) -> list[TracePlot]:
    return [
        TracePlot(kind=kind, what="throughput", unit="GFLOP/s", get_readings=_rates),
        TracePlot(kind=kind, what="clock", unit="MHz", get_readings=_clocks_mhz),
        TracePlot(kind=kind, what="power", unit="W", get_readings=_traced("power_w")),
        TracePlot(kind=kind, what="temperature", unit="C", get_readings=_traced("temperature_c")),
    ]


QUESTIONS = (
    Question(
        name="sustain",
        text="Does it hold its peak under sustained load?",
        benchmarks=("load", "peak"),
        gpu=(_throughput, _clock, _dram_bandwidth, _power, _temperature, _throttling),
        cpu=(_throughput, _clock, _power, _temperature, _throttling),
        plots=(*_trace_plots("gpu"), *_trace_plots("cpu")),
        note="The start, or burst, is the first second of the load. The sustained figures are from its last "
        "quarter.",
        gpu_note="A GPU's load is matrix products in fp16, or FMAs if its kernel is named fp32.",
        every_gpu=True,
    ),
)
