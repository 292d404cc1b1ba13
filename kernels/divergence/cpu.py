"""Conditions on a CPU: a real branch beside masked vectors, and a vector loop whose lanes disagree."""

from collections.abc import Iterator

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import footprints, memory
from warpmeter.kernels._cpu.abi import Floats, Ints, Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.sweep import AT, SIZE, STEP, ArraySweep
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.workload import CpuWorkload, NativeCall, WrongOutput, expect

CONDITIONS = 1 << 20  # a predictor learns a shorter sequence by heart
CONDITIONS_PER_ITERATION = 4096
LOOP_LANES = 4096
MAX_COUNT = 32  # of a lane's loop


def _branch(simd: Simd) -> Function:
    """Add or subtract by a condition, with a real branch."""

    def run(iterations: int, cursor: Words, condition: Ints, a: Floats, b: Floats, c: Floats) -> None:
        at = cursor[AT]
        step = cursor[STEP]
        size = cursor[SIZE]
        for _ in range(iterations):
            for i in range(at, at + step):
                if condition[i] > 0:
                    simd.opaque()  # or the compiler computes both bodies and selects one
                    c[i] = a[i] + b[i]
                else:
                    c[i] = a[i] - b[i]
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _masked(simd: Simd, lanes: int) -> Function:
    """Add or subtract by a condition, in vectors that compute both and select."""
    floats = simd.Pack("fp32", lanes)
    ints = simd.Pack("int32", lanes)

    def run(iterations: int, cursor: Words, condition: Memory, a: Memory, b: Memory, c: Memory) -> None:
        at = cursor[AT]
        step = cursor[STEP]
        size = cursor[SIZE]
        for _ in range(iterations):
            for i in range(at, at + step, lanes):
                x = simd.load(floats, a, i)
                y = simd.load(floats, b, i)
                flags = simd.load(ints, condition, i)
                chosen = simd.where_above(flags, simd.constant(ints, 0), simd.add(x, y), simd.subtract(x, y))
                simd.store(c, i, chosen)
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _branch_kernel(target: CpuTarget, form: str) -> CpuKernel:
    if form == "branch":
        return CpuKernel(target, _branch, {}, [CpuClaim(operations={"add": 2}, branches=1)])
    lanes = target.lanes("int32")
    claim = CpuClaim(loaded_bytes=12 * lanes, stored_bytes=4 * lanes, branches=0)
    return CpuKernel(target, _masked, {"lanes": lanes}, [claim])


def branch(cpu: Cpu, form: str, order: str) -> CpuWorkload:
    """The time per element of a "branch" or of "masked" vectors, on "sorted" or "random" conditions."""

    def arrays(size: int, _: int) -> list[Array]:
        condition = memory.allocate(size, np.int32)
        condition[:] = np.random.default_rng(0).integers(2, size=size, dtype=np.int32)
        if order == "sorted":
            condition.sort()
        a, b = (memory.noise(size, np.float32, seed) for seed in (0, 1))
        return [condition, a, b, memory.poisoned(size, np.float32)]

    def model(where: Array, condition: Array, a: Array, b: Array, c: Array) -> tuple[Array, Array]:
        return c[where], np.where(condition[where], a[where] + b[where], a[where] - b[where])

    sweep = ArraySweep(_branch_kernel(CpuTarget.of(cpu), form), CONDITIONS_PER_ITERATION, arrays)
    evidence = footprints.evidence(cpu, threads=1, size_bytes=footprints.affordable(16 * CONDITIONS))
    return sweep.workload(
        unit="ns", work_per_element=1, elements=CONDITIONS, threads=1, evidence=evidence, model=model
    )


def _loops(simd: Simd, lanes: int, chains: int, steps: int, accumulate: bool) -> Function:
    """Run a masked loop of FMAs in each vector, until its longest lane is done."""
    floats = simd.Pack("fp32", lanes)
    state = simd.Pack("fp32", lanes, chains)
    step = simd.accumulate if accumulate else simd.multiply_add

    def run(
        iterations: int, counts: Memory, starts: Memory, a_lanes: Memory, b_lanes: Memory, out: Memory
    ) -> None:
        zero = simd.constant(floats, 0)
        one = simd.constant(floats, 1)
        a = simd.load(floats, a_lanes, 0)
        b = simd.load(floats, b_lanes, 0)
        for _ in range(iterations):
            for i in range(0, LOOP_LANES, lanes):
                x = simd.load(state, starts, 0)
                left = simd.load(floats, counts, i)
                while simd.any_above(left, zero):
                    # A lane that is done goes on with x * 1 + 0.
                    factor = simd.where_above(left, zero, a, one)
                    addend = simd.where_above(left, zero, b, zero)
                    x = step(x, factor, addend, steps)
                    left = simd.subtract(left, one)
                simd.store(out, i, simd.total(x))

    return run


def _loops_kernel(target: CpuTarget) -> CpuKernel:
    lanes = target.lanes("fp32")
    chains = target.registers // 2
    steps = 16
    config = {"lanes": lanes, "chains": chains, "steps": steps, "accumulate": target.accumulates}
    claim = CpuClaim(operations={"FMA": chains * steps}, lanes=lanes, share=0.85, branches=0)
    return CpuKernel(target, _loops, config, [claim])


def _iteration_counts(pattern: str, lanes: int) -> Array:
    """The lanes' iteration counts, with a row for each vector."""
    random = np.random.default_rng(0).integers(1, MAX_COUNT + 1, LOOP_LANES)
    counts = {
        "equal": np.full(LOOP_LANES, MAX_COUNT),
        "straggler": np.where(np.arange(LOOP_LANES) % lanes, 1, MAX_COUNT),
        "random": random,
        "sorted": np.sort(random),
    }
    return counts[pattern].astype(np.float32).reshape(-1, lanes)


def loops(cpu: Cpu, pattern: str) -> CpuWorkload:
    """Vector loops whose iteration counts differ by lane. Only what a lane needs counts as work."""
    kernel = _loops_kernel(CpuTarget.of(cpu))
    lanes = kernel.config["lanes"]
    fmas_per_count = kernel.config["chains"] * kernel.config["steps"]
    counts = _iteration_counts(pattern, lanes)
    size = kernel.config["chains"] * lanes
    out = memory.poisoned(LOOP_LANES, np.float32)

    def verify() -> None:
        ones = np.ones(lanes, np.float32)
        kernel.run(1, counts, np.zeros(size, np.float32), ones, ones, out)
        expect("FMAs counted in each lane", out, counts.ravel() * fmas_per_count)

    def bind(_: int) -> NativeCall:
        out[:] = np.nan
        a = np.full(lanes, -0.999, np.float32)
        starts = memory.noise(size, np.float32)
        b = memory.noise(lanes, np.float32, seed=1)
        return kernel.bound(counts, starts, a, b, out)

    def check() -> None:
        if not np.isfinite(out).all():
            raise WrongOutput("a timed lane's result is missing, or not finite")

    return CpuWorkload(
        unit="GFLOP/s",
        work_per_iteration=2 * fmas_per_count * float(counts.sum()),
        verify=verify,
        check=check,
        evidence=kernel.evidence(lane_utilisation=float(counts.mean() / counts.max(axis=1).mean())),
        threads=1,
        bind=bind,
    )


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    yield from (_branch_kernel(target, form) for form in ("branch", "masked"))
    yield _loops_kernel(target)
