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
VERIFIED_ELEMENTS = 1 << 15

_LOADS_QUAD = Has("LDG.128")
TO_FLOATS = [
    Kernel("patterns", "to_floats", (name,), "fp32* fp32* u64*", claims=(_LOADS_QUAD, Has("STG.128")))
    for name in ("multiply", "add", "compare")
]
NARROW = Kernel("patterns", "to_mask", ("narrow",), "u32* fp32* u64*", claims=(_LOADS_QUAD,))
FUSED = Kernel("patterns", "to_mask", ("fused",), "u32* fp32* u64*", claims=(_LOADS_QUAD, Has("FFMA", 4)))
ANY = Kernel("patterns", "any_set", (), "u32* u64* u64*", claims=(Has("LDG.64|LD.64", 4),))
PERMUTE = {
    direction: Kernel("patterns", "permute", (direction,), "u32* u32* u32* u64*", claims=(Has("LDG|LD", 8),))
    for direction in ("gather", "scatter")
}
KERNELS = (*TO_FLOATS, NARROW, FUSED, ANY, *PERMUTE.values())


class _ArrayPass:
    """Arrays of one length, and a workload that passes over them once per iteration."""

    def __init__(self, gpu: Gpu, array_count: float, item_bytes: int = 4, per_thread: int = 4) -> None:
        size_bytes = fit(gpu, ARRAY_BYTES, least_bytes=16 * MIB, buffers=array_count)
        self.elements = size_bytes // item_bytes
        self.per_thread = per_thread
        self.footprint = footprint(gpu, int(array_count * size_bytes), shrunk=size_bytes < ARRAY_BYTES)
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
            evidence=program.evidence(self.grid(self.elements)) | self.footprint,
        )


def threshold(frontend: Frontend, form: str) -> GpuWorkload:
    """`x * 10 + 10 > 0` to a byte mask: "fused" in one kernel, or in four "passes"."""
    kernels = [FUSED] if form == "fused" else [*TO_FLOATS, NARROW]
    fill, *passes, last = load(frontend, FILL, *kernels)
    arrays = _ArrayPass(frontend.gpu, array_count=2.25 if passes else 1.25)  # the mask is a quarter of one
    x = Buffer(arrays.elements, np.float32)
    mask = Buffer(arrays.elements, np.uint8)
    between = Buffer(arrays.elements if passes else 1, np.float32)
    fill_random(fill, x, kept=0x80FFFFFF, bits=0x3F000000)  # 0.5 to 2, of either sign

    def run(source: Buffer, elements: int) -> None:
        for program in passes:
            program(arrays.grid(elements), between, source, arrays.timestamps)
            source = between
        last(arrays.grid(elements), mask, source, arrays.timestamps)

    def verify() -> None:
        values = rng().integers(-16, 8, VERIFIED_ELEMENTS).astype(np.float32) / 4
        source = Buffer.of(values)
        mask.write(np.full(VERIFIED_ELEMENTS, 0xFF))
        run(source, VERIFIED_ELEMENTS)
        expect("the mask", mask.read(VERIFIED_ELEMENTS), values * 10 + 10 > 0)

    return arrays.workload(last, lambda: run(x, arrays.elements), verify)


def any_set(frontend: Frontend) -> GpuWorkload:
    """The logical OR of a byte mask."""
    (program,) = load(frontend, ANY)
    arrays = _ArrayPass(frontend.gpu, array_count=1, item_bytes=1, per_thread=32)
    mask = Buffer(arrays.elements, np.uint8)
    found = Buffer(1, np.uint32)
    mask.set_bytes(0)  # the case in which every byte has to be read

    def run(elements: int) -> None:
        program(arrays.grid(elements), found, mask, arrays.timestamps)

    def verify() -> None:
        for place in (0, VERIFIED_ELEMENTS // 3, VERIFIED_ELEMENTS - 1, None):
            mask.write(np.arange(VERIFIED_ELEMENTS) == place)
            found.set_bytes(0)
            run(VERIFIED_ELEMENTS)
            expect(f"the OR with byte {place} set", found.read(), place is not None)

    return arrays.workload(program, lambda: run(arrays.elements), verify)


def permute(frontend: Frontend, direction: str, order: str) -> GpuWorkload:
    """A "gather" or a "scatter", with "ordered" or "random" indices."""
    fill, program = load(frontend, FILL, PERMUTE[direction])
    arrays = _ArrayPass(frontend.gpu, array_count=3)
    out, x, index = (Buffer(arrays.elements, np.uint32) for _ in range(3))
    fill_random(fill, x)
    fill_indices(fill, index, arrays.elements, shuffled=order == "random")

    def verify() -> None:
        values = Buffer.of(rng().permutation(VERIFIED_ELEMENTS).astype(np.uint32))
        places = Buffer(VERIFIED_ELEMENTS, np.uint32)
        fill_indices(fill, places, VERIFIED_ELEMENTS, shuffled=order == "random")
        chosen = places.read()
        expect("the indices, sorted", np.sort(chosen), np.arange(VERIFIED_ELEMENTS))
        out.write(np.full(VERIFIED_ELEMENTS, VERIFIED_ELEMENTS))
        program(arrays.grid(VERIFIED_ELEMENTS), out, values, places, arrays.timestamps)
        sources = chosen if direction == "gather" else np.argsort(chosen)
        wanted = values.read()[sources]
        expect(f"the {direction}", out.read(VERIFIED_ELEMENTS), wanted)

    grid = arrays.grid(arrays.elements)
    return arrays.workload(program, lambda: program(grid, out, x, index, arrays.timestamps), verify)
