"""`warpmeter report`."""

from pathlib import Path
from typing import Annotated

import typer

from warpmeter.cli.out import clear_report, out_option
from warpmeter.errors import InputError


def report(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="Run folders, their run.json, or a history's folder."),
    ],
    out: Annotated[
        Path | None,
        out_option(
            clear_report, "Where to write. By default: one run's own folder, or a new one in results/."
        ),
    ] = None,
    expect: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="Run an acceptance test: each node must be healthy and have these GPUs, such as "
            '"8x H100 SXM".',
        ),
    ] = None,
    nodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many nodes --expect must find.")
    ] = None,
    waive: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CHECK",
            help="Let --expect accept a node even if this check fails or cannot be made. Can be repeated.",
        ),
    ] = None,
) -> None:
    """Rebuild a run's report, put several side by side, chart a history, rank a fleet, or judge a cluster."""
    from warpmeter.record.model import SUSTAIN
    from warpmeter.reports import command
    from warpmeter.reports.analysis.verdict import check_waivers
    from warpmeter.runner.choices import families

    if expect is None:
        if nodes or waive:
            raise InputError(
                '--nodes and --waive are about accepting nodes; give --expect too, as "8x H100 SXM"'
            )
        command.report_runs(runs, out)
        return
    waived = waive or []
    check_waivers(waived, [*families(), SUSTAIN])
    outcome = command.accept_nodes(runs, out, expect=expect, wanted=nodes, waived=waived)
    raise typer.Exit(outcome.value)
