"""The same work as scalars and as short vectors."""

from matplotlib.axes import Axes

from warpmeter.reports.analysis.rows import Rows
from warpmeter.reports.format import as_fast, counted, listed, percent
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Curve
from warpmeter.reports.views.question import Question, some

LAYOUTS = {"aos": "array of structures", "soa": "structure of arrays"}
REGISTER_LANES = 4


def _arithmetic(rows: Rows) -> str:
    rows.ends("components", "arithmetic")
    slowest, *_, fastest = sorted(rows.where(name="arithmetic"), key=lambda row: row.result.value)
    share = percent(slowest.estimate / fastest.estimate)
    if not slowest.estimate.differs(fastest.estimate):
        return (
            f"Arithmetic does not care about the vector's length: the slowest reaches {share} of the fastest."
        )
    return (
        f"Arithmetic on {counted(slowest['components'], 'component')} reaches only {share} of that on "
        f"{fastest['components']}."
    )


def _loads(rows: Rows) -> str:
    narrow, wide = rows.ends("components", "loads")
    return (
        f"Loads of {4 * wide['components']} bytes read {wide}, {as_fast(wide.estimate, narrow.estimate)} "
        f"loads of {4 * narrow['components']}."
    )


def _idle_lanes(rows: Rows) -> str:
    full = rows.get("arithmetic", components=REGISTER_LANES)

    def share(components: int) -> str:
        row = rows.get("arithmetic", components=components)
        return f"{percent(row.estimate / full.estimate)} with {counted(components, 'component')}"

    shares = listed(some(share, range(1, REGISTER_LANES)))
    return f"Of a full 4-lane register's rate, one with idle lanes reaches {shares}."


def _layout(rows: Rows) -> str:
    def gain(components: int) -> str:
        aos, soa = (rows.get("layout", layout=name, components=components).estimate for name in LAYOUTS)
        return f"{soa / aos} times for {components} components"

    gains = listed(some(gain, sorted(rows.where(name="layout").by("components"))))
    return f"The rate of a structure of arrays, against an array of structures, is {gains}."


def _lanes_line(axes: Axes, rows: Rows, divisor: float) -> None:
    full = rows.get("arithmetic", components=REGISTER_LANES).result.value / divisor
    style.model_line(axes, [1, REGISTER_LANES], [full / REGISTER_LANES, full], "in proportion to busy lanes")


def _curve(title: str, name: str, on: str, y_label: str) -> Curve:
    return Curve(
        title=title,
        name=name,
        on=on,
        x="components",
        x_label="components in a vector",
        y_label=y_label,
        variant=lambda row: LAYOUTS.get(str(row.result.params.get("layout")), ""),
        models=_lanes_line if (name, on) == ("arithmetic", "cpu") else None,
    )


QUESTIONS = (
    Question(
        name="vector",
        text="Why scalar lanes rather than vector units?",
        benchmarks=("arithmetic", "loads", "layout"),
        gpu=(_arithmetic, _loads),
        cpu=(_idle_lanes, _layout),
        plots=(
            _curve("GPU: arithmetic on short vectors", "arithmetic", "gpu", "throughput"),
            _curve("GPU: reading DRAM by load width", "loads", "gpu", "bandwidth"),
            _curve("CPU: one vector in a 4-lane register", "arithmetic", "cpu", "throughput"),
            _curve("CPU: squared lengths, by layout", "layout", "cpu", "vectors"),
        ),
    ),
)
