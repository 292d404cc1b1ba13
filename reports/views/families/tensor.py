"""Dense matrix products on the tensor cores."""

from warpmeter.reports.analysis.headlines import leading
from warpmeter.reports.analysis.rows import Row, Rows
from warpmeter.reports.format import listed, number, percent, quantity
from warpmeter.reports.render.charts import Bars
from warpmeter.reports.views.question import Question

NAMES = {"mma": "mma.sync", "cublas": "cuBLAS"}


def _figures(rows: Rows) -> str:
    said = listed(f"{row} in {row['dtype']}" for row in rows)
    shares = sorted((row.of_datasheet for row in rows if row.has_datasheet), key=lambda share: share.value)
    span = " to ".join(dict.fromkeys(map(percent, shares[:1] + shares[-1:])))
    return f"{said} ({span} of the datasheet's dense figure)" if shares else said


def _rates(rows: Rows) -> str:
    fastest_first = sorted(rows, key=lambda row: (row["dtype"] != "fp16", -row.result.value))
    names = dict.fromkeys(row.result.name for row in fastest_first)
    return " ".join(f"{NAMES[name]} reaches {_figures(rows.where(name=name))}." for name in names)


def _sheet(rows: Rows) -> str:
    if not (rivals := rows.keep(lambda row: row.result.check and row.theory.datasheet_clock_mhz > 0)):
        return ""
    row = leading(rivals)
    return (
        f"In fp16, {row.whose_datasheet} {quantity(row.datasheet, row.result.unit)} assumes "
        f"{number(row.theory.datasheet_clock_mhz)} MHz"
        + (f"; {NAMES[row.result.name]} ran at {row.clock_mhz} MHz." if row.has_clock else ".")
    )


def _instructions(rows: Rows) -> str:
    said = (
        "This architecture's peak needs newer instructions than mma.sync, whose gap is no fault of the GPU."
    )
    return "" if all(row.saturates for row in rows) else said


def _category(row: Row) -> str:
    return f"{NAMES[row.result.name]} {row['dtype']}"


QUESTIONS = (
    Question(
        name="tensor",
        text="What do the tensor cores deliver?",
        benchmarks=tuple(NAMES),
        gpu=(_rates, _instructions, _sheet),
        plots=(Bars("Dense matrix products", tuple(NAMES), "throughput", _category),),
        note="Shares are of the dense figure. Vendors headline the sparse one, which is double.",
    ),
)
