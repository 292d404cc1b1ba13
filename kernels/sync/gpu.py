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
GLOBAL_THREADS = 1 << 14  # with a line each, they fill 2 MiB of L2
LINE_WORDS = 32
SCOPES = {"block": "cta", "gpu": "gpu", "system": "sys"}  # with PTX's name for each


def _waiting(ptx: str, opcode: str, steps: int) -> GpuInstruction:
    """Describe a barrier or a fence as an instruction of the table, which leaves x as it was."""
    return GpuInstruction(ptx, opcode, dtype="u4", model=lambda x, a, b: x, steps=steps)


def _fence(order: str, scope: str) -> GpuInstruction:
    """A fence. With fewer steps, the launch's fixed cost would hide that of the one for a block."""
    kind = "SC" if order == "sc" else "ALL"
    return _waiting(f"fence.{order}.{scope};", f"MEMBAR.{kind}.{scope.upper()}", steps=64)


def _atomics_kernel(space: str, opcode: str) -> Kernel:
    return Kernel(
        "sync",
        "atomics",
        template=(f"in_{space}", ADDS, LINE_WORDS),
        signature="u32* u32* u32 int32 u64*",
        claims=(Loop(opcode, ADDS),),
        frontends=("cupy",),
    )


ROWS = {
    "barrier": _waiting("bar.sync 0;", "BAR", steps=64),
    **{f"{order} {scope}": _fence(order, SCOPES[scope]) for order in ("acq_rel", "sc") for scope in SCOPES},
}
WAITS = {name: kernel_of(row, may_be_wide=False) for name, row in ROWS.items()}
ATOMICS = {"shared": _atomics_kernel("shared", "ATOMS"), "global": _atomics_kernel("global", "ATOMG|ATOM")}
KERNELS = (*WAITS.values(), *ATOMICS.values())


def wait(frontend: Frontend, name: str, block_threads: int = 32) -> GpuWorkload:
    """The cycles of a barrier or a fence of `ROWS`."""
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
    pitch = 1 if space == "shared" else LINE_WORDS
    totals = Buffer(grid.threads * pitch, np.uint32)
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
            words = totals.read()[::pitch].reshape(-1, len(threads))
            expect("the totals", words, per_add * ADDS * iterations)

    return GpuWorkload(
        unit="GOP/s",
        work_per_iteration=ADDS * grid.threads,
        enqueue=enqueue,
        counters=timestamps.counters,
        verify=verify,
        evidence=program.evidence(grid),
    )
