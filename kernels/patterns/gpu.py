"""Map, reduce, gather and scatter over arrays larger than L2."""

from collections.abc import Callable
from typing import Any

import numpy as np

from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.claims import Has
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels._support.gpu import FILL, fill_indices, fill_random, fit, footprint, rng
from warpmeter.workload import MIB, Frontend, GpuWorkload, expect, repeat

ARRAY_BYTES = 512 * MIB
BLOCK_THREADS = 256
SMALL = 1 << 15  # the elements that are verified

_QUAD = Has("LDG.128")
TO_FLOATS = [
    Kernel("patterns", "to_floats", (name,), "fp32* fp32* u64*", (_QUAD, Has("STG.128")))
    for name in ("multiply", "add", "compare")
]
NARROW = Kernel("patterns", "to_mask", ("narrow",), "u32* fp32* u64*", (_QUAD,))
FUSED = Kernel("patterns", "to_mask", ("fused",), "u32* fp32* u64*", (_QUAD, Has("FFMA", 4)))
ANY = Kernel("patterns", "any_set", (), "u32* u64* u64*", (Has("LDG.64|LD.64", 4),))
PERMUTE = {
    direction: Kernel("patterns", "permute", (direction,), "u32* u32* u32* u64*", (Has("LDG|LD", 8),))
    for direction in ("gather", "scatter")
}
KERNELS = (*TO_FLOATS, NARROW, FUSED, ANY, *PERMUTE.values())


class _Pattern:
    """Arrays of one length, and a workload that passes over them once per iteration."""

    def __init__(self, gpu: Gpu, arrays: float, item_bytes: int = 4, per_thread: int = 4) -> None:
        size_bytes = fit(gpu, ARRAY_BYTES, 16 * MIB, arrays)
        self.elements, self.per_thread = size_bytes // item_bytes, per_thread
        self.info = footprint(gpu, int(arrays * size_bytes), size_bytes < ARRAY_BYTES)
        self.timestamps = Timestamps(self.grid(self.elements))

    def grid(self, elements: int) -> Grid:
        return Grid(elements // (self.per_thread * BLOCK_THREADS), BLOCK_THREADS)

    def workload(self, program: Program, run: Callable[[], Any], verify: Callable[[], None]) -> GpuWorkload:
        return GpuWorkload(
            unit="GOP/s",
            work_per_iteration=self.elements,
            enqueue=repeat(run),
            counters=self.timestamps.counters,
            verify=verify,
            evidence=program.evidence(self.grid(self.elements)) | self.info,
        )


def threshold(frontend: Frontend, form: str) -> GpuWorkload:
    fill, *passes, last = load(frontend, FILL, *([FUSED] if form == "fused" else [*TO_FLOATS, NARROW]))
    pattern = _Pattern(frontend.gpu, 2.25 if passes else 1.25)
    x, mask = Buffer(pattern.elements, np.float32), Buffer(pattern.elements, np.uint8)
    between = Buffer(pattern.elements if passes else 1, np.float32)
    fill_random(fill, x, kept=0x80FFFFFF, bits=0x3F000000)  # 0.5 to 2, of either sign

    def run(source: Buffer, elements: int) -> None:
        for program in passes:
            program(pattern.grid(elements), between, source, pattern.timestamps)
            source = between
        last(pattern.grid(elements), mask, source, pattern.timestamps)

    def verify() -> None:
        values = rng().integers(-16, 8, SMALL).astype(np.float32) / 4
        source = Buffer.of(values)
        mask.write(np.full(SMALL, 0xFF))
        run(source, SMALL)
        expect("the mask", mask.read(SMALL), values * 10 + 10 > 0)

    return pattern.workload(last, lambda: run(x, pattern.elements), verify)


def any_set(frontend: Frontend) -> GpuWorkload:
    (program,) = load(frontend, ANY)
    pattern = _Pattern(frontend.gpu, 1, item_bytes=1, per_thread=32)
    mask, found = Buffer(pattern.elements, np.uint8), Buffer(1, np.uint32)
    mask.set_bytes(0)  # the case in which every byte has to be read

    def run(elements: int) -> None:
        program(pattern.grid(elements), found, mask, pattern.timestamps)

    def verify() -> None:
        for place in (0, SMALL // 3, SMALL - 1, None):
            mask.write(np.arange(SMALL) == place)
            found.set_bytes(0)
            run(SMALL)
            expect(f"the OR with byte {place} set", found.read(), place is not None)

    return pattern.workload(program, lambda: run(pattern.elements), verify)


def permute(frontend: Frontend, direction: str, order: str) -> GpuWorkload:
    fill, program = load(frontend, FILL, PERMUTE[direction])
    pattern = _Pattern(frontend.gpu, 3)
    out, x, index = (Buffer(pattern.elements, np.uint32) for _ in range(3))
    fill_random(fill, x)
    fill_indices(fill, index, pattern.elements, order == "random")

    def verify() -> None:
        values, places = Buffer.of(rng().permutation(SMALL).astype(np.uint32)), Buffer(SMALL, np.uint32)
        fill_indices(fill, places, SMALL, order == "random")
        chosen = places.read()
        expect("the indices, sorted", np.sort(chosen), np.arange(SMALL))
        out.write(np.full(SMALL, SMALL))
        program(pattern.grid(SMALL), out, values, places, pattern.timestamps)
        wanted = values.read()[chosen if direction == "gather" else np.argsort(chosen)]
        expect(f"the {direction}", out.read(SMALL), wanted)

    grid = pattern.grid(pattern.elements)
    return pattern.workload(program, lambda: program(grid, out, x, index, pattern.timestamps), verify)
