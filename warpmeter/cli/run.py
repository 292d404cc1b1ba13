"""`warpmeter run`."""

import sys
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpmeter.errors import InputError
from warpmeter.hardware.devices import Gpu
from warpmeter.record import Run

if TYPE_CHECKING:
    from warpmeter.cli.session import Session

MAX_SUSTAIN_S = 7 * 24 * 3600
KeywordOption = Annotated[
    str, typer.Option("-k", metavar="EXPRESSION", help="Only the benchmarks whose names match, as in pytest.")
]


def _survey(run: Run, words: list[str], require_gpu: bool, suite: bool) -> tuple[Run, dict[str, str]]:
    """The run with its devices filled in, and a warning for each that something else is using."""
    from warpmeter.cli import choices
    from warpmeter.hardware import machine
    from warpmeter.hardware.probe import NoGpu

    if require_gpu and set(words) == {"cpu"}:
        raise InputError("--device cpu leaves out the GPU that is required; add --device 0")
    driver, gpus, notes = None, [], []
    with_cpu = not words or "cpu" in words or "all" in words
    if set(words) != {"cpu"}:
        try:
            driver = machine.usable_driver(suite)
            visible = [Gpu(**gpu) for gpu in driver.gpus]
            gpus = [
                machine.with_board(gpu, bool(run.expect)) for gpu in choices.gpus(words or ["gpu0"], visible)
            ]
        except NoGpu as reason:
            if require_gpu or not with_cpu:
                raise InputError(f"no usable GPU: {reason}") from None
            notes.append(f"No GPU was measured: {reason}.")
    if machine.on_battery():
        notes.append("This machine is on its battery, which usually lowers its clocks.")
    shared = machine.others_at_work(run.cpu if with_cpu else None, gpus)
    for warning in shared.values():
        print(warning, file=sys.stderr)
    found = replace(
        run,
        gpus=tuple(gpus),
        devices=(*(gpu.device for gpu in gpus), *(["cpu"] if with_cpu else [])),
        system=machine.system(),
        versions=machine.versions(driver),
        notes=(*notes, *shared.values()),
    )
    return found, shared


def _conclude(
    session: "Session", run: Run, out: Path, history: Path | None, record: bool, require_gpu: bool
) -> int:
    """Gate and report a recorded run, and give the exit status."""
    from warpmeter.cli import gate
    from warpmeter.cli.session import remeasure
    from warpmeter.reports.analysis import analyse
    from warpmeter.reports.publish import publish
    from warpmeter.reports.render.terminal import show
    from warpmeter.reports.views.gate_plot import stored
    from warpmeter.reports.views.summary import summary

    analysis, outcome = analyse(run), None
    show(summary(analysis))
    try:
        if history and run.complete:
            outcome = gate.gate_run(run, out, history, partial(remeasure, session), record)
    finally:
        publish(analysis, out, stored(outcome) if outcome else None)
        print(f"Report: {out / 'report.html'}")
    status = outcome.status if outcome else 0
    for check in (check for check in analysis.verdict.checks if check.fails and run.expect):
        print(f"Not accepted: {check.device or 'node'} {check.name}: {check.text}")
        status = max(status, 1)
    if not run.complete or any(result.fails for result in run.results):
        return 1
    on_gpu = [result for result in run.results if result.device != "cpu"]
    if require_gpu and not any(result.status == "ok" for result in on_gpu):
        cause = on_gpu[0].reason if on_gpu else "every benchmark ran on the CPU"
        raise InputError(f"a GPU is required, and nothing was measured on it: {cause}")
    return status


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
    from warpmeter.cli import choices, gate
    from warpmeter.cli.session import Session, measure
    from warpmeter.hardware.cpu import describe_cpu
    from warpmeter.hardware.machine import git_commit
    from warpmeter.reports.specs.user_csv import read_user_datasheets
    from warpmeter.runner.job import Chosen
    from warpmeter.runner.supervisor import timeout_s

    chosen, only, device, waive = list(map(Chosen.parse, paths or [])), only or [], device or [], waive or []
    timeout_s()
    if quick and full:
        raise InputError("--quick and --full exclude each other; give one")
    if no_record and not history:
        raise InputError("--no-record is about the history; give --history DIR too")
    if paths and only:
        raise InputError("--only chooses among the suite's families, which PATH replaces; give one")
    if sustain is not None and not 1 <= sustain <= MAX_SUSTAIN_S:
        raise InputError(f"--sustain takes 1 to {MAX_SUSTAIN_S} seconds, not {sustain:g}")
    if keyword and expect is not None:
        raise InputError("-k could leave out a check that --expect needs; give one")
    families = tuple(path.resolve().name + test for path, test in chosen) or choices.families(only)
    families += (choices.keyword_family(keyword),) * bool(keyword)
    words = choices.device_words(device) or (["all"] if expect else [])
    if expect is not None or waive:
        from warpmeter.reports.analysis import verdict

        verdict.check_waivers(waive, [*choices.families([]), choices.SUSTAIN])
        if expect is not None:
            verdict.parse_expectation(expect)
    options = {"quick": quick, "full": full, "only": only, "device": device, "sheet": sheet and sheet.name}
    options |= {"sustain": sustain and f"{sustain:g}", "expect": expect, "waive": waive}
    started = datetime.now(UTC)
    wanted = Run(
        started=started.isoformat(),
        cpu=describe_cpu(),
        commit=git_commit(next((path if path.is_dir() else path.parent for path, _ in chosen), Path())),
        label=label,
        command=choices.command(chosen, keyword, options),
        mode="quick" if quick else "full" if full else "default",
        families=(*families, *([choices.SUSTAIN] if sustain else [])),
        sheets=read_user_datasheets(sheet) if sheet else (),
        expect=expect or "",
        waived=tuple(waive),
    )
    found, shared = _survey(wanted, words, require_gpu, suite=not chosen or bool(sustain))
    if expect:
        verdict.refuse_ambiguous(expect, found.gpus)
    if history and no_record and (out or Path("results")).resolve().is_relative_to(history.resolve()):
        raise InputError("a run inside the history is an entry; with --no-record, choose another --out")
    if history:
        gate.prepare_history(history, not no_record)
    folder = choices.claim_folder(out, started)
    session = Session(found, chosen, shared, sustain or 0, keyword, sustain_cpu="cpu" in words)
    raise typer.Exit(
        _conclude(session, measure(session, folder), folder, history, not no_record, require_gpu)
    )
