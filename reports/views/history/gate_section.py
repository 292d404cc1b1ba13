"""The gate's section in the report of a run: its verdict, and the charts of the history up to that run."""

from dataclasses import replace

import pandas as pd

from warpmeter.record.charts import Links
from warpmeter.record.gate_section import GateSection
from warpmeter.reports.compare.finding import Outcome
from warpmeter.reports.compare.history.judge import HistoryOutcome
from warpmeter.reports.compare.history.tracks import tracks_of
from warpmeter.reports.format import listed
from warpmeter.reports.render.document import Page, Section
from warpmeter.reports.views import findings as view
from warpmeter.reports.views.history.charts import draw

MOST_CHARTS = 96


def section_data(outcome: HistoryOutcome, links: Links | None = None) -> GateSection:
    """Gather what the report's section shows of an outcome, so that it can be drawn without the history."""
    compared = [finding for finding in outcome.findings if finding.change]
    charted = compared
    if len(compared) > MOST_CHARTS:
        watched = [finding for finding in compared if finding.gates or finding.verdict != "unchanged"]
        charted = watched[:MOST_CHARTS]
    verdict = view.first_line(outcome)
    failing = [f"{each.id} ({view.change_in_words(each)})" for each in outcome.findings if each.fails]
    if failing:
        verdict += f" At fault: {listed(failing, 3)}."
    answer = [verdict, view.second_line(outcome), *outcome.notes]
    if len(charted) < len(compared):
        answer.append(
            f"The charts show {len(charted)} of {len(compared)} benchmarks: those that moved, then those "
            "that can fail the gate. `warpmeter report HISTORY` charts them all."
        )
    points = [outcome.trends[finding.id][0].now[0] for finding in charted]
    history = replace(outcome.history, runs=[*outcome.history.runs, *outcome.runs])
    charts, _ = draw(tracks_of(outcome, points, history.runs), history, links)
    columns, rows = view.table(outcome.findings if compared else [])
    return GateSection(
        answer=[paragraph for paragraph in answer if paragraph],
        columns=tuple(columns),
        rows=rows,
        charts=charts,
        bisect_commands=list(outcome.bisect_commands),
        tone=view.tone(outcome),
    )


def section(gate: GateSection) -> Section:
    return Section(
        "history",
        "Has anything changed since earlier runs?",
        gate.answer,
        bisect_commands=gate.bisect_commands,
        charts=gate.charts if gate.charts.charts else None,
        table=pd.DataFrame(gate.rows, columns=list(gate.columns)),
    )


def gate_page(outcome: Outcome, gate: GateSection) -> Page:
    """The page of `warpmeter check`, which has the gate's section alone."""
    verdict, *answer = gate.answer
    return Page(
        title="The history gate",
        subtitle="recorded runs against their history",
        lead=[],
        verdict=[verdict],
        tone=view.tone(outcome),
        sections=[replace(section(gate), answer=answer)],
    )
