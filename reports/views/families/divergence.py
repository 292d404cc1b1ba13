"""What branches and loops cost when lanes disagree."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from warpmeter.reports.analysis.rows import Row, Rows, each
from warpmeter.reports.format import Estimate, as_fast, listed, number, percent, quantity
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Bar, Bars, Curve, Sweep, bar, bar_plot
from warpmeter.reports.views.question import Question, some, where_it_wins

TRIPS = {"straggler": "one straggler", "random": "random counts", "sorted": "the same, sorted"}
CONDITIONS = {"uniform": "warp-uniform", "divergent": "divergent"}


def _slowdown(rows: Rows, split: str) -> tuple[Row, Row, Estimate]:
    few, many = rows.ends("paths", "paths", split=split)
    return few, many, few.estimate / many.estimate


def _paths(rows: Rows) -> str:
    few, many, _ = _slowdown(rows, "lane")
    usual = "one path" if few["paths"] == 1 else f"{few['paths']} paths"
    return (
        f"A warp whose lanes take {many['paths']} paths is {as_fast(many.estimate, few.estimate)} "
        f"with {usual}."
    )


def _lanes(rows: Rows) -> str:
    few, many, _ = _slowdown(rows, "lane")
    return (
        f"Within a warp, the lanes at work go from {number(few['active_lanes'])} to "
        f"{number(many['active_lanes'])}."
    )


def _control(rows: Rows) -> str:
    few, many, _ = _slowdown(rows, "warp")
    return f"If whole warps take those paths, it is {as_fast(many.estimate, few.estimate)} before."


def _select(rows: Rows) -> str:
    uniform, divergent = (rows.get("select", condition=name).estimate for name in CONDITIONS)
    speed = as_fast(divergent, uniform)
    return f"With divergent conditions, c = cond ? a+b : a-b runs {speed} with uniform ones."


def _k_fold(axes: Axes, rows: Rows, divisor: float) -> None:
    few, many, _ = _slowdown(rows, "lane")
    x = [few["paths"], many["paths"]]
    style.model_line(
        axes, x, [few.result.value * x[0] / paths / divisor for paths in x], "paths taking turns"
    )


def _branch(rows: Rows) -> str:
    ordered, random = (rows.get("branch", form="branch", order=order) for order in ("sorted", "random"))
    said = f"A real branch takes {ordered} an element on sorted conditions and {random} on random ones"
    if random.result.value < ordered.result.value or not random.estimate.differs(ordered.estimate):
        return f"{said}, so mispredictions show no cost."
    cycles = each(lambda pair: f" ({(pair[0].cycles - pair[1].cycles) * 2} cycles)", [(random, ordered)])
    cost = quantity((random.estimate - ordered.estimate) * 2, "ns")
    return f"{said}. If half are mispredicted, each misprediction costs {cost}{''.join(cycles)}."


def _masked(rows: Rows) -> str:
    masked = rows.on_most_threads("branch", form="masked")
    return "Masked vectors take " + listed(f"{row} on {row['order']} conditions" for row in masked) + "."


def _of_equal(rows: Rows, row: Row) -> Estimate:
    equal = rows.get("loops", trips="equal", device=row.result.device, frontend=row.result.frontend)
    return row.estimate / equal.estimate


def _loops(rows: Rows) -> str:
    cases = {
        "straggler": "If one lane loops much longer than the others, throughput falls to {}.",
        "random": "If the lanes loop for random lengths, it is {} of that with equal ones.",
        "sorted": "With those lengths sorted, it is {}.",
    }
    return " ".join(
        some(
            lambda trips: cases[trips].format(percent(_of_equal(rows, rows.get("loops", trips=trips)))), cases
        )
    )


def _loops_plot(rows: Rows) -> Figure:
    def share(row: Row) -> Bar:
        kept = _of_equal(rows, row)
        model = 100 * row.result.evidence.get("lane_utilisation", float("nan"))
        return bar(rows, row, TRIPS[row["trips"]], kept * 100, percent(kept), model)

    bars = each(share, rows.where(trips=tuple(TRIPS)))
    return bar_plot(
        "Loops whose trip counts differ by lane",
        "rate, against equal counts (%)",
        bars,
        "waiting for the longest lane",
        caption="A warp or a vector runs until its last lane is done. "
        "Each dashed mark is what that predicts.",
    )


def _arms(rows: Rows) -> str:
    def crossover(condition: str) -> str:
        def branch_wins(row: Row) -> tuple[str, bool]:
            other = rows.get("arms", form="predicated", condition=condition, length=row["length"]).estimate
            return str(row["length"]), row.result.value > other.value and row.estimate.differs(other, by=0.02)

        points = some(branch_wins, rows.along("length", "arms", form="branched", condition=condition))
        said = f"If a warp's lanes {'agree' if condition == 'uniform' else 'disagree'}, a branch"
        if wins := where_it_wins(points):
            return f"{said} beats predication {wins} FMAs per branch body."
        return f"{said} never beats predication, up to {points[-1][0]} FMAs per branch body."

    return " ".join(some(crossover, CONDITIONS))


def _variant(row: Row) -> str:
    splits = {"lane": "within a warp", "warp": "between warps"}
    return splits[row["split"]] if row.result.name == "paths" else str(row["form"])


_PATHS, _LENGTH = Sweep("paths", "paths"), Sweep("length", "FMAs in each branch body")
_COSTS = (
    Curve(
        "Equal work on several paths",
        "paths",
        _PATHS,
        log_y=True,
        variant=_variant,
        models=_k_fold,
        caption="Paths within a warp run one after another, so twice the paths give half the throughput. "
        "Paths between warps cost nothing.",
    ),
    Bars(
        "A branch against masked vectors",
        ("branch",),
        "time",
        lambda r: f"{r['form']}, {r['order']}",
        caption="Shorter is faster. The CPU guesses a branch's way, and random conditions defeat the guess. "
        "Masked vectors do not branch.",
    ),
)
_IF_ELSE = [
    Curve(
        f"An if-else on {name} conditions",
        "arms",
        _LENGTH,
        where={"condition": key},
        variant=_variant,
        caption="The higher line is the faster form. "
        "Predication always runs both sides, and a branch skips one that no lane needs.",
    )
    for key, name in CONDITIONS.items()
]
QUESTIONS = (
    Question(
        name="divergence",
        text="What does it cost when the lanes of a warp disagree?",
        cpu_text="What does an unpredictable branch cost?",
        benchmarks=("paths", "select", "branch"),
        gpu=(_paths, _control, _lanes, _select),
        cpu=(_branch, _masked),
        plots=_COSTS,
    ),
    Question(
        name="divergence-loops",
        text="What does it cost when lanes loop for different lengths?",
        benchmarks=("loops",),
        gpu=(_loops,),
        cpu=(_loops,),
        plots=(_loops_plot,),
    ),
    Question(
        name="divergence-arms",
        text="When does a branch beat predication?",
        benchmarks=("arms",),
        gpu=(_arms,),
        plots=_IF_ELSE,
        note="Only the branch body taken counts as work. "
        "The compiler never branches around fewer than 8 FMAs.",
    ),
)
