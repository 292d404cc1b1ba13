"""FMAs on registers, as scalars and at each vector width."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu.abi import Memory
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.workload import CpuWorkload, NativeCall, Unsupported, WrongOutput, expect

PER_ITERATION = 360  # FMAs: enough that the loop's own three instructions are under 1%
_NUMPY_TYPES = {"fp16": "float16", "fp32": "float32", "fp64": "float64", "int8": "int8", "int32": "int32"}
# For the types that have a dot product: the sums' type, and how many products each sum takes at once.
_DOT_PRODUCTS = {"bf16": ("fp32", 2), "int8": ("int32", 4)}
# A type needs any one of these features.
_FEATURES = {
    "fp16": ("avx512fp16", "fullfp16"),
    "bf16": ("avx512bf16", "bf16"),
    "int32": ("sse4.1", "neon"),
    "int8": ("avx512vnni", "avxvnni", "dotprod"),
}


def _chains(simd: Simd, dtype: str, lanes: int, chains: int, steps: int, accumulate: bool) -> Function:
    """Run independent chains of FMAs, with `steps` in each per iteration."""
    sums, products = _DOT_PRODUCTS.get(dtype, (dtype, 1))
    operand = simd.Pack(dtype, lanes)
    state = simd.Pack(sums, lanes // products, chains)
    step = simd.accumulate if accumulate else simd.multiply_add

    def run(iterations: int, starts: Memory, a_lanes: Memory, b_lanes: Memory, ends: Memory) -> None:
        x = simd.load(state, starts, 0)
        a = simd.load(operand, a_lanes, 0)
        b = simd.load(operand, b_lanes, 0)
        for _ in range(iterations):
            x = step(x, a, b, steps)
        simd.store(ends, 0, x)

    return run


def chain_kernel(target: CpuTarget, dtype: str, width: str, chains: int = 0) -> CpuKernel:
    """Independent chains of FMAs; by default as many as the registers hold with room to spare."""
    lanes = target.lanes(dtype, width)
    if not chains:
        chains = 12 if dtype == "int32" else target.registers * 3 // 4
    steps = PER_ITERATION // chains
    config = {"dtype": dtype, "lanes": lanes, "chains": chains, "steps": steps}
    accumulate = dtype in _DOT_PRODUCTS or (target.accumulates and lanes > 1 and dtype != "int32")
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
    """The values in the form that the kernel loads. NumPy has no bf16, so that is bits."""
    if dtype == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(_NUMPY_TYPES[dtype])


def chain_workload(kernel: CpuKernel, threads: int, useful_lanes: int = 0) -> CpuWorkload:
    """A `chain_kernel` on every thread. Only `useful_lanes` of each register count, by default all."""
    dtype, lanes, chains, steps = (kernel.config[name] for name in ("dtype", "lanes", "chains", "steps"))
    sums, products = _DOT_PRODUCTS.get(dtype, (dtype, 1))
    size = chains * lanes // products
    sum_type = np.dtype(_NUMPY_TYPES[sums])
    ends = np.zeros((threads, size), sum_type)

    def verify() -> None:
        starts = np.arange(size).astype(sum_type)
        ones = _operand(dtype, np.ones(lanes))
        for iterations in (1, 3):
            out = np.full(size, -1, sum_type)
            kernel.run(iterations, starts, ones, ones, out)
            expect(f"chains that count {iterations} iterations", out, starts + iterations * steps * products)

    def bind(index: int) -> NativeCall:
        """Give a thread its operands, which keep the chains finite and changing."""
        random = np.random.default_rng(index)
        if sums == "int32":  # whose words serve as bytes too
            starts, a, b = (random.integers(1 << 30, size=n, dtype=sum_type) for n in (size, lanes, lanes))
            return kernel.bound(starts, a | 1, b, ends[index])
        # At or just inside -1, a chain swings to and fro. Nearer to 0 it would settle, and draw less power.
        factor = -1 if dtype == "fp16" else np.nextafter(sum_type.type(-1), sum_type.type(0))
        a = np.full(lanes, factor)
        b = random.uniform(0.5, 1, lanes)
        starts = random.uniform(1, 2, size).astype(sum_type)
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


def _peak_widths(target: CpuTarget, dtype: str) -> tuple[str, ...]:
    """The widths to try for the peak; none if the CPU lacks the type.

    The widest is not always the fastest: it may run on one pipe, or at a lower clock.
    """
    if dtype in _FEATURES and not set(_FEATURES[dtype]) & set(target.features):
        return ()
    if dtype == "int8" and target.arch == "x86_64" and "avx512vnni" not in target.features:
        return ("avx2",)
    vector_widths = target.widths[1:]
    return vector_widths[-1:] if dtype in _DOT_PRODUCTS else vector_widths[-2:]


def peak(cpu: Cpu, dtype: str, threads: int) -> list[CpuWorkload]:
    """The candidates for the peak, widest first."""
    widths = _peak_widths(CpuTarget.of(cpu), dtype)
    if not widths:
        operation = "dot product" if dtype in _DOT_PRODUCTS else "FMA"
        raise Unsupported(f"this CPU has no vector {operation} for {dtype}")
    return [at_width(cpu, dtype, width, threads) for width in reversed(widths)]


def on_efficiency_core(cpu: Cpu, dtype: str) -> list[CpuWorkload]:
    """The candidates for the peak of one efficiency core."""
    if not cpu.can_pin:
        raise Unsupported("this system cannot pin a thread to an efficiency core")
    return [replace(workload, places=cpu.efficiency_cores) for workload in peak(cpu, dtype, 1)]


def at_width(cpu: Cpu, dtype: str, width: str, threads: int) -> CpuWorkload:
    """FMAs at one vector width."""
    workload = chain_workload(chain_kernel(CpuTarget.of(cpu), dtype, width), threads)
    config = workload.evidence["shape"] | {"width": width}
    return replace(workload, evidence={**workload.evidence, "shape": config})


def latency(cpu: Cpu, dtype: str) -> CpuWorkload:
    """The cycles of one FMA, from one scalar chain."""
    workload = chain_workload(chain_kernel(CpuTarget.of(cpu), dtype, "scalar", chains=1), threads=1)
    return replace(workload, unit="cycles", work_per_iteration=PER_ITERATION)


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    for dtype in ("fp32", "fp64"):
        yield chain_kernel(target, dtype, "scalar", chains=1)
        yield from (chain_kernel(target, dtype, width) for width in target.widths)
    for dtype in _FEATURES:
        yield from (chain_kernel(target, dtype, width) for width in _peak_widths(target, dtype))
