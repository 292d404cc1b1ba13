"""Patterns written to all the free memory, and read back.

The writer is the suite's own `fill`, and a wrong word counts once a plain copy to the host confirms it.
So the verdict does not rest on the kernel that looks for one.
"""

import itertools
import platform
from typing import NamedTuple

import numpy as np

from warpmeter.hardware import driver, host
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.claims import Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._support.gpu import FILL
from warpmeter.workload import GIB, MIB, DamagedData, Frontend, HostWorkload, Unsupported, WrongOutput, expect

FIND = Kernel(
    "memory",
    "find_wrong",
    template=(),
    signature="u32* u32* u32 u32 u32 u32",
    claims=(Loop("LDG", 1),),
    frontends=("cupy",),
)
KERNELS = (FIND,)

ALL_BITS = 0xFFFFFFFF
PAGE_BYTES = 2 * MIB
SPARE_BYTES = 256 * MIB  # the most that is left free on a GPU that we have to ourselves
BUSY_PERCENT = 10  # a higher utilisation means that another process is using the GPU


class Pattern(NamedTuple):
    """The words that `fill` writes: each word's index, scrambled, masked by `kept`, with `bits` set."""

    odd: int  # the factor that scrambles
    kept: int
    bits: int

    def word(self, index: int) -> int:
        """The word at this index, as the host works it out."""
        for _ in range(3):
            index = (index * self.odd) & ALL_BITS
            index ^= index >> 15
        return (index & self.kept) | self.bits

    def in_piece(self, number: int) -> "Pattern":
        """This pattern for one piece of the memory. Pieces differ, so two addresses of one cell show."""
        return self._replace(odd=self.odd + 2 * number)


PATTERNS = (
    *(Pattern(odd=1, kept=0, bits=bits) for bits in (0, ALL_BITS, 0x55555555, 0xAAAAAAAA)),
    *(Pattern(odd, kept=ALL_BITS, bits=0) for odd in (0x9E3779B1, 0x85EBCA6B)),
)


def leaves_half(gpu: Gpu) -> bool:
    """Whether half of the memory must be left, lest it be paged out or taken from a display or the CPU."""
    pages_out = platform.system() == "Windows" or "microsoft" in platform.release().lower()
    return pages_out or gpu.integrated or bool(gpu.board.display)


def testable_bytes(gpu: Gpu, free_bytes: int) -> int:
    """How much of the free memory to test, in whole pages: nearly all, or half if others need the rest."""
    if gpu.integrated:
        free_bytes = min(free_bytes, host.memory_bytes()[1])
    busy = (gpu.board.utilisation_percent or 0) > BUSY_PERCENT
    if leaves_half(gpu) or busy:
        return free_bytes // 2 // PAGE_BYTES * PAGE_BYTES
    return (free_bytes - min(SPARE_BYTES, free_bytes // 16)) // PAGE_BYTES * PAGE_BYTES


def patterns(frontend: Frontend) -> HostWorkload:
    """The memory test. An iteration writes one pattern to all of the memory, and reads it back."""
    fill, find = load(frontend, FILL, FIND)
    grid = find.full_grid()
    found = Buffer(2 * grid.threads, np.uint32)
    sample = Buffer(10_007, np.uint32)
    free_bytes = driver.free_bytes()
    size_bytes = testable_bytes(frontend.gpu, free_bytes)
    if not size_bytes:
        raise Unsupported("no memory is free")
    pieces = [Buffer(min(GIB, size_bytes - start) // 4, np.uint32) for start in range(0, size_bytes, GIB)]
    next_patterns = itertools.cycle(PATTERNS)

    def write(piece: Buffer, pattern: Pattern) -> None:
        fill(fill.full_grid(), piece, piece.count, ALL_BITS, pattern.odd, 15, pattern.kept, pattern.bits)

    def wrong_words(piece: Buffer, pattern: Pattern) -> tuple[int, int]:
        """How many words of the piece are wrong, and the index of one."""
        found.poison()
        find(grid, found, piece, piece.count, *pattern)
        right, wrong = found.read().reshape(-1, 2).T
        return piece.count - int(right.sum(dtype=np.int64)), int(wrong.min())

    def verify() -> None:
        """Check that the search finds nothing in each pattern, and then the one bit that we flip."""
        for pattern, index in zip(PATTERNS, (0, 1, 255, 256, 5000, sample.count - 1), strict=True):
            write(sample, pattern)
            expect("the pattern", sample.read(1, index), pattern.word(index))
            expect("the wrong words of a clean pattern", wrong_words(sample, pattern), (0, ALL_BITS))
            sample.write(np.array([pattern.word(index) ^ (1 << (index % 32))]), index)
            expect("the word that was changed", wrong_words(sample, pattern), (1, index))

    def examine(number: int, pattern: Pattern) -> None:
        """Raise `DamagedData` if a piece does not hold its pattern, or `WrongOutput` if our search erred."""
        piece = pieces[number]
        count, index = wrong_words(piece, pattern)
        if not count:
            return
        if index >= piece.count:
            raise WrongOutput("the search left words out")
        read = int(piece.read(1, index)[0])
        wanted = pattern.word(index)
        where = f"address {piece.address + 4 * index:#x} (byte {number * GIB + 4 * index:,} of the test)"
        if read != wanted:
            raise DamagedData(
                f"{where} holds {read:#010x}, not {wanted:#010x}; wrong words in its GiB: {count:,}"
            )
        if wrong_words(piece, pattern) != (count, index):  # a bug would repeat
            raise DamagedData(f"{where} read wrong once, and then right")
        raise WrongOutput(f"our kernel read a wrong word at {where}, and a copy read it right")

    def test(iterations: int) -> None:
        """Test the next patterns. All is written before any is read, so that no cache answers."""
        for pattern in itertools.islice(next_patterns, iterations):
            for number, piece in enumerate(pieces):
                write(piece, pattern.in_piece(number))
            for number in range(len(pieces)):
                examine(number, pattern.in_piece(number))

    coverage = {
        "footprint_bytes": size_bytes,
        "free_bytes": free_bytes,
        "leaves_half": leaves_half(frontend.gpu),
    }
    return HostWorkload(
        unit="GB/s",
        work_per_iteration=size_bytes,
        call=test,
        verify=verify,
        warm_iterations=len(PATTERNS),
        max_iterations=1,
        evidence=find.evidence(grid) | coverage,
    )
