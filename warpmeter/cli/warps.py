"""The arguments of `warpmeter warps`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer


def warps(
    size: Annotated[str, typer.Option(metavar="XxYxZ", help="The problem's 1 to 3 lengths, x first: 7x9.")],
    block: Annotated[str, typer.Option(metavar="XxYxZ", help="The threads of a block, x first: 4x4.")],
    warp: Annotated[int, typer.Option(metavar="N", help="Lanes in a warp; AMD has 64.")] = 32,
    flat: Annotated[bool, typer.Option("--flat", help="Lay the threads out in one dimension.")] = False,
    draw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw a picture: .png, .svg or .pdf.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the counts as JSON.")] = False,
) -> None:
    """Tell which warps diverge at a bounds check. It needs no GPU."""
    from warpmeter.reports.warps.model import parse_shape, plan
    from warpmeter.reports.warps.text import counts_as_json, explain

    lengths = parse_shape(size, "--size")
    launch = plan(lengths, parse_shape(block, "--block"), warp=warp, flat=flat)
    if draw:
        from warpmeter.reports.warps import plot  # only here, since matplotlib is slow to import

        plot.draw(launch, lengths, draw)
    if as_json:
        print(counts_as_json(launch))
    else:
        print(explain(launch, lengths, columns=shutil.get_terminal_size().columns))
