"""FMAs on registers, as scalars and at each vector width."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu.abi import Memory
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.target import Target
from warpmeter.workload import CpuWorkload, NativeCall, Unsupported, WrongOutput, expect

PER_ITERATION = 360  # FMAs: enough that the loop's own three instructions are under 1%
_NUMPY = {"fp16": "float16", "fp32": "float32", "fp64": "float64", "int8": "int8", "int32": "int32"}
_DOT = {"bf16": ("fp32", 2), "int8": ("int32", 4)}  # the sums' type, and how many products each takes at once
_NEEDS = {
    "fp16": ("avx512fp16", "fullfp16"),
    "bf16": ("avx512bf16", "bf16"),
    "int32": ("sse4.1", "neon"),
    "int8": ("avx512vnni", "avxvnni", "dotprod"),
}


def _chains(simd: Simd, dtype: str, lanes: int, chains: int, steps: int, accumulate: bool) -> Function:
    sums, products = _DOT.get(dtype, (dtype, 1))
    operand, state = simd.Pack(dtype, lanes), simd.Pack(sums, lanes // products, chains)
    step = simd.accumulate if accumulate else simd.multiply_add

    def run(iterations: int, starts: Memory, a_lanes: Memory, b_lanes: Memory, ends: Memory) -> None:
        x = simd.load(state, starts, 0)
        a, b = simd.load(operand, a_lanes, 0), simd.load(operand, b_lanes, 0)
        for _ in range(iterations):
            x = step(x, a, b, steps)
        simd.store(ends, 0, x)

    return run


def chain_kernel(target: Target, dtype: str, width: str, chains: int = 0) -> CpuKernel:
    """Independent chains of FMAs; by default as many as the registers hold with room to spare."""
    lanes = target.lanes(dtype, width)
    chains = chains or (12 if dtype == "int32" else target.registers * 3 // 4)
    steps = PER_ITERATION // chains
    config = {"dtype": dtype, "lanes": lanes, "chains": chains, "steps": steps}
    accumulate = dtype in _DOT or (target.accumulates and lanes > 1 and dtype != "int32")
    claim = CpuClaim(
        operations={"FMA": chains * steps},
        dtype=dtype,
        lanes=lanes,
        share=0 if dtype == "int32" or chains < 4 else 0.99,  # in those, moves come between
        chains=chains,
        loaded_bytes=0,
    )
    return CpuKernel(target, _chains, config | {"accumulate": accumulate}, [claim])


def _operand(dtype: str, values: Array) -> Array:
    if dtype == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(_NUMPY[dtype])


def chain_workload(kernel: CpuKernel, threads: int, useful_lanes: int = 0) -> CpuWorkload:
    """A `chain_kernel` on every thread. Only `useful_lanes` of each register count, by default all."""
    dtype, lanes, chains, steps = (kernel.config[name] for name in ("dtype", "lanes", "chains", "steps"))
    sums, products = _DOT.get(dtype, (dtype, 1))
    size, kind = chains * lanes // products, np.dtype(_NUMPY[sums])
    ends = np.zeros((threads, size), kind)

    def verify() -> None:
        starts, ones = np.arange(size).astype(kind), _operand(dtype, np.ones(lanes))
        for iterations in (1, 3):
            out = np.full(size, -1, kind)
            kernel.run(iterations, starts, ones, ones, out)
            expect(f"chains that count {iterations} iterations", out, starts + iterations * steps * products)

    def bind(index: int) -> NativeCall:
        random = np.random.default_rng(index)
        if sums == "int32":  # whose words serve as bytes too
            starts, a, b = (random.integers(1 << 30, size=n, dtype=kind) for n in (size, lanes, lanes))
            return kernel.bound(starts, a | 1, b, ends[index])
        # At or just inside -1, a chain swings to and fro. Nearer to 0 it would settle, and draw less power.
        a = np.full(lanes, -1 if dtype == "fp16" else np.nextafter(kind.type(-1), kind.type(0)))
        b = random.uniform(0.5, 1, lanes)
        starts = random.uniform(1, 2, size).astype(kind)
        return kernel.bound(starts, _operand(dtype, a), _operand(dtype, b), ends[index])

    def check() -> None:
        if not (np.isfinite(ends).all() and ends.any(axis=1).all()):
            raise WrongOutput("a thread's timed chains ended as zeros, or not finite")

    return CpuWorkload(
        unit="GOP/s" if sums == "int32" else "GFLOP/s",
        work_per_iteration=2 * threads * chains * steps * (useful_lanes or lanes),
        verify=verify,
        check=check,
        evidence=kernel.evidence(),
        threads=threads,
        bind=bind,
        divisible=True,
    )


def _peak_widths(target: Target, dtype: str) -> tuple[str, ...]:
    """The widest is not always the fastest: it may run on one pipe, or at a lower clock."""
    if dtype in _NEEDS and not set(_NEEDS[dtype]) & set(target.features):
        return ()
    if dtype == "int8" and target.arch == "x86_64" and "avx512vnni" not in target.features:
        return ("avx2",)
    return target.widths[1:][-1 if dtype in _DOT else -2 :]


def peak(cpu: Cpu, dtype: str, threads: int) -> list[CpuWorkload]:
    if widths := _peak_widths(Target.of(cpu), dtype):
        return [at_width(cpu, dtype, width, threads) for width in reversed(widths)]
    raise Unsupported(f"this CPU has no vector {'dot product' if dtype in _DOT else 'FMA'} for {dtype}")


def on_efficiency_core(cpu: Cpu, dtype: str) -> list[CpuWorkload]:
    if not cpu.can_pin:
        raise Unsupported("this system cannot pin a thread to an efficiency core")
    return [replace(workload, places=cpu.efficiency_cores) for workload in peak(cpu, dtype, 1)]


def at_width(cpu: Cpu, dtype: str, width: str, threads: int) -> CpuWorkload:
    workload = chain_workload(chain_kernel(Target.of(cpu), dtype, width), threads)
    config = workload.evidence["shape"] | {"width": width}
    return replace(workload, evidence={**workload.evidence, "shape": config})


def latency(cpu: Cpu, dtype: str) -> CpuWorkload:
    workload = chain_workload(chain_kernel(Target.of(cpu), dtype, "scalar", chains=1), threads=1)
    return replace(workload, unit="cycles", work_per_iteration=PER_ITERATION)


def kernels(target: Target) -> Iterator[CpuKernel]:
    for dtype in ("fp32", "fp64"):
        yield chain_kernel(target, dtype, "scalar", chains=1)
        yield from (chain_kernel(target, dtype, width) for width in target.widths)
    for dtype in _NEEDS:
        yield from (chain_kernel(target, dtype, width) for width in _peak_widths(target, dtype))
