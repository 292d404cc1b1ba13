"""How much independent work it takes to hide latency."""

import math
from collections.abc import Callable

from matplotlib.axes import Axes

from warpmeter.reports.analysis.headlines import ARITHMETIC
from warpmeter.reports.analysis.rows import Row, Rows, each
from warpmeter.reports.format import Estimate, as_fast, counted, exactly, number, percent
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Curve, Sweep
from warpmeter.reports.views.question import Question, some

ENOUGH = 0.9
WARP, SCHEDULERS = 32, 4


def _best(rows: list[Row]) -> Row:
    return max(rows, key=lambda row: row.result.value)


def _peak(rows: Rows) -> Row:
    """The fp32 peak; without the `fma` family, the best of the sweep."""
    return _best(
        [*rows.everything().where(device=rows.device, label=ARITHMETIC)] or rows.along("warps", "warps")
    )


def _latency_cycles(rows: Rows) -> Estimate:
    """Of a dependent FMA; without the `fma` family, what the emptiest GPU implies."""
    if measured := rows.beside("fma").where(name="latency", dtype="fp32"):
        return measured.lead_frontend().get("latency").estimate
    alone = rows.along("warps", "warps", chains=1)[0]
    flop_in_flight: int = 2 * WARP * alone["warps"] * rows.gpu.sms
    return exactly(flop_in_flight) / alone.per_cycle


def _predicted_warps(rows: Rows, chains: int) -> int:
    """Little's law: latency times throughput are in flight, as whole warps on each scheduler."""
    in_flight = _latency_cycles(rows).value * _peak(rows).per_cycle.value / 2 / (rows.gpu.sms or 1)
    return SCHEDULERS * math.ceil(ENOUGH * in_flight / WARP / chains / SCHEDULERS)


def _threads(rows: Rows) -> str:
    peak, sms = _peak(rows), rows.gpu.sms

    def needed(chains: int) -> str:
        sweep = rows.along("warps", "warps", chains=chains)
        enough = next((row for row in sweep if row.result.value >= ENOUGH * peak.result.value), None)
        said = f"With {counted(chains, 'chain')} in each thread, "
        if enough is None:
            return (
                said
                + f"a full GPU reaches only {percent(_best(sweep).estimate / peak.estimate)} of the peak."
            )
        at_most = "at most " if enough is sweep[0] else ""
        predicted = each(lambda rows: f" (predicted {_predicted_warps(rows, chains)})", [rows])
        return said + (
            f"nine tenths of the peak take {at_most}{number(enough['warps'] * WARP * sms)} threads, or "
            f"{enough['warps']} warps on each SM{''.join(predicted)}."
        )

    return " ".join(some(needed, sorted(rows.where(name="warps").by("chains"))))


def _peak_line(axes: Axes, rows: Rows, divisor: float) -> None:
    style.limit_line(axes, ENOUGH * _peak(rows).result.value / divisor, "90% of the peak")


def _chains(rows: Rows) -> str:
    rows.ends("chains", "chains")
    sweep = rows.along("chains", "chains")
    best = _best(sweep)
    enough = next(row for row in sweep if row.result.value >= ENOUGH * best.result.value)

    def predicted(rows: Rows) -> str:
        latency = rows.beside("fma").get("latency", dtype="fp32").estimate
        chains = latency * best.per_cycle * (ENOUGH / 2 / best["lanes"])
        return f" (predicted {chains.value:.1f})"

    return (
        f"One core needs {counted(enough['chains'], 'independent chain')}{''.join(each(predicted, [rows]))} "
        f"for nine tenths of its best, {best}."
    )


def _beyond_cores(rows: Rows) -> str:
    cores = len(rows.run.cpu.cores)
    full = rows.get("threads", threads=cores)
    most = rows.keep(lambda row: row.result.params.get("threads", 0) != cores).get("threads")
    return (
        f"On {counted(cores, 'core')}, running {counted(most['threads'], 'thread')} is "
        f"{as_fast(most.estimate, full.estimate)} running {cores}."
    )


def _cores_line(axes: Axes, rows: Rows, divisor: float) -> None:
    cores, one = len(rows.run.cpu.cores), rows.get("threads", threads=1).result.value / divisor
    x = sorted(row["threads"] for row in rows)
    style.model_line(axes, x, [one * min(threads, cores) for threads in x], "one thread's rate on each core")


def _registers(rows: Rows) -> str:
    few, many = rows.ends("live", "registers")
    return (
        f"At {few['registers']} registers a thread, {few['resident_warps']} warps fit on an SM, but at "
        f"{many['registers']} only {many['resident_warps']} do. The same loads then run "
        f"{as_fast(many.estimate, few.estimate)} before."
    )


def _occupancy_line(axes: Axes, rows: Rows, divisor: float) -> None:
    sweep = rows.along("live", "registers")
    each_warp = sweep[-1].result.value / sweep[-1]["resident_warps"] / divisor
    x, y = [row["registers"] for row in sweep], [each_warp * row["resident_warps"] for row in sweep]
    style.model_line(axes, x, y, "in proportion to the warps on an SM (numbered)")
    for warps, alike in rows.by("resident_warps").items():
        row = alike.chosen[0]
        at = (row["registers"], row.result.value / divisor)
        axes.annotate(str(warps), at, (4, 4), textcoords="offset points", fontsize=9)


def _in_flight(parameter: str, noun: str, hidden: str) -> Callable[[Rows], str]:
    def sentence(rows: Rows) -> str:
        few, many = rows.ends(parameter, "in_flight")
        gain = many.result.value > few.result.value and many.estimate.differs(few.estimate)
        return (
            f"With {many[parameter]} {noun}, dependent loads from DRAM complete "
            f"{as_fast(many.estimate, few.estimate)} with {few[parameter]}." + f" {hidden}" * gain
        )

    return sentence


def _in_flight_curve(on: str, title: str, x: Sweep) -> Curve:
    def linear(axes: Axes, rows: Rows, divisor: float) -> None:
        sweep = rows.along(x.parameter, "in_flight")
        counts, first = [row[x.parameter] for row in sweep], sweep[0].result.value / divisor
        style.model_line(axes, counts, [first * count / counts[0] for count in counts], "perfect overlap")

    return Curve(
        title,
        "in_flight",
        x,
        "lines loaded",
        on=on,
        log_y=True,
        models=linear,
        caption="While the line follows the dashed one, each further load overlaps with the others for free.",
    )


def _chain_count(row: Row) -> str:
    return counted(row["chains"], "chain")


_WARPS = Sweep("warps", "resident warps on each SM")
_REGISTERS = Sweep("registers", "registers a thread", "linear")
_FP32 = (
    Curve(
        "GPU: fp32 by warps and chains",
        "warps",
        _WARPS,
        variant=_chain_count,
        models=_peak_line,
        caption="Where a line crosses the dashed one, there are enough warps. "
        "More independent chains in a thread get there sooner.",
    ),
    Curve(
        "One CPU core: fp32 by chains",
        "chains",
        Sweep("chains", "independent chains", "linear"),
        caption="The line levels off once there are enough independent chains to fill the pipelines.",
    ),
    Curve(
        "CPU: fp32 by threads",
        "threads",
        Sweep("threads", "threads", "linear"),
        models=_cores_line,
        caption="Throughput grows until each core has a thread. "
        "A line below the dashed one means shared cores or a lower clock.",
    ),
)
_CROWDING = Curve(
    "Registers crowd out warps",
    "registers",
    _REGISTERS,
    "lines loaded",
    models=_occupancy_line,
    caption="More registers for a thread leave room for fewer warps, so fewer loads are in flight.",
)
_IN_FLIGHT = (
    _in_flight_curve("gpu", "GPU: loads in flight, by warps", _WARPS),
    _in_flight_curve("cpu", "One CPU core: loads in flight", Sweep("chases", "independent pointer chases")),
)
QUESTIONS = (
    Question(
        name="occupancy",
        text="How many threads does it take to reach the peak?",
        cpu_text="How many chains and threads does it take to reach the peak?",
        benchmarks=("warps", "chains", "threads"),
        gpu=(_threads,),
        cpu=(_chains, _beyond_cores),
        plots=_FP32,
        note="Predictions are 90% of latency x throughput: the FMAs that must be in flight. "
        "Each of an SM's four schedulers needs at least one warp.",
    ),
    Question(
        name="occupancy-registers",
        text="What does it cost to use more registers?",
        benchmarks=("registers",),
        gpu=(_registers,),
        plots=(_CROWDING,),
    ),
    Question(
        name="occupancy-in-flight",
        text="How is memory latency hidden?",
        benchmarks=("in_flight",),
        gpu=(_in_flight("warps", "warps on each SM", "The GPU hides latency by switching between warps."),),
        cpu=(
            _in_flight(
                "chases", "independent chases on one core", "The core hides latency by overlapping its loads."
            ),
        ),
        plots=_IN_FLIGHT,
    ),
)
