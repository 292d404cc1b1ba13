"""The page about several machines: runs side by side, a fleet, or a cluster to accept.

It opens with the verdict and the faults. Devices are ranked where enough runs share a model, and runs are
set beside the first where they are few, or where nothing can be ranked.

`report.md` and the terminal get the verdict, the faults, what was waived, the outliers, and what
differs in the set-up. Without a ranking they get the headline results too. The rest is in `report.html`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.acceptance import FEWEST_RUNS_OF_AN_ORDER, Cluster
from warpmeter.reports.analysis.fleet import FEWEST_RUNS, rankings
from warpmeter.reports.analysis.matches import match_rows
from warpmeter.reports.format import counted, listed
from warpmeter.reports.render.document import Page
from warpmeter.reports.views.glossary import with_glossary
from warpmeter.reports.views.headlines import title
from warpmeter.reports.views.machines import checks, ranking, setup, side_by_side
from warpmeter.reports.views.machines.side_by_side import MOST_RUNS

MOST_EXPERIMENTAL_NOTICES = 8


class MachinesReport(NamedTuple):
    """The page, and the CSV files that go with it."""

    page: Page
    csv_tables: dict[str, pd.DataFrame]  # by file name


def _title(cluster: Cluster, is_ranked: bool) -> str:
    if cluster.expect:
        return cluster.heading
    runs = counted(len(cluster.machines), "run")
    return f"A fleet of {runs}" if is_ranked else f"{runs} side by side"


def _subtitle(cluster: Cluster, is_ranked: bool) -> str:
    """What was ordered, what was found, when, and with which drivers."""
    runs = {label: analysis.run for label, analysis in cluster.latest_runs.items()}
    parts = []
    if cluster.expect:
        parts.append(f"ordered as {cluster.expect}")
    if cluster.expect or is_ranked or len(runs) > MOST_RUNS:
        parts.append(listed(dict.fromkeys(map(title, runs.values())), most=4))
    else:
        parts += [f"{label}: {title(run)}" for label, run in runs.items()]

    dates = sorted({f"{setup.started_utc(run):%Y-%m-%d}" for run in runs.values()})
    if len(dates) > 1:
        parts.append(f"{dates[0]} to {dates[-1]}")
    else:
        parts += dates
    drivers = sorted({run.versions["driver"] for run in runs.values() if "driver" in run.versions})
    if drivers:
        parts.append(f"driver {listed(drivers)}")
    return " | ".join(part for part in parts if part)


def _run_notices(runs: Mapping[str, Analysis]) -> list[str]:
    """Name the runs that ended early, and those in which a benchmark or an experimental kernel failed."""
    notices = []
    partial = [label for label, analysis in runs.items() if not analysis.run.complete]
    if partial:
        notices.append(f"Partial runs, which ended early: {listed(partial)}.")
    failing = [label for label, each in runs.items() if any(result.fails for result in each.run.results)]
    if failing:
        notices.append(f"Benchmarks failed in {listed(failing)}.")
    labels_by_text: dict[str, list[str]] = {}
    for label, analysis in runs.items():
        for notice in analysis.notices:
            if notice.kind == "experimental":
                labels_by_text.setdefault(notice.text, []).append(label)
    notices += [f"In {listed(labels)}: {text}" for text, labels in labels_by_text.items()][
        :MOST_EXPERIMENTAL_NOTICES
    ]
    return notices


def _command(cluster: Cluster) -> str:
    """The command with which a vendor can measure a node again. Other runs need not share one."""
    runs = list(cluster.latest_runs.values())
    if cluster.expect and runs:
        return runs[0].run.command
    return ""


def machines_report(cluster: Cluster) -> MachinesReport:
    """Make the page, with `fleet.csv` for a ranking and `comparison.csv` for runs side by side."""
    runs = cluster.latest_runs
    ranked = rankings(runs, fewest_runs=FEWEST_RUNS_OF_AN_ORDER if cluster.expect else FEWEST_RUNS)
    are_few = len(runs) <= MOST_RUNS
    is_compared = not cluster.expect and (are_few or not ranked)

    lead = [ranking.lead(model, standings) for model, standings in ranked.items()]
    notices = checks.notices(cluster) + _run_notices(runs)
    sections = checks.sections(cluster)
    csv_tables = {}
    if ranked:
        notices += ranking.notices(runs, ranked)
        csv_tables["fleet.csv"] = ranking.fleet_table(ranked)
        for standings in ranked.values():
            sections += ranking.sections(standings)

    matches = []
    if is_compared:
        matches = match_rows(runs)
        csv_tables["comparison.csv"] = side_by_side.comparison_table(list(runs), matches)
        if are_few and not ranked:
            lead += side_by_side.headline_tallies(runs, matches)
        sections.append(side_by_side.headline_section(runs, matches, in_markdown=not ranked))

    if is_compared and are_few:
        sections.append(setup.side_by_side(runs, matches))
        sections += side_by_side.family_sections(runs, matches)
    elif len(runs) > 1:
        sections.append(setup.unlike_the_rest(runs))
    sections.append(setup.method(cluster))

    page = Page(
        title=_title(cluster, is_ranked=bool(ranked)),
        subtitle=_subtitle(cluster, is_ranked=bool(ranked)),
        verdict=checks.verdict(cluster),
        tone=checks.tone(cluster),
        lead=lead,
        notices=notices,
        sections=sections,
        command=_command(cluster),
    )
    return MachinesReport(with_glossary(page), csv_tables)
