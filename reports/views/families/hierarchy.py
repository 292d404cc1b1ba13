"""Bandwidth by footprint, latency under load, the TLB's reach, and the ways into shared memory."""

from functools import partial
from itertools import pairwise

from matplotlib.figure import Figure

from warpmeter.reports.analysis.rows import Row, Rows, Unmeasured, each
from warpmeter.reports.format import binary, counted, listed, quantity, times
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Bars, Curve, Sweep, line
from warpmeter.reports.views.question import Question, at_least_one, if_measured, result_value

MIN_FALL = 0.2  # of bandwidth between two footprints, for it to be named
TLB_RISE = 0.2  # over the fastest chase, from which misses are taken to have begun
WAYS = {"loads": "plain loads", "cp.async": "cp.async", "cp.async.bulk": "cp.async.bulk"}
DEVICE_KINDS = ("gpu", "cpu")


def _best_and_largest_footprint(rows: Rows) -> str:
    _, largest = rows.ends("bytes", "footprint")
    best = max(rows, key=result_value)
    subject = "One core reads" if rows.device == "cpu" else "The SMs read"
    sentence = f"{subject} {best} from a buffer of {binary(best['bytes'])}"
    if largest is not best:
        sentence += f", and {largest} from {binary(largest['bytes'])}"
    return f"{sentence}."


def _steepest_fall(rows: Rows) -> str:
    steps = list(pairwise(rows.along("bytes", "footprint")))
    if not steps:
        raise Unmeasured("footprint")
    before, after = min(steps, key=lambda step: step[1].result.value / step[0].result.value)
    if after.result.value < before.result.value and after.estimate.differs(before.estimate, by=MIN_FALL):
        return f"The steepest fall comes after {binary(before['bytes'])}."
    return ""


def _background_gbps(row: Row) -> float:
    """Return the bandwidth that the other SMs or cores drew from DRAM during a chase."""
    return float(row["bytes_per_load"] / row.result.value)


def _latency_under_load(rows: Rows) -> str:
    idle, busy = rows.ends("loaders", "loaded")
    noun = "other core" if rows.device == "cpu" else "other SM"
    when = f"with {counted(idle['loaders'], noun)} at work" if idle["loaders"] else "when all else is idle"
    background = if_measured(lambda: f", at {quantity(_background_gbps(busy), 'GB/s')}")
    return (
        f"A load from DRAM takes {idle} {when}. "
        f"It takes {busy} with {counted(busy['loaders'], noun)} reading DRAM too{background}."
    )


def _latency_under_load_plot(kind: str, rows: Rows) -> Figure:
    curves = []
    for device in rows.on(kind).devices():
        points = each(lambda row: (_background_gbps(row), row.estimate), device)
        if len(points) > 1:
            curves.append((device, points))
    if not curves:
        raise Unmeasured("loaded")
    figure, axes = style.new_plot(
        f"{kind.upper()}: DRAM latency under load",
        "bandwidth that the others draw (GB/s)",
        "time for a load (ns)",
        caption="Each point has more readers at work than the one to its left. Where the line turns upwards, "
        "loads have begun to queue.",
    )
    for index, (device, points) in enumerate(curves):
        line(axes, points, colour=style.colour(device.device), name=device.who, variant=index)
    style.fit_y_axis(axes)
    style.legend(figure)
    return figure


def _tlb_reach(rows: Rows) -> str:
    """Say how far the TLB reaches. Only a rise that lasts counts, so one noisy point is not taken for it."""
    _, largest = rows.ends("bytes", "tlb")
    sweep = rows.along("bytes", "tlb")
    fastest = min(sweep, key=result_value)
    without_misses = [row for row in sweep if not row.estimate.differs(fastest.estimate, by=TLB_RISE)]
    reach = without_misses[-1]
    if reach is largest:
        return f"The TLB adds no clear delay up to {binary(largest['bytes'])}, where a load takes {largest}."
    return (
        f"The TLB reaches about {binary(reach['bytes'])}, where a load takes {reach}. "
        f"With the same number of cache lines spread over {binary(largest['bytes'])}, a load takes {largest}."
    )


def _ways_to_shared(rows: Rows) -> str:
    def sentence(level: str) -> str:
        plain = rows.get("to_shared", level=level, way="loads")
        text = f"From {level}, plain loads move {plain}"
        ratios = [
            f"{row['way']} is {times(row.estimate / plain.estimate, faster=True)}"
            for row in rows.where(level=level)
            if row is not plain
        ]
        if ratios:
            text += f"; {listed(ratios)}"
        return f"{text}."

    return " ".join(at_least_one(sentence, ["L2", "DRAM"]))


_FOOTPRINT_PLOTS = [
    Curve(
        title=f"{kind.upper()}: reading one buffer again and again",
        name="footprint",
        x=Sweep("bytes", "footprint", "bytes"),
        y_label="bandwidth",
        on=kind,
        log_y=True,
        caption="Each plateau is a level of memory, with DRAM on the right. A step comes where the "
        "buffer stops fitting in a cache.",
    )
    for kind in DEVICE_KINDS
]
_TLB_PLOTS = [
    Curve(
        title=f"{kind.upper()}: the same lines, over more and more pages",
        name="tlb",
        x=Sweep("bytes", "memory that the lines are spread over", "bytes"),
        y_label="time for a load",
        on=kind,
        caption="The data stays the same size, so a rise is the cost of translating addresses.",
    )
    for kind in DEVICE_KINDS
]
_TO_SHARED_PLOT = Bars(
    title="From global to shared memory",
    names=("to_shared",),
    x_label="bandwidth",
    category=lambda row: f"{WAYS[row['way']]} from {row['level']}",
    caption="Longer is faster. From DRAM, each way can at best reach the dashed mark.",
)
QUESTIONS = (
    Question(
        name="hierarchy",
        text="How does bandwidth fall as the data grows?",
        benchmarks=("footprint",),
        gpu=(_best_and_largest_footprint, _steepest_fall),
        cpu=(_best_and_largest_footprint, _steepest_fall),
        plots=_FOOTPRINT_PLOTS,
    ),
    Question(
        name="hierarchy-loaded",
        text="How long does a load take while memory is busy?",
        benchmarks=("loaded",),
        gpu=(_latency_under_load,),
        cpu=(_latency_under_load,),
        plots=[partial(_latency_under_load_plot, kind) for kind in DEVICE_KINDS],
    ),
    Question(
        name="hierarchy-tlb",
        text="How far does the TLB reach?",
        benchmarks=("tlb",),
        gpu=(_tlb_reach,),
        cpu=(_tlb_reach,),
        plots=_TLB_PLOTS,
    ),
    Question(
        name="hierarchy-shared",
        text="Which way into shared memory is fastest?",
        benchmarks=("to_shared",),
        gpu=(_ways_to_shared,),
        plots=(_TO_SHARED_PLOT,),
    ),
)
