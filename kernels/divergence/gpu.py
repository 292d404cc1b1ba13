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

CHAINS, STEPS = 4, 16  # a longer body, 32 times over, would measure the instruction cache
SELECTS = 16
ARM_LENGTHS = (8, 16, 32, 64)  # the compiler turns a shorter branch into predicates
_CHAINS = "fp32* fp32* fp32 int32 u64*"


def _arms_kernel(form: str, length: int) -> Kernel:
    branched = form == "branched"
    claims = (
        Loop("FFMA", 2 * length),
        Branches("FFMA", branched),
        Predicated("FFMA", 0 if branched else 2 * length),
    )
    return Kernel("divergence", "arms", (form, length // 2), f"{_CHAINS} u32*", claims)


PATHS = Kernel(
    "divergence",
    "paths",
    (CHAINS, STEPS),
    f"{_CHAINS} u32* u32*",
    (Loop("FFMA", CHAINS * STEPS, 0.9, bodies=32), Has("VOTE|VOTEU", 32)),
)
SELECT = Kernel(
    "divergence",
    "select_sum",
    (SELECTS,),
    f"{_CHAINS} u32* u32*",
    (Has("FADD", SELECTS), Branches("FADD", False)),
)
ARMS = {(form, n): _arms_kernel(form, n) for form in ("predicated", "branched") for n in ARM_LENGTHS}
LOOPS = Kernel(
    "divergence", "loops", (CHAINS, STEPS), f"{_CHAINS} int32*", (Loop("FFMA", CHAINS * STEPS, 0.9),)
)
KERNELS = (PATHS, SELECT, *ARMS.values(), LOOPS)


def _active_lanes(masks: Buffer, wanted: int) -> dict[str, Any]:
    """The lanes that the hardware had active, as evidence. Any other number than designed is a failure."""
    lanes = np.bitwise_count(masks.read())
    expect("the active lanes", lanes, wanted)
    return {"active_lanes": float(lanes.mean())}


def _conditions(grid: Grid, condition: str) -> NDArray[np.uint32]:
    """32 random conditions for each thread: the same throughout a warp, or each lane's own."""
    bits = rng().integers(1 << 32, size=grid.threads, dtype=np.uint32)
    return bits[::32].repeat(32) if condition == "uniform" else bits


def _ones(bits: NDArray[np.uint32], first: int, count: int) -> NDArray[np.int64]:
    return np.asarray(np.bitwise_count(bits >> first & (1 << count) - 1), np.int64)


def paths(frontend: Frontend, split: str, count: int) -> GpuWorkload:
    (program,) = load(frontend, PATHS)
    grid = program.full_grid()
    path = np.arange(grid.threads, dtype=np.uint32) // (1 if split == "lane" else 32) % count
    masks = Buffer(grid.threads, np.uint32)
    run, evidence = Chains(program, grid, "fp32", CHAINS, Buffer.of(path), masks), program.evidence(grid)

    def verify() -> None:
        run.verify(lambda iterations: iterations * STEPS * (path + 1))
        evidence.update(_active_lanes(masks, 32 // count if split == "lane" else 32))

    return run.workload(2 * CHAINS * STEPS, verify, evidence=evidence)


def select(frontend: Frontend, condition: str) -> GpuWorkload:
    (program,) = load(frontend, SELECT)
    grid = program.full_grid()
    bits, masks = _conditions(grid, condition), Buffer(grid.threads, np.uint32)
    run, evidence = Chains(program, grid, "fp32", 1, Buffer.of(bits), masks), program.evidence(grid)

    def verify() -> None:
        run.verify(
            lambda iterations: sum(
                2 * _ones(bits, iteration, SELECTS) - SELECTS for iteration in range(iterations)
            )
        )
        evidence.update(_active_lanes(masks, 32))

    return run.workload(SELECTS, verify, unit="GOP/s", evidence=evidence)


def arms(frontend: Frontend, form: str, condition: str, length: int) -> GpuWorkload:
    (program,) = load(frontend, ARMS[form, length])
    grid = program.full_grid()
    bits = _conditions(grid, condition)
    run = Chains(program, grid, "fp32", 2, Buffer.of(bits))

    def gain(iterations: int) -> NDArray[np.int64]:
        taken = _ones(bits, 0, iterations)
        return length // 2 * (taken + 3 * (iterations - taken))  # the else branch body adds 3 a step

    return run.workload(2 * length, lambda: run.verify(gain))


def iteration_counts(pattern: str) -> NDArray[np.int32]:
    """A table of trip counts, 32 to a warp."""
    ascending = np.arange(TABLE, dtype=np.int32) // 32 + 1
    return {
        "equal": np.full_like(ascending, 32),
        "straggler": np.where(np.arange(TABLE) % 32, 1, 32).astype(np.int32),
        "random": rng().permutation(ascending),
        "sorted": ascending,
    }[pattern]


def loops(frontend: Frontend, pattern: str) -> GpuWorkload:
    (program,) = load(frontend, LOOPS)
    grid, counts, rounds = program.full_grid(), iteration_counts(pattern), TABLE // 32
    run = Chains(program, grid, "fp32", CHAINS, Buffer.of(counts))
    utilisation = counts.mean() / counts.reshape(-1, 32).max(axis=1).mean()

    def gain(turns: int) -> NDArray[np.int32]:
        return STEPS * np.resize(
            np.sum([np.roll(counts, -32 * turn) for turn in range(turns)], 0), grid.threads
        )

    return run.workload(
        2 * CHAINS * STEPS * rounds * float(counts.mean()),
        lambda: run.verify(gain),
        enqueue=lambda iterations: run.enqueue(
            iterations * rounds
        ),  # per iteration takes every warp once round the table
        evidence=program.evidence(grid) | {"lane_utilisation": float(utilisation)},
    )
