"""When the GPU is worth it, and against which baseline."""

from dataclasses import replace

from matplotlib.figure import Figure

from warpmeter.reports.analysis.rows import Row, Rows, Unmeasured, each
from warpmeter.reports.format import as_fast, binary, exactly, listed, times
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Bar, Curve, Sweep, ratio_plot
from warpmeter.reports.views.question import Question, at_least_one, result_value, where_it_wins

OPS = {"multiply": "data[i] *= v", "xor": "data[i] ^= v", "heavy": "the compute-heavy kernel"}
SPEEDUP_OPS = ("heavy", "multiply")  # those that are set against each of the CPU's versions
BASELINES = {"scalar": "one scalar core", "simd": "one SIMD core", "all_cores": "all cores with SIMD"}
DATA_LABELS = {"copied": "pageable", "pinned": "pinned", "resident": "resident"}
DATA_PHRASES = {
    "copied": "with copies from pageable memory",
    "pinned": "with copies from pinned memory",
    "resident": "with resident data",
}


def _cpu_rows(rows: Rows) -> Rows:
    return rows.everything().where(family="offload", device="cpu")


def _size(row: Row) -> str:
    """Format a row's number of elements, as `16 Mi`."""
    return binary(row["elements"], "")


def _wins(row: Row, rival: Row) -> tuple[str, bool]:
    """Return the row's size, and whether it is faster than the rival beyond both intervals."""
    faster = row.result.value < rival.result.value and row.estimate.differs(rival.estimate, by=0)
    return _size(row), faster


def _winning_sizes(points: list[tuple[str, bool]]) -> str:
    """Say at which sizes something wins, as `from 16 Ki elements`."""
    if sizes := where_it_wins(points):
        return f"{sizes} elements"
    largest, _ = points[-1]
    return f"at none of the sizes that we tried, up to {largest} elements"


def _break_even(rows: Rows) -> str:
    """Say from which size the GPU beats the CPU's fastest version, for each operation and place of data."""
    cpu = _cpu_rows(rows)

    def against_cpu(row: Row) -> tuple[str, bool]:
        work = row["op"], row["elements"]
        if any((other["op"], other["elements"]) == work for other in cpu.doubted_beside()):
            raise Unmeasured("the fastest version")
        versions = cpu.on_most_threads("apply", op=row["op"], elements=row["elements"])
        return _wins(row, min(versions, key=result_value))

    def phrase(op: str, data: str) -> str:
        points = at_least_one(against_cpu, rows.along("elements", "apply", op=op, data=data))
        return f"{DATA_PHRASES[data]}, the GPU wins {_winning_sizes(points)}"

    def sentence(op: str) -> str:
        phrases = at_least_one(lambda data: phrase(op, data), DATA_PHRASES)
        return f"Against the CPU's fastest code for {OPS[op]}: {'; '.join(phrases)}."

    return " ".join(
        [*at_least_one(sentence, ["multiply", "heavy", "xor"]), *each(_cached_sizes, [rows])]
    ).strip()


def _times_without_cpu(rows: Rows) -> str:
    """State the GPU's times at the largest size, where the run has no CPU rows to set them against."""
    if _cpu_rows(rows):
        return ""

    def sentence(op: str) -> str:
        largest = rows.along("elements", "apply", op=op)[-1]
        at_largest = rows.where(op=op, elements=largest["elements"])
        durations = listed(f"{row} {DATA_PHRASES[row['data']]}" for row in at_largest)
        return f"On {_size(largest)} elements, {OPS[op]} takes {durations}."

    return " ".join(at_least_one(sentence, OPS))


def _cached_sizes(rows: Rows) -> str:
    fitting = [row["elements"] for row in rows if row["fits_last_cache"]]
    if not fitting:
        return ""
    return f"Up to {binary(max(fitting), '')} elements, the data fits the last cache."


def _all_cores_break_even(rows: Rows) -> str:
    def against_one_core(row: Row) -> tuple[str, bool]:
        return _wins(row, rows.get("apply", op=row["op"], baseline="simd", elements=row["elements"]))

    def sentence(op: str) -> str:
        points = at_least_one(against_one_core, rows.along("elements", "apply", op=op, baseline="all_cores"))
        return f"For {OPS[op]}, all cores together beat one core with SIMD {_winning_sizes(points)}."

    return " ".join([*at_least_one(sentence, OPS), *each(_cached_sizes, [rows])]).strip()


def _cpu_baselines(rows: Rows, op: str) -> dict[str, Row]:
    """Find the CPU's three versions, at the largest size that has them all."""
    by_size = _cpu_rows(rows).where(op=op).by("elements")
    for elements in sorted(by_size, reverse=True):
        versions = by_size[elements]
        if versions.by("baseline").keys() >= BASELINES.keys():
            return {name: versions.get("apply", baseline=name) for name in BASELINES}
    raise Unmeasured("baselines")


def _gpu_speedups(rows: Rows) -> str:
    def sentences(op: str) -> str:
        baselines = _cpu_baselines(rows, op)
        elements = baselines["scalar"]["elements"]
        resident = rows.get("apply", op=op, data="resident", elements=elements)
        gains = listed(
            f"{as_fast(resident.speed, row.speed)} {BASELINES[name]}" for name, row in baselines.items()
        )
        text = f"For {OPS[op]} on {_size(resident)} resident elements, the GPU is {gains}."
        fastest = min(baselines.values(), key=result_value)
        with_copies = [
            f"{times(row.speed / fastest.speed, faster=True)} {DATA_PHRASES[row['data']]}"
            for row in rows.where(op=op, data=("copied", "pinned"), elements=elements)
        ]
        if with_copies:
            text += f" Against the fastest of those, it is {listed(with_copies)}."
        return text

    return " ".join(at_least_one(sentences, SPEEDUP_OPS))


def _cpu_speedups(rows: Rows) -> str:
    def sentence(op: str) -> str:
        scalar, simd, all_cores = _cpu_baselines(rows, op).values()
        return (
            f"For {OPS[op]} on {_size(scalar)} elements, SIMD is "
            f"{as_fast(simd.speed, scalar.speed)} scalar code, and all cores are "
            f"{as_fast(all_cores.speed, simd.speed)} one core."
        )

    return " ".join(at_least_one(sentence, SPEEDUP_OPS))


def _speedup_bar(row: Row, scalar: Row, *, label: str, series: str) -> Bar:
    """Make the bar of one version's speed against that of one scalar core."""
    if row is scalar:
        speedup = exactly(1)
        text = "1x"
    else:
        speedup = row.speed / scalar.speed
        text = times(speedup)
    colour = style.colour(row.result.device, row.result.frontend)
    return Bar(category=f"{row['op']}: {label}", series=series, colour=colour, estimate=speedup, text=text)


def _speedup_bars(rows: Rows, op: str) -> list[Bar]:
    """Make a bar for each version of one operation, the CPU's first."""
    baselines = _cpu_baselines(rows, op)
    scalar = baselines["scalar"]
    bars = [
        _speedup_bar(row, scalar, label=BASELINES[name].removesuffix(" with SIMD"), series="CPU")
        for name, row in baselines.items()
    ]
    for gpu in rows.on("gpu").where(op=op, elements=scalar["elements"]).devices():
        for row in gpu.lead_frontend():
            bars.append(_speedup_bar(row, scalar, label=f"{gpu.who}, {_version_label(row)}", series=gpu.who))
    return bars


def _speedups_plot(rows: Rows) -> Figure:
    bars_by_op = each(lambda op: _speedup_bars(rows, op), SPEEDUP_OPS)
    return ratio_plot(
        title="The same work in each version",
        bars=[bar for bars in bars_by_op for bar in bars],
        base="one scalar core",
        caption="Further right is faster. A fair speed-up is against all cores, and includes the copies.",
    )


def _version_label(row: Row) -> str:
    return BASELINES[row["baseline"]] if row.result.device == "cpu" else DATA_LABELS[row["data"]]


_TIME_PLOTS = [
    Curve(
        title=f"One call of {label}",
        name="apply",
        x=Sweep("elements", "elements", "count"),
        y_label="time",
        where={"op": op},
        log_y=True,
        variant=_version_label,
        caption="At each size, the lowest line is the fastest. A flat start is the fixed cost of a call.",
    )
    for op, label in OPS.items()
]
_BREAK_EVEN = Question(
    name="offload",
    text="When is the GPU worth it?",
    cpu_text="When are all cores worth it?",
    benchmarks=("apply",),
    gpu=(_break_even,),
    cpu=(_all_cores_break_even,),
    plots=_TIME_PLOTS,
    note="Each time is that of one whole call, as its caller waits for it. "
    "1 Ki is 1,024, and 1 Mi is 1,048,576.",
    gpu_note="Resident data is already on the GPU, and needs no copy.",
)
QUESTIONS = (
    _BREAK_EVEN,
    replace(  # for a run that has no rows of the CPU
        _BREAK_EVEN,
        name="offload-copies",
        text="What do the copies to and from the GPU cost?",
        cpu_text="",
        gpu=(_times_without_cpu,),
        cpu=(),
    ),
    Question(
        name="offload-baselines",
        text="How much faster is the GPU, against which CPU code?",
        cpu_text="What do SIMD and more cores give over one scalar core?",
        benchmarks=("apply",),
        gpu=(_gpu_speedups,),
        cpu=(_cpu_speedups,),
        plots=(_speedups_plot,),
        has_table=False,
    ),
)
