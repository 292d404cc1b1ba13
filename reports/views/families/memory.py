"""The test of the free memory."""

from warpmeter.reports.analysis.rows import Rows
from warpmeter.reports.format import binary, counted
from warpmeter.reports.views.question import Question


def _tested_size(rows: Rows) -> str:
    least_bytes = min(row["footprint_bytes"] for row in rows)
    sentence = f"Six patterns came back unchanged from {binary(least_bytes)}"
    if len(rows) > 1:
        sentence += f" or more on each of {counted(len(rows), 'GPU')}"
    return f"{sentence}."


QUESTIONS = (
    Question(
        name="memory",
        text="Does the memory keep what is written to it?",
        benchmarks=("patterns",),
        node=(_tested_size,),
        note="The verdict names any GPU whose test failed or did not run.",
        every_gpu=True,
    ),
)
