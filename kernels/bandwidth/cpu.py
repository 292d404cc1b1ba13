"""Streaming through each level of a CPU's memory, and the roofline. A byte read or written counts once."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import memory
from warpmeter.kernels._cpu.abi import Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.sweep import AT, EXTRA, SIZE, VERIFIED_STEPS, Sweep, checked
from warpmeter.kernels._cpu.target import REGISTER_BYTES, Target
from warpmeter.workload import KIB, CpuWorkload, expect

ARRAYS = {"read": 1, "write": 1, "copy": 2, "triad": 3}
SCALE = 2  # of the triad: exact, so that a fused and an unfused FMA agree


def _read(simd: Simd, lanes: int, unroll: int, ahead: int) -> Function:
    block, step = simd.Pack("int32", lanes, unroll), lanes * unroll

    def run(iterations: int, cursor: Words, source: Memory, sums: Memory) -> None:
        at, size, total = cursor[AT], cursor[SIZE], simd.load(block, sums, 0)
        for _ in range(iterations):
            if ahead:
                simd.prefetch(block, source, at + ahead)
            total = simd.add(total, simd.load(block, source, at))
            at = simd.advance(at, step, size)
        simd.store(sums, 0, total)
        cursor[AT] = at

    return run


def _move(simd: Simd, op: str, lanes: int, unroll: int, ahead: int, past_cache: bool) -> Function:
    """`out = value`, `out = b`, or `out = b * SCALE + c`."""
    block, step, sources = simd.Pack("fp32", lanes, unroll), lanes * unroll, ARRAYS[op] - 1
    store = simd.store_past_cache if past_cache else simd.store

    def run(iterations: int, cursor: Words, b: Memory, c: Memory, out: Memory) -> None:
        at, size, x = cursor[AT], cursor[SIZE], simd.load(block, b, 0)
        for _ in range(iterations):
            if sources > 0:
                if ahead:
                    simd.prefetch(block, b, at + ahead)
                x = simd.load(block, b, at)
            if sources > 1:
                if ahead:
                    simd.prefetch(block, c, at + ahead)
                x = simd.multiply_add(x, simd.constant(block, SCALE), simd.load(block, c, at), 1)
            store(out, at, x)
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _roofline(simd: Simd, lanes: int, chains: int, ahead: int, accumulate: bool) -> Function:
    state, operand, step = simd.Pack("fp32", lanes, chains), simd.Pack("fp32", lanes), lanes * chains
    multiply_add = simd.accumulate if accumulate else simd.multiply_add

    def run(iterations: int, cursor: Words, source: Memory, operands: Memory, ends: Memory) -> None:
        at, size, further = cursor[AT], cursor[SIZE], cursor[EXTRA]
        a, b = simd.load(operand, operands, 0), simd.load(operand, operands, lanes)
        x = simd.load(state, ends, 0)
        for _ in range(iterations):
            simd.prefetch(state, source, at + ahead)  # or no load is in flight during the arithmetic
            x = multiply_add(x, a, simd.load(state, source, at), 1)
            for _ in range(further):
                x = multiply_add(x, a, b, 1)
            at = simd.advance(at, step, size)
        simd.store(ends, 0, x)
        cursor[AT] = at

    return run


def stream_kernel(
    target: Target, op: str, width: str, unroll: int, ahead_bytes: int, past_cache: bool
) -> CpuKernel:
    lanes = target.lanes("int32" if op == "read" else "fp32", width)
    config: dict[str, Any] = {"lanes": lanes, "unroll": unroll, "ahead": ahead_bytes // 4}
    size = 4 * lanes * unroll
    if op == "read":
        return CpuKernel(target, _read, config, [CpuClaim(loaded_bytes=size, stored_bytes=0)])
    claim = CpuClaim(loaded_bytes=size * (ARRAYS[op] - 1), stored_bytes=size, past_cache=past_cache)
    return CpuKernel(target, _move, {"op": op, **config, "past_cache": past_cache}, [claim])


def _candidates(target: Target, op: str, dram: bool) -> list[CpuKernel]:
    """Which is fastest differs between processors, and so the user's chooses."""
    wide = target.widths[-1]
    narrow = "avx2" if wide == "avx512" else wide
    line = {width: memory.LINE_BYTES // REGISTER_BYTES[width] for width in (narrow, wide)}  # registers
    # A width, registers per iteration, bytes to prefetch ahead, and whether stores go past the cache.
    if not dram:
        # Stepping to the next block takes three or four cycles, so narrow registers need a longer block.
        configs = [(wide, 12 if op == "read" and wide != "avx512" else 8, 0, False), (wide, 4, 0, False)]
        configs += [(narrow, target.registers // 2 if op == "read" else 4, 0, False)]
        if op == "read":
            configs += [(wide, 8, 512, False)]  # Zen 5's L3 gives a tenth more with the prefetch
    elif op == "read":
        configs = [(narrow, 2 * line[narrow], 0, False), (wide, 4, 2 * KIB, False)]
    elif op == "write":
        configs = [(wide, 4, 0, True), (wide, 4, 0, False)]
    else:
        configs = [(width, registers, 0, True) for width, registers in line.items()]
        configs += [(wide, 4, KIB, True), (wide, 4, 0, False)]
    return [stream_kernel(target, op, *config) for config in dict.fromkeys(configs)]


def _size(cpu: Cpu, level: str, threads: int) -> tuple[int, dict[str, Any]]:
    """Each thread's bytes, and the evidence about them."""
    if level == "DRAM":
        wanted = memory.beyond_cache_bytes(cpu, threads)
        size_bytes = memory.affordable(wanted, wanted // 2)
    else:
        size_bytes = wanted = memory.affordable(memory.inside_cache_bytes(cpu, level, threads) * threads)
    return size_bytes // threads, memory.footprint(cpu, threads, size_bytes, size_bytes < wanted)


def stream(cpu: Cpu, level: str, op: str, threads: int) -> list[CpuWorkload]:
    return _streams(
        _candidates(Target.of(cpu), op, level == "DRAM"), op, threads, *_size(cpu, level, threads)
    )


def read(cpu: Cpu, size_bytes: int) -> CpuWorkload:
    """One core, with the same kernel at every size."""
    evidence = memory.footprint(cpu, 1, memory.affordable(size_bytes))
    return _streams(_candidates(Target.of(cpu), "read", False)[:1], "read", 1, size_bytes, evidence)[0]


def _streams(
    configs: list[CpuKernel], op: str, threads: int, size_bytes: int, evidence: dict[str, Any]
) -> list[CpuWorkload]:
    grain = math.lcm(*(kernel.config["lanes"] * kernel.config["unroll"] for kernel in configs))
    elements = max(size_bytes // 4 // ARRAYS[op] // grain, 1) * grain

    @cache
    def buffers(size: int, thread: int) -> list[Array]:
        """The candidates share them."""
        inputs = [memory.noise(size, np.float32, seed) for seed in range(max(ARRAYS[op] - 1, op == "read"))]
        return inputs if op == "read" else [*inputs, memory.allocate(size, np.float32)]

    def candidate(kernel: CpuKernel) -> CpuWorkload:
        step = kernel.config["lanes"] * kernel.config["unroll"]

        def arrays(size: int, thread: int) -> list[Array]:
            *inputs, last = buffers(size, thread)
            if op == "read":
                return [last, memory.allocate(step, np.int32)]
            inputs = inputs or [memory.noise(step, np.float32)]
            last[checked(size)] = np.nan  # all of it would take a pass through DRAM for each candidate
            return [inputs[0], inputs[-1], last]

        def model(where: Array, b: Array, c: Array, out: Array) -> tuple[Array, Array]:
            return out[where], b[where] * SCALE + c[where] if op == "triad" else b[where % len(b)]

        def verify_read() -> None:
            for iterations in (2, VERIFIED_STEPS + 1):
                source, sums = arrays(VERIFIED_STEPS * step, 0)
                sweep.run(iterations, [source, sums])
                rows = source.view(np.int32).reshape(-1, step)[np.arange(iterations) % VERIFIED_STEPS]
                expect(f"the sums of {iterations} iterations", sums, rows.sum(axis=0, dtype=np.int32))

        sweep = Sweep(kernel, step, arrays)
        if op == "read":
            return sweep.workload("GB/s", 4, elements, threads, evidence, _summed, verify_read)
        return sweep.workload("GB/s", 4 * ARRAYS[op], elements, threads, evidence, model)

    return [candidate(kernel) for kernel in configs]


def _summed(_: Array, *arrays: Array) -> tuple[Array, Array]:
    """The model of a reduction, whose iterations are not counted: its sums are finite, and differ."""
    sums = arrays[-1]
    return np.array([np.isfinite(sums).all(), sums.min() < sums.max()]), np.array(True)


def _roofline_kernel(target: Target) -> CpuKernel:
    lanes, chains = target.lanes("fp32"), 12
    config = {"lanes": lanes, "chains": chains, "ahead": KIB, "accumulate": target.accumulates}
    claims = [
        CpuClaim(operations={"FMA": chains}, lanes=lanes, loaded_bytes=size)
        for size in (4 * lanes * chains, 0)
    ]
    return CpuKernel(target, _roofline, config, claims)


def roofline(cpu: Cpu, flop_per_byte: float, threads: int) -> CpuWorkload:
    kernel = _roofline_kernel(Target.of(cpu))
    lanes, step = kernel.config["lanes"], kernel.config["lanes"] * kernel.config["chains"]
    per_element = round(2 * flop_per_byte)  # FMAs, of 2 FLOP, on 4 bytes
    size_bytes, evidence = _size(cpu, "DRAM", threads)

    def arrays(size: int, thread: int) -> list[Array]:
        operands = np.repeat(np.array([-0.999, 0.7], np.float32), lanes)
        return [memory.noise(size, np.float32, thread), operands, memory.noise(step, np.float32)]

    def verify() -> None:
        source = np.arange(VERIFIED_STEPS * step, dtype=np.float32).reshape(-1, step)
        for iterations in (2, VERIFIED_STEPS + 1):
            ends = np.zeros(step, np.float32)
            sweep.run(iterations, [source, np.ones(2 * lanes, np.float32), ends])
            loaded = source[np.arange(iterations) % VERIFIED_STEPS].sum(axis=0)
            expect(
                f"chains that count {iterations} iterations", ends, loaded + iterations * (per_element - 1)
            )

    sweep = Sweep(kernel, step, arrays, extra=per_element - 1)
    workload = sweep.workload("GFLOP/s", 2 * per_element, size_bytes // 4, threads, evidence, _summed, verify)
    # Filling leaves the start of the buffer out of the caches, and a whole pass can take seconds.
    return replace(
        workload, warm_iterations=min(workload.warm_iterations, workload.warm_iterations * 4 // per_element)
    )


def kernels(target: Target) -> Iterator[CpuKernel]:
    for op in ARRAYS:
        for dram in (False, True):
            yield from _candidates(target, op, dram)
    yield _roofline_kernel(target)
