"""Writing a report's folder, for people and for their scripts."""

import json
from pathlib import Path

from warpmeter.record import Json
from warpmeter.record.charts import Links
from warpmeter.record.gate_section import GateSection, write_gate_section
from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.acceptance import Cluster
from warpmeter.reports.analysis.dataframe import tidy
from warpmeter.reports.analysis.history_table import tidy_history
from warpmeter.reports.compare.finding import Outcome
from warpmeter.reports.compare.history.tracks import WholeHistory
from warpmeter.reports.render import style
from warpmeter.reports.render.document import Page
from warpmeter.reports.render.files import write_csv, write_html, write_page, writing_to
from warpmeter.reports.views.history import gate_section
from warpmeter.reports.views.history.page import history_page
from warpmeter.reports.views.machines.page import machines_report
from warpmeter.reports.views.run import run_page


def _write_verdict(verdict: Json, out: Path) -> None:
    (out / "verdict.json").write_text(json.dumps(verdict, indent=2) + "\n", "utf-8")


@style.applied
def publish(analysis: Analysis, out: Path, gate: GateSection | None = None) -> None:
    """Write one run's results.csv, verdict.json, report.md, report.html and plots/."""
    with writing_to(out):
        write_csv(tidy(analysis), out / "results.csv")
        _write_verdict(analysis.verdict.as_json(), out)
        if gate:
            write_gate_section(gate, out)
        write_page(run_page(analysis, gate), out)


@style.applied
def publish_machines(cluster: Cluster, out: Path) -> Page:
    """Write the page about several machines with its CSV files, and verdict.json if there is an order."""
    page, csv_tables = machines_report(cluster)
    with writing_to(out):
        if cluster.expect:
            _write_verdict(cluster.as_json(), out)
        for name, table in csv_tables.items():
            write_csv(table, out / name)
        write_page(page, out)
    return page


def publish_history(whole: WholeHistory, links: Links | None, out: Path) -> Page:
    """Write a history's report.html and history.csv."""
    page = history_page(whole, links)
    with writing_to(out):
        write_csv(tidy_history(whole.history), out / "history.csv")
        write_html(page, out)
    return page


def publish_gate(outcome: Outcome, gate: GateSection, out: Path) -> None:
    """Write the report.html of a gate's verdict alone."""
    with writing_to(out):
        write_html(gate_section.gate_page(outcome, gate), out)
