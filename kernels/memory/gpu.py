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

FIND = Kernel("memory", "find_wrong", (), "u32* u32* u32 u32 u32 u32", (Loop("LDG", 1),), ("cupy",))
KERNELS = (FIND,)

ALL = 0xFFFFFFFF
PAGE_BYTES, SPARE_BYTES = 2 * MIB, 256 * MIB
BUSY_PERCENT = 10


class Pattern(NamedTuple):
    odd: int  # which scrambles a word's index
    kept: int
    bits: int

    def word(self, index: int) -> int:
        for _ in range(3):
            index = index * self.odd & ALL
            index ^= index >> 15
        return index & self.kept | self.bits

    def in_piece(self, number: int) -> "Pattern":
        """Another in each piece of the memory, so that two addresses that reach one cell show."""
        return self._replace(odd=self.odd + 2 * number)


PATTERNS = (
    *(Pattern(1, 0, bits) for bits in (0, ALL, 0x55555555, 0xAAAAAAAA)),
    *(Pattern(odd, ALL, 0) for odd in (0x9E3779B1, 0x85EBCA6B)),
)


def testable_bytes(gpu: Gpu, free_bytes: int) -> int:
    """Half, where the rest would be paged out, or taken from a display, the CPU or another process."""
    if gpu.integrated:
        free_bytes = min(free_bytes, host.memory_bytes()[1])
    pages_out = platform.system() == "Windows" or "microsoft" in platform.release().lower()
    busy = (gpu.board.utilisation_percent or 0) > BUSY_PERCENT
    if pages_out or gpu.integrated or gpu.board.display or busy:
        return free_bytes // 2 // PAGE_BYTES * PAGE_BYTES
    return (free_bytes - min(SPARE_BYTES, free_bytes // 16)) // PAGE_BYTES * PAGE_BYTES


def patterns(frontend: Frontend) -> HostWorkload:
    fill, find = load(frontend, FILL, FIND)
    grid = find.full_grid()
    found, sample = Buffer(2 * grid.threads, np.uint32), Buffer(10_007, np.uint32)
    if not (size_bytes := testable_bytes(frontend.gpu, free_bytes := driver.free_bytes())):
        raise Unsupported("no memory is free")
    pieces = [Buffer(min(GIB, size_bytes - start) // 4, np.uint32) for start in range(0, size_bytes, GIB)]
    in_turn = itertools.cycle(PATTERNS)

    def write(piece: Buffer, pattern: Pattern) -> None:
        fill(fill.full_grid(), piece, piece.count, ALL, pattern.odd, 15, pattern.kept, pattern.bits)

    def wrong_words(piece: Buffer, pattern: Pattern) -> tuple[int, int]:
        """How many, and the index of one."""
        found.poison()
        find(grid, found, piece, piece.count, *pattern)
        right, wrong = found.read().reshape(-1, 2).T
        return piece.count - int(right.sum(dtype=np.int64)), int(wrong.min())

    def verify() -> None:
        """It must find nothing in each pattern, and then exactly the one bit that we flip."""
        for pattern, index in zip(PATTERNS, (0, 1, 255, 256, 5000, sample.count - 1), strict=True):
            write(sample, pattern)
            expect("the pattern", sample.read(1, index), pattern.word(index))
            expect("the wrong words of a clean pattern", wrong_words(sample, pattern), (0, ALL))
            sample.write(np.array([pattern.word(index) ^ 1 << index % 32]), index)
            expect("the word that was changed", wrong_words(sample, pattern), (1, index))

    def examine(number: int, pattern: Pattern) -> None:
        count, index = wrong_words(piece := pieces[number], pattern)
        if count and index >= piece.count:
            raise WrongOutput("the search left words out")
        if count:
            read, wanted = int(piece.read(1, index)[0]), pattern.word(index)
            where = f"address {piece.address + 4 * index:#x} (byte {number * GIB + 4 * index:,} of the test)"
            if read == wanted and wrong_words(piece, pattern) != (count, index):  # a bug would repeat
                raise DamagedData(f"{where} read wrong once, and then right")
            if read == wanted:
                raise WrongOutput(f"our kernel read a wrong word at {where}, and a copy read it right")
            raise DamagedData(
                f"{where} holds {read:#010x}, not {wanted:#010x}; wrong words in its GiB: {count:,}"
            )

    def test(iterations: int) -> None:
        """All is written before any is read, so that no cache answers for the memory."""
        for pattern in itertools.islice(in_turn, iterations):
            for number, piece in enumerate(pieces):
                write(piece, pattern.in_piece(number))
            for number in range(len(pieces)):
                examine(number, pattern.in_piece(number))

    return HostWorkload(
        unit="GB/s",
        work_per_iteration=size_bytes,
        call=test,
        verify=verify,
        warm_iterations=len(PATTERNS),
        max_iterations=1,
        evidence=find.evidence(grid) | {"footprint_bytes": size_bytes, "free_bytes": free_bytes},
    )
