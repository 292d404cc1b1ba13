"""Conditions on a CPU: a real branch beside masked vectors, and a vector loop whose lanes disagree."""

from collections.abc import Iterator

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import memory
from warpmeter.kernels._cpu.abi import Floats, Ints, Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.sweep import AT, SIZE, STEP, Sweep
from warpmeter.kernels._cpu.target import Target
from warpmeter.workload import CpuWorkload, NativeCall, WrongOutput, expect

CONDITIONS = 1 << 20  # a predictor learns a shorter sequence by heart
CONDITIONS_PER_ITERATION = 4096
LOOP_LANES = 4096
MAX_COUNT = 32  # of a lane's loop


def _branch(simd: Simd) -> Function:
    def run(iterations: int, cursor: Words, condition: Ints, a: Floats, b: Floats, c: Floats) -> None:
        at, step, size = cursor[AT], cursor[STEP], cursor[SIZE]
        for _ in range(iterations):
            for i in range(at, at + step):
                if condition[i] > 0:
                    simd.opaque()  # or the compiler computes both branch bodies and selects one
                    c[i] = a[i] + b[i]
                else:
                    c[i] = a[i] - b[i]
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _masked(simd: Simd, lanes: int) -> Function:
    floats, ints = simd.Pack("fp32", lanes), simd.Pack("int32", lanes)

    def run(iterations: int, cursor: Words, condition: Memory, a: Memory, b: Memory, c: Memory) -> None:
        at, step, size = cursor[AT], cursor[STEP], cursor[SIZE]
        for _ in range(iterations):
            for i in range(at, at + step, lanes):
                x, y, flags = simd.load(floats, a, i), simd.load(floats, b, i), simd.load(ints, condition, i)
                chosen = simd.where_above(flags, simd.constant(ints, 0), simd.add(x, y), simd.subtract(x, y))
                simd.store(c, i, chosen)
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _branch_kernel(target: Target, form: str) -> CpuKernel:
    if form == "branch":
        return CpuKernel(target, _branch, {}, [CpuClaim(operations={"add": 2}, branches=1)])
    lanes = target.lanes("int32")
    claim = CpuClaim(loaded_bytes=12 * lanes, stored_bytes=4 * lanes, branches=0)
    return CpuKernel(target, _masked, {"lanes": lanes}, [claim])


def branch(cpu: Cpu, form: str, order: str) -> CpuWorkload:
    def arrays(size: int, _: int) -> list[Array]:
        condition = memory.allocate(size, np.int32)
        condition[:] = np.random.default_rng(0).integers(2, size=size, dtype=np.int32)
        if order == "sorted":
            condition.sort()
        a, b = (memory.noise(size, np.float32, seed) for seed in (0, 1))
        return [condition, a, b, memory.poisoned(size, np.float32)]

    def model(where: Array, condition: Array, a: Array, b: Array, c: Array) -> tuple[Array, Array]:
        return c[where], np.where(condition[where], a[where] + b[where], a[where] - b[where])

    sweep = Sweep(_branch_kernel(Target.of(cpu), form), CONDITIONS_PER_ITERATION, arrays)
    evidence = memory.footprint(cpu, 1, memory.affordable(16 * CONDITIONS))
    return sweep.workload("ns", 1, CONDITIONS, 1, evidence, model)


def _loops(simd: Simd, lanes: int, chains: int, steps: int, accumulate: bool) -> Function:
    floats, state = simd.Pack("fp32", lanes), simd.Pack("fp32", lanes, chains)
    step = simd.accumulate if accumulate else simd.multiply_add

    def run(
        iterations: int, counts: Memory, starts: Memory, a_lanes: Memory, b_lanes: Memory, out: Memory
    ) -> None:
        zero, one = simd.constant(floats, 0), simd.constant(floats, 1)
        a, b = simd.load(floats, a_lanes, 0), simd.load(floats, b_lanes, 0)
        for _ in range(iterations):
            for i in range(0, LOOP_LANES, lanes):
                x, left = simd.load(state, starts, 0), simd.load(floats, counts, i)
                while simd.any_above(left, zero):
                    # A lane that is done goes on with x * 1 + 0.
                    x = step(
                        x, simd.where_above(left, zero, a, one), simd.where_above(left, zero, b, zero), steps
                    )
                    left = simd.subtract(left, one)
                simd.store(out, i, simd.total(x))

    return run


def _loops_kernel(target: Target) -> CpuKernel:
    lanes, chains, steps = target.lanes("fp32"), target.registers // 2, 16
    config = {"lanes": lanes, "chains": chains, "steps": steps, "accumulate": target.accumulates}
    claim = CpuClaim(operations={"FMA": chains * steps}, lanes=lanes, share=0.85, branches=0)
    return CpuKernel(target, _loops, config, [claim])


def _iteration_counts(iterations: str, lanes: int) -> Array:
    """A row for each vector."""
    random = np.random.default_rng(0).integers(1, MAX_COUNT + 1, LOOP_LANES)
    counts = {
        "equal": np.full(LOOP_LANES, MAX_COUNT),
        "straggler": np.where(np.arange(LOOP_LANES) % lanes, 1, MAX_COUNT),
        "random": random,
        "sorted": np.sort(random),
    }
    return counts[iterations].astype(np.float32).reshape(-1, lanes)


def loops(cpu: Cpu, iterations: str) -> CpuWorkload:
    kernel = _loops_kernel(Target.of(cpu))
    lanes, per_count = kernel.config["lanes"], kernel.config["chains"] * kernel.config["steps"]
    counts, size = _iteration_counts(iterations, lanes), kernel.config["chains"] * lanes
    out = memory.poisoned(LOOP_LANES, np.float32)

    def verify() -> None:
        ones = np.ones(lanes, np.float32)
        kernel.run(1, counts, np.zeros(size, np.float32), ones, ones, out)
        expect("FMAs counted in each lane", out, counts.ravel() * per_count)

    def bind(_: int) -> NativeCall:
        out[:] = np.nan
        a = np.full(lanes, -0.999, np.float32)
        return kernel.bound(
            counts, memory.noise(size, np.float32), a, memory.noise(lanes, np.float32, 1), out
        )

    def check() -> None:
        if not np.isfinite(out).all():
            raise WrongOutput("a timed lane's result is missing, or not finite")

    return CpuWorkload(
        unit="GFLOP/s",
        work_per_iteration=2 * per_count * float(counts.sum()),
        verify=verify,
        check=check,
        evidence=kernel.evidence(lane_utilisation=float(counts.mean() / counts.max(axis=1).mean())),
        threads=1,
        bind=bind,
    )


def kernels(target: Target) -> Iterator[CpuKernel]:
    yield from (_branch_kernel(target, form) for form in ("branch", "masked"))
    yield _loops_kernel(target)
