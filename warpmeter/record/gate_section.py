"""What the history gate leaves in a run's folder, so that the report can be rebuilt without the history."""

import math
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from warpmeter.errors import InputError, refuse_special_file
from warpmeter.record.charts import Chart, ChartRun, Charts

SECTION_FILE = "gate-section.json"
VERDICTS_FILE = "gate.json"
COMMENT_FILE = "gate.md"
_FORMAT_2_COLUMNS = ("benchmark", "verdict", "change", "detectable", "likely cause and notes")


class GateSection(Struct):
    """The gate's part of a report."""

    answer: list[str]
    columns: tuple[str, ...]
    rows: list[list[str]]
    charts: Charts
    bisect_commands: list[str] = []
    tone: Literal["good", "open", "bad"] = "open"  # of the verdict, which opens the answer

    def __post_init__(self) -> None:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError("a row does not fit the columns")


class _Strip(Struct):
    """Format 2's last runs of one series, in the logarithm of its cost. The judged run stands at 0."""

    id: str
    change: str
    regressed: bool
    x: Annotated[list[Annotated[int, Meta(ge=-1000, le=0)]], Meta(min_length=1)]
    costs: list[float]
    levels: Annotated[list[float], Meta(min_length=1)]
    limit: float
    accepted: list[int]


class _Format2Section(Struct):
    answer: list[str]
    rows: list[list[str]]
    strips: list[_Strip]


class _Keys(Struct):
    strips: Raw = Raw()


def _chart_of(strip: _Strip, earliest: int) -> Chart:
    """Make a chart of a strip, which has no dates or unit. Of the judged run's repeats, the last shows."""

    def ratio(log_cost: float) -> float:
        return round(math.exp(log_cost - strip.levels[-1]), 4)

    values = {x: ratio(cost) for x, cost in zip(strip.x, strip.costs, strict=True)}
    levels = []
    for level, group in groupby(zip(strip.x, strip.levels, strict=True), itemgetter(1)):
        runs = [x - earliest for x, _ in group]
        levels.append((runs[0], runs[-1], ratio(level)))
    return Chart(
        name=strip.id,
        caption=f"{strip.change}; lower is faster",
        is_at_fault=strip.regressed,
        unit="times the baseline",
        first_run=min(strip.x) - earliest,
        values=[values.get(x) for x in range(min(strip.x), 1)],
        levels=levels,
        band=(math.exp(-strip.limit), math.exp(strip.limit)),
        accepted=[x - earliest for x in strip.accepted],
    )


def _from_format_2(old: _Format2Section) -> GateSection:
    earliest = min((min(strip.x) for strip in old.strips), default=0)
    charts = Charts(
        runs=[ChartRun()] * (1 - earliest), charts=[_chart_of(each, earliest) for each in old.strips]
    )
    section = GateSection(answer=old.answer, columns=_FORMAT_2_COLUMNS, rows=old.rows, charts=charts)
    verdict = "".join(old.answer[:1])
    if verdict.startswith("Gate FAILED"):
        section.tone = "bad"
    elif verdict.startswith("Gate passed"):
        section.tone = "good"
    return section


def _decode_section(content: bytes) -> GateSection:
    if msgspec.json.decode(content, type=_Keys).strips:
        return _from_format_2(msgspec.json.decode(content, type=_Format2Section))
    return msgspec.json.decode(content, type=GateSection)


class _Format1Verdict(Struct):
    id: str
    verdict: str
    fails: bool
    change: float | None = None
    detectable: float | None = None
    cause: str | None = None


def _from_format_1(verdicts: list[_Format1Verdict]) -> GateSection:
    """Make the section of a run that has only `gate.json`. That does not say whether the gate could judge."""
    answer = "The table has the gate's verdict on each benchmark."
    failing = [verdict.id for verdict in verdicts if verdict.fails]
    if failing:
        answer = f"Failed, first of all on {failing[0]}. {answer}"
    rows = []
    for each in verdicts:
        shares = ["" if share is None else f"{share:.1%}" for share in (each.change, each.detectable)]
        rows.append([each.id, each.verdict, *shares, each.cause or ""])
    return GateSection(
        answer=[answer],
        columns=_FORMAT_2_COLUMNS,
        rows=rows,
        charts=Charts(),
        tone="bad" if failing else "open",
    )


def write_gate_section(section: GateSection, folder: Path) -> None:
    (folder / SECTION_FILE).write_bytes(msgspec.json.encode(section))


def read_gate_section(folder: Path) -> GateSection | None:
    """Read what the gate left in a run's folder. None if no gate judged that run."""
    refuse_special_file(folder / SECTION_FILE)
    refuse_special_file(folder / VERDICTS_FILE)
    file = folder / SECTION_FILE
    try:
        if file.exists():
            return _decode_section(file.read_bytes())
        file = folder / VERDICTS_FILE
        if file.exists():
            return _from_format_1(msgspec.json.decode(file.read_bytes(), type=list[_Format1Verdict]))
    except (OSError, ValueError, OverflowError, msgspec.DecodeError) as error:
        remedy = "remove it to rebuild the report without the gate's section"
        raise InputError(f"{file}: {error}; {remedy}") from None
    return None
