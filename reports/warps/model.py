"""Which warps diverge at a bounds check, for any problem size and block shape. It needs no GPU.

Threads are numbered with x fastest, and each block is cut into warps in that order. A warp diverges if some
of its threads pass the check and some fail it, and is idle if all fail. The lanes that a block's last warp
may lack hold no thread, so they count for neither.
"""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from warpmeter.errors import InputError

MAX_BLOCK_THREADS = 1024
MAX_WARP = 1024
MAX_ELEMENTS = 1 << 53  # every count stays exact for a reader of the JSON

Shape = tuple[int, ...]


@dataclass(frozen=True)
class WarpCounts:
    blocks: int
    warps: int
    divergent: int
    idle: int


@dataclass(frozen=True)
class Warp:
    block: Shape  # its block's index, x first
    index: int  # within the block
    inside: int  # threads that pass the check
    threads: int


def parse_shape(text: str, flag: str) -> Shape:
    """`7x9`, also written `7X9`, `7,9` or `7*9`."""
    parts = [part.strip() for part in re.split(r"[xX,*\u00d7]", text)]
    if not all(re.fullmatch(r"[-+]?[0-9]+", part) for part in parts):
        raise InputError(f"{flag} {text[:40]!r} is no shape; give 1 to 3 whole numbers, x first, as in 7x9")
    if any(re.fullmatch(r"0\d\d", part) for part in parts[1:]) and "," in text:
        raise InputError(f"{flag} {text[:40]!r}: a comma parts dimensions; write thousands without one")
    if any(len(part) > 20 for part in parts):
        raise InputError(f"{flag} is absurdly large; give at most 2^53 elements")
    return tuple(map(int, parts))


def written(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _unravel(number: int, shape: Shape) -> Shape:
    return tuple(number // math.prod(shape[:axis]) % length for axis, length in enumerate(shape))


def ravel(index: Shape, shape: Shape) -> int:
    return sum(place * math.prod(shape[:axis]) for axis, place in enumerate(index))


@dataclass(frozen=True)
class Launch:
    """A grid that just covers `size`. Both shapes have the same number of dimensions."""

    size: Shape
    block: Shape
    warp: int

    @property
    def grid(self) -> Shape:
        return tuple(-(-length // step) for length, step in zip(self.size, self.block, strict=True))

    @property
    def warps_per_block(self) -> int:
        return -(-math.prod(self.block) // self.warp)

    @cached_property
    def _kinds(self) -> dict[tuple[range, ...], list[tuple[int, int]]]:
        """The blocks that are alike, as ranges of their indices, with each warp's threads inside and in all.

        Along each axis only the last block can differ, so there are at most eight kinds.
        """
        axes = []
        for length, step in zip(self.size, self.block, strict=True):
            whole, rest = divmod(length, step)
            spans = [(range(whole), step), (range(whole, whole + 1), rest)]
            axes.append([(blocks, extent) for blocks, extent in spans if blocks and extent])
        threads = [_unravel(thread, self.block) for thread in range(math.prod(self.block))]
        kinds = {}
        for kind in itertools.product(*axes):
            inside = [all(at < extent for at, (_, extent) in zip(t, kind, strict=True)) for t in threads]
            lanes = [inside[first : first + self.warp] for first in range(0, len(inside), self.warp)]
            kinds[tuple(blocks for blocks, _ in kind)] = [(sum(warp), len(warp)) for warp in lanes]
        return kinds

    def counts(self) -> WarpCounts:
        divergent = idle = 0
        for ranges, warps in self._kinds.items():
            alike = math.prod(map(len, ranges))
            divergent += alike * sum(0 < inside < threads for inside, threads in warps)
            idle += alike * sum(inside == 0 for inside, _ in warps)
        blocks = math.prod(self.grid)
        return WarpCounts(blocks, blocks * self.warps_per_block, divergent, idle)

    def divergent(self, most: int) -> list[Warp]:
        """The first `most` divergent warps, in the order of their numbers."""
        found = []
        for ranges, warps in self._kinds.items():
            split = [(index, *warp) for index, warp in enumerate(warps) if 0 < warp[0] < warp[1]]
            lengths = tuple(map(len, ranges))
            for number in range(min(most, math.prod(lengths)) if split else 0):
                block = tuple(axis[at] for axis, at in zip(ranges, _unravel(number, lengths), strict=True))
                found += [Warp(block, *warp) for warp in split]
        return sorted(found, key=self.number)[:most]

    def number(self, warp: Warp) -> int:
        """A warp's number in the whole grid."""
        return ravel(warp.block, self.grid) * self.warps_per_block + warp.index


@dataclass(frozen=True)
class Thread:
    """One thread, at its place in the problem."""

    place: Shape  # x, y and z
    block: int
    warp: int  # in the whole grid
    thread: int  # within the block
    inside: bool


def _padded(shape: Shape, dimensions: int) -> Shape:
    return (*shape, 1, 1)[:dimensions]


def plan(size: Shape, block: Shape, warp: int = 32, flat: bool = False) -> Launch:
    """The launch for a problem. `flat` gives each element one index, and each block one dimension."""
    for flag, shape in (("--size", size), ("--block", block)):
        if not 1 <= len(shape) <= 3:
            raise InputError(f"{flag} has {len(shape)} dimensions; give 1, 2 or 3")
        if min(shape) < 1:
            raise InputError(f"{flag} {written(shape)} has a length of {min(shape)}; give at least 1")
    if math.prod(size) > MAX_ELEMENTS:
        raise InputError(f"--size {written(size)} is absurdly large; give at most 2^53 elements")
    if (threads := math.prod(block)) > MAX_BLOCK_THREADS:
        raise InputError(
            f"--block {written(block)} has {threads:,} threads; give at most {MAX_BLOCK_THREADS:,}"
        )
    if not 1 <= warp <= MAX_WARP:
        raise InputError(f"--warp {warp} is out of range; give 1 to {MAX_WARP:,} lanes, such as 32 or 64")
    if flat:
        return Launch((math.prod(size),), (threads,), warp)
    dimensions = max(len(size), len(block))
    return Launch(_padded(size, dimensions), _padded(block, dimensions), warp)


def count_warps(size: Shape, block: Shape, warp: int = 32, flat: bool = False) -> WarpCounts:
    """How many warps diverge at the bounds check, in a time that does not grow with `size`."""
    return plan(size, block, warp, flat).counts()


def threads_of(launch: Launch, size: Shape) -> Iterator[Thread]:
    """Every thread. Those of a flat launch are folded back over `size`, and its spare ones come last."""
    fold = (*size[:-1], MAX_ELEMENTS) if len(launch.size) < len(size) else None
    for block, thread in itertools.product(range(math.prod(launch.grid)), range(math.prod(launch.block))):
        corner, offset = _unravel(block, launch.grid), _unravel(thread, launch.block)
        place = tuple(c * step + o for c, step, o in zip(corner, launch.block, offset, strict=True))
        inside = all(at < length for at, length in zip(place, launch.size, strict=True))
        place = _unravel(place[0], fold) if fold else place
        warp = block * launch.warps_per_block + thread // launch.warp
        yield Thread((*place, 0, 0)[:3], block, warp, thread, inside)
