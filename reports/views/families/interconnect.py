"""Copies between every pair of GPUs, the all-reduce, and several copies to the host at once."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from warpmeter.reports.analysis.links import LINKS, pair_in_words
from warpmeter.reports.analysis.rows import Row, Rows, Unmeasured
from warpmeter.reports.format import binary, listed, number, percent, quantity
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Curve, Sweep
from warpmeter.reports.render.document import text_table
from warpmeter.reports.views.families.transfer import DIRECTIONS
from warpmeter.reports.views.question import Question, at_least_one, result_value

WAYS = {"peer": "one way", "exchange": "both ways"}
LINK_LABELS = {"nvlink": "NV", "pcie": "PCIe", "host": "host"}
MAX_LABELLED_GPUS = 10  # in a heat map whose cells have room for text
CopiesByPair = dict[tuple[str, str], Row]


def _copies_by_pair(rows: Rows, name: str) -> CopiesByPair:
    """Index one benchmark's rows by sender and receiver. A copy both ways stands under both orders."""
    copies = {}
    for row in rows.where(name=name):
        source, _, target = row["pair"].partition("-")
        copies[source, target] = row
        if name == "exchange":
            copies[target, source] = row
    return copies


def _link_label(row: Row) -> str:
    """Name a pair's link for a cell, as `NV18` or `PCIe`."""
    link = row.result.evidence.get("link", "")
    nvlinks = row.result.evidence.get("nvlinks")
    if link == "nvlink" and nvlinks:
        return f"{LINK_LABELS[link]}{nvlinks}"
    return LINK_LABELS.get(link, "")


def _slowest_first(rows: Rows, name: str) -> list[Row]:
    """Sort one benchmark's rows by their rate. Raises `Unmeasured` if there are none."""
    copies = sorted(rows.where(name=name), key=result_value)
    if not copies:
        raise Unmeasured(name)
    return copies


def _one_way(rows: Rows) -> str:
    by_link = rows.where(name="peer").by("link")

    def sentences(link: str) -> str:
        copies = _slowest_first(by_link[link], "peer")
        slowest = copies[0]
        typical = copies[len(copies) // 2]
        share = f", {percent(typical.of_peak)} of the link" if typical.has_peak else ""
        text = f"A copy {LINKS[link]} typically reaches {typical}{share}."
        if slowest.estimate.differs(typical.estimate):
            text += f" The slowest, {pair_in_words(slowest.result)}, reaches {slowest}."
        return text

    return " ".join(at_least_one(sentences, [link for link in LINKS if link in by_link]))


def _both_ways(rows: Rows) -> str:
    copies = _slowest_first(rows, "exchange")
    return f"Both ways at once, a typical pair moves {copies[len(copies) // 2]} in all."


def _pair_matrix(rows: Rows) -> pd.DataFrame:
    """Tabulate the copies with a line for each sender and a column for each receiver."""
    devices = [gpu.device for gpu in rows.run.gpus]
    records = []
    for name, ways in WAYS.items():
        copies = _copies_by_pair(rows, name)
        if not copies:
            continue
        for source in devices:
            record = {"GB/s": ways, "From": source}
            for target in devices:
                row = copies.get((source, target))
                record[f"to {target}"] = f"{row.estimate} {_link_label(row)}" if row else ""
            records.append(record)
    return text_table(records)


def _label_cells(axes: Axes, copies: CopiesByPair, devices: list[str], top_gbps: float) -> None:
    """Write its rate and link in each cell of a heat map, in white where the cell is dark."""
    for (source, target), row in copies.items():
        if source in devices and target in devices:
            axes.text(
                devices.index(target) + 0.5,
                devices.index(source) + 0.5,
                f"{number(row.result.value)}\n{_link_label(row)}",
                ha="center",
                va="center",
                size=8,
                color="white" if row.result.value > top_gbps / 2 else style.INK,
            )


def _heat_map(name: str, rows: Rows) -> Figure:
    copies = _copies_by_pair(rows, name)
    if not copies:
        raise Unmeasured(name)
    devices = [gpu.device for gpu in rows.run.gpus]
    rates_gbps = np.full((len(devices), len(devices)), np.nan)
    for y, source in enumerate(devices):
        for x, target in enumerate(devices):
            if (source, target) in copies:
                rates_gbps[y, x] = copies[source, target].result.value
    figure, axes = style.new_plot(
        f"Copies between GPUs, {WAYS[name]}",
        "to GPU",
        "from GPU",
        height_in=4.2,
        caption="Darker is faster. A pale row and column is one GPU's link, and a pale cell one pair's.",
    )
    top_gbps = np.nanmax(rates_gbps)
    mesh = axes.pcolormesh(rates_gbps, cmap="Blues", vmin=0, vmax=top_gbps, edgecolors="white", linewidth=1)
    figure.colorbar(mesh, label="bandwidth (GB/s)")
    if len(devices) <= MAX_LABELLED_GPUS:
        _label_cells(axes, copies, devices, top_gbps)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(np.arange(len(devices)) + 0.5, [device.removeprefix("gpu") for device in devices])
    axes.invert_yaxis()
    axes.grid(visible=False)
    return figure


def _all_reduce(rows: Rows) -> str:
    smallest, largest = rows.ends("bytes", "all_reduce")
    gpus = len(largest["gpus"])
    bus_bytes = smallest["bytes"] * 2 * (gpus - 1) / gpus
    smallest_ns = bus_bytes / smallest.result.value
    return (
        f"Over {gpus} GPUs, bus bandwidth reaches {largest} at {binary(largest['bytes'])}. "
        f"A sum of {binary(smallest['bytes'])} takes {quantity(smallest_ns, 'ns')}."
    )


def _host_both_ways(rows: Rows) -> str:
    slowest, *others = _slowest_first(rows, "host")
    subject = f"the slowest GPU, {slowest.result.device}," if others else "the GPU"
    return f"Copying both ways at once, {subject} moves {slowest} in all."


def _host_all_gpus(rows: Rows) -> str:
    def phrase(direction: str) -> str:
        row = rows.get("host_all", direction=direction)
        return f"{quantity(row.estimate / len(row['gpus']), 'GB/s')} {DIRECTIONS[direction]}"

    return f"With all GPUs copying at once, each gets {listed(at_least_one(phrase, DIRECTIONS))}."


QUESTIONS = (
    Question(
        name="peers",
        text="How fast do the GPUs copy to each other?",
        benchmarks=tuple(WAYS),
        node=(_one_way, _both_ways),
        table=_pair_matrix,
        plots=[partial(_heat_map, name) for name in WAYS],
        note="NV18 is 18 NVLinks, and host means that the pair has no peer access. "
        "A blank cell was not measured.",
        every_gpu=True,
    ),
    Question(
        name="all-reduce",
        text="How fast is an all-reduce?",
        benchmarks=("all_reduce",),
        node=(_all_reduce,),
        plots=(
            Curve(
                title="All-reduce by NCCL",
                name="all_reduce",
                x=Sweep("bytes", "size of a message", "bytes"),
                y_label="bus bandwidth",
                caption="Small messages are all latency. The plateau on the right is what the links sustain.",
            ),
        ),
        note="Bus bandwidth is bytes / time x 2(n - 1) / n for n GPUs, as nccl-tests gives it. It can pass "
        "the link's rate where a switch does the sums.",
        every_gpu=True,
    ),
    Question(
        name="host-copies",
        text="What do copies to and from the host cost each other?",
        benchmarks=("host", "host_all"),
        node=(_host_both_ways, _host_all_gpus),
        every_gpu=True,
    ),
)
