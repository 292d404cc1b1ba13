"""Warps whose lanes take different paths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.chains import TABLE, Chains
from warpmeter.kernels._cuda.claims import Branches, Has, Loop, Predicated
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._support.gpu import rng
from warpmeter.workload import Frontend, GpuWorkload, expect

CHAINS = 4
STEPS = 16  # a longer body, 32 times over, would measure the instruction cache
SELECTS = 16  # per iteration
ARM_LENGTHS = (8, 16, 32, 64)  # the compiler turns a shorter branch into predicates
_CHAINS_SIGNATURE = "fp32* fp32* fp32 int32 u64*"


def _arms_kernel(form: str, length: int) -> Kernel:
    """An if-else with `length` FMAs in each body, "predicated" or "branched"."""
    branched = form == "branched"
    claims = (
        Loop("FFMA", 2 * length),
        Branches("FFMA", branched),
        Predicated("FFMA", 0 if branched else 2 * length),
    )
    return Kernel(
        "divergence",
        "arms",
        template=(form, length // 2),
        signature=f"{_CHAINS_SIGNATURE} u32*",
        claims=claims,
    )


PATHS = Kernel(
    "divergence",
    "paths",
    template=(CHAINS, STEPS),
    signature=f"{_CHAINS_SIGNATURE} u32* u32*",
    claims=(Loop("FFMA", CHAINS * STEPS, share=0.9, bodies=32), Has("VOTE|VOTEU", 32)),
)
SELECT = Kernel(
    "divergence",
    "select_sum",
    template=(SELECTS,),
    signature=f"{_CHAINS_SIGNATURE} u32* u32*",
    claims=(Has("FADD", SELECTS), Branches("FADD", wanted=False)),
)
ARMS = {(form, n): _arms_kernel(form, n) for form in ("predicated", "branched") for n in ARM_LENGTHS}
LOOPS = Kernel(
    "divergence",
    "loops",
    template=(CHAINS, STEPS),
    signature=f"{_CHAINS_SIGNATURE} int32*",
    claims=(Loop("FFMA", CHAINS * STEPS, share=0.9),),
)
KERNELS = (PATHS, SELECT, *ARMS.values(), LOOPS)


def _active_lanes(masks: Buffer, wanted: int) -> dict[str, Any]:
    """Check that the hardware had `wanted` lanes active, and return their number as evidence."""
    lanes = np.bitwise_count(masks.read())
    expect("the active lanes", lanes, wanted)
    return {"active_lanes": float(lanes.mean())}


def _conditions(grid: Grid, condition: str) -> NDArray[np.uint32]:
    """32 random conditions for each thread: the same throughout a warp, or each lane's own."""
    bits = rng().integers(1 << 32, size=grid.threads, dtype=np.uint32)
    return bits[::32].repeat(32) if condition == "uniform" else bits


def _ones(bits: NDArray[np.uint32], first: int, count: int) -> NDArray[np.int64]:
    """How many of the `count` bits from bit `first` on are set, in each word."""
    mask = (1 << count) - 1
    return np.asarray(np.bitwise_count((bits >> first) & mask), np.int64)


def paths(frontend: Frontend, split: str, count: int) -> GpuWorkload:
    """Equal work on `count` paths, split by "lane" or by "warp"."""
    (program,) = load(frontend, PATHS)
    grid = program.full_grid()
    threads_together = 1 if split == "lane" else 32
    path = np.arange(grid.threads, dtype=np.uint32) // threads_together % count
    masks = Buffer(grid.threads, np.uint32)
    chains = Chains(program, grid, "fp32", CHAINS, Buffer.of(path), masks)
    evidence = program.evidence(grid)

    def verify() -> None:
        chains.verify(lambda iterations: iterations * STEPS * (path + 1))
        evidence.update(_active_lanes(masks, 32 // count if split == "lane" else 32))

    return chains.workload(2 * CHAINS * STEPS, verify, evidence=evidence)


def select(frontend: Frontend, condition: str) -> GpuWorkload:
    """Selects between a sum and a difference, which compile to no branch."""
    (program,) = load(frontend, SELECT)
    grid = program.full_grid()
    bits = _conditions(grid, condition)
    masks = Buffer(grid.threads, np.uint32)
    chains = Chains(program, grid, "fp32", 1, Buffer.of(bits), masks)
    evidence = program.evidence(grid)

    def gain(iterations: int) -> NDArray[np.int64]:
        added = [_ones(bits, first=iteration, count=SELECTS) for iteration in range(iterations)]
        return np.asarray(2 * np.sum(added, axis=0) - iterations * SELECTS)  # the other steps subtract

    def verify() -> None:
        chains.verify(gain)
        evidence.update(_active_lanes(masks, 32))

    return chains.workload(SELECTS, verify, unit="GOP/s", evidence=evidence)


def arms(frontend: Frontend, form: str, condition: str, length: int) -> GpuWorkload:
    """An if-else with `length` FMAs in each body."""
    (program,) = load(frontend, ARMS[form, length])
    grid = program.full_grid()
    bits = _conditions(grid, condition)
    chains = Chains(program, grid, "fp32", 2, Buffer.of(bits))

    def gain(iterations: int) -> NDArray[np.int64]:
        taken = _ones(bits, 0, iterations)
        return length // 2 * (taken + 3 * (iterations - taken))  # the else body adds 3 a step

    return chains.workload(2 * length, lambda: chains.verify(gain))


def iteration_counts(pattern: str) -> NDArray[np.int32]:
    """A table of the lanes' iteration counts, 32 to a warp."""
    if pattern == "equal":
        return np.full(TABLE, 32, np.int32)
    if pattern == "straggler":
        return np.where(np.arange(TABLE) % 32, 1, 32).astype(np.int32)
    ascending = np.arange(TABLE, dtype=np.int32) // 32 + 1
    return rng().permutation(ascending) if pattern == "random" else ascending


def loops(frontend: Frontend, pattern: str) -> GpuWorkload:
    """Loops whose iteration counts differ by lane. One iteration takes every warp once round the table."""
    (program,) = load(frontend, LOOPS)
    grid = program.full_grid()
    counts = iteration_counts(pattern)
    rounds_per_iteration = TABLE // 32
    chains = Chains(program, grid, "fp32", CHAINS, Buffer.of(counts))
    utilisation = counts.mean() / counts.reshape(-1, 32).max(axis=1).mean()

    def gain(rounds: int) -> NDArray[np.int32]:
        counts_by_round = [np.roll(counts, -32 * number) for number in range(rounds)]
        return STEPS * np.resize(np.sum(counts_by_round, axis=0), grid.threads)

    return chains.workload(
        work_per_thread=2 * CHAINS * STEPS * rounds_per_iteration * float(counts.mean()),
        verify=lambda: chains.verify(gain),
        enqueue=lambda iterations: chains.enqueue(iterations * rounds_per_iteration),
        evidence=program.evidence(grid) | {"lane_utilisation": float(utilisation)},
    )
