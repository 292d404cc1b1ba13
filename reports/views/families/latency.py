"""How long one load takes, and the memory levels that the curve shows."""

import math

from matplotlib.axes import Axes

from warpmeter.reports.analysis.memory_levels import Level, missed_its_cache, named_levels, stated_sizes
from warpmeter.reports.analysis.rows import Row, Rows
from warpmeter.reports.format import binary, counted, listed, quantity
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Bars, Curve, Sweep
from warpmeter.reports.views.question import Question, result_value

NARROW_LEVEL_RATIO = 3  # of a level's end to its start, below which its name does not fit above it
LABEL_WIDTH_RATIO = 1.6  # of footprints: how far a level's name reaches to either side of its middle


def _rough_size(size_bytes: float) -> str:
    """Format a size to two digits, since the sweep's steps are 9% or 19% apart."""
    unit_bytes = 1024 ** (int(math.log2(size_bytes)) // 10)
    return binary(float(f"{size_bytes / unit_bytes:.2g}") * unit_bytes)


def _level_sentence(level: Level, source: str) -> str:
    sentence = f"A load from {level.name} takes {quantity(level.ns, 'ns')}"
    if math.isfinite(level.capacity_bytes):
        sentence += f" while the data is under about {_rough_size(level.capacity_bytes)}"
    if level.stated_bytes > 0:
        sentence += f" ({source} states {binary(level.stated_bytes)})"
    return f"{sentence}."


def _levels_of_curve(rows: Rows) -> str:
    """Describe each plateau, and name any CPU cache that has none although the curve reaches DRAM."""
    levels = named_levels(rows.where(name="ladder"))
    source = "the OS" if rows.device == "cpu" else "the driver"
    sentences = [f"The curve shows {counted(len(levels), 'level')}."]
    sentences += [_level_sentence(level, source) for level in levels]
    found = {level.name for level in levels}
    if "DRAM" in found and rows.device == "cpu":
        for name, size_bytes in stated_sizes(rows).items():
            if name not in found:
                sentences.append(f"It has no plateau for {name} ({source} states {binary(size_bytes)}).")
    return " ".join(sentences)


def _level_name(row: Row) -> str:
    return "shared memory" if row["level"] == "shared" else str(row["level"])


def _chases_in_their_level(rows: Rows) -> list[Row]:
    """Pick the chases that stayed in the level that they were sized for."""
    return rows.keep(lambda row: not missed_its_cache(row, rows)).on_most_threads("level")


def _load_times(rows: Rows) -> str:
    times = listed(f"{row} from {_level_name(row)}" for row in _chases_in_their_level(rows))
    return f"One load takes {times}."


def _load_cycles(rows: Rows) -> str:
    cycles = listed(str(row.cycles) for row in _chases_in_their_level(rows))
    return f"That is {cycles} cycles."


def _missed_caches(rows: Rows) -> str:
    missed = [row["level"] for row in rows.where(name="level") if missed_its_cache(row, rows)]
    if not missed:
        return ""
    return f"The pointer chase that was sized for {listed(missed)} did not stay in it."


def _page_size(rows: Rows) -> str:
    slowest = max(rows, key=result_value)
    return f"The slowest chase ran on pages of {binary(slowest['page_bytes'])}."


def _highest_ns_near(rows: Rows, size_bytes: float, default_ns: float) -> float:
    """Return the curve's highest value under a name that is centred on this footprint."""
    low_bytes = size_bytes / LABEL_WIDTH_RATIO
    high_bytes = size_bytes * LABEL_WIDTH_RATIO
    near = [row.result.value for row in rows if low_bytes < row["bytes"] < high_bytes]
    return max(near, default=default_ns)


def _mark_levels(axes: Axes, rows: Rows, divisor: float) -> None:
    """Write each level's name by its plateau, and draw a line at each stated cache size."""
    top_bytes = max(row["bytes"] for row in rows)
    for index, level in enumerate(named_levels(rows)):
        end_bytes = top_bytes if math.isnan(level.capacity_bytes) else level.capacity_bytes
        if index > 0 and end_bytes < NARROW_LEVEL_RATIO * level.from_bytes:
            # A narrow level has room only beside the step that leads to it.
            place = (level.from_bytes, level.ns.value / divisor)
            offset_points = (-4, 0)
            align = "right"
        else:
            middle_bytes = math.sqrt(level.from_bytes * end_bytes)
            place = (middle_bytes, _highest_ns_near(rows, middle_bytes, level.ns.value) / divisor)
            offset_points = (0, 7)
            align = "center"
        axes.annotate(
            level.name,
            xy=place,
            xytext=offset_points,
            textcoords="offset points",
            ha=align,
            fontweight="bold",
        )
    for name, size_bytes in stated_sizes(rows).items():
        if size_bytes <= top_bytes and (rows.device == "cpu" or name != "L1"):
            axes.axvline(size_bytes, linestyle="--", linewidth=1, color=style.GREY, label="stated cache size")
    axes.margins(y=0.12)


_LADDER_PLOTS = [
    Curve(
        title=f"{kind.upper()}: a random pointer chase",
        name="ladder",
        x=Sweep("bytes", "footprint", "bytes"),
        y_label="time for a load",
        on=kind,
        log_y=True,
        models=_mark_levels,
        caption="Each plateau is a level of memory. "
        "The time steps up where the data stops fitting in a cache. Both scales are logarithmic.",
    )
    for kind in ("gpu", "cpu")
]
_LEVELS_PLOT = Bars(
    title="A random pointer chase",
    names=("level",),
    x_label="time for a load",
    category=_level_name,
    caption="Shorter is faster. Each load waits for the one before it.",
)
QUESTIONS = (
    Question(
        name="latency",
        text="How long does a load take, and from which level?",
        benchmarks=("level", "ladder"),
        gpu=(_load_times, _load_cycles, _missed_caches, _levels_of_curve),
        cpu=(_load_times, _load_cycles, _missed_caches, _levels_of_curve, _page_size),
        plots=_LADDER_PLOTS,
        plot_otherwise=_LEVELS_PLOT,
        note="The times include misses in the TLB, the cache that translates addresses.",
    ),
)
