"""Barriers, fences and atomics on the GPU."""

import numpy as np

from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.claims import Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels.instructions.gpu import kernel_of, latency
from warpmeter.kernels.instructions.table import Row
from warpmeter.workload import Frontend, GpuWorkload, expect

ADDS, BLOCK_THREADS, GLOBAL_THREADS = 8, 256, 1 << 16
SCOPES = {"block": "cta", "gpu": "gpu", "system": "sys"}

# These are rows of the instruction table, but for their results.
ROWS = {"barrier": Row("bar.sync 0;", "BAR", "u4", lambda x, a, b: x, steps=64)} | {
    scope: Row(f"fence.acq_rel.{name};", f"MEMBAR.{name.upper()}", "u4", lambda x, a, b: x, steps=16)
    for scope, name in SCOPES.items()
}
WAITS = {name: kernel_of(row, may_be_wide=False) for name, row in ROWS.items()}
ATOMICS = {
    space: Kernel(
        "sync", "atomics", (f"in_{space}", ADDS), "u32* u32* u32 int32 u64*", (Loop(opcode, ADDS),), ("cupy",)
    )
    for space, opcode in (("shared", "ATOMS"), ("global", "ATOMG|ATOM"))
}
KERNELS = (*WAITS.values(), *ATOMICS.values())


def wait(frontend: Frontend, name: str, block_threads: int = 32) -> GpuWorkload:
    return latency(frontend, ROWS[name], WAITS[name], block_threads)


def atomics(frontend: Frontend, space: str, sharers: int) -> GpuWorkload:
    (program,) = load(frontend, ATOMICS[space])
    in_shared = space == "shared"
    grid = (
        program.full_grid(BLOCK_THREADS)
        if in_shared
        else Grid(GLOBAL_THREADS // BLOCK_THREADS, BLOCK_THREADS)
    )
    totals, seen, timestamps = (
        Buffer(grid.threads, np.uint32),
        Buffer(grid.threads, np.uint32),
        Timestamps(grid),
    )
    threads = np.arange(BLOCK_THREADS if in_shared else grid.threads)
    per_add = np.bincount(threads // sharers, 1 + threads % BLOCK_THREADS % 3, len(threads))

    def enqueue(iterations: int) -> None:
        program(grid, totals, seen, sharers, iterations, timestamps)

    def verify() -> None:
        """An add that was not atomic would lose another."""
        for iterations in (1, 2):
            totals.set_bytes(0)
            enqueue(iterations)
            expect("the totals", totals.read().reshape(-1, len(threads)), per_add * ADDS * iterations)

    return GpuWorkload(
        unit="GOP/s",
        work_per_iteration=ADDS * grid.threads,
        enqueue=enqueue,
        counters=timestamps.counters,
        verify=verify,
        evidence=program.evidence(grid),
    )
