"""What branches and loops cost when lanes disagree."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from warpmeter.reports.analysis.rows import Row, Rows, each
from warpmeter.reports.format import Estimate, as_fast, counted, listed, number, percent, quantity
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Bar, Bars, Curve, Sweep, bar, bar_plot
from warpmeter.reports.views.question import Question, at_least_one, if_measured, where_it_wins

SPLITS = {"lane": "within a warp", "warp": "between warps"}
CONDITIONS = {"uniform": "warp-uniform", "divergent": "divergent"}
LOOP_LABELS = {"straggler": "one straggler", "random": "random counts", "sorted": "sorted random counts"}
LOOP_SENTENCES = {
    "straggler": "If one lane loops much longer than the others, "
    "throughput falls to {share} of that with equal loops.",
    "random": "If the lanes loop for random lengths, throughput falls to {share} of that with equal loops.",
    "sorted": "Sorting the threads by loop length "
    "brings throughput back to {share} of that with equal loops.",
}
MIN_BRANCH_GAIN = 0.02  # over predication, for a branch to count as faster


def _paths_within_warp(rows: Rows) -> str:
    few, many = rows.ends("paths", "paths", split="lane")
    fewest = "one path" if few["paths"] == 1 else f"{few['paths']} paths"
    return (
        f"A warp whose lanes take {many['paths']} paths is {as_fast(many.estimate, few.estimate)} "
        f"a warp that takes {fewest}."
    )


def _paths_between_warps(rows: Rows) -> str:
    few, many = rows.ends("paths", "paths", split="warp")
    return (
        f"If each warp as a whole takes one of {many['paths']} paths, the kernel is "
        f"{as_fast(many.estimate, few.estimate)} it is with {counted(few['paths'], 'path')}."
    )


def _active_lanes(rows: Rows) -> str:
    few, many = rows.ends("paths", "paths", split="lane")
    return (
        f"With {many['paths']} paths in a warp, each instruction runs on {number(many['active_lanes'])} "
        f"of its lanes, against {number(few['active_lanes'])} without divergence."
    )


def _select_cost(rows: Rows) -> str:
    uniform = rows.get("select", condition="uniform")
    divergent = rows.get("select", condition="divergent")
    speed = as_fast(divergent.estimate, uniform.estimate)
    return f"With divergent conditions, c = cond ? a+b : a-b runs {speed} it does with uniform ones."


def _draw_serial_paths(axes: Axes, rows: Rows, divisor: float) -> None:
    """Draw the rate that a warp would have if its paths ran one after another."""
    few, many = rows.ends("paths", "paths", split="lane")
    x = [few["paths"], many["paths"]]
    y = [few.result.value * few["paths"] / paths / divisor for paths in x]
    style.model_line(axes, x, y, "paths taking turns")


def _misprediction_cost(rows: Rows) -> str:
    """Say what a CPU pays for a wrong guess, taking half of the guesses on random conditions as wrong."""
    ordered = rows.get("branch", form="branch", order="sorted")
    random = rows.get("branch", form="branch", order="random")
    times = f"A branch takes {ordered} on sorted conditions and {random} on random ones"
    if random.result.value < ordered.result.value or not random.estimate.differs(ordered.estimate):
        return f"{times}, so mispredictions show no cost."
    cost = quantity((random.estimate - ordered.estimate) * 2, "ns")
    in_cycles = if_measured(lambda: f" ({(random.cycles - ordered.cycles) * 2} cycles)")
    return f"{times}. If half of those are mispredicted, each misprediction costs {cost}{in_cycles}."


def _masked_vectors(rows: Rows) -> str:
    masked = rows.on_most_threads("branch", form="masked")
    times = listed(f"{row} on {row['order']} conditions" for row in masked)
    return f"SIMD code that uses masks in place of the branch takes {times}."


def _share_of_equal_loops(rows: Rows, row: Row) -> Estimate:
    """Divide a loop's rate by the rate when all lanes loop equally long."""
    equal = rows.get("loops", trips="equal", device=row.result.device, frontend=row.result.frontend)
    return row.estimate / equal.estimate


def _uneven_loops(rows: Rows) -> str:
    def sentence(case: str) -> str:
        share = _share_of_equal_loops(rows, rows.get("loops", trips=case))
        if share.value >= 1:
            return f"Loops with {LOOP_LABELS[case]} are no slower than equal ones."
        return LOOP_SENTENCES[case].format(share=percent(share))

    return " ".join(at_least_one(sentence, LOOP_SENTENCES))


def _uneven_loops_plot(rows: Rows) -> Figure:
    def loop_bar(row: Row) -> Bar:
        share = _share_of_equal_loops(rows, row)
        predicted_percent = 100 * row.result.evidence.get("lane_utilisation", math.nan)
        label = LOOP_LABELS[row["trips"]]
        text = percent(share) if share.value < 1 else "no loss"
        return bar(rows, row, label, estimate=share * 100, text=text, limit=predicted_percent)

    return bar_plot(
        title="Loops whose iteration counts differ by lane",
        x_label="rate, against equal counts (%)",
        bars=each(loop_bar, rows.where(trips=tuple(LOOP_LABELS))),
        limit_name="waiting for the longest lane",
        caption="A warp or a vector runs until its last lane is done. "
        "Each dashed mark is what that predicts.",
    )


def _branch_wins(rows: Rows, branched: Row) -> tuple[str, bool]:
    """Return the length of a branch's body, and whether the branch beats predication at that length."""
    predicated = rows.get(
        "arms", form="predicated", condition=branched["condition"], length=branched["length"]
    )
    faster = branched.result.value > predicated.result.value
    clearly = branched.estimate.differs(predicated.estimate, by=MIN_BRANCH_GAIN)
    return str(branched["length"]), faster and clearly


def _branch_against_predication(rows: Rows) -> str:
    def sentence(condition: str) -> str:
        sweep = rows.along("length", "arms", form="branched", condition=condition)
        points = at_least_one(lambda row: _branch_wins(rows, row), sweep)
        verb = "agree" if condition == "uniform" else "disagree"
        subject = f"If a warp's lanes {verb}, a branch"
        if lengths := where_it_wins(points):
            return f"{subject} beats predication {lengths} FMAs per branch body."
        longest, _ = points[-1]
        return f"{subject} never beats predication, up to {longest} FMAs per branch body."

    return " ".join(at_least_one(sentence, CONDITIONS))


_PATHS_PLOT = Curve(
    title="Equal work on several paths",
    name="paths",
    x=Sweep("paths", "paths"),
    log_y=True,
    variant=lambda row: SPLITS[row["split"]],
    models=_draw_serial_paths,
    caption="Paths within a warp run one after another, so twice the paths give half the throughput. "
    "Paths between warps cost nothing.",
)
_CPU_BRANCH_PLOT = Bars(
    title="A branch against masked vectors",
    names=("branch",),
    x_label="time",
    category=lambda row: f"{row['form']}, {row['order']}",
    caption="Shorter is faster. The CPU guesses a branch's way, and random conditions defeat the guess. "
    "Masked vectors do not branch.",
)
_IF_ELSE_PLOTS = [
    Curve(
        title=f"An if-else on {label} conditions",
        name="arms",
        x=Sweep("length", "FMAs in each branch body"),
        where={"condition": condition},
        variant=lambda row: str(row["form"]),
        caption="The higher line is the faster form. "
        "Predication always runs both sides, and a branch skips one that no lane needs.",
    )
    for condition, label in CONDITIONS.items()
]
QUESTIONS = (
    Question(
        name="divergence",
        text="What does it cost when the lanes of a warp disagree?",
        cpu_text="What does an unpredictable branch cost?",
        benchmarks=("paths", "select", "branch"),
        gpu=(_paths_within_warp, _paths_between_warps, _active_lanes, _select_cost),
        cpu=(_misprediction_cost, _masked_vectors),
        plots=(_PATHS_PLOT, _CPU_BRANCH_PLOT),
    ),
    Question(
        name="divergence-loops",
        text="What does it cost when lanes loop for different lengths?",
        benchmarks=("loops",),
        gpu=(_uneven_loops,),
        cpu=(_uneven_loops,),
        plots=(_uneven_loops_plot,),
    ),
    Question(
        name="divergence-arms",
        text="When does a branch beat predication?",
        benchmarks=("arms",),
        gpu=(_branch_against_predication,),
        plots=_IF_ELSE_PLOTS,
        note="Only the side of the branch that a lane takes counts as work. "
        "The compiler never branches around fewer than 8 FMAs.",
    ),
)
