"""`warpmeter report`."""

import secrets
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from warpmeter.errors import InputError
from warpmeter.record import Run, read_run
from warpmeter.record.files import RUN_FILE, run_file
from warpmeter.reports.format import printable


def _folder_for(runs: list[Path], out: Path | None) -> Path:
    """Where the report goes: never over that of another run."""
    file = run_file(runs[0])
    if out is None and len(runs) > 1:
        return Path("results", f"comparison-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}")
    out = out or (file.parent if file.name == RUN_FILE else file.with_name(f"{file.stem}-report"))
    if (out / RUN_FILE).exists() and not (len(runs) == 1 and file.samefile(out / RUN_FILE)):
        raise InputError(
            f"{out}: holds a run, whose report this would replace; choose another folder with --out"
        )
    return out


def _place(path: Path) -> str:
    """A run's folder, or the name that its record was given."""
    file = run_file(path).resolve()
    return file.parent.name if file.name == RUN_FILE else file.stem


def _read_runs(paths: list[Path]) -> dict[str, Run]:
    """Each run under a name of its own."""
    runs = list(map(read_run, paths))
    labels = Counter(run.label.strip() for run in runs)
    named: dict[str, Run] = {}
    for path, run in zip(paths, runs, strict=True):
        label = run.label.strip()
        name = printable(
            _place(path) if not label else label if labels[label] == 1 else f"{label} ({_place(path)})"
        )
        named[name if name not in named else f"{name} #{len(named) + 1}"] = run
    return named


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders, or their run.json.")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where to write. By default: one run's own folder, or a new one in results/."
        ),
    ] = None,
) -> None:
    """Rebuild one run's report, put several side by side, or rank a fleet."""
    named = _read_runs(runs)
    out = _folder_for(runs, out)
    from warpmeter.reports.analysis import analyse
    from warpmeter.reports.publish import publish, publish_several
    from warpmeter.reports.render.terminal import show
    from warpmeter.reports.views.summary import summary, summary_of_several

    analyses = {name: analyse(run) for name, run in named.items()}
    if len(runs) == 1:
        (analysis,) = analyses.values()
        publish(analysis, out)
        show(summary(analysis))
    else:
        show(summary_of_several(publish_several(analyses, out)))
    print(f"Report: {out / 'report.html'}")
