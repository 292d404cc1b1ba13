"""The instruction table: what each became, how long it takes and how many a cycle completes."""

import math
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from warpmeter.record.model import UNSCHEDULED
from warpmeter.reports.analysis.rows import Row, Rows, each
from warpmeter.reports.format import Estimate, counted, listed, number
from warpmeter.reports.render.charts import Bar, Bars, bar, bar_plot
from warpmeter.reports.render.document import text_table
from warpmeter.reports.views.question import Question, if_measured, result_value

DOCUMENTED_TOLERANCE = 0.1  # a rate within this share of NVIDIA's figure agrees with it
MAX_NAMED = 4  # instructions in one sentence


def _results_per_cycle(rows: Rows, row: Row) -> Estimate:
    """Return the results that one SM or one core completes in a cycle."""
    spec = rows.specs.get(row.result.device)
    return row.per_cycle / (spec.gpu.sms if spec else 1)


def _documented_rate(row: Row) -> float:
    """Return NVIDIA's figure for the results of one SM in a cycle, or NaN where it gives none."""
    return float(row.result.evidence.get("documented_per_sm_cycle", math.nan))


def _label(row: Row) -> str:
    """Name what a row measures on its GPU, which may be more than its one instruction."""
    if row.result.evidence.get("alternates"):
        return f"{row['op']} (mean of two pipes)"
    count = row.result.evidence.get("sass_count", 1)
    return f"{row['op']} ({count} instructions)" if count > 1 else str(row["op"])


def _fma_cost(rows: Rows, *, op: str, subject: str, processor: str) -> str:
    def throughput() -> str:
        rate = _results_per_cycle(rows, rows.get("throughput", op=op))
        return f", and {processor} completes {rate} a cycle"

    return f"{subject} takes {rows.get('latency', op=op)}{if_measured(throughput)}."


def _slowest(rows: Rows) -> str:
    row = max(rows.on_most_threads("latency"), key=result_value)
    return f"The slowest here is {_label(row)}, at {row}."


def _against_nvidia(rows: Rows) -> str:
    """Say how many of the rates that NVIDIA documents were measured as documented."""
    documented = [row for row in rows.on_most_threads("throughput") if _documented_rate(row) > 0]
    if not documented:
        return ""
    differing = [
        row["op"]
        for row in documented
        if abs(_results_per_cycle(rows, row).value / _documented_rate(row) - 1) > DOCUMENTED_TOLERANCE
    ]
    sentence = (
        f"Of {counted(len(documented), 'rate')} that NVIDIA documents, "
        f"{len(documented) - len(differing)} are within {DOCUMENTED_TOLERANCE:.0%}"
    )
    if differing:
        sentence += f", but not {listed(differing, most=MAX_NAMED)}"
    return f"{sentence}."


def _against_compiler(rows: Rows) -> str:
    """Name the instructions whose latency is not what the compiler scheduled."""
    unscheduled = [row["op"] for row in rows if UNSCHEDULED in row.flags]
    if not unscheduled:
        return ""
    return f"The compiler's stall counts do not predict the latency of {listed(unscheduled, most=MAX_NAMED)}."


def _latency_cells(row: Row) -> dict[str, str]:
    scheduled = row.result.evidence.get("scheduled_cycles")
    return {"Latency, cycles": str(row.estimate), "Scheduled": number(scheduled) if scheduled else ""}


def _throughput_cells(rows: Rows, row: Row) -> dict[str, str]:
    documented = ""
    if _documented_rate(row) > 0:
        documented = number(_documented_rate(row))
        if row.result.evidence.get("documented_unconfirmed"):
            documented += "?"
    measured = str(_results_per_cycle(rows, row)) if row.has_clock else str(row)
    return {"Results a cycle": measured, "Documented": documented}


def _instruction_table(rows: Rows) -> pd.DataFrame:
    """Tabulate the rows with a line for each instruction, which holds both its latency and its throughput."""
    records = []
    for device in rows.devices():
        for of_op in device.by("op").values():
            first = of_op.chosen[0]
            code = str(first.result.evidence.get("sass", ""))
            record = {"On": device.who, "Instruction": _label(first), "Machine code": code}
            for row in of_op.where(name="latency"):
                record |= _latency_cells(row)
            for row in of_op.where(name="throughput"):
                record |= _throughput_cells(rows, row)
            flags = dict.fromkeys(flag for row in of_op for flag in row.flags)
            record["Flags"] = ", ".join(flags)
            records.append(record)
    return text_table(records)


def _throughput_plot(rows: Rows) -> Figure:
    def rate_bar(row: Row) -> Bar:
        rate = _results_per_cycle(rows, row)
        return bar(rows, row, _label(row), estimate=rate, text=str(rate), limit=_documented_rate(row))

    return bar_plot(
        title="GPU: throughput of each instruction",
        x_label="results a cycle on one SM",
        bars=each(rate_bar, rows.on("gpu").where(name="throughput")),
        limit_name="as NVIDIA documents it",
        caption="Longer is faster. A bar that ends on its dashed mark does what NVIDIA documents.",
    )


def _latency_plot(kind: str) -> Bars:
    return Bars(
        title=f"{kind.upper()}: latency of each instruction",
        names=("latency",),
        x_label="latency",
        category=_label,
        on=kind,
        log=True,
        caption="Each step waits for the one before it. Further right is slower, on a logarithmic scale.",
    )


_gpu_fma_cost = partial(_fma_cost, op="fma.f32", subject="An fp32 FMA", processor="an SM")
_cpu_fma_cost = partial(_fma_cost, op="fma.f32 scalar", subject="A scalar fp32 FMA", processor="a core")

QUESTIONS = (
    Question(
        name="instructions",
        text="What does each instruction cost?",
        benchmarks=("latency", "throughput"),
        gpu=(_gpu_fma_cost, _against_compiler, _against_nvidia, _slowest),
        cpu=(_cpu_fma_cost, _slowest),
        table=_instruction_table,
        plots=(_latency_plot("gpu"), _throughput_plot, _latency_plot("cpu")),
        note="Throughput is for one SM or one core, and each lane's result counts once.",
        gpu_note="The scheduled latency is the one that the compiler planned for, and only fixed-latency "
        "instructions have one. A question mark means that NVIDIA's guides disagree.",
    ),
)
