"""What `warpmeter report` does: read the runs, write their report, and print its summary."""

from collections.abc import Sequence
from pathlib import Path

from warpmeter.record import Run, read_run
from warpmeter.record.files import RUN_FILE, run_file
from warpmeter.record.gate_section import read_gate_section
from warpmeter.record.history import History, is_history, read_as_one_history
from warpmeter.record.snapshot import Snapshot
from warpmeter.reports import folders
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.acceptance import Cluster, judge_order, without_order
from warpmeter.reports.analysis.verdict import Outcome, refuse_ambiguous
from warpmeter.reports.compare.history.tracks import follow_all
from warpmeter.reports.compare.settings import read_settings
from warpmeter.reports.format import HOW_TO_BISECT, printable
from warpmeter.reports.links import find_links
from warpmeter.reports.publish import publish, publish_history, publish_machines
from warpmeter.reports.render.terminal import show
from warpmeter.reports.views.history.summary import history_summary
from warpmeter.reports.views.machines.summary import machines_summary
from warpmeter.reports.views.summary import summary

MOST_SIDE_BY_SIDE = 8  # more runs of one machine are its history


def _report_run(path: Path, out: Path | None) -> None:
    """Rebuild one run's report, with the gate's findings that are stored in its folder."""
    analysis = analyse(read_run(path))
    folder = folders.for_one_run(path, out)
    file = run_file(path)
    gate = read_gate_section(file.parent) if file.name == RUN_FILE else None
    publish(analysis, folder, gate)
    show(summary(analysis, gate))
    print(f"Report: {folder / 'report.html'}")


def _report_machines(cluster: Cluster, folder: Path) -> None:
    page = publish_machines(cluster, folder)
    show(machines_summary(cluster, page))
    print(f"Report: {folder / 'report.html'}")


def _report_history(history: History, paths: Sequence[Path], out: Path | None) -> None:
    folder = folders.for_history(paths, out)
    top = paths[0] if len(paths) == 1 else paths[0].parent
    whole = follow_all(history.without([]).fit_to_post(top), read_settings(Path.cwd()))
    page = publish_history(whole, find_links([Path(), top]), folder)
    show(history_summary(page))
    commands = [command for section in page.sections for command in section.bisect_commands]
    if commands:  # which are not wrapped, so that they can be copied
        print("", HOW_TO_BISECT, *map(printable, commands), sep="\n")
    print(f"Report: {folder / 'report.html'}")


def _is_of_one_machine(runs: Sequence[Snapshot]) -> bool:
    """Whether the runs share a GPU. Without one, only labels tell machines with equal CPUs apart."""
    cards = [set(run.cards.values()) for run in runs if run.cards]
    if cards:
        return bool(set.intersection(*cards))
    return len({(run.hardware, run.label) for run in runs}) == 1


def _as_history(paths: Sequence[Path]) -> History | None:
    """Read the paths as a history, unless they are runs to set side by side."""
    if len(paths) == 1 and not is_history(paths[0]):
        return None
    history = read_as_one_history(paths)
    if len(paths) == 1 or all(run.is_foreign for run in history.runs):
        return history
    if len(history.runs) > MOST_SIDE_BY_SIDE and _is_of_one_machine(history.runs):
        return history
    return None


def report_runs(paths: Sequence[Path], out: Path | None) -> None:
    """Report on one run, on several together, or on a history."""
    history = _as_history(paths)
    if history:
        _report_history(history, paths, out)
        return
    if len(paths) == 1:
        _report_run(paths[0], out)
        return
    runs = folders.by_name(paths, [read_run(path) for path in paths])
    folder = folders.for_comparison(out)
    _report_machines(without_order(runs), folder)


def accept_nodes(
    paths: Sequence[Path], out: Path | None, *, expect: str, wanted: int | None, waived: Sequence[str]
) -> Outcome:
    """Report on nodes that were ordered as `expect`, and return what becomes of the whole order."""
    folder = folders.for_acceptance(paths, out)
    found = [folders.run_or_reason(path) for path in paths]
    refuse_ambiguous(expect, [gpu for run in found if isinstance(run, Run) for gpu in run.gpus])
    cluster = judge_order(folders.by_name(paths, found), expect=expect, wanted=wanted, waived=waived)
    _report_machines(cluster, folder)
    return cluster.outcome
