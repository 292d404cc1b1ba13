"""What `warpmeter warps` prints."""

import json
import textwrap
from collections.abc import Sequence
from dataclasses import asdict

from warpmeter.reports.warps.model import (
    GridLaunch,
    Shape,
    Thread,
    format_shape,
    is_flattened,
    ravel,
    threads_of,
)

MAX_LISTED_WARPS = 24
MAX_MAP_ROWS = 48
MAX_MAPPED_THREADS = 8192
OUTSIDE_MARK = "."
BETWEEN_MAPS = "    "


def _count(count: int, noun: str) -> str:
    """Write `1 warp` or `1,024 warps`. It stays exact for counts that a float cannot hold."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _lengths_in_words(shape: Shape) -> str:
    """Write a shape as `7 wide, 9 high`."""
    words = ("wide", "high", "deep")
    return ", ".join(f"{length} {word}" for length, word in zip(shape, words, strict=False))


def _describe_launch(launch: GridLaunch, size: Shape) -> str:
    """Repeat the problem and the block in words, so that the user sees how they were understood."""
    problem = _lengths_in_words(size)
    if is_flattened(launch, size):
        problem += f", laid flat as {launch.size[0]:,} elements"
    threads = _count(launch.threads_per_block, "thread")
    warps = _count(launch.warps_per_block, "warp")
    return (
        f"Problem: {problem}.\n"
        f"Block: {_lengths_in_words(launch.block)}: {threads} in {warps} of {launch.warp_lanes}. "
        f"Grid: {format_shape(launch.grid)}."
    )


def _cause(launch: GridLaunch, size: Shape) -> str:
    """Say what makes a warp diverge, with this launch's own bounds check."""
    index_names = "i" if is_flattened(launch, size) else "xyz"
    check = " && ".join(f"{name} < {length}" for name, length in zip(index_names, launch.size, strict=False))
    paragraph = (
        f"Divergence comes from the bounds check, `if ({check})`, not from the layout: a warp diverges only "
        "when some of its threads pass the check and some fail it. In an idle warp all fail, "
        "so it leaves at once."
    )
    spare_lanes = launch.warps_per_block * launch.warp_lanes - launch.threads_per_block
    if spare_lanes:
        lanes = _count(spare_lanes, "lane")
        paragraph += f" Each block's last warp has {lanes} with no thread: that is not divergence."
    return paragraph


def _map(threads: Sequence[Thread], id_name: str) -> list[str]:
    """The lines of a map, all equally long: one id of each thread at its place, in a layer for each z."""
    cells = {}
    for thread in threads:
        mark = " " if thread.inside else OUTSIDE_MARK
        cells[thread.place] = f"{getattr(thread, id_name)}{mark}"
    width, height, depth = (max(axis) + 1 for axis in zip(*cells, strict=True))
    cell_width = max(len(cell) for cell in cells.values())
    lines = [f"{id_name} ids"]
    for z in range(depth):
        if depth > 1:
            lines.append(f"z = {z}")
        for y in range(height):
            lines.append(" ".join(cells.get((x, y, z), "").rjust(cell_width) for x in range(width)))
    widest = max(len(line) for line in lines)
    return [line.ljust(widest) for line in lines]


def _maps(launch: GridLaunch, size: Shape, columns: int) -> list[str]:
    """The three maps as paragraphs, side by side as far as they fit. Nothing, if one alone does not."""
    if launch.threads > MAX_MAPPED_THREADS:
        return []
    threads = list(threads_of(launch, size))
    maps = [_map(threads, id_name) for id_name in ("block", "warp", "thread")]
    if any(len(heading) > columns or len(rows) > MAX_MAP_ROWS for heading, *rows in maps):
        return []
    paragraphs = [maps[0]]
    for lines in maps[1:]:
        beside = [left + BETWEEN_MAPS + right for left, right in zip(paragraphs[-1], lines, strict=True)]
        if len(beside[0]) <= columns:
            paragraphs[-1] = beside
        else:
            paragraphs.append(lines)
    return ["\n".join(map(str.rstrip, lines)) for lines in paragraphs]


def _list_divergent(launch: GridLaunch, count: int) -> str:
    """List the first of the launch's `count` divergent warps."""
    lines = ["Divergent warps:"]
    for warp in launch.divergent(MAX_LISTED_WARPS):
        block = f"block {ravel(warp.block, launch.grid)}"
        if len(warp.block) > 1:
            block += f" at {warp.block}"
        lines.append(f"  warp {warp.number}: in {block}, {warp.inside} of {warp.threads} threads inside")
    if count > MAX_LISTED_WARPS:
        lines.append(f"  and {count - MAX_LISTED_WARPS:,} more")
    return "\n".join(lines)


def explain(launch: GridLaunch, size: Shape, columns: int = 80) -> str:
    """The whole text: what was understood, the counts, their cause, the maps and the divergent warps."""
    counts = launch.counts()
    paragraphs = [
        _describe_launch(launch, size),
        f"{_count(counts.blocks, 'block')}, {_count(counts.warps, 'warp')}, "
        f"{counts.divergent:,} divergent, {counts.idle:,} idle",
        textwrap.fill(_cause(launch, size), width=max(min(columns, 100), 20)),
    ]
    if maps := _maps(launch, size, columns):
        paragraphs += [f'x runs across and y down. A thread marked "{OUTSIDE_MARK}" fails the check.', *maps]
    else:
        paragraphs.append("The maps of block, warp and thread ids do not fit this terminal.")
    if counts.divergent:
        paragraphs.append(_list_divergent(launch, counts.divergent))
    return "\n\n".join(paragraphs)


def counts_as_json(launch: GridLaunch) -> str:
    """What `--json` prints."""
    return json.dumps(asdict(launch.counts()))
