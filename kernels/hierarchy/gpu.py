"""The GPU's memory by footprint, under load, through its TLB, and on its way to shared memory."""

from dataclasses import replace

import numpy as np

from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.claims import Has, Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._cuda.timestamps import Timestamps, elapsed
from warpmeter.kernels._support.gpu import (
    FILL,
    LINK,
    NODE_BYTES,
    PointerChases,
    fill_random,
    fit,
    footprint,
    rng,
)
from warpmeter.kernels.bandwidth.gpu import READ_L1
from warpmeter.kernels.bandwidth.reading import Reader, dram_buffers, power_of_two_below, random_floats
from warpmeter.kernels.latency.gpu import CHASE, LOADS, chase_workload, footprint_bytes
from warpmeter.workload import KIB, MIB, Frontend, GpuWorkload, expect

TILE_QUADS, LOADER_THREADS, TILE_BYTES = 4, 1024, 16 * KIB  # the last is that of `to_shared`
_CPP = ("cupy",)

UNDER_LOAD = Kernel(
    "hierarchy",
    "chase_under_load",
    (LOADS,),
    "u64* u32* u32 fp32* u32 u32* fp32* int32 u64*",
    (Loop("LDG.64", LOADS, 0.6), Loop("LDG.128", TILE_QUADS)),
    _CPP,
)
LINK_APART = Kernel("hierarchy", "link_apart", (), "u64* u64 u64* u32", frontends=_CPP)
TO_SHARED = {
    way: Kernel(
        "hierarchy", "to_shared", (name,), "u32* fp32* u32 u32 u32 u64*", claims, _CPP, range(since, 1000)
    )
    for way, name, since, claims in (
        ("loads", "plain", 0, (Loop("LDG.128", TILE_QUADS), Loop("STS.128", TILE_QUADS))),
        ("cp.async", "async", 80, (Loop("LDGSTS.128", TILE_QUADS),)),
        ("cp.async.bulk", "bulk", 90, (Has("UBLKCP"),)),
    )
}
KERNELS = (UNDER_LOAD, LINK_APART, *TO_SHARED.values())


def read(frontend: Frontend, size_bytes: int) -> GpuWorkload:
    """With an odd number of blocks, each goes through the whole buffer, and not a part that L1 holds."""
    fill, program = load(frontend, FILL, READ_L1)
    data = random_floats(fill, fit(frontend.gpu, size_bytes, size_bytes))
    grid = Grid((program.full_grid().blocks - 1) | 1, 256)
    return Reader(program, data).round_and_round(footprint(frontend.gpu, size_bytes), grid)


def under_load(frontend: Frontend, loading_sms: int) -> GpuWorkload:
    program, link, fill = load(frontend, UNDER_LOAD, LINK, FILL)
    size_bytes, grid = footprint_bytes(frontend.gpu, "DRAM"), Grid(1 + loading_sms, LOADER_THREADS)
    chases = PointerChases(link, fit(frontend.gpu, size_bytes, size_bytes))
    data = Buffer(fit(frontend.gpu, power_of_two_below(4 * size_bytes), size_bytes // 2) // 4, np.float32)
    ended, timestamps = Buffer.of(np.zeros(1, np.uint32)), Timestamps(grid)
    tiles, sums = Buffer(grid.threads, np.uint32), Buffer(grid.threads, np.float32)
    evidence, wrap = program.evidence(grid), data.size_bytes // (16 * TILE_QUADS * LOADER_THREADS) - 1
    turns: list[int] = []

    def enqueue(iterations: int) -> None:
        turns.append(iterations)
        program(grid, chases.positions, ended, len(turns), data, wrap, tiles, sums, iterations, timestamps)

    def check() -> None:
        """The last launch was a sample's short one, so the load is taken from a long one."""
        enqueue(max(turns))
        expect("the position", chases.positions.read(), chases.after(LOADS * sum(turns)))
        counts = tiles.read()[LOADER_THREADS:].astype(np.int64)
        expect("the words that were read", sums.read()[LOADER_THREADS:], 4 * TILE_QUADS * counts)
        expect("the blocks on the chase's SM", np.sum((sms := timestamps.sms()) == sms[0]), 1)
        evidence["bytes_per_load"] = float(16 * TILE_QUADS * counts.sum() / (LOADS * turns[-1]))

    def verify() -> None:
        fill_random(fill, data, kept=0)  # ones, so that a sum counts its loads
        enqueue(1)
        check()

    return GpuWorkload(
        unit="ns",
        work_per_iteration=LOADS,
        enqueue=enqueue,
        counters=lambda: elapsed(*timestamps.read(2).reshape(2, 1)),
        timer="counters",
        slope=True,
        # Building the cycle leaves a part of it in L2.
        warm_iterations=frontend.gpu.l2_bytes // NODE_BYTES // LOADS * (not loading_sms),
        verify=verify,
        check=check,
        evidence=evidence,
    )


def spread_out(frontend: Frontend, span_bytes: int) -> GpuWorkload:
    """Always the same number of lines, which L2 holds and L1 does not. Only the pages under them grow."""
    program, link = load(frontend, CHASE, LINK_APART)
    program.set_attribute("PREFERRED_SHARED_MEMORY_CARVEOUT", 0)
    count = power_of_two_below(min(2 * MIB, frontend.gpu.l2_bytes // 2)) // NODE_BYTES
    nodes, slot = (
        Buffer(fit(frontend.gpu, span_bytes, span_bytes) // 8, np.uint64),
        span_bytes // NODE_BYTES // count,
    )
    lines = rng().permutation(count) * slot + rng().integers(slot, size=count)
    words = (lines * (NODE_BYTES // 8)).astype(np.uint64)
    link(Grid(16, 256), nodes, nodes.address, table := Buffer.of(words), table.count)
    position = Buffer.of((addresses := np.uint64(nodes.address) + 8 * words)[:1])
    info = footprint(frontend.gpu, count * NODE_BYTES)
    workload = chase_workload(program, [position], lambda loads: addresses[loads % count], count, info)
    return replace(workload, keep=(nodes, table))


def to_shared(frontend: Frontend, way: str, level: str) -> GpuWorkload:
    fill, program = load(frontend, FILL, TO_SHARED[way])
    if level == "DRAM":
        (data,), info = dram_buffers(fill, frontend.gpu, 1)
    else:
        data = random_floats(fill, power_of_two_below(frontend.gpu.l2_bytes // 3))
        info = footprint(frontend.gpu, data.size_bytes)
    grid, tiles = program.full_grid(), data.size_bytes // TILE_BYTES
    sums, timestamps = Buffer(max(grid.threads, 512), np.uint32), Timestamps(Grid(max(grid.blocks, 2), 256))

    def verify() -> None:
        """Two blocks go round four tiles, and every word counts."""
        words = data.read(TILE_BYTES).view(np.uint32).reshape(4, -1, 256)[..., ::-1]
        for count in (2, 7):
            sums.poison()
            program(Grid(2, 256), sums, data, count, 3, words.shape[1], timestamps)
            wanted = [words[np.arange(block, count, 2) % 4].sum((0, 1), np.uint32) for block in (0, 1)]
            expect(f"the sums of {count} tiles", sums.read(512), np.concatenate(wanted))

    # An iteration is at least the whole buffer, so that no sample finds DRAM's data in L2.
    per_iteration = max(tiles, grid.blocks)
    return GpuWorkload(
        unit="GB/s",
        work_per_iteration=per_iteration * TILE_BYTES,
        enqueue=lambda iterations: program(
            grid, sums, data, iterations * per_iteration, tiles - 1, 1, timestamps
        ),
        counters=timestamps.counters,
        verify=verify,
        evidence=program.evidence(grid) | info,
        max_iterations=(1 << 31) // per_iteration,
    )
