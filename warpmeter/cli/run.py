"""`warpmeter run`."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpmeter.errors import InputError
from warpmeter.record import Run

if TYPE_CHECKING:
    from warpmeter.reports.analysis import Analysis
    from warpmeter.runner.plan import RunPlan

MAX_SUSTAIN_S = 7 * 24 * 3600
KeywordOption = Annotated[
    str, typer.Option("-k", metavar="EXPRESSION", help="Only the benchmarks whose names match, as in pytest.")
]


def _mode(quick: bool, full: bool) -> str:
    if quick and full:
        raise InputError("--quick and --full exclude each other; give one")
    if quick:
        return "quick"
    return "full" if full else "default"


def _gate_and_report(
    plan: "RunPlan", run: Run, analysis: "Analysis", out: Path, history: Path | None, record: bool
) -> int:
    """Judge the run against any history, write its report, and give the gate's exit status."""
    from warpmeter.cli import gate
    from warpmeter.reports.publish import publish
    from warpmeter.reports.render.terminal import show
    from warpmeter.reports.views.gate_plot import stored
    from warpmeter.reports.views.summary import summary
    from warpmeter.runner.session import remeasure

    show(summary(analysis))
    outcome = None
    try:
        if history and run.complete:
            outcome = gate.gate_run(run, out, history, partial(remeasure, plan, run), record)
    finally:
        publish(analysis, out, stored(outcome) if outcome else None)
        print(f"Report: {out / 'report.html'}")
    return outcome.status if outcome else 0


def _exit_status(run: Run, analysis: "Analysis", gate_status: int, require_gpu: bool) -> int:
    """Give the exit status, and name the checks for which --expect rejects the node."""
    rejections = [check for check in analysis.verdict.checks if check.fails and run.expect]
    for check in rejections:
        print(f"Not accepted: {check.device or 'node'} {check.name}: {check.text}")
    if not run.complete or any(result.fails for result in run.results):
        return 1
    on_gpu = [result for result in run.results if result.device != "cpu"]
    if require_gpu and not any(result.status == "ok" for result in on_gpu):
        cause = on_gpu[0].reason if on_gpu else "every benchmark ran on the CPU"
        raise InputError(f"a GPU is required, and nothing was measured on it: {cause}")
    return max(gate_status, 1) if rejections else gate_status


def run(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Your own benchmarks, in place of the suite: folders, files or FILE::TEST.",
        ),
    ] = None,
    keyword: KeywordOption = "",
    quick: Annotated[bool, typer.Option("--quick", help="Only the headline results.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Also the long sweeps, and more samples.")] = False,
    only: Annotated[list[str] | None, typer.Option(metavar="FAMILY,...", help="Only these families.")] = None,
    device: Annotated[
        list[str] | None,
        typer.Option(metavar="cpu|N|UUID|all", help="May repeat. [default: the CPU and GPU 0]"),
    ] = None,
    require_gpu: Annotated[bool, typer.Option("--require-gpu", help="Exit 2 with no GPU result.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run's folder. [default: results/<UTC time>]")
    ] = None,
    label: Annotated[str, typer.Option(metavar="TEXT", help="A name for the run.")] = "",
    sheet: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own datasheets, as CSV.")] = None,
    history: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Gate on this history, and add the run to it.")
    ] = None,
    no_record: Annotated[
        bool, typer.Option("--no-record", help="Gate, but add nothing to the history.")
    ] = False,
    sustain: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Then hold full load for this long.")
    ] = None,
    expect: Annotated[
        str | None, typer.Option(metavar="TEXT", help='Accept a node only as this, say "8x H100 SXM".')
    ] = None,
    waive: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CHECK", help="A check that --expect overlooks; see docs/verdicts.md. May repeat."
        ),
    ] = None,
) -> None:
    """Measure, then report."""
    from warpmeter.cli import gate
    from warpmeter.runner.choices import RunOptions
    from warpmeter.runner.job import Chosen
    from warpmeter.runner.session import claim_folder, measure
    from warpmeter.runner.survey import survey

    options = RunOptions(
        chosen=[Chosen.parse(path) for path in paths or ()],
        keyword=keyword,
        mode=_mode(quick, full),
        only=only or (),
        device=device or (),
        require_gpu=require_gpu,
        label=label,
        sheet=sheet,
        sustain_s=sustain or 0,
        expect=expect,
        waive=waive or (),
    )
    if paths and only:
        raise InputError("--only chooses among the suite's families, which PATH replaces; give one")
    if sustain is not None and not 1 <= sustain <= MAX_SUSTAIN_S:
        raise InputError(f"--sustain takes 1 to {MAX_SUSTAIN_S} seconds, not {sustain:g}")
    if keyword and expect is not None:
        raise InputError("-k could leave out a check that --expect needs; give one")
    if no_record and not history:
        raise InputError("--no-record is about the history; give --history DIR too")
    if no_record and history and (out or Path("results")).resolve().is_relative_to(history.resolve()):
        raise InputError("a run inside the history is an entry; with --no-record, choose another --out")
    plan = survey(options)
    if history:
        gate.prepare_history(history, record=not no_record)
    folder = claim_folder(out, datetime.fromisoformat(plan.run.started))
    measured = measure(plan, folder)

    from warpmeter.reports.analysis import analyse  # only now, so that a mistake is refused quickly

    analysis = analyse(measured)
    gate_status = _gate_and_report(plan, measured, analysis, folder, history, record=not no_record)
    raise typer.Exit(_exit_status(measured, analysis, gate_status, require_gpu))
