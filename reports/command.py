"""What `warpmeter report` does: read the runs, write their report, and print its summary."""

from collections.abc import Sequence
from pathlib import Path

from warpmeter.record import Run, read_run
from warpmeter.record.files import RUN_FILE, run_file
from warpmeter.record.gate_section import read_gate_section
from warpmeter.reports import folders
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.acceptance import Cluster, judge_order, without_order
from warpmeter.reports.analysis.verdict import refuse_ambiguous
from warpmeter.reports.publish import publish, publish_machines
from warpmeter.reports.render.terminal import show
from warpmeter.reports.views.machines.summary import machines_summary
from warpmeter.reports.views.summary import summary


def _report_run(path: Path, out: Path | None) -> None:
    """Rebuild one run's report, with the gate's findings that are stored in its folder."""
    analysis = analyse(read_run(path))
    folder = folders.for_one_run(path, out)
    file = run_file(path)
    gate = read_gate_section(file.parent) if file.name == RUN_FILE else None
    publish(analysis, folder, gate)
    show(summary(analysis))
    print(f"Report: {folder / 'report.html'}")


def _report_machines(cluster: Cluster, folder: Path) -> None:
    page = publish_machines(cluster, folder)
    show(machines_summary(cluster, page))
    print(f"Report: {folder / 'report.html'}")


def report_runs(paths: Sequence[Path], out: Path | None) -> None:
    """Report on one run, or on several together."""
    if len(paths) == 1:
        _report_run(paths[0], out)
        return
    runs = folders.by_name(paths, [read_run(path) for path in paths])
    folder = folders.for_comparison(out)
    _report_machines(without_order(runs), folder)


def accept_nodes(
    paths: Sequence[Path], out: Path | None, *, expect: str, wanted: int | None, waived: Sequence[str]
) -> bool:
    """Report on nodes that were ordered as `expect`, and return whether the whole order is accepted."""
    folder = folders.for_acceptance(paths, out)
    found = [folders.run_or_reason(path) for path in paths]
    refuse_ambiguous(expect, [gpu for run in found if isinstance(run, Run) for gpu in run.gpus])
    cluster = judge_order(folders.by_name(paths, found), expect=expect, wanted=wanted, waived=waived)
    _report_machines(cluster, folder)
    return cluster.accepted
