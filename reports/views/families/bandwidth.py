"""Bytes a second from each level of memory, and the roofline."""

from collections.abc import Callable

from matplotlib.axes import Axes

from warpmeter.reports.analysis.headlines import leading
from warpmeter.reports.analysis.roofline import measured_roofs
from warpmeter.reports.analysis.rows import Row, Rows, on_cores
from warpmeter.reports.format import as_fast, listed, percent
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Bars, Curve, Sweep
from warpmeter.reports.views.question import Question
from warpmeter.reports.views.roofline import roofline_plot

STREAMS = ("dram", "tuned")
FETCH_WORDS = 16  # L2 fetches two sectors of 32 bytes at a time
WARP_LANES = 32


def _best_streams(rows: Rows) -> list[Row]:
    """Pick the best stream through DRAM of each operation."""
    on_most_threads = rows.on_most_threads(STREAMS)
    streams = rows.keep(lambda row: row in on_most_threads)
    return [leading(of_op) for of_op in streams.by("op").values()]


def _first_stream(rows: Rows) -> str:
    first = _best_streams(rows)[0]
    sentence = f"DRAM{on_cores(first)} gives {first} in a {first['op']}"
    if first.has_datasheet:
        sentence += f", which is {percent(first.of_datasheet)} of the datasheet"
    return f"{sentence}."


def _other_streams(rows: Rows) -> str:
    others = _best_streams(rows)[1:]
    if not others:
        return ""
    rates = listed(f"{row} in a {row['op']}" for row in others)
    return f"DRAM gives {rates}."


def _one_core_read(rows: Rows) -> str:
    one_core, _ = rows.ends("threads", "dram", op="read")
    return f"Reading DRAM{on_cores(one_core)} gives {one_core}."


def _cache_name(row: Row) -> str:
    return "shared memory" if row["level"] == "shared" else str(row["level"])


def _cache_reads(rows: Rows) -> str:
    reads = rows.on_most_threads("cache", op="read")
    rates = listed(f"{row} from {_cache_name(row)}" for row in reads)
    return f"Reading{on_cores(reads[0])} gives {rates}."


def _stride_cost(rows: Rows) -> str:
    dense, sparse = rows.ends("stride", "stride")
    speed = as_fast(sparse.estimate, dense.estimate)
    densest = "every word" if dense["stride"] == 1 else f"one in {dense['stride']}"
    return f"Reading one word in {sparse['stride']} is {speed} reading {densest}."


def _bank_conflict_cost(rows: Rows) -> str:
    free, crowded = rows.ends("ways", "banks")
    return (
        f"With {crowded['ways']} lanes on one bank, shared memory is "
        f"{as_fast(crowded.estimate, free.estimate)} it is with {free['ways']} on each bank."
    )


def _inverse_model(parameter: str, label: str, flat_from: int) -> Callable[[Axes, Rows, float], None]:
    """Make a model line on which the rate halves as the parameter doubles, until it reaches `flat_from`."""

    def draw(axes: Axes, rows: Rows, divisor: float) -> None:
        sweep = sorted(rows, key=lambda row: row[parameter])
        x = [row[parameter] for row in sweep]
        first_rate = sweep[0].result.value / divisor
        y = [first_rate * min(x[0], flat_from) / min(value, flat_from) for value in x]
        style.model_line(axes, x, y, label)

    return draw


def _ridge_point(rows: Rows) -> str:
    """Say where the roofline's two roofs meet, and how near to them the sweep comes."""
    gflops, gbps = measured_roofs(rows, rows)
    shares = [
        row.estimate / min(gflops.value, gbps.value * row["flop_per_byte"])
        for row in rows.on_most_threads("roofline")
    ]
    least = percent(min(shares, key=lambda share: share.value))
    most = percent(max(shares, key=lambda share: share.value))
    reached = least if least == most else f"{least} to {most}"
    return (
        f"DRAM limits a kernel that does fewer than {gflops / gbps} FLOP for each byte, and arithmetic "
        f"limits one that does more. Our test kernels reach {reached} of whichever limit applies."
    )


def _stream_label(row: Row) -> str:
    tuned = ", tuned" if row.result.name == "tuned" else ""
    return f"{row['op']}{tuned}{on_cores(row)}"


_DRAM_PLOTS = [
    Bars(
        title=f"{kind.upper()} DRAM",
        names=STREAMS,
        x_label="bandwidth",
        category=_stream_label,
        on=kind,
        datasheet=True,
        caption="Longer is faster. A copy reads one array and writes one, and a triad reads two.",
    )
    for kind in ("gpu", "cpu")
]
_CACHE_PLOT = Bars(
    title="Reading from the caches",
    names=("cache",),
    x_label="bandwidth",
    category=lambda row: _cache_name(row) + on_cores(row),
    where={"op": "read"},
    log=True,
    caption="Further right is faster, on a logarithmic scale.",
)
_STRIDE_PLOT = Curve(
    title="Strided reads from DRAM",
    name="stride",
    x=Sweep("stride", "stride (4-byte words)"),
    y_label="useful bandwidth",
    log_y=True,
    models=_inverse_model("stride", "64-byte fetches", flat_from=FETCH_WORDS),
    caption="Memory comes in pieces of 64 bytes, so a stride wastes what lies between the words. "
    "The dashed line is what that predicts.",
)
_BANK_CONFLICT_PLOT = Curve(
    title="Bank conflicts in shared memory",
    name="banks",
    x=Sweep("ways", "lanes on one bank"),
    y_label="bandwidth",
    log_y=True,
    models=_inverse_model("ways", "one at a time", flat_from=WARP_LANES),
    caption="Lanes that want different words of one bank take turns. The dashed line is what that predicts.",
)
_ROOFLINE_OVERLAY = Curve(
    title="Roofline sweep", name="roofline", x=Sweep("flop_per_byte", "FLOP per byte"), log_y=True, caption=""
)
QUESTIONS = (
    Question(
        name="bandwidth",
        text="How fast is each level of memory?",
        benchmarks=(*STREAMS, "cache"),
        gpu=(_first_stream, _cache_reads, _other_streams),
        cpu=(_first_stream, _cache_reads, _other_streams, _one_core_read),
        plots=(*_DRAM_PLOTS, _CACHE_PLOT),
        note="Bytes read and bytes written both count. "
        "That is 8 bytes for an fp32 element of a copy, and 12 in a triad.",
    ),
    Question(
        name="bandwidth-access",
        text="What do strides and bank conflicts cost?",
        benchmarks=("stride", "banks"),
        gpu=(_stride_cost, _bank_conflict_cost),
        plots=(_STRIDE_PLOT, _BANK_CONFLICT_PLOT),
    ),
    Question(
        name="roofline",
        text="When does arithmetic, rather than memory, set the pace?",
        benchmarks=("roofline",),
        gpu=(_ridge_point,),
        cpu=(_ridge_point,),
        plots=(roofline_plot,),
        overlays=(_ROOFLINE_OVERLAY,),
    ),
)
