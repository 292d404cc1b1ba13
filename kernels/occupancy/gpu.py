"""The same kernels with more or fewer warps resident on each SM."""

from dataclasses import replace

import numpy as np

from warpmeter.devices import Gpu
from warpmeter.driver import Buffer
from warpmeter.kernels._cuda.claims import Has, Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels._support.gpu import LINK, PointerChases, fit, footprint
from warpmeter.kernels.fma.gpu import chains_kernel, throughput
from warpmeter.workload import MIB, Frontend, GpuWorkload, Unsupported, expect

CHAINS = (1, 2, 4, 8)
LIVE_VALUES = (1, 24, 48, 80, 112, 152, 224)
BLOCK_THREADS = 128  # a warp for each of an SM's four schedulers

FMA = {chains: chains_kernel("fp32", chains, 512 // chains, 0.98) for chains in CHAINS}
WALK = {
    live: Kernel(
        "occupancy", "walk", (live,), "u64* fp32* fp32* fp32 int32 u64*", (Loop("LDG", 1), Has("FFMA", live))
    )
    for live in LIVE_VALUES
}
KERNELS = (*FMA.values(), *WALK.values())


def _limited_grid(program: Program, gpu: Gpu, warps: int) -> Grid:
    """One wave of blocks that each take so much shared memory that just `warps` fit on an SM."""
    blocks = warps * 32 // BLOCK_THREADS
    most = min(gpu.shared_bytes_per_sm // blocks, gpu.shared_bytes_per_block)
    program.set_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", gpu.shared_bytes_per_block)
    program.set_attribute("PREFERRED_SHARED_MEMORY_CARVEOUT", 100)
    for shared_bytes in range(most // 256 * 256, -1, -256):
        if program.resident_blocks(BLOCK_THREADS, shared_bytes) == blocks:
            return Grid(gpu.sms * blocks, BLOCK_THREADS, shared_bytes)
    raise Unsupported(f"no amount of shared memory leaves exactly {warps} warps on an SM")


def _confirm_residency(timestamps: Timestamps, grid: Grid, gpu: Gpu) -> None:
    _, blocks = np.unique(timestamps.sms(), return_counts=True)
    expect("the blocks on each SM", blocks, grid.blocks // gpu.sms)


def warps(frontend: Frontend, chains: int, count: int) -> GpuWorkload:
    (program,) = load(frontend, FMA[chains])
    grid = _limited_grid(program, frontend.gpu, count)
    run, workload = throughput(program, grid, resident_warps=count)

    def check() -> None:
        run.check()
        _confirm_residency(run.timestamps, grid, frontend.gpu)

    return replace(workload, check=check)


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
    return _walk(program, link, frontend.gpu, _limited_grid(program, frontend.gpu, count))
