"""The host's side of `read_tiles`, which serves every benchmark that only reads global memory."""

from typing import Any

import numpy as np

from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.claims import Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels._support.gpu import fill_random, fit, footprint, rng
from warpmeter.workload import MIB, GpuWorkload, expect, repeat

BLOCK_THREADS = 256


def power_of_two_below(number: int) -> int:
    """The largest power of two that is at most `number`."""
    return 1 << (number.bit_length() - 1)


def read_kernel(width: int, policy: str, loads: int, steps: int = 1) -> Kernel:
    """A kernel with `loads` vectors of `width` floats in flight in each thread, and `steps` FMAs a float."""
    if width == 4:
        load_claim = Loop("LDG.128", loads)
    elif width == 2:
        load_claim = Loop("LDG.64", loads)
    else:
        load_claim = Loop("LDG", loads * width)
    return Kernel(
        "bandwidth",
        "read_tiles",
        template=(width, policy, loads, steps),
        signature="fp32* fp32* u32 u32 u32 fp32 fp32 u64*",
        claims=(load_claim, Loop("FFMA", loads * width * steps)),
    )


def random_floats(fill: Program, size_bytes: int) -> Buffer:
    buffer = Buffer(size_bytes // 4, np.float32)
    fill_random(fill, buffer)
    return buffer


def dram_buffers(fill: Program, gpu: Gpu, count: int) -> tuple[list[Buffer], dict[str, Any]]:
    """Buffers of random floats, each 32 to 64 times L2 if there is room, and the evidence on their size."""
    wanted_bytes = power_of_two_below(min(max(64 * gpu.l2_bytes, 256 * MIB), 4096 * MIB))
    size_bytes = fit(gpu, wanted_bytes, least_bytes=4 * gpu.l2_bytes, buffers=count)
    buffers = [random_floats(fill, size_bytes) for _ in range(count)]
    return buffers, footprint(gpu, count * size_bytes, shrunk=size_bytes < wanted_bytes)


class Reader:
    """One `read_kernel` over one buffer, with its vectors `pitch` floats apart."""

    def __init__(self, program: Program, data: Buffer, pitch: int = 0) -> None:
        self.program = program
        self.data = data
        width, _, loads, steps = program.kernel.template
        self.width = int(width)
        self.loads = int(loads)
        self.steps = int(steps)
        self.pitch = pitch or self.width
        self.tile_floats = self.loads * BLOCK_THREADS * self.pitch
        self.tile_bytes = 4 * self.loads * BLOCK_THREADS * self.width  # only those that are asked for
        self.tiles = data.count // self.tile_floats
        self.sums = Buffer(3 * BLOCK_THREADS, np.float32)

    def verify(self) -> None:
        """Check every thread's sum, as three blocks go round four tiles of small whole numbers."""
        grid = Grid(3, BLOCK_THREADS)
        values = rng().integers(16, size=(4, self.loads, BLOCK_THREADS, self.pitch)).astype(np.float32)
        per_tile = (values[..., : self.width] + self.steps - 1).sum(axis=(1, 3))
        data = Buffer.of(values)
        timestamps = Timestamps(grid)
        for tiles in (4, 11):
            self.sums.poison()
            self.program(grid, self.sums, data, tiles, 3, self.pitch, 1, np.inf, timestamps)
            wanted = [per_tile[np.arange(block, tiles, 3) % 4].sum(axis=0) for block in range(3)]
            expect(f"the sums of {tiles} tiles", self.sums.read(), np.concatenate(wanted))

    def _arguments(self, tiles: int, wrap: int, timestamps: Timestamps) -> tuple[Any, ...]:
        """The arguments of a timed launch. With a limit of NaN, no sum is stored."""
        return self.sums, self.data, tiles, wrap, self.pitch, -1 + 2**-24, np.nan, timestamps

    def _workload(
        self, grid: Grid, timestamps: Timestamps, footprint_evidence: dict[str, Any], **fields: Any
    ) -> GpuWorkload:
        evidence = self.program.evidence(grid, loads=self.loads) | footprint_evidence
        return GpuWorkload(
            unit="GB/s", counters=timestamps.counters, verify=self.verify, evidence=evidence, **fields
        )

    def single_pass(self, footprint_evidence: dict[str, Any], tiles_per_block: int = 0) -> GpuWorkload:
        """A workload whose iteration is one launch over the whole buffer.

        The grid is one wave of blocks, or with `tiles_per_block` many short ones.
        """
        grid = self.program.full_grid(BLOCK_THREADS)
        if tiles_per_block:
            grid = Grid(self.tiles // tiles_per_block, BLOCK_THREADS)
        timestamps = Timestamps(grid)
        launch = self.program.bind(grid, *self._arguments(self.tiles, 0xFFFFFFFF, timestamps))
        return self._workload(
            grid,
            timestamps,
            footprint_evidence,
            work_per_iteration=self.tiles * self.tile_bytes,
            enqueue=repeat(launch),
        )

    def looping(self, footprint_evidence: dict[str, Any], grid: Grid | None = None) -> GpuWorkload:
        """A workload of one launch that goes round the buffer. An iteration is one tile for each block."""
        grid = grid or self.program.full_grid(BLOCK_THREADS)
        timestamps = Timestamps(grid)

        def enqueue(iterations: int) -> None:
            self.program(grid, *self._arguments(iterations * grid.blocks, self.tiles - 1, timestamps))

        return self._workload(
            grid,
            timestamps,
            footprint_evidence,
            work_per_iteration=grid.blocks * self.tile_bytes,
            enqueue=enqueue,
            max_iterations=(1 << 31) // grid.blocks,
        )
