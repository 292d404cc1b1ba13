"""`warpmeter run`."""

from pathlib import Path
from typing import Annotated

import typer

from warpmeter.cli.junit import JunitOption, errors_into
from warpmeter.cli.out import clear_report, out_option
from warpmeter.errors import InputError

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
        typer.Option(
            metavar="cpu|N|UUID|all",
            help="A device to measure. Can be repeated. [default: the CPU and GPU 0]",
        ),
    ] = None,
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Exit with status 2 if nothing was measured on a GPU.")
    ] = False,
    out: Annotated[
        Path | None, out_option(clear_report, "The run's folder. [default: results/<UTC time>]")
    ] = None,
    label: Annotated[str, typer.Option(metavar="TEXT", help="A name for the run.")] = "",
    sheet: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own datasheets, as CSV.")] = None,
    history: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Check for regressions against the earlier runs in DIR, and add this run to them.",
        ),
    ] = None,
    no_record: Annotated[
        bool, typer.Option("--no-record", help="Check against --history, but do not add this run to it.")
    ] = False,
    sustain: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="After the benchmarks, hold full load for this long, to see whether the speed lasts.",
        ),
    ] = None,
    expect: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="Run an acceptance test: the node must be healthy and have these GPUs, such as "
            '"8x H100 SXM".',
        ),
    ] = None,
    waive: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CHECK",
            help="Let --expect accept the node even if this check fails or cannot be made; see "
            "docs/verdicts.md. Can be repeated.",
        ),
    ] = None,
    junit: JunitOption = None,
) -> None:
    """Measure, then report."""
    from warpmeter.runner.choices import RunOptions
    from warpmeter.runner.job import Chosen
    from warpmeter.runner.run_command import measure_and_report

    with errors_into(junit):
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
            raise InputError(
                "--only selects built-in benchmarks, and PATH runs your own instead; give one or the other"
            )
        if sustain is not None and not 1 <= sustain <= MAX_SUSTAIN_S:
            raise InputError(f"--sustain takes 1 to {MAX_SUSTAIN_S} seconds, not {sustain:g}")
        if keyword and expect is not None:
            raise InputError("-k could leave out a check that --expect needs; give one or the other")
        if no_record and not history:
            raise InputError("--no-record is about the history; give --history DIR too")
        if no_record and history and (out or Path("results")).resolve().is_relative_to(history.resolve()):
            raise InputError(
                "the run would be written inside the history and become part of it; with --no-record, "
                "choose another --out"
            )
        status = measure_and_report(options, out, history, record=not no_record, junit=junit)
    raise typer.Exit(status)
