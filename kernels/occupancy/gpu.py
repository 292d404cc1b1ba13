"""The same kernels with more or fewer warps resident on each SM."""

import math

import numpy as np

from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.chains import Chains
from warpmeter.kernels._cuda.claims import Has, Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels._support.chases import PointerChases
from warpmeter.kernels._support.gpu import LINK, fit, footprint
from warpmeter.workload import MIB, Frontend, GpuWorkload, Unsupported, expect

CHAINS = (1, 2, 4, 8)
LIVE_VALUES = (1, 24, 48, 80, 112, 152, 224)
BLOCK_THREADS = 128  # a warp for each of an SM's four schedulers

POOL_BYTES = 4096  # of `shared_pool`
PER_ITERATION = 512  # FMAs
PER_TICKET = 32  # iterations: enough that taking a ticket costs under 1%
FMA = {
    chains: Kernel(
        "occupancy",
        "steady",
        template=(chains, PER_ITERATION // chains),
        signature="fp32* fp32* fp32 u32 u64* int32",
        claims=(Loop("FFMA", PER_ITERATION, share=0.98), Has("ATOMS")),
    )
    for chains in CHAINS
}
WALK = {
    live: Kernel(
        "occupancy",
        "walk",
        template=(live,),
        signature="u64* fp32* fp32* fp32 int32 u64*",
        claims=(Loop("LDG", 1), Has("FFMA", live)),
    )
    for live in LIVE_VALUES
}
KERNELS = (*FMA.values(), *WALK.values())


def _limited_grid(program: Program, gpu: Gpu, warps: int, blocks: int, static_bytes: int = 0) -> Grid:
    """One wave of blocks that each take so much shared memory that just `warps` fit on an SM."""
    block_threads = warps * 32 // blocks
    dynamic_bytes = gpu.shared_bytes_per_block - static_bytes
    max_bytes = min(gpu.shared_bytes_per_sm // blocks, dynamic_bytes)
    program.set_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", dynamic_bytes)
    program.set_attribute("PREFERRED_SHARED_MEMORY_CARVEOUT", 100)
    for shared_bytes in range(max_bytes // 256 * 256, -1, -256):
        if program.resident_blocks(block_threads, shared_bytes) == blocks:
            return Grid(gpu.sms * blocks, block_threads, shared_bytes)
    raise Unsupported(f"no amount of shared memory leaves exactly {warps} warps on an SM")


def _confirm_residency(timestamps: Timestamps, grid: Grid, gpu: Gpu) -> None:
    """Check that every SM ran the same number of blocks."""
    _, blocks = np.unique(timestamps.sms(), return_counts=True)
    expect("the blocks on each SM", blocks, grid.blocks // gpu.sms)


def warps(frontend: Frontend, chains: int, count: int) -> GpuWorkload:
    """FMA chains with `count` warps on each SM.

    They are one block. Past 32 warps it takes two, of which either fills the SM by itself.
    """
    (program,) = load(frontend, FMA[chains])
    steps = PER_ITERATION // chains
    grid = _limited_grid(
        program, frontend.gpu, warps=count, blocks=math.ceil(count / 32), static_bytes=POOL_BYTES
    )
    launches = Chains(program, grid, "fp32", chains, PER_TICKET)

    def verify() -> None:
        """Check each block's total of steps. Which of its threads gets a ticket is not fixed."""
        for tickets, iterations in ((grid.block_threads + 5, 1), (2 * grid.block_threads, 2)):
            gains = launches.gains(tickets, iterations).reshape(chains, grid.blocks, -1).sum(axis=2)
            expect(f"the steps of each block with {tickets} tickets", gains, tickets * iterations * steps)

    def check() -> None:
        launches.check_values()
        _confirm_residency(launches.timestamps, grid, frontend.gpu)

    return launches.workload(
        2 * PER_ITERATION * PER_TICKET,
        verify,
        enqueue=lambda iterations: launches.enqueue(iterations * grid.block_threads),
        check=check,
        evidence=program.evidence(grid, chains=chains, steps=steps) | {"resident_warps": count},
        max_iterations=1 << 20,
    )


def _walk(program: Program, link: Program, gpu: Gpu, grid: Grid) -> GpuWorkload:
    """The rate of dependent loads from DRAM, with a chase for each warp of the grid."""
    wanted_bytes = max(8 * gpu.l2_bytes, 64 * MIB)
    size_bytes = fit(gpu, wanted_bytes, least_bytes=wanted_bytes // 2)
    count = grid.threads // 32
    chases = PointerChases(link, size_bytes, count)
    timestamps = Timestamps(grid)
    loads = 0
    live = np.arange(1, int(program.kernel.template[0]) + 1, dtype=np.float32)
    values = Buffer.of(live)
    out = Buffer(grid.threads, np.float32)

    def enqueue(iterations: int) -> None:
        nonlocal loads
        loads += iterations
        program(grid, chases.positions, values, out, 1, iterations, timestamps)

    def verify() -> None:
        for iterations in (1, 2):
            out.poison()
            enqueue(iterations)
            expect("the positions", chases.positions.read(), chases.after(loads))
            expect("the sum of the live values", out.read(), live.sum())

    evidence = program.evidence(grid) | footprint(gpu, size_bytes, shrunk=size_bytes < wanted_bytes)
    return GpuWorkload(
        unit="GOP/s",
        work_per_iteration=count,
        enqueue=enqueue,
        counters=timestamps.counters,
        verify=verify,
        check=lambda: _confirm_residency(timestamps, grid, gpu),
        evidence=evidence | {"resident_warps": count // gpu.sms},
    )


def registers(frontend: Frontend, live: int) -> GpuWorkload:
    """Chases in as many warps as fit on an SM, when each thread keeps `live` values in registers."""
    program, link = load(frontend, WALK[live], LINK)
    return _walk(program, link, frontend.gpu, program.full_grid(BLOCK_THREADS))


def in_flight(frontend: Frontend, count: int) -> GpuWorkload:
    """Chases in `count` warps on each SM."""
    program, link = load(frontend, WALK[1], LINK)
    grid = _limited_grid(program, frontend.gpu, warps=count, blocks=count // 4)
    return _walk(program, link, frontend.gpu, grid)
