"""Writing a report's folder, for people and for their scripts."""

import json
from collections.abc import Mapping
from pathlib import Path

from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.dataframe import tidy
from warpmeter.reports.gate.judge import Outcome
from warpmeter.reports.render import style
from warpmeter.reports.render.document import Page
from warpmeter.reports.render.files import write_csv, write_page, writing_to
from warpmeter.reports.views import gate_plot
from warpmeter.reports.views.run import run_page
from warpmeter.reports.views.several import several_page


@style.applied
def publish(analysis: Analysis, out: Path, gate: Outcome | None = None) -> None:
    """Write results.csv, verdict.json, report.md, report.html and plots/."""
    with writing_to(out):
        write_csv(tidy(analysis), out / "results.csv")
        (out / "verdict.json").write_text(json.dumps(analysis.verdict.as_json(), indent=2) + "\n", "utf-8")
        write_page(run_page(analysis, [gate_plot.section(gate)] if gate else []), out)


@style.applied
def publish_several(analyses: Mapping[str, Analysis], out: Path) -> Page:
    page, tables = several_page(analyses)
    with writing_to(out):
        for name, table in tables.items():
            write_csv(table, out / name)
        write_page(page, out)
    return page
