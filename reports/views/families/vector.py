"""The same work as scalars and as short vectors."""

from matplotlib.axes import Axes

from warpmeter.reports.analysis.rows import Rows, Unmeasured
from warpmeter.reports.format import as_fast, counted, listed, percent, times
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Curve, Sweep
from warpmeter.reports.views.question import Question, at_least_one, result_value

LAYOUTS = {"aos": "array of structures", "soa": "structure of arrays"}
LOADS = {"loads": "one vector", "scalar_loads": "separate loads"}
BUSY_LANES = {1: "one busy lane", 2: "two", 3: "three"}
REGISTER_LANES = 4
COMPONENT_BYTES = 4


def _arithmetic_by_length(rows: Rows) -> str:
    ranked = sorted(rows.where(name="arithmetic"), key=result_value)
    if len(ranked) < 2:
        raise Unmeasured("arithmetic")
    slowest = ranked[0]
    fastest = ranked[-1]
    share = percent(slowest.estimate / fastest.estimate)
    if not slowest.estimate.differs(fastest.estimate):
        return (
            f"Arithmetic is equally fast for every vector length: the slowest reaches {share} of the fastest."
        )
    return (
        f"Arithmetic on {counted(slowest['components'], 'component')} reaches only {share} of that on "
        f"{fastest['components']}."
    )


def _wide_load_gain(rows: Rows) -> str:
    narrow, wide = rows.ends("components", "loads")
    return (
        f"With {COMPONENT_BYTES * wide['components']} bytes in flight for each thread, DRAM gives {wide}, "
        f"which is {as_fast(wide.estimate, narrow.estimate)} it is with "
        f"{COMPONENT_BYTES * narrow['components']} bytes."
    )


def _cause_of_gain(rows: Rows) -> str:
    """Say whether wide loads gain by their width or by their bytes in flight, which scalar loads have too."""
    narrow, wide = rows.ends("components", "loads")
    scalars = rows.get("scalar_loads", components=wide["components"])
    sentence = f"The same bytes in {wide['components']} separate loads give {scalars}"
    if wide.result.value < narrow.result.value or not wide.estimate.differs(narrow.estimate):
        return f"{sentence}."
    if scalars.result.value > wide.result.value or not scalars.estimate.differs(wide.estimate):
        return f"{sentence}, so the gain is from the bytes in flight, and not from the load's width."
    share = (wide.result.value - scalars.result.value) / (wide.result.value - narrow.result.value)
    return f"{sentence}, so the load's width accounts for {percent(min(share, 1))} of the gain."


def _idle_lane_cost(rows: Rows) -> str:
    full = rows.get("arithmetic", components=REGISTER_LANES)

    def phrase(components: int) -> str:
        row = rows.get("arithmetic", components=components)
        return f"{percent(row.estimate / full.estimate)} with {BUSY_LANES[components]}"

    shares = listed(at_least_one(phrase, BUSY_LANES))
    return f"A four-lane register with idle lanes loses throughput. Of the full rate, it reaches {shares}."


def _layout_gain(rows: Rows) -> str:
    def phrase(components: int) -> str:
        aos = rows.get("layout", layout="aos", components=components)
        soa = rows.get("layout", layout="soa", components=components)
        return f"{times(soa.estimate / aos.estimate, faster=True)} for {components} components"

    two_longest = sorted(rows.where(name="layout").by("components"))[-2:]
    gains = listed(at_least_one(phrase, two_longest))
    return f"Against an array of structures, a structure of arrays is {gains}."


def _draw_busy_lanes(axes: Axes, rows: Rows, divisor: float) -> None:
    """Draw a rate in proportion to the register's busy lanes."""
    full_rate = rows.get("arithmetic", components=REGISTER_LANES).result.value / divisor
    x = [1, REGISTER_LANES]
    y = [full_rate / REGISTER_LANES, full_rate]
    style.model_line(axes, x, y, "in proportion to busy lanes")


_COMPONENTS = Sweep("components", "components in a vector", "linear")
_PLOTS = (
    Curve(
        title="GPU: arithmetic on short vectors",
        name="arithmetic",
        x=_COMPONENTS,
        on="gpu",
        caption="A flat line means that a float3 wastes nothing: each lane works through its "
        "components in turn.",
    ),
    Curve(
        title="GPU: reading DRAM",
        name=tuple(LOADS),
        x=Sweep("components", "4-byte words in flight for each thread", "linear"),
        y_label="bandwidth",
        variant=lambda row: LOADS[row.result.name],
        caption="Higher is faster. DRAM is fully used only when each thread asks for enough bytes at once.",
    ),
    Curve(
        title="CPU: one vector in a 4-lane register",
        name="arithmetic",
        x=_COMPONENTS,
        on="cpu",
        models=_draw_busy_lanes,
        caption="A short vector leaves lanes of the register idle. The dashed line is what that predicts.",
    ),
    Curve(
        title="CPU: squared lengths, by layout",
        name="layout",
        x=_COMPONENTS,
        y_label="vectors",
        on="cpu",
        variant=lambda row: LAYOUTS[row["layout"]],
        caption="Higher is faster. With an array for each component, every lane stays busy at any length.",
    ),
)
QUESTIONS = (
    Question(
        name="vector",
        text="Do short vectors, such as float3, waste anything?",
        benchmarks=("arithmetic", *LOADS, "layout"),
        gpu=(_arithmetic_by_length, _wide_load_gain, _cause_of_gain),
        cpu=(_idle_lane_cost, _layout_gain),
        plots=_PLOTS,
    ),
)
