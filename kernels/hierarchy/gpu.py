"""The GPU's memory by footprint, under load, through its TLB, and on its way to shared memory."""

from dataclasses import replace

import numpy as np

from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.claims import Claim, Has, Loop
from warpmeter.kernels._cuda.kernel import Kernel, archs_from
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._cuda.timestamps import Timestamps, elapsed
from warpmeter.kernels._support.chases import NODE_BYTES, PointerChases
from warpmeter.kernels._support.gpu import FILL, LINK, fill_random, fit, footprint, rng
from warpmeter.kernels.bandwidth.gpu import READ, READ_L1
from warpmeter.kernels.bandwidth.reading import Reader, dram_buffers, power_of_two_below, random_floats
from warpmeter.kernels.latency.gpu import CHASE, LOADS, chase_workload, footprint_bytes
from warpmeter.workload import KIB, MIB, Counters, Frontend, GpuWorkload, expect

TILE_QUADS = 4  # the loads of 16 bytes that each thread makes of a tile
LOADER_THREADS = 1024  # in a block of `chase_under_load`
TILE_BYTES = 16 * KIB  # of `to_shared`


def _to_shared_kernel(way: str, claims: tuple[Claim, ...], first_arch: int = 0) -> Kernel:
    return Kernel(
        "hierarchy",
        "to_shared",
        template=(way,),
        signature="u32* fp32* u32 u32 u32 u64*",
        claims=claims,
        frontends=("cupy",),
        archs=archs_from(first_arch),
    )


UNDER_LOAD = Kernel(
    "hierarchy",
    "chase_under_load",
    template=(LOADS,),
    signature="u64* u32* u32 fp32* u32 u32* fp32* int32 u64*",
    claims=(Loop("LDG.64", LOADS, share=0.6), Loop("LDG.128", TILE_QUADS)),
    frontends=("cupy",),
)
LINK_APART = Kernel("hierarchy", "link_apart", (), "u64* u64 u64* u32", frontends=("cupy",))
TO_SHARED = {
    "loads": _to_shared_kernel("plain", (Loop("LDG.128", TILE_QUADS), Loop("STS.128", TILE_QUADS))),
    "cp.async": _to_shared_kernel("async", (Loop("LDGSTS.128", TILE_QUADS),), first_arch=80),
    "cp.async.bulk": _to_shared_kernel("bulk", (Has("UBLKCP"),), first_arch=90),
}
READ_PAST_L1 = READ[0]
KERNELS = (UNDER_LOAD, LINK_APART, *TO_SHARED.values())


def read_kernel_for(gpu: Gpu, size_bytes: int) -> Kernel:
    """Loads through L1 if that holds the buffer, and else past it, or blocks on one SM would share lines."""
    return READ_L1 if size_bytes < gpu.shared_bytes_per_sm else READ_PAST_L1


def read(frontend: Frontend, size_bytes: int) -> GpuWorkload:
    """The SMs reading a buffer of this size, again and again.

    The blocks and the tiles are both a power of two, so each block meets only tiles of its own, once there
    are enough. If all went round one cycle, a block that caught another up would hit in L2 and stay with it.
    """
    fill, program = load(frontend, FILL, read_kernel_for(frontend.gpu, size_bytes))
    data = random_floats(fill, fit(frontend.gpu, size_bytes, size_bytes))
    grid = program.full_grid()
    if program.kernel == READ_L1:  # every load hits, and with an odd grid each block reads the whole buffer
        grid = Grid((grid.blocks - 1) | 1, grid.block_threads)
    else:
        grid = Grid(power_of_two_below(grid.blocks), grid.block_threads)
    return Reader(program, data).looping(footprint(frontend.gpu, size_bytes), grid)


def under_load(frontend: Frontend, loading_sms: int) -> GpuWorkload:
    """A pointer chase through DRAM on one SM, while `loading_sms` others read DRAM."""
    program, link, fill = load(frontend, UNDER_LOAD, LINK, FILL)
    size_bytes = footprint_bytes(frontend.gpu, "DRAM")
    grid = Grid(1 + loading_sms, LOADER_THREADS)
    chases = PointerChases(link, fit(frontend.gpu, size_bytes, size_bytes))
    data_bytes = fit(frontend.gpu, power_of_two_below(4 * size_bytes), least_bytes=size_bytes // 2)
    data = Buffer(data_bytes // 4, np.float32)
    ended = Buffer.of(np.zeros(1, np.uint32))
    timestamps = Timestamps(grid)
    tiles = Buffer(grid.threads, np.uint32)
    sums = Buffer(grid.threads, np.float32)
    evidence = program.evidence(grid)
    slice_tiles = data.size_bytes // (16 * TILE_QUADS * LOADER_THREADS) // max(loading_sms, 1)
    launched_iterations: list[int] = []

    def enqueue(iterations: int) -> None:
        launched_iterations.append(iterations)
        launch_number = len(launched_iterations)
        program(
            grid,
            chases.positions,
            ended,
            launch_number,
            data,
            slice_tiles,
            tiles,
            sums,
            iterations,
            timestamps,
        )

    def check() -> None:
        """Check the chase and the reads, and note the load as evidence.

        The last launch was a sample's short one, so this makes a long one first.
        """
        enqueue(max(launched_iterations))
        expect("the position", chases.positions.read(), chases.after(LOADS * sum(launched_iterations)))
        counts = tiles.read()[LOADER_THREADS:].astype(np.int64)
        expect("the words that were read", sums.read()[LOADER_THREADS:], 4 * TILE_QUADS * counts)
        sms = timestamps.sms()
        expect("the blocks on the chase's SM", np.sum(sms == sms[0]), 1)
        evidence["bytes_per_load"] = float(16 * TILE_QUADS * counts.sum() / (LOADS * launched_iterations[-1]))

    def verify() -> None:
        fill_random(fill, data, kept=0)  # ones, so that a sum counts its loads
        enqueue(1)
        check()

    def counters() -> Counters:
        """Read the cycles and the clock of the chase's block alone."""
        chase = timestamps.read(2)
        return elapsed(begin=chase[:1], end=chase[1:])

    # Building the cycle leaves a part of it in L2. Other SMs' reads evict that at once.
    warm_iterations = 0 if loading_sms else frontend.gpu.l2_bytes // NODE_BYTES // LOADS
    return GpuWorkload(
        unit="ns",
        work_per_iteration=LOADS,
        enqueue=enqueue,
        counters=counters,
        timer="counters",
        slope=True,
        warm_iterations=warm_iterations,
        verify=verify,
        check=check,
        evidence=evidence,
    )


def spread_out(frontend: Frontend, span_bytes: int) -> GpuWorkload:
    """A chase of lines that are spread over `span_bytes`, to show the TLB.

    Their number is always the same: L2 holds them, and L1 does not. Only the pages under them grow.
    """
    program, link = load(frontend, CHASE, LINK_APART)
    program.set_attribute("PREFERRED_SHARED_MEMORY_CARVEOUT", 0)
    count = power_of_two_below(min(2 * MIB, frontend.gpu.l2_bytes // 2)) // NODE_BYTES
    nodes = Buffer(fit(frontend.gpu, span_bytes, span_bytes) // 8, np.uint64)
    # The span is cut into equal slots, and each node is a random line of its slot.
    slot_lines = span_bytes // NODE_BYTES // count
    lines = rng().permutation(count) * slot_lines + rng().integers(slot_lines, size=count)
    words = (lines * (NODE_BYTES // 8)).astype(np.uint64)
    table = Buffer.of(words)
    link(Grid(16, 256), nodes, nodes.address, table, table.count)
    addresses = np.uint64(nodes.address) + 8 * words
    position = Buffer.of(addresses[:1])
    workload = chase_workload(
        program,
        [position],
        after=lambda loads: addresses[loads % count],
        nodes=count,
        footprint_evidence=footprint(frontend.gpu, count * NODE_BYTES),
    )
    return replace(workload, keep=(nodes, table))


def to_shared(frontend: Frontend, way: str, level: str) -> GpuWorkload:
    """Moving tiles from "L2" or "DRAM" to shared memory, in one of the ways of `TO_SHARED`."""
    fill, program = load(frontend, FILL, TO_SHARED[way])
    if level == "DRAM":
        (data,), footprint_evidence = dram_buffers(fill, frontend.gpu, 1)
    else:
        data = random_floats(fill, power_of_two_below(frontend.gpu.l2_bytes // 3))
        footprint_evidence = footprint(frontend.gpu, data.size_bytes)
    grid = program.full_grid()
    tiles = data.size_bytes // TILE_BYTES
    sums = Buffer(max(grid.threads, 512), np.uint32)
    timestamps = Timestamps(Grid(max(grid.blocks, 2), 256))

    def verify() -> None:
        """Check the sums of every word, as two blocks go round four tiles."""
        words = data.read(TILE_BYTES).view(np.uint32).reshape(4, -1, 256)[..., ::-1]
        for count in (2, 7):
            sums.poison()
            program(Grid(2, 256), sums, data, count, 3, words.shape[1], timestamps)
            wanted = [words[np.arange(block, count, 2) % 4].sum((0, 1), np.uint32) for block in (0, 1)]
            expect(f"the sums of {count} tiles", sums.read(512), np.concatenate(wanted))

    # An iteration is at least the whole buffer, so that no sample finds DRAM's data in L2.
    tiles_per_iteration = max(tiles, grid.blocks)

    def enqueue(iterations: int) -> None:
        program(grid, sums, data, iterations * tiles_per_iteration, tiles - 1, 1, timestamps)

    return GpuWorkload(
        unit="GB/s",
        work_per_iteration=tiles_per_iteration * TILE_BYTES,
        enqueue=enqueue,
        counters=timestamps.counters,
        verify=verify,
        evidence=program.evidence(grid) | footprint_evidence,
        max_iterations=(1 << 31) // tiles_per_iteration,
    )
