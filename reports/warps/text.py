"""What `warpmeter warps` prints."""

import math
import textwrap
from collections.abc import Iterator, Sequence

from warpmeter.reports.warps.model import Launch, Shape, Thread, ravel, threads_of, written

MAX_LISTED = 24
MAX_MAP_ROWS = 48
MAX_MAPPED_THREADS = 8192
OUTSIDE = "."


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _in_words(shape: Shape) -> str:
    return ", ".join(
        f"{length} {word}" for length, word in zip(shape, ("wide", "high", "deep"), strict=False)
    )


def _map(threads: Sequence[Thread], what: str) -> list[str]:
    """One id of each thread at its place, in a layer for each z."""
    ids = {t.place: f"{getattr(t, what)}{' ' if t.inside else OUTSIDE}" for t in threads}
    width, height, depth = (max(axis) + 1 for axis in zip(*ids, strict=True))
    cell = max(map(len, ids.values()))
    lines = [f"{what} ids"]
    for z in range(depth):
        lines += [f"z = {z}"] if depth > 1 else []
        lines += [" ".join(ids.get((x, y, z), "").rjust(cell) for x in range(width)) for y in range(height)]
    widest = max(map(len, lines))
    return [line.ljust(widest) for line in lines]


def _maps(launch: Launch, size: Shape, columns: int) -> list[str]:
    """The three maps, side by side as far as they fit. Nothing, if one alone does not."""
    if math.prod(launch.grid) * math.prod(launch.block) > MAX_MAPPED_THREADS:
        return []
    threads = list(threads_of(launch, size))
    maps = [_map(threads, what) for what in ("block", "warp", "thread")]
    if any(len(lines[0]) > columns or len(lines) > MAX_MAP_ROWS + 1 for lines in maps):
        return []
    rows = [maps[0]]
    for lines in maps[1:]:
        beside = [f"{left}    {right}" for left, right in zip(rows[-1], lines, strict=True)]
        rows[-1:] = [beside] if len(beside[0]) <= columns else [rows[-1], lines]
    return ["\n".join(line.rstrip() for line in lines) for lines in rows]


def _listing(launch: Launch, divergent: int) -> Iterator[str]:
    yield "Divergent warps:"
    for warp in launch.divergent(MAX_LISTED):
        at = f" at {warp.block}" if len(warp.block) > 1 else ""
        yield (
            f"  warp {launch.number(warp)}: in block {ravel(warp.block, launch.grid)}{at}, "
            f"{warp.inside} of {warp.threads} threads inside"
        )
    if divergent > MAX_LISTED:
        yield f"  and {divergent - MAX_LISTED:,} more"


def explain(launch: Launch, size: Shape, columns: int = 80) -> str:
    """What was understood, the counts, their cause, the maps and the divergent warps."""
    counts = launch.counts()
    threads = math.prod(launch.block)
    flattened = len(launch.size) < len(size)
    understood = [
        f"Problem: {_in_words(size)}"
        + (f", laid flat as {launch.size[0]:,} elements." if flattened else "."),
        f"Block: {_in_words(launch.block)}: {_count(threads, 'thread')} in "
        f"{_count(launch.warps_per_block, 'warp')} of {launch.warp}. Grid: {written(launch.grid)}.",
    ]
    check = " && ".join(
        f"{axis} < {length}" for axis, length in zip("i" if flattened else "xyz", launch.size, strict=False)
    )
    cause = (
        f"Divergence comes from the bounds check, `if ({check})`, not from the layout: a warp diverges only "
        "when some of its threads pass the check and some fail it. In an idle warp all fail, "
        "so it leaves at once."
    )
    if spare := -threads % launch.warp:
        cause += f" Each block's last warp has {_count(spare, 'lane')} with no thread: that is no divergence."
    paragraphs = [
        "\n".join(understood),
        f"{_count(counts.blocks, 'block')}, {_count(counts.warps, 'warp')}, "
        f"{counts.divergent:,} divergent, {counts.idle:,} idle",
        textwrap.fill(cause, max(min(columns, 100), 20)),
    ]
    if maps := _maps(launch, size, columns):
        paragraphs += [f'x runs across and y down. A thread marked "{OUTSIDE}" fails the check.', *maps]
    else:
        paragraphs.append("The maps of block, warp and thread ids do not fit this terminal.")
    if counts.divergent:
        paragraphs.append("\n".join(_listing(launch, counts.divergent)))
    return "\n\n".join(paragraphs)
