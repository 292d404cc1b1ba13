"""The FMA peak of each type, and the latency of one."""

from warpmeter.reports.analysis.rows import Row, Rows, on_cores
from warpmeter.reports.format import as_fast, counted, listed, number, percent, scale
from warpmeter.reports.render.charts import Bars, bar, bar_plot
from warpmeter.reports.render.document import Section
from warpmeter.reports.views.cores import cores_in_words, one_core, scaling
from warpmeter.reports.views.question import Question, at_least_one, result_value

MAX_OTHER_TYPES = 3  # in the sentence after the first type's


def _peaks(rows: Rows) -> str:
    """State the peak of the first type, which is fp32 if that was measured, and then of the next few."""
    first, *others = sorted(rows.on_most_threads("peak"), key=lambda row: row["dtype"] != "fp32")
    sentence = f"It reaches {first} in {first['dtype']}{on_cores(first)}"
    if first.has_peak:
        sentence += f", which is {percent(first.of_peak)} of the theoretical peak"
    if not others:
        return f"{sentence}."
    rates = listed(f"{row} in {row['dtype']}" for row in others[:MAX_OTHER_TYPES])
    return f"{sentence}. Other types give {rates}."


def _fp64_against_fp32(rows: Rows) -> str:
    fp32 = rows.get("peak", dtype="fp32")
    fp64 = rows.get("peak", dtype="fp64")
    if fp32.has_clock and fp64.has_clock:
        sentence = f"Per cycle, fp64 is {as_fast(fp64.per_cycle, fp32.per_cycle)} fp32"
    else:
        sentence = f"fp64 is {as_fast(fp64.estimate, fp32.estimate)} fp32"
    if rows.device == "cpu":
        return f"{sentence}. A vector holds half as many fp64 values."
    stated = rows.spec.rates
    if stated.get("fp32") and stated.get("fp64"):
        return f"{sentence}. The architecture's own ratio is {number(stated['fp32'] / stated['fp64'])} to 1."
    return f"{sentence}."


def _numba_against_cupy(rows: Rows) -> str:
    both_frontends = rows.beside("fma")
    cupy = both_frontends.get("peak", dtype="fp32", frontend="cupy")
    numba = both_frontends.get("peak", dtype="fp32", frontend="numba")
    return f"In fp32, numba is {as_fast(numba.estimate, cupy.estimate)} cupy."


def _latency(rows: Rows) -> str:
    cycles = listed(f"{row} in {row['dtype']}" for row in rows.on_most_threads("latency"))
    return f"The latency of one FMA is {cycles}."


def _one_core_per_cycle(rows: Rows) -> str:
    def phrase(dtype: str) -> str:
        row = one_core(rows, dtype)
        return f"{row.per_cycle} FLOP in {dtype} (at {row.clock_mhz} MHz)"

    return f"In one cycle, one core alone does {listed(at_least_one(phrase, ['fp32', 'fp64']))}."


def _simd_against_scalar(rows: Rows) -> str:
    scalar = rows.get("width", dtype="fp32", width="scalar", threads=1)
    vectors = rows.keep(lambda row: row is not scalar).on_most_threads("width", dtype="fp32", threads=1)
    best = max(vectors, key=result_value)
    speed = as_fast(best.per_cycle, scalar.per_cycle)
    return f"Per cycle on one core, {best['width']} is {speed} scalar fp32."


def _core_scaling(rows: Rows) -> str:
    if remarks := cores_in_words(rows):
        return " ".join(remarks)
    return f"In each cycle, all cores together do {scaling(rows)} times the work of one."


def scalar_core(rows: Rows) -> Rows:
    """Select the fp32 rate of one CPU core without SIMD, if that was measured."""
    return rows.where(device="cpu", family="fma", name="width", dtype="fp32", width="scalar", threads=1)


def cpu_peak(rows: Rows) -> Section:
    """Show the CPU's peak built up from one scalar core, since a CPU has no datasheet to start from."""
    fp32 = rows.where(device="cpu", family="fma", dtype="fp32")
    all_cores = fp32.get("peak")
    cores = all_cores["threads"]
    verb = "reaches" if cores == 1 else "reach"
    answer = (
        f"One core does {one_core(rows).per_cycle} FLOP a cycle. At {all_cores.clock_mhz} MHz, "
        f"{counted(cores, 'core')} {verb} {all_cores}."
    )

    steps = {f"scalar{on_cores(row)}": row for row in scalar_core(rows)}
    steps |= {f"SIMD{on_cores(row)}": row for row in fp32.along("threads", "peak")}
    divisor, unit = scale(all_cores.result.value, all_cores.result.unit)
    bars = []
    for label, row in steps.items():
        rate = row.estimate / divisor
        bars.append(bar(rows, row, label, estimate=rate, text=str(rate)))
    figure = bar_plot(
        title="fp32 FMAs",
        x_label=f"throughput ({unit})",
        bars=bars,
        caption="The first bar is one core without SIMD. The others add SIMD, and then more cores.",
    )
    return Section("cpu", "Where does the CPU's peak come from?", [answer], figures=[figure])


def _peak_label(row: Row) -> str:
    return f"{row['dtype']}{on_cores(row)}"


_PLOTS = (
    Bars(
        title="GPU FMA peak",
        names=("peak",),
        x_label="throughput",
        category=_peak_label,
        on="gpu",
        caption="Longer is faster. A bar that ends on its dashed mark keeps every unit busy in every cycle.",
    ),
    Bars(
        title="CPU FMA peak",
        names=("peak",),
        x_label="throughput",
        category=_peak_label,
        on="cpu",
        caption="Longer is faster. The thin line across the end of a bar is its 95% interval.",
    ),
    Bars(
        title="One CPU core, by vector width",
        names=("width",),
        x_label="throughput",
        category=lambda row: f"{row['dtype']} {row['width']}",
        where={"threads": 1},
        caption="A vector that is twice as wide should give a bar that is twice as long.",
    ),
)
QUESTIONS = (
    Question(
        name="fma",
        text="How much arithmetic can it do?",
        benchmarks=("peak", "efficiency_core", "width", "latency"),
        gpu=(_peaks, _fp64_against_fp32, _numba_against_cupy, _latency),
        cpu=(_peaks, _one_core_per_cycle, _core_scaling, _fp64_against_fp32, _simd_against_scalar, _latency),
        plots=_PLOTS,
        note="An FMA counts as two operations.",
    ),
)
