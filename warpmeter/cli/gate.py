"""`warpmeter check` and `warpmeter accept`, and the gate of `warpmeter run --history`."""

import json
import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpmeter.errors import InputError
from warpmeter.record import Run, write_run
from warpmeter.record.files import RUN_FILE, run_file
from warpmeter.reports.format import counted, printable

if TYPE_CHECKING:
    from warpmeter.reports.gate.judge import Outcome
    from warpmeter.reports.gate.snapshot import Snapshot

_FORMATS = "a run folder, or the JSON of warpmeter, pytest-benchmark or Google Benchmark."
HistoryOption = Annotated[Path, typer.Option(metavar="DIR", help="The folder of earlier runs.")]
HardwareOption = Annotated[
    str, typer.Option(metavar="LABEL", help="The GPU of another project's JSON, which names none itself.")
]


def _as_json(outcome: "Outcome") -> str:
    return json.dumps([finding.as_json() for finding in outcome.findings], indent=1)


def _read(path: Path, hardware: str) -> "Snapshot":
    from warpmeter.reports.gate.formats import read_snapshot

    run = read_snapshot(path, hardware)
    if hardware and run.format:
        print(f"warpmeter: {path} names its own hardware, so --hardware does not apply", file=sys.stderr)
    return run


def check(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help=f"Each is {_FORMATS}")],
    history: HistoryOption,
    hardware: HardwareOption = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print every verdict as JSON.")] = False,
) -> None:
    """Judge recorded runs against a history, and change nothing.

    A benchmark regresses only if every RUN agrees. Exit status: 0 passed; 1 a benchmark regressed, failed or
    vanished; 2 bad input, or the runs could not be judged.
    """
    from warpmeter.reports.gate.history import read_history
    from warpmeter.reports.gate.judge import judge
    from warpmeter.reports.gate.settings import read_settings
    from warpmeter.reports.views import gate_text

    settings = read_settings(Path.cwd())
    snapshots = [_read(path, hardware) for path in runs]
    if not history.is_dir():
        raise InputError(f"{history}: no such folder; give --history the earlier runs, or an empty folder")
    outcome = judge(snapshots, read_history(history, hardware).without(snapshots), settings)
    if not hardware and not all(run.format for run in snapshots):
        note = "Another project's file names no GPU. If it used one, give --hardware LABEL."
        outcome = replace(outcome, notes=[*outcome.notes, note])
    if as_json:
        print(_as_json(outcome))
    print(gate_text.terminal(outcome), file=sys.stderr if as_json else sys.stdout)
    raise typer.Exit(outcome.status)


def accept(
    run: Annotated[Path, typer.Argument(metavar="RUN", help=f"It is {_FORMATS}")],
    history: HistoryOption,
    hardware: HardwareOption = "",
    only: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Only the benchmarks that match. May repeat.")
    ] = None,
) -> None:
    """Take an intended change as the new baseline."""
    from warpmeter.reports.gate import store
    from warpmeter.reports.gate.history import History, read_history
    from warpmeter.reports.gate.missing import expected
    from warpmeter.reports.gate.settings import covers

    snapshot, only = _read(run, hardware), only or []
    earlier = read_history(history, hardware) if history.is_dir() else History([])
    if failed := [b.id for b in snapshot.benchmarks if b.failed and covers(only, b)]:
        raise InputError(f"{run}: {printable(failed[0])} failed; accept a run in which no benchmark failed")
    measured = [benchmark for benchmark in snapshot.benchmarks if not benchmark.problem]
    if not measured or not snapshot.complete:
        raise InputError(f"{run}: the run is {'cut short' if measured else 'empty'}; accept a whole run")
    known = [*measured, *expected(snapshot, earlier.runs)]
    if idle := [name for name in only if not any(covers([name], benchmark) for benchmark in known)]:
        raise InputError(
            f"--only {idle[0]!r} matches no benchmark; give the start of an id, as in {known[0].id!r}"
        )
    file = store.add_accepted(
        history, run_file(run), max(snapshot.time, earlier.newest or snapshot.time), hardware, only
    )
    count = len({benchmark.id for benchmark in known if covers(only, benchmark)})
    print(f"Accepted {counted(count, 'benchmark')} as the baseline: {file}")


def prepare_history(history: Path, record: bool = True) -> None:
    """Refuse now what would otherwise be refused only after measuring."""
    from warpmeter.reports.gate.history import read_history
    from warpmeter.reports.gate.settings import read_settings
    from warpmeter.reports.gate.store import require_writable

    read_settings(Path.cwd())
    if record:
        require_writable(history)
    elif not history.is_dir():
        raise InputError(f"{history}: no such folder; give --history the earlier runs, or an empty folder")
    read_history(history)


def gate_run(
    run: Run, out: Path, history: Path, remeasure: Callable[[Collection[str]], Run], record: bool = True
) -> "Outcome":
    """Judge the run in `out` and confirm its suspects. With `record`, add it to the history first."""
    from warpmeter.reports.gate import store
    from warpmeter.reports.gate.formats import of_run
    from warpmeter.reports.gate.history import read_history
    from warpmeter.reports.gate.judge import confirm
    from warpmeter.reports.gate.settings import read_settings
    from warpmeter.reports.views import gate_text

    snapshot, numbers = of_run(run), count(1)
    earlier = read_history(history).without([snapshot])
    if record and not out.resolve().is_relative_to(history.resolve()):  # where it is an entry already
        try:
            store.add(history, out / RUN_FILE, snapshot.time)
        except InputError as error:
            earlier = replace(
                earlier, notes=[*earlier.notes, f"The run was NOT added to the history: {error}."]
            )

    def again(suspects: Collection[str]) -> "Snapshot":
        print(f"Measuring {counted(len(suspects), 'suspect')} again.", flush=True)
        repeat = remeasure(suspects)
        write_run(repeat, out / f"again-{next(numbers)}.json")
        return of_run(repeat)

    outcome = confirm(snapshot, earlier, read_settings(Path.cwd()), again)
    print(gate_text.terminal(outcome))
    (out / "gate.json").write_text(_as_json(outcome) + "\n", encoding="utf-8")
    (out / "gate.md").write_text(gate_text.markdown(outcome), encoding="utf-8")
    return outcome
