"""`warpmeter report`."""

import secrets
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from warpmeter.errors import InputError, scrub
from warpmeter.record import Run, read_run
from warpmeter.record.files import RUN_FILE, run_file
from warpmeter.reports.format import printable

_Found = TypeVar("_Found", bound=Run | str)


def _folder_for(runs: list[Path], out: Path | None, judging: bool) -> Path:
    """Where the report goes: never over that of another run, nor a cluster's verdict over a node's."""
    file, own = run_file(runs[0]), len(runs) == 1 and not judging
    if out is None and not own:
        kind = "fleet" if judging else "comparison"
        return Path("results", f"{kind}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}")
    out = out or (file.parent if file.name == RUN_FILE else file.with_name(f"{file.stem}-report"))
    if (out / RUN_FILE).exists() and not (own and file.samefile(out / RUN_FILE)):
        raise InputError(
            f"{out}: holds a run, whose report this would replace; choose another folder with --out"
        )
    if judging and out.resolve() in map(Path.resolve, runs):
        raise InputError(f"{out} is among the runs, so it would count as a node; choose another --out")
    return out


def _place(path: Path) -> str:
    """A run's folder, or the name that its record was given."""
    file = run_file(path).resolve()
    return file.parent.name if file.name == RUN_FILE else file.stem if file.is_file() else file.name


def _named(paths: list[Path], runs: list[_Found]) -> dict[str, _Found]:
    """Each run under a name of its own."""
    given = [run.label.strip() if isinstance(run, Run) else "" for run in runs]
    labels, named = Counter(given), dict[str, _Found]()
    for path, label, run in zip(paths, given, runs, strict=True):
        name = printable(
            _place(path) if not label else label if labels[label] == 1 else f"{label} ({_place(path)})"
        )
        while name in named:
            name = f"{name} #{len(named) + 1}"
        named[name] = run
    return named


def _run_or_cause(path: Path) -> Run | str:
    try:
        return read_run(path)
    except InputError as error:  # without the path, which is not for the vendor
        cause = str(error).removeprefix(f"{run_file(path)}: ").partition("; give ")[0]
        return f"There is no readable run: {scrub(cause)}."


def _judge(paths: list[Path], out: Path, expect: str, nodes: int | None, waive: list[str]) -> bool:
    from warpmeter.reports.analysis import acceptance, verdict
    from warpmeter.reports.publish import publish_cluster
    from warpmeter.reports.render.terminal import show
    from warpmeter.reports.views.summary import summary_of_several
    from warpmeter.runner import choices

    verdict.check_waivers(waive, [*choices.families([]), choices.SUSTAIN])
    runs = list(map(_run_or_cause, paths))
    verdict.refuse_ambiguous(expect, (gpu for run in runs if isinstance(run, Run) for gpu in run.gpus))
    cluster = acceptance.judge(_named(paths, runs), expect, nodes, waive)
    show(summary_of_several(publish_cluster(cluster, out)))
    return cluster.accepted


def _describe(named: dict[str, Run], first: Path, out: Path) -> None:
    from warpmeter.reports.analysis import analyse
    from warpmeter.reports.publish import publish, publish_several
    from warpmeter.reports.render.terminal import show
    from warpmeter.reports.views.gate_plot import read_stored
    from warpmeter.reports.views.summary import summary, summary_of_several

    analyses = {name: analyse(run) for name, run in named.items()}
    if len(named) == 1:
        (analysis,) = analyses.values()
        publish(analysis, out, read_stored(first.parent) if first.name == RUN_FILE else None)
        show(summary(analysis))
    else:
        show(summary_of_several(publish_several(analyses, out)))


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders, or their run.json.")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where to write. By default: one run's own folder, or a new one in results/."
        ),
    ] = None,
    expect: Annotated[
        str | None, typer.Option(metavar="TEXT", help='Accept each node only as this, say "8x H100 SXM".')
    ] = None,
    nodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many nodes --expect must find.")
    ] = None,
    waive: Annotated[
        list[str] | None, typer.Option(metavar="CHECK", help="A check that --expect overlooks. May repeat.")
    ] = None,
) -> None:
    """Rebuild one run's report, put several side by side, rank a fleet, or judge a cluster."""
    accepted = True
    if expect is not None:
        out = _folder_for(runs, out, judging=True)
        accepted = _judge(runs, out, expect, nodes, waive or [])
    elif nodes or waive:
        raise InputError('--nodes and --waive are about accepting nodes; give --expect too, as "8x H100 SXM"')
    else:
        named = _named(runs, list(map(read_run, runs)))
        _describe(named, run_file(runs[0]), out := _folder_for(runs, out, judging=False))
    print(f"Report: {out / 'report.html'}")
    raise typer.Exit(0 if accepted else 1)
