"""What the terminal says of several machines. It shows the sections that `report.md` does."""

import pandas as pd

from warpmeter.reports.analysis.acceptance import Cluster
from warpmeter.reports.format import counted
from warpmeter.reports.render.document import Page, Section
from warpmeter.reports.render.terminal import Parts, table_of, text
from warpmeter.reports.views.machines.checks import FAULTS, faults_in_words
from warpmeter.reports.views.machines.side_by_side import HEADLINES

MOST_RUNS_IN_TABLE = 4  # that fit across the terminal


def _values_only(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the speeds from a table of the name, the first value, and a value and a speed for each other."""
    return table.iloc[:, [0, 1, *range(2, len(table.columns), 2)]]


def _results_table(section: Section, run_count: int) -> Parts:
    """The table of runs side by side, as far as the terminal is wide enough for it."""
    if section.table is None or section.table.empty or run_count > MOST_RUNS_IN_TABLE:
        return []
    table = section.table.head(section.open_rows)
    if run_count > 2:
        table = _values_only(table)
    parts = table_of(table)
    left_out = len(section.table) - len(table)
    if left_out:
        parts.append(text(f"report.html has {counted(left_out, 'more row')}."))
    return parts


def machines_summary(cluster: Cluster, page: Page) -> Parts:
    """The verdict, the lead, the sections' answers and every notice."""
    parts: Parts = [text(paragraph, "bold") for paragraph in (*page.verdict, *page.lead)]
    for section in page.sections:
        if not section.in_markdown:
            continue
        answer = list(section.answer)
        if section.name == FAULTS:  # its table is too wide
            answer += faults_in_words(cluster)
        if answer:
            parts += ["", text(section.question, "bold"), *map(text, answer)]
        if section.name == HEADLINES:
            parts += _results_table(section, run_count=len(cluster.machines))
    if page.notices:
        parts += ["", *(text(notice, "yellow") for notice in page.notices)]
    return parts
