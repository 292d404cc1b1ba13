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
MAX_WARP_LANES = 1024
MAX_ELEMENTS = 1 << 53  # every count stays exact for a reader of the JSON

Shape = tuple[int, ...]  # lengths or indices, x first


@dataclass(frozen=True)
class WarpCounts:
    """How many blocks and warps a launch has, and how many of the warps diverge or are idle."""

    blocks: int
    warps: int
    divergent: int
    idle: int


@dataclass(frozen=True)
class WarpInBlock:
    """One warp of a block, and how many of its threads pass the check."""

    index: int  # within the block
    inside: int  # threads that pass the check
    threads: int

    @property
    def diverges(self) -> bool:
        return 0 < self.inside < self.threads


@dataclass(frozen=True)
class DivergentWarp:
    """A warp of the grid that diverges."""

    number: int  # in the whole grid
    block: Shape  # its block's index
    inside: int  # threads that pass the check
    threads: int


@dataclass(frozen=True)
class AlikeBlocks:
    """A box of blocks in the grid, in each of which the same threads pass the check."""

    indices: tuple[range, ...]  # along each axis
    warps: list[WarpInBlock]  # of any one of them

    @property
    def count(self) -> int:
        return math.prod(len(axis) for axis in self.indices)

    def block(self, number: int) -> Shape:
        """The index in the grid of one of these blocks, counted with x fastest."""
        offsets = _unravel(number, tuple(len(axis) for axis in self.indices))
        return tuple(axis[offset] for axis, offset in zip(self.indices, offsets, strict=True))


@dataclass(frozen=True, kw_only=True)
class Thread:
    """One thread, at its place in the problem."""

    place: Shape  # x, y and z
    block: int
    warp: int  # in the whole grid
    thread: int  # within the block
    inside: bool


def parse_shape(text: str, flag: str) -> Shape:
    """Read a shape such as `7x9`, also written `7X9`, `7,9` or `7*9`. An error names the `flag`."""
    parts = [part.strip() for part in re.split(r"[xX,*\u00d7]", text)]
    if not all(re.fullmatch(r"[-+]?[0-9]+", part) for part in parts):
        raise InputError(
            f"{flag} {text[:40]!r} is not a shape; give 1 to 3 whole numbers, x first, as in 7x9"
        )
    if any(re.fullmatch(r"0\d\d", part) for part in parts[1:]) and "," in text:
        raise InputError(f"{flag} {text[:40]!r}: a comma separates dimensions; write thousands without one")
    if any(len(part) > 20 for part in parts):
        raise InputError(f"{flag} is absurdly large; give at most 2^53 elements")
    return tuple(map(int, parts))


def format_shape(shape: Shape) -> str:
    """Write a shape as `7x9`."""
    return "x".join(map(str, shape))


def _unravel(number: int, shape: Shape) -> Shape:
    """The index of an element of `shape` from its number, counted with x fastest."""
    return tuple(number // math.prod(shape[:axis]) % length for axis, length in enumerate(shape))


def ravel(index: Shape, shape: Shape) -> int:
    """The number of an element of `shape` from its index, counted with x fastest."""
    return sum(place * math.prod(shape[:axis]) for axis, place in enumerate(index))


def _is_inside(index: Shape, shape: Shape) -> bool:
    """The bounds check."""
    return all(place < length for place, length in zip(index, shape, strict=True))


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


def _spans(length: int, block_length: int) -> list[tuple[range, int]]:
    """Along one axis, the whole blocks and then the partial one: their indices, and their length inside."""
    whole_blocks, rest = divmod(length, block_length)
    spans = []
    if whole_blocks:
        spans.append((range(whole_blocks), block_length))
    if rest:
        spans.append((range(whole_blocks, whole_blocks + 1), rest))
    return spans


@dataclass(frozen=True)
class GridLaunch:
    """A launch whose grid just covers `size`. Both shapes have the same number of dimensions."""

    size: Shape
    block: Shape
    warp_lanes: int

    @property
    def grid(self) -> Shape:
        """How many blocks there are along each axis."""
        return tuple(map(_divide_rounding_up, self.size, self.block))

    @property
    def threads_per_block(self) -> int:
        return math.prod(self.block)

    @property
    def warps_per_block(self) -> int:
        return _divide_rounding_up(self.threads_per_block, self.warp_lanes)

    @property
    def threads(self) -> int:
        """How many threads the whole grid has."""
        return math.prod(self.grid) * self.threads_per_block

    def _warps_of_block(self, lengths_inside: Shape) -> list[WarpInBlock]:
        """The warps of a block that reaches this far into the problem along each axis."""
        places = [_unravel(thread, self.block) for thread in range(self.threads_per_block)]
        inside = [_is_inside(place, lengths_inside) for place in places]
        warps = []
        for index in range(self.warps_per_block):
            lanes = inside[index * self.warp_lanes : (index + 1) * self.warp_lanes]
            warps.append(WarpInBlock(index=index, inside=lanes.count(True), threads=len(lanes)))
        return warps

    @cached_property
    def _kinds_of_block(self) -> list[AlikeBlocks]:
        """All blocks, by kind. Along each axis only the last can differ, so there are at most eight kinds."""
        kinds = []
        for spans in itertools.product(*map(_spans, self.size, self.block)):
            indices, lengths_inside = zip(*spans, strict=True)
            kinds.append(AlikeBlocks(indices, self._warps_of_block(lengths_inside)))
        return kinds

    def counts(self) -> WarpCounts:
        """Count the warps by kind of block, in a time that does not grow with `size`."""
        divergent = 0
        idle = 0
        for alike in self._kinds_of_block:
            for warp in alike.warps:
                if warp.diverges:
                    divergent += alike.count
                elif warp.inside == 0:
                    idle += alike.count
        blocks = math.prod(self.grid)
        return WarpCounts(blocks=blocks, warps=blocks * self.warps_per_block, divergent=divergent, idle=idle)

    def divergent(self, most: int) -> list[DivergentWarp]:
        """The first `most` divergent warps, in the order of their numbers."""
        found = []
        for alike in self._kinds_of_block:
            diverging = [warp for warp in alike.warps if warp.diverges]
            first_blocks = [alike.block(number) for number in range(min(most, alike.count))]
            for block, warp in itertools.product(first_blocks, diverging):
                number = ravel(block, self.grid) * self.warps_per_block + warp.index
                found.append(DivergentWarp(number, block, inside=warp.inside, threads=warp.threads))
        return sorted(found, key=lambda warp: warp.number)[:most]


def _padded(shape: Shape, dimensions: int, filler: int) -> Shape:
    """Extend a shape to that many dimensions."""
    return (*shape, filler, filler)[:dimensions]


def _check_input(size: Shape, block: Shape, warp_lanes: int) -> None:
    for flag, shape in (("--size", size), ("--block", block)):
        if not 1 <= len(shape) <= 3:
            raise InputError(f"{flag} has {len(shape)} dimensions; give 1, 2 or 3")
        if min(shape) < 1:
            raise InputError(f"{flag} {format_shape(shape)} has a length of {min(shape)}; give at least 1")
    if math.prod(size) > MAX_ELEMENTS:
        raise InputError(f"--size {format_shape(size)} is absurdly large; give at most 2^53 elements")
    threads = math.prod(block)
    if threads > MAX_BLOCK_THREADS:
        raise InputError(
            f"--block {format_shape(block)} has {threads:,} threads; give at most {MAX_BLOCK_THREADS:,}"
        )
    if not 1 <= warp_lanes <= MAX_WARP_LANES:
        raise InputError(
            f"--warp {warp_lanes} is out of range; give 1 to {MAX_WARP_LANES:,} lanes, such as 32 or 64"
        )


def plan(size: Shape, block: Shape, warp: int = 32, flat: bool = False) -> GridLaunch:
    """The launch for a problem. `flat` gives each element one index, and each block one dimension."""
    _check_input(size, block, warp)
    if flat:
        return GridLaunch(size=(math.prod(size),), block=(math.prod(block),), warp_lanes=warp)
    dimensions = max(len(size), len(block))
    return GridLaunch(
        size=_padded(size, dimensions, filler=1), block=_padded(block, dimensions, filler=1), warp_lanes=warp
    )


def is_flattened(launch: GridLaunch, size: Shape) -> bool:
    """Whether the launch lays a problem of several dimensions out in one."""
    return len(launch.size) < len(size)


def _place_in_launch(launch: GridLaunch, block: int, thread: int) -> Shape:
    """CUDA's `blockIdx * blockDim + threadIdx`."""
    axes = zip(_unravel(block, launch.grid), launch.block, _unravel(thread, launch.block), strict=True)
    return tuple(block_index * block_length + offset for block_index, block_length, offset in axes)


def threads_of(launch: GridLaunch, size: Shape) -> Iterator[Thread]:
    """Every thread. Those of a flat launch are folded back over `size`, and its spare ones come last."""
    for block in range(math.prod(launch.grid)):
        for thread in range(launch.threads_per_block):
            place = _place_in_launch(launch, block, thread)
            inside = _is_inside(place, launch.size)
            if is_flattened(launch, size):
                # The last axis has no end, so that the spare threads do not wrap round onto the first ones.
                place = _unravel(place[0], (*size[:-1], MAX_ELEMENTS))
            yield Thread(
                place=_padded(place, 3, filler=0),
                block=block,
                warp=block * launch.warps_per_block + thread // launch.warp_lanes,
                thread=thread,
                inside=inside,
            )
