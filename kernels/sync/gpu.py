"""Barriers, fences and atomics on the GPU."""

import numpy as np

from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.claims import Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels.instructions.gpu import kernel_of, latency
from warpmeter.kernels.instructions.table import GpuInstruction
from warpmeter.workload import Frontend, GpuWorkload, expect

ADDS = 8  # per iteration
BLOCK_THREADS = 256
GLOBAL_THREADS = 1 << 16
SCOPES = {"block": "cta", "gpu": "gpu", "system": "sys"}  # with PTX's name for each


def _waiting(ptx: str, opcode: str, steps: int) -> GpuInstruction:
    """Describe a barrier or a fence as an instruction of the table, which leaves x as it was."""
    return GpuInstruction(ptx, opcode, dtype="u4", model=lambda x, a, b: x, steps=steps)


def _fence(scope: str) -> GpuInstruction:
    return _waiting(f"fence.acq_rel.{scope};", f"MEMBAR.{scope.upper()}", steps=16)


def _atomics_kernel(space: str, opcode: str) -> Kernel:
    return Kernel(
        "sync",
        "atomics",
        template=(f"in_{space}", ADDS),
        signature="u32* u32* u32 int32 u64*",
        claims=(Loop(opcode, ADDS),),
        frontends=("cupy",),
    )


ROWS = {
    "barrier": _waiting("bar.sync 0;", "BAR", steps=64),
    **{scope: _fence(ptx_name) for scope, ptx_name in SCOPES.items()},
}
WAITS = {name: kernel_of(row, may_be_wide=False) for name, row in ROWS.items()}
ATOMICS = {"shared": _atomics_kernel("shared", "ATOMS"), "global": _atomics_kernel("global", "ATOMG|ATOM")}
KERNELS = (*WAITS.values(), *ATOMICS.values())


def wait(frontend: Frontend, name: str, block_threads: int = 32) -> GpuWorkload:
    """The cycles of a barrier, or of a fence of one scope."""
    return latency(frontend, ROWS[name], WAITS[name], block_threads)


def atomics(frontend: Frontend, space: str, sharers: int) -> GpuWorkload:
    """Atomic adds in "shared" or "global" memory, with `sharers` threads on each word."""
    (program,) = load(frontend, ATOMICS[space])
    # `threads` are those that share one set of words.
    if space == "shared":
        grid = program.full_grid(BLOCK_THREADS)
        threads = np.arange(BLOCK_THREADS)
    else:
        grid = Grid(GLOBAL_THREADS // BLOCK_THREADS, BLOCK_THREADS)
        threads = np.arange(grid.threads)
    totals = Buffer(grid.threads, np.uint32)
    seen = Buffer(grid.threads, np.uint32)
    timestamps = Timestamps(grid)
    addends = 1 + threads % BLOCK_THREADS % 3
    per_add = np.bincount(threads // sharers, weights=addends, minlength=len(threads))

    def enqueue(iterations: int) -> None:
        program(grid, totals, seen, sharers, iterations, timestamps)

    def verify() -> None:
        """Check each word's total. An add that was not atomic would lose another."""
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
