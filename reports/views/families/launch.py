"""What it costs to start work that does nothing."""

from warpmeter.reports.analysis.rows import Row, Rows, on_cores
from warpmeter.reports.format import counted, quantity
from warpmeter.reports.render.charts import Bars
from warpmeter.reports.views.question import Question

GRAPH_KERNELS = 100  # as in kernels/launch/gpu.py
LABELS = {
    "enqueue": "launch",
    "round_trip": "launch and wait",
    "graph_enqueue": f"each of {GRAPH_KERNELS} kernels in a graph",
    "gap": "time between kernels",
    "graph_gap": "time between kernels in a graph",
    "call": "compiled call",
    "fork_join": "fork and join",
}


def _with_fewest_arguments(rows: Rows, name: str) -> Row:
    return rows.along("arguments", name)[0]


def _launch_cost(rows: Rows) -> str:
    return f"A launch costs the host {_with_fewest_arguments(rows, 'enqueue')}."


def _launch_and_wait(rows: Rows) -> str:
    return f"To launch a kernel and wait for it takes {rows.get('round_trip')}."


def _argument_cost(rows: Rows) -> str:
    few, many = rows.ends("arguments", "enqueue")
    return (
        f"A launch takes {few} with {counted(few['arguments'], 'array')} as its arguments, and {many} with "
        f"{many['arguments']}."
    )


def _queued_gap(rows: Rows) -> str:
    return f"Queued kernels start {_with_fewest_arguments(rows, 'gap')} apart on the device."


def _graph_gap(rows: Rows) -> str:
    return f"In a CUDA graph they start {rows.get('graph_gap')} apart."


def _graph_launch_cost(rows: Rows) -> str:
    per_kernel = rows.get("graph_enqueue")
    whole = quantity(per_kernel.estimate * GRAPH_KERNELS, "ns")
    return f"Launching a graph of {GRAPH_KERNELS} kernels costs the host {whole}, or {per_kernel} for each."


def _numba_against_cupy(rows: Rows) -> str:
    both_frontends = rows.beside("launch")
    cupy = _with_fewest_arguments(both_frontends.where(frontend="cupy"), "enqueue")
    numba = _with_fewest_arguments(both_frontends.where(frontend="numba"), "enqueue")
    ratio = numba.estimate / cupy.estimate
    return f"A launch takes {numba} from numba, which is {ratio} times as long as from cupy."


def _compiled_call(rows: Rows) -> str:
    return f"A call from Python into compiled code takes {rows.get('call')}."


def _fork_and_join(rows: Rows) -> str:
    row = rows.get("fork_join")
    return f"To start work{on_cores(row)} and wait for it (a fork and join) takes {row}."


def _bar_label(row: Row) -> str:
    label = LABELS[row.result.name]
    if "arguments" in row.result.params:
        label += f", {counted(row['arguments'], 'array')}"
    return label


QUESTIONS = (
    Question(
        name="launch",
        text="What does it cost to start a kernel?",
        cpu_text="What does it cost to start compiled work?",
        benchmarks=tuple(LABELS),
        gpu=(
            _launch_cost,
            _launch_and_wait,
            _argument_cost,
            _queued_gap,
            _graph_gap,
            _graph_launch_cost,
            _numba_against_cupy,
        ),
        cpu=(_compiled_call, _fork_and_join),
        plots=(
            Bars(
                title="Starting work that does nothing",
                names=tuple(LABELS),
                x_label="time",
                category=_bar_label,
                log=True,
                caption="Further left is faster, on a logarithmic scale. "
                "A launch is the host's time, and the time between kernels is the GPU's.",
            ),
        ),
    ),
)
