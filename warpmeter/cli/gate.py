"""`warpmeter check` and `warpmeter accept`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpmeter.cli.junit import JunitOption, errors_into
from warpmeter.cli.out import clear_report, out_option

if TYPE_CHECKING:
    from warpmeter.reports.compare.finding import Outcome

_FORMATS = "a run folder, or the JSON of warpmeter, pytest-benchmark or Google Benchmark."
HistoryOption = Annotated[Path, typer.Option(metavar="DIR", help="The folder of earlier runs.")]
HardwareOption = Annotated[
    str,
    typer.Option(
        metavar="LABEL",
        help="The GPU that was used, for pytest-benchmark or Google Benchmark files, which do not name it.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print every verdict as JSON.")]


def show_outcome(outcome: "Outcome", as_json: bool, junit: Path | None) -> None:
    """Print a gate's findings, and write any JUnit file. With --json, stdout holds the JSON alone."""
    from warpmeter.reports.views import findings

    if as_json:
        print(outcome.as_json())
    print(findings.terminal(outcome), file=sys.stderr if as_json else sys.stdout)
    if junit:
        from warpmeter.reports.views.junit import gate_cases, write_junit

        write_junit(gate_cases(outcome), junit)


def check(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help=f"Each is {_FORMATS}")],
    history: HistoryOption,
    hardware: HardwareOption = "",
    as_json: JsonOption = False,
    out: Annotated[
        Path | None, out_option(clear_report, "Where to write gate.json, gate.md and report.html.")
    ] = None,
    junit: JunitOption = None,
) -> None:
    """Judge recorded runs against a history, and add nothing to it.

    A benchmark regresses only if every RUN agrees. Exit status: 0 passed; 1 a benchmark regressed, failed or
    vanished; 2 bad input, or the runs could not be judged.
    """
    from warpmeter.runner.gate import check_runs

    with errors_into(junit):
        outcome = check_runs(runs, history, hardware, out)
        show_outcome(outcome, as_json, junit)
    raise typer.Exit(outcome.status)


def accept(
    run: Annotated[Path, typer.Argument(metavar="RUN", help=f"It is {_FORMATS}")],
    history: HistoryOption,
    hardware: HardwareOption = "",
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Only the benchmarks that match. Can be repeated."),
    ] = None,
) -> None:
    """Take an intended change as the new baseline."""
    from warpmeter.reports.format import counted
    from warpmeter.runner.gate import accept_run

    count, entry = accept_run(run, history, hardware, only or [])
    print(f"Accepted {counted(count, 'benchmark')} as the baseline: {entry}")
