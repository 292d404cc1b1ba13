"""The same kernels with more or fewer warps resident on each SM."""

import numpy as np

from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.chains import Chains
from warpmeter.kernels._cuda.claims import Has, Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels._support.gpu import LINK, PointerChases, fit, footprint
from warpmeter.workload import MIB, Frontend, GpuWorkload, Unsupported, expect

CHAINS = (1, 2, 4, 8)
LIVE_VALUES = (1, 24, 48, 80, 112, 152, 224)
BLOCK_THREADS = 128  # a warp for each of an SM's four schedulers

POOL_BYTES = 4096  # of `shared_pool`
PER_ITERATION, PER_TICKET = 512, 32  # FMAs and iterations: enough that taking a ticket costs under 1%

_STEADY = "fp32* fp32* fp32 u32 u64* int32", (Loop("FFMA", PER_ITERATION, 0.98), Has("ATOMS"))
FMA = {n: Kernel("occupancy", "steady", (n, PER_ITERATION // n), *_STEADY) for n in CHAINS}
WALK = {
    live: Kernel(
        "occupancy", "walk", (live,), "u64* fp32* fp32* fp32 int32 u64*", (Loop("LDG", 1), Has("FFMA", live))
    )
    for live in LIVE_VALUES
}
KERNELS = (*FMA.values(), *WALK.values())


def _limited_grid(program: Program, gpu: Gpu, warps: int, blocks: int, static_bytes: int = 0) -> Grid:
    """One wave of blocks that each take so much shared memory that just `warps` fit on an SM."""
    block_threads, dynamic_bytes = warps * 32 // blocks, gpu.shared_bytes_per_block - static_bytes
    most = min(gpu.shared_bytes_per_sm // blocks, dynamic_bytes)
    program.set_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", dynamic_bytes)
    program.set_attribute("PREFERRED_SHARED_MEMORY_CARVEOUT", 100)
    for shared_bytes in range(most // 256 * 256, -1, -256):
        if program.resident_blocks(block_threads, shared_bytes) == blocks:
            return Grid(gpu.sms * blocks, block_threads, shared_bytes)
    raise Unsupported(f"no amount of shared memory leaves exactly {warps} warps on an SM")


def _confirm_residency(timestamps: Timestamps, grid: Grid, gpu: Gpu) -> None:
    _, blocks = np.unique(timestamps.sms(), return_counts=True)
    expect("the blocks on each SM", blocks, grid.blocks // gpu.sms)


def warps(frontend: Frontend, chains: int, count: int) -> GpuWorkload:
    """One block on each SM. Past 32 warps it takes two, of which either fills the SM by itself."""
    (program,), steps = load(frontend, FMA[chains]), PER_ITERATION // chains
    grid = _limited_grid(program, frontend.gpu, count, -(-count // 32), POOL_BYTES)
    run = Chains(program, grid, "fp32", chains, PER_TICKET)

    def verify() -> None:
        """Which thread gets a ticket is open, but each chain of a block gains their whole count."""
        for tickets, iterations in ((grid.block_threads + 5, 1), (2 * grid.block_threads, 2)):
            gains = run.gains(tickets, iterations).reshape(chains, grid.blocks, -1).sum(axis=2)
            expect(f"the steps of each block with {tickets} tickets", gains, tickets * iterations * steps)

    def check() -> None:
        run.check_values()
        _confirm_residency(run.timestamps, grid, frontend.gpu)

    return run.workload(
        2 * PER_ITERATION * PER_TICKET,
        verify,
        enqueue=lambda iterations: run.enqueue(iterations * grid.block_threads),
        check=check,
        evidence=program.evidence(grid, chains=chains, steps=steps) | {"resident_warps": count},
        max_iterations=1 << 20,
    )


def _walk(program: Program, link: Program, gpu: Gpu, grid: Grid) -> GpuWorkload:
    wanted = max(8 * gpu.l2_bytes, 64 * MIB)
    size_bytes, count = fit(gpu, wanted, wanted // 2), grid.threads // 32
    chases, timestamps, loads = PointerChases(link, size_bytes, count), Timestamps(grid), 0
    live = np.arange(1, int(program.kernel.template[0]) + 1, dtype=np.float32)
    values, out = Buffer.of(live), Buffer(grid.threads, np.float32)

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

    evidence = program.evidence(grid) | footprint(gpu, size_bytes, size_bytes < wanted)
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
    program, link = load(frontend, WALK[live], LINK)
    return _walk(program, link, frontend.gpu, program.full_grid(BLOCK_THREADS))


def in_flight(frontend: Frontend, count: int) -> GpuWorkload:
    program, link = load(frontend, WALK[1], LINK)
    return _walk(program, link, frontend.gpu, _limited_grid(program, frontend.gpu, count, count // 4))
