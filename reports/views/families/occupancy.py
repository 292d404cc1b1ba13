"""How much independent work it takes to hide latency."""

import math
from collections.abc import Iterable
from functools import partial

from matplotlib.axes import Axes

from warpmeter.reports.analysis.headlines import ARITHMETIC
from warpmeter.reports.analysis.rows import Row, Rows, Unmeasured
from warpmeter.reports.format import Estimate, as_fast, counted, exactly, number, percent
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Curve, Sweep
from warpmeter.reports.views.question import Question, at_least_one, if_measured, result_value

ENOUGH_SHARE = 0.9  # of the peak, at which latency counts as hidden
WARP_LANES = 32
SCHEDULERS_PER_SM = 4
FLOP_PER_FMA = 2


def _fastest(rows: Iterable[Row]) -> Row:
    return max(rows, key=result_value)


def _fp32_peak(rows: Rows) -> Row:
    """Find the GPU's fp32 peak. Without the `fma` family, that is the best of the sweep over warps."""
    peaks = rows.everything().where(device=rows.device, label=ARITHMETIC)
    return _fastest(peaks or rows.along("warps", "warps"))


def _fma_latency_cycles(rows: Rows) -> Estimate:
    """Find the latency of a dependent FMA. Without the `fma` family, infer it from the emptiest GPU."""
    if measured := rows.beside("fma").where(name="latency", dtype="fp32"):
        return measured.lead_frontend().get("latency").estimate
    emptiest = rows.along("warps", "warps", chains=1)[0]
    flop_in_flight: int = FLOP_PER_FMA * WARP_LANES * emptiest["warps"] * rows.gpu.sms
    return exactly(flop_in_flight) / emptiest.per_cycle


def _predicted_warps(rows: Rows, chains: int) -> int:
    """Predict the warps that an SM needs, as whole warps on each scheduler.

    By Little's law, the FMAs in flight are the latency times the throughput.
    """
    flop_in_flight = _fma_latency_cycles(rows).value * _fp32_peak(rows).per_cycle.value
    fmas_per_sm = flop_in_flight / FLOP_PER_FMA / (rows.gpu.sms or 1)
    warps = ENOUGH_SHARE * fmas_per_sm / WARP_LANES / chains
    return SCHEDULERS_PER_SM * math.ceil(warps / SCHEDULERS_PER_SM)


def _threads_needed(rows: Rows) -> str:
    peak = _fp32_peak(rows)

    def sentence(chains: int) -> str:
        sweep = rows.along("warps", "warps", chains=chains)
        enough = [row for row in sweep if row.result.value >= ENOUGH_SHARE * peak.result.value]
        opening = f"With {counted(chains, 'chain')} in each thread"
        if not enough:
            share = percent(_fastest(sweep).estimate / peak.estimate)
            return f"{opening}, up to {sweep[-1]['warps']} warps on each SM reach only {share} of the peak."
        warps = enough[0]["warps"]
        threads = number(warps * WARP_LANES * rows.gpu.sms)
        at_most = "at most " if enough[0] is sweep[0] else ""
        predicted = if_measured(lambda: f" (the latency predicts {_predicted_warps(rows, chains)})")
        return (
            f"{opening}, it takes {at_most}{warps} warps on each SM{predicted} to reach 90% of the peak, "
            f"which is {threads} threads in all."
        )

    chain_counts = sorted(rows.where(name="warps").by("chains"))
    return " ".join(at_least_one(sentence, chain_counts))


def _draw_enough_line(axes: Axes, rows: Rows, divisor: float) -> None:
    style.limit_line(axes, ENOUGH_SHARE * _fp32_peak(rows).result.value / divisor, "90% of the peak")


def _chains_needed(rows: Rows) -> str:
    sweep = rows.along("chains", "chains")
    if len(sweep) < 2:
        raise Unmeasured("chains")
    best = _fastest(sweep)
    enough = next(row for row in sweep if row.result.value >= ENOUGH_SHARE * best.result.value)

    def predicted() -> str:
        latency_cycles = rows.beside("fma").get("latency", dtype="fp32").estimate
        chains = latency_cycles * best.per_cycle * (ENOUGH_SHARE / FLOP_PER_FMA / best["lanes"])
        return f" (the latency predicts {chains.value:.1f})"

    return (
        f"One core needs {counted(enough['chains'], 'independent chain')}{if_measured(predicted)} "
        f"to reach 90% of its best rate, which is {best}."
    )


def _more_threads_than_cores(rows: Rows) -> str:
    cores = len(rows.run.cpu.cores)
    one_per_core = rows.get("threads", threads=cores)
    most = rows.keep(lambda row: row.result.params.get("threads") != cores).get("threads")
    return (
        f"On {counted(cores, 'core')}, running {counted(most['threads'], 'thread')} is "
        f"{as_fast(most.estimate, one_per_core.estimate)} running {cores}."
    )


def _draw_linear_cores(axes: Axes, rows: Rows, divisor: float) -> None:
    """Draw the rate that the CPU would have if each busy core gave one thread's rate."""
    cores = len(rows.run.cpu.cores)
    one_thread_rate = rows.get("threads", threads=1).result.value / divisor
    x = sorted(row["threads"] for row in rows)
    y = [one_thread_rate * min(threads, cores) for threads in x]
    style.model_line(axes, x, y, "one thread's rate on each core")


def _register_cost(rows: Rows) -> str:
    few, many = rows.ends("live", "registers")
    return (
        f"With {few['registers']} registers for each thread, {few['resident_warps']} warps fit on an SM, but "
        f"with {many['registers']} registers only {many['resident_warps']} warps do. The same loads then run "
        f"{as_fast(many.estimate, few.estimate)} they do with {few['registers']} registers."
    )


def _draw_resident_warps(axes: Axes, rows: Rows, divisor: float) -> None:
    """Draw a rate in proportion to the resident warps, and write their number by the measured points."""
    sweep = rows.along("live", "registers")
    rate_per_warp = sweep[-1].result.value / sweep[-1]["resident_warps"] / divisor
    x = [row["registers"] for row in sweep]
    y = [rate_per_warp * row["resident_warps"] for row in sweep]
    style.model_line(axes, x, y, "in proportion to the warps on an SM (numbered)")
    for warps, with_those_warps in rows.by("resident_warps").items():
        row = with_those_warps.chosen[0]
        place = (row["registers"], row.result.value / divisor)
        axes.annotate(str(warps), xy=place, xytext=(4, 4), textcoords="offset points", fontsize=9)


def _overlap_gain(rows: Rows, *, parameter: str, noun: str, explanation: str) -> str:
    """Say what more loads in flight gain. The explanation follows only where they do gain."""
    few, many = rows.ends(parameter, "in_flight")
    text = (
        f"With {many[parameter]} {noun}, dependent loads from DRAM complete "
        f"{as_fast(many.estimate, few.estimate)} they do with {few[parameter]}."
    )
    if many.result.value > few.result.value and many.estimate.differs(few.estimate):
        text += f" {explanation}"
    return text


_gpu_overlap_gain = partial(
    _overlap_gain,
    parameter="warps",
    noun="warps on each SM",
    explanation="The GPU hides latency by switching between warps.",
)
_cpu_overlap_gain = partial(
    _overlap_gain,
    parameter="chases",
    noun="independent chases on one core",
    explanation="The core hides latency by overlapping its loads.",
)


def _in_flight_plot(kind: str, title: str, x: Sweep) -> Curve:
    def draw_perfect_overlap(axes: Axes, rows: Rows, divisor: float) -> None:
        sweep = rows.along(x.parameter, "in_flight")
        counts = [row[x.parameter] for row in sweep]
        first_rate = sweep[0].result.value / divisor
        rates = [first_rate * count / counts[0] for count in counts]
        style.model_line(axes, counts, rates, "perfect overlap")

    return Curve(
        title=title,
        name="in_flight",
        x=x,
        y_label="lines loaded",
        on=kind,
        log_y=True,
        models=draw_perfect_overlap,
        caption="While the line follows the dashed one, each further load overlaps with the others for free.",
    )


_RESIDENT_WARPS = Sweep("warps", "resident warps on each SM")
_FP32_PLOTS = (
    Curve(
        title="GPU: fp32 by warps and chains",
        name="warps",
        x=_RESIDENT_WARPS,
        variant=lambda row: counted(row["chains"], "chain"),
        models=_draw_enough_line,
        caption="Where a line crosses the dashed one, there are enough warps. "
        "More independent chains in a thread get there sooner.",
    ),
    Curve(
        title="One CPU core: fp32 by chains",
        name="chains",
        x=Sweep("chains", "independent chains", "linear"),
        caption="The line levels off once there are enough independent chains to fill the pipelines.",
    ),
    Curve(
        title="CPU: fp32 by threads",
        name="threads",
        x=Sweep("threads", "threads", "linear"),
        models=_draw_linear_cores,
        caption="Throughput grows until each core has a thread. "
        "A line below the dashed one means shared cores or a lower clock.",
    ),
)
_REGISTERS_PLOT = Curve(
    title="Registers crowd out warps",
    name="registers",
    x=Sweep("registers", "registers a thread", "linear"),
    y_label="lines loaded",
    models=_draw_resident_warps,
    caption="More registers for a thread leave room for fewer warps, so fewer loads are in flight.",
)
_IN_FLIGHT_PLOTS = (
    _in_flight_plot("gpu", "GPU: loads in flight, by warps", _RESIDENT_WARPS),
    _in_flight_plot("cpu", "One CPU core: loads in flight", Sweep("chases", "independent pointer chases")),
)
QUESTIONS = (
    Question(
        name="occupancy",
        text="How many threads does it take to reach the peak?",
        cpu_text="How many chains and threads does it take to reach the peak?",
        benchmarks=("warps", "chains", "threads"),
        gpu=(_threads_needed,),
        cpu=(_chains_needed, _more_threads_than_cores),
        plots=_FP32_PLOTS,
        note="A chain is a series of FMAs in which each needs the result of the one before. To keep the "
        "units busy, the number of FMAs in flight must equal the latency times the throughput (Little's "
        "law). The predictions are for 90% of that number.",
        gpu_note="Each of an SM's four schedulers needs at least one warp.",
    ),
    Question(
        name="occupancy-registers",
        text="What does it cost to use more registers?",
        benchmarks=("registers",),
        gpu=(_register_cost,),
        plots=(_REGISTERS_PLOT,),
    ),
    Question(
        name="occupancy-in-flight",
        text="How is memory latency hidden?",
        benchmarks=("in_flight",),
        gpu=(_gpu_overlap_gain,),
        cpu=(_cpu_overlap_gain,),
        plots=_IN_FLIGHT_PLOTS,
    ),
)
