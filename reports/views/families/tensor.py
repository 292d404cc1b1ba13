"""Dense matrix products on the tensor cores: the datasheet, the burst and the sustained rate."""

import math
from contextlib import suppress

from matplotlib.figure import Figure

from warpmeter.reports.analysis.headlines import leading
from warpmeter.reports.analysis.rows import Row, Rows, Unmeasured, on_cores
from warpmeter.reports.format import exactly, listed, number, percent
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Bar, Bars, bar_plot
from warpmeter.reports.views.gap import against_datasheet, cause, losses
from warpmeter.reports.views.question import Question, at_least_one

KERNELS = {"wgmma": "wgmma", "mma": "mma.sync", "cublas": "cuBLAS"}
LEADING_DTYPES = ("fp16", "bf16", "fp8")  # and then the others
NEAR_DATASHEET_SHARE = 0.95  # a rate above this gets no cause for its gap
MIN_BURST_DIFFERENCE = 0.02  # from the sustained rate, for the burst to be stated
GIGA_PER_TERA = 1e3


def _fastest_of_each_dtype(rows: Rows) -> list[Row]:
    by_dtype = rows.where(name=tuple(KERNELS)).by("dtype")
    if not by_dtype:
        raise Unmeasured("products")
    dtypes = [dtype for dtype in LEADING_DTYPES if dtype in by_dtype]
    dtypes += [dtype for dtype in by_dtype if dtype not in LEADING_DTYPES]
    return [leading(by_dtype[dtype]) for dtype in dtypes]


def _sustained_rate(row: Row) -> str:
    """State a row's sustained rate against the datasheet or the peak, and its burst where that differs."""
    text = f"In {row['dtype']}, {KERNELS[row.result.name]} {'sustains' if row.has_burst else 'reaches'} "
    if row.has_datasheet:
        text += against_datasheet(row)
        if row.of_datasheet.value < NEAR_DATASHEET_SHARE:
            text += cause(row)
    elif row.has_peak:
        text += f"{row}, {percent(row.of_peak)} of the peak at its clock"
    else:
        text += str(row)
    if row.has_burst and row.burst.estimate.differs(row.estimate, by=MIN_BURST_DIFFERENCE):
        return f"{text}. In a burst after a rest, it reaches {row.burst}."
    return f"{text}."


def _headline_rates(rows: Rows) -> str:
    """State the rates of the headline types, or else of the first type. The plot has every type."""
    fastest = _fastest_of_each_dtype(rows)
    headlines = [row for row in fastest if row.result.label]
    return " ".join(at_least_one(_sustained_rate, headlines or fastest[:1]))


def _instruction_ceiling(rows: Rows) -> str:
    """Say so where an instruction cannot give this architecture's whole peak."""
    if not all(row.saturates for row in rows):
        return "This architecture's peak needs tcgen05, so the gap of mma.sync is no fault of the GPU."
    limited = [row for row in rows if row.result.bound.reach < 1 and row.has_peak]
    if not limited:
        return ""
    row = limited[0]
    return (
        f"On this architecture {KERNELS[row.result.name]} can give only {row.result.bound.reach:.0%} of "
        f"the peak, and in {row['dtype']} it reaches {percent(row.of_ceiling)} of that ceiling."
    )


def _zeros_against_random(rows: Rows) -> str:
    zeros = rows.get("zeros")
    random = rows.get(zeros["kernel"], dtype=zeros["dtype"])
    sentence = (
        f"On zeros, {KERNELS[zeros['kernel']]} sustains {zeros} in {zeros['dtype']}, against {random} on "
        "random operands"
    )
    if zeros.power_w > 0 and random.power_w > 0:
        sentence += f", and draws {number(zeros.power_w)} W, not {number(random.power_w)}"
    return f"{sentence}."


def _experimental_kernels(rows: Rows) -> str:
    kernels = dict.fromkeys(row.result.experimental for row in rows if row.result.experimental)
    if not kernels:
        return ""
    return f"Our kernel for {listed(kernels)} has not yet been proven on hardware."


def _dot_products(rows: Rows) -> str:
    dots = rows.on_most_threads("dot")
    rates = listed(f"{row} in {row['dtype']}" for row in dots)
    return f"Its dot products{on_cores(dots[0])} reach {rates}."


def _kernel_label(row: Row) -> str:
    if row.result.name == "zeros":
        return f"{KERNELS[row['kernel']]} on zeros"
    return KERNELS[row.result.name]


def _three_bars(row: Row, gpu_prefix: str) -> list[Bar]:
    """Make a row's bars: the datasheet, the burst, and the sustained rate with the main cause of its gap."""
    category = f"{gpu_prefix}{row['dtype']} {_kernel_label(row)}"
    colour = style.colour(row.result.device)
    bars = []
    if row.has_datasheet:
        stated = row.datasheet / GIGA_PER_TERA
        bars.append(
            Bar(
                category, series="datasheet", colour=style.GREY, estimate=exactly(stated), text=number(stated)
            )
        )
    burst = row.burst.estimate / GIGA_PER_TERA
    if math.isfinite(burst.high):
        pale = style.tint(colour, 0.55)
        bars.append(Bar(category, series=f"{gpu_prefix}burst", colour=pale, estimate=burst, text=str(burst)))
    sustained = row.estimate / GIGA_PER_TERA
    text = str(sustained)
    if factors := losses(row):
        name, factor = next(iter(factors.items()))
        text += f": {name} {factor - 1:.0%}"
    bars.append(Bar(category, series=f"{gpu_prefix}sustained", colour=colour, estimate=sustained, text=text))
    return bars


def _three_rates_plot(rows: Rows) -> Figure:
    """Plot the datasheet, the burst and the sustained rate of each type's fastest kernel, and on zeros."""
    gpus = rows.on("gpu").devices()
    bars = []
    for gpu in gpus:
        gpu_prefix = f"{gpu.who} " if len(gpus) > 1 else ""
        for row in (*_fastest_of_each_dtype(gpu), *gpu.where(name="zeros")):
            with suppress(Unmeasured):
                bars += _three_bars(row, gpu_prefix)
    return bar_plot(
        title="Each type's fastest kernel",
        x_label="throughput (TFLOP/s or TOP/s)",
        bars=bars,
        caption="Grey is the datasheet. The burst is the first 40 ms after a rest, and the sustained rate "
        "comes once the clock has settled. "
        "The label beside each sustained bar names the main cause of its gap.",
    )


_EVERY_KERNEL_PLOT = Bars(
    title="Every kernel",
    names=tuple(KERNELS),
    x_label="throughput",
    category=lambda row: f"{_kernel_label(row)} {row['dtype']}",
    datasheet=True,
    caption="Longer is faster. A bar that reaches its dashed mark is at the limit that the legend names.",
)
_DOT_PRODUCTS_PLOT = Bars(
    title="CPU dot products",
    names=("dot",),
    x_label="throughput",
    category=lambda row: f"{row['dtype']}{on_cores(row)}",
    caption="Longer is faster. These are the CPU's nearest thing to tensor cores.",
)
QUESTIONS = (
    Question(
        name="tensor",
        text="What do the tensor cores deliver?",
        cpu_text="How fast are the CPU's dot products?",
        benchmarks=(*KERNELS, "zeros", "dot"),
        gpu=(_headline_rates, _instruction_ceiling, _zeros_against_random, _experimental_kernels),
        cpu=(_dot_products,),
        plots=(_three_rates_plot, _EVERY_KERNEL_PLOT, _DOT_PRODUCTS_PLOT),
        gpu_note="The datasheet's figures are for dense matrices. NVIDIA often advertises those for sparse "
        "ones, which are twice as high.",
    ),
)
