"""Streams through each level of the GPU's memory."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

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

ARRAYS = {"write": 1, "copy": 2, "triad": 3}  # how many each operation streams through DRAM
SHARED_LOADS = 16  # per iteration


class StreamConfig(NamedTuple):
    """One way to run a stream. The fastest on the user's GPU is chosen."""

    loads: int  # in flight; longer runs of loads and of stores turn the bus round less often
    policy: str  # of the cache; "cs" spares L2
    block_threads: int
    one_wave: bool = False  # whether one wave of blocks does it all, or there is a block for each tile


PROVEN = [
    StreamConfig(loads=1, policy="cg", block_threads=256),
    StreamConfig(loads=4, policy="cg", block_threads=256),
]
TUNED = [
    StreamConfig(loads=1, policy="cg", block_threads=128),
    StreamConfig(loads=1, policy="cg", block_threads=1024),
    StreamConfig(loads=1, policy="cs", block_threads=256),
    StreamConfig(loads=4, policy="cs", block_threads=128),
    StreamConfig(loads=4, policy="cg", block_threads=1024, one_wave=True),
    StreamConfig(loads=4, policy="cs", block_threads=512, one_wave=True),
]


def _stream_kernel(op: str, loads: int, policy: str) -> Kernel:
    inputs = 2 if op == "triad" else 1
    return Kernel(
        "bandwidth",
        "stream",
        template=("write_only" if op == "write" else op, loads, policy),
        signature="fp32* fp32* fp32* fp32 u32 u64*",
        claims=(Loop("LDG.128", loads * inputs), Loop("STG.128", loads)),
    )


def _stream_kernels(op: str, policy: str) -> list[Kernel]:
    return [_stream_kernel(op, loads, policy) for loads in (1, 4)]


def _roofline_kernel(steps: int) -> Kernel:
    """A reading kernel with `steps` FMAs on each float. With more steps it has fewer loads in flight."""
    if steps <= 32:
        loads = 4
    elif steps <= 128:
        loads = 2
    else:
        loads = 1
    return read_kernel(4, "cg", loads, steps)


def _shared_kernel(width: int) -> Kernel:
    return Kernel(
        "bandwidth",
        "read_shared",
        template=(width, SHARED_LOADS),
        signature="u32* u32 int32 u64*",
        claims=(Loop("LDS.128" if width == 4 else "LDS", SHARED_LOADS),),
    )


READ = [read_kernel(4, "cg", loads) for loads in (4, 8)]
READ_L1 = read_kernel(width=4, policy="ca", loads=4)
STRIDED = read_kernel(width=1, policy="ca", loads=8)
STREAM = {op: _stream_kernels(op, "cg") for op in ARRAYS}
EVICT_FIRST = {op: _stream_kernels(op, "cs") for op in ("copy", "triad")}
SHARED = {width: _shared_kernel(width) for width in (1, 4)}
# A float is 4 bytes and a step 2 FLOP, so these are 0.5 to 256 FLOP a byte.
ROOFLINE = {2**power: _roofline_kernel(2**power) for power in range(10)}
KERNELS = (
    *READ,
    READ_L1,
    STRIDED,
    *chain.from_iterable(STREAM.values()),
    *chain.from_iterable(EVICT_FIRST.values()),
    *SHARED.values(),
    *ROOFLINE.values(),
)


def _verify_stream(program: Program, op: str, config: StreamConfig) -> None:
    """Check the output on a few tiles of whole numbers: with a block for each, and with fewer blocks."""
    tile_floats = 4 * config.loads * config.block_threads
    timestamps = Timestamps(Grid(3, config.block_threads))
    for blocks, tiles in ((2, 2), (3, 7)):
        x, y = rng().integers(1000, size=(2, tiles, tile_floats)).astype(np.float32)
        # One statement, so that the last round's buffers are freed only after all three are allocated.
        inputs, result = [Buffer.of(x), Buffer.of(y)], Buffer(x.size, np.float32)
        result.poison()
        program(Grid(blocks, config.block_threads), result, *inputs, 3, tiles, timestamps)
        wanted = {"write": x[0], "copy": x, "triad": 3 * x + y}[op]
        expect(f"the {op} of {tiles} tiles", result.read().reshape(x.shape), wanted)


def _stream(
    program: Program, op: str, config: StreamConfig, buffers: list[Buffer], footprint_evidence: dict[str, Any]
) -> GpuWorkload:
    """A write, copy or triad into the first of `buffers`, from the others.

    With a block for each tile, the hardware hands out the tiles in order, and evenly.
    """
    out, x = buffers[:2]
    # Only the triad reads y.
    if op == "triad":
        y = buffers[2]
    elif op == "copy":
        y = out
    else:
        y = x
    tiles = out.count // (4 * config.loads * config.block_threads)
    grid = program.full_grid(config.block_threads) if config.one_wave else Grid(tiles, config.block_threads)
    timestamps = Timestamps(grid)
    evict_first = {"evict_first": True} if config.policy == "cs" else {}

    def launch() -> None:
        program(grid, out, x, y, 0.7, tiles, timestamps)

    return GpuWorkload(
        unit="GB/s",
        work_per_iteration=ARRAYS[op] * out.size_bytes,
        enqueue=repeat(launch),
        check=same_each_time(out, launch),
        counters=timestamps.counters,
        verify=lambda: _verify_stream(program, op, config),
        evidence=program.evidence(grid, loads=config.loads, **evict_first) | footprint_evidence,
    )


def _dram_reads(frontend: Frontend) -> list[GpuWorkload]:
    fill, *programs = load(frontend, FILL, *READ)
    (data,), footprint_evidence = dram_buffers(fill, frontend.gpu, 1)
    return [
        Reader(program, data).single_pass(footprint_evidence, tiles_per_block)
        for program in programs
        for tiles_per_block in (0, 1, 4)
    ]


def dram(frontend: Frontend, op: str, configs: Sequence[StreamConfig] = PROVEN) -> list[GpuWorkload]:
    """The candidates for a read, write, copy or triad through DRAM. A read has its own configurations."""
    if op == "read":
        return _dram_reads(frontend)
    kernels = [_stream_kernel(op, config.loads, config.policy) for config in configs]
    fill, *programs = load(frontend, FILL, *kernels)
    buffers, footprint_evidence = dram_buffers(fill, frontend.gpu, ARRAYS[op])
    if op == "write":
        buffers.append(random_floats(fill, 16 * KIB))  # the values to write, which stay in L1
    return [
        _stream(program, op, config, buffers, footprint_evidence)
        for program, config in zip(programs, configs, strict=True)
        if program.resident_blocks(config.block_threads)
    ]


def _shared(frontend: Frontend, width: int, pitch: int) -> GpuWorkload:
    """Reading shared memory, `width` words a lane, with the lanes `pitch` words apart."""
    (program,) = load(frontend, SHARED[width])
    grid = program.full_grid()
    sums = Buffer(grid.threads, np.uint32)
    timestamps = Timestamps(grid)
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
    """The candidates for reading what fits "L2", "L1" or "shared"."""
    if level == "shared":
        return [_shared(frontend, width=4, pitch=4)]
    if level == "L1":
        kernels = [READ_L1]
        size_bytes = 16 * KIB
    else:
        kernels = READ
        size_bytes = power_of_two_below(frontend.gpu.l2_bytes // 3)  # a large GPU keeps a copy in each half
    fill, *programs = load(frontend, FILL, *kernels)
    data = random_floats(fill, size_bytes)
    return [Reader(program, data).looping(footprint(frontend.gpu, size_bytes)) for program in programs]


def banks(frontend: Frontend, ways: int) -> GpuWorkload:
    """Reading shared memory with `ways` lanes of each warp on one bank."""
    return _shared(frontend, width=1, pitch=ways)


def read_dram(frontend: Frontend, kernel: Kernel, pitch: int = 0) -> GpuWorkload:
    """Reading DRAM with one `read_kernel`, whose vectors are `pitch` floats apart, or else adjacent."""
    fill, program = load(frontend, FILL, kernel)
    (data,), footprint_evidence = dram_buffers(fill, frontend.gpu, 1)
    return Reader(program, data, pitch).single_pass(footprint_evidence, tiles_per_block=16)


def strided(frontend: Frontend, stride: int) -> GpuWorkload:
    """Reading every `stride`-th word of DRAM."""
    return read_dram(frontend, STRIDED, stride)


def roofline(frontend: Frontend, flop_per_byte: float) -> GpuWorkload:
    """Reading DRAM, with that much arithmetic on each byte."""
    reading = read_dram(frontend, ROOFLINE[round(2 * flop_per_byte)])
    return replace(reading, unit="GFLOP/s", work_per_iteration=reading.work_per_iteration * flop_per_byte)
