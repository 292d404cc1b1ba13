"""Streams through each level of the GPU's memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.claims import Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels._support.gpu import FILL, footprint, rng, same_each_time
from warpmeter.kernels.bandwidth.reading import (
    Reader,
    dram_buffers,
    power_of_two_below,
    random_floats,
    read_kernel,
)
from warpmeter.workload import KIB, Frontend, GpuWorkload, expect, repeat

ARRAYS = {"write": 1, "copy": 2, "triad": 3}  # that stream through DRAM
SHARED_LOADS = 16
# For the GPU to choose from: loads in flight, the cache policy, threads in a block, and whether one wave of
# blocks does it all. Longer runs of loads and of stores turn the bus round less often; `cs` spares L2.
Config = tuple[int, str, int, bool]
PROVEN = [(1, "cg", 256, False), (4, "cg", 256, False)]
TUNED = [
    (1, "cg", 128, False),
    (1, "cg", 1024, False),
    (1, "cs", 256, False),
    (4, "cs", 128, False),
    (4, "cg", 1024, True),
    (4, "cs", 512, True),
]


def _stream_kernel(op: str, loads: int, policy: str) -> Kernel:
    claims = Loop("LDG.128", loads * (2 if op == "triad" else 1)), Loop("STG.128", loads)
    template = "write_only" if op == "write" else op, loads, policy
    return Kernel("bandwidth", "stream", template, "fp32* fp32* fp32* fp32 u32 u64*", claims)


def _roofline_kernel(steps: int) -> Kernel:
    return read_kernel(4, "cg", 4 if steps <= 32 else 2 if steps <= 128 else 1, steps)


def _shared_kernel(width: int) -> Kernel:
    claim = Loop("LDS.128" if width == 4 else "LDS", SHARED_LOADS)
    return Kernel("bandwidth", "read_shared", (width, SHARED_LOADS), "u32* u32 int32 u64*", (claim,))


READ = [read_kernel(4, "cg", loads) for loads in (4, 8)]
READ_L1 = read_kernel(4, "ca", 4)
STRIDED = read_kernel(1, "ca", 8)
STREAM = {op: [_stream_kernel(op, loads, "cg") for loads in (1, 4)] for op in ARRAYS}
EVICT_FIRST = {op: [_stream_kernel(op, loads, "cs") for loads in (1, 4)] for op in ("copy", "triad")}
SHARED = {width: _shared_kernel(width) for width in (1, 4)}
# A float is 4 bytes and a step 2 FLOP, so these are 0.5 to 256 FLOP a byte.
ROOFLINE = {2**power: _roofline_kernel(2**power) for power in range(10)}
KERNELS = (
    *READ,
    READ_L1,
    STRIDED,
    *(k for kernels in (*STREAM.values(), *EVICT_FIRST.values()) for k in kernels),
    *SHARED.values(),
    *ROOFLINE.values(),
)


def _stream(
    program: Program, op: str, block_threads: int, one_wave: bool, buffers: list[Buffer], info: dict[str, Any]
) -> GpuWorkload:
    """With a block for each tile, the hardware hands out the tiles in order, and evenly."""
    loads = int(program.kernel.template[1])
    tile_floats = 4 * loads * block_threads
    out, x, y = (buffers * 3)[:3] if op != "write" else (buffers[0], buffers[1], buffers[1])
    all_tiles = out.count // tile_floats
    grid = program.full_grid(block_threads) if one_wave else Grid(all_tiles, block_threads)
    timestamps = Timestamps(grid)
    evict_first = {"evict_first": True} if "cs" in program.kernel.template else {}

    def verify() -> None:
        its_own = Timestamps(Grid(3, block_threads))
        for blocks, tiles in ((2, 2), (3, 7)):
            first, second = rng().integers(1000, size=(2, tiles, tile_floats)).astype(np.float32)
            inputs, result = (Buffer.of(first), Buffer.of(second)), Buffer(first.size, np.float32)
            result.poison()
            program(Grid(blocks, block_threads), result, *inputs, 3, tiles, its_own)
            wanted = {"write": first[0], "copy": first, "triad": 3 * first + second}[op]
            expect(f"the {op} of {tiles} tiles", result.read().reshape(first.shape), wanted)

    def launch() -> None:
        program(grid, out, x, y, 0.7, all_tiles, timestamps)

    return GpuWorkload(
        unit="GB/s",
        work_per_iteration=ARRAYS[op] * out.size_bytes,
        enqueue=repeat(launch),
        check=same_each_time(out, launch),
        counters=timestamps.counters,
        verify=verify,
        evidence=program.evidence(grid, loads=loads, **evict_first) | info,
    )


def dram(frontend: Frontend, op: str, configs: Sequence[Config] = PROVEN) -> list[GpuWorkload]:
    kernels = READ if op == "read" else [_stream_kernel(op, *config[:2]) for config in configs]
    fill, *programs = load(frontend, FILL, *kernels)
    buffers, info = dram_buffers(fill, frontend.gpu, ARRAYS.get(op, 1))
    if op == "read":
        return [Reader(p, buffers[0]).once_through(info, tiles) for p in programs for tiles in (0, 1, 4)]
    if op == "write":
        buffers.append(random_floats(fill, 16 * KIB))
    return [
        _stream(program, op, threads, one_wave, buffers, info)
        for program, (_, _, threads, one_wave) in zip(programs, configs, strict=True)
        if program.resident_blocks(threads)
    ]


def _shared(frontend: Frontend, width: int, pitch: int) -> GpuWorkload:
    (program,) = load(frontend, SHARED[width])
    grid = program.full_grid()
    sums, timestamps = Buffer(grid.threads, np.uint32), Timestamps(grid)
    words = np.arange(1, 32 * width + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    per_load = words.reshape(32, width).sum(axis=1, dtype=np.uint32)

    def enqueue(iterations: int) -> None:
        program(grid, sums, pitch, iterations, timestamps)

    def verify() -> None:
        for iterations in (1, 2):
            sums.poison()
            enqueue(iterations)
            expect("the sums", sums.read().reshape(-1, 32), per_load * np.uint32(iterations * SHARED_LOADS))

    return GpuWorkload(
        unit="GB/s",
        work_per_iteration=4 * width * SHARED_LOADS * grid.threads,
        enqueue=enqueue,
        counters=timestamps.counters,
        verify=verify,
        evidence=program.evidence(grid),
    )


def cache(frontend: Frontend, level: str) -> list[GpuWorkload]:
    if level == "shared":
        return [_shared(frontend, 4, 4)]
    fill, *programs = load(frontend, FILL, *([READ_L1] if level == "L1" else READ))
    # A large GPU keeps a copy in each half of its L2.
    size_bytes = 16 * KIB if level == "L1" else power_of_two_below(frontend.gpu.l2_bytes // 3)
    data = random_floats(fill, size_bytes)
    return [
        Reader(program, data).round_and_round(footprint(frontend.gpu, size_bytes)) for program in programs
    ]


def banks(frontend: Frontend, ways: int) -> GpuWorkload:
    return _shared(frontend, 1, ways)


def read_dram(frontend: Frontend, kernel: Kernel, pitch: int = 0) -> GpuWorkload:
    fill, program = load(frontend, FILL, kernel)
    (data,), info = dram_buffers(fill, frontend.gpu, 1)
    return Reader(program, data, pitch).once_through(info, 16)


def strided(frontend: Frontend, stride: int) -> GpuWorkload:
    return read_dram(frontend, STRIDED, stride)


def roofline(frontend: Frontend, flop_per_byte: float) -> GpuWorkload:
    reading = read_dram(frontend, ROOFLINE[round(2 * flop_per_byte)])
    return replace(reading, unit="GFLOP/s", work_per_iteration=reading.work_per_iteration * flop_per_byte)
